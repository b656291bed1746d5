"""`camelish approvals`: the queue of held calls and questions."""

import json
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click

from camelish.capabilities.errors import CamelishError
from camelish.cli import common
from camelish.cli.assignments import Assignment, collect_assignments
from camelish.cli.remembered import remembered, revoke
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
    from camelish.runs.approvals import Approval


@click.group(cls=ListingGroup, invoke_without_command=True)
@pass_store_options
def approvals(options: StoreOptions) -> None:
    """List the held calls and questions, and answer them. With no subcommand, list."""
    invoke_by_default(list_approvals)


def _format_state(approval: Approval) -> str:
    if approval.answer:
        return f"{approval.answer} by {approval.by} after {approval.seconds:.0f} s"
    is_expired = (
        approval.state == "pending" and not approval.in_doubt and approval.expires <= datetime.now(UTC)
    )
    return "expired" if is_expired else approval.state


@approvals.command("list")
@click.option("--all", "includes_answered", is_flag=True, help="Answered and void ones too.")
@page_options
@pass_store_options
def list_approvals(
    options: StoreOptions, includes_answered: bool, user: str | None, limit: int, offset: int
) -> None:
    """List the calls that wait for an answer, oldest first."""
    from camelish.runs.store.records import ApprovalFilter

    selection = ApprovalFilter(
        users=None if user is None else [user], is_pending=None if includes_answered else True
    )
    page = options.open_store_for_listing().list_approvals(selection, limit=limit, offset=offset)
    if options.as_json:
        common.emit({"approvals": [approval.to_json() for approval in page]})
    elif page:
        rows = [
            (each.id, format_time(each.requested), each.tool, "; ".join(each.rules), _format_state(each))
            for each in page
        ]
        common.print_table(["approval", "asked", "tool", "rule", "state"], rows, has_ids=True)
        if len(page) == limit:
            common.say(f"There may be more: --offset {offset + len(page)}")
        common.say(("Read one with `camelish approvals show ID`.", "dim"))
    else:
        common.say("No approvals." if includes_answered else "Nothing is waiting for approval.")
        common.warn_if_default_store(options.settings_file, options.store_location)


@approvals.command()
@click.argument("approval_id")
@by_option
@pass_store_options
def show(options: StoreOptions, approval_id: str, by: str) -> None:
    """Show a held call: its exact arguments, who wrote each, and the rule. The reading is audited."""
    approval = options.store.get_approval(approval_id, reader=by)
    if options.as_json:
        if approval.is_question and approval.state == "pending":
            with suppress(CamelishError), common.redirect_tool_output(True):  # `words` has the options too
                approval = (
                    options.build_agent(approval.run_id).inspect(approval.run_id, by).pending or approval
                )
        common.emit(approval.to_json())
        return
    common.say((f"Approval {approval.id}", "bold"), f" of run {approval.run_id}: {_format_state(approval)}")
    common.say(approval.words or "Its details were purged.")
    for arguments in _suggest_commands(approval) if approval.state == "pending" else ():
        common.say((f"camelish approvals {arguments}", "dim"))


def _suggest_commands(approval: Approval) -> list[str]:
    if approval.is_question:
        return [f"answer {approval.id} INDEX", f"refuse {approval.id}"]
    if approval.in_doubt:
        return [f"approve {approval.id} --outcome happened|retry", f"refuse {approval.id}"]
    approve_options = " [--set NAME=TEXT]"
    if approval.is_rememberable:
        approve_options += " [--remember]"
    for key in approval.spent_budgets:
        approve_options += f" [--budget {_format_budget(key, 'LIMIT')}]"
    return [
        f"approve {approval.id}{approve_options}",
        f"refuse {approval.id} [--skip]",
        f"review {approval.id}",
    ]


def _format_budget(key: str, limit: object) -> str:
    return f"{key.replace(' ', '-')}={limit}"


