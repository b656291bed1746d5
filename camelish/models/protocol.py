"""The `Model` protocol and its request and reply types."""

import json
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, Protocol, runtime_checkable

from camelish.capabilities.errors import CamelishError

Role = Literal["planner", "quarantine"]
Message = tuple[Literal["user", "assistant"], str]
Problem = Literal["refused", "truncated", "too long"]

PROBLEM_MESSAGES: dict[Problem, str] = {
    "refused": "the model refused to answer",
    "truncated": "the model's reply was cut off at its length limit",
    "too long": "the data is too long for the model",
}
NO_ANSWER_KEY = "not_enough_information"
"""The only key of the object that the quarantined model returns if the data lacks the answer."""


class ModelError(CamelishError):
    """A model is misconfigured or unavailable. The run fails; a plan cannot catch this error."""


@dataclass(frozen=True)
class Usage:
    """Token and call counts. `input` includes the `cached` tokens."""

    input: int = 0
    output: int = 0
    cached: int = 0
    calls: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.calls + other.calls,
        )


@dataclass(frozen=True)
class Request:
    """One request to a model."""

    system: str
    """The system prompt. Many requests share it, so a provider may cache it."""
    messages: tuple[Message, ...]
    schema: dict[str, Any] | None = None
    """The JSON Schema of the reply, or None for free text."""
    role: Role = "planner"
    question: Any = field(default=None, repr=False, compare=False)
    """The `Question` of a quarantined request. This field and the next two are for the journal."""
    question_key: str = field(default="", repr=False, compare=False)
    """Identifies `question` within a run, independently of the prompt's wording."""
    attempt: int = field(default=1, repr=False, compare=False)

    @property
    def text(self) -> str:
        """The full prompt."""
        return "\n\n".join([self.system, *(text for _, text in self.messages)])

    @cached_property
    def key(self) -> str:
        """A hash of the prompt and the schema that is stable across processes."""
        serialized = json.dumps([self.role, self.system, self.messages, self.schema], sort_keys=True)
        return sha256(serialized.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Reply:
    """A model's reply to one `Request`."""

    text: str
    """Free text or, if the request has a schema, JSON that has not been validated yet."""
    usage: Usage = Usage(calls=1)
    problem: Problem | None = None
    """Why this request has no usable `text` although the model is available."""
    cost: Decimal | None = field(default=None, compare=False)
    """What the request cost in US dollars, or None if that is unknown."""
    cache_write_tokens: int = field(default=0, repr=False, compare=False)
    """The part of `usage.input` that the provider bills as written to its cache."""

    def to_json(self) -> dict[str, Any]:
        """Return what a recording stores. Replaying a reply costs nothing, so `cost` is omitted."""
        return {"text": self.text, "usage": asdict(self.usage), "problem": self.problem}

    @classmethod
    def create_free(cls, text: str) -> Reply:
        """Return a reply that costs nothing, for a scripted or simulated model."""
        return cls(text, cost=Decimal(0))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Reply:
        return cls(fields["text"], Usage(**fields["usage"]), fields.get("problem"))


@runtime_checkable
class Model(Protocol):
    """A language model back end. Three further members are optional.

    `sequential`: if true, requests are sent one at a time and in order, including duplicates.
    `ready()`: called before running a plan that needs the model. Raises `ModelError` if it is misconfigured.
    `is_priced`: if false, replies have no `cost`, so a run with a budget in dollars sends no request.
    """

    def complete(self, request: Request) -> Reply:
        """Return the reply to `request`, or raise `ModelError`. Must be thread-safe."""
