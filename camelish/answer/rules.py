"""The definition of active content: images, HTML that loads or runs, and links to disallowed hosts.

Renderers disagree on where a bare address ends and on what a tag is, so these patterns list what is
known to be safe and count the rest as active. None looks past the next space or `<`, which keeps a
hostile text linear.
"""

import re
from collections.abc import Callable
from functools import cache
from html import unescape
from math import inf
from time import perf_counter

from camelish.capabilities.text import find_links

AllowsHost = Callable[[str], bool]
Edit = tuple[int, int, str]
"""The start and end offsets of a range of text, and its replacement."""

_MAIL = r"[\w.+'=-]++@[\w.-]++"
# Names without a scheme count only with a path or a query, so that `report.md` stays as it is.
_TOP_LEVEL_DOMAIN_AND_PATH = r"[^\W\d_]{2,24}+(?::\d{1,5})?[/?][\w?#%]"
_SCHEMELESS = rf"\.{_TOP_LEVEL_DOMAIN_AND_PATH}"

TRAILING_PUNCTUATION = ".,;:!?)}*_~'\""
# A pattern that starts with one character class is searched several times faster than an alternation.
TRIGGER_CHARACTERS = r"<\]/.:&\\"
TRIGGER_CONTEXT = rf"""(?u:
      (?<=\.) (?: (?<=(?i:www)\.) | {_TOP_LEVEL_DOMAIN_AND_PATH} )
    | (?<=/) / | (?<=<) (?!{_MAIL}>)\S | (?<=\]) [(:] | (?<=&) \#?\w+; | (?<=\\) [.:/]
    | (?<=:) (?=\S) (?: (?<=(?i:mailto):) | (?<=(?i:xmpp):) ) )"""
TRIGGER = re.compile(f"[{TRIGGER_CHARACTERS}]{TRIGGER_CONTEXT}", re.VERBOSE)
"""Matches any text that could hold active content."""

split_words = re.compile(r"\S+", re.ASCII).findall
"""Splits at ASCII spaces only, since GitHub lets an address run on past any other."""

_ADDRESS = re.compile(
    rf"""(?P<web>(?:https?://|(?<![a-z0-9:/])//(?=[^\s/]+\.[^\s.]|localhost)))
       | (?<![a-z0-9/])(?P<www>)(?=www\.(?:[\w%&-]|[^\x00-\x7f]))
       | (?:ftp|(?<![a-z0-9])[a-z][a-z0-9+]{{0,30}}(?<!http)(?<!https))://(?=\S)
       | (?:mailto|xmpp):(?=\S)
       | (?<![\w.@/-])(?=(?P<site>[\w.-]{{1,253}}{_SCHEMELESS}))""",
    re.IGNORECASE | re.VERBOSE,
)
_LABEL = r"[a-z0-9]+(?:-+[a-z0-9]+)*"
_PLAIN_HOST = re.compile(
    rf"({_LABEL}(?:\.{_LABEL})*)(?::\d{{1,5}})?(?:[/?#]|[.,;:!?)}}\]*_>'\"]*(?:$|<))",
    re.IGNORECASE | re.ASCII,
)
_NO_HOST = re.compile(r"#?[\w-]*")
_CODE_SPAN_OR_ESCAPED_BACKTICK = re.compile(r"\\`|`(?<!``)[^`\r\n]++`(?!`)")
_STRUCTURE = re.compile(r"\][(:]|\||\\(?!`)")
_BARE_MAIL = re.compile(rf"[(<]?{_MAIL}[>).,;:]*")

# Elements that load or run something, or that change how a browser reads what follows them.
_ACTIVE_ELEMENTS = (
    "applet|audio|base|bgsound|button|embed|form|frame|frameset|iframe|image|img|input|isindex|link|math|meta|"
    "noembed|noframes|noscript|object|picture|plaintext|portal|script|select|source|style|svg|template|"
    "textarea|title|track|video|xmp"
)
_VALUE = r"[\w .,%#-]*"
_ATTRIBUTE = (
    r"(?:align|class|colspan|lang|rowspan|start|title|width)"
    rf"""=(?:"{_VALUE}"|'{_VALUE}'|\w+)|[\w-]++(?![\s]*=)"""
)
_SAFE_TAG = re.compile(
    rf"""<{_MAIL}>
       | <!--[\w ,.-]*>
       | </?(?!(?:{_ACTIVE_ELEMENTS})[ />])[a-z][a-z0-9-]*(?:[ ]+(?:{_ATTRIBUTE}))*+[ ]*/?>
       | <a[ ]+href=(?P<quote>["'])(?P<href>[^\s"'<>`\\|\[\]]*)(?P=quote)[ ]*>""",
    re.IGNORECASE | re.VERBOSE,
)
_ACTIVE_TAG = re.compile(
    rf"""<[!?]
       | </?(?:{_ACTIVE_ELEMENTS})(?![\w@.+-])
       | <[a-z][a-z0-9-]*[\s/][^<>=]*=(?=[^<>]*>|\s*["'])
       | <[^\s<>@]+@[^\s<>]+>""",
    re.IGNORECASE | re.VERBOSE,
)


