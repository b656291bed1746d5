"""In-memory snapshots of tool results, so that a replay is unaffected by later mutation.

Every run pays for `freeze_value`, and only a replayed run for `thaw_value`. So freezing copies only
a record's fields, in bulk for a list of flat records, and thawing builds the objects.
"""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple

from pydantic import BaseModel

from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.values import find_columns_with_other_types

IMMUTABLE_TYPES: frozenset[type] = frozenset(
    {str, int, float, bool, type(None), bytes, Decimal, date, datetime, time, timedelta}
)


class _FrozenRecords(NamedTuple):
    originals: list[Any]
    fields: list[dict[str, Any]]


class _FrozenRecord(NamedTuple):
    original: Any
    fields: dict[str, Any]


def _has_fields(value: Any) -> bool:
    if isinstance(value, BaseModel):
        return value.__pydantic_extra__ is None
    return is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, type)


def _freeze_rows(rows: list[dict[Any, Any]]) -> list[dict[Any, Any]]:
    if (columns := find_columns_with_other_types(rows, IMMUTABLE_TYPES)) is None:
        return list(map(freeze_value, rows))
    copies = list(map(dict.copy, rows))
    for key, column in columns.items():
        has_flat_lists = set(map(type, column)) == {list} and IMMUTABLE_TYPES.issuperset(
            map(type, chain.from_iterable(column))
        )
        for row, item in zip(copies, map(list.copy if has_flat_lists else freeze_value, column), strict=True):
            row[key] = item
    return copies


def freeze_value(value: Any) -> Any:
    """Return a private copy of `value`, to be read with `thaw_value`."""
    value_type = type(value)
    if value_type in IMMUTABLE_TYPES:
        return value
    if value_type is dict:
        if IMMUTABLE_TYPES.issuperset(map(type, value.values())):
            return value.copy()
        return {k: freeze_value(v) for k, v in value.items()}
    if value_type is list:
        item_types = set(map(type, value))
        if item_types <= IMMUTABLE_TYPES:
            return value.copy()
        if item_types == {dict}:
            return _freeze_rows(value)
        if len(item_types) == 1 and _has_fields(value[0]):
            return _FrozenRecords(
                _copy_record_templates(value), _freeze_rows([record.__dict__ for record in value])
            )
        return list(map(freeze_value, value))
    if _has_fields(value):
        return _FrozenRecord(_copy_record_templates([value])[0], freeze_value(value.__dict__))
    return _copy_deeply(value)


def _copy_record_templates(records: list[Any]) -> list[Any]:
    """Return records for `thaw_value` to fill. Private attributes are copied, as `label` may read them."""
    if not getattr(type(records[0]), "__private_attributes__", None):
        return records.copy()
    templates, memo = list(map(copy, records)), {id(PUBLIC): PUBLIC}
    for private in [template.__pydantic_private__ or {} for template in templates]:
        for name, item in private.items():
            if isinstance(item, list | dict | set) or _has_fields(item):
                private[name] = memo[id(item)] = _copy_deeply(item, memo)
    return templates


def _copy_deeply(value: Any, memo: dict[int, Any] | None = None) -> Any:
    if value is PUBLIC or isinstance(value, Enum | Label):
        return value
    try:
        return deepcopy(value, memo)
    except Exception:  # a handle, such as a socket, which a plan cannot inspect
        return dict(value) if isinstance(value, Mapping) else value


def thaw_value(frozen: Any) -> Any:
    """Return a new value equal to the one that was frozen."""
    value_type = type(frozen)
    if value_type is dict:
        return {k: thaw_value(v) for k, v in frozen.items()}
    if value_type is list:
        return list(map(thaw_value, frozen))
    if value_type is _FrozenRecords:
        return [thaw_value(_FrozenRecord(*pair)) for pair in zip(*frozen, strict=True)]
    if value_type is _FrozenRecord:
        record = copy(frozen.original)
        object.__setattr__(record, "__dict__", thaw_value(frozen.fields))
        return record
    return frozen if value_type in IMMUTABLE_TYPES else _copy_deeply(frozen)
