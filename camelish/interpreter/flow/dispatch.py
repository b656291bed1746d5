"""Runs an operation by its precise rule or else conservatively, and calls any callable value."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from camelish.capabilities.taints import CLEAN, mix, read_through, steer
from camelish.capabilities.tools import Tool
from camelish.interpreter.flow.boundary import call_tool, follow_text, print_values
from camelish.interpreter.flow.choices import ask_user, find_one, show
from camelish.interpreter.flow.conservative import NO_KEYWORDS, compute_result
from camelish.interpreter.flow.disclosure import observe_value
from camelish.interpreter.flow.inspection import get_deep_label, get_kind_label
from camelish.interpreter.flow.rules import PRECISE_RULES
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import NONE, Env, Execute, TrackedIterator, Value
from camelish.interpreter.library.allowed import HELPERS
from camelish.interpreter.library.functions import find_class_call, find_function
from camelish.interpreter.library.methods import FIND_CALLEE, find_method
from camelish.interpreter.library.objects import Function, Method, is_callable
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.writes import NO_WRITES, Writes

_OPERATION_STEPS = 5
_BOUNDARY: dict[Any, Callable[..., Value]] = {
    print: print_values,
    HELPERS["find_one"]: find_one,
    HELPERS["show"]: show,
    HELPERS["ask_user"]: ask_user,
    HELPERS["follow"]: follow_text,
    HELPERS["observe"]: observe_value,
}


class Code(NamedTuple):
    """A compiled function."""

    bind_arguments: Callable[[Flow, Function, list[Value], dict[str, Value]], Env]
    body: Execute
    writes: Writes
    step_count: int


def apply_operation(
    flow: Flow, line: int, operation: Operation, args: Sequence[Value], named: dict[str, Value] = NO_KEYWORDS
) -> Value:
    """Return the result of `operation`, labelled by its precise rule if that accepts the arguments."""
    outer_line, flow.line = flow.line, line
    flow.remaining_steps -= _OPERATION_STEPS
    if flow.remaining_steps < 0:
        flow.refill_steps()
    try:
        result = None
        if operation.name in PRECISE_RULES:
            rule = PRECISE_RULES[operation.name]
            operands = (operation, flow, *args) if rule.takes_operation else (flow, *args)
            try:
                result = rule.function(*operands, **named) if named else rule.function(*operands)
            except TypeError as error:
                if not _is_signature_mismatch(error):
                    raise
        result = result or compute_result(flow, operation, args, named)
    except Exception as error:
        raise _build_input_error(flow, line, error, (*args, *named.values())) from None
    flow.line = outer_line
    if flow.try_depth or flow.indirect_writes is not NO_WRITES:
        _note_values(flow, (result, *args, *named.values()))
    return result


def _is_signature_mismatch(error: TypeError) -> bool:
    """Whether `error` came from a call's arguments, before any of the called rule had run."""
    return error.__traceback__ is not None and error.__traceback__.tb_next is None


def _build_input_error(flow: Flow, line: int, error: Exception, inputs: Sequence[Value]) -> BaseException:
    """Return the error of a rule. It gets the deep label of all the inputs, as a conservative one does."""
    cause = CLEAN
    for value in () if isinstance(error, RecursionError | MemoryError) else inputs:
        cause = mix(cause, get_deep_label(flow, value))
        if type(value[0]) is TrackedIterator or is_callable(
            value[0]
        ):  # what these returned is not known here
            cause = mix(cause, flow.everything_read)
    return flow.build_error(error, cause, line)


def _note_values(flow: Flow, values: Sequence[Value]) -> None:
    for value in values:
        flow.note_dependency(get_kind_label(flow, value))


def call_value(
    flow: Flow,
    line: int,
    callee: Value,
    args: list[Value],
    named: dict[str, Value],
    writes: Writes | None = None,
) -> Value:
    """Call `callee` under whatever selected it. `writes` has what any function in its place could write."""
    function, reference = callee
    if reference is CLEAN:
        call = _call_plan_function if type(function) is Function else _call_object
        return call(flow, line, function, args, named)
    (raw, taint), _ = flow.run_region(
        reference,
        writes or flow.indirect_writes,
        flow.globals,
        lambda flow, env: _call_object(flow, line, function, args, named, reference),
    )
    return raw, read_through(taint, reference)


def _call_object(
    flow: Flow, line: int, function: Any, args: list[Value], named: dict[str, Value], reference: Any = CLEAN
) -> Value:
    if type(function) is Function:
        return _call_plan_function(flow, line, function, args, named)
    if type(function) is Method:
        return call_method(flow, line, (function.receiver, reference), function.name, args, named)
    if operation := find_function(function):
        return apply_operation(flow, line, operation, args, named)
    if isinstance(function, Tool):
        return call_boundary(flow, line, partial(call_tool, function), args, named)
    if callable(function) and function in _BOUNDARY:
        return call_boundary(flow, line, _BOUNDARY[function], args, named)
    return apply_operation(flow, line, find_class_call(function), [(function, reference), *args], named)


def call_boundary(
    flow: Flow, line: int, function: Callable[..., Value], args: list[Value], named: dict[str, Value]
) -> Value:
    is_watched = flow.try_depth or flow.indirect_writes is not NO_WRITES
    if is_watched:
        _note_values(flow, (*args, *named.values()))
    outer_line, flow.line = flow.line, line
    flow.charge_steps(_OPERATION_STEPS)
    try:
        result = function(flow, *args, **named)
    except Exception as error:
        raise _build_input_error(flow, line, error, (*args, *named.values())) from None
    flow.line = outer_line
    if is_watched:  # that a tool succeeded is a fact about its result
        _note_values(flow, (result,))
    return result


def call_method(
    flow: Flow, line: int, receiver: Value, name: str, args: list[Value], named: dict[str, Value]
) -> Value:
    if operation := find_method(receiver[0], name):
        return apply_operation(flow, line, operation, [receiver, *args], named)
    function, _ = apply_operation(flow, line, FIND_CALLEE, (receiver, (name, CLEAN)))
    return call_value(flow, line, (function, receiver[1]), args, named)


def _call_plan_function(
    flow: Flow, line: int, function: Function, args: list[Value], named: dict[str, Value]
) -> Value:
    code: Code = flow.program.get_code(function.node)
    was_recursing, is_recursing = flow.is_recursing, flow.is_recursing or code in flow.running_code
    if is_recursing:  # recursion carries its arguments over, as a loop does its variables
        args = [(raw, steer(taint, flow.pc)) for raw, taint in args]
        named = {name: (raw, steer(taint, flow.pc)) for name, (raw, taint) in named.items()}
    try:
        env = code.bind_arguments(flow, function, args, named)
    except TypeError as error:
        raise flow.build_error(error, CLEAN, line) from None
    flow.charge_steps(code.step_count)
    if flow.call_depth >= flow.limits.depth:
        raise flow.build_limit_error("depth")
    flow.call_depth += 1
    flow.running_code.append(code)
    flow.is_recursing = is_recursing
    try:
        result, raised = flow.run_region(CLEAN, code.writes, env, code.body)
    finally:
        flow.call_depth -= 1
        flow.running_code.pop()
        flow.is_recursing = was_recursing
    raw, taint = result or NONE
    return raw, taint if taint is raised else steer(taint, raised)
