"""The operators, subscripts and string formatting."""

import ast
import operator
import typing
from collections import OrderedDict
from collections.abc import Callable
from enum import Enum
from typing import Any

import regex

from camelish.interpreter.library import schemas
from camelish.interpreter.library.conversion import export_value, is_type
from camelish.interpreter.library.guards import format_guarded
from camelish.interpreter.library.objects import SCALARS, DefaultDict, get_kind
from camelish.interpreter.library.operation import Operation, build_operation, build_pure_operation
from camelish.interpreter.library.runtime import Runtime
from camelish.interpreter.mutations import DEFAULTDICT_GROWTH, ITEM_MUTATIONS, OPERATOR_MUTATIONS


def _unite_operands(runtime: Runtime, left: Any, right: Any) -> Any:
    if is_type(left) or is_type(right):
        return schemas.build_generic(runtime, typing.Union, (left, right))
    if isinstance(right, DefaultDict | OrderedDict) and get_kind(left) is dict:
        return right.__ror__(left)  # as for a subclass of the left operand's type
    return left | right


BINARY: dict[type, Operation] = {
    ast.Add: build_operation("+", operator.add),
    ast.Sub: build_operation("-", operator.sub),
    ast.Mult: build_operation("*", operator.mul),
    ast.Div: build_operation("/", operator.truediv),
    ast.FloorDiv: build_operation("//", operator.floordiv),
    ast.Mod: build_pure_operation("%", operator.mod),
    ast.Pow: build_operation("**", operator.pow),
    ast.LShift: build_operation("<<", operator.lshift),
    ast.RShift: build_operation(">>", operator.rshift),
    ast.BitOr: Operation("|", _unite_operands, takes_runtime=True),
    ast.BitAnd: build_operation("&", operator.and_),
    ast.BitXor: build_operation("^", operator.xor),
}
_IN_PLACE: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.iadd,
    ast.Sub: operator.isub,
    ast.Mult: operator.imul,
    ast.BitOr: operator.ior,
    ast.BitAnd: operator.iand,
    ast.BitXor: operator.ixor,
}
AUGMENTED: dict[type, Operation] = BINARY | {
    node: build_operation(f"{BINARY[node].name}=", function, OPERATOR_MUTATIONS[node])
    for node, function in _IN_PLACE.items()
}
UNARY: dict[type, Operation] = {
    ast.USub: build_operation("negate", operator.neg),
    ast.UAdd: build_operation("plus", operator.pos),
    ast.Invert: build_operation("~", operator.inv),
    ast.Not: build_operation("not", operator.not_),
}
COMPARISONS: dict[type, Operation] = {
    ast.Eq: build_operation("==", operator.eq),
    ast.NotEq: build_operation("!=", operator.ne),
    ast.Lt: build_operation("<", operator.lt),
    ast.LtE: build_operation("<=", operator.le),
    ast.Gt: build_operation(">", operator.gt),
    ast.GtE: build_operation(">=", operator.ge),
    ast.Is: build_operation("is", operator.is_),
    ast.IsNot: build_operation("is not", operator.is_not),
    ast.In: build_operation("in", lambda item, container: item in container),
    ast.NotIn: build_operation("not in", lambda item, container: item not in container),
}


def _get_item(runtime: Runtime, container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        _reject_slice_key(key)
        if isinstance(container, DefaultDict) and container.factory and key not in container:
            container[key] = container.factory()
        return container[key]
    is_enum = isinstance(container, type) and issubclass(container, Enum)
    if is_enum or isinstance(container, (str, bytes, range, list, tuple, regex.Match)):
        return container[key]
    if schemas.is_generic(container):
        return schemas.build_generic(runtime, container, export_value(runtime, key))
    raise TypeError(f"'{get_kind(container).__name__}' object is not subscriptable")


def _reject_slice_key(key: Any) -> None:
    if type(key) is slice:  # the write sets assume that a slice never adds a default to a defaultdict
        raise TypeError("a slice cannot be a key")


def _set_item(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, dict):
        _reject_slice_key(key)
    container[key] = value


def _build_slice(*bounds: Any) -> slice:
    if not all(bound is None or isinstance(bound, int) for bound in bounds):
        raise TypeError("slice indices must be integers or None")
    return slice(*bounds)


def _format_value(runtime: Runtime, value: Any, spec: Any = "", /) -> str:
    if not isinstance(spec, str):
        raise TypeError("a format spec must be a string")
    return format_guarded(runtime, export_printed(runtime, value), spec)


def export_printed(runtime: Runtime, value: Any) -> Any:
    """Return a copy of `value` to convert to text. An iterator in it is not read."""
    return value if type(value) in SCALARS else export_value(runtime, [value], is_printed=True)[0]


def _unpack_items(iterable: Any, count: int, star_index: int | None) -> list[Any]:
    """Return the values for `count` targets. The target at `star_index` takes a list."""
    items = []
    for item in iterable:
        items.append(item)
        if star_index is None and len(items) > count:
            raise ValueError(f"too many values to unpack (expected {count})")
    minimum = count if star_index is None else count - 1
    if len(items) < minimum:
        raise ValueError(f"not enough values to unpack (expected {minimum}, got {len(items)})")
    if star_index is not None:
        end = star_index + len(items) - minimum
        items[star_index:end] = [items[star_index:end]]
    return items


def _merge_mapping(target: dict[Any, Any], other: Any) -> None:
    if not isinstance(other, dict):
        raise TypeError("the value after ** must be a dict")
    target.update(other)


GET_ITEM = Operation("x[key]", _get_item, True, mutations=(DEFAULTDICT_GROWTH,))
SET_ITEM = Operation("x[key] = value", _set_item, mutations=ITEM_MUTATIONS)
DELETE_ITEM = Operation("del x[key]", operator.delitem, mutations=ITEM_MUTATIONS)
BUILD_SLICE = build_operation("slice", _build_slice)
FORMAT = Operation("format", _format_value, takes_runtime=True)
UNPACK = Operation("unpack", _unpack_items)
MERGE_MAPPING = Operation("**mapping", _merge_mapping, mutations=ITEM_MUTATIONS)
HAS_ITEMS = build_operation("len(x) > 0", lambda container: len(container) > 0)
