"""An approval: one person's answer about one exact call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Final, Literal

from camelish.runs.errors import ApprovalConflict
from camelish.runs.options import QUESTION_RULE, Option
from camelish.runs.remembered import WRITTEN_DESTINATION_RULES, RememberedDestination
from camelish.runs.serialization.display import to_plain_json

if TYPE_CHECKING:
    from camelish.capabilities.policy.budgets import Quantity
    from camelish.capabilities.policy.call import Call

Answer = Literal["approved", "refused", "skipped", "happened", "retry", "answered"]
ApprovalState = Literal["pending", "decided", "used", "void"]
OUTCOME_UNKNOWN: Final = "outcome unknown"
DEFAULT_TTL = timedelta(days=7)

_JSON_FIELDS = (
    *("id", "run_id", "index", "tool", "rules", "user", "tenant", "in_doubt", "requested", "expires"),
    *("state", "answer", "by", "decided", "words", "seconds", "is_rememberable", "spent_budgets"),
    *("is_question", "question"),
)


@dataclass(frozen=True)
class AcceptedCall:
    """A held call of a preview. The fields are those of the `Approval` that it would have requested."""

    index: int
    binding: str
    effect: str | None
    rules: tuple[str, ...]


@dataclass(frozen=True)
class StoredReview:
    approval_id: str
    calls: tuple[AcceptedCall, ...]


@dataclass(frozen=True)
class ApprovalTerms:
    """What an approval grants beyond its call. `runs.declassification` applies it."""

    arguments: Any = None
    """The edited arguments, from `Journal.capture_value`."""
    edited_arguments: tuple[str, ...] = ()
    """Their names."""
    binding: str = ""
    """The binding of the edited call. If it is empty, that call needs a new approval."""
    accepted_calls: tuple[AcceptedCall, ...] = ()
    budgets: dict[str, Quantity] = field(default_factory=dict)
    remembered: tuple[RememberedDestination, ...] = ()
    """These are stored apart from the run, so a loaded journal has none."""
    option_index: int | None = None
    """The option that was picked, if the approval is a question."""


@dataclass
class Approval:
    """A held call, a question for the user, or, if `in_doubt`, an effect whose outcome is unknown."""

    id: str
    run_id: str
    index: int
    """The call's index in its run."""
    tool: str
    effect: str | None
    """The tool's effect when the approval was requested. None if a migrated store did not record it."""
    rules: tuple[str, ...]
    """The names of the rules that held the call."""
    user: str | None
    tenant: str | None
    in_doubt: bool
    binding: str
    """A keyed hash of the call's arguments, its audience and the content that it refers to."""
    requested: datetime
    expires: datetime
    state: ApprovalState = "pending"
    """"pending", "decided" (answered, and not yet acted on), "used" or "void"."""
    answer: Answer | None = None
    by: str | None = None
    """Who answered."""
    decided: datetime | None = None
    words: str = ""
    """The description of the call that the approver reads. It is a payload, so listings leave it empty."""
    call: Call | None = field(default=None, repr=False, compare=False)
    """Set on `run.pending` and for an approver callback."""
    terms: ApprovalTerms | None = field(default=None, repr=False, compare=False)
    """A payload, like `words`."""

    @property
    def is_question(self) -> bool:
        """Whether `ask_user` or an ambiguous `find_one` waits for `Agent.answer`."""
        return self.rules == (QUESTION_RULE,)

    @property
    def question(self) -> str | None:
        """The text of a question. None if `call` is not set."""
        return self.call.arguments["question"] if self.call and self.options else None

    @property
    def options(self) -> tuple[Option, ...]:
        """The options of a question. Empty if `call` is not set."""
        return getattr(self.call, "options", ())

    @property
    def is_rememberable(self) -> bool:
        """Whether a rule holds the call because of who wrote its destination."""
        return not WRITTEN_DESTINATION_RULES.isdisjoint(self.rules)

    @property
    def spent_budgets(self) -> list[str]:
        """The budgets that hold the call, such as `"send calls"`."""
        from camelish.capabilities.policy.budgets import list_spent_budgets

        return list_spent_budgets(self.rules)

    @property
    def seconds(self) -> float | None:
        """The time from the request to the answer."""
        return (self.decided - self.requested).total_seconds() if self.decided else None

    def apply_answer(
        self, answer: Answer, by: str, now: datetime, terms: ApprovalTerms | None = None
    ) -> bool:
        """Apply `answer` and return whether the state changed. Approving after `expires` voids the approval.

        Raise `ApprovalConflict` if it already has another answer, or does not accept this kind of `answer`.
        """
        self.validate_answer(answer)
        if answer == "answered" and (terms is None or terms.option_index is None):
            raise ApprovalConflict(f"approval {self.id}: an answer needs the index of an option")
        if self.state == "decided" and self.answer == answer and terms is None:
            return False  # idempotent: the first caller may have crashed before resuming the run
        self.require_pending()
        self.terms = terms
        if terms and terms.arguments:
            self.binding = terms.binding
        if answer in ("approved", "answered") and now >= self.expires:
            self.state = "void"
        else:
            self.answer, self.by, self.decided, self.state = answer, by, now, "decided"
        return True

    def validate_answer(self, answer: Answer) -> None:
        """Raise `ApprovalConflict` unless this kind of approval accepts `answer`."""
        if self.is_question and answer not in ("answered", "refused"):
            raise ApprovalConflict(
                f"approval {self.id} is a question, so it cannot be approved or skipped",
                "answer it with the index of an option, or refuse it",
            )
        if not self.is_question and answer == "answered":
            raise ApprovalConflict(f"approval {self.id} is not a question", "approve it or refuse it")
        if self.in_doubt and answer in ("approved", "skipped"):
            risk = "could happen twice" if answer == "approved" else "may have happened already"
            raise ApprovalConflict(
                f"approval {self.id}: {OUTCOME_UNKNOWN}, so `{self.tool}` {risk}",
                "find out what happened, then answer with the outcome `happened` or `retry`",
            )
        if not self.in_doubt and answer in ("happened", "retry"):
            raise ApprovalConflict(
                f"approval {self.id}: the call was never made", "approve it with no outcome"
            )

    def require_pending(self) -> None:
        """Raise `ApprovalConflict` if this approval is answered or void."""
        if self.state == "void":
            raise ApprovalConflict(f"approval {self.id} is void", "each approval is used once")
        if self.state != "pending":
            raise ApprovalConflict(
                f"approval {self.id} was already answered ({self.answer}) by {self.by}",
                "each approval is used once",
            )

    def list_remembered(self) -> tuple[RememberedDestination, ...]:
        """Return the destinations that the answer just applied remembers."""
        return self.terms.remembered if self.terms and self.answer else ()

    def get_event_fields(self) -> dict[str, Any]:
        """Return the fields that identify this approval in an audit event."""
        return {"approval": self.id, "call": self.index, "tool": self.tool}

    def get_answer_event_fields(self) -> dict[str, Any]:
        """Return the fields of the `approval_answered` audit event."""
        fields = self.get_event_fields()
        fields |= {"answer": self.answer or "expired", "by": self.by, "seconds": self.seconds}
        if self.terms and self.is_question:
            fields["option"] = self.terms.option_index
        elif terms := self.terms:
            fields["edited"] = list(terms.edited_arguments)
            fields["accepted"] = [call.index for call in terms.accepted_calls]
            fields["budgets"] = {key: str(limit) for key, limit in terms.budgets.items()}
        return fields

    def to_json(self) -> dict[str, Any]:
        """Return the approval as plain JSON, without `call`."""
        fields = {name: to_plain_json(getattr(self, name)) for name in _JSON_FIELDS}
        return fields | {"options": [option.to_json() for option in self.options]}


Approver = Callable[[Approval], Any]
"""Plain or async. Returns True or False, or None to leave the run waiting. Its `name` is recorded as `by`.

For a question it returns the index of an option, or False. True picks none, and leaves the run waiting.
"""
