"""Locates a project's settings file and its store. Unlike `config`, it does not import pydantic."""

import os
import re
from pathlib import Path, PureWindowsPath

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.support.files import BACKSLASH_HINT, read_toml

FILE_NAME = "camelish.toml"


def get_data_directory() -> Path:
    """Return the directory of the store that is used outside a project."""
    import platformdirs

    return platformdirs.user_data_path("camelish", appauthor=False)


def find_settings_file(path: str | os.PathLike[str] | None) -> Path | None:
    """Return the absolute path of the file at or in `path`, else of the working directory's file, if any."""
    # `exists` is false for a link that cannot be followed, and a run would go on without its policy.
    file = Path(path).expanduser() if path else Path(FILE_NAME) if os.path.lexists(FILE_NAME) else None
    if file and file.is_dir():
        file /= FILE_NAME
    return file.absolute() if file else None


def get_default_store_path(settings_file: Path | None) -> Path:
    # A project gets a store of its own, so that its retention period never purges another's runs.
    return (settings_file.parent / ".camelish" if settings_file else get_data_directory()) / "runs.db"


def find_used_store(settings_file: Path) -> Path | None:
    """Return the SQLite store of `settings_file`, if it was written after that file last changed.

    A command has then validated these settings, so one that needs only the store can omit that step.
    """
    location = read_toml(settings_file).get("store")
    if location is None:
        path = get_default_store_path(settings_file)
    elif isinstance(location, str) and "://" not in location:
        path = resolve_path(location, settings_file.parent, "store")
    else:
        return None
    write_times = [os.path.getmtime(file) for file in (path, f"{path}-wal") if os.path.isfile(file)]
    return path if max(write_times, default=0) > settings_file.stat().st_ctime else None


def resolve_path(path: str | Path, base_directory: Path, key: str) -> Path:
    """Return `path`, the value of the setting `key`, made absolute against `base_directory`."""
    text = str(path).strip()
    if not text:
        raise CamelishError(f"the path in `{key}` is empty", "give a path, or remove the key")
    if re.search(r"[\x00-\x1f]", text):
        raise CamelishError(f"the path in `{key}` holds a control character", BACKSLASH_HINT)
    if os.name != "nt" and "\\" in text:
        if PureWindowsPath(text).drive:
            raise CamelishError(f"`{key}` is a path on a Windows drive", "give a path on this machine")
        text = text.replace("\\", "/")
    return base_directory / Path(text).expanduser()
