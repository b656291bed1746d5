"""`camelish stop`: the switch that blocks new effects."""

from dataclasses import asdict
from pathlib import Path

import click

from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.cli import common
from camelish.cli.store_options import by_option, format_time


@click.command()
@click.argument("tool", required=False)
@click.option("--lift", is_flag=True, help="Lift the stop of TOOL, or every stop.")
@click.option("--status", is_flag=True, help="Only show what is stopped.")
@by_option
@common.config_options
@common.json_option
def stop(
    tool: str | None, lift: bool, status: bool, by: str, config: Path | None, store: str | None, as_json: bool
) -> None:
    """Block new effects of TOOL, or of every tool, in all processes that share the store.

    Reads go on. A run that is stopped keeps its journal, and `camelish runs resume` continues it.
    """
    settings = common.load_config(config, store)
    run_store, warning = settings.open_store(), None
    if lift:
        run_store.lift(tool, by=by)
    elif not status:
        run_store.stop(tool, by=by)
        # The stop comes first: it must not wait for the tools to load, or fail with them.
        if tool:
            try:
                warning = _check_tool_name(tool, {t.name: t.effect for t in settings.load_tools()})
            except CamelishError:
                warning = f"The tools could not be loaded, so check the spelling of `{tool}`."
    stops = run_store.list_stops()
    common.warn_if_default_store(settings.path, settings.store)
    if as_json:
        common.emit(
            {"stopped": [asdict(s) | {"since": s.since.isoformat()} for s in stops], "warning": warning}
        )
        return
    for each in stops:
        subject = f"`{each.tool}` is" if each.tool else "All effects are"
        common.say((f"{subject} stopped", "red"), f", by {each.by} since {format_time(each.since)}.")
    if warning:
        common.say((warning, "yellow"))
    common.say("Lift with `camelish stop --lift`." if stops else "Nothing is stopped.")


def _check_tool_name(tool: str, effects: dict[str, str]) -> str | None:
    """Return a warning if a stop of `tool` would block nothing."""
    if effects.get(tool) == "read":
        return f"`{tool}` only reads, and a stop blocks only effects."
    if effects and tool not in effects:
        return f"This configuration has no tool `{tool}`; {did_you_mean(tool, effects) or 'check the name.'}"
    return None
