"""Finds the variables that are certain to hold a container that was created for them.

After `lines = []`, and until `lines` could be bound again, `lines.append(...)` can reach only that list,
whatever the data is. This is decided by position in the source, not by following values.
"""

import ast
from collections.abc import Callable
from typing import Any

from camelish.interpreter.analysis.nodes import (
    DEFERRED,
    EAGER_COMPREHENSIONS,
    list_bound_names,
    list_inner_parts,
    list_outer_parts,
)

_COMPOUND_STATEMENTS = (ast.If, ast.For, ast.While, ast.Try, ast.ExceptHandler)
_CREATING_SYNTAX = (
    *(ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp),
    *(ast.Constant, ast.JoinedStr, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple),
)
_CREATING_METHODS = frozenset(
    "copy findall format join lower model_copy model_dump rsplit split splitlines strip upper".split()  # noqa: SIM905
)
CREATING_FUNCTIONS = frozenset(
    """Counter OrderedDict compose defaultdict dict extract extract_each float int len list set sorted
    str""".split()  # noqa: SIM905
)


class OwnershipFinder:
    """Fills `bindings` with the assignment that created the value of each name that it can."""

    def __init__(self, is_creating_function: Callable[[str], bool]) -> None:
        self.is_creating_function = is_creating_function
        self.bindings: dict[ast.AST, ast.Assign] = {}
        self._rebound: dict[ast.AST, frozenset[str]] = {}

    def creates_value(self, node: ast.expr) -> bool:
        """Whether the value of `node` is new or immutable, whatever its operands are."""
        match node:
            case ast.Call(ast.Name(name)):
                return self.is_creating_function(name)
            case ast.Call(ast.Attribute(_, name)):
                return name in _CREATING_METHODS
            case ast.Subscript(_, ast.Slice()):
                return True
        return isinstance(node, _CREATING_SYNTAX)

    def list_rebound_names(self, node: Any) -> frozenset[str]:
        """Return the names that anything in `node` binds, other than by an augmented assignment."""
        if node not in self._rebound:
            names = frozenset(list_bound_names(node))
            for part in _list_immediate_parts(node):
                if type(part) is not ast.Name:
                    names |= self.list_rebound_names(part)
                elif type(node) is not ast.AugAssign:
                    names = names.union(list_bound_names(part))
            self._rebound[node] = names
        return self._rebound[node]

    def visit_block(self, statements: list[Any], owned: dict[str, ast.Assign]) -> None:
        for statement in statements:
            if rebound := self.list_rebound_names(statement):
                owned = {name: binding for name, binding in owned.items() if name not in rebound}
            self.visit_node(statement, owned)
            match statement:
                case ast.Assign([ast.Name(name)], value) if self.creates_value(value):
                    owned = owned | {name: statement}

    def visit_node(self, node: Any, owned: dict[str, ast.Assign]) -> None:
        if isinstance(node, ast.Name):
            if node.id in owned:
                self.bindings[node] = owned[node.id]
            return
        if not owned and isinstance(node, ast.expr):
            return
        if isinstance(node, DEFERRED):
            self.visit_block(list_inner_parts(node), {})
        if isinstance(node, _COMPOUND_STATEMENTS):
            for _, field in ast.iter_fields(node):
                self.visit_block(
                    field if isinstance(field, list) else [field] if _is_node(field) else [], owned
                )
            if isinstance(node, ast.ExceptHandler):  # it deletes its name before any region can read it
                for part in ast.walk(node):
                    if isinstance(part, ast.Name) and part.id == node.name:
                        self.bindings.pop(part, None)
        else:
            for part in _list_immediate_parts(node):
                self.visit_node(part, owned)


def _is_node(field: object) -> bool:
    return isinstance(field, ast.AST)


def _list_immediate_parts(node: ast.AST) -> list[Any]:
    """Return the parts of `node` that run when it does."""
    is_eager = isinstance(node, EAGER_COMPREHENSIONS)
    return list_outer_parts(node) + list_inner_parts(node) if is_eager else list_outer_parts(node)
