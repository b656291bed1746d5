"""Rewinds the journal of a failed run to its cause, so that resuming the run tries that step again.

A completed effect is never deleted from a journal, so it is never repeated.
"""

from collections.abc import Mapping

from camelish.capabilities.tools import Tool
from camelish.runs.costs import retain_costs
from camelish.runs.errors import ErrorKind
from camelish.runs.journal import PLANNER_STEP, Journal, Step


def rewind_failed_run(
    journal: Journal, error_kind: ErrorKind | None, tools: Mapping[str, Tool], first_call_index: int
) -> None:
    """Delete the failed call or the unusable model replies that ended the run with `error_kind`."""
    if error_kind not in (ErrorKind.PLAN, ErrorKind.REJECTED, ErrorKind.MODEL):
        return
    position = _find_failed_call(journal, tools) if error_kind is not ErrorKind.MODEL else None
    if position is not None:
        preceding_call_count = sum(step.is_tool_call for step in journal.steps[:position])
        _retain_planner_costs(journal, position)
        journal.reopen_call(position, first_call_index + preceding_call_count)
    else:
        position = len(journal.steps)
        if error_kind is not ErrorKind.MODEL or _has_unusable_planner_reply(journal):
            while position and journal.steps[position - 1].name == PLANNER_STEP:
                position -= 1
            _retain_planner_costs(journal, position)
            journal.truncate_steps(position)
    _discard_failed_replies(journal, position)


def _retain_planner_costs(journal: Journal, position: int) -> None:
    steps = [step for step in journal.steps[position:] if step.name == PLANNER_STEP]
    retain_costs(journal, [journal.restore_value(step.result) for step in steps], position)


def _find_failed_call(journal: Journal, tools: Mapping[str, Tool]) -> int | None:
    """Return the position of the last failed call, unless a completed effect follows it."""
    for position, step in reversed(list(enumerate(journal.steps))):
        if step.state == "failed":
            return position
        if step.is_tool_call and not _is_read(step, tools):
            break
    return None


def _is_read(step: Step, tools: Mapping[str, Tool]) -> bool:
    tool = tools.get(step.name)
    return tool is not None and tool.effect == "read" and step.effect in ("read", None)


def _has_unusable_planner_reply(journal: Journal) -> bool:
    if not journal.steps or journal.steps[-1].name != PLANNER_STEP:
        return False
    return bool(journal.restore_value(journal.steps[-1].result)["problem"])


def _discard_failed_replies(journal: Journal, position: int) -> None:
    """Delete all attempts at each question from `position` on that got an invalid or unusable reply."""
    replies = [
        reply for replies in journal.replies.values() for reply in replies if reply.position >= position
    ]
    failed_keys = {reply.question_key for reply in replies if reply.attempt > 1 or reply.content["problem"]}
    if failed_keys:
        failed_replies = [reply for reply in replies if reply.question_key in failed_keys]
        retain_costs(journal, [reply.content for reply in failed_replies], position)
        journal.discard_replies(failed_replies)
