"""Reads and sets whether a message has been read: by its Maildir flag, or else by its status headers."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path

from camelish.capabilities.support.files import write_atomically

_EMPTY_LINE = re.compile(rb"\n(?=\r?\n)|\r(?=\r(?!\n))")
_LINE_END = re.compile(rb"\r\n|[\r\n]")
_STATUS = re.compile(rb"(?i)(?:\A|(?<=[\r\n]))Status:([^\r\n]*)(?:\r\n|[\r\n])?")
_MOZILLA_STATUS = re.compile(rb"(?i)(?:\A|[\r\n])X-Mozilla-Status: *([0-9a-f]{4})")
_MOZILLA_READ_BIT = 1


def has_seen_flag(file_name: str) -> bool:
    return "S" in file_name.partition(":2,")[2]


def has_read_status(raw: bytes) -> bool:
    """Whether the `Status` header of `raw`, or else Thunderbird's own, says that it has been read."""
    header_block = raw[: _find_header_end(raw)]
    if b"status:" not in header_block.lower():
        return False
    if status := _STATUS.search(header_block):
        return b"R" in status[1]
    mozilla_status = _MOZILLA_STATUS.search(header_block)
    return mozilla_status is not None and bool(int(mozilla_status[1], 16) & _MOZILLA_READ_BIT)


def set_seen_flag(path: Path, is_read: bool) -> Path:
    """Rename the Maildir file `path` to set or clear its flag, and return its new path."""
    unique_name, _, flags = path.name.partition(":2,")
    new_flags = sorted({*flags, "S"} if is_read else set(flags) - {"S"})
    directory = path.parent.with_name("cur")
    directory.mkdir(exist_ok=True)
    return path.rename(directory / f"{unique_name}:2,{''.join(new_flags)}")


def set_read_status(path: Path, is_read: bool) -> None:
    """Replace the `Status` header of the file `path`. No id or digest of the message covers that header."""
    raw = path.read_bytes()
    is_utf_16 = raw.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    if is_utf_16:
        raw = raw.decode("utf-16", "replace").encode()
    end = _find_header_end(raw)
    header_block = _STATUS.sub(b"", raw[:end])
    line_end = match[0] if (match := _LINE_END.search(raw)) else b"\n"
    if not header_block.endswith((b"\r", b"\n")):
        header_block += line_end
    raw = header_block + (b"Status: RO" if is_read else b"Status: O") + line_end + raw[end:]
    write_atomically(path, raw.decode().encode("utf-16") if is_utf_16 else raw)


def _find_header_end(raw: bytes) -> int:
    """Return the offset of the empty line that ends the headers of `raw`, or else its length."""
    match = _EMPTY_LINE.search(raw, len(raw) - len(raw.removeprefix(BOM_UTF8).lstrip()))
    return match.end() if match else len(raw)
