"""`camelish runs`: stored runs, alerts, the audit log and retention."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import IO, TYPE_CHECKING, Any

import click

from camelish.capabilities.errors import CamelishError
from camelish.cli import common
from camelish.cli.report import report_and_exit
from camelish.cli.store_options import (
    ListingGroup,
    StoreOptions,
    by_option,
    format_time,
    invoke_by_default,
    page_options,
    pass_store_options,
)

if TYPE_CHECKING:
    from camelish.agent import Agent
    from camelish.runs.result import Run
    from camelish.runs.store.alerts import Alert


@click.group(cls=ListingGroup, invoke_without_command=True)
@pass_store_options
def runs(options: StoreOptions) -> None:
    """List and explain runs, and show alerts and the audit log. With no subcommand, list."""
    invoke_by_default(list_runs)


@runs.command("list")
@click.option("--status", type=click.Choice(["running", "done", "waiting", "denied", "failed"]))
@page_options
@pass_store_options
def list_runs(options: StoreOptions, status: str | None, user: str | None, limit: int, offset: int) -> None:
    """List runs, newest first, and any alerts."""
    from camelish.runs.serialization.display import to_plain_json
    from camelish.runs.store.records import RunFilter

    store = options.open_store_for_listing()
    store.recover_effects_in_doubt()
    selection = RunFilter(users=None if user is None else [user], status=status)
    records = store.list_runs(selection, limit=limit, offset=offset)
    total, alerts = store.count_runs(selection), store.find_alerts()
    if options.as_json:
        common.emit(to_plain_json({"runs": records, "total": total, "alerts": alerts}))
        return
    if records:
        rows = [
            (
                record.id,
                format_time(record.started),
                record.user or "",
                (record.status, common.STYLES.get(record.status, "")),
                record.note or record.error_kind or "",
            )
            for record in records
        ]
        common.print_table(["run", "started", "user", "status", ""], rows, has_ids=True)
    if not total or total > len(records):
        common.say(f"{len(records)} of {total} runs." if total else "No runs.")
    if not total:
        common.warn_if_default_store(options.settings_file, options.store_location)
    _print_alerts(alerts)


def _print_alerts(alerts: list[Alert]) -> None:
    for alert in alerts:
        common.say(("alert: ", "bold yellow"), alert.message)


@runs.command()
@click.argument("run_id")
@by_option
@pass_store_options
def show(options: StoreOptions, run_id: str, by: str) -> None:
    """Explain one run: its plans, each call and where its arguments came from. The reading is audited."""
    from camelish.cli.report import show_run
    from camelish.runs.result import Run

    try:
        run = options.build_agent(run_id).inspect(run_id, by)
    except CamelishError:
        run = Run.from_outcome(options.store.read_journal(run_id, by))
    record, events = options.store.get_run(run_id), options.store.list_events(run_id)
    note = record and record.note
    explanations = [{name: run.explain(call.index, name) for name in call.arguments} for call in run.calls]
    if options.as_json:
        report = run.to_json()
        report.update(request=run.request, note=note, events=events)
        report["calls"] = [
            call | {"explanations": sentences}
            for call, sentences in zip(report["calls"], explanations, strict=True)
        ]
        common.emit(report)
        return
    common.say((f"Run {run.id}", "bold"), f" for {run.user}" if run.user else "", f": {note}" if note else "")
    if run.request:
        common.say(("Request: ", "bold"), run.request)
    show_run(run)
    for call, sentences in zip(run.calls, explanations, strict=True):
        for sentence in sentences.values() if call.sources else ():
            common.say((f"call {call.index}, {call.tool}: ", "dim"), sentence)
    if run.partial:
        _print_audit_trail(run, events)


def _print_audit_trail(run: Run, events: list[dict[str, Any]]) -> None:
    cause = "Its payloads were purged" if run.journal.is_purged else "It cannot be replayed with these tools"
    common.say(f"{cause}, so here is its audit trail.")
    fields = ("tool", "decision", "rules", "answer", "by", "status")
    rows = [
        (event["time"][:19], event["event"], " ".join(str(event[name]) for name in fields if event.get(name)))
        for event in events
    ]
    common.print_table(["time", "event", ""], rows)


runs.add_command(show, "explain")


@runs.command()
@click.argument("run_id")
@pass_store_options
def resume(options: StoreOptions, run_id: str) -> None:
    """Continue a run that was stopped, interrupted or left waiting."""
    report_and_exit(options.build_interactive_agent(run_id).resume(run_id), options.as_json)


@runs.command()
@click.argument("run_id", required=False)
@click.option("--failed", "retries_all", is_flag=True, help="Retry every failed run, oldest first.")
@pass_store_options
def retry(options: StoreOptions, run_id: str | None, retries_all: bool) -> None:
    """Continue a failed run from the call that failed. No completed effect is repeated.

    With --failed, the exit code is 1 if any run is still failed.
    """
    if (run_id is not None) == retries_all:
        raise CamelishError(
            "give either a run's id or --failed", "`camelish runs --status failed` lists them"
        )
    if run_id is not None:
        with common.redirect_tool_output(options.as_json):
            run = options.build_interactive_agent(run_id).retry(run_id)
        report_and_exit(run, options.as_json)
    reports = list(_retry_failed_runs(options))
    if options.as_json:
        common.emit({"runs": reports})
    elif not reports:
        common.say("No run has failed.")
    sys.exit(int(any(report["status"] == "failed" for report in reports)))


def _retry_failed_runs(options: StoreOptions) -> Iterator[dict[str, Any]]:
    """Yield each run as JSON. A run that cannot be retried is reported, and does not stop the others."""
    from camelish.runs.store.records import RunFilter

    selection = RunFilter(status="failed", is_purged=False)
    agents_by_setup: dict[str, Agent] = {}
    for record in reversed(options.store.list_runs(selection, limit=options.store.count_runs(selection))):
        try:
            with common.redirect_tool_output(options.as_json):
                setup = json.dumps(options.store.get_setup(record.id))
                if setup not in agents_by_setup:
                    agents_by_setup[setup] = options.build_agent(record.id)
                report = agents_by_setup[setup].retry(record.id).to_json()
        except CamelishError as error:
            report = {"id": record.id, "status": "failed", "error": str(error)}
        if not options.as_json:
            status = report["status"], common.STYLES[report["status"]]
            common.say(f"{record.id}  ", status, f"  {report['error']}" if report["error"] else "")
        yield report


@runs.command()
@click.option(
    "--hours", type=click.FloatRange(0.01, 10**5), default=24, show_default=True, help="The window."
)
@pass_store_options
def alerts(options: StoreOptions, hours: float) -> None:
    """Report failed runs, effects in doubt, rising refusals, and faster or more frequent approvals."""
    active_alerts = options.store.find_alerts(timedelta(hours=hours))
    if options.as_json:
        common.emit({"alerts": list(map(asdict, active_alerts))})
    elif active_alerts:
        _print_alerts(active_alerts)
    else:
        common.say("No alerts.")


@runs.command()
@click.option("--test", "is_test", is_flag=True, help="Send a test message to each channel instead.")
@pass_store_options
def notify(options: StoreOptions, is_test: bool) -> None:
    """Send the notifications that are due. Exits with 1 if a channel fails."""
    if not options.config.notifications:
        raise CamelishError("no channel is configured", "add a [notifications.NAME] table to camelish.toml")
    notifier = options.config.create_notifier(options.store)
    reports = notifier.send_test_notices() if is_test else notifier.send_notices()
    if options.as_json:
        common.emit({"channels": list(map(asdict, reports))})
    else:
        for report in reports:
            common.say(f"{report.channel}: sent {report.sent_count}. ", (report.error or "", "red"))
    sys.exit(int(any(report.error for report in reports)))


@runs.command()
@click.argument("file", type=click.File("w", encoding="utf-8"), default="-")
@pass_store_options
def export(options: StoreOptions, file: IO[str]) -> None:
    """Write the audit log as JSON Lines, to FILE or standard output."""
    file.writelines(f"{line}\n" for line in options.store.export())


@runs.command()
@click.argument("file", type=click.File(encoding="utf-8-sig"), required=False)
@click.option("--head", metavar="HASH", help="A head noted earlier, which the log must still hold.")
@pass_store_options
def verify(options: StoreOptions, file: IO[str] | None, head: str | None) -> None:
    """Check the audit log, or an exported FILE, for tampering. Exits with 1 if it finds any."""
    from camelish.runs.store.audit import verify_log

    try:
        result = verify_log(file or options.store.export(), head)
    except UnicodeDecodeError:
        raise CamelishError(
            "the file is not UTF-8 text", "export it with `camelish runs export FILE`"
        ) from None
    if options.as_json:
        common.emit(asdict(result) | {"intact": result.intact})
    elif result.intact:
        common.say(("Intact", "green"), f": {result.entries} entries, head {result.head or '(none)'}")
    else:
        common.say(("Tampered", "red"), f": {result.problem}")
    sys.exit(0 if result.intact else 1)


@runs.command()
@click.option("--days", type=click.FloatRange(0, 10**5), help="[default: the configured retention_days]")
@by_option
@pass_store_options
def purge(options: StoreOptions, days: float | None, by: str) -> None:
    """Delete the payloads of the runs that ended longer ago than the retention period."""
    days = options.config.retention_days if days is None else days
    if days is None:
        raise CamelishError(
            "no retention period is set", "pass --days, or set retention_days in camelish.toml"
        )
    count = options.store.purge_payloads(timedelta(days=days), by=by)
    is_stopped = bool(options.store.list_stops())
    if options.as_json:
        common.emit({"purged": count, "days": days, "stopped": is_stopped})
    elif is_stopped:
        common.say("Nothing is purged while the stop switch is on.")
    else:
        noun = "run" if count == 1 else "runs"
        common.say(f"Purged the payloads of {count} {noun} that ended over {days:g} days ago.")
