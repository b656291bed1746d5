"""The journal: every external input of one run.

A plan is deterministic given its journal, so resuming a run, recovering it after a crash and inspecting it
are one operation: execute the plan again, and answer from the journal until its steps are exhausted.
`Journal` keeps the entries in memory, and each store back end subclasses it.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal

from camelish.capabilities.declarations import Declaration
from camelish.capabilities.tools import Tool
from camelish.interpreter.errors import Halt
from camelish.runs.approvals import Answer, Approval, ApprovalState, ApprovalTerms, StoredReview
from camelish.runs.errors import RESUMABLE_ERROR_KINDS, ErrorKind, Status
from camelish.runs.identifiers import generate_id
from camelish.runs.log import logger
from camelish.runs.serialization.codec import encode_value
from camelish.runs.serialization.snapshot import IMMUTABLE_TYPES, freeze_value, thaw_value

StepState = Literal["held", "started", "done", "failed", "skipped"]

PLANNER_STEP = "(planner)"
CLOCK_STEP = "(clock)"
PREFETCHED_PREFIX = "prefetched:"
"""With a request's key, the `question_key` of a reply that the run has not reached yet."""
_DEFERRED_COPY_LENGTH = 200


@dataclass(slots=True)
class RunSpec:
    """What a run was asked to do. Exactly one of `request` and `source` is set."""

    user: str | None
    tenant: str | None
    request: str | None = None
    source: str | None = None
    tool_names: list[str] | None = None
    """The tools that the run may use, or None for all."""
    bindings: dict[str, Any] | None = None
    """For each bound variable, a tool name and its arguments."""
    chat_id: str | None = None
    previous_turn: tuple[str, int] | None = None
    """In a chat: the previous turn's run id, and its settled step count when this turn started."""
    is_sequential: bool = False
    """Whether duplicate questions are each sent to the quarantined model."""
    nonce: str = field(default_factory=generate_id)
    """The prefix of each idempotency key."""


@dataclass(slots=True)
class Step:
    """A call, a question, a planner reply or a clock reading. Its values are from `Journal.capture_value`."""

    name: str
    """The name of a tool or of a helper that asks the user, `PLANNER_STEP` or `CLOCK_STEP`."""
    state: StepState
    """Only the last step can be unsettled: `held` was not made, and `started` may have been."""
    arguments: Any = None
    effect: str | None = None
    """The tool's effect at the time of the call. None in format 1."""
    verdict: Any = None
    """Has the gate's `decision`, `reason` and `rules`. It may be the `Call` itself."""
    result: Any = None
    """If `state` is `failed`, the names of the exception's classes and its message."""
    labels: Declaration | None = None
    """The labels that the tool declared for `result`. None in format 1."""
    replaced_arguments: Any = None
    """The arguments that the tool received in place of the plan's values."""
    lookups: Any = None
    """The results of the tool's `to` and `carries` functions, keyed by the gate's parameter names."""
    flags: tuple[str, ...] = ()
    approver: str | None = None
    is_retryable: bool = False
    """Whether a `failed` call failed transiently and can be repeated safely."""
    edited_arguments: tuple[str, ...] = ()
    """The names of the `replaced_arguments` that an approver wrote."""
    accepted_id: str | None = None
    """The reviewed call whose acceptance this call used."""
    remembered_ids: tuple[str, ...] = ()
    """The remembered destinations that lifted this call's hold."""

    @property
    def is_tool_call(self) -> bool:
        return not self.name.startswith("(")

    def copy_as_held(self) -> Step:
        """Return this call as it was before it was made."""
        return replace(self, state="held", result=None, labels=None, is_retryable=False)


@dataclass(frozen=True, slots=True)
class ModelReply:
    """One reply of the quarantined model. Replies arrive in no fixed order, so they are not steps."""

    question_key: str
    attempt: int
    position: int
    """The number of steps that preceded the question."""
    content: dict[str, Any]
    """The result of `Reply.to_json`."""
    id: str = field(default_factory=generate_id)


