"""Renders an item of `show` or an option of `ask_user` as one line. No model writes any of this text."""

import json
from collections.abc import Mapping
from enum import Enum
from typing import Any

from camelish.capabilities.records import get_record_fields
from camelish.capabilities.text import escape_invisible_characters

_MAX_TEXT_LENGTH = 200
_MAX_ITEM_COUNT = 10


def format_item(value: Any, is_abridged: bool) -> str:
    """Return the exported `value` as one line. Each text is quoted, so it cannot forge a field or a line.

    A record's empty fields are omitted. If `is_abridged`, long texts and collections end in `…`.
    """
    if (fields := get_record_fields(value)) is not None:
        return _format_fields(fields, is_abridged)
    return _format_value(value, is_abridged)


def _format_fields(fields: dict[str, Any], is_abridged: bool) -> str:
    return ", ".join(
        f"{name if name.isidentifier() else _quote_text(name, is_abridged)}: "
        f"{_format_value(field, is_abridged)}"
        for name, field in fields.items()
        if field is not False and field not in (None, "", [], {})
    )


def _format_value(value: Any, is_abridged: bool) -> str:
    if isinstance(value, Enum):
        return _format_value(value.value, is_abridged)
    if isinstance(value, int | float | None):
        return str(value)
    if (fields := get_record_fields(value)) is not None:
        return f"({_format_fields(fields, is_abridged)})"
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        return _quote_text(str(value), is_abridged)
    items = list(value)[: _MAX_ITEM_COUNT if is_abridged else None]
    parts = [_format_value(item, is_abridged) for item in items]
    if isinstance(value, Mapping):
        parts = [
            f"{part}: {_format_value(value[key], is_abridged)}"
            for part, key in zip(parts, items, strict=True)
        ]
    text = ", ".join(parts if len(items) == len(value) else [*parts, "…"])
    return f"{{{text}}}" if isinstance(value, Mapping) else f"[{text}]"


def _quote_text(text: str, is_abridged: bool) -> str:
    is_truncated = is_abridged and len(text) > _MAX_TEXT_LENGTH
    quoted = json.dumps(text[:_MAX_TEXT_LENGTH] if is_truncated else text, ensure_ascii=False)
    # A backtick could open or close a Markdown code span around other text.
    return escape_invisible_characters(quoted).replace("`", "\\u0060") + ("…" if is_truncated else "")
