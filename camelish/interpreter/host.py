"""The interface through which the interpreter calls tools, models and the clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from camelish.capabilities.declarations import Declaration
from camelish.capabilities.taints import Taint
from camelish.capabilities.tools import Tool
from camelish.interpreter.plan import Plan


@dataclass(frozen=True, slots=True)
class Question:
    """One isolated request to the quarantined model."""

    kind: Literal["extract", "compose", "choose", "match"]
    instruction: str
    data: Any
    """Plain values and pydantic records. For `choose`, the list of items. For `match`, one item."""
    schema: Any
    """The answer's type. For `choose` it is `int`, or `list[int]` for several: positions in `data`."""
    sources: tuple[str, ...]
    """The tools that the data came from, sorted."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """One option of a `UserQuestion`. Its labels omit what ordered or filtered the list of options."""

    value: Any
    """Plain values and pydantic records."""
    text: str
    """`value` as one line."""
    taint: Taint
    """The label of everything in `value`."""
    reference: Taint
    """The label of `value` apart from those inside it."""
    is_atomic: bool
    """Whether `value` is a scalar or a flat list. Then `text` has all of it, and it keeps no inner label."""


@dataclass(frozen=True, slots=True)
class UserQuestion:
    """A request that the user pick one of `candidates`."""

    helper: str
    """`ask_user` or `find_one`."""
    text: str
    taint: Taint
    """The label of `text`. It has no authors or steerers."""
    candidates: Sequence[Candidate]
    control: Taint
    line: int


class Host(Protocol):
    """Any method may raise `Halt`, which no plan can catch."""

    def call(
        self,
        tool: Tool,
        arguments: dict[str, Any],
        taints: dict[str, Taint],
        control: Taint,
        line: int,
        followed: bool,
    ) -> tuple[Any, int, Declaration]:
        """Gate a call and make it, or raise `ToolFailed`. Return its result, its index and its labels.

        `arguments` are validated and include defaults, and `taints` has the same keys. `control` is the
        taint of the conditions that the call runs under. `followed` is true inside `follow` of an
        untrusted text. The host replaces the entry in `taints` of a value that the user picked.
        """

    def ask(self, questions: Sequence[Question]) -> list[Any]:
        """One validated answer for each question, in order, or an `AnswerFailed` in its place."""

    def ask_user(self, question: UserQuestion) -> tuple[int, Taint]:
        """Return the index of the candidate that the user picked, and the label of its value."""

    def select_shown_item(self, taint: Taint, index: int, line: int) -> Taint:
        """Return the label of the item at `index` of a list that the user has seen. `taint` is its own."""

    def follow(self, text: str, check: Callable[[str], Plan]) -> Plan:
        """Have a fresh planner turn `text` into a plan that passes `check`, or raise `AnswerFailed`."""

    def now(self) -> datetime:
        """The time, with its zone."""
