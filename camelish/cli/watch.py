"""`camelish watch`: run a saved plan once for each new mail or ticket."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from camelish.capabilities.addresses import parse_mail_address
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.support.environment import read_token
from camelish.cli import EXIT, common
from camelish.cli.skipped import show_skipped_items
from camelish.cli.worker import (
    concurrency_option,
    create_json_line_printer,
    print_note,
    show_result,
    stop_on_signals,
)
from camelish.interpreter.errors import PlanRejected

if TYPE_CHECKING:
    from camelish.agent import Agent
    from camelish.config import Config
    from camelish.interpreter.check import Plan
    from camelish.workflows import Feed, Result, Summary, Watcher

_WATCHER_OPTIONS = ("variable", "name", "interval", "concurrency", "backlog", "dry_run", "heartbeat")
_DRY_RUN_VERDICTS = {"done": "would be done", "waiting": "would wait", "denied": "would be denied"}


@click.command()
@click.argument("plan", type=common.PATH, required=False)
@click.option("--once", is_flag=True, help="Run what is new now, then exit.")
@click.option("--dry-run", is_flag=True, help="Show what would happen, once. Nothing is done or recorded.")
@click.option(
    "--backlog/--no-backlog", default=None, help="Run, or skip, what was there before the first start."
)
@click.option("--skipped", is_flag=True, help="List the skipped items with their reasons, then exit.")
@click.option(
    "--run-skipped",
    metavar="ID|REASON",
    multiple=True,
    help="Run these skipped items, then exit. Repeatable.",
)
@click.option(
    "--source",
    type=click.Choice(["mail", "replies", "tickets", "comments"]),
    help="What to watch. [default: mail or tickets, whichever the plan uses]",
)
@click.option(
    "--as", "variable", metavar="NAME", help="The item's variable. [default: mail, ticket, comment or item]"
)
@click.option("--name", default="", help="Distinguishes two plans that each run on every item.")
@click.option(
    "--interval",
    type=click.FloatRange(0.05, 86400),
    default=10,
    show_default=True,
    help="Seconds between polls.",
)
@click.option("--heartbeat", type=common.PATH, help="Touch this file after each successful poll.")
@concurrency_option
@click.option("--temporal", is_flag=True, help="Dispatch the runs to `camelish worker`.")
@common.tool_options
@common.model_options
@common.config_options
@click.option("--json", "as_json", is_flag=True, help="A line of JSON for each run; with --once, one object.")
def watch(
    plan: Path | None,
    source: str | None,
    once: bool,
    skipped: bool,
    run_skipped: tuple[str, ...],
    temporal: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run the saved PLAN once for each new mail or ticket, which it finds in `mail` or `ticket`.

    With --source comments it runs for each new comment on a ticket, in `comment`. With --source replies it
    runs only for mail that replies to another.

    The first start skips what is there already, unless you give --backlog. The exception is --once on a
    mailbox on disk with up to 100 mails. A held run waits for `camelish approvals`.

    Exit codes with --once: 0 done, 1 something failed, 2 bad usage, 3 a run waits, 4 a run was denied.
    """
    watcher_options = {name: options.pop(name) for name in _WATCHER_OPTIONS}
    if skipped:
        config = common.load_config(**options)
        show_skipped_items(config, _create_feeds(config, source), watcher_options["name"], as_json)
        return
    if plan is None:
        raise click.UsageError("Missing argument 'PLAN'.")
    is_dry_run = watcher_options["dry_run"]
    is_single_pass = once or is_dry_run or bool(run_skipped)
    reports: list[dict[str, Any]] = []
    watcher_options["on_result"] = _select_result_handler(as_json, is_single_pass, is_dry_run, reports)
    with common.redirect_tool_output(as_json):
        watcher, feed = _build_watcher(common.load_config(**options), plan, source, temporal, watcher_options)
        with stop_on_signals(watcher.stop):
            if run_skipped:
                summary = watcher.run_skipped(*run_skipped)
            elif is_single_pass:
                summary = watcher.once()
            else:
                print_note(f"Watching {feed.name} every {watcher_options['interval']:g} s. Ctrl-C stops.")
                summary = watcher.run()
    status = _get_overall_status(summary)
    if not as_json:
        _show_summary(summary, is_dry_run)
    elif is_single_pass:
        totals = {"counts": summary.counts, "skipped": summary.skipped, "skip_reasons": summary.skip_reasons}
        common.emit(
            {"status": status, "dry_run": is_dry_run, **totals, "error": summary.problem, "runs": reports}
        )
    sys.exit(EXIT[status] if is_single_pass else 0)


def _select_result_handler(
    as_json: bool, is_single_pass: bool, is_dry_run: bool, reports: list[dict[str, Any]]
) -> Callable[[Result], object]:
    if not as_json:
        return _show_dry_run_result if is_dry_run else show_result
    return (lambda result: reports.append(result.to_json())) if is_single_pass else create_json_line_printer()


