"""Turns the host's containers into tracked ones. They get no labels: their reference's taint covers them."""

from collections import Counter, OrderedDict, deque
from collections.abc import Mapping, MappingView
from itertools import chain
from typing import Any

import regex
from pydantic import BaseModel

from camelish.capabilities.records import get_record_fields, list_record_fields
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import find_columns_with_other_types
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import (
    TRACKED_TYPES,
    VIEW_TYPES,
    TrackedCounter,
    TrackedDefaultDict,
    TrackedFrozenSet,
    TrackedOrderedDict,
    TrackedRecord,
    TrackedSet,
    TrackedTuple,
    build_dict,
    build_list,
    build_lists,
)
from camelish.interpreter.library.allowed import MEMBER_IDS
from camelish.interpreter.library.conversion import convert_atom, list_set_items
from camelish.interpreter.library.objects import (
    SCALARS,
    Callback,
    DefaultDict,
    Function,
    Method,
    Record,
    SkippedResult,
)
from camelish.interpreter.library.schemas import FieldOptions
from camelish.interpreter.library.sets import BaseSet

_MIN_TABLE_LENGTH = 4  # a shorter list is adopted faster item by item
_PLAN_TYPES = VIEW_TYPES | {Function, Method, SkippedResult, Tool, FieldOptions, slice}


def adopt_value(flow: Flow, value: Any, is_external: bool = False, depth: int = 0) -> Any:
    """Return `value` as a plan may hold it. One that `is_external`, from a tool, is reduced to data."""
    kind = type(value)
    if kind in SCALARS or kind is regex.Match:
        return value
    if depth > flow.limits.nesting:
        raise flow.build_limit_error("nesting")
    if kind is list:
        return build_list(flow.clock, _adopt_items(flow, value, is_external, depth))
    if kind is tuple:
        return TrackedTuple(_adopt_items(flow, value, is_external, depth))
    if isinstance(value, BaseModel):
        return _adopt_record(flow, kind, get_record_fields(value), is_external, depth)
    if not is_external:
        # A host method such as `OrderedDict.__or__` instantiates its operand's class, without `created`.
        if kind in TRACKED_TYPES and hasattr(value, "created"):
            return value
        if kind in _PLAN_TYPES or id(value) in MEMBER_IDS or isinstance(value, Tool):
            return value
        if kind is Callback:
            return value.function
        if kind is Record:
            return _adopt_record(flow, value.kind, value.fields, False, depth)
    if kind is not dict and (fields := get_record_fields(value)) is not None:
        return _adopt_record(flow, kind, fields, is_external, depth)
    return _adopt_collection(flow, value, is_external, depth)


def _adopt_items(flow: Flow, items: Any, is_external: bool, depth: int) -> Any:
    flow.charge_items(len(items))
    if SCALARS.issuperset(map(type, items)):
        return items
    if is_external and (table := _adopt_table(flow, list(items), depth + 1)):
        return table
    return [adopt_value(flow, item, is_external, depth + 1) for item in items]


def _adopt_table(flow: Flow, items: list[Any], depth: int) -> list[Any] | None:
    """Adopt a tool's `items` together, or return None unless they have the same class and shape."""
    if len(items) < _MIN_TABLE_LENGTH or len(set(map(type, items))) > 1 or depth > flow.limits.nesting:
        return None
    kind, clock = type(items[0]), flow.clock
    if kind is list:
        return _adopt_flat_lists(flow, items)
    if kind is dict:
        return _adopt_dicts(flow, items, depth)
    rows = None if issubclass(kind, tuple) else list_record_fields(items)
    if rows is None or (columns := find_columns_with_other_types(rows, SCALARS)) is None:
        return None
    flow.remaining_steps -= len(rows) * len(rows[0])
    _adopt_columns(flow, rows, columns, depth)
    return [TrackedRecord(kind, fields, clock) for fields in rows]


def _adopt_flat_lists(flow: Flow, lists: list[Any]) -> list[Any] | None:
    item_count = sum(map(len, lists))
    if item_count > flow.limits.items or not SCALARS.issuperset(map(type, chain.from_iterable(lists))):
        return None
    flow.charge_items(item_count)
    return build_lists(flow.clock, lists)


def _adopt_dicts(flow: Flow, dicts: list[Any], depth: int) -> list[Any] | None:
    entry_count = sum(map(len, dicts))
    if entry_count > flow.limits.items or not SCALARS.issuperset(map(type, chain.from_iterable(dicts))):
        return None
    if (columns := find_columns_with_other_types(dicts, SCALARS)) is None:
        return None
    flow.charge_items(entry_count)  # the keys
    flow.charge_items(entry_count)  # the values
    rows = [build_dict(flow.clock, entries) for entries in dicts]
    _adopt_columns(flow, rows, columns, depth)
    return rows


def _adopt_columns(flow: Flow, rows: list[Any], columns: dict[Any, list[Any]], depth: int) -> None:
    """Adopt the values in `columns`, and store each under its column's key in its dict in `rows`."""
    for key, column in columns.items():
        adopted = _adopt_table(flow, column, depth + 1)
        for row, item in zip(rows, adopted or column, strict=True):
            row[key] = item if adopted else adopt_value(flow, item, True, depth + 1)


def _adopt_record(flow: Flow, kind: type, fields: Any, is_external: bool, depth: int) -> Any:
    flow.remaining_steps -= len(fields)
    if not SCALARS.issuperset(map(type, fields.values())):
        for name, item in fields.items():
            if type(item) not in SCALARS:
                fields[name] = adopt_value(flow, item, is_external, depth + 1)
    if issubclass(kind, tuple):
        row = TrackedTuple(fields.values())
        row.kind, row.names = kind, tuple(fields)
        return row
    return TrackedRecord(kind, fields, flow.clock)


def _adopt_collection(flow: Flow, value: Any, is_external: bool, depth: int) -> Any:
    result: Any
    if isinstance(value, Mapping):
        keys, items = (
            _adopt_items(flow, part, is_external, depth) for part in (value.keys(), value.values())
        )
        return _build_mapping(flow, value, zip(keys, items, strict=True))
    if isinstance(value, tuple):
        return TrackedTuple(_adopt_items(flow, value, is_external, depth))
    if isinstance(value, (list, deque, MappingView)):
        return build_list(flow.clock, _adopt_items(flow, value, is_external, depth))
    if not isinstance(value, (set, frozenset, BaseSet)):
        return convert_atom(flow, value)
    is_frozen = value.kind is frozenset if isinstance(value, BaseSet) else isinstance(value, frozenset)
    items = value if isinstance(value, BaseSet) else list_set_items(value)
    result = (TrackedFrozenSet if is_frozen else TrackedSet)(_adopt_items(flow, items, is_external, depth))
    result.created = flow.clock
    return result


def _build_mapping(flow: Flow, original: Any, entries: Any) -> Any:
    result: Any
    if isinstance(original, DefaultDict):
        result = TrackedDefaultDict(entries)
        result.factory = original.factory
    elif isinstance(original, Counter):
        result = TrackedCounter(dict(entries))
    elif isinstance(original, OrderedDict):
        result = TrackedOrderedDict(entries)
    else:
        return build_dict(flow.clock, entries)
    result.created = flow.clock
    return result
