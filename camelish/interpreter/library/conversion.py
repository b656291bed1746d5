"""Copies a plan's values for the host, and reduces the host's objects to data."""

import datetime as dt
import types
from collections import Counter, OrderedDict
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from pathlib import PurePath
from typing import Any, get_origin
from uuid import UUID

import regex
from pydantic import AnyUrl, BaseModel

from camelish.capabilities.records import CALENDAR_DATE
from camelish.capabilities.support.threads import call_constructor
from camelish.interpreter.library.objects import (
    SCALARS,
    Callback,
    DefaultDict,
    Opaque,
    Record,
    Row,
    reject_skipped,
)
from camelish.interpreter.library.sets import BaseSet, DictView, format_set
from camelish.interpreter.limits import ITEM_BYTES, Meter

_DATA = (Decimal, Enum, range, dt.date, dt.time, dt.timedelta)
_IMMUTABLE = (*_DATA, dt.tzinfo, BaseException, regex.Match, regex.Pattern, types.EllipsisType, Opaque)
_AS_TEXT = (UUID, PurePath, AnyUrl, IPv4Address, IPv6Address)
_CONTAINERS = (list, tuple, dict, BaseSet, DictView, Record)
_ONLY_TEXT = frozenset({str})


def is_type(value: Any) -> bool:
    return isinstance(value, type) or get_origin(value) is not None


def convert_atom(meter: Meter, value: Any) -> Any:
    """Return a host object that is no container as a plan may hold it, or else an `Opaque`."""
    if isinstance(value, Decimal) and max(abs(value.adjusted()), len(str(value))) > meter.limits.digits:
        raise meter.build_limit_error("digits")
    if isinstance(value, _IMMUTABLE) or is_type(value):
        return value
    if isinstance(value, str):
        return "".join([value, ""])  # an exact str, whatever the subclass overrides
    for base in (int, float):
        if isinstance(value, base):
            return base(value)
    return str(value) if isinstance(value, _AS_TEXT) else Opaque(type(value).__name__)


def export_value(meter: Meter, raw: Any, *, is_outgoing: bool = False, is_printed: bool = False) -> Any:
    """Return a deep copy of `raw` in the host's own types. An iterator is read into a list.

    A value that `is_outgoing`, to a tool or a model, must be data, and its records are validated again.
    One that `is_printed` must fit in a string.
    """
    if type(raw) in SCALARS:
        return raw
    if isinstance(raw, Iterator):
        raw = list(raw)
    copy, size = _Exporter(meter, is_outgoing).copy_value(raw, 0)
    if size > meter.limits.memory // 4:
        raise meter.build_limit_error("memory")
    if is_printed:
        meter.check_text_length(size)
    return copy


class _InsertionOrder:
    """Makes a host set iterate in a fixed order, whatever the process's hash seed is."""

    order: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)

    def __repr__(self) -> str:
        return format_set(set if isinstance(self, set) else frozenset, self.order)


_ORDERED_SETS: dict[type, type] = {
    kind: type(kind.__name__, (_InsertionOrder, kind), {}) for kind in (set, frozenset)
}


def list_set_items(items: Any) -> list[Any]:
    """Return the items of a host set in an order that is the same in every process."""
    return list(items) if isinstance(items, _InsertionOrder) else sorted(items, key=repr)


class _PrintedDefaultDict(dict[Any, Any]):
    """Has the `repr` of a `defaultdict`, but no factory that the host could call."""

    factory: Any

    def __repr__(self) -> str:
        return f"defaultdict({self.factory!r}, {super().__repr__()})"


class _Exporter:
    """Copies each container once, but counts its size at each reference to it, as printing it would."""

    def __init__(self, meter: Meter, is_outgoing: bool) -> None:
        self.meter = meter
        self.is_outgoing = is_outgoing
        self.copies: dict[int, tuple[Any, int]] = {}

    def copy_value(self, raw: Any, depth: int) -> tuple[Any, int]:
        """Return the copy of `raw` and an estimate of its printed length."""
        kind = type(raw)
        if kind in SCALARS:
            return raw, len(raw) if kind in (str, bytes) else raw.bit_length() // 3 if kind is int else 0
        if not isinstance(raw, _CONTAINERS):
            return self.copy_atom(raw)
        if depth > self.meter.limits.nesting:
            raise self.meter.build_limit_error("nesting")
        if id(raw) not in self.copies:
            self.copies[id(raw)] = self.copy_container(raw, depth + 1)
        return self.copies[id(raw)]

    def copy_atom(self, raw: Any) -> tuple[Any, int]:
        reject_skipped(raw)
        if self.is_outgoing and not isinstance(raw, _DATA):
            raise TypeError("only data can be passed on, not a function, a type or an iterator")
        if isinstance(raw, _IMMUTABLE) or is_type(raw):
            self.meter.charge_text(size := len(repr(raw)))  # an error can contain others, many times over
            return raw, size
        if type(raw) is Callback:
            return raw, 10
        return Opaque("iterator" if isinstance(raw, Iterator) else "function", raw), 10

    def copy_items(self, items: Any, depth: int) -> tuple[list[Any], int]:
        copies = list(items)
        self.meter.charge_steps(len(copies))
        size = 8 * len(copies)
        if _ONLY_TEXT.issuperset(map(type, copies)):
            return copies, size + sum(map(len, copies))
        for index, item in enumerate(copies):
            copies[index], item_size = self.copy_value(item, depth)
            size += item_size
            if self.is_outgoing and type(item) not in SCALARS:
                size += ITEM_BYTES  # validation copies it at each reference
        return copies, size

    def copy_container(self, raw: Any, depth: int) -> tuple[Any, int]:
        if isinstance(raw, DictView):
            source, size = self.copy_value(raw.source, depth)
            view = getattr(source, raw.method_name)()
            return list(view) if self.is_outgoing else view, size
        if isinstance(raw, (dict, Record)):
            entries = raw.fields if isinstance(raw, Record) else raw
            keys, key_size = self.copy_items(entries, depth)
            values, value_size = self.copy_items(entries.values(), depth)
            return self.build_mapping(raw, dict(zip(keys, values, strict=True))), key_size + value_size
        items, size = self.copy_items(raw, depth)
        return _build_collection(raw, items), size

    def build_mapping(self, raw: Any, entries: dict[Any, Any]) -> Any:
        if isinstance(raw, Record):
            if self.is_outgoing and issubclass(raw.kind, BaseModel):
                return call_constructor(raw.kind, raw.kind.model_validate, entries, by_name=True)
            return raw.build_instance(entries)
        if isinstance(raw, DefaultDict) and not self.is_outgoing:
            printed = _PrintedDefaultDict(entries)
            printed.factory = raw.factory and self.copy_atom(raw.factory.function)[0]
            return printed
        return next((kind(entries) for kind in (Counter, OrderedDict) if isinstance(raw, kind)), entries)


def _build_collection(raw: Any, items: list[Any]) -> Any:
    if isinstance(raw, list):
        return items
    if isinstance(raw, BaseSet):
        copy = _ORDERED_SETS[raw.kind](items)
        copy.order = items
        return copy
    kind: Any = raw.kind if isinstance(raw, Row) else tuple
    if kind is CALENDAR_DATE:
        return dt.date.fromisocalendar(*items).isocalendar()
    return tuple(items) if kind is tuple else kind(*items)
