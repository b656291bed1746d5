"""Compiles a plan for a look-ahead, in which a loop continues after an iteration that cannot be completed.

The interpreter's own labels show what such an iteration could have changed. It ends under the condition
`UNKNOWN`, which therefore steers everything in its write set, and `pc` if it could have left the loop. So a
question whose inputs and `pc` lack that condition is one that the run asks, whatever the iteration does.
"""

import ast
from dataclasses import dataclass
from typing import Any, Protocol, cast

from camelish.capabilities.labels import MANY, NOBODY
from camelish.capabilities.taints import Taint, as_condition, build_taint
from camelish.interpreter.evaluate.statements import StatementCompiler
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import Loop
from camelish.interpreter.flow.values import Env, Evaluate, Execute, Value
from camelish.runs.journal import RunTerminated

_UNKNOWN_SOURCE = "(abandoned iteration)"
UNKNOWN = as_condition(build_taint(authors=(MANY,), readers=NOBODY, sources=[_UNKNOWN_SOURCE], private=True))
_EXHAUSTIVE_BUILTINS = ("Counter", "dict", "list", "max", "min", "set", "sorted", "sum", "tuple")


@dataclass(slots=True)
class LoopState:
    """The progress of one look-ahead."""

    abandoned_count: int = 0
    """The number of iterations that were abandoned."""


class _LookaheadHost(Protocol):
    loop_state: LoopState


def is_question_certain(flow: Flow) -> bool:
    """Return whether the question that `flow` is asking is independent of every abandoned iteration."""
    observation = flow.observation
    taints: list[Taint] = [flow.pc, flow.minimum_pc, observation.label, observation.failure_label]
    return not any(_UNKNOWN_SOURCE in taint.sources for taint in taints)


class LookaheadCompiler(StatementCompiler):
    """Its code needs a host that has a `loop_state`, and raises `RunTerminated` to abandon an iteration."""

    def compile_loop(
        self, target: ast.expr, body: Execute, nodes: list[Any], absorbed: tuple[str, ...] = ()
    ) -> Loop:
        def run_iteration(flow: Flow, env: Env) -> Value | None:
            try:
                return body(flow, env)
            except RunTerminated:
                _get_loop_state(flow).abandoned_count += 1
                flow.raise_pc(UNKNOWN)
                return None

        return super().compile_loop(target, run_iteration, nodes, absorbed)

    def compile_For(self, node: ast.For) -> Execute:
        return _require_completion(super().compile_For(node))

    def compile_comprehension(self, node: Any) -> Evaluate:
        if isinstance(node, ast.GeneratorExp):  # its consumer may stop early, so it has no look-ahead
            return StatementCompiler.compile_comprehension(self._copy_as_plain_compiler(), node)
        return cast(Evaluate, _require_completion(super().compile_comprehension(node)))

    compile_ListComp = compile_GeneratorExp = compile_comprehension

    def compile_Call(self, node: ast.Call, is_discarded: bool = False) -> Evaluate:
        match node.args:
            case [ast.GeneratorExp() as generator] if self._consumes_all_items(node):
                eager = ast.copy_location(ast.ListComp(generator.elt, generator.generators), generator)
                self.analysis.frames[eager] = self.analysis.frames[generator]
                eager_call = ast.copy_location(ast.Call(node.func, [eager], node.keywords), node)
                return super().compile_Call(eager_call, is_discarded)
        return super().compile_Call(node, is_discarded)

    def _consumes_all_items(self, node: ast.Call) -> bool:
        match node:
            case ast.Call(ast.Attribute(ast.Constant(str()), "join"), _, []):
                return True
            case ast.Call(ast.Name(name), _, []) if name in _EXHAUSTIVE_BUILTINS:
                return self.analysis.is_builtin(node.func, name)
            case ast.Call(_, _, keywords) if self.analysis.is_builtin(node.func, "sorted"):
                return all(isinstance(keyword.value, ast.Constant | ast.Lambda) for keyword in keywords)
        return False

    def _copy_as_plain_compiler(self) -> StatementCompiler:
        compiler = StatementCompiler(self.analysis, self.frame, is_deferred=False)
        vars(compiler).update(vars(self))
        return compiler


def _get_loop_state(flow: Flow) -> LoopState:
    return cast(_LookaheadHost, flow.host).loop_state


def _require_completion(loop: Execute) -> Execute:
    """Return code that runs `loop`, then abandons the enclosing iteration if one of its own was abandoned."""

    def run_loop(flow: Flow, env: Env) -> Value | None:
        state = _get_loop_state(flow)
        initial_count = state.abandoned_count
        result = loop(flow, env)
        if state.abandoned_count > initial_count:
            raise RunTerminated("running")
        return result

    return run_loop