@dataclass(slots=True)
class Outcome:
    status: Status = "running"
    error: str | None = None
    error_kind: ErrorKind | None = None
    output: str = ""

    @property
    def is_final(self) -> bool:
        """Whether `Agent.resume` returns the run unchanged."""
        return self.status not in ("running", "waiting") and self.error_kind not in RESUMABLE_ERROR_KINDS


class RunTerminated(Halt):
    """Ends the session with `outcome`. A plan cannot catch it."""

    def __init__(self, status: Status, error: str | None = None, error_kind: ErrorKind | None = None) -> None:
        super().__init__(error)
        self.outcome = Outcome(status, error, error_kind)


class ReplayDiverged(RunTerminated):
    def __init__(self, cause: str) -> None:
        message = f"the run no longer matches its journal, so it went no further: {cause}"
        super().__init__("failed", message, ErrorKind.DIVERGED)


class Journal:
    """Has one writer at a time: the session that holds the run's lock."""

    def __init__(self, run_id: str, spec: RunSpec) -> None:
        self.id = run_id
        self.spec = spec
        self.steps: list[Step] = []
        self.replies: dict[tuple[str, int], list[ModelReply]] = {}
        """Keyed by question key and attempt, oldest first."""
        self.format_1_replies: dict[str, list[dict[str, Any]]] = {}
        """Replies that format 1 keyed by a hash of the prompt."""
        self.approvals: list[Approval] = []
        self.reviews: dict[str, StoredReview] = {}
        self.outcome = Outcome()
        self.start_count = 0
        """How often the run has been started or resumed."""
        self.is_purged = False
        self.hash_key = spec.nonce
        """The key of this run's argument hashes and approval bindings."""
        self.is_audited = logger.isEnabledFor(logging.INFO)
        """Whether the events of allowed calls have a consumer."""
        self._uncopied_steps: list[Step] = []

    @property
    def is_new(self) -> bool:
        return self.start_count == 0

    @property
    def settled_count(self) -> int:
        """The number of steps that have a result."""
        if self.steps and self.steps[-1].state in ("held", "started"):
            return len(self.steps) - 1
        return len(self.steps)

    def iter_call_steps(self) -> Iterator[Step]:
        return (step for step in self.steps if step.is_tool_call)

    # Values

    capture_value: Callable[[Any], Any] = staticmethod(freeze_value)
    """Return a private copy of a value, for a field of `Step`."""
    capture_flat_dict: Callable[[Any], Any] = staticmethod(dict.copy)
    """As `capture_value`, for a dict of immutable values."""

    def restore_value(self, captured: Any, tool: Tool | None = None) -> Any:
        """Return a new value equal to the one captured. Record classes are resolved through `tool`."""
        return thaw_value(captured)

    def encode_captured(self, captured: Any) -> Any:
        """Return a captured value in the JSON form of `encode_value`."""
        return encode_value(thaw_value(captured))

    def copy_deferred_results(self) -> None:
        """Copy the items of long results. Call this before any code runs that could mutate them."""
        while self._uncopied_steps:
            step = self._uncopied_steps.pop()
            with suppress(RecursionError):  # the interpreter has already rejected this result
                step.result = freeze_value(step.result)

    # The run

    def record_event(self, event: str, level: int = logging.INFO, **fields: Any) -> None:
        """Log an audit event. `fields` hold names, ids and hashes, never payloads."""
        if logger.isEnabledFor(level):
            logger.log(level, "run %s: %s %s", self.id, event, fields, extra={"event": event, "run": self.id})

    def begin_run(self) -> None:
        """Mark the run as running."""
        event = "run_started" if self.is_new else "run_resumed"
        self.outcome = Outcome()
        self.start_count += 1
        self.record_event(event, user=self.spec.user, tenant=self.spec.tenant)

    def end_run(self, outcome: Outcome) -> None:
        if outcome.status != "done" or self.spec.chat_id:
            self.copy_deferred_results()
        self.outcome = outcome
        level = logging.INFO if outcome.status == "done" else logging.WARNING
        error_kind = outcome.error_kind.value if outcome.error_kind else None
        self.record_event("run_ended", level, status=outcome.status, error_kind=error_kind)

    # Steps

    def write_step(self, position: int, step: Step) -> None:
        """Write `step` as the last step, replacing an unsettled one at `position`."""
        self.copy_deferred_results()
        self.steps[position:] = [step]

    def begin_call(self, position: int, step: Step, approval: Approval | None) -> bool:
        """Write the `started` step and consume `approval`, atomically. Return False if a stop blocks it."""
        if self._uncopied_steps:
            self.copy_deferred_results()
        if approval:
            self.set_approval_state(approval, "used")
        if position < len(self.steps):
            self.steps.pop()
        self.steps.append(step)
        return True

    def finish_call(self, position: int, step: Step, result: Any) -> None:
        """Write the result of the step that `begin_call` wrote. A long list is copied shallowly at first."""
        if type(result) in IMMUTABLE_TYPES:
            step.result = result
        elif type(result) is list and len(result) > _DEFERRED_COPY_LENGTH:
            step.result = result.copy()
            self._uncopied_steps.append(step)
        else:
            step.result = freeze_value(result)

    def write_answered_step(self, position: int, step: Step, approval: Approval) -> None:
        """Write a skipped call or an answered question and consume `approval`, atomically."""
        self.set_approval_state(approval, "used")
        self.write_step(position, step)

    def reopen_call(self, position: int, call_index: int) -> None:
        """Reset the call at `position` to `held`, delete later steps, and make its approval usable again."""
        self.copy_deferred_results()
        self.steps[position:] = [self.steps[position].copy_as_held()]
        approval = self._get_latest_approval(call_index)
        if approval and approval.state == "used":
            self.set_approval_state(approval, "decided")

    def truncate_steps(self, step_count: int) -> None:
        """Delete all steps after the first `step_count`."""
        del self.steps[step_count:]

    # Replies of the quarantined model

    def add_reply(self, reply: ModelReply) -> None:
        self.replies.setdefault((reply.question_key, reply.attempt), []).append(reply)

    def get_prefetched_reply(self, request_key: str) -> ModelReply | None:
        replies = self.replies.get((PREFETCHED_PREFIX + request_key, 1))
        return replies[0] if replies else None

    def use_prefetched_reply(self, prefetched: ModelReply, reply: ModelReply) -> None:
        """Replace `prefetched` with `reply`, atomically. They have the same `id`, which is the stored key."""
        self.add_reply(reply)
        del self.replies[prefetched.question_key, prefetched.attempt]

    def discard_replies(self, replies: list[ModelReply]) -> None:
        for reply in replies:
            self.replies[reply.question_key, reply.attempt].remove(reply)

    # Approvals

    def add_approval(self, approval: Approval) -> None:
        """Add a pending approval. A back end persists it with the next step, so that a crash keeps both."""
        self.approvals.append(approval)
        fields = approval.get_event_fields()
        self.record_event("approval_asked", logging.WARNING, **fields, rules=list(approval.rules))

    def get_open_approval(self, call_index: int) -> Approval | None:
        """Return the pending or decided approval of the call at `call_index`."""
        approval = self._get_latest_approval(call_index)
        return approval if approval and approval.state in ("pending", "decided") else None

    def list_call_approvals(self, call_index: int) -> list[Approval]:
        """Return every approval of the call at `call_index`, oldest first."""
        later_approvals = takewhile(lambda each: each.index >= call_index, reversed(self.approvals))
        return [each for each in later_approvals if each.index == call_index][::-1]

    def add_review(self, review_id: str, review: StoredReview) -> None:
        self.reviews[review_id] = review

    def answer_approval(
        self, approval: Approval, answer: Answer, by: str, now: datetime, terms: ApprovalTerms | None = None
    ) -> None:
        """Apply an approver callback's answer, unless someone else answered first."""
        if approval.state == "pending":
            approval.apply_answer(answer, by, now, terms)
            self.record_event("approval_answered", **approval.get_answer_event_fields())

    def set_approval_state(self, approval: Approval, state: ApprovalState) -> None:
        approval.state = state
        event = "approval_reopened" if state == "decided" else f"approval_{state}"
        self.record_event(event, **approval.get_event_fields())

    def _get_latest_approval(self, call_index: int) -> Approval | None:
        for approval in reversed(self.approvals):
            if approval.index <= call_index:
                return approval if approval.index == call_index else None
        return None
