"""Checks a whole plan before any of it runs, and reports all its faults together."""

import ast
import textwrap
from collections.abc import Iterable, Sequence

from camelish.interpreter.analysis.bindings import Bindings
from camelish.interpreter.check.grouping import rewrite_grouping_loops
from camelish.interpreter.check.guards import nest_guarded_loops
from camelish.interpreter.check.indexes import mark_loop_indexes
from camelish.interpreter.check.lowering import Lowering
from camelish.interpreter.check.schemas import parse_source
from camelish.interpreter.check.syntax import Checker
from camelish.interpreter.errors import Fault, PlanRejected
from camelish.interpreter.limits import Limits
from camelish.interpreter.plan import Plan
from camelish.interpreter.scope import Scope

__all__ = ["Plan", "check"]


def check(
    source: str,
    scope: Scope,
    limits: Limits | None = None,
    earlier: Sequence[Plan] = (),
    known: Iterable[str] = (),
) -> Plan:
    """Return the checked plan, or raise `PlanRejected`.

    The plan may use the variables named in `known`, and those of the `earlier` plans.
    """
    limits, faults = limits or Limits(), list[Fault]()
    if len(source) > limits.source:
        raise PlanRejected([Fault(1, f"the plan is longer than the limit of {limits.source:,} characters")])
    source = source.removeprefix("\ufeff")
    try:
        tree = parse_source(
            textwrap.dedent(source) if source.lstrip("\r\n")[:1].isspace() else source, "exec"
        )
        if "match" in source or "assert" in source or "__name__" in source:
            tree = ast.fix_missing_locations(Lowering(faults).visit(tree))
        plan = Checker(Plan(source, tree), scope, limits, faults).check_plan(earlier, known)
        _rewrite_loops(plan, Bindings([*earlier, plan], scope))
    except SyntaxError as error:
        faults.append(Fault(error.lineno or 1, f"invalid Python: {error.msg}"))
    except RecursionError, MemoryError:
        message = f"the plan is nested deeper than the limit of {limits.nesting}"
        faults.append(Fault(1, message, "use variables"))
    if faults:
        raise PlanRejected(sorted(set(faults)))
    return plan


def _rewrite_loops(plan: Plan, bindings: Bindings) -> None:
    """Rewrite loops into forms that compute the same values with more precise labels."""
    if "append" in plan.source:
        rewrite_grouping_loops(plan.tree.body, bindings)
    if "enumerate" in plan.source or "range" in plan.source:
        mark_loop_indexes(plan.tree, plan.frames[plan.tree], bindings)
    nest_guarded_loops(plan.tree)
