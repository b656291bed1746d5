"""Compute edits for the lines that `detect` found active. The caller checks the result again.

Addresses and tags go into code spans, the one form that no renderer turns into a link. Each span
stays on its line and holds no backtick or `|`, and stray backticks are escaped, so that every
renderer pairs them the same way.
"""

import re

from markdown_it.common.utils import normalizeReference

from camelish.answer.detect import Findings
from camelish.answer.rules import (
    TRAILING_PUNCTUATION,
    TRIGGER,
    ActiveContentRules,
    Edit,
    get_image_prefix,
    wrap_in_code,
)

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n)?")
_TOKEN = re.compile(
    r"""(?P<code>(?<!`)(?P<ticks>`{1,3})[^`|]+(?P=ticks)(?!`))
      | (?P<stray>`+)
      | (?P<open>!?\[)
      | (?P<close>\])
      | (?P<tag><(?:[^<>`|]*>|[^\s<>`|]*))
      | (?P<word>(?:[^\s`|<\[\]!\\]++|!(?!\[)|\\[^\s`|<]|(?<=\w)\[\w*\](?==))++)
      | \\.?""",
    re.VERBOSE | re.ASCII,
)
_TARGET = re.compile(r"\(\s*((?:[^\s()`|]|\([^\s()`|]*\))*+)")
_PLAIN_END = re.compile(r"""(?:\s+"[\w .,-]*")?\s*\)""")
_SHORTCUT = re.compile(r"([^\[\]]*)\](?![(\[])")
_BLOCK_PREFIX = re.compile(r"[\s>*+\d.)-]*")
_AUTOLINK = re.compile(r"<([a-z][a-z0-9+.-]+:[^\s<>]*)>", re.IGNORECASE)
_TAG_START = re.compile(r"</?[A-Za-z][\w-]*(?:$|[\s/>])|<[!?]")
_MARKUP_CHARACTERS = tuple("`\\[!]<|")
_BRACKET_OR_BACKTICK = re.compile(r"[`\[\]]")


def compute_edits(text: str, findings: Findings, rules: ActiveContentRules) -> list[Edit]:
    """Return the edits, in order, for the lines of `text` that `findings` lists."""
    edits = []
    rewriter = _LineRewriter(findings, rules)
    for line_index, match in enumerate(_LINE.finditer(text)):
        line, offset = match[1], match.start()
        if line_index not in findings.active_lines:
            rewriter.open_brackets.clear()
        elif _BRACKET_OR_BACKTICK.search(line) or TRIGGER.search(line):
            code_end = -1
            for start, end, new in rewriter.rewrite_line(line, line_index in findings.definition_lines):
                # Adjacent backticks would merge into one longer delimiter.
                if new[0] == "`" and (start == code_end or line[start - 1 : start] in ("`", "\\")):
                    new = f" {new}"
                if new[-1] == "`" and line[end : end + 1] == "`":
                    new = f"{new} "
                edits.append((offset + start, offset + end, new))
                code_end = end if new[-1] == "`" else -1
    return edits


class _LineRewriter:
    """Scans a line token by token. A method that returns an offset moves the scan to it."""

    def __init__(self, findings: Findings, rules: ActiveContentRules) -> None:
        self.open_brackets: list[bool] = []  # for each, whether it began an image
        self._references = findings.references
        self._rules = rules
        self._edits: list[Edit] = []
        self._content_start = 0

    def rewrite_line(self, line: str, is_definition: bool) -> list[Edit]:
        self._edits, position = [], 0
        self._content_start = len(line) - len(_BLOCK_PREFIX.sub("", line, count=1)) if "<" in line else 0
        while token := _TOKEN.search(line, position):
            self._rules.check_deadline()
            start, position = token.span()
            match token.lastgroup:
                case "word" if TRIGGER.search(token[0]):
                    self._rewrite_word(line, start, position)
                case "stray":
                    self._edits.append((start, position, "\\`" * (position - start)))
                case "open":
                    self._rewrite_opening_bracket(line, start, position)
                case "close":
                    position = self._rewrite_closing_bracket(line, start, is_definition)
                case "tag":
                    position = self._rewrite_tag(line, start, position)
        return self._edits

    def _rewrite_word(self, line: str, start: int, end: int) -> None:
        word = line[start:end]
        offset = self._rules.find_active_offset(word)
        if offset is not None:
            self._edits.append(wrap_in_code(start + offset, word[offset:].rstrip(TRAILING_PUNCTUATION)))
            return
        # An allowed address must end here for every renderer, unless it is a link's own text.
        touches_markup = line.startswith(_MARKUP_CHARACTERS, end) and self._rules.has_address(word)
        if touches_markup and not (line.startswith("](", end) or self._rules.find_safe_tag_end(line, end)):
            self._edits.append((end, end, " "))

    def _rewrite_opening_bracket(self, line: str, start: int, end: int) -> None:
        is_image = line[start] == "!"
        if is_image and (shortcut := _SHORTCUT.match(line, end)):
            is_image = normalizeReference(shortcut[1]) in self._references
        self.open_brackets.append(is_image)
        if is_image:
            space = " " if line[start - 1 : start] in ("!", "]") else ""
            self._edits.append((start, end, space + get_image_prefix(line, end)))

    def _rewrite_closing_bracket(self, line: str, start: int, is_definition: bool) -> int:
        is_image = bool(self.open_brackets) and self.open_brackets.pop()
        target = _TARGET.match(line, start + 1)
        if not target:
            if is_definition and line.startswith(":", start + 1):
                self._edits.append((start, start + 1, "]\\"))
            return start + 1
        is_allowed = (
            target[1] and _PLAIN_END.match(line, target.end()) and self._rules.allows_target(target[1])
        )
        if is_image or not is_allowed:
            self._edits.append((start, start + 1, "] "))
            if target[1]:
                self._edits.append(wrap_in_code(target.start(1), target[1]))
        return target.end()

    def _rewrite_tag(self, line: str, start: int, end: int) -> int:
        tag = line[start:end]
        if safe_end := self._rules.find_safe_tag_end(line, start):
            # A tag that starts a line starts a raw HTML block, where code spans have no effect.
            if start == self._content_start and "@" not in tag:
                self._edits.append(wrap_in_code(start, tag))
            return safe_end
        if link := _AUTOLINK.match(tag):
            if self._rules.allows_target(link[1]):
                return end
        elif not _TAG_START.match(tag) and not self._rules.is_active_tag(line, start):
            return start + 1
        self._edits.append(wrap_in_code(start, tag))
        return end
