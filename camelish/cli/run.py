"""`camelish run`: run one request or saved plan."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from camelish.capabilities.errors import CamelishError
from camelish.cli import common
from camelish.cli.report import report_and_exit
from camelish.interpreter.check.holds import find_warnings
from camelish.interpreter.errors import PlanRejected

if TYPE_CHECKING:
    from camelish.agent import Agent


@click.command()
@click.argument("request_parts", metavar="[REQUEST]", nargs=-1)
@click.option("--plan", type=common.PATH, help="Run this saved plan instead of a request.")
@common.tool_options
@common.model_options
@click.option("--only", metavar="TOOL,...", multiple=True, help="Offer only these tools.")
@common.config_options
@common.json_option
def run(
    request_parts: tuple[str, ...], plan: Path | None, only: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Run REQUEST, and show the plan, each call with its decision, and the answer.

    At a terminal, a held call asks you at once. Otherwise the run waits for `camelish approvals`.

    Exit codes: 0 done, 1 failed, 2 bad usage, 3 waiting for approval, 4 denied.
    """
    if len(request_parts) > 1:
        raise CamelishError("the request came as several arguments", 'put it in quotes: camelish run "..."')
    request = "".join(request_parts)
    if plan is None and request.endswith((".plan", ".py", ".md", ".txt")) and os.path.isfile(request):
        raise CamelishError(f"{request} is a file, not a request", f"to run it, give --plan {request}")
    if plan is None and not request.strip():
        raise CamelishError("there is nothing to run", 'give a "REQUEST" in quotes, or --plan FILE')
    source = common.read_plan(plan) if plan else None
    with common.redirect_tool_output(as_json):
        config = common.load_config(**options)
        agent = common.build_agent(config, planning=source is None, asking=not as_json)
        names = (
            [name.strip() for names in only for name in names.split(",") if name.strip()] if only else None
        )
        if source is None:
            result = agent.run(request, config.user, tenant=config.tenant, only=names)
        else:
            _print_warnings(agent, source)
            result = agent.run_plan(source, config.user, tenant=config.tenant, only=names)
    report_and_exit(result, as_json)


def _print_warnings(agent: Agent, source: str) -> None:
    with suppress(PlanRejected):  # the run reports the faults
        for warning in find_warnings(agent.check(source)):
            click.echo(f"warning: {warning}", err=True)
