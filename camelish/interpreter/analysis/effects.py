"""Collects what the code under a syntax node could do, without resolving the functions that it calls."""

import ast
import builtins
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from camelish.interpreter.analysis.nodes import (
    DEFERRED,
    find_mutation,
    list_bound_names,
    list_inner_parts,
    list_outer_parts,
)
from camelish.interpreter.frames import Frame, Variable
from camelish.interpreter.library.allowed import ERRORS
from camelish.interpreter.mutations import Mutations

# An exit is one of these, or the name of an error class that the plan raises.
BREAK, CONTINUE, RETURN = "break", "continue", "return"
_ANY_ERROR = "any error"
_PLANNER_CALL = (
    "planner call"  # what a followed plan reads steers the rest of the run, and `observe` ends the plan
)
_EVERY_ERROR = "every error"
"""Among the names that handlers catch: `except Exception`."""


class Site(NamedTuple):
    """One place that could mutate a container."""

    variable: Variable | None
    """The variable that holds the container, if the receiver is a plain name."""
    mutations: Mutations
    binding: ast.Assign | None
    """The assignment that created the container, if the variable owns it."""


@dataclass(frozen=True, slots=True)
class Effects:
    assigned: frozenset[Variable] = frozenset()
    rebound: frozenset[Variable] = frozenset()
    """Those of `assigned` that could get another container, as `x += y` does not."""
    sites: frozenset[Site] = frozenset()
    assignments: frozenset[ast.Assign] = frozenset()
    calls: frozenset[tuple[str, frozenset[str]]] = frozenset()
    """The name of each of the plan's functions that it mentions, with the errors that are caught there."""
    exits: frozenset[str] = frozenset()

    def __or__(self, other: Effects) -> Effects:
        if other is NO_EFFECTS or self is NO_EFFECTS:
            return other if self is NO_EFFECTS else self
        return Effects(*(getattr(self, name) | getattr(other, name) for name in self.__slots__))

    def catch_errors(self, caught: frozenset[str]) -> Effects:
        """Return these effects inside a `try` whose handlers catch the errors named in `caught`."""
        calls = frozenset((name, outer | caught) for name, outer in self.calls)
        return replace(self, calls=calls, exits=remove_caught_exits(self.exits, caught))


NO_EFFECTS = Effects()


def remove_caught_exits(exits: frozenset[str], caught: frozenset[str]) -> frozenset[str]:
    if _EVERY_ERROR in caught:
        return exits & {BREAK, CONTINUE, RETURN, _PLANNER_CALL}
    return exits - caught


class EffectCollector:
    def __init__(
        self,
        frames: Mapping[ast.AST, Frame],
        owned: Mapping[ast.AST, ast.Assign],
        shared: Container[Variable],
        rebound: Container[str],
        function_names: Container[str],
        has_defaultdict: bool,
    ) -> None:
        self.frames = frames
        self.owned = owned
        self.shared = shared
        self.rebound = rebound
        self.function_names = function_names
        self.has_defaultdict = has_defaultdict
        self._cache: dict[ast.AST, Effects] = {}

    def collect_all(self, nodes: Iterable[ast.AST], frame: Frame) -> Effects:
        parts = [effects for node in nodes if (effects := self.collect_node(node, frame)) is not NO_EFFECTS]
        if len(parts) <= 1:
            return parts[0] if parts else NO_EFFECTS
        return Effects(*(frozenset().union(*[getattr(p, name) for p in parts]) for name in Effects.__slots__))

    def collect_node(self, node: Any, frame: Frame) -> Effects:
        if node not in self._cache:
            self._cache[node] = self._collect_parts(node, frame) | self._collect_own(node, frame)
        return self._cache[node]

    def find_site(self, node: ast.AST, frame: Frame) -> Site | None:
        mutation = find_mutation(node, self.has_defaultdict)
        if mutation is None:
            return None
        receiver, mutations = mutation
        if not isinstance(receiver, ast.Name):
            return Site(None, mutations, None)
        variable = frame.resolve_name(receiver.id)
        return Site(variable, mutations, None if variable in self.shared else self.owned.get(receiver))

    def _collect_parts(self, node: Any, frame: Frame) -> Effects:
        match node:
            case ast.For() | ast.While():
                head = [node.target, node.iter] if isinstance(node, ast.For) else [node.test]
                body = self.collect_all([*head, *node.body], frame)
                return replace(body, exits=body.exits - {BREAK, CONTINUE}) | self.collect_all(
                    node.orelse, frame
                )
            case ast.Try(body, handlers, orelse, final):
                guarded = self.collect_all(body, frame).catch_errors(self._list_caught_errors(handlers))
                return guarded | self.collect_all([*handlers, *orelse, *final], frame)
            case ast.AugAssign(ast.Name(name), _, value):
                return Effects(assigned=frozenset([frame.resolve_name(name)])) | self.collect_node(
                    value, frame
                )
        effects = self.collect_all(list_outer_parts(node), frame)
        if node in self.frames and not isinstance(node, DEFERRED):
            effects |= self.collect_all(list_inner_parts(node), self.frames[node])
        return effects

    def _collect_own(self, node: Any, frame: Frame) -> Effects:
        if names := list_bound_names(node):
            variables = frozenset(map(frame.resolve_name, names))
            return Effects(assigned=variables, rebound=variables)
        if site := self.find_site(node, frame):
            return Effects(sites=frozenset([site]))
        match node:
            case ast.Name("follow" | "observe" as name):
                return Effects(exits=frozenset([_PLANNER_CALL]), calls=frozenset([(name, frozenset())]))
            case ast.Name(name) if name in self.function_names:
                return Effects(calls=frozenset([(name, frozenset())]))
            case ast.Assign():
                return Effects(assignments=frozenset([node]))
            case ast.Break() | ast.Continue() | ast.Return():
                return Effects(exits=frozenset([type(node).__name__.lower()]))
            case ast.Raise(error):
                error = error.func if isinstance(error, ast.Call) else error
                return Effects(exits=frozenset([self._get_error_name(error) or _ANY_ERROR]))
        return NO_EFFECTS

    def _get_error_name(self, node: ast.expr | None) -> str | None:
        """Return the name of the error class that `node` is certain to be."""
        if isinstance(node, ast.Name) and node.id not in self.rebound:
            return node.id.strip("<>") if node.id.strip("<>") not in self.rebound else None
        return None

    def _list_caught_errors(self, handlers: list[ast.ExceptHandler]) -> frozenset[str]:
        """Return the names of the errors that `handlers` are certain to catch."""
        caught: set[str] = set()
        for handler in handlers:
            nodes = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
            names = {name for node in nodes if (name := self._get_error_name(node))}
            kinds = tuple(ERRORS[name] for name in names if name in ERRORS)
            if handler.type is None or builtins.Exception in kinds:
                caught.add(_EVERY_ERROR)
            caught |= names | {name for name, kind in ERRORS.items() if issubclass(kind, kinds)}
        return frozenset(caught)
