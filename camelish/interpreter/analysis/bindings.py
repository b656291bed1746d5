"""What the names in a checked plan are certain to mean."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from camelish.interpreter.analysis.nodes import list_bound_names
from camelish.interpreter.plan import Plan
from camelish.interpreter.scope import Scope


def walk_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def collect_bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that anything in `nodes` binds or deletes, in any scope."""
    return {name for node in walk_nodes(nodes) for name in list_bound_names(node)}


class Bindings:
    """Answers questions about the names in the last of `plans`, which the earlier ones could have bound."""

    def __init__(self, plans: Sequence[Plan], scope: Scope) -> None:
        self.plans = plans
        self.scope = scope
        self.rebound: set[str] = set().union(*(plan.rebound for plan in plans))

    def is_builtin(self, node: ast.expr, name: str) -> bool:
        return getattr(node, "id", None) == name and name not in self.rebound and name not in self.scope.tools

    def is_tool(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in self.scope.tools and node.id not in self.rebound

    @cached_property
    def shared_names(self) -> set[str]:
        """The names that a function or a generator could rebind in an outer scope, whenever it runs."""
        names: set[str] = set()
        for node in walk_nodes(plan.tree for plan in self.plans):
            if isinstance(node, ast.Global | ast.Nonlocal):
                names.update(node.names)
            elif isinstance(node, ast.NamedExpr):
                names.add(node.target.id)
        return names
