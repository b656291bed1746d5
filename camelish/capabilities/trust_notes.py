"""Tells the planner which fields a tool's `trusted` function returns. No decision reads a note."""

from collections.abc import Callable
from functools import partial
from typing import Any

_NOTE_ATTRIBUTE = "trust_note"


def add_trust_note[F: Callable[..., Any]](note: str) -> Callable[[F], F]:
    """Return a decorator for a `trusted` function. In the prompt, `note` follows the word "trusted"."""

    def set_note(function: F) -> F:
        setattr(function, _NOTE_ATTRIBUTE, note)
        return function

    return set_note


def get_trust_note(function: Callable[..., Any]) -> str | None:
    return getattr(function.func if isinstance(function, partial) else function, _NOTE_ATTRIBUTE, None)
