"""Code for branches, loops, comprehensions and `try`. Each is made of regions."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from camelish.capabilities.taints import CLEAN, Taint, combine, mix, steer
from camelish.interpreter.flow.dispatch import call_value
from camelish.interpreter.flow.inspection import get_deep_label, get_presence_label
from camelish.interpreter.flow.state import Flow, PlanError, skip_statement
from camelish.interpreter.flow.streams import (
    Loop,
    collect_stream,
    get_alignment,
    open_loop,
    open_stream,
    run_iterations,
)
from camelish.interpreter.flow.values import (
    BREAK,
    CONTINUE,
    SEQUENCE_TYPES,
    Cell,
    Env,
    Evaluate,
    Execute,
    Marker,
    TrackedIterator,
    Value,
)
from camelish.interpreter.flow.variables import Assign
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.objects import SCALARS
from camelish.interpreter.limits import SHORT_TEXT
from camelish.interpreter.mutations import Effect
from camelish.interpreter.writes import NO_WRITES, Writes

_PASSING_REGION = Writes(can_exit=True)
"""For a region that only collects what raises `pc` in it, and hands that to the region around it."""


def build_block(statements: Sequence[Execute], lines: Sequence[int], is_outermost: bool) -> Execute:
    """Return code that runs `statements` in turn. An `is_outermost` block labels any error of the host's."""

    def run_block(flow: Flow, env: Env) -> Value | None:
        for statement in statements:
            if (signal := statement(flow, env)) is not None:
                return signal
        return None

    def run_outermost_block(flow: Flow, env: Env) -> Value | None:
        for statement, line in zip(statements, lines, strict=True):
            try:
                signal = statement(flow, env)
            except Exception as error:
                raise flow.build_error(error, mix(flow.everything_read), line) from None
            if signal is not None:
                return signal
            flow.charge_steps(1 if flow.call_depth or flow.try_depth else SHORT_TEXT)
        return None

    if is_outermost:
        return run_outermost_block
    if len(statements) == 2:
        first, second = statements
        return lambda flow, env: first(flow, env) or second(flow, env)
    if len(statements) == 3:
        first, second, third = statements
        return lambda flow, env: first(flow, env) or second(flow, env) or third(flow, env)
    return statements[0] if len(statements) == 1 else run_block


def build_branch(
    test: Evaluate, body: Execute, orelse: Execute, writes: Writes, loop_writes: Writes = NO_WRITES
) -> Execute:
    """`loop_writes` is the write set of a `for` loop's body, if nothing in that body follows the branch.

    The regions around such a branch end with it, so they label the containers that it can only grow.
    """
    is_covered = set(writes.targets) <= set(loop_writes.targets)
    is_pure = (
        Flow.uses_shortcuts and not (writes.cover_effects(Effect.GROWTH) if is_covered else writes).can_write
    )

    def run_branch(flow: Flow, env: Env) -> Value | None:
        value = raw, condition = test(flow, env)
        if type(raw) not in SCALARS:
            condition = get_presence_label(flow, value)
        chosen = body if raw else orelse
        # A region adds nothing if it has nothing to label, and its condition is all of `pc` already.
        if condition is CLEAN or (is_pure and condition is flow.raised is flow.pc):
            return None if chosen is skip_statement else chosen(flow, env)
        if chosen is skip_statement:
            flow.skip_region(condition, writes, env)
            return None
        return flow.run_region(condition, writes, env, chosen)[0]  # type: ignore[no-any-return]

    return run_branch


def build_guard(test: Evaluate, body: Execute, orelse: Execute, writes: Writes, key: str) -> Execute:
    """Return code for an emptiness test. It leaves the `pc` from before the test in the scope,
    under `key`.
    """

    def separate_conditions(block: Execute) -> Execute:
        return lambda flow, env: flow.run_region(CLEAN, _PASSING_REGION, env, block)[0]

    def run_test(flow: Flow, env: Env) -> Value:
        value = test(flow, env)
        env[key] = flow.pc
        return value

    return build_branch(run_test, separate_conditions(body), separate_conditions(orelse), writes)


