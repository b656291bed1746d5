"""Previews how a waiting run would continue: a dry run on a copy of its journal.

A preview makes the reads that the policy allows, and asks the quarantined model. Effects and held reads
return placeholders. It never asks the planner, so it ends at a question for the user, a repair or a `follow`.
"""

from contextlib import closing
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from camelish.capabilities.policy.budgets import Quantity
from camelish.capabilities.policy.call import Call
from camelish.capabilities.tools import Tool
from camelish.runs.approvals import AcceptedCall, Approval, ApprovalTerms, StoredReview
from camelish.runs.context import RunContext
from camelish.runs.descriptions import describe_call
from camelish.runs.errors import ApprovalConflict
from camelish.runs.identifiers import generate_id
from camelish.runs.journal import Journal, ModelReply, RunTerminated, Step
from camelish.runs.models import LazyModel
from camelish.runs.question_calls import QuestionCall
from camelish.runs.result import Run
from camelish.runs.runner import Runner
from camelish.runs.serialization.display import to_plain_json
from camelish.runs.store.memory import MemoryStore


@dataclass(frozen=True)
class PreviewedCall:
    """One call of a `Review`."""

    call: Call
    words: str
    """The description that the approver reads."""
    is_held: bool
    """Whether the call would wait for an approval. Otherwise `call.decision` allows or denies it."""


@dataclass(frozen=True)
class Review:
    """The further effects and held reads that a run would make if one approval were given."""

    id: str
    """The value of `accept` that approves the held `calls`."""
    approval_id: str
    calls: list[PreviewedCall] = field(repr=False)
    is_complete: bool
    """Whether the preview reached the end of the plan."""
    budgets: dict[str, Quantity]
    """For each spent budget, the limit that the previewed run needs."""

    def to_json(self) -> dict[str, Any]:
        calls = [
            {name: getattr(each.call, name) for name in ("index", "tool", "arguments", "decision", "rules")}
            | {"is_held": each.is_held, "words": each.words}
            for each in self.calls
        ]
        return dict(to_plain_json(vars(self) | {"calls": calls}))


class _JournalCopy(Journal):
    """Writes nothing to `source` except the model's replies, so that the real run gets the same answers."""

    def __init__(self, source: Journal, stops_at_first_call: bool) -> None:
        super().__init__(source.id, source.spec)
        self._source = source
        self._stops_at_first_call = stops_at_first_call
        self.steps = list(source.steps)
        self.approvals = list(map(copy, source.approvals))
        self.replies, self.format_1_replies = source.replies, source.format_1_replies
        self.hash_key, self.is_audited = source.hash_key, False
        self.capture_value, self.capture_flat_dict = source.capture_value, source.capture_flat_dict

    def restore_value(self, captured: Any, tool: Tool | None = None) -> Any:
        return self._source.restore_value(captured, tool)

    def encode_captured(self, captured: Any) -> Any:
        return self._source.encode_captured(captured)

    def record_event(self, event: str, level: int = 0, **fields: Any) -> None:
        """A preview's events did not happen."""

    def write_step(self, position: int, step: Step) -> None:
        if self._stops_at_first_call and step.state == "started":
            raise RunTerminated("running")
        super().write_step(position, step)

    def begin_call(self, position: int, step: Step, approval: Approval | None) -> bool:
        self.write_step(position, step)
        return True

    def finish_call(self, position: int, step: Step, result: Any) -> None:
        step.result = self.capture_value(result)

    def add_reply(self, reply: ModelReply) -> None:
        self._source.add_reply(reply)


def evaluate_held_call(
    runner: Runner, context: RunContext, journal: Journal, edit: tuple[str, ApprovalTerms] | None = None
) -> Run:
    """Decide the held call of `journal` again, with no call and no write. The result ends with that call.

    `edit` is an approval's id and its terms. The result's `pending` is then about the edited call.
    """
    journal_copy = _JournalCopy(journal, stops_at_first_call=True)
    for approval in journal_copy.approvals:
        if edit and approval.id == edit[0]:
            approval.state, approval.terms = "void", edit[1]
    # A destination that was remembered since the hold must not make the pending approval look stale.
    runner = runner.copy_with(approver=None, remembered=MemoryStore().remembered)
    return _execute_dry_run(runner, context, journal_copy)


def build_review(
    runner: Runner, context: RunContext, journal: Journal, approval: Approval, by: str
) -> Review:
    """Preview the locked `journal` past its pending `approval`, and store the held calls in it."""
    runner.sessions.discard_session(journal.id)  # it would not count the cost of the preview's replies
    holds: dict[int, Approval] = {}

    def approve_hold(hold: Approval) -> bool:
        if not hold.is_question:
            holds[hold.index] = hold
        return approval.index in holds and holds[approval.index].id == approval.id

    run = _execute_dry_run(runner.copy_with(approver=approve_hold), context, _JournalCopy(journal, False))
    first_hold = holds.pop(approval.index, None)
    if first_hold is None or first_hold.id != approval.id:
        raise ApprovalConflict(
            f"approval {approval.id} has expired, or its call or the policy has changed",
            "resume the run, and review its new approval",
        )
    further_calls = [call for call in run.calls if call.index > approval.index]
    holds = {call.index: holds[call.index] for call in further_calls if _is_held(call, holds)}
    calls = [
        PreviewedCall(call, holds[call.index].words, True)
        if call.index in holds
        else PreviewedCall(call, describe_call(call, None), False)
        for call in further_calls
        if (call.effect != "read" or call.decision != "allow") and not isinstance(call, QuestionCall)
    ]
    accepted = tuple(
        AcceptedCall(each.index, each.binding, each.effect, each.rules) for each in holds.values()
    )
    review_id = generate_id()
    read_count = len(further_calls) - len(calls)
    journal.record_event(
        "run_previewed", approval=approval.id, review=review_id, by=by, held=len(holds), reads=read_count
    )
    journal.add_review(review_id, StoredReview(approval.id, accepted))
    budgets = {key: _sum_costs(run, key) for key in approval.spent_budgets}
    return Review(review_id, approval.id, calls, run.status == "done", budgets)


def _execute_dry_run(runner: Runner, context: RunContext, journal: Journal) -> Run:
    runner = runner.copy_with(planner=LazyModel("planner", None))
    context = copy(context)
    context.observer, context.timeout_counts = None, {}
    session = runner.build_session(journal, is_dry_run=True)
    run, session = runner.execute_run(context, journal, session, is_dry_run=True)
    with closing(session):
        return run


def _is_held(call: Call, holds: dict[int, Approval]) -> bool:
    return call.decision == "ask" and call.index in holds


def _sum_costs(run: Run, budget_key: str) -> Quantity:
    if budget_key == "model tokens":
        return sum(usage.input + usage.output for usage in run.usage.values())
    made_calls = (call for call in run.calls if call.decision != "deny")
    return sum(cost for call in made_calls for key, cost in call.costs if key == budget_key)
