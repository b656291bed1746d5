"""Validates settings, and resolves their paths against the directory of their file."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.support.validation import describe_validation_error
from camelish.project import resolve_path


def validate_settings[M: BaseModel](
    model: type[M], data: Any, file: Path | None, base_directory: Path, prefix: tuple[str, ...] = ()
) -> M:
    """Return `data` as a `model` with absolute paths, or raise a `CamelishError` that names the key.

    `prefix` is the key of the table that `data` came from in `file`.
    """
    try:
        settings = model.model_validate(data)
    except ValidationError as error:
        message, hint = describe_validation_error(error, model, prefix)
        raise CamelishError(f"{file}: {message}" if file else message, hint) from None
    resolved: M = _resolve_nested_paths(settings, data, base_directory, prefix)
    return resolved


def _resolve_nested_paths(value: Any, raw_value: Any, base_directory: Path, key: tuple[str, ...]) -> Any:
    """Resolve each `Path` in `value`. `raw_value` is its input, in which an empty path is still visible."""
    if isinstance(value, Path):
        return resolve_path("" if raw_value == "" else value, base_directory, ".".join(key))
    if isinstance(value, BaseModel):
        return value.model_copy(update=_resolve_nested_paths(dict(value), raw_value, base_directory, key))
    if isinstance(value, dict):
        raw_items = raw_value if isinstance(raw_value, dict) else {}
        return {
            name: _resolve_nested_paths(item, raw_items.get(name), base_directory, (*key, name))
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_resolve_nested_paths(item, None, base_directory, key) for item in value]
    return value