@approvals.command()
@click.argument("approval_id")
@click.option(
    "--outcome",
    type=click.Choice(["happened", "retry"]),
    help="For an effect whose outcome is unknown: it did happen, or it is to be made again.",
)
@click.option("--set", "texts", type=Assignment("TEXT", str), multiple=True, help="Edit an argument.")
@click.option(
    "--set-json",
    "values",
    type=Assignment("JSON", json.loads),
    multiple=True,
    help="Edit an argument that is a list or a record.",
)
@click.option("--remember", is_flag=True, help="Stop asking who wrote this destination, for 30 days.")
@click.option("--remember-days", type=click.FloatRange(0.001, 366), help="Remember it for this long.")
@click.option("--accept", metavar="REVIEW", help="Also approve the held calls of this review.")
@click.option("--exclude", type=int, metavar="CALL", multiple=True, help="Leave a reviewed call held.")
@click.option(
    "--budget",
    "budgets",
    type=Assignment("NUMBER", Decimal),
    multiple=True,
    help="Raise a spent budget for this run, as in send-calls=300.",
)
@by_option
@pass_store_options
def approve(options: StoreOptions, approval_id: str, by: str, **flags: Any) -> None:
    """Approve a held call, and resume its run."""
    remember = timedelta(days=flags["remember_days"]) if flags["remember_days"] else flags["remember"]
    arguments = collect_assignments(flags["texts"] + flags["values"])
    budgets = collect_assignments((name.replace("-", " "), limit) for name, limit in flags["budgets"])
    with common.redirect_tool_output(options.as_json):
        agent = options.build_interactive_agent(options.store.get_approval(approval_id).run_id)
        run = agent.approve(
            approval_id,
            by,
            outcome=flags["outcome"],
            arguments=arguments,
            remember=remember,
            accept=flags["accept"],
            exclude=flags["exclude"],
            budgets=budgets,
        )
    report_and_exit(run, options.as_json)


@approvals.command()
@click.argument("approval_id")
@click.argument("index", type=int)
@by_option
@pass_store_options
def answer(options: StoreOptions, approval_id: str, index: int, by: str) -> None:
    """Answer a question with the option that `show` lists as [INDEX], and resume its run."""
    with common.redirect_tool_output(options.as_json):
        agent = options.build_interactive_agent(options.store.get_approval(approval_id).run_id)
        run = agent.answer(approval_id, by, index)
    report_and_exit(run, options.as_json)


@approvals.command()
@click.argument("approval_id")
@click.option("--skip", is_flag=True, help="Omit only this call, and let the run continue.")
@by_option
@pass_store_options
def refuse(options: StoreOptions, approval_id: str, skip: bool, by: str) -> None:
    """Refuse a held call or a question, which ends its run as denied."""
    # Recorded first, so that the refusal stands even if the agent cannot be built here.
    run_id = options.store.answer_approval(approval_id, "skipped" if skip else "refused", by).run_id
    with common.redirect_tool_output(options.as_json):
        run = options.build_interactive_agent(run_id).resume(run_id)
    report_and_exit(run, options.as_json)


@approvals.command()
@click.argument("approval_id")
@by_option
@pass_store_options
def review(options: StoreOptions, approval_id: str, by: str) -> None:
    """Preview the calls that would follow a held call, to approve them together. No effect is made."""
    approval = options.store.get_approval(approval_id, reader=by)
    with common.redirect_tool_output(options.as_json):
        result = options.build_agent(approval.run_id).review_approval(approval_id, by)
    if options.as_json:
        common.emit(result.to_json())
        return
    _print_call(approval.index, "waiting", "ask", approval.words)
    for each in result.calls:
        state = "held" if each.is_held else "denied" if each.call.decision == "deny" else "not held"
        _print_call(each.call.index, state, each.call.decision, each.words)
    if not result.is_complete:
        common.say(("The preview ended before the plan did, so more calls may follow.", "yellow"))
    if held_count := sum(each.is_held for each in result.calls):
        common.say(f"To approve these {held_count + 1:,} calls:")
        common.say(
            (f"camelish approvals approve {approval_id} --accept {result.id} [--exclude CALL]", "cyan")
        )
    else:
        common.say("No further call would be held.")
    if result.budgets:
        flags = " ".join(f"--budget {_format_budget(key, limit)}" for key, limit in result.budgets.items())
        common.say("To raise the run's budget instead:")
        common.say((f"camelish approvals approve {approval_id} {flags}", "cyan"))


def _print_call(index: int, state: str, decision: str, words: str) -> None:
    common.say((f"Call {index}: {state}", f"bold {common.STYLES[decision]}"))
    common.say(words)
    common.say()


approvals.add_command(remembered)
approvals.add_command(revoke)


@approvals.command()
@click.option("--days", type=click.FloatRange(0.001, 10**4), help="Only the last days.")
@pass_store_options
def rules(options: StoreOptions, days: float | None) -> None:
    """Report how often each rule asks. Approvals must be rare to be read."""
    counts = options.store.count_rule_usage(timedelta(days=days) if days else None)
    if options.as_json:
        common.emit({"rules": list(map(asdict, counts))})
    elif counts:
        rows = [
            (
                count.rule,
                str(count.asked),
                f"{count.per_100_runs:.1f}",
                str(count.approved),
                str(count.refused),
                "" if count.median_seconds is None else f"{count.median_seconds:.0f} s",
            )
            for count in counts
        ]
        common.print_table(["rule", "asked", "per 100 runs", "approved", "refused", "median wait"], rows)
    else:
        common.say("No rule has asked.")
