"""What became of each call of a run, and who decided it."""

from dataclasses import dataclass
from typing import Literal

from camelish.capabilities.policy.call import Call
from camelish.runs.approvals import Approval
from camelish.runs.journal import Journal, Step
from camelish.runs.question_calls import QuestionCall

CallStatus = Literal["done", "failed", "simulated", "held", "unknown", "skipped", "refused", "denied"]


@dataclass(frozen=True)
class CallOutcome:
    """What happened to one call after the gate's decision."""

    status: CallStatus
    """`failed`: the tool raised. `simulated`: a dry run. `unknown`: it may or may not have happened."""
    error: str | None = None
    """The class and message of the tool's exception, even if the plan caught it. It is untrusted text."""
    approver: str | None = None
    confirmed_by: str | None = None
    """Who answered `happened` or `retry` after the outcome was unknown."""
    declined_by: str | None = None
    """Who refused or skipped the call."""
    option_index: int | None = None
    """The option that was picked, if the call is a question."""
    edited_arguments: tuple[str, ...] = ()
    remembered_ids: tuple[str, ...] = ()
    """The remembered destinations that lifted the call's hold."""


def build_call_outcome(journal: Journal, call: Call, step: Step, is_dry_run: bool) -> CallOutcome:
    approvals = [each for each in journal.list_call_approvals(call.index) if each.tool == call.tool]
    status = _get_status(call, step, approvals, is_dry_run)
    error = None
    if step.state == "failed":
        class_names, message = journal.restore_value(step.result)
        error = f"{class_names[0]}: {message}" if message else class_names[0]
    return CallOutcome(
        status=status,
        error=error,
        # Format 1 stored a confirmer in `step.approver`, so the approvals are the record where there are any.
        approver=step.approver if step.accepted_id else _find_answerer(approvals, "approved", "answered"),
        confirmed_by=_find_answerer(approvals, "happened", "retry"),
        declined_by=_find_answerer(approvals, "refused", "skipped"),
        option_index=journal.restore_value(step.result)
        if isinstance(call, QuestionCall) and step.state == "done"
        else None,
        edited_arguments=step.edited_arguments,
        remembered_ids=step.remembered_ids,
    )


def _get_status(call: Call, step: Step, approvals: list[Approval], is_dry_run: bool) -> CallStatus:
    if step.state == "done":
        return "simulated" if is_dry_run and call.effect != "read" else "done"
    if step.state in ("failed", "skipped"):
        return step.state
    refusal = next((each for each in approvals if each.answer == "refused"), None)
    if step.state == "started" or (refusal and refusal.in_doubt):
        return "unknown"
    if refusal:
        return "refused"
    if step.verdict.decision == "deny":
        return "denied"
    # A call that failed transiently is reset, so that resuming the run makes it again.
    is_cleared = step.verdict.decision == "allow" or step.approver is not None
    return "failed" if is_cleared else "held"


def _find_answerer(approvals: list[Approval], *answers: str) -> str | None:
    matches = (each.by for each in reversed(approvals) if each.answer in answers and each.state != "void")
    return next(matches, None)
