"""The destinations of a held call that untrusted text wrote, in the form in which they are remembered."""

import json
from collections.abc import Iterable
from typing import Any

from camelish.capabilities.addresses import match_plain_address
from camelish.capabilities.policy.call import Call
from camelish.runs.serialization.codec import contains_opaque_value, encode_value


def list_written_arguments(call: Call) -> list[str]:
    """Return the destination arguments of `call` that untrusted text wrote."""
    return [name for name in call.roles.to if call.taints[name].authors]


def list_exact_destinations(call: Call, argument_names: Iterable[str]) -> list[str]:
    """Return the destinations in `argument_names` as they are remembered, or none if they cannot be.

    Bare mail addresses are independent of each other. Any other destination is all of the tool's destination
    arguments together, verbatim: a ticket's number means nothing without its repository, and a display name
    or a URL's path carries text.
    """
    values = [call.arguments[name] for name in argument_names]
    if not values:
        return []
    items = [item for value in values for item in (value if type(value) in (list, tuple) else [value])]
    if call.effect == "send" and not call.roles.tool.audience and all(map(_is_bare_address, items)):
        return sorted({item.lower() for item in items})
    encoded = encode_value({name: call.arguments[name] for name in call.roles.to})
    return [] if contains_opaque_value(encoded) else [json.dumps(encoded)]


def _is_bare_address(value: Any) -> bool:
    return isinstance(value, str) and match_plain_address(value) is not None
