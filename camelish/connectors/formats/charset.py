"""Decode bytes in their declared charset, or in a detected one if none is declared."""

import codecs
import re
from functools import lru_cache

import webencodings

from camelish.connectors.formats.result import ExtractedText

# Python codecs that are not charsets, and labels that say nothing about bytes above 127.
_IGNORED_CODECS = (
    "unicode-escape",
    "raw-unicode-escape",
    "idna",
    "punycode",
    "charmap",
    "undefined",
    "ascii",
)
_DETECTION_MARGIN = 1.5  # a detected charset is reliable if it scores this many times higher than the next


def decode_text(data: bytes, charset: str | None) -> ExtractedText:
    """Decode `data`. Set `problem` if it is invalid in `charset`, or if its charset is uncertain."""
    encoding = _find_encoding((charset or "").strip().lower())
    if encoding is None:
        return _decode_undeclared(data)
    try:
        text, encoding = webencodings.decode(data, encoding, "strict")  # a byte order mark overrides it
    except UnicodeError:
        text = webencodings.decode(data, encoding)[0]
        return ExtractedText(
            _replace_surrogates(text), problem="some bytes are invalid in its declared charset"
        )
    if encoding.name == "utf-7":
        return ExtractedText(_replace_surrogates(text))
    if not encoding.name.startswith("utf") and not data.isascii() and is_utf8(data):
        return ExtractedText(text, problem="it may be UTF-8, although it declares another charset")
    return ExtractedText(text)


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def find_markup_charset(data: bytes, *, is_html: bool) -> str | None:
    """Return the charset in the XML declaration or the HTML `meta` element of `data`."""
    if not re.search(rb"(?i)charset|encoding", data):
        return None  # importing bs4 takes longer than reading a mail
    from bs4.dammit import EncodingDetector

    charset = EncodingDetector.find_declared_encoding(data, is_html=is_html)
    # The declaration was just read as ASCII, so the data is not UTF-16.
    return None if charset and charset.startswith(("utf-16", "unicode")) else charset


@lru_cache(maxsize=256)
def _find_encoding(label: str) -> webencodings.Encoding | None:
    """Return the encoding that browsers use for `label`, or else Python's codec of that name."""
    try:
        codec = codecs.lookup(label)
    except LookupError, ValueError:
        codec = None
    if codec and codec.name in _IGNORED_CODECS:
        return None
    encoding = webencodings.lookup("gb18030" if codec and codec.name in ("gbk", "gb2312") else label)
    if encoding and encoding.name != "replacement":
        return encoding
    if codec is None or codec.name.endswith(("base64", "hex", "bz2", "zlib", "uu", "quopri", "rot-13")):
        return None
    return webencodings.Encoding(codec.name, codec)


def _decode_undeclared(data: bytes) -> ExtractedText:
    if data.isascii() and b"\x1b" not in data and b"\0" not in data:  # not ISO-2022 or UTF-16
        return ExtractedText(data.decode("ascii"))
    import chardet

    candidates = chardet.detect_all(
        data,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data),
        prefer_superset=True,
        compat_names=False,
    )
    threshold = candidates[0]["confidence"] / _DETECTION_MARGIN
    charsets = [found["encoding"] for found in candidates if found["confidence"] >= threshold]
    charset = "cp1252" if "cp1252" in charsets else charsets[0]  # the web's default breaks a tie
    if charset is None:
        return ExtractedText(data.decode(errors="replace"), problem="it contains binary data")
    text = data.decode(charset, "replace").removeprefix("\ufeff")
    is_invalid = "\ufffd" in text and "\ufffd".encode() not in data
    alternatives = (data.decode(other, "replace") for other in charsets if other and other != charset)
    if is_invalid or any(alternative != text for alternative in alternatives):
        return ExtractedText(text, problem=f"its charset is not declared, and {charset} is a guess")
    return ExtractedText(text)


def _replace_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()
