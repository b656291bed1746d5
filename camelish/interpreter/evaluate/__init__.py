"""Compiles a checked plan to closures. It only arranges the code that `flow` builds, and never sees
a label.
"""

from collections.abc import Sequence
from functools import cache

from camelish.interpreter.analysis import Analysis
from camelish.interpreter.evaluate.statements import StatementCompiler
from camelish.interpreter.flow.state import Program
from camelish.interpreter.plan import Plan
from camelish.interpreter.scope import Scope


def compile_program(
    plans: Sequence[Plan], scope: Scope, compiler_class: type[StatementCompiler] = StatementCompiler
) -> tuple[Program, Analysis]:
    """Compile the last of `plans`. A function, of any of them, is compiled when it is first called."""
    plan, key = plans[-1], (compiler_class, *plans[:-1])
    if key not in plan.cache:
        analysis = Analysis(plans, scope)
        compiler = compiler_class(analysis, plan.frames[plan.tree], is_deferred=False)
        body = compiler.compile_block(plan.tree.body, is_outermost=True)
        get_code = cache(
            lambda node: compiler_class(analysis, analysis.frames[node], True).compile_function(node)
        )
        plan.cache[key] = (
            Program(body, analysis.indirect_writes, analysis.shares_iterators, get_code),
            analysis,
        )
    return plan.cache[key]  # type: ignore[no-any-return]
