"""Finds the variables that one iteration of a loop could read from the iteration before it."""

import ast
from collections.abc import Iterable

from camelish.interpreter.analysis.nodes import list_nodes


def find_live_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that `nodes` could read before they are certain to have assigned them."""
    live: set[str] = set()
    _visit_nodes(nodes, set(), live)
    return live


def _visit_nodes(nodes: Iterable[ast.AST], assigned: set[str], live: set[str]) -> None:
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()):
                assigned.add(name)
            case ast.Tuple(targets, ast.Store()) | ast.List(targets, ast.Store()):
                _visit_nodes(targets, assigned, live)
            case ast.Assign(targets, value):
                _visit_nodes([value, *targets], assigned, live)
            case ast.comprehension(target, items, tests):
                _visit_nodes([items, target, *tests], assigned, live)
            case ast.If(test, body, orelse):
                _visit_nodes([test, *body], assigned.copy(), live)
                _visit_nodes(orelse, assigned.copy(), live)
            case ast.For(target, items, body, orelse):
                _visit_nodes([items, target, *body], assigned.copy(), live)
                _visit_nodes(orelse, assigned.copy(), live)
            case _:
                live |= {part.id for part in list_nodes([node]) if isinstance(part, ast.Name)} - assigned
