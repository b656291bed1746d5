"""A run as the terminal shows it: the plan, each call with its decision, and the answer."""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from rich.text import Text

from camelish.capabilities.text import escape_invisible_characters
from camelish.cli import EXIT
from camelish.cli.common import STYLES, create_console, emit, hanging, say

if TYPE_CHECKING:
    from camelish.answer import Span
    from camelish.capabilities.policy.call import Call
    from camelish.runs.outcomes import CallOutcome
    from camelish.runs.result import Run

_MAX_LISTED_CALLS = 40  # allowed calls; the rest are counted
_MAX_ERROR_LENGTH = 300
_MAX_VALUE_LENGTH = 48  # characters of an allowed call's argument


def report_and_exit(run: Run, as_json: bool) -> NoReturn:
    """Print `run`, and exit with the code for its status."""
    if as_json:
        emit(run.to_json())
    else:
        show_run(run)
    sys.exit(EXIT.get(run.status, EXIT["waiting"]))


def show_run(run: Run, *, plans: bool = True) -> None:
    for number, source in enumerate(run.plans if plans else ()):
        show_heading("Plan" if number == 0 else "Next plan")
        show_plan(source)
        say()
    if run.calls:
        show_heading("Calls")
        show_calls(run.calls, outcomes=run.outcomes)
        say()
    if run.output:
        show_heading("Answer", "a stranger's text is in magenta" if run.spans else "")
        say(highlight_answer(run.output, run.spans))
        say()
    show_status(run)


def show_heading(title: str, note: str = "") -> None:
    say((title, "bold"), (f"  ({note})" if note and create_console().color_system else "", "dim"))


def show_plan(source: str, indent: int = 2) -> None:
    code = escape_invisible_characters(source.replace("\r\n", "\n")).expandtabs(4).rstrip()
    lines = _highlight_code(code).split("\n")
    width = len(str(len(lines)))
    for number, line in enumerate(lines, 1):
        hanging((f"{'':{indent}}{number:>{width}}  ", "dim"), line)


def _highlight_code(code: str) -> Text:
    if not create_console().is_terminal:
        return Text(code)
    from rich.syntax import Syntax  # a tenth of the command's start-up

    return Syntax(code, "python", theme="ansi_dark").highlight(code)


def show_calls(
    calls: Sequence[Call],
    indent: int = 2,
    *,
    reasons: bool = True,
    truncates_effects: bool = True,
    outcomes: Mapping[int, CallOutcome] | None = None,
) -> None:
    skipped: Counter[str] = Counter()
    for position, call in enumerate(calls):
        outcome = outcomes.get(call.index) if outcomes else None
        notes = _describe_outcome(outcome) if outcome else []
        if call.decision == "allow" and position >= _MAX_LISTED_CALLS and not notes:
            skipped[call.tool] += 1
            continue
        explicit_arguments = {
            name: value
            for name, value in call.arguments.items()
            if value != call.roles.tool.signature.parameters[name].default
        }
        label = f"{'':{indent}}{call.decision:<5}  ", f"bold {STYLES[call.decision]}"
        is_truncated = truncates_effects or call.effect == "read"
        hanging(label, format_call(call.tool, explicit_arguments, is_truncated))
        is_cleared = outcome is not None and outcome.status in ("done", "failed")
        if reasons and call.decision != "allow" and not is_cleared:
            notes.append((call.reason, STYLES[call.decision]))
        for note in notes:
            hanging(" " * (indent + 7), note)
    for tool, count in skipped.items():
        hanging((f"{'':{indent}}allow  ", "bold green"), f"{count:,} more of {tool}")


def _describe_outcome(outcome: CallOutcome) -> list[tuple[str, str]]:
    """Return a styled line for each part of `outcome` that an ordinary allowed call lacks."""
    notes = []
    if outcome.option_index is not None:
        notes.append((f"option {outcome.option_index} picked by {outcome.approver}", "green"))
    elif outcome.approver:
        edits = f", with {', '.join(outcome.edited_arguments)} edited" if outcome.edited_arguments else ""
        notes.append((f"approved by {outcome.approver}{edits}", "green"))
    if outcome.remembered_ids:
        notes.append((f"remembered destination {', '.join(outcome.remembered_ids)}", "green"))
    if outcome.confirmed_by:
        notes.append((f"unknown outcome resolved by {outcome.confirmed_by}", "yellow"))
    if outcome.error:
        notes.append((f"raised {outcome.error[:_MAX_ERROR_LENGTH]}", "red"))
    return notes


def format_call(tool: str, arguments: Mapping[str, Any], is_truncated: bool = True) -> str:
    """Return a call on one line. If `is_truncated`, long values are cut; an approver sees them in full."""
    values = {name: json.dumps(value, ensure_ascii=False, default=str) for name, value in arguments.items()}
    pairs = (f"{name}={_truncate_value(text) if is_truncated else text}" for name, text in values.items())
    return f"{tool}({', '.join(pairs)})"


def _truncate_value(text: str) -> str:
    return text if len(text) <= _MAX_VALUE_LENGTH else text[: _MAX_VALUE_LENGTH - 3] + "..."


def highlight_answer(output: str, spans: Sequence[Span]) -> Text:
    """Colour the untrusted `spans` of `output`. It contains no escapes, so the offsets are exact."""
    text, offset = Text(), 0
    output = output.rstrip("\n")
    for span in spans:
        text.append(output[offset : span.start]).append(output[span.start : span.end], "magenta")
        offset = span.end
    return text.append(output[offset:])


def show_status(run: Run) -> None:
    say((run.status, f"bold {STYLES[run.status]}"), (f"  run {run.id}", "dim"))
    if run.cost:
        from camelish.models.prices import format_cost

        say((f"Model cost: {format_cost(run.cost)}", "dim"))
    elif run.cost is None and not run.partial:
        say(("Model cost: unknown, because a model has no price", "dim"))
    if run.failed_answer_count:
        say((f"Failed answers of the quarantined model: {run.failed_answer_count:,}", "yellow"))
    if run.missing_answer_count:
        say((f"Questions that the data had no answer to: {run.missing_answer_count:,}", "dim"))
    if run.partial:
        say(("Its plans and calls are missing: they were purged, or no longer replay.", "dim"))
    if run.status == "waiting" and run.pending:
        if run.pending.in_doubt:
            say(f"The outcome of `{run.pending.tool}` is unknown: find out whether it happened.")
        if run.pending.is_question:
            say(run.pending.words)
            say("To answer: ", (f"camelish approvals answer {run.pending.id} INDEX", "cyan"))
        else:
            say("To decide: ", (f"camelish approvals show {run.pending.id}", "cyan"))
    elif run.error and not (run.calls and run.error == run.calls[-1].reason):
        say(run.error)
