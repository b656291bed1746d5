"""Calls a tool's `to`, `carries` and `refers_to` functions, which report what a call would reach and send."""

from collections.abc import Callable
from typing import Any

from camelish.capabilities.labels import PUBLIC, Audience, Label
from camelish.capabilities.signatures import Caller
from camelish.capabilities.tools import Tool
from camelish.runs import failures
from camelish.runs.context import RunContext
from camelish.runs.replay import ReplayCursor
from camelish.runs.serialization.codec import contains_opaque_value, encode_value


class LookupRunner:
    """Look-ups only read, so transient failures are retried. Any other exception propagates."""

    def __init__(self, context: RunContext, cursor: ReplayCursor, caller: Caller) -> None:
        self._context = context
        self._cursor = cursor
        self._caller = caller

    def fetch_gate_inputs(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments of `Gate.check` that come from the look-ups of `tool`."""
        lookups: dict[str, Any] = {}
        if tool.audience:
            audience = self._call_lookup(tool, tool.audience, arguments)
            if isinstance(audience, Audience):
                lookups |= {"added": audience.added, "is_listed": audience.is_listed}
                if audience.links:
                    lookups["carried_links"] = audience.links
            if audience is not PUBLIC:
                audience = [audience] if isinstance(audience, str) else list(audience)
            lookups["audience"] = audience
        if tool.carries:
            lookups["carried"] = self._call_lookup(tool, tool.carries, arguments)
            if not isinstance(lookups["carried"], Label):
                raise TypeError("`carries` must return a Label")
        if tool.get_target_label:
            lookups["target"] = self._call_lookup(tool, tool.get_target_label, arguments)
        return lookups

    def fetch_referenced_content(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        """Return the encoded result of `tool.refers_to`, or None."""
        if not tool.refers_to:
            return None
        content = encode_value(self._call_lookup(tool, tool.refers_to, arguments))
        if contains_opaque_value(content):
            raise TypeError("`refers_to` must return the content itself, as text, bytes or records")
        return content

    def _call_lookup(self, tool: Tool, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        if tool.caller:
            arguments = arguments | {tool.caller: self._caller}
        arguments = self._context.select_arguments(function, arguments)
        for delay in failures.RETRY_DELAYS:
            try:
                return self._context.call_tool_function(function, arguments)
            except Exception as error:
                if not failures.is_transient(error):
                    raise
            self._cursor.wait_before_retry(delay)
        return self._context.call_tool_function(function, arguments)
