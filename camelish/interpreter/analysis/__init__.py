"""Computes the write set of any region from the syntax alone. There is no alias analysis.

A mutation through a variable that the region does not rebind is a `Target`, and labels one container. Any
other is a sweep, and labels every existing container of its mutation class.

A call by name has the effects of every function of that name. Code that could be called in any other way
(a lambda, a generator, a function used as a value) is indirect, and every region has its effects.
"""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from camelish.interpreter.analysis.bindings import Bindings
from camelish.interpreter.analysis.effects import (
    NO_EFFECTS,
    RETURN,
    EffectCollector,
    Effects,
    Site,
    remove_caught_exits,
)
from camelish.interpreter.analysis.liveness import find_live_names
from camelish.interpreter.analysis.nodes import list_inner_parts, list_nodes
from camelish.interpreter.analysis.survey import SURVEYED_NAMES, Survey
from camelish.interpreter.frames import Frame, Variable
from camelish.interpreter.mutations import ITERATOR_CHANGE, LIST_GROWTH, Effect, Mutation
from camelish.interpreter.plan import Plan
from camelish.interpreter.scope import Scope
from camelish.interpreter.writes import NO_WRITES, Target, Writes

_ANY_FUNCTION = Frame(Frame(), "function")
"""A frame from which only the top-level variables are visible."""
_PAST_EFFECTS = {Effect.GROWTH: Effect.PAST_GROWTH, Effect.KEY: Effect.PAST_KEY}


