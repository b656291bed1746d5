"""The location of one message in a local mailbox."""

import os
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path
from typing import NamedTuple

from camelish.connectors.mail.identity import MessageIdentity, compute_digest
from camelish.connectors.mail.local.mbox import unquote_from_lines
from camelish.connectors.mail.local.read_state import has_read_status, has_seen_flag
from camelish.connectors.mail.parse import MAX_BYTES, StoredMessage, get_size_problem

_OVERSIZE_READ_BYTES = 2**16
_FINE_RESOLUTION_NS = 2 * 10**7  # the kernel updates file times once per clock tick
_COARSE_RESOLUTION_NS = 2 * 10**9  # FAT


class FileVersion(NamedTuple):
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


def get_file_version(path: Path | str) -> FileVersion:
    status = os.stat(path)
    return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_version_reliable(version: object, time_ns: int) -> bool:
    """Return False if a write after `time_ns` could leave the timestamps in `version` unchanged."""
    if not isinstance(version, FileVersion):
        return True
    resolution_ns = _FINE_RESOLUTION_NS if version.ctime_ns % 10**7 else _COARSE_RESOLUTION_NS
    return version.ctime_ns < time_ns - resolution_ns


class Entry(NamedTuple):
    location: str
    """A digest of the folder and the file name. It was the whole id in format 1."""
    folder: str
    path: str
    span: tuple[int, int] | None = None
    """The offset and length in an mbox file."""
    is_draft: bool = False

    @property
    def is_in_maildir(self) -> bool:
        return not self.span and os.path.basename(os.path.dirname(self.path)) in ("cur", "new")

    def load_message(self) -> StoredMessage:
        """Read the message, whose id is `location` and its fingerprint.

        Raise `FileNotFoundError` if the file no longer exists. Any other read error sets `problem`.
        """
        try:
            with open(self.path, "rb") as file:
                offset, size = self.span or (0, os.fstat(file.fileno()).st_size)
                file.seek(offset)
                raw = file.read(size if size <= MAX_BYTES else _OVERSIZE_READ_BYTES)
        except FileNotFoundError:
            raise
        except OSError as error:
            problem = f"its file cannot be read: {error.strerror}"
            return StoredMessage(self.location, self.folder, b"", problem=problem)
        if raw.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raw = raw.decode("utf-16", "replace").encode()
        raw = raw.removeprefix(BOM_UTF8).lstrip()
        if raw.startswith((b"From ", b">From ")) and not raw.startswith(b"From :"):
            raw = raw.partition(b"\n")[2]
        if self.span:
            raw = unquote_from_lines(raw)
        id = f"{self.location}-{MessageIdentity(raw).compute_fingerprint()}"
        is_read = has_seen_flag(os.path.basename(self.path)) if self.is_in_maildir else has_read_status(raw)
        return StoredMessage(id, self.folder, raw, self.is_draft, get_size_problem(size), not is_read)

    def get_version(self) -> object:
        """Return a value that changes when the message does. In an mbox file, `location` changes instead."""
        try:
            return self.span or get_file_version(self.path)
        except OSError:
            return object()


def create_file_entry(file: os.DirEntry[str] | Path, folder: str) -> Entry:
    unique_name, _, flags = file.name.partition(":2,")  # a Maildir stores flags in the file name
    return Entry(compute_digest(f"{folder}/{unique_name}"), folder, os.fspath(file), is_draft="D" in flags)


def split_id(id: str) -> tuple[str, str]:
    """Return the location and the fingerprint in `id`. The fingerprint of a format 1 id is empty."""
    location, _, fingerprint = id.partition("-")
    return location, fingerprint
