"""`camelish worker`, and the output and signal handling that it shares with `camelish watch`."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread, current_thread, main_thread
from typing import TYPE_CHECKING, Any

import click

from camelish.capabilities.text import escape_invisible_characters
from camelish.cli import common

if TYPE_CHECKING:
    from camelish.workflows import Result

concurrency_option = click.option(
    "--concurrency",
    type=click.IntRange(1, 1000),
    default=8,
    show_default=True,
    help="The maximum number of active runs.",
)


@click.command()
@concurrency_option
@common.tool_options
@common.model_options
@common.config_options
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each run.")
def worker(concurrency: int, as_json: bool, **options: Any) -> None:
    """Execute runs from the Temporal server in [temporal], with PostgreSQL as the store.

    Start any number, each with the same settings. `camelish watch --temporal` gives them runs.
    Ctrl-C or SIGTERM gives the active runs three seconds, then leaves them to another worker.
    """
    from camelish.workflows.temporal import TemporalSettings, Worker

    report = create_json_line_printer() if as_json else show_result
    with common.redirect_tool_output(as_json):
        config = common.load_config(**options)
        settings = config.validate_table("temporal", TemporalSettings)
        temporal_worker = Worker(
            common.build_agent(config),
            settings,
            concurrency=concurrency,
            on_result=report,
            on_ready=lambda: print_note(
                f"Working on the task queue {settings.task_queue} at {settings.address}."
            ),
        )
        with stop_on_signals(temporal_worker.stop):
            temporal_worker.run()


def print_note(text: str) -> None:
    click.echo(escape_invisible_characters(text), err=True)


def create_json_line_printer() -> Callable[[Result], None]:
    stream = sys.stdout  # taken now, before `common.redirect_tool_output` swaps it
    return lambda result: print(json.dumps(result.to_json(), default=str), file=stream, flush=True)


def show_result(result: Result) -> None:
    """Print a status line, then any output, pending approval or error."""
    from camelish.cli.report import highlight_answer

    run, indent = result.run, " " * 9
    effects = [call.tool for call in run.calls if call.effect != "read"] if run else []
    common.say(
        (f"{result.status:<9}", f"bold {common.STYLES.get(result.status, 'cyan')}"),
        f"{result.item}  " if result.item else "",
        f"{', '.join(dict.fromkeys(effects))}  " if effects and result.status == "done" else "",
        (f"run {result.run_id}", "dim"),
    )
    if run and run.output:
        common.hanging(indent, highlight_answer(run.output, run.spans))
    if run and run.pending:
        state = "has an unknown outcome" if run.pending.in_doubt else "is held"
        if run.pending.is_question:
            state = "has a question"
        common.say(
            indent, f"`{run.pending.tool}` {state}: ", (f"camelish approvals show {run.pending.id}", "cyan")
        )
    if result.error:
        common.hanging(indent, result.error)
    if result.retry:
        common.say(indent, ("It will be tried again.", "dim"))


@contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM calls `stop`. The next exits at once; the journal recovers the runs."""

    def stop_and_report() -> None:
        stop()
        print_note("Stopping within a few seconds. Ctrl-C again stops at once.")

    def handle_first_signal(*_: object) -> None:
        for number in previous_handlers:
            signal.signal(number, lambda *_: os._exit(130))
        Thread(
            target=stop_and_report, daemon=True
        ).start()  # the interrupted code may hold a lock that it needs

    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    previous_handlers = {number: signal.getsignal(number) for number in numbers}
    for number in previous_handlers:
        signal.signal(number, handle_first_signal)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
