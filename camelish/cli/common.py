"""Options and output that the commands share. Nothing printed here is read as markup."""

import getpass
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.text import escape_invisible_characters

if TYPE_CHECKING:
    from camelish.agent import Agent
    from camelish.config import Config
    from camelish.runs.approvals import Approval


Part = str | tuple[str, str] | Text
"""Text, or text and a rich style."""

PATH = click.Path(path_type=Path)
STYLES = {
    "allow": "green",
    "done": "green",
    "ask": "yellow",
    "waiting": "yellow",
    "deny": "red",
    "denied": "red",
    "failed": "red",
    "running": "cyan",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def combine_options[F: Callable[..., Any]](*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Return one decorator that applies all of `decorators`."""

    def apply_options(command: F) -> F:
        for option in reversed(decorators):
            command = option(command)
        return command

    return apply_options


config_options = combine_options(
    click.option(
        "--config", type=PATH, envvar="CAMELISH_CONFIG", help="Settings file. [default: ./camelish.toml]"
    ),
    click.option("--store", metavar="PATH|URL", envvar="CAMELISH_STORE", help="The run store."),
)
tool_options = combine_options(
    click.option(
        "--mailbox",
        type=click.Path(exists=True, path_type=Path),
        help="An mbox file, a Maildir or a directory of .eml files.",
    ),
    click.option("--outbox", type=PATH, help="Directory for sent mail."),
    click.option("--policy", type=PATH, help="Rules to add to the default policy."),
    click.option("--user", metavar="ADDRESS", help="The user whom the agent acts for."),
)
model_options = combine_options(
    click.option(
        "--planner", metavar="MODEL", envvar="CAMELISH_PLANNER", help="The model that writes plans."
    ),
    click.option(
        "--quarantine",
        metavar="MODEL",
        envvar="CAMELISH_QUARANTINE",
        help="The model that reads untrusted text.",
    ),
)


def load_config(
    config: Path | None = None,
    store: str | None = None,
    *,
    mailbox: Path | None = None,
    outbox: Path | None = None,
    policy: Path | None = None,
    **flags: str | None,
) -> Config:
    """Load the settings file, overridden by the values of the shared options."""
    from camelish.config import load

    mail = {key: str(path.absolute()) for key, path in (("path", mailbox), ("outbox", outbox)) if path}
    return load(config, store=store, mailbox=mail or None, policy=policy and str(policy.absolute()), **flags)


def build_agent(config: Config, *, planning: bool = False, asking: bool = False, **overrides: Any) -> Agent:
    """Build the agent. `planning` requires a planner; `asking` prompts for approvals at a terminal."""
    from camelish.models import load_model

    if not (tools := config.load_tools()):
        raise CamelishError(
            "there are no tools", "give --mailbox PATH, or write a project with `camelish init`"
        )
    if planning and not config.get_model("planner"):
        raise CamelishError(
            "a request needs a planner model",
            "give --planner anthropic:MODEL, openai:MODEL or http://HOST/v1#MODEL, or run a saved --plan",
        )
    for name in (config.planner, config.quarantine) if planning else ():
        if name:
            load_model(name)  # a misspelt name is bad usage, and should leave no failed run
    return config.agent(
        tools=tools, approver=ask_at_terminal if asking and is_interactive() else None, **overrides
    )


def warn_if_default_store(settings_file: Path | None, store_location: str | None) -> None:
    """Print the store's path to standard error if it is the per-user default."""
    from camelish.project import FILE_NAME, get_data_directory

    if not (settings_file or store_location):
        note = f"There is no {FILE_NAME} here, so this is only the store in {get_data_directory()}."
        click.echo(
            f"{escape_invisible_characters(note)}\nRun this in a project directory, or give --config.",
            err=True,
        )


def read_plan(path: Path) -> str:
    """Return the source of a saved plan, without any Markdown fence around it."""
    from camelish.capabilities.support.files import read_text
    from camelish.interpreter.errors import PlanRejected
    from camelish.planner.conversation import extract_plan_source

    text = read_text(path)
    try:
        source = extract_plan_source(text)
    except PlanRejected:
        problem = "has several code blocks" if text.strip() else "is empty"
        raise CamelishError(f"{path} {problem}", "save one plan in it") from None
    # Errors then give the file's own line numbers.
    return "\n" * text[: max(text.find(source), 0)].count("\n") + source


def redirect_tool_output(as_json: bool) -> AbstractContextManager[object]:
    """If `as_json`, send what the user's tools print to standard error, so that the JSON stays valid."""
    return redirect_stdout(sys.stderr) if as_json else nullcontext()


def emit(report: object) -> None:
    """Print JSON. It is all ASCII, so it holds no raw escape or hidden character."""
    click.echo(json.dumps(report, indent=2, default=str))


def build_text(*parts: Part) -> Text:
    """Join `parts`, escaping terminal controls and invisible characters."""
    line = Text()
    for part in parts:
        if isinstance(part, Text):
            line.append_text(part)
        elif isinstance(part, str):
            line.append(escape_invisible_characters(part))
        else:
            line.append(escape_invisible_characters(part[0]), style=part[1])
    return line


def create_console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def say(*parts: Part) -> None:
    """Print one line, left for the terminal to wrap."""
    create_console().print(build_text(*parts), soft_wrap=True)


def hanging(label: Part, body: Part) -> None:
    """Print `body` after `label`, wrapped at spaces so that it stays to the right of the label."""
    console, label_text = create_console(), build_text(label)
    lines = build_text(body).wrap(console, max(min(console.width, 100) - label_text.cell_len, 20))
    for number, line in enumerate(lines):
        line.rstrip()
        console.print(build_text(" " * label_text.cell_len if number else label_text, line), soft_wrap=True)


def print_glossary(entries: Mapping[str, str]) -> None:
    """Print each name in `entries` beside its description."""
    width = max(map(len, entries))
    for name, description in entries.items():
        hanging((f"  {name:<{width}}  ", "cyan"), (description, "dim"))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Part]], has_ids: bool = False) -> None:
    """If `has_ids`, the first column is never wrapped, so that its values can be copied."""
    table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    for index, header in enumerate(headers):
        table.add_column(header, overflow="fold", no_wrap=has_ids and index == 0)
    for row in rows:
        table.add_row(*map(build_text, row))
    create_console().print(table)


def get_login_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user often has no name
        return f"uid {os.getuid()}"


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask_at_terminal(approval: Approval) -> bool | int | None:
    """Prompt for `approval`. Return None, which leaves the run waiting, unless the reply decides it."""
    say()
    if approval.is_question:
        return _prompt_for_option(approval)
    say(("Held for your approval", "bold yellow"))
    say(approval.words)
    choices = click.Choice(["yes", "no", "later", "y", "n", "l"], case_sensitive=False)
    try:
        reply = click.prompt("Allow this call? (yes, no, later)", "later", type=choices, show_choices=False)
    except click.Abort:
        say()
        return None
    return {"y": True, "n": False, "l": None}[reply[0]]


def _prompt_for_option(approval: Approval) -> bool | int | None:
    say(("A question for you", "bold yellow"))
    say(approval.words)
    indexes = [str(option.index) for option in approval.options]
    choices = click.Choice([*indexes, "none", "later"], case_sensitive=False)
    prompt = f"Which option? (0 to {indexes[-1]}, none, later)"
    try:
        reply = click.prompt(prompt, "later", type=choices, show_choices=False)
    except click.Abort:
        say()
        return None
    return int(reply) if reply in indexes else {"none": False, "later": None}[reply]


ask_at_terminal.name = get_login_name()  # type: ignore[attr-defined]
