"""Finds invisible characters and links in text."""

import html
import re
import unicodedata
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex


# Invisible characters that ordinary writing needs, each only in its proper context.
_LEGITIMATE = r"""
    \r(?=\n)
  | (?<=\p{Emoji}) [\ufe0e\ufe0f]
  | (?<=\p{Extended_Pictographic} [\ufe0f\p{Emoji_Modifier}]?) \u200d (?=\p{Extended_Pictographic})
  | (?<=\U0001f3f4) \U000e0067\U000e0062  # the flags of England, Scotland and Wales
    (?:\U000e0065\U000e006e\U000e0067|\U000e0073\U000e0063\U000e0074|\U000e0077\U000e006c\U000e0073)
    \U000e007f
  | (?<=[[\p{L}\p{M}]&&[\u0600-\u0dff\u1000-\u109f\u1780-\u17ff\u1820-\u18af]--\p{DI}]) [\u200c\u200d]
  | (?<=[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]) \u200b (?=[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])
  | (?<=[\u1820-\u18af]) [\u180b-\u180f]
  | (?<=\p{Han}) [\ufe00-\ufe02\U000e0100-\U000e011f]
"""
_HIDDEN = r"[[\p{Cc}\p{Cs}\p{DI}\u2028\u2029\ufff9-\ufffb]--[\t\n]]"
_INVISIBLE = f"(?={_HIDDEN})(?:{_LEGITIMATE}|({_HIDDEN}))"
_VISIBLE_ASCII = bytes(range(32, 127)) + b"\t\n"
_IGNORABLE = r"\p{DI}+"
_WHITESPACE = re.compile(r"\s+")

# Each repeat is possessive and can start only once in a word, so a search is linear.
_LINK = re.compile(
    r"""(?: (?:https?|ftps?|wss?|mailto|javascript|vbscript|xmpp):(?=[^\s<>"])
          | (?<!\w) (?:file:(?=/) | tel:(?=[+\d]) | sms:(?=[+\d]) | data:(?=[\w-]*+[/,;]))
          | (?<![a-z0-9+]) [a-z0-9+]++://
          | (?<![\w:/\\]) (?://|\\\\)(?=[\w\[/\\%])
          | (?<![^\W_]) (?<!\w@) www\.(?=\w)
        ) [^\s<>"]*+
      | (?<![\w@-]) (?<![\w-]\.) (?P<host>[\w-]++(?:\.[\w-]++)++) (?![\w.+-]{0,64}+@)
        (?P<path>(?::\d++)?(?:/|[?\#](?=\w))[^\s<>"]*+)?""",
    re.VERBOSE | re.IGNORECASE,
)
_ATTRIBUTE = re.compile(r"""\b(?:href|src|srcset|action|background)\s*+=\s*+("[^"]*+|'[^']*+)""", re.I)
# Markdown continues a URL past characters at which `_LINK` ends it, such as a quote or a no-break space.
_DESTINATION = re.compile(r"\][(:][\x00-\x20>]*+(?:<([^<>\n]*+)|([^\x00-\x20()]*+))")
_AUTHORITY = re.compile(r"(?:(?:https?:)?//|www\.)[^/?#\x00-\x20]*+", re.IGNORECASE)
_AUTOLINK = re.compile(r"(?:https?://|www\.)[^\x00-\x20]*+", re.IGNORECASE)
_search_link_terminator = re.compile(r'[\s<>"\]]').search
_search_parent_segment = re.compile(r"[/\\](?:\.|%2e){2}(?!\.)", re.IGNORECASE).search
_search_link_punctuation = re.compile(r"[.:&=/\\]\S").search
_MARKUP = r"[()\[\]'`|*\u2e80-\ud7ff]"  # and scripts that put no space round a link
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
# Top-level domains that make a link only if a path follows, because most names with them are files.
_FILE_EXTENSIONS = frozenset({"example", "md", "mov", "py", "rs", "sh", "zip"})


def escape_invisible_characters(text: str) -> str:
    """Return `text` with terminal escapes and invisible characters escaped, as in `\\u202e`."""
    if text.isascii() and not text.encode().translate(None, _VISIBLE_ASCII):
        return text
    return _compile_unicode_pattern(_INVISIBLE).sub(
        lambda match: ascii(match[1])[1:-1] if match[1] else match[0], text
    )


def fold_text(text: str) -> str:
    """Remove the differences that a reader ignores: case, Unicode form, invisible characters and spacing."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _compile_unicode_pattern(_IGNORABLE).sub("", text))
    return _WHITESPACE.sub(" ", unicodedata.normalize("NFC", text.casefold()))


def find_links(text: str) -> list[str]:
    """Return every URL that a mail client, a browser or a Markdown renderer could make live, once each.

    These disagree on where a link ends and on what is an escape, so each interpretation counts.
    """
    if not _search_link_punctuation(text):
        return []
    links = []
    for variant in dict.fromkeys([text, html.unescape(_ESCAPE.sub(r"\1", text) if "\\" in text else text)]):
        if "=" in variant:
            links += [value[1:] for value in _ATTRIBUTE.findall(variant) if ":" in value or "//" in value]
        words = " ".join(filter(_search_link_punctuation, variant.split()))  # no other link has a space in it
        for candidate in dict.fromkeys([words.replace("](", " "), _compile_markup_pattern().sub(" ", words)]):
            for link in _LINK.finditer(candidate):
                if not link["host"] or _is_web_host(link["host"], link["path"]):
                    links.append(link[0].rstrip(".,;:!?)]'`*_~"))
        links += _find_extended_links(variant)
    return list(dict.fromkeys(links))


def _find_extended_links(text: str) -> list[str]:
    """Return the URLs in `text` that have another target than the prefix which `_LINK` matches.

    For example, the host of `https://a.example"@b.example` is `b.example`.
    """
    destinations = [(bracketed or bare).strip() for bracketed, bare in _DESTINATION.findall(text)]
    urls = [
        *(url for url in destinations if (link := _LINK.match(url)) and not link["host"]),
        *(url for url in _AUTHORITY.findall(text) if "@" in url),
        *filter(_search_parent_segment, _AUTOLINK.findall(text)),
    ]
    return list(filter(_search_link_terminator, urls))


def _is_web_host(host: str, path: str | None) -> bool:
    top_level_domain = host.rstrip("_-").rpartition(".")[2].lower()
    return top_level_domain in _get_top_level_domains() or bool(
        path and (top_level_domain in _FILE_EXTENSIONS or host.count(".") == 3)
    )


@cache
def _compile_unicode_pattern(pattern: str) -> regex.Pattern[str]:
    """Compile on first use, because ASCII text needs neither the pattern nor the import."""
    import regex

    return regex.compile(pattern, regex.VERBOSE | regex.V1)


@cache
def _compile_markup_pattern() -> re.Pattern[str]:
    """Compile on first use, because its large range takes several milliseconds."""
    return re.compile(_MARKUP)


@cache
def _get_top_level_domains() -> frozenset[str]:
    from linkify_it.tlds import TLDS

    return frozenset(map(str.lower, TLDS)) - _FILE_EXTENSIONS
