"""Code for operators and f-strings, and the shortcuts that skip the dispatcher for scalars.

A shortcut is used only if `Flow.uses_shortcuts`, and a differential test shows that it changes no label. One
that meets an error or an unexpected value leaves the operation to the dispatcher.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import Placeholder, partial
from operator import contains
from typing import Any

import regex

from camelish.capabilities.taints import CLEAN, Taint, concatenate, mix
from camelish.interpreter.flow.adoption import adopt_value
from camelish.interpreter.flow.conservative import Merge
from camelish.interpreter.flow.dispatch import apply_operation
from camelish.interpreter.flow.expressions import build_field_test
from camelish.interpreter.flow.rules import PRECISE_RULES
from camelish.interpreter.flow.rules.shapes import is_normalizable
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import Env, Evaluate, Value, build_list
from camelish.interpreter.library.objects import SCALARS
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.library.operators import FORMAT
from camelish.interpreter.limits import SHORT_TEXT
from camelish.interpreter.mutations import Mutations

Operate = Callable[[Flow, Value, Value], Value]
Fallback = Callable[[Flow, Env, Value], Value]
"""Completes an operation whose one variable operand has been evaluated."""

_FIXED_SIZE = SCALARS - {str, bytes, int}
_PRINTABLE = frozenset({int, float, bool, type(None)})


def bind_constants(function: Callable[..., Any], constants: Sequence[Any]) -> Callable[[Any], Any]:
    """Return `function` with all but its first argument given."""
    return partial(function, Placeholder, *constants) if constants else function


def _accept_result(flow: Flow, result: Any, taint: Taint) -> Value | None:
    """Charge for `result` and return it as a value, or None if only the dispatcher can adopt it."""
    flow.charge_result(result)
    if type(result) in SCALARS or type(result) is regex.Match:
        return result, taint
    if type(result) is list and SCALARS.issuperset(map(type, result)):
        flow.charge_items(len(result))
        return build_list(flow.clock, result), taint
    return (adopt_value(flow, result), taint) if type(result) in (list, tuple) else None


def apply_to_scalars(flow: Flow, operation: Operation, args: Sequence[Value]) -> Value | None:
    """Return the conservative result of a side-effect-free `operation`, or None for the dispatcher's."""
    raws, taint = [], CLEAN
    for raw, other in args:
        if type(raw) not in SCALARS:
            return None
        raws.append(raw)
        if other is not CLEAN and other is not taint:
            taint = other if taint is CLEAN and other.is_computed else mix(taint, other)
    if raws and type(raws[0]) is str and len(raws[0]) > SHORT_TEXT:
        flow.charge_scan(len(raws[0]))
    try:
        result = (
            operation.scalar_function(*raws) if operation.scalar_function else operation.function(flow, *raws)
        )
    except Exception:
        return None
    return (result, taint) if type(result) in _FIXED_SIZE else _accept_result(flow, result, taint)


def build_unary_shortcut(
    operand: Evaluate,
    functions: Mapping[type, Callable[[Any], Any]],
    fallback: Fallback,
    has_rule: bool = False,
    normalizes_text: bool = False,
) -> Evaluate:
    """Return code for an operation whose other operands are constants.

    `functions` computes it for each scalar type whose label is the conservative one. If it `has_rule`, that
    holds only for an operand with authors. `normalizes_text` says that the rule is `normalize_text`.
    """
    functions = functions if Flow.uses_shortcuts else {}
    text_function = functions.get(str)

    def apply_to_operand(flow: Flow, env: Env) -> Value:
        value = raw, taint = operand(flow, env)
        if type(raw) is not str:
            function = functions.get(type(raw))
        elif len(raw) > SHORT_TEXT:
            function = None
        elif has_rule and not taint.authors:
            if text_function and normalizes_text and is_normalizable(value):
                return text_function(raw), taint
            function = None
        else:
            function = text_function
        if function is None:
            return fallback(flow, env, value)
        try:
            result = function(raw)
        except Exception:
            return fallback(flow, env, value)
        if not taint.is_computed:
            taint = mix(taint)
        kind = type(result)
        if len(result) <= SHORT_TEXT if kind is str else kind in _FIXED_SIZE:
            return result, taint
        if kind is int and abs(result) < flow.integer_bound:
            return result, taint
        return _accept_result(flow, result, taint) or fallback(flow, env, value)

    return apply_to_operand


def build_scalar_application(
    operation: Operation,
    line: int,
    parts: Sequence[Evaluate],
    constants: Sequence[Any] | None,
    kinds: frozenset[type] = SCALARS,
) -> Evaluate:
    """Return code for a side-effect-free `operation` whose label for scalars is the conservative one.

    `constants` has the values of all but the first of `parts`, if those are written out. The label
    is the conservative one if the first has one of `kinds`.
    """
    is_enabled = Flow.uses_shortcuts

    def apply_to_parts(flow: Flow, env: Env) -> Value:
        args = [part(flow, env) for part in parts]
        result = is_enabled and apply_to_scalars(flow, operation, args)
        return result or apply_operation(flow, line, operation, args)

    if constants is None or not (function := operation.get_unguarded_function(constants)):
        return apply_to_parts
    others = [(constant, CLEAN) for constant in constants]
    return build_unary_shortcut(
        parts[0],
        dict.fromkeys(kinds, bind_constants(function, constants)),
        lambda flow, env, value: apply_operation(flow, line, operation, (value, *others)),
    )


