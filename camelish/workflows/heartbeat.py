"""A file whose modification time tells a monitor when a watcher last polled successfully."""

import os
from pathlib import Path

from camelish.capabilities.errors import CamelishError


class Heartbeat:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser().absolute()
        if os.path.isdir(self._path) or not os.path.isdir(self._path.parent):
            raise CamelishError(
                f"{self._path} cannot be the heartbeat file", "name a file in an existing directory"
            )

    def touch_file(self) -> str | None:
        """Create the file or set its modification time. Return the problem if that fails."""
        try:
            self._path.touch()
        except OSError as error:
            return f"cannot update the heartbeat file {self._path}: {error.strerror}"
        return None
