"""Reads the fields of a record, whichever library defines its class."""

import dataclasses
import datetime as dt
from collections import deque
from collections.abc import Mapping, MappingView, Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

CALENDAR_DATE: type = type(dt.date.min.isocalendar())


def get_record_fields(value: Any) -> dict[str, Any] | None:
    """Return a new dict of the fields of a model, dataclass, namespace or named tuple, or else None."""
    if isinstance(value, BaseModel):
        extra = value.__pydantic_extra__
        return value.__dict__ | extra if extra else value.__dict__.copy()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    if not isinstance(value, tuple):
        return None
    names = ("year", "week", "weekday") if type(value) is CALENDAR_DATE else getattr(value, "_fields", None)
    return None if names is None else dict(zip(names, value, strict=True))


def list_parts(value: Any) -> list[tuple[str | int, Any]]:
    """Return a record's fields by name, or a sequence's items or a mapping's values by position."""
    if (fields := get_record_fields(value)) is not None:
        return list(fields.items())
    if isinstance(value, Mapping):
        return list(enumerate(value.values()))
    items: Any = value if isinstance(value, list | tuple | deque | MappingView) else ()
    return list(enumerate(items))


def list_record_fields(records: Sequence[Any]) -> list[dict[str, Any]] | None:
    """Return `get_record_fields` of each of `records`, which is not empty and has only one class."""
    first = records[0]
    if isinstance(first, BaseModel) and not any(map(attrgetter("__pydantic_extra__"), records)):
        return list(map(dict.copy, map(attrgetter("__dict__"), records)))
    fields = get_record_fields(first)
    if fields is None:
        return None
    if dataclasses.is_dataclass(first) and len(fields) > 1:  # with one name, `attrgetter` returns no tuple
        return [dict(zip(fields, row, strict=True)) for row in map(attrgetter(*fields), records)]
    return [get_record_fields(record) or {} for record in records]
