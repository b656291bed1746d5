"""Reads and writes the user's files, with errors that name the path and the cause."""

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from camelish.capabilities.errors import CamelishError

BACKSLASH_HINT = "in double quotes a backslash starts an escape: write paths with / or in 'single quotes'"


def read_text(path: Path, error_type: type[CamelishError] = CamelishError) -> str:
    """Return the UTF-8 text of `path` without a byte-order mark, or raise `error_type`."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise error_type(f"{path} is not UTF-8 text", "save it again with the encoding UTF-8") from None
    except OSError as error:
        raise error_type(f"cannot read {path}: {error.strerror}") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Return the top-level table of the TOML file at `path`, or raise `CamelishError`."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = text.rstrip().split("\n")[: error.lineno][-1]
        raise CamelishError(f"{path} is not valid TOML: {error}", _get_toml_hint(line)) from None


def _get_toml_hint(line: str) -> str:
    if "\\" in line:
        return BACKSLASH_HINT
    if re.search("[“”‘’]", line):
        return "use straight quotes rather than curly ones"
    if "\u00a0" in line:
        return "the line has a no-break space: type an ordinary one"
    if line.startswith("```"):
        return "remove the Markdown fence"
    return 'a setting looks like: key = "text"'


def open_owner_only(path: str, flags: int) -> int:
    """An `opener` for `open` that creates the file with mode 0600."""
    return os.open(path, flags, 0o600)


def write_atomically(path: Path, content: str | bytes, *, owner_only: bool = False) -> None:
    """Replace `path` with `content` (UTF-8 if it is text), or raise `OSError` and leave `path` unchanged.

    A reader sees the old file or the new one, never a part. An existing file keeps its permissions,
    unless `owner_only` is true.
    """
    import shutil  # it imports every compression library, and each command reads a file

    temporary_path = path.with_name(f".{os.urandom(16).hex()}.tmp")
    try:
        with open(temporary_path, "xb", opener=open_owner_only if owner_only else None) as file:
            if not owner_only:
                with suppress(FileNotFoundError):
                    shutil.copymode(path, temporary_path)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
