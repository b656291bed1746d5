"""Validates the tools and the arguments that an `Agent` receives, and builds the `RunSpec` of a run."""

from collections.abc import Iterable, Mapping
from typing import Any

from camelish.capabilities.errors import did_you_mean
from camelish.capabilities.tools import Tool
from camelish.runs.config import SessionConfig
from camelish.runs.errors import InvalidArgument
from camelish.runs.identifiers import validate_identifier
from camelish.runs.journal import RunSpec

Bindings = Mapping[str, tuple[str, dict[str, Any]]]


def index_tools(tools: Iterable[Tool]) -> dict[str, Tool]:
    """Return `tools` by name, or raise `InvalidArgument`."""
    if not isinstance(tools, Iterable):
        raise InvalidArgument("`tools` must be a list of tools", "write Agent([first_tool, second_tool])")
    tools_by_name: dict[str, Tool] = {}
    for tool in tools.values() if isinstance(tools, Mapping) else tools:
        if not isinstance(tool, Tool):
            name = getattr(tool, "__name__", type(tool).__name__)
            raise InvalidArgument(f"`{name}` is not a tool", 'decorate it, as in @tool(effect="read")')
        if tools_by_name.setdefault(tool.name, tool) is not tool:
            raise InvalidArgument(f"two tools are called `{tool.name}`", "give one another name with name=")
    return tools_by_name


def list_tool_names(only: Iterable[str | Tool]) -> list[str]:
    if isinstance(only, str):
        return [only]
    return sorted(each.name if isinstance(each, Tool) else each for each in only)


def validate_tool_name(tools: Mapping[str, Tool], name: str) -> str:
    if name not in tools:
        raise InvalidArgument(f"the agent has no tool `{name}`", did_you_mean(name, tools))
    return name


def build_spec(
    config: SessionConfig,
    user: str | None,
    tenant: str | None,
    only: Iterable[str] | None,
    *,
    request: str | None = None,
    source: str | None = None,
    bind: Bindings | None = None,
) -> RunSpec:
    """Return the spec of a run of `request` or of `source`, or raise `InvalidArgument`."""
    if not isinstance(source if request is None else request, str):
        raise InvalidArgument("a request or a plan must be text", "read a plan's file first")
    tools = config.tools
    return RunSpec(
        user=validate_identifier("user", user),
        tenant=validate_identifier("tenant", tenant),
        request=request,
        source=source,
        tool_names=None
        if only is None
        else [validate_tool_name(tools, name) for name in list_tool_names(only)],
        bindings={
            variable_name: [validate_tool_name(tools, tool_name), dict(arguments)]
            for variable_name, (tool_name, arguments) in (bind or {}).items()
        },
        is_sequential=config.quarantine.is_sequential,
    )
