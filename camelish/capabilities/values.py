"""Traverses and converts nested values: collections, mappings, pydantic models and dataclasses."""

from collections import deque
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from itertools import chain
from operator import is_, itemgetter
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from typing_extensions import sentinel

from camelish.capabilities.hints import FROZENDICT

_COLLECTIONS = (list, tuple, set, frozenset, deque)
_MAX_EXPONENT = 5000  # so that no sum of amounts overflows


def _get_record_fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of a pydantic model or a dataclass, or None for any other value."""
    if isinstance(value, BaseModel):
        return dict(iter(value))
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return None


def collect_leaves(value: Any, keys: bool = False) -> list[Any]:
    """Return the scalars in `value`, with mapping keys if `keys` is true. A sentinel becomes None."""
    if type(value) is str or value is None:
        return [value]
    if isinstance(value, _COLLECTIONS):
        return [leaf for item in value for leaf in collect_leaves(item, keys)]
    if isinstance(value, Mapping):
        return collect_leaves([*value, *value.values()] if keys else [*value.values()], keys)
    if (record_fields := _get_record_fields(value)) is not None:
        return collect_leaves([*record_fields.values()], keys)
    return [value.value if isinstance(value, Enum) else None if type(value) is sentinel else value]


def find_columns_with_other_types(
    rows: list[dict[Any, Any]], kinds: frozenset[type]
) -> dict[Any, list[Any]] | None:
    """Return the columns that have all the values in `rows` with a type outside `kinds`.

    Return None if the rows differ in length, or in where they have such a value.
    """
    if len(set(map(len, rows))) > 1:
        return None
    types = list(map(type, chain.from_iterable(map(dict.values, rows))))
    columns: dict[Any, list[Any]] = {}
    for position, key in enumerate(rows[0]):
        column_types = types[position :: len(rows[0])]
        is_uniform = column_types.count(column_types[0]) == len(rows)  # faster than a set look-up for each
        if kinds.issuperset(column_types[:1] if is_uniform else column_types):
            continue
        try:
            column = columns[key] = list(map(itemgetter(key), rows))
        except KeyError:
            return None
        if list(map(type, column)) != column_types:
            return None
    return columns


def to_text(leaf: Any) -> str:
    """Return the text that a tool would read from `leaf`, revealing a secret and decoding bytes."""
    if type(leaf) is str:
        return leaf
    if isinstance(leaf, (Secret, SecretStr, SecretBytes)):
        leaf = leaf.get_secret_value()
    return leaf.decode(errors="replace") if isinstance(leaf, (bytes, bytearray)) else str(leaf)


def collect_texts(value: Any) -> list[str]:
    """Return each leaf and mapping key of `value` as text, omitting None and empty strings."""
    if type(value) is str:
        return [value] if value else []
    return [to_text(leaf) for leaf in collect_leaves(value, keys=True) if leaf not in (None, "")]


def collect_strings(value: Any) -> list[str]:
    """Return the `str` leaves of `value` in order. Mapping keys and other leaves are omitted."""
    return [leaf for leaf in collect_leaves(value) if isinstance(leaf, str)]


def to_decimal(value: Any) -> Decimal:
    """Parse `str(value)` as a decimal, or raise `ArithmeticError` if it is not a finite number."""
    number = Decimal(str(value))
    if not number.is_finite() or number.adjusted() > _MAX_EXPONENT:
        raise ArithmeticError
    return number


def replace_instances(value: Any, kind: Any, transform: Callable[[Any], Any]) -> Any:
    """Return `value` with `transform` applied to each instance of `kind`. Unchanged parts are not copied."""
    if isinstance(value, kind):
        replacement = transform(value)
        return value if replacement == value else replacement
    record_fields = _get_record_fields(value)
    if isinstance(value, Mapping):
        old = [*value, *value.values()]
    elif record_fields is not None or isinstance(value, _COLLECTIONS):
        old = [*(value if record_fields is None else record_fields.values())]
    else:
        return value
    new = [replace_instances(item, kind, transform) for item in old]
    if all(map(is_, old, new, strict=False)):
        return value
    if isinstance(value, Mapping):
        pairs = zip(new, new[len(value) :], strict=False)
        return FROZENDICT(pairs) if isinstance(value, FROZENDICT) else dict(pairs)
    if record_fields is None:
        return getattr(type(value), "_make", type(value))(new)
    update = {
        name: item for name, item in zip(record_fields, new, strict=True) if item is not record_fields[name]
    }
    if isinstance(value, BaseModel):
        return value.model_copy(update=update)
    record = copy(value)
    for name, item in update.items():
        object.__setattr__(record, name, item)  # it may be frozen
    return record