def _build_watcher(
    config: Config, plan_path: Path, source: str | None, uses_temporal: bool, options: dict[str, Any]
) -> tuple[Watcher, Feed]:
    from camelish.workflows import Watcher

    plan_text, feeds = common.read_plan(plan_path), _create_feeds(config, source)
    agent = common.build_agent(config)
    feed, plan = _select_feed(feeds, agent, plan_path, plan_text, options["variable"])
    if not (uses_temporal or options["dry_run"]):  # a worker has its own environment
        _check_connector_secrets(config, plan)
    temporal = None
    if uses_temporal and not options["dry_run"]:
        from camelish.workflows.temporal import Temporal, TemporalSettings

        temporal = Temporal(agent, config.validate_table("temporal", TemporalSettings))
    watcher = Watcher(
        agent,
        feed,
        plan_text,
        config.user,
        tenant=config.tenant,
        temporal=temporal,
        on_note=print_note,
        **options,
    )
    previous_plan = watcher.state.get_value("plan")
    if previous_plan != plan_path.name:
        watcher.state.set_value("plan", plan_path.name)
        if previous_plan:
            print_note(
                f"An item that {previous_plan} has run on gets no second run. To run both, give one a --name."
            )
    return watcher, feed


def _create_feeds(config: Config, source: str | None) -> list[Feed]:
    feeds: list[Any]
    if source == "comments":
        feeds = [config.tickets.comment_feed()] if config.tickets else []
    elif source == "replies":
        feeds = [settings.reply_feed() for settings in (config.mailbox, config.imap) if settings]
    else:
        feeds = [feed for feed in config.create_feeds() if source in (None, _get_source_kind(feed))]
    if not feeds:
        raise CamelishError(
            f"there is no {f'source of {source}' if source else 'mailbox or tracker'} to watch",
            "give --mailbox PATH, or set [mailbox], [imap] or [tickets] in camelish.toml",
        )
    # A mailbox with no `address` sends as the user.
    user_address = parse_mail_address(config.user or "")
    return [
        replace(feed, address=user_address) if _get_source_kind(feed) == "mail" and not feed.address else feed
        for feed in feeds
    ]


def _get_source_kind(feed: Feed) -> str:
    return "mail" if feed.tool == "read_mail" else "tickets"


def _select_feed(
    feeds: list[Feed], agent: Agent, path: Path, plan_text: str, variable: str | None
) -> tuple[Feed, Plan]:
    """Return the one feed whose item variable the plan uses, and the checked plan."""
    from camelish.workflows.item_runner import check_item_plan

    matches, rejections = [], []
    for feed in feeds:
        try:
            _, plan = check_item_plan(agent, feed, plan_text, variable)
            matches.append((feed, plan))
        except PlanRejected as rejection:
            rejections.append(rejection.faults)
    if not matches:
        names = " or ".join(f"`{variable or feed.tool.removeprefix('read_')}`" for feed in feeds)
        faults = "\n".join(f"{path}, {fault}" for fault in min(rejections, key=len))
        raise CamelishError(faults, f"nothing ran; the plan finds its item in the variable {names}")
    if len(matches) > 1:
        raise CamelishError("both mail and tickets are configured", "give --source mail or --source tickets")
    return matches[0]


def _check_connector_secrets(config: Config, plan: Plan) -> None:
    """Raise `CamelishError` if `plan` calls a connector whose environment variable is not set.

    Otherwise the watcher would start, and fail each item that reaches such a call.
    """
    called_names = {tool.name for _, tool in plan.calls}
    if config.tickets and any(tool.name in called_names for tool in config.tickets.tools()):
        read_token(config.tickets.token_variable)
    if config.imap and (mail_tools := [tool for tool in config.imap.tools() if tool.name in called_names]):
        config.imap.check_secrets(includes_smtp=any(tool.effect == "send" for tool in mail_tools))


def _show_dry_run_result(result: Result) -> None:
    from camelish.cli.report import highlight_answer, show_calls

    style = f"bold {common.STYLES[result.status]}"
    common.say((_DRY_RUN_VERDICTS.get(result.status, "would fail"), style), f"  {result.item}")
    if result.run:
        show_calls(result.run.calls, truncates_effects=False)
        if result.run.output:
            common.hanging("  ", highlight_answer(result.run.output, result.run.spans))
    if result.error and result.status == "failed":
        common.hanging("  ", result.error)


def _show_summary(summary: Summary, is_dry_run: bool) -> None:
    counts = ", ".join(
        f"{count:,} {_DRY_RUN_VERDICTS.get(status, 'would fail') if is_dry_run else status}"
        for status, count in summary.counts.items()
    )
    line = f"{counts or ('No runs' if summary.problem or summary.skipped else 'Nothing new')}."
    if is_dry_run:
        line += " This was a dry run: nothing was done or recorded."
    common.say(line)


def _get_overall_status(summary: Summary) -> str:
    statuses = (status for status in ("failed", "denied", "waiting") if summary.counts[status])
    return "failed" if summary.problem else next(statuses, "done")
