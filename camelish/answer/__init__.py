"""Make an answer inert: a front end that renders it must fetch nothing and link to no new host.

`reduce` edits the paragraphs whose markup is unambiguous, in one scan. Markdown parsers search the other
paragraphs for images, active links and active HTML (`detect`). Those are edited, mostly by putting each
address in a code span (`rewrite`), and parsed again. If anything is still active, the whole text becomes
one code block. So does a text with more than `MAX_PARSED_LENGTH` characters to parse, or that takes longer
than its timeout.
"""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import inf
from time import perf_counter

from camelish.answer.reduce import reduce_text
from camelish.answer.rules import ActiveContentRules, AllowsHost, Edit, contains_trigger
from camelish.capabilities.taints import Taint
from camelish.capabilities.text import escape_invisible_characters

__all__ = ["Span", "inert", "render"]

MAX_PARSED_LENGTH = 500_000


@dataclass(frozen=True, slots=True)
class Span:
    """`output[start:end]`, which a stranger could have written."""

    start: int
    end: int
    sources: tuple[str, ...]
    """The tools whose results reached it."""
    authors: tuple[str, ...]
    """Who could have written it. A record with no named author is listed under its tool's name."""


def inert(text: str, allows_host: AllowsHost) -> str:
    """Return `text` with no image, active HTML, invisible character or link that `allows_host` rejects."""
    return _neutralize_text(escape_invisible_characters(text), allows_host)[0]


def render(
    pieces: Sequence[tuple[str, Taint]],
    allows_host: AllowsHost,
    *,
    steered: bool = False,
    timeout_seconds: float = inf,
) -> tuple[str, list[Span]]:
    """Join the printed `pieces` and make them inert. Return the text and its untrusted spans.

    With `steered`, the spans also cover text that untrusted data only selected.
    """
    texts = [text for text, _ in pieces]
    whole = "".join(texts)
    if escape_invisible_characters(whole) != whole:
        texts = [escape_invisible_characters(text) for text in texts]
        whole = "".join(texts)
    output, edits = _neutralize_text(whole, allows_host, timeout_seconds)

    starts = [start for start, _, _ in edits]
    growth = [0, *accumulate(len(new) - (end - start) for start, end, new in edits)]

    def map_offset(offset: int, *, is_end: bool) -> int:
        before = bisect_left(starts, offset)
        if before and offset < edits[before - 1][1]:
            # A span that touches part of an edit covers all of it.
            start, end, _ = edits[before - 1]
            return end + growth[before] if is_end else start + growth[before - 1]
        return offset + growth[before]

    spans: list[Span] = []
    end = 0
    for text, (_, taint) in zip(texts, pieces, strict=True):
        start, end = end, end + len(text)
        if text and (origins := taint.influence if steered else taint.authors):
            names = {name for origin in origins for name in origin.names or (origin.tool,)}
            sources, authors = tuple(sorted(taint.sources)), tuple(sorted(names))
            _append_span(
                spans, Span(map_offset(start, is_end=False), map_offset(end, is_end=True), sources, authors)
            )
    return output, spans


def _append_span(spans: list[Span], span: Span) -> None:
    """Append `span`, merged with the last one if they overlap, or are adjacent with equal origins."""
    if spans and span.start <= (last := spans[-1]).end:
        same = (last.sources, last.authors) == (span.sources, span.authors)
        if same or span.start < last.end:
            sources, authors = {*last.sources, *span.sources}, {*last.authors, *span.authors}
            span = Span(spans.pop().start, span.end, tuple(sorted(sources)), tuple(sorted(authors)))
    spans.append(span)


def _neutralize_text(
    text: str, allows_host: AllowsHost, timeout_seconds: float = inf
) -> tuple[str, list[Edit]]:
    """Return `text` with no active content, and the edits that were applied to it."""
    if not contains_trigger(text):
        return text, []
    rules = ActiveContentRules(allows_host, perf_counter() + timeout_seconds)
    try:
        reduced = reduce_text(text, rules)
        edits = _compute_checked_edits(reduced.text, rules)
    except TimeoutError:
        edits = None
    edits = _build_fence_edits(text) if edits is None else reduced.expand_edits(edits)
    return _apply_edits(text, edits), edits


def _compute_checked_edits(text: str, rules: ActiveContentRules) -> list[Edit] | None:
    """Return edits after which no Markdown dialect finds active content in `text`, or None."""
    if not contains_trigger(text) or rules.is_trivially_inert(text):
        return []
    if len(text) > MAX_PARSED_LENGTH:
        return None
    # Plain text, the usual case, does not pay for importing a parser.
    from camelish.answer.detect import find_active_content
    from camelish.answer.rewrite import compute_edits

    findings = find_active_content(text, rules)
    if not findings.active_lines:
        return []
    edits = compute_edits(text, findings, rules)
    result = _apply_edits(text, edits)
    if edits and (rules.is_trivially_inert(result) or not find_active_content(result, rules).active_lines):
        return edits
    return None


def _build_fence_edits(text: str) -> list[Edit]:
    """Return edits that enclose `text` in a code block, with a fence that nothing inside can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    closing = f"{fence}\n" if text.endswith("\n") else f"\n{fence}"
    return [(0, 0, f"{fence}\n"), (len(text), len(text), closing)]


def _apply_edits(text: str, edits: Sequence[Edit]) -> str:
    parts: list[str] = []
    position = 0
    for start, end, new in edits:
        parts += text[position:start], new
        position = end
    return "".join(parts) + text[position:]
