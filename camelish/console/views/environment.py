"""The Jinja environment. Every rendered value is HTML-escaped, and has its unsafe characters escaped."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from camelish.capabilities.policy.explanations import explain_decision
from camelish.console.views import formatting
from camelish.console.views.arguments import format_arguments, list_arguments
from camelish.console.views.diagram import Diagram
from camelish.console.views.formatting import escape_unsafe_characters
from camelish.console.views.plans import get_call_state
from camelish.console.views.rows import build_call_row
from camelish.models.prices import format_cost

_ESCAPE_SEQUENCES = re.compile(r"(?:\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|r))+")
_CODE_SPAN = re.compile(r"`([^`\n]+)`")


def highlight_escapes(text: str) -> Markup:
    """Return `text` with each escaped character highlighted, to distinguish it from a typed backslash."""
    pieces = (str(escape(escape_unsafe_characters(piece))) for piece in text.split("\\"))
    return Markup(
        "\\".join(
            _ESCAPE_SEQUENCES.sub(r'<span class="hidden-character">\g<0></span>', piece) for piece in pieces
        )
    )


def render_code_spans(text: str) -> Markup:
    """Return `text` with its Markdown code spans as `<code>` elements."""
    pieces = _CODE_SPAN.split(escape_unsafe_characters(text))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if index % 2 else piece for index, piece in enumerate(pieces)
    )


def render_sentence(text: str) -> Markup:
    return render_code_spans(text and f"{text[0].upper()}{text[1:].removesuffix('.')}.")


def _finalize_value(value: Any) -> Any:
    if isinstance(value, Markup):
        return value
    return "" if value is None else escape_unsafe_characters(str(value))


templates = Environment(
    loader=PackageLoader("camelish.console"),
    autoescape=True,
    finalize=_finalize_value,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    function.__name__: function
    for function in (
        *(formatting.build_run_url, format_cost, formatting.format_count, formatting.format_duration),
        *(formatting.format_time, formatting.format_value, formatting.shorten_text),
        *(build_call_row, explain_decision, format_arguments, get_call_state, list_arguments),
        *(highlight_escapes, render_code_spans, render_sentence),
    )
}
templates.filters |= {"format_number": "{:,}".format, "build_diagram": Diagram}
