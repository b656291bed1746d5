"""Handle paragraphs with unambiguous markup in one regex scan, so that only the rest is parsed.

A segment is the text between blank lines that are followed by an unindented line. It is simple if it has
no indented code, fence or HTML block, and all its markup is in the few single-line forms of `_TOKEN`.
Every dialect reads such a segment as prose, unless it lies in a fence that an earlier segment opened.
So each run of simple segments is replaced by one placeholder line, and its edits apply if the parser
finds the placeholder active. The result equals that of parsing the whole text.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, field

from camelish.answer.rules import (
    TRAILING_PUNCTUATION,
    TRIGGER,
    TRIGGER_CHARACTERS,
    TRIGGER_CONTEXT,
    ActiveContentRules,
    Edit,
    get_image_prefix,
    wrap_in_code,
)

_ACTIVE_PLACEHOLDER = "ftp://x\n\n"
_INERT_PLACEHOLDER = "x\n\n"

_HOST = r"[a-z0-9]++(?:[-.][a-z0-9]++)*+"
_BLOCK_PREFIX = r"[>*+0-9.)-]*+(?:[ ]{1,3}+[>*+0-9.)-]++)*+[ ]{0,3}+"
_COMPLEX_LINE = rf"{_BLOCK_PREFIX}(?:[ \t<]|~~~)"
# Each alternative looks behind at the first character, which the leading class has consumed.
_TOKEN = re.compile(
    rf"""[hw\[!`\n{TRIGGER_CHARACTERS}] (?:
        (?<=[hw]) (?: (?<!\S.) | (?<=[("'*].)(?<!\S..) | (?<=\*\*.)(?<!\S...) )
        (?P<address> (?: (?<=h)ttps?:// | (?<=w)(?=ww\.[a-z0-9]) ) (?P<host>{_HOST})
            (?: [/?\#][\w./?\#=&%+~,:;@*'"()-]*+ | [.,;:!?)*'"]*+ ) ) (?!\S)
      | (?<=[\[!]) (?<![\]!].)
        (?P<link> (?: (?<=!)\[ | (?<=\[) ) (?!\^) (?P<label>[^\[\]`<\\|\r\n]*+) \]
            \( (?P<target> https?://(?P<target_host>{_HOST}) (?:[/?\#][\w./?\#=&%+~,:;@-]*+)? ) \) )
      | (?<=`) (?<!``) (?P<code> [^`|\r\n]++` (?!`) )
      | (?<=<) (?P<mail> [\w.+-]++@[\w.-]++> )
      | (?<=<) (?<![`>].) (?P<tag> /?[a-zA-Z][^<>`|\r\n]*+> (?!`) )
      | (?<=\n) (?={_COMPLEX_LINE}) | (?<=[`<\\]) | (?<=!)\[ | (?<=\[)\^ | {TRIGGER_CONTEXT}
    )""",
    re.VERBOSE | re.ASCII,
)
_COMPLEX_FIRST_LINE = re.compile(_COMPLEX_LINE)
_SEGMENT_SEPARATOR = re.compile(r"\n\r?\n(?=[^\s])")
_LAST_SEGMENT_SEPARATOR = re.compile(rf"(?s:.*){_SEGMENT_SEPARATOR.pattern}")
# These HTML blocks continue past blank lines, and a simple segment could end one.
_LONG_HTML_BLOCK = re.compile(
    r"^[ \t>*+0-9.)-]*+<(?:[!?]|pre|script|style|textarea)", re.IGNORECASE | re.MULTILINE
)


@dataclass
class ReducedText:
    """A text in which each run of simple segments is a placeholder."""

    chunks: list[str] = field(default_factory=list)
    length: int = 0
    starts: list[int] = field(default_factory=list)
    """The offset of each chunk in the reduced text."""
    origins: list[int | list[Edit]] = field(default_factory=list)
    """For each chunk, its offset in the original text, or the edits that a placeholder stands for."""

    @property
    def text(self) -> str:
        return "".join(self.chunks)

    def add_chunk(self, chunk: str, origin: int | list[Edit]) -> None:
        self.chunks.append(chunk)
        self.starts.append(self.length)
        self.origins.append(origin)
        self.length += len(chunk)

    def expand_edits(self, edits: list[Edit]) -> list[Edit]:
        """Translate `edits` of the reduced text to edits of the original."""
        expanded: list[Edit] = []
        for start, end, new in edits:
            index = bisect_right(self.starts, start) - 1
            origin = self.origins[index]
            if isinstance(origin, list):
                expanded += origin
            else:
                shift = origin - self.starts[index]
                expanded.append((start + shift, end + shift, new))
        return expanded


def reduce_text(text: str, rules: ActiveContentRules) -> ReducedText:
    reduced, position = ReducedText(), 0
    while position < len(text):
        rules.check_deadline()
        simple_end, complex_position, edits = _scan_simple_segments(text, position, rules)
        if simple_end > position:
            reduced.add_chunk(_ACTIVE_PLACEHOLDER if edits else _INERT_PLACEHOLDER, edits)
        separator = _SEGMENT_SEPARATOR.search(text, complex_position)
        position = separator.end() if separator else len(text)
        segment = text[simple_end:position]
        if "<" in segment and _LONG_HTML_BLOCK.search(segment):
            segment, position = text[simple_end:], len(text)
        reduced.add_chunk(segment, simple_end)
    return reduced


def _scan_simple_segments(text: str, start: int, rules: ActiveContentRules) -> tuple[int, int, list[Edit]]:
    """Return the end of the simple segments from `start`, an offset in the next segment, and their edits."""
    edits: list[Edit] = []
    if _COMPLEX_FIRST_LINE.match(text, start):
        return start, start, edits
    for token in _TOKEN.finditer(text, start):
        rules.check_deadline()
        kind = token.lastgroup
        if kind in ("code", "mail") or (kind and _TOKEN_HANDLERS[kind](token, rules, edits)):
            continue
        complex_position = token.end() if token[0] == "\n" else token.start()
        separator = _LAST_SEGMENT_SEPARATOR.match(text, start, complex_position + 1)
        end = separator.end() if separator else start
        return end, complex_position, [edit for edit in edits if edit[0] < end]
    return len(text), len(text), edits


# Each handler appends the edits for `token`, or returns False if only a parser can decide.


def _handle_address(token: re.Match[str], rules: ActiveContentRules, edits: list[Edit]) -> bool:
    address, host = token.group(0, "host")
    if not rules.allows_host(host if address[0] == "h" else f"w{host}"):
        edits.append(wrap_in_code(token.start(), address.rstrip(TRAILING_PUNCTUATION)))
        return True
    has_second_address = TRIGGER.search(token.string, token.end("host"), token.end())
    return not has_second_address or rules.find_active_offset(address) is None


def _handle_link(token: re.Match[str], rules: ActiveContentRules, edits: list[Edit]) -> bool:
    text, start = token.string, token.start()
    label_start, label_end = token.span("label")
    if TRIGGER.search(text, label_start, label_end):
        return False
    if text[start] == "!":
        edits.append((start, label_start, get_image_prefix(text, label_start)))
    elif rules.allows_host(token["target_host"]):
        return True
    edits += (label_end, label_end + 1, "] "), wrap_in_code(label_end + 2, token["target"])
    return True


def _handle_tag(token: re.Match[str], rules: ActiveContentRules, edits: list[Edit]) -> bool:
    tag = token[0]
    if rules.find_safe_tag_end(tag, 0):
        return "=" not in tag
    if "@" in tag or not rules.is_active_tag(tag, 0):
        return False
    edits.append(wrap_in_code(token.start(), tag))
    return True


_TOKEN_HANDLERS = {"address": _handle_address, "link": _handle_link, "tag": _handle_tag}
