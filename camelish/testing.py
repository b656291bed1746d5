"""Test doubles."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import to_json

from camelish.models import ModelError, Reply, Request

__all__ = ["Scripted"]


class Scripted:
    """A fake model for either role.

    `replies` is a list, used in order, or a function of the prompt's text. A planner's reply is plan source.
    A quarantined reply is the plain JSON value for the schema (for `choose`, a zero-based index, or a list of
    them; for `find_one`, a boolean for each item), or `{"not_enough_information": True}`.

    A list gives one reply per call, in item order, and bypasses the reply cache. A function may block, and is
    called concurrently.
    """

    def __init__(self, replies: Iterable[Any] | Callable[[str], Any]) -> None:
        if isinstance(replies, str | dict):
            raise ModelError("`Scripted` takes a list of replies or a function", "put the reply in a list")
        self.prompts: list[str] = []
        """The full text of each request."""
        self.sequential = not callable(replies)
        self._replies = replies if callable(replies) else list(replies)
        self._lock = threading.Lock()

    def complete(self, request: Request) -> Reply:
        prompt = request.text
        with self._lock:
            index = len(self.prompts)
            self.prompts.append(prompt)
        if callable(self._replies):
            reply = self._replies(prompt)
        elif index < len(self._replies):
            reply = self._replies[index]
        else:
            raise ModelError(
                f"the scripted model ran out of replies: it has {len(self._replies)}, "
                f"and this is request {index + 1}",
                "each retry and each repair also consumes a reply",
            )
        if request.role == "quarantine":
            return Reply.create_free(to_json(reply).decode())
        if not isinstance(reply, str):
            raise ModelError("a scripted planner's reply must be a plan's source, as text")
        return Reply.create_free(reply)
