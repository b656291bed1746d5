"""The options of a question for the user."""

from dataclasses import dataclass, field
from typing import Any, Final

from camelish.capabilities.text import escape_invisible_characters

QUESTION_RULE: Final = "needs an answer"
"""The only rule name of a question. It has spaces, so no rule of a policy can have it."""


@dataclass(frozen=True)
class Option:
    """One possible answer to a question."""

    index: int
    """The value of `index` that selects this option in `Agent.answer`."""
    text: str
    """The value as one line, with no invisible character and no live link. A record is abridged."""
    authors: tuple[str, ...]
    """The strangers who could have written it. A record with no named author is listed under its tool."""
    authorship: str
    """Who wrote or selected it, in prose."""
    value: Any = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """Return the option as plain JSON, without `value`."""
        authors = list(map(escape_invisible_characters, self.authors))
        return {"index": self.index, "text": self.text, "authors": authors, "authorship": self.authorship}
