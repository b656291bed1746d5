"""The unbounded record of where a value came from. It explains a decision, and takes no part in one."""

from typing import Any

from camelish.capabilities.labels import Origin

Provenance = tuple[Any, Any]
"""The records that a value was computed from, and those that selected it.

Each is None, an `Origin`, or a tuple of these. Tuples are shared between taints, so the size is linear
in the number of operations. Only a replay for an explanation records it.
"""


def link_provenance(first: Provenance | None, second: Provenance | None, is_condition: bool) -> Provenance:
    """Return the provenance of a value from both. If `second` `is_condition`, it only selected the value."""
    content, conditions = first or (None, None)
    if second is None:
        return content, conditions
    if is_condition:
        return content, (conditions, second)
    return (content, second[0]), (conditions, second[1])


def list_provenance(provenance: Provenance | None) -> tuple[list[Origin], list[Origin]]:
    """Return the records that a value was computed from, and the other records that selected it."""
    content, conditions = map(_flatten_origins, provenance or (None, None))
    return list(content), [origin for origin in conditions if origin not in content]


def _flatten_origins(root: Any) -> dict[Origin, None]:
    origins: dict[Origin, None] = {}
    pending, visited = [root], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Origin):
            origins[node] = None
        elif node is not None and id(node) not in visited:
            visited.add(id(node))
            pending += reversed(node)
    return origins
