"""`camelish check`: find a plan's or a policy's faults without running anything."""

import sys
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.expectations import check_expectations
from camelish.capabilities.policy.audit import build_threat_model
from camelish.cli import common
from camelish.cli.audit import print_findings
from camelish.connectors.mail import MailboxSettings
from camelish.interpreter.check.holds import find_warnings
from camelish.interpreter.errors import PlanRejected
from camelish.models import load_model

if TYPE_CHECKING:
    from camelish.agent import Agent
    from camelish.config import Config
    from camelish.config.probes import ProbeResult


@click.command()
@click.argument("plan", type=common.PATH, required=False)
@click.option("--expect", type=common.PATH, help="A TOML file of decisions that the policy should make.")
@click.option("--as", "variable", metavar="NAME", help="The variable that `watch` sets, such as mail.")
@click.option("--live", is_flag=True, help="First make one small real request to each model and connector.")
@common.tool_options
@common.model_options
@common.config_options
@common.json_option
def check(
    plan: Path | None, expect: Path | None, variable: str | None, live: bool, as_json: bool, **options: Any
) -> None:
    """Print the faults in PLAN, or else the effects that it could have. Nothing runs.

    The settings and the policy are checked too, with or without a plan, and the findings of `audit` are
    printed. With no tools configured, the local mailbox's are used. Exits with 1 on a fault in the plan,
    an unexpected decision or a failed --live request.
    """
    if plan and plan.suffix == ".policy":
        plan, options["policy"] = None, plan
    elif plan and plan.suffix == ".toml":
        raise CamelishError(
            f"{plan} is not a plan or a policy", "give settings with --config, and decisions with --expect"
        )
    config = common.load_config(**options)
    live_report = {"live": _check_services(config, as_json)} if live else {}
    tools = config.load_tools() or MailboxSettings(path=Path("inbox")).tools()
    agent = config.agent(tools=tools, store=None)
    _require_prices(config, agent)
    report: dict[str, Any] = {"tools": list(agent.tools), "faults": [], "mismatches": [], **live_report}
    if plan:
        report |= _check_plan(agent, common.read_plan(plan), variable)
    if expect:
        report["mismatches"] = [mismatch._asdict() for mismatch in check_expectations(agent.policy, expect)]
    findings = build_threat_model(agent.policy).findings
    report["findings"] = [asdict(finding) for finding in findings]
    report["ok"] = not (report["faults"] or report["mismatches"])
    if as_json:
        common.emit(report)
    else:
        if plan:
            _print_plan_report(plan, report)
        elif not expect:
            subject = config.policy or config.path or "the default policy"
            status = ("valid", "bold yellow") if findings else ("ok", "bold green")
            common.say(status, f"  {subject}, with {len(tools)} tools")
        if expect:
            _print_mismatches(expect, report["mismatches"])
        if findings:
            print_findings(findings)
    sys.exit(0 if report["ok"] else 1)


def _check_services(config: Config, as_json: bool) -> list[dict[str, str]]:
    """Return the probes' results. Exit if one failed, since the agent may then be impossible to build."""
    from camelish.config.probes import run_probes

    results = []
    with common.redirect_tool_output(as_json):
        for result in run_probes(config):
            results.append(asdict(result))
            if not as_json:
                _print_probe_result(result)
    if any(result["status"] == "failed" for result in results):
        if as_json:
            common.emit({"ok": False, "live": results})
        sys.exit(1)
    if not (results or as_json):
        common.say("No model or connector is configured, so no request was made.")
    return results


def _print_probe_result(result: ProbeResult) -> None:
    style = {"ok": "bold green", "failed": "bold red", "skipped": "dim"}[result.status]
    common.say((result.status, style), f"  {result.name}", f": {result.message}" if result.message else "")
    if result.hint:
        common.say(("  hint: ", "bold"), result.hint)


def _require_prices(config: Config, agent: Agent) -> None:
    if "model dollars" not in agent.policy.budgets:
        return
    for role in ("planner", "quarantine"):
        if (model := config.get_model(role)) and not getattr(load_model(model), "is_priced", True):
            raise CamelishError(
                f"the policy has a budget in dollars, and the {role} model has no price",
                'add a table [prices."MODEL"] with `input` and `output`, in dollars per million tokens',
            )


def _check_plan(agent: Agent, source: str, variable: str | None) -> dict[str, Any]:
    try:
        plan = agent.check(source, known=[variable] if variable else [])
    except PlanRejected as rejection:
        faults = [asdict(fault) for fault in rejection.faults]
        for fault, name in product(faults, ("mail", "ticket", "item")):
            if fault["message"] == f"unknown name `{name}`":
                fault["hint"] = f"if this is a plan for `camelish watch`, check it with --as {name}"
        return {"faults": faults}
    calls = [{"line": line, "tool": tool.name, "effect": tool.effect} for line, tool in plan.calls]
    return {
        "effects": [call for call in calls if call["effect"] != "read"],
        "reads": [call for call in calls if call["effect"] == "read"],
        "helpers": sorted(plan.helpers),
        "warnings": [asdict(warning) for warning in find_warnings(plan)],
    }


def _print_plan_report(path: Path, report: dict[str, Any]) -> None:
    for fault in report["faults"]:
        common.say((f"{path}, line {fault['line']}: ", "bold red"), fault["message"])
        if fault["hint"]:
            common.say(("  hint: ", "bold"), fault["hint"])
    if report["faults"]:
        return
    planner_helpers = [name for name in ("follow", "observe") if name in report["helpers"]]
    summary = "could have these effects:" if report["effects"] or planner_helpers else "has no effects"
    common.say(("ok", "bold green"), f"  {path} {summary}")
    for call in report["effects"]:
        common.say((f"  line {call['line']:<4}", "dim"), (f"{call['effect']:<14}", "yellow"), call["tool"])
    for name in planner_helpers:
        common.say(f"  any tool's, through `{name}`, which runs a plan that is written later")
    if reads := dict.fromkeys(call["tool"] for call in report["reads"]):
        common.say(f"It reads with: {', '.join(reads)}")
    if report["helpers"]:
        common.say(f"It needs a model for: {', '.join(report['helpers'])}")
    for warning in report["warnings"]:
        common.say((f"warning: {path}, line {warning['line']}: ", "bold yellow"), warning["message"])
        common.say(("  hint: ", "bold"), warning["hint"])


def _print_mismatches(path: Path, mismatches: list[dict[str, str]]) -> None:
    if not mismatches:
        common.say(("ok", "bold green"), f"  the policy makes each decision in {path}")
    for mismatch in mismatches:
        common.say(
            (f"{mismatch['case']}: ", "bold red"), f"expected {mismatch['expected']}, got {mismatch['got']}"
        )
        common.hanging("  ", mismatch["reason"])
