"""The constants and names that the planner already knows, from its own plans and the tools' types."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from camelish.interpreter.check.types import get_last_name
from camelish.interpreter.plan import Plan
from camelish.interpreter.scope import Scope


class Vocabulary(NamedTuple):
    constants: frozenset[object]
    literal_members: frozenset[object]
    """The `constants` that stand in a `Literal[...]`."""
    field_names: frozenset[str]
    """The names of the fields of records, and of the members of enums."""


def build_vocabulary(plans: Sequence[Plan], scope: Scope) -> Vocabulary:
    literal_types = [
        node.slice
        for plan in plans
        for node in ast.walk(plan.tree)
        if isinstance(node, ast.Subscript) and get_last_name(node.value) == "Literal"
    ]
    return Vocabulary(
        frozenset(constant for plan in plans for constant in _iter_constants(plan.tree)),
        frozenset(constant for node in literal_types for constant in _iter_constants(node)),
        frozenset(scope.fields).union(*(plan.fields for plan in plans)),
    )


def _iter_constants(root: ast.AST) -> Iterator[object]:
    for node in ast.walk(root):
        match node:
            case ast.Constant(constant):
                yield constant
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                yield -number