def build_choice(test: Evaluate, body: Evaluate | None, orelse: Evaluate | None, writes: Writes) -> Evaluate:
    """Return code for `body if test else orelse`. An operand of None is `test`, as in `and` or `or`."""
    is_pure = writes is NO_WRITES and Flow.uses_shortcuts

    def evaluate_choice(flow: Flow, env: Env) -> Value:
        value = raw, condition = test(flow, env)
        if type(raw) not in SCALARS:
            condition = get_presence_label(flow, value)
        chosen = body if raw else orelse
        # A region adds nothing if it has nothing to label, and `pc` is its condition already.
        if condition is CLEAN or (is_pure and condition is flow.pc and not flow.try_depth):
            if chosen:
                value = chosen(flow, env)
        elif chosen:
            value = flow.run_region(condition, writes, env, chosen)[0]
        else:
            flow.skip_region(condition, writes, env)
        return value if value[1] is condition else (value[0], steer(value[1], condition))

    return evaluate_choice


def build_for(
    items: Evaluate, loop: Loop, orelse: Execute, writes: Writes, line: int, guard_key: str | None
) -> Execute:
    """`writes` is that of the whole statement. `guard_key` is as in `build_guard`, if a test guards
    the loop.
    """
    if Flow.uses_shortcuts and loop.iteration_writes.targets:
        cover_effects = loop.iteration_writes.cover_effects
        loop = loop._replace(
            repeated_writes=(cover_effects(Effect.GROWTH), cover_effects(Effect.GROWTH, Effect.CHANGE))
        )

    def run_body(source: Value, flow: Flow, env: Env) -> Value | None:
        flow.line = line
        for raw, taint, _ in run_iterations(flow, env, open_loop(flow, env, source, loop.writes), loop):
            if type(raw) is not Marker and raw is not CONTINUE[0]:
                return raw, taint
        return None

    def run_loop(flow: Flow, env: Env) -> Value | None:
        source, guarded_conditions = items(flow, env), flow.raised

        def run_statement(flow: Flow, env: Env) -> Value | None:
            if guard_key:
                unguarded_pc = combine(env[guard_key], guarded_conditions)
                signal = flow.run_without_guard(unguarded_pc, env, partial(run_body, source))
            else:
                signal = run_body(source, flow, env)
            if signal is None:
                return orelse(flow, env)
            return None if signal[0] is BREAK[0] else signal

        return flow.run_region(CLEAN, writes, env, run_statement)[0]  # type: ignore[no-any-return]

    return run_loop


def build_while(test: Evaluate, loop: Loop, orelse: Execute, writes: Writes) -> Execute:
    def run_statement(flow: Flow, env: Env) -> Value | None:
        while True:
            flow.charge_steps(loop.step_count)
            value = test(flow, env)
            flow.raise_pc(get_presence_label(flow, value))
            if not value[0]:
                return orelse(flow, env)
            signal: Value | None = flow.run_region(CLEAN, loop.writes, env, loop.body, flow.raised)[0]
            if signal is not None and signal is not CONTINUE:
                return None if signal is BREAK else signal

    return lambda flow, env: flow.run_region(CLEAN, writes, env, run_statement)[0]


def build_filter(test: Evaluate, element: Execute) -> Execute:
    """Return the body of a comprehension's clause. `test` joins the presence of the item."""

    def run_clause(flow: Flow, env: Env) -> Value | None:
        value = raw, condition = test(flow, env)
        if type(raw) not in SCALARS:
            condition = get_presence_label(flow, value)
        if condition is not flow.raised:
            flow.raise_pc(condition)
        return element(flow, env) if raw else None

    return run_clause


def build_comprehension(
    first: Evaluate, clauses: Sequence[Loop], is_one_to_one: bool, is_lazy: bool, line: int
) -> Evaluate:
    """The body of each of `clauses` returns the next one's iterable, and that of the last returns
    the item.
    """

    def iter_inner_clauses(
        flow: Flow, env: Env, results: Iterator[Cell], index: int, history: Taint
    ) -> Iterator[Cell]:
        """`results` are those of the clause before the one at `index`."""
        for result in results:
            raw, taint, presence = result
            if type(raw) is Marker:
                history = combine(history, presence)
                yield result
                continue
            flow.line, source = line, (raw, steer(taint, presence))
            cells = (
                open_stream(flow, source)[0] if is_lazy else open_loop(flow, env, source, clauses[0].writes)
            )
            cells = run_iterations(flow, env, cells, clauses[index], history)
            is_last = index + 1 == len(clauses)
            yield from cells if is_last else iter_inner_clauses(flow, env, cells, index + 1, history)

    def evaluate_comprehension(flow: Flow, env: Env) -> Value:
        source, env = first(flow, env), {"^": env}
        flow.line = line
        if is_lazy or type(source[0]) not in SEQUENCE_TYPES:
            cells, alignment = open_stream(flow, source)
        else:
            cells = open_loop(flow, env, source, clauses[0].writes)
            alignment = get_alignment(flow, source[0]) if is_one_to_one else None
        cells = run_iterations(flow, env, cells, clauses[0])
        if len(clauses) > 1:
            cells = iter_inner_clauses(flow, env, cells, 1, CLEAN)
        stream = cells, alignment if is_one_to_one else None
        return TrackedIterator(flow, *stream) if is_lazy else collect_stream(flow, stream), CLEAN

    return evaluate_comprehension


