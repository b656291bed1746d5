"""Keeps a repaired plan from repeating the effects that its predecessors completed, or that were skipped."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any

from camelish.capabilities.addresses import parse_mail_address
from camelish.capabilities.policy.call import Call
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_texts
from camelish.runs.calls import CallRequest
from camelish.runs.journal import Journal, Step
from camelish.runs.serialization.codec import contains_opaque_value, dump_json, encode_value
from camelish.runs.serialization.comparison import match_arguments


class CompletedEffects:
    """A multiset of effects: each completed call absorbs one equal call, and further ones are made."""

    def __init__(self, tools: Mapping[str, Tool], calls: Iterable[Call], journal: Journal) -> None:
        """Collect the completed effects among `calls`, which are those of `journal` so far."""
        self._effects: defaultdict[str, deque[tuple[int, Step]]] = defaultdict(deque)
        for call, step in zip(calls, journal.iter_call_steps(), strict=False):
            if call.effect != "read" and step.state in ("done", "skipped"):
                tool, arguments = tools[call.tool], call.arguments
                # A repair repeats the plan's values. `call` has their replacements, and the user's code can
                # have mutated it while the session was suspended.
                stored_arguments = journal.encode_captured(step.arguments)
                if step.replaced_arguments or not match_arguments(stored_arguments, arguments, tool.defaults):
                    arguments = tool.defaults | journal.restore_value(step.arguments, tool)
                self._effects[_compute_effect_key(tool, arguments)].append((call.index, step))

    def pop_match(self, request: CallRequest) -> tuple[int, Step] | None:
        """Remove the oldest effect that equals `request`, and return its call index and step."""
        matches = self._effects.get(_compute_effect_key(request.tool, request.arguments))
        return matches.popleft() if matches else None


def _compute_effect_key(tool: Tool, arguments: dict[str, Any]) -> str:
    """Return a key that is equal for equivalent calls, however their mail addresses are formatted."""
    encoded = encode_value(arguments)
    for name, value in arguments.items():
        if tool.effect == "send" and name in tool.to:
            encoded[name] = sorted({parse_mail_address(text) or text for text in collect_texts(value)})
        elif contains_opaque_value(encoded[name]):
            encoded[name] = collect_texts(value)
    return tool.name + dump_json(dict(sorted(encoded.items())))