class Analysis(Bindings):
    """The write sets for the last of `plans`, which can call the functions of the earlier ones."""

    def __init__(self, plans: Sequence[Plan], scope: Scope) -> None:
        super().__init__(plans, scope)
        shadowed = frozenset(self.rebound & {*SURVEYED_NAMES, *scope.names})
        self.surveys = {plan: _get_survey(plan, scope, shadowed) for plan in plans}
        surveys = self.surveys.values()
        self.frames = {node: frame for plan in plans for node, frame in plan.frames.items()}
        self.has_try = any(plan.has_try for plan in plans)
        self.has_extraction = any(not plan.helpers.isdisjoint(("extract", "extract_each")) for plan in plans)
        self.shares_iterators = any(survey.shares_iterators for survey in surveys)
        self.captured: set[Variable] = set().union(*(survey.captured for survey in surveys))
        self._functions: dict[str, list[ast.FunctionDef]] = {}
        for node in chain.from_iterable(survey.functions for survey in surveys):
            self._functions.setdefault(node.name, []).append(node)
        self.collector = EffectCollector(
            self.frames,
            {node: binding for survey in surveys for node, binding in survey.owned.items()},
            set().union(*(survey.shared for survey in surveys)),
            self.rebound,
            self._functions,
            any(survey.has_defaultdict for survey in surveys),
        )
        self._indirect = self._collect_indirect_effects()
        self.indirect_writes = self._build_writes(self._indirect, _ANY_FUNCTION)
        """What could happen whenever a value is called or iterated over."""

    def get_builtin(self, node: ast.expr) -> Any:
        """Return the builtin or the tool that `node` is certain to name, or None."""
        is_fixed = isinstance(node, ast.Name) and node.id not in self.rebound
        return self.scope.names.get(node.id) if is_fixed else None  # type: ignore[attr-defined]

    def get_writes(self, nodes: Iterable[ast.AST], frame: Frame, absorbed: Iterable[str] = ()) -> Writes:
        """Return the write set of `nodes`. The exits in `absorbed` end at the region's own end."""
        effects = self._add_called_effects(self.collector.collect_all(nodes, frame)) | self._indirect
        return self._build_writes(replace(effects, exits=effects.exits.difference(absorbed)), frame)

    def get_call_writes(self, callee: ast.expr) -> Writes:
        """Return the write set of a call of any function that `callee` could be."""
        name = callee.id if isinstance(callee, ast.Name) else None
        if name not in self._functions:
            return self.indirect_writes
        effects = self._add_called_effects(Effects(calls=frozenset([(name, frozenset())])))
        return self._build_writes(effects | self._indirect, _ANY_FUNCTION)

    def keep_live_variables(self, writes: Writes, loop_body: Iterable[ast.AST] | None) -> Writes:
        """Return `writes` without the local variables that nothing can read before they are assigned again.

        For a function's body, `loop_body` is None, and only a closure can read a variable after its end.
        """
        live = find_live_names(loop_body or ()) | {variable.name for variable in self.captured}
        variables = tuple((name, hops) for name, hops in writes.variables if hops or name in live)
        result = replace(writes, variables=variables)
        return NO_WRITES if result == NO_WRITES else result

    def find_shown_names(self, plan: Plan) -> set[str]:
        """Return the top-level variables that `plan` passes to `show`, or assigns the result of `show` to."""
        if "show" in self.rebound or "show" in self.scope.tools or "show" not in plan.source:
            return set()
        names = set()
        for node in ast.walk(plan.tree):
            match node:
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name("show"))):
                    names.add(name)
                case ast.Call(ast.Name("show"), [ast.Name(name)]):
                    names.add(name)
        return names - self.scope.names.keys()

    def can_observe(self, plan: Plan) -> bool:
        """Whether `plan` could call `observe`, itself or through a function of an earlier plan."""
        code = [
            node
            for owner, survey in self.surveys.items()
            if "observe" in owner.helpers
            for node in (*survey.functions, *survey.anonymous_code)
        ]
        return "observe" in plan.helpers or any(
            isinstance(node, ast.Name) and node.id == "observe" for node in list_nodes(code)
        )

    def get_turn_writes(self, plans: Sequence[Plan]) -> tuple[Writes, set[str]]:
        """Return all that `plans` could have left half done by stopping early.

        Also return the names of the top-level variables that only one statement, run once, could bind.
        """
        frame = plans[-1].frames[plans[-1].tree]
        effects = NO_EFFECTS
        for plan in plans:
            effects |= self.collector.collect_all(plan.tree.body, plan.frames[plan.tree])
        effects = self._add_called_effects(effects) | self._indirect
        code = [
            node for survey in self.surveys.values() for node in (*survey.functions, *survey.anonymous_code)
        ]
        sites = effects.sites.union(*(self._collect_code(node).sites for node in code))
        writes = Writes(
            variables=self._build_writes(effects, frame).variables,
            closure_variables=tuple(variable for variable in self.captured if variable.frame),
            sweeps=tuple(
                mutation._replace(effect=_PAST_EFFECTS.get(mutation.effect, mutation.effect))
                for mutation in _list_mutations(sites)
            ),
        )
        counts = self.surveys[plans[0]].binding_counts if len(plans) == 1 else {}
        once = {name for (owner, name), count in counts.items() if owner is None and count == 1}
        return writes, once - self.scope.names.keys() - {name for _, name in self.collector.shared}  # type: ignore[attr-defined]

    def _collect_code(self, node: ast.AST) -> Effects:
        return self.collector.collect_all(list_inner_parts(node), self.frames[node])

    def _collect_external_effects(self, node: ast.AST) -> Effects:
        """Return the effects of running a function or a generator, as its caller sees them."""
        effects, frame = self._collect_code(node), self.frames[node]

        def is_external(variable: Variable) -> bool:
            return variable.frame is not frame and frame.count_hops(variable) is not None

        sites = [
            Site(
                site.variable if site.variable and site.variable.frame is None else None, site.mutations, None
            )
            for site in effects.sites
            if site.binding is None
        ]
        return Effects(
            assigned=frozenset(filter(is_external, effects.assigned)),
            rebound=frozenset(filter(is_external, effects.rebound)),
            sites=frozenset(sites),
            calls=effects.calls,
            exits=effects.exits - {RETURN},
        )

    def _add_called_effects(self, effects: Effects) -> Effects:
        pending, visited = list(effects.calls), set(effects.calls)
        while pending:
            name, caught = pending.pop()
            for node in self._functions.get(name, ()):
                called = self._collect_external_effects(node)
                calls = {(inner, inner_caught | caught) for inner, inner_caught in called.calls} - visited
                visited |= calls
                pending += calls
                effects |= replace(called, calls=frozenset(), exits=remove_caught_exits(called.exits, caught))
        return effects

    def _collect_indirect_effects(self) -> Effects:
        surveys = self.surveys.values()
        names = self._functions.keys() & set().union(*(survey.value_names for survey in surveys))
        effects = Effects(calls=frozenset((name, frozenset()) for name in names))
        for node in chain.from_iterable(survey.anonymous_code for survey in surveys):
            effects |= self._collect_external_effects(node)
        # A generator that is not resumed leaves its own variables to the closures that it has created.
        escaping = self.captured if self.shares_iterators else set().union(*(s.escaping for s in surveys))
        suspended = frozenset(v for v in escaping if v.frame and v.frame.kind == "generator")
        effects |= Effects(assigned=suspended, rebound=suspended)
        if self.shares_iterators:
            effects |= Effects(sites=frozenset([Site(None, (ITERATOR_CHANGE,), None)]))
        effects = replace(self._add_called_effects(effects), calls=frozenset())
        return NO_EFFECTS if effects == NO_EFFECTS else effects

    def _is_assigned_remotely(self, variable: Variable) -> bool:
        """Whether a closure could assign `variable` from a region that cannot reach its scope."""
        return variable.frame is not None and (
            variable in self.collector.shared or variable in self._indirect.assigned
        )

    def _build_writes(self, effects: Effects, frame: Frame) -> Writes:
        variables, targets, local_targets, swept = [], [], [], []
        for variable in sorted(effects.assigned, key=lambda variable: variable.name):
            if (hops := frame.count_hops(variable)) is not None:
                variables.append((variable.name, hops))
        for site in effects.sites:
            hops = frame.count_hops(site.variable) if site.variable else None
            if site.variable is None or hops is None or self._is_assigned_remotely(site.variable):
                swept.append(site)
            elif site.binding in effects.assignments:
                local_targets.append(_build_target(site, site.variable.name, hops))
            elif site.variable in effects.rebound:
                swept.append(site)
            else:
                targets.append(_build_target(site, site.variable.name, hops))
        writes = Writes(
            tuple(variables),
            tuple(filter(self._is_assigned_remotely, effects.assigned)),
            tuple(sorted(set(targets), key=_get_sort_key)),
            tuple(sorted(set(local_targets), key=_get_sort_key)),
            _list_mutations(swept),
            bool(effects.exits),
        )
        return NO_WRITES if writes == NO_WRITES else writes


def _get_survey(plan: Plan, scope: Scope, shadowed: frozenset[str]) -> Survey:
    if shadowed not in plan.cache:
        plan.cache[shadowed] = Survey(plan, scope.tools, shadowed)
    survey: Survey = plan.cache[shadowed]
    return survey


def _get_sort_key(target: Target) -> str:
    return repr((target.name, target.hops, target.mutations, target.is_owned))


def _build_target(site: Site, name: str, hops: int) -> Target:
    is_list_growth = [mutation for mutation in site.mutations if mutation.family == "list"] == [LIST_GROWTH]
    return Target(name, hops, site.mutations, site.binding is not None, is_list_growth)


def _list_mutations(sites: Iterable[Site]) -> tuple[Mutation, ...]:
    """Return the distinct mutations of `sites`, in an order that is the same in every process."""
    return tuple(sorted({mutation for site in sites for mutation in site.mutations}, key=repr))
