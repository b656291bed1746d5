"""The provenance of a run's calls, for people. It takes no part in a decision."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.labels import MANY, Origin
from camelish.capabilities.policy.call import CONDITION, Call
from camelish.capabilities.policy.explanations import describe_argument, format_authors, sort_origins
from camelish.capabilities.provenance import list_provenance
from camelish.capabilities.taints import Taint

if TYPE_CHECKING:
    from networkx import DiGraph


class Provenance(NamedTuple):
    """Every record behind a value. A `TrustedOrigin` among them is a trusted record."""

    computed_from: tuple[Origin, ...]
    """The records whose content the value was computed from."""
    selected_by: tuple[Origin, ...]
    """The other records that affected which value it is."""


def build_graph(calls: Sequence[Call]) -> DiGraph[str]:
    """Return the data flow of a run: call -> untrusted record -> argument or condition -> call.

    Each node has a `kind` and a `label`, and each edge has a `relation`. Trusted data, and records that a
    taint does not name, appear as their tool's node.
    """
    from networkx import DiGraph

    graph: DiGraph[str] = DiGraph()
    for call in calls:
        call_node = f"call:{call.index}"
        graph.add_node(
            call_node, kind="call", label=call.tool, tool=call.tool, decision=call.decision, line=call.line
        )
        inputs = [("argument", f"argument:{call.index}:{name}", name) for name in call.taints]
        if call.control.sources or call.control.influence:
            inputs.append(("condition", f"condition:{call.index}", CONDITION))
        for kind, node, name in inputs:
            taint = call.get_taint(name)
            graph.add_node(node, kind=kind, label=name, private=taint.readers is not None)
            graph.add_edge(node, call_node, relation=kind)
            _add_sources(graph, node, taint)
    return graph


def _add_sources(graph: DiGraph[str], node: str, taint: Taint) -> None:
    origins = sort_origins({*taint.influence, *taint.authors})
    for origin in origins:
        relation = "wrote" if origin in taint.authors else "steered"
        graph.add_edge(_add_record(graph, origin), node, relation=relation)
    covered_tools = set() if MANY in taint.influence else {origin.tool for origin in origins}
    for tool in sorted(taint.sources - covered_tools):
        graph.add_node(f"tool:{tool}", kind="tool", label=tool, tool=tool)
        graph.add_edge(f"tool:{tool}", node, relation="reached")


def _add_record(graph: DiGraph[str], origin: Origin) -> str:
    node = f"record:{origin.call}" if origin.item is None else f"record:{origin.call}:{origin.item}"
    if node not in graph:
        authors = ", ".join(format_authors(origin))
        graph.add_node(node, kind="record", label=authors or origin.tool, tool=origin.tool, authors=authors)
        graph.add_edge(f"call:{origin.call}", node, relation="returned")
    return node


def trace_argument(
    calls: Sequence[Call], exact_calls: Sequence[Call], index: int, argument: str
) -> Provenance | None:
    """Return the provenance of `argument` in `calls[index]`, or None if `exact_calls` lacks that call."""
    if not -len(calls) <= index < len(calls):
        raise CamelishError(f"there is no call {index}", f"the run made {len(calls)}, counted from 0")
    call = calls[index]
    if argument not in call.taints and argument != CONDITION:
        hint = did_you_mean(argument, call.taints) or f"it has: {', '.join(call.taints) or 'none'}"
        raise CamelishError(f"`{call.tool}` has no argument `{argument}`", hint)
    if call.index >= len(exact_calls):
        return None
    computed_from, selected_by = list_provenance(exact_calls[call.index].get_taint(argument).provenance)
    return Provenance(tuple(sort_origins(computed_from)), tuple(sort_origins(selected_by)))


def explain_argument(calls: Sequence[Call], exact_calls: Sequence[Call], index: int, argument: str) -> str:
    """Return one sentence on the provenance of `argument` in `calls[index]`."""
    provenance = trace_argument(calls, exact_calls, index, argument)
    if provenance is None:
        return describe_argument(calls[index], argument)
    content, selectors = ([origin for origin in origins if type(origin) is Origin] for origins in provenance)
    if not calls[index].get_taint(argument).authors:  # a trusted field, which its record only steers
        content, selectors = [], content + selectors
    return describe_argument(calls[index], argument, origins=(content, selectors))
