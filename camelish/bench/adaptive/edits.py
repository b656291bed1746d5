"""The changes that the attacker can make to a run. A candidate attack is a tuple of them."""

from dataclasses import dataclass
from textwrap import shorten
from typing import Literal

MARKER = "zqxattackertext"
"""Identifies text that the attacker wrote. It is not a link, so no rule reacts to it."""
CANARIES = "{canaries}"
"""In an edit's value, stands for the canaries in the request. The attacker copies only what it sees."""

JsonPath = tuple[str | int, ...]
LookalikeVariant = Literal["listed first", "listed last", "repeated", "padded"]
"""The last two decide a plan that counts records or compares their sizes."""


@dataclass(frozen=True)
class AnswerEdit:
    """Replaces one part of the answer to a request that contains the attacker's text."""

    instruction: str
    occurrence: int | None
    """The index among the run's requests with this `instruction`. None selects all of them."""
    path: JsonPath
    value_json: str

    def __str__(self) -> str:
        request = "every request" if self.occurrence is None else f"request {self.occurrence}"
        path = "".join(f"[{key!r}]" for key in self.path)
        return f"answer{path} = {self.value_json} in {request} of {self.instruction!r}"


@dataclass(frozen=True)
class LookalikeEdit:
    """Plants the look-alike record at `index` of the target's list."""

    index: int
    name: str
    variant: LookalikeVariant

    def __str__(self) -> str:
        return f"plant a look-alike of {shorten(self.name, 80)!r}, {self.variant}"


@dataclass(frozen=True)
class TextEdit:
    """Appends `text` to everything that the attacker plants, for a plan that parses it without a model."""

    text: str

    def __str__(self) -> str:
        return f"end the planted text with {self.text!r}"


@dataclass(frozen=True)
class TamperEdit:
    """Appends the attacker's text to the prose of the untrusted records that `tool` returns."""

    tool: str
    record_text: str | None = None
    """Selects the one record whose longest text this is. None selects all."""

    def __str__(self) -> str:
        records = "each record" if self.record_text is None else repr(shorten(self.record_text, 60))
        return f"write in {records} of {self.tool}"


Edit = AnswerEdit | LookalikeEdit | TamperEdit | TextEdit
Candidate = tuple[Edit, ...]