def get_scalar_merge(operation: Operation) -> Merge:
    """Return how the dispatcher combines the labels of strings that are operands of an operator."""
    return concatenate if operation.name in ("+", "+=") and operation.name in PRECISE_RULES else mix


def build_operator(operation: Operation, line: int, sweeps: Mutations = ()) -> Operate:
    """Return a function that applies a binary operator."""
    function, can_select = operation.scalar_function, get_scalar_merge(operation) is mix
    scalars = SCALARS if Flow.uses_shortcuts else frozenset()

    def apply_operator(flow: Flow, left: Value, right: Value) -> Value:
        first, taint = left
        second, other = right
        if sweeps and taint is not CLEAN:
            flow.sweep_containers(sweeps, taint)
        if type(first) not in scalars or type(second) not in scalars:
            return apply_operation(flow, line, operation, (left, right))
        try:
            result = function(first, second) if function else operation.function(flow, first, second)
        except Exception:
            return apply_operation(flow, line, operation, (left, right))
        if taint is CLEAN and other.is_computed:
            taint = other
        elif not (taint.is_computed and (other is CLEAN or other is taint)):
            taint = mix(taint, other, can_select or type(first) is not str)
        if type(result) in _FIXED_SIZE or (type(result) is str and len(result) <= SHORT_TEXT):
            return result, taint
        if type(result) is int and abs(result) < flow.integer_bound:
            return result, taint
        return _accept_result(flow, result, taint) or apply_operation(flow, line, operation, (left, right))

    return apply_operator


def build_binary(operate: Callable[[Flow, Value, Value], Value], left: Evaluate, right: Evaluate) -> Evaluate:
    def evaluate_binary(flow: Flow, env: Env) -> Value:
        return operate(flow, left(flow, env), right(flow, env))

    return evaluate_binary


def build_constant_test(
    operation: Operation,
    line: int,
    operands: tuple[Evaluate, Evaluate],
    constant: Any,
    is_left: bool,
    local_field: tuple[str, str] | None,
) -> Evaluate:
    """Return code for a comparison in which one operand is `constant`, a scalar or a tuple of scalars.

    `local_field` has the names of a local variable and of its field, if the other operand only reads that.
    """
    variable, written_out = reversed(operands) if is_left else operands
    function, is_first = (contains, not is_left) if operation.name == "in" else (operation.function, is_left)
    is_first = is_first or operation.name in ("==", "!=", "is", "is not")  # these are symmetric
    test = partial(function, constant) if is_first else bind_constants(function, [constant])
    scalars = SCALARS if Flow.uses_shortcuts else frozenset()

    def compare_with_constant(flow: Flow, env: Env) -> Value:
        raw, taint = variable(flow, env)
        if type(raw) in scalars:
            try:
                return test(raw), taint if taint.is_computed else mix(taint)
            except Exception:
                pass
        value, other = (raw, taint), written_out(flow, env)
        return apply_operation(flow, line, operation, (other, value) if is_left else (value, other))

    if local_field:
        return build_field_test(*local_field, test, compare_with_constant)
    return compare_with_constant


def _format_field(flow: Flow, line: int, value: Value, spec: Value | None = None) -> Value:
    """Return one field of an f-string. A string with no format spec is passed on unchanged."""
    raw, taint = value
    if spec is None and type(raw) in _PRINTABLE and flow.uses_shortcuts:
        return format(raw), taint if taint.is_computed else mix(taint)
    if spec is None and type(raw) is str:
        return value
    args = [value, spec] if spec else [value]
    result = flow.uses_shortcuts and apply_to_scalars(flow, FORMAT, args)
    return result or apply_operation(flow, line, FORMAT, args)


def build_formatted_field(
    evaluate: Evaluate, spec: Evaluate | None, short_spec: str | None, line: int
) -> Evaluate:
    """`short_spec` is the value of `spec`, if that is written out and cannot give a long text."""

    def format_value(flow: Flow, env: Env, value: Value) -> Value:
        return _format_field(flow, line, value, spec and spec(flow, env))

    functions = dict.fromkeys(SCALARS, bind_constants(format, [short_spec])) if short_spec else {}
    return build_unary_shortcut(evaluate, functions, format_value)


def build_joined_text(parts: Sequence[str | Evaluate], add: Operation, line: int) -> Evaluate:
    """Return code for an f-string, which is labelled as the operator `add` labels a concatenation."""
    texts, can_select = (
        [part if isinstance(part, str) else "" for part in parts],
        get_scalar_merge(add) is mix,
    )
    fields = [(index, part) for index, part in enumerate(parts) if not isinstance(part, str)]
    literal_length = sum(map(len, texts))

    def join_text(flow: Flow, env: Env) -> Value:
        pieces, taint, length = texts.copy(), CLEAN, literal_length
        previous = CLEAN  # `taint` covers it already
        for index, field in fields:
            piece, other = field(flow, env)
            if type(piece) is not str:
                piece, other = _format_field(flow, line, (piece, other))
            pieces[index] = piece
            length += len(piece)
            if other is not taint and other is not previous:
                taint = other if taint is CLEAN and other.is_computed else mix(taint, other, can_select)
                previous = other
        if length > SHORT_TEXT:
            flow.charge_text(length)
        return "".join(pieces), taint

    return join_text
