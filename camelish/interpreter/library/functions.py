"""The operation behind each function and class that a plan can call."""

import enum
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pydantic

from camelish.interpreter.library import allowed, helpers, loops, methods, schemas
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.objects import DefaultDict, Method, Opaque, get_kind, is_callable
from camelish.interpreter.library.operation import Operation, build_operation, build_pure_operation
from camelish.interpreter.library.operators import FORMAT, export_printed
from camelish.interpreter.library.runtime import Runtime
from camelish.interpreter.library.sets import FrozenOrderedSet, OrderedSet


def _is_sequence(value: Any, /) -> bool:
    """Whether a sequence pattern of `match` accepts `value`."""
    return isinstance(value, list | tuple | range)


def _get_type_name(value: Any, /) -> str:
    """Return `type(value).__name__`, the only attribute with an underscore that a plan can read."""
    return get_kind(value).__name__


HIDDEN_NAMES: dict[str, Any] = {
    "<AssertionError>": AssertionError,
    "<align_index>": loops.align_index,
    "<dict>": dict,
    "<fill_groups>": loops.fill_groups,
    "<hasattr>": hasattr,
    "<is_sequence>": _is_sequence,
    "<isinstance>": isinstance,
    "<len>": len,
    "<list>": list,
    "<list_indexes>": loops.list_indexes,
    "<type_name>": _get_type_name,
}
"""What lowered syntax calls. A plan cannot write these names, so it cannot shadow them."""


def _convert_to_text(function: Callable[[Any], str], runtime: Runtime, value: Any = "", /) -> str:
    return function(export_printed(runtime, value))


def _build_collection(kind: Any, runtime: Runtime, items: Any = (), /) -> Any:
    if isinstance(items, (str, bytes)):
        runtime.charge_items(0, len(items))
    return kind(items)


def _sum_items(runtime: Runtime, items: Any, /, start: Any = 0) -> Any:
    if not isinstance(start, (list, tuple)):
        return sum(items, start)
    for item in items:
        start = start + item
        runtime.charge_items(len(start))
    return start


def _build_defaultdict(factory: Any = None, /, *args: Any, **named: Any) -> DefaultDict:
    if factory is not None and not callable(factory):
        raise TypeError("first argument must be callable or None")
    result = DefaultDict(*args, **named)
    result.factory = factory
    return result


def _is_instance(runtime: Runtime, value: Any, kinds: Any, /) -> bool:
    return issubclass(get_kind(value), export_value(runtime, kinds))


def _get_attribute_by_name(owner: Any, name: Any, /, *default: Any) -> Any:
    """`getattr`. The write sets must be able to see where an iterator or a defaultdict can come from."""
    attribute = methods.get_attribute(owner, name, *default)
    if name in ("finditer", "defaultdict", "Type") and (callable(attribute) or type(attribute) is Method):
        raise TypeError(f"getattr() cannot reach {name}")
    return attribute


_HOST_FUNCTIONS: list[Any] = [all, any, bool, dict, enumerate, len, next, zip, Counter, OrderedDict]
_OPERATIONS: dict[Any, Operation] = {
    **{function: build_pure_operation(f"host {function.__name__}", function) for function in allowed.PURE},
    **methods.UNBOUND_METHODS,
    **{function: build_operation(function.__name__, function) for function in _HOST_FUNCTIONS},
    **{
        function: replace(build_operation(function.__name__, function), takes_callbacks=True)
        for function in (filter, map, max, min, sorted)
    },
    **{
        function: Operation(
            function.__name__, partial(_convert_to_text, function), True, short_function=function
        )
        for function in (str, repr, ascii)
    },
    **{
        kind: Operation(kind.__name__, partial(_build_collection, implementation), takes_runtime=True)
        for kind, implementation in {
            list: list,
            tuple: tuple,
            set: OrderedSet,
            frozenset: FrozenOrderedSet,
        }.items()
    },
    **{kind.fromkeys: Operation(f"{kind.__name__}.fromkeys", kind.fromkeys) for kind in (dict, OrderedDict)},
    **{
        allowed.HELPERS[name]: Operation(name, getattr(helpers, name), takes_runtime=True)
        for name in ("extract", "extract_each", "choose", "compose")
    },
    **{
        function: Operation(function.__name__, function)
        for function in (loops.align_index, loops.fill_groups, loops.list_indexes)
    },
    callable: Operation("callable", lambda value, /: is_callable(value)),
    defaultdict: Operation("defaultdict", _build_defaultdict, takes_callbacks=True),
    enum.auto: Operation("auto", lambda: enum.auto),
    format: FORMAT,
    _get_type_name: Operation("type name", _get_type_name),
    getattr: Operation("getattr", _get_attribute_by_name),
    hasattr: Operation("hasattr", methods.has_attribute),
    _is_sequence: Operation("is sequence", _is_sequence),
    isinstance: Operation("isinstance", _is_instance, takes_runtime=True),
    issubclass: Operation("issubclass", lambda kind, kinds, /: issubclass(kind, kinds)),
    iter: Operation("iter", lambda items, /: iter(items)),
    object: Operation("object", lambda: Opaque("object")),
    pydantic.Field: Operation("Field", schemas.build_field, True, True),
    reversed: Operation("reversed", reversed),
    sum: Operation("sum", _sum_items, takes_runtime=True),
    type: Operation("type", lambda value, /: get_kind(value)),
}
_CONSTRUCT_RECORD = Operation("construct record", schemas.construct_record, takes_runtime=True)
_GET_ENUM_MEMBER = Operation("get enum member", lambda kind, value, /: kind(value))


def _reject_call(callee: Any, /, *args: Any, **named: Any) -> None:
    raise TypeError(f"'{get_kind(callee).__name__}' object is not callable")


def _construct_error(runtime: Runtime, kind: Any, /, *args: Any) -> Any:
    return kind(*[export_printed(runtime, raw) for raw in args])


def find_function(callee: Any) -> Operation | None:
    """Return the operation for a function or a class in the tables."""
    return _OPERATIONS.get(callee) if callable(callee) else None


def find_class_call(callee: Any) -> Operation:
    """Return the operation that calls any other value. It takes `callee` first."""
    if schemas.is_record_type(callee):
        return _CONSTRUCT_RECORD
    if schemas.is_error_class(callee):
        return Operation("construct error", _construct_error, takes_runtime=True)
    return _GET_ENUM_MEMBER if isinstance(callee, enum.EnumType) else Operation("not callable", _reject_call)
