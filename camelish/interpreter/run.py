"""The interpreter of one run or chat. It checks and runs plans in turn, and keeps their variables."""

from collections.abc import Callable
from typing import Any

from camelish.capabilities.tools import Tool
from camelish.interpreter.check import Plan, check
from camelish.interpreter.errors import Fault, PlanFailed, PlanRejected
from camelish.interpreter.evaluate import compile_program
from camelish.interpreter.evaluate.statements import StatementCompiler
from camelish.interpreter.flow import turns
from camelish.interpreter.flow.disclosure import Disclosure
from camelish.interpreter.flow.state import Program
from camelish.interpreter.host import Host
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.limits import Limits
from camelish.interpreter.scope import Scope
from camelish.interpreter.vocabulary import build_vocabulary

_CACHED_PLAN_COUNT = 32  # for each agent, so that a saved plan is checked and compiled once


class Interpreter:
    """With `is_exact`, every taint also records its full provenance, for an explanation."""

    def __init__(
        self, scope: Scope, host: Host, limits: Limits | None = None, *, is_exact: bool = False
    ) -> None:
        self.scope = scope
        self.limits = limits or Limits()
        self.flow = turns.create_flow(host, self.limits, is_exact, _build_follower(scope, host, self.limits))
        self.plans: list[Plan] = []
        self.compiler_class = StatementCompiler
        self._turn_start = 0
        self._bound_before_turn: set[str] = set()

    @property
    def output(self) -> list[tuple[str, Any]]:
        """Everything that this turn has printed, as pieces of text with their taints."""
        return self.flow.output

    def check(self, source: str) -> Plan:
        """Return the checked plan, which may use the variables of the earlier ones, or raise
        `PlanRejected`.
        """
        key, cache = (source, self.limits, *self.plans), self.scope.checked_plans
        plan: Plan = cache.get(key) or check(source, self.scope, self.limits, self.plans)
        if len(cache) >= _CACHED_PLAN_COUNT:
            cache.clear()
        cache[key] = plan
        return plan

    def run(self, plan: Plan) -> Disclosure | None:
        """Run `plan`, or raise `PlanFailed`. If it ends in `observe`, return what the planner is shown.

        The observed value, or the cause of a failure, steers the later plans.
        """
        self.plans.append(plan)
        program, analysis = compile_program(self.plans, self.scope, self.compiler_class)
        if self.flow.shown_lists.seen:
            self.flow.shown_lists.note_writes(analysis.get_turn_writes([plan])[0])
        try:
            return turns.run_program(self.flow, program, lambda: build_vocabulary(self.plans, self.scope))
        except PlanFailed:
            turns.end_failed_plan(self.flow, *analysis.get_turn_writes([plan]))
            raise

    def add_request(self, request: str) -> None:
        """Register the user's `request`, whose destinations stay named after any observation."""
        self.flow.observed_destinations.add_trusted_texts([request])

    def bind_result(self, name: str, tool: Tool, arguments: dict[str, Any]) -> None:
        """Call `tool` and assign its result to the variable `name`, before the first plan."""
        self.run(self.check(f"{name} = None"))
        turns.bind_result(self.flow, name, tool, arguments)

    def begin_turn(self) -> None:
        """End the current turn of a chat. What steered it now steers only what it left behind."""
        if plans := self.plans[self._turn_start :]:
            analysis = compile_program(self.plans, self.scope)[1]
            writes, bound_once = analysis.get_turn_writes(plans)
            # That a plan did not reach its `observe` also tells the planner something.
            has_next_plan = len(plans) > 1 or analysis.can_observe(plans[0])
            shown_names = analysis.find_shown_names(plans[0]) & {name for name, _ in writes.variables}
            turns.end_turn(self.flow, writes, bound_once, self._bound_before_turn, has_next_plan, shown_names)
            self._bound_before_turn |= {name for name, _ in writes.variables}
        self._turn_start = len(self.plans)

    def export_variables(self) -> dict[str, Any]:
        """Return a copy of each top-level variable's value."""
        variables = {name: value[0] for name, value in self.flow.globals.items() if name.isidentifier()}
        return export_value(self.flow, variables)  # type: ignore[no-any-return]

    def close(self) -> None:
        """Free the variables now, because functions and iterators form reference cycles with them."""
        self.flow.globals.clear()


def _build_follower(scope: Scope, host: Host, limits: Limits) -> Callable[[str], Program]:
    def check_followed_plan(source: str) -> Plan:
        plan = check(source, scope, limits)
        if "observe" in plan.helpers:
            raise PlanRejected([Fault(1, "this plan cannot use `observe`", "use `if` instead")])
        return plan

    def compile_followed_text(text: str) -> Program:
        return compile_program([host.follow(text, check_followed_plan)], scope)[0]

    return compile_followed_text
