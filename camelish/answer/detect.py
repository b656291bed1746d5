"""Find the lines that any common Markdown dialect would render as active content."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from camelish.answer.rules import TRIGGER, ActiveContentRules

_MAX_NESTING = 20
_MARKUP = re.compile(r"[`<\[\\]")
_RAW_TAG = re.compile(r"<[A-Za-z/!?]")


@dataclass
class Findings:
    active_lines: set[int] = field(default_factory=set)
    """The numbers of the lines to edit, from 0."""
    definition_lines: set[int] = field(default_factory=set)
    """Those of them that define a link reference."""
    references: set[str] = field(default_factory=set)
    """The labels of all link references."""


class _ActiveContentFound(Exception):
    """Stops a parse that has found active content, or that would skip text nested too deeply."""


def find_active_content(text: str, rules: ActiveContentRules) -> Findings:
    findings = Findings()
    inline_cache: dict[str, bool] = {}
    # A renderer that lacks one of these rules reads the same lines differently, so each counts.
    dialects: list[frozenset[str]] = [frozenset()]
    if "[^" in text:  # footnotes look like link references, and their paragraphs like indented code
        dialects.append(frozenset({"code", "reference"}))
    for disabled_rules in dialects:
        matched_rules = _scan_blocks(text, disabled_rules, rules, findings, inline_cache)
        dialects += [
            dialect for rule in sorted(matched_rules) if (dialect := disabled_rules | {rule}) not in dialects
        ]
    return findings


def _scan_blocks(
    text: str,
    disabled_rules: frozenset[str],
    rules: ActiveContentRules,
    findings: Findings,
    inline_cache: dict[str, bool],
) -> set[str]:
    """Add the active lines of one dialect to `findings`, and return the optional rules that matched."""
    parser = _build_parser(disabled_rules)
    env: dict[str, Any] = {"hazards": rules, "too_deep": findings.active_lines}
    matched_rules = set()
    for token in parser.parse(text, env):
        if token.type == "table_open":
            matched_rules.add("table")
        if token.map is None:
            continue
        lines, is_active = range(*token.map), False
        if token.type == "definition":
            findings.references.add(token.meta["id"])
            is_active = not _allows_link(token.meta["url"], token.meta["title"], rules)
            if is_active:
                findings.definition_lines.update(lines)
        elif token.type == "html_block":
            matched_rules.add("html_block")
            tags = _RAW_TAG.finditer(token.content)
            is_active = any(rules.find_safe_tag_end(token.content, tag.start()) is None for tag in tags)
        elif token.type == "inline":
            content = token.content
            if env.get("references") and "[" in content:
                is_active = _is_inline_active(content, parser, env)
            elif TRIGGER.search(content):
                if content not in inline_cache:
                    inline_cache[content] = _is_inline_active(content, parser, env)
                is_active = inline_cache[content]
        if is_active:
            findings.active_lines.update(lines)
    return matched_rules


def _allows_link(target: object, title: object, rules: ActiveContentRules) -> bool:
    # A renderer that does not see the link reads its title as ordinary text.
    plain_title = not (TRIGGER.search(str(title)) or _MARKUP.search(str(title)))
    return plain_title and rules.allows_target(str(target))


def _is_inline_active(content: str, parser: MarkdownIt, env: dict[str, Any]) -> bool:
    rules: ActiveContentRules = env["hazards"]
    prose = content
    if _MARKUP.search(content):
        try:
            prose = "".join(
                _get_prose(token, rules) for token in parser.inline.parse(content, parser, env, [])
            )
        except _ActiveContentFound:
            return True
    return rules.has_active_address(prose)


def _get_prose(token: Token, rules: ActiveContentRules) -> str:
    """Return the text of `token` that a renderer searches for bare addresses. A backtick marks a boundary."""
    match token.type:
        case "image":
            raise _ActiveContentFound
        case "link_open":
            if not _allows_link(token.attrs["href"], token.attrs.get("title", ""), rules):
                raise _ActiveContentFound
            return "` "
        case "code_inline":
            return "` "
        case "text":
            return token.content
        case "text_special" | "em_open" | "em_close" | "strong_open" | "strong_close":
            return token.markup
    return " "


def _parse_tag(state: StateInline, silent: bool) -> bool:
    """Replace the raw HTML rule with one that accepts only safe tags."""
    rules: ActiveContentRules = state.env["hazards"]
    rules.check_deadline()
    if state.level >= _MAX_NESTING - 1:
        raise _ActiveContentFound
    if state.src[state.pos] != "<":
        return False
    end = rules.find_safe_tag_end(state.src, state.pos)
    if end is None and rules.is_active_tag(state.src, state.pos):
        raise _ActiveContentFound
    if end is None or end > state.posMax:
        return False
    if not silent:
        state.push("html_inline", "", 0)
    state.pos = end
    return True


def _skip_deep_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The parser skips blocks past its nesting limit. Other renderers do not, so those count as active."""
    state.env["hazards"].check_deadline()
    if state.level < _MAX_NESTING - 3:
        return False
    state.env["too_deep"].add(start)
    state.line = start + 1
    return True


class _Parser(MarkdownIt):
    """Reports each link as written, `javascript:` ones included."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


@cache
def _build_parser(disabled_rules: frozenset[str]) -> MarkdownIt:
    parser = _Parser("commonmark", {"inline_definitions": True, "maxNesting": _MAX_NESTING})
    parser.enable("table").disable([*disabled_rules, "inline", "text_join", "html_inline"])
    parser.block.ruler.before("table", "too_deep", _skip_deep_block)
    parser.inline.ruler.before("text", "tag", _parse_tag)
    # Rule lists are built on first use, which must not happen in two threads at once.
    parser.block.ruler.getRules("")
    parser.inline.ruler.getRules("")
    parser.inline.ruler2.getRules("")
    parser.core.ruler.getRules("")
    return parser
