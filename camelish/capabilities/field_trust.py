"""Applies the paths in a tool's `trusted` option, such as `"owner.email"`, to a result's declarations."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from camelish.capabilities.declarations import Declaration, Key, UniformParts
from camelish.capabilities.records import get_record_fields, list_parts

KEYS = "keys()"
VALUES = "values()"

type _Path = tuple[str, ...]


@lru_cache(maxsize=256)
def parse_trusted_paths(trusted: bool | frozenset[str]) -> tuple[_Path, ...]:
    """Return the entries of `trusted` that are more than a field name, split into their segments."""
    names = () if isinstance(trusted, bool) else map(str, trusted)
    return tuple(tuple(name.split(".")) for name in names if "." in name or name in (KEYS, VALUES))


def apply_trusted_paths(value: Any, declaration: Declaration) -> Declaration:
    """Return `declaration` with a mark on each part of `value` that a trusted path of its record reaches."""
    parts = declaration.parts
    if parts and not (type(parts) is UniformParts and not parse_trusted_paths(parts.template.trusted)):
        marked = {
            key: apply_trusted_paths(item, parts[key]) for key, item in list_parts(value) if key in parts
        }
        declaration = declaration._replace(parts=marked)
    trusted = declaration.trusted
    for path in parse_trusted_paths(trusted):
        if isinstance(trusted, frozenset) and not _can_name_field(value, path):
            trusted -= {".".join(path)}
        declaration = _mark_path(value, declaration, path)
    return declaration if trusted is declaration.trusted else declaration._replace(trusted=trusted)


def _can_name_field(record: Any, path: _Path) -> bool:
    """Whether the entry for `path` also names one field of `record`, as "@odata.id" does.

    An entry that starts with an identifier never does, because an untrusted key could imitate it.
    """
    if path[0].isidentifier() or KEYS in path or VALUES in path:
        return False
    return not _match_segment(record, path)


def _mark_path(value: Any, declaration: Declaration, path: _Path) -> Declaration:
    if not path:
        return declaration._replace(is_trusted_field=True)
    parts = dict(declaration.parts or {})
    for key, item, remainder in _match_segment(value, path):
        part = parts.get(key, Declaration())
        part = part._replace(has_trusted_key=True) if remainder is None else _mark_path(item, part, remainder)
        if part != Declaration():
            parts[key] = part
    return declaration._replace(parts=parts or declaration.parts)


def _match_segment(value: Any, path: _Path) -> list[tuple[Key, Any, _Path | None]]:
    """Return the parts of `value` that `path` leads to, each with the rest of `path`, or None for its key."""
    segment, remainder, parts = path[0], path[1:], list_parts(value)
    if isinstance(value, Mapping):
        if path == (KEYS,):
            return [(position, item, None) for position, item in parts]
        entries = zip(value, parts, strict=True)
        return [(*part, remainder) for key, part in entries if segment in (VALUES, key)]
    if get_record_fields(value) is None:  # a path passes through a list
        return [(position, item, path) for position, item in parts]
    return [(name, item, remainder) for name, item in parts if name == segment]
