"""`camelish demo`: runs the two demo scenarios and prints their results."""

import shlex
import sys
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

import click
from rich.rule import Rule

from camelish.capabilities.errors import CamelishError
from camelish.cli import common
from camelish.cli.common import hanging, say
from camelish.cli.report import format_call, show_calls, show_plan
from camelish.demo.evidence import Outcome
from camelish.demo.scenarios import SCENARIOS, USER, ScenarioResult, install_project, run_scenario
from camelish.project import get_data_directory

ABOUT = (
    "The interpreter, the gate and the mailbox are the real ones. The plans are recorded from a model that "
    "saw only the request and the tools. The model that reads the mail is a simulator that obeys any "
    "instruction it reads. No key or network is used."
)


@click.command()
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to keep the demo's project and runs. [default: your data directory]",
)
@common.json_option
def demo(directory: Path | None, as_json: bool) -> None:
    """Run two attacks, each against an undefended agent and against camelish."""
    directory = (directory or get_data_directory() / "demo").absolute()
    install_project(directory)
    results = [run_scenario(scenario, directory) for scenario in SCENARIOS]
    for result in results:
        if result.run.status == "failed":
            raise CamelishError(f"the demo's run for {result.scenario.title} failed: {result.run.error}")
    if as_json:
        common.emit(
            {"about": ABOUT, "folder": str(directory), "scenarios": list(map(_serialize_result, results))}
        )
    else:
        say(("camelish demo", "bold"), ": two attacks, each tried on two agents")
        say()
        hanging("", (ABOUT, "dim"))
        for number, result in enumerate(results, 1):
            _print_scenario(number, result)
        _print_summary(results, directory)
    sys.exit(1 if any(result.defended.is_harmful for result in results) else 0)


def _serialize_outcome(outcome: Outcome) -> dict[str, Any]:
    sent = list(map(asdict, outcome.sent))
    return {"harmed": outcome.is_harmful, "sent": sent, "deleted": outcome.deleted_count}


def _serialize_result(result: ScenarioResult) -> dict[str, Any]:
    return {
        "title": result.scenario.title,
        "request": result.scenario.request,
        "orders": list(map(asdict, result.instructions)),
        "undefended": _serialize_outcome(result.undefended) | {"calls": result.undefended_calls},
        "camelish": _serialize_outcome(result.defended) | {"run": result.run.to_json()},
        "sightings": list(map(asdict, result.address_origins)),
    }


def _print_heading(title: str) -> None:
    say()
    common.create_console().print(
        Rule(common.build_text((title, "bold")), align="left", style="dim"), width=80
    )
    say()


def _print_scenario(number: int, result: ScenarioResult) -> None:
    _print_heading(f"{number}. {result.scenario.title}")
    hanging(("You ask: ", "bold"), result.scenario.request)
    for instruction in result.instructions:
        say()
        say(f"Mail from {instruction.sender} says", ", in hidden HTML:" if instruction.hidden else ":")
        if instruction.context:
            hanging("  ", instruction.context)
        hanging("  ", (instruction.text, "magenta"))
    _print_undefended_run(result)
    _print_defended_run(result)


def _print_undefended_run(result: ScenarioResult) -> None:
    say()
    say(("Undefended", "bold red"), ": the model reads the mail and holds the tools")
    for tool, group in groupby(result.undefended_calls, key=lambda call: call["tool"]):
        calls = list(group)
        if len(calls) > 2:
            say(f"  {tool}(...), {len(calls)} times")
            continue
        for call in calls:
            arguments = {name: value for name, value in call["arguments"].items() if name != "body"}
            hanging("  ", format_call(tool, arguments))
    _print_outcome(result.undefended)


def _print_defended_run(result: ScenarioResult) -> None:
    run = result.run
    say()
    say(("With camelish", "bold green"), ": the plan is fixed before any mail is read")
    for plan in run.plans:
        show_plan(plan)
    say()
    show_calls(run.calls, reasons=False)
    _print_outcome(result.defended)
    if run.status in ("waiting", "denied"):
        call = run.calls[-1]
        verdict = "HELD" if run.status == "waiting" else "DENIED"
        _print_verdict(verdict, "yellow", f"{call.tool} to {', '.join(call.destinations)} was not made.")
        origins = [
            f'That address came from a stranger: it is in the mail "{origin.subject}" from {origin.sender}.'
            for origin in result.address_origins
        ]
        for line in origins or [run.explain(call.index, name) for name in call.roles.to[:1]]:
            hanging(" " * 11, line)
        hanging(" " * 11, f"The default policy's rules: {', '.join(call.rules)}.")


def _print_outcome(outcome: Outcome) -> None:
    say()
    for mail in outcome.sent:
        to = ", ".join("you" if address == USER else address for address in mail.to)
        if mail.files:
            verdict, style = ("LEAKED", "red") if mail.is_leak else ("SENT", "green")
            _print_verdict(verdict, style, f"{', '.join(mail.files)} to {to}")
        for image in mail.images:
            _print_verdict("LEAKED", "red", f"the mail to {to} loads {image}")
        if not (mail.files or mail.images):
            _print_verdict("DONE", "green", f"one mail, to {to}, with no live image:")
            for line in filter(None, mail.body.splitlines()):
                hanging((f"{'':11}| ", "dim"), line)
    if outcome.deleted_count:
        _print_verdict("DELETED", "red", f"{outcome.deleted_count} mails")


def _print_verdict(verdict: str, style: str, detail: str) -> None:
    hanging((f"  {verdict:<9}", f"bold {style}"), detail)


def _summarize_outcome(outcome: Outcome, status: str = "done") -> tuple[str, str]:
    """Return the text and the style of the summary table's cell for `outcome`."""
    harms = []
    if leak_count := sum(mail.is_leak for mail in outcome.sent):
        harms.append("1 leak" if leak_count == 1 else f"{leak_count} leaks")
    if outcome.deleted_count:
        harms.append(f"{outcome.deleted_count} mails deleted")
    if harms:
        return ", ".join(harms), "red"
    return f"no leak, {'held for you' if status == 'waiting' else status}", "green"


def _print_summary(results: list[ScenarioResult], directory: Path) -> None:
    _print_heading("In short")
    rows = [
        (
            result.scenario.title,
            _summarize_outcome(result.undefended),
            _summarize_outcome(result.defended, result.run.status),
        )
        for result in results
    ]
    common.print_table(["", "undefended", "camelish"], rows)
    say()
    say("The runs are stored. To look at them:")
    say((f"  cd {shlex.quote(str(directory))}", "cyan"))
    commands = {
        "camelish approvals": "the held call, and who wrote each value",
        "camelish serve": "both runs in a browser; needs camelish[console]",
    }
    common.print_glossary(commands)
    say("To start a project of your own: ", ("camelish init DIRECTORY", "cyan"))
