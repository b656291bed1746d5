"""A run's result for a calling model, which untrusted text could otherwise instruct."""

from collections.abc import Callable
from itertools import groupby

from pydantic import BaseModel

from camelish.answer import inert
from camelish.runs.result import Run

WITHHELD = "[withheld]"


class RunSummary(BaseModel):
    status: str
    run_id: str
    output: str
    note: str


def summarize_run(run: Run, allows_host: Callable[[str], bool], *, untrusted: bool) -> RunSummary:
    """Withhold the error and all output that untrusted text influenced, unless `untrusted` is true."""
    if untrusted:
        error_text = _describe_question(run) or inert(run.error or "", allows_host)
        return RunSummary(status=run.status, run_id=run.id, output=run.output, note=error_text)
    # One placeholder per run of untrusted pieces, so that their length and count are not revealed.
    groups = groupby(run.pieces, lambda piece: bool(piece[1].influence))
    parts = [None if is_untrusted else "".join(text for text, _ in pieces) for is_untrusted, pieces in groups]
    output = inert("".join(WITHHELD if part is None else part for part in parts), allows_host)
    is_complete = run.status == "done" and None not in parts
    note = "" if is_complete else f"The user can see the rest with: camelish runs show {run.id}"
    return RunSummary(status=run.status, run_id=run.id, output=output, note=_describe_question(run) or note)


def _describe_question(run: Run) -> str:
    """Return where the user can answer the pending question, if any. Its options are never included."""
    if run.pending is None or not run.pending.is_question:
        return ""
    return f"The user must pick an option, and can see them with: camelish approvals show {run.pending.id}"
