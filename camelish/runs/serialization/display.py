"""Values as plain JSON, for people and other programs. The conversion is lossy."""

from typing import Any


def to_plain_json(value: Any) -> Any:
    """Return `value` as JSON types, with lone surrogates escaped and unknown objects as their `repr`."""
    from pydantic_core import to_jsonable_python

    from camelish.capabilities.values import replace_instances

    escaped = replace_instances(value, str, lambda text: text.encode("utf-8", "backslashreplace").decode())
    return to_jsonable_python(escaped, bytes_mode="base64", inf_nan_mode="strings", fallback=repr)