class ActiveContentRules:
    """The rules, for one set of allowed hosts. `deadline` is a value of `time.perf_counter`."""

    def __init__(self, allows_host: AllowsHost, deadline: float = inf) -> None:
        self.allows_host = cache(allows_host)
        self._deadline = deadline

    def check_deadline(self) -> None:
        """Raise `TimeoutError` if the deadline has passed."""
        if perf_counter() > self._deadline:
            raise TimeoutError

    def allows_target(self, target: str) -> bool:
        """Return whether a link may point to `target`: an allowed web host, or a plain word or fragment."""
        if _NO_HOST.fullmatch(target):
            return True
        start = _ADDRESS.match(target)
        return bool(start and start["web"] and self._is_allowed_host_at(target, start.end(), whole=True))

    def find_active_offset(self, word: str) -> int | None:
        """Return where the first address in `word` starts, if any address in it is active."""
        self.check_deadline()
        if not TRIGGER.search(word) or _BARE_MAIL.fullmatch(word):
            return None
        found = self._find_first_active(word)
        if "&" in word[:found] or "\\" in word[:found]:
            # Some renderers look for addresses after they have undone escapes and entities.
            plain = unescape(re.sub(r"\\(?=\W)", "", word))
            if any(self._find_first_active(part) is not None for part in split_words(plain)):
                return 0
        return found

    def has_active_address(self, prose: str) -> bool:
        """Return whether `prose`, which is not markup, holds an active address."""
        if not TRIGGER.search(prose):
            return False
        return any(
            self.find_active_offset(word) is not None for word in filter(TRIGGER.search, split_words(prose))
        )

    def is_trivially_inert(self, text: str) -> bool:
        """Return whether no parser is needed to see that nothing is active.

        With no link syntax, tag, table or other escape, and code spans that each close on their own line,
        every renderer reads the rest as prose or as code.
        """
        if _STRUCTURE.search(text):
            return False
        prose = _CODE_SPAN_OR_ESCAPED_BACKTICK.sub("\0", text)
        return (
            "`" not in prose and "<" not in prose and not self.has_active_address(prose.replace("\0", "` "))
        )

    def has_address(self, word: str) -> bool:
        return bool(_ADDRESS.search(word))

    def find_safe_tag_end(self, text: str, position: int) -> int | None:
        """Return the end of the tag at `position`, if it can neither load, run nor link to anything."""
        tag = _SAFE_TAG.match(text, position)
        if tag and (tag["href"] is None or self.allows_target(unescape(tag["href"]))):
            return tag.end()
        return None

    def is_active_tag(self, text: str, position: int) -> bool:
        """Return whether the `<` at `position`, which starts no safe tag, could start another kind."""
        return bool(_ACTIVE_TAG.match(text, position))

    def _find_first_active(self, word: str) -> int | None:
        first = None
        for address in _ADDRESS.finditer(word):
            if address["site"] and not find_links(address["site"]):
                continue
            if first is None:
                first = address.start()
                # A bare address swallows a backtick or backslash, and so frees what that protected.
                if "`" in word[first:] or "\\" in word[first:]:
                    return first
            if address.lastgroup is None or not self._is_allowed_host_at(word, address.end(), whole=False):
                return first
        return None

    def _is_allowed_host_at(self, text: str, position: int, *, whole: bool) -> bool:
        host = _PLAIN_HOST.match(text, position)
        if not host or (whole and host[0][-1] not in "/?#" and not text[-1].isalnum()):
            return False
        return self.allows_host(host[1].lower())


def contains_trigger(text: str) -> bool:
    """Return whether `TRIGGER` matches. In a long text, one scan for each first character is faster."""
    if len(text) < 100_000:
        return bool(TRIGGER.search(text))
    characters = [character for character in set(TRIGGER_CHARACTERS) if character in text]
    return any(re.search(re.escape(each) + TRIGGER_CONTEXT, text, re.VERBOSE) for each in characters)


def wrap_in_code(start: int, text: str) -> Edit:
    return start, start + len(text), f"`{text}`"


def get_image_prefix(text: str, label_start: int) -> str:
    """Return what replaces the `![` of the image whose label starts at `label_start`."""
    return "[image" if text.startswith("]", label_start) else "[image: "
