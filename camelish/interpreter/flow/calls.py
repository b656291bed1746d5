"""Code for calls of functions, tools and methods. Its shortcuts are as those in `scalars.py`."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import regex

from camelish.capabilities.taints import CLEAN, Taint, combine, mix, steer
from camelish.capabilities.tools import Tool
from camelish.interpreter.flow.boundary import call_tool, call_tool_for_effect
from camelish.interpreter.flow.conservative import NO_KEYWORDS
from camelish.interpreter.flow.dispatch import apply_operation, call_boundary, call_method, call_value
from camelish.interpreter.flow.expressions import build_application
from camelish.interpreter.flow.inspection import get_length_label
from camelish.interpreter.flow.items import build_container_method_call
from camelish.interpreter.flow.rules import PRECISE_RULES
from camelish.interpreter.flow.rules.shapes import normalize_text
from camelish.interpreter.flow.scalars import (
    apply_to_scalars,
    bind_constants,
    build_scalar_application,
    build_unary_shortcut,
)
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import get_entry_label, list_positional_values
from camelish.interpreter.flow.values import (
    Env,
    Evaluate,
    LabelledKeyword,
    TrackedDict,
    TrackedList,
    TrackedSet,
    Value,
    build_dict,
)
from camelish.interpreter.library.allowed import MODULES, Module
from camelish.interpreter.library.functions import find_function
from camelish.interpreter.library.methods import find_instance_method
from camelish.interpreter.library.objects import SCALARS
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.library.operators import MERGE_MAPPING
from camelish.interpreter.mutations import Mutations
from camelish.interpreter.writes import Writes

_IMMUTABLE_TYPES = SCALARS | {regex.Match}
_LIST: Any = find_function(list)
_RE = MODULES["re"]
_PATTERN_FUNCTION_NAMES = frozenset({"search", "match", "fullmatch", "findall", "split", "sub"})
_CONSERVATIVE_KINDS = {"len": SCALARS, "bool": SCALARS, "str": SCALARS - {str}}
"""For a builtin with a precise rule, the scalars whose result is labelled conservatively anyway."""


class Arguments(NamedTuple):
    """The compiled arguments of a call. A keyword of None stands for `**`."""

    positional: Sequence[Evaluate]
    is_starred: Sequence[bool]
    keywords: Sequence[tuple[str | None, Evaluate]]
    constants: tuple[Any, ...]
    """The values of the last positional arguments, as far back as each is a scalar that is written out."""

    @property
    def is_simple(self) -> bool:
        return not any(self.is_starred) and not self.keywords

    def get_constants_from(self, index: int) -> tuple[Any, ...] | None:
        """Return the positional arguments from `index` on, or None unless they are all constants."""
        start = len(self.constants) - len(self.positional) + index
        return self.constants[start:] if 0 <= start <= len(self.constants) else None


def _evaluate_arguments(
    flow: Flow, env: Env, arguments: Arguments, line: int
) -> tuple[list[Value], dict[str, Value], Taint]:
    """Return a call's arguments, and what decided how many there are and what their names are."""
    args, shape = list[Value](), CLEAN
    for evaluate, is_starred in zip(arguments.positional, arguments.is_starred, strict=True):
        if is_starred:
            items = apply_operation(flow, line, _LIST, (evaluate(flow, env),))
            flow.charge_items(0, len(args) + len(items[0]))
            args += list_positional_values(flow, items)
            shape = combine(shape, get_length_label(flow, items))
        else:
            args.append(evaluate(flow, env))
    named: dict[str, Value] = {}
    for name, evaluate in arguments.keywords:
        value = evaluate(flow, env)
        if name is None:
            shape = combine(shape, _spread_keywords(flow, line, value, named))
        elif named.setdefault(name, value) is not value:
            raise flow.build_error(TypeError("a keyword argument is given twice"), steer(CLEAN, shape), line)
    if shape is CLEAN:
        return args, named, shape
    flow.note_dependency(shape)
    named = {name: (raw, steer(taint, shape)) for name, (raw, taint) in named.items()}
    return [(raw, steer(taint, shape)) for raw, taint in args], named, shape


def _spread_keywords(flow: Flow, line: int, mapping: Value, named: dict[str, Value]) -> Taint:
    copy = build_dict(flow.clock), CLEAN
    apply_operation(flow, line, MERGE_MAPPING, (copy, mapping))
    shape = get_length_label(flow, copy)
    for key, raw in copy[0].items():
        if type(key) is not str or key in named:
            raise flow.build_error(
                TypeError("keyword arguments must be strings, each given once"), mix(shape), line
            )
        name = key
        if shape is not CLEAN:
            name = LabelledKeyword(key)
            name.taint = mix(shape)
        named[name] = raw, get_entry_label(flow, copy[0], key, CLEAN)
    return shape


def build_call(callee: Evaluate, arguments: Arguments, line: int, writes: Writes) -> Evaluate:
    """`writes` has what a call of any function that `callee` could name writes."""
    parts, is_simple = arguments.positional, arguments.is_simple

    def call_function(flow: Flow, env: Env) -> Value:
        function = callee(flow, env)
        if is_simple:
            return call_value(flow, line, function, [part(flow, env) for part in parts], NO_KEYWORDS, writes)
        args, named, shape = _evaluate_arguments(flow, env, arguments, line)
        return call_value(flow, line, (function[0], steer(function[1], shape)), args, named, writes)

    return call_function


