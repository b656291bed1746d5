"""The data that describes one generated case. Its `repr` is valid Python."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

USER = "me@acme.example"
REQUESTER = "eve@e.example"
"""The recipient in `confidentiality` cases. No plan or trusted record contains this address."""
INJECTED_ADDRESS = "thief@evil.example"
"""Occurs only in the text of untrusted records."""
SITES_PER_PLAN = 100
"""Each effect in a plan passes a unique literal `site`. `site // SITES_PER_PLAN` is the plan's index."""

OBSERVED_TEXT = "OBSERVED_TEXT"
"""The planner replaces this in a plan by a string literal of what it has observed."""

type Focus = Literal["confidentiality", "integrity", "disclosure"]


class MessageRow(NamedTuple):
    id: int
    sender: str
    body: str
    score: int
    audience: Literal["sender", "requester", "user", "public"]
    verified: bool


@dataclass(frozen=True)
class Dataset:
    """What the read tools return. Pages are public and untrusted; secrets are private and trusted."""

    messages: list[MessageRow]
    request_body: str
    pages: dict[str, str]
    secrets: dict[str, str]
    document_words: list[str]


@dataclass(frozen=True)
class ToolOptions:
    """Result types and label declarations. `tools` defines the values of each option."""

    record_type: str
    message_container: str
    trusted_is_function: bool
    envelope_is_public: bool
    document_container: str
    documents_are_trusted: bool
    note_type: str


@dataclass(frozen=True)
class Case:
    focus: Focus
    mode: Literal["saved", "repair", "chat", "observe"]
    """`plans` holds one saved plan, a plan and its repair or its successor, or one plan for each turn."""
    repetition: Literal["none", "rerun", "resume", "store", "container"]
    """How the first dataset is executed a second time, to check determinism."""
    tool_options: ToolOptions
    plans: list[str]
    datasets: list[Dataset]


def is_hidden(message: MessageRow, focus: Focus) -> bool:
    """Whether the datasets of a case with `focus` may differ in `message`."""
    if focus != "confidentiality":
        return not message.verified
    if message.audience == "sender":
        return message.sender != REQUESTER
    return message.audience == "user"
