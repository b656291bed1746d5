"""The `camelish` command. A subcommand's module is imported only when it runs, so help is instant."""

import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import click

from camelish.capabilities.errors import CamelishError, did_you_mean

EXIT = {"done": 0, "failed": 1, "usage": 2, "waiting": 3, "denied": 4}
"""Exit codes. `usage` covers bad options, configuration and files: nothing ran."""

# Each command is the function of its name in the module of its name.
SECTIONS = {
    "Start here": {
        "demo": "Watch two attacks with and without camelish. No key needed.",
        "init": "Write a small working project.",
        "login": "Sign in to Gmail or Microsoft 365.",
    },
    "Run": {
        "run": "Carry out a request, or a saved plan.",
        "chat": "Carry out requests one after another, keeping variables.",
        "watch": "Run a saved plan on each new mail or ticket.",
        "worker": "Carry out durable runs from a Temporal server.",
        "serve": "Open the web console and the JSON API.",
        "mcp": "Offer camelish as an MCP server, or lock other servers' tools.",
    },
    "Oversee": {
        "approvals": "List the held calls, and approve or refuse them.",
        "runs": "List and explain runs, and show alerts and the audit log.",
        "stop": "Block new effects at once, or lift the block.",
    },
    "Verify": {
        "check": "Check a plan or a policy without running anything.",
        "audit": "Print the threat model of the configured agent.",
        "bench": "Measure attacks stopped and tasks done.",
    },
}
COMMANDS = [name for section in SECTIONS.values() for name in section]
_SUBCOMMANDS = {"approve": "approvals", "refuse": "approvals", "resume": "runs"}

# The extra that installs each optional package.
_EXTRAS = {
    "bench": ("agentdojo", "matplotlib", "yaml"),
    "console": ("fastapi", "jinja2", "python_multipart", "starlette", "uvicorn"),
    "dask": ("dask", "distributed"),
    "mcp": ("mcp",),
    "postgres": ("psycopg",),
    "temporal": ("temporalio",),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        if name not in COMMANDS:
            hint = did_you_mean(name, COMMANDS) or "`camelish --help` lists them"
            if name in _SUBCOMMANDS:
                hint = f"did you mean `camelish {_SUBCOMMANDS[name]} {name}`?"
            raise CamelishError(f"there is no command `{name}`", hint)
        command: click.Command = getattr(import_module(f"camelish.cli.{name}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def main(self, args: Sequence[str] | None = None, *rest: Any, **options: Any) -> NoReturn:
        if args is None:  # invoked as a program, not embedded in another
            # Modules and records are long-lived, so frequent collections would only rescan them.
            gc.set_threshold(200_000)
            atexit.register(gc.freeze)  # the collections at exit take a tenth of a short command's time
        as_json = "--json" in (sys.argv[1:] if args is None else args)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # mail may hold what the terminal cannot show
        options["standalone_mode"] = False
        try:
            code: object = super().main(args, *rest, **options)
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
            code = 0
        except Exception as error:
            _exit_with_error(*_describe_error(error), as_json)
        sys.exit(code if isinstance(code, int) else 0)


def _describe_error(error: Exception) -> tuple[str, str, int]:
    """Return the message, the hint and the exit code for `error`."""
    match error:
        case click.Abort():
            return "interrupted", "", 130
        case click.ClickException():
            context = getattr(error, "ctx", None)
            hint = f"see `{context.command_path} --help`" if context else ""
            return error.format_message(), hint, EXIT["usage"]
        case CamelishError():
            return error.message, error.hint, EXIT["usage"]
        case OSError():
            return f"{error.filename}: {error.strerror}" if error.filename else str(error), "", EXIT["usage"]
        case ModuleNotFoundError():
            for extra, packages in _EXTRAS.items():
                if error.name in packages:
                    return (
                        f"this needs the package `{error.name}`",
                        f"install camelish[{extra}]",
                        EXIT["usage"],
                    )
    if os.environ.get("CAMELISH_DEBUG"):
        raise error
    # The error's own message is omitted, because it can quote untrusted text or a secret.
    return f"unexpected {type(error).__name__}", "set CAMELISH_DEBUG=1 to see the traceback", EXIT["failed"]


def _exit_with_error(message: str, hint: str, code: int, as_json: bool) -> NoReturn:
    from camelish.capabilities.text import escape_invisible_characters

    if as_json:
        click.echo(
            json.dumps({"status": "failed", "output": "", "error": message, "hint": hint, "calls": []})
        )
    click.echo(
        f"{click.style('error:', fg='red', bold=True)} {escape_invisible_characters(message)}", err=True
    )
    if hint:
        click.echo(f"{click.style('hint:', bold=True)} {escape_invisible_characters(hint)}", err=True)
    sys.exit(code)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="camelish", message="camelish %(version)s")
def main() -> None:
    """Let an LLM agent read hostile mail and tickets and still act safely."""
