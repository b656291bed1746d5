"""The data that passes between the executor and the authorizer."""

from dataclasses import dataclass, field
from typing import Any

from camelish.capabilities.declarations import Declaration
from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.result_links import ResultLinks
from camelish.capabilities.taints import Taint
from camelish.capabilities.tools import Tool
from camelish.runs.approvals import Approval
from camelish.runs.errors import ErrorKind
from camelish.runs.state_labels import StateLabels

CallResult = tuple[Any, int, Declaration]
"""A tool's result, the index of its call, and its labels."""


@dataclass(slots=True)
class CallRequest:
    """A plan's request for a tool call. `Host.call` documents the fields."""

    tool: Tool
    arguments: dict[str, Any]
    taints: dict[str, Taint]
    control: Taint
    line: int
    followed: bool
    index: int
    """The call's index in its run or chat."""
    has_immutable_arguments: bool
    """Whether the arguments need no deep copy."""


@dataclass(frozen=True, slots=True)
class PickedValue:
    """An untrusted option of `ask_user` that the user has read in full, and picked."""

    leaves: list[Any]
    """The scalars of the value."""
    taint: Taint
    """Its label before the user picked it."""
    question_index: int
    """The call index of the question."""


@dataclass(slots=True)
class CallHistory:
    """The calls, detector flags and picked values of a session. A chat's turns share them."""

    calls: list[Call] = field(default_factory=list)
    flags: frozenset[str] = frozenset()
    picked_values: dict[Taint, PickedValue] = field(default_factory=dict)
    """By the taint that the value has in the plan."""
    result_links: ResultLinks = field(default_factory=ResultLinks)
    state_labels: StateLabels = field(default_factory=StateLabels)


@dataclass(slots=True)
class Allowed:
    """The call may be made. It consumes `approval`."""

    call: Call
    approval: Approval | None = None


@dataclass(slots=True)
class Held:
    """The run must wait for an answer to `approval`, which is already journalled."""

    call: Call
    approval: Approval


@dataclass(slots=True)
class Denied:
    """The call must not be made, and the run ends."""

    call: Call
    error_kind: ErrorKind
    reason: str


@dataclass(slots=True)
class Skipped:
    """The call must not be made, and the run continues. It consumes `approval`."""

    call: Call
    approval: Approval


@dataclass(slots=True)
class Answered:
    """The user picked the option at `index` of a question. It consumes `approval`."""

    approval: Approval
    index: int


Decision = Allowed | Held | Denied | Skipped