def build_builtin_call(builtin: Any, arguments: Arguments, line: int, is_discarded: bool) -> Evaluate | None:
    """Return code that calls a builtin or a tool without looking it up, or None to use `build_call`."""
    parts = arguments.positional
    if not Flow.uses_shortcuts or any(arguments.is_starred):
        return None
    if isinstance(builtin, Tool) and all(name for name, _ in arguments.keywords):
        return _build_tool_call(builtin, arguments, line, is_discarded)
    if arguments.keywords or (operation := find_function(builtin)) is None:
        return None
    if operation.name in _CONSERVATIVE_KINDS and len(parts) == 1:
        return build_scalar_application(operation, line, parts, (), _CONSERVATIVE_KINDS[operation.name])
    if operation.name in ("min", "max") and len(parts) > 1:  # the rule is only for one iterable
        return build_scalar_application(operation, line, parts, None)
    has_rule = operation.name in PRECISE_RULES or operation.name in _CONSERVATIVE_KINDS
    if not has_rule and (operation.scalar_function or operation.short_function):
        return build_scalar_application(operation, line, parts, arguments.get_constants_from(1))
    return build_application(operation, line, parts)


def _build_tool_call(tool: Tool, arguments: Arguments, line: int, is_discarded: bool) -> Evaluate:
    function = partial(call_tool_for_effect if is_discarded else call_tool, tool)
    parts, keywords = arguments.positional, arguments.keywords

    def call_named_tool(flow: Flow, env: Env) -> Value:
        args = [part(flow, env) for part in parts]
        named: Any = {name: part(flow, env) for name, part in keywords} if keywords else NO_KEYWORDS
        return call_boundary(flow, line, function, args, named)

    return call_named_tool


@lru_cache(maxsize=256)
def _index_methods(name: str) -> dict[type, Operation]:
    """Return the method `name` of each of the commonest types that has one."""
    kinds = {kind: kind for kind in _IMMUTABLE_TYPES} | {
        TrackedList: list,
        TrackedDict: dict,
        TrackedSet: set,
    }
    return {kind: method for kind, host in kinds.items() if (method := find_instance_method(host, name))}


def is_conservative_text_method(name: str) -> bool:
    """Whether `name` is a method of `str` that has no precise rule."""
    method = _index_methods(name).get(str)
    return method is not None and method.name not in PRECISE_RULES


def build_method_call(
    receiver: Evaluate, name: str, arguments: Arguments, line: int, sweeps: Mutations
) -> Evaluate:
    def call_any_method(flow: Flow, env: Env) -> Value:
        raw, reference = receiver(flow, env)
        args, named, shape = _evaluate_arguments(flow, env, arguments, line)
        flow.sweep_containers(sweeps, reference)
        return call_method(flow, line, (raw, steer(reference, shape)), name, args, named)

    if not (Flow.uses_shortcuts and arguments.is_simple):
        return call_any_method
    return _build_simple_method_call(receiver, name, arguments, line, sweeps)


def _build_simple_method_call(
    receiver: Evaluate, name: str, arguments: Arguments, line: int, sweeps: Mutations
) -> Evaluate:
    parts, constants, methods = arguments.positional, arguments.get_constants_from(0), _index_methods(name)
    scalar_methods = {kind: method for kind, method in methods.items() if kind in _IMMUTABLE_TYPES}
    has_rule = any(method.name in PRECISE_RULES for method in scalar_methods.values())
    pattern_function = find_function(_RE.members[name]) if name in _PATTERN_FUNCTION_NAMES else None

    def call_simple_method(flow: Flow, env: Env, value: Value | None = None) -> Value:
        raw, reference = value = value or receiver(flow, env)
        args = [value]
        for part in parts:
            args.append(part(flow, env))
        if sweeps and reference is not CLEAN:
            flow.sweep_containers(sweeps, reference)
        if operation := methods.get(type(raw)):
            is_conservative = scalar_methods and (not has_rule or (reference.authors and not parts))
            result = is_conservative and apply_to_scalars(flow, operation, args)
            return result or apply_operation(flow, line, operation, args)
        if pattern_function and raw is _RE and reference is CLEAN:
            result = apply_to_scalars(flow, pattern_function, args[1:])
            return result or apply_operation(flow, line, pattern_function, args[1:])
        if type(raw) is Module and name in raw.members:
            return call_value(flow, line, (raw.members[name], reference), args[1:], NO_KEYWORDS)
        return call_method(flow, line, value, name, args[1:], NO_KEYWORDS)

    if direct_call := build_container_method_call(receiver, name, parts, line, sweeps, call_simple_method):
        return direct_call
    if constants is None or sweeps:
        return call_simple_method
    functions = {
        kind: bind_constants(function, constants)
        for kind, method in scalar_methods.items()
        if (function := method.get_unguarded_function(constants))
    }
    if not functions:
        return call_simple_method
    rule = PRECISE_RULES.get(f"str.{name}")
    normalizes_text = rule is not None and rule.function is normalize_text and not parts
    return build_unary_shortcut(receiver, functions, call_simple_method, has_rule, normalizes_text)