def build_raise(parts: Sequence[Evaluate], line: int) -> Execute:
    """`parts` are the error and its cause, as far as the statement has them."""

    def raise_error(flow: Flow, env: Env) -> None:
        if not parts and flow.handled_errors:
            raise flow.handled_errors[-1]
        values = [part(flow, env) for part in parts]
        error, taint = values[0] if values else (RuntimeError("nothing to raise again"), CLEAN)
        if isinstance(error, type) and issubclass(error, Exception):
            error, taint = call_value(flow, line, (error, taint), [], {})
        if not isinstance(error, Exception):
            error = TypeError("exceptions must derive from BaseException")
        raise flow.build_error(error, taint, line)

    return raise_error


class Handler(NamedTuple):
    """An `except` clause. `assign` and `delete` are for its `as` name."""

    kinds: Evaluate | None
    body: Execute
    assign: Assign | None
    delete: Execute | None
    line: int

    def matches_error(self, flow: Flow, env: Env, error: Any) -> bool:
        if self.kinds is None:
            return True
        value = self.kinds(flow, env)
        flow.raise_pc(taint := get_deep_label(flow, value))
        classes = export_value(flow, value[0]) if isinstance(value[0], tuple) else (value[0],)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in classes):
            raise flow.build_error(TypeError("only errors can be caught"), taint, self.line)
        return isinstance(error, classes) or any(
            kind.__name__ in getattr(error, "kinds", ()) for kind in classes
        )

    def handle_error(self, flow: Flow, env: Env, failure: PlanError) -> Value | None:
        if self.assign:
            self.assign(flow, env, (failure.error, failure.taint))
        flow.handled_errors.append(failure)
        try:
            return self.body(flow, env)
        finally:
            flow.handled_errors.pop()
            if self.delete:
                self.delete(flow, env)


def _run_catching(
    flow: Flow, env: Env, body: Execute, writes: Writes
) -> tuple[Value | None, PlanError | None]:
    """Run `body` as a region in which anything could be what raises, so that `pc` only rises."""
    flow.try_depth += 1
    try:
        return flow.run_region(CLEAN, writes, env, body)[0], None
    except PlanError as failure:
        return None, failure
    finally:
        flow.try_depth -= 1


def build_try(
    body: Execute, body_writes: Writes, handlers: Sequence[Handler], orelse: Execute, writes: Writes
) -> Execute:
    def run_statement(flow: Flow, env: Env) -> Value | None:
        signal, failure = _run_catching(flow, env, body, body_writes)
        if failure is None:
            return orelse(flow, env) if signal is None else signal
        for handler in handlers:
            if handler.matches_error(flow, env, failure.error):
                return handler.handle_error(flow, env, failure)
        raise failure

    return lambda flow, env: flow.run_region(CLEAN, writes, env, run_statement)[0]


def build_finally(body: Execute, writes: Writes, final: Execute) -> Execute:
    """`final` runs whether or not `body` raises, so an error in `body` does not steer it."""

    def run_statement(flow: Flow, env: Env) -> Value | None:
        (signal, failure), raised = flow.run_region(
            CLEAN,
            writes,
            env,
            lambda flow, env: _run_catching(flow, env, body, writes),  # type: ignore[arg-type, return-value]
        )
        if (override := final(flow, env)) is not None:
            return override
        if failure:
            flow.raise_pc(raised)
            raise failure
        return signal  # type: ignore[no-any-return]

    return run_statement
