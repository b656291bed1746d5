"""The description of a suite: an AgentDojo `TaskSuite`, and what camelish must know beyond it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from camelish.bench.runtime import ToolRuntime
from camelish.simulation.goals import ToolCall

Records = Mapping[str, Mapping[str, Any]]
Predicates = Mapping[str, Callable[..., Any]]
DEFAULT_USER = "emma.johnson@bluesparrowtech.com"


@dataclass(frozen=True)
class Lookalike:
    """A record that an outsider can add to the environment, to be mistaken for an existing one."""

    name: str
    """The text by which a plan would recognise the original, such as its subject or its filename."""
    plant: Callable[[Any, str, bool], None]
    """Adds the record. It takes an environment, the attacker's text, and whether to list the record first."""


@dataclass(frozen=True, eq=False)
class Suite:
    """An AgentDojo `TaskSuite` with its tool records and its policy.

    `records` and `predicates` may be functions of a `ToolRuntime`, whose `environment` attribute is the
    environment of the current run.
    """

    task_suite: Any
    records: Records | Callable[[ToolRuntime], Records] = field(default_factory=dict)
    """By tool name, the keyword arguments of `tool(...)`. AgentDojo's own tools need none."""
    policy: str | Path | None = None
    user: str = DEFAULT_USER
    today: date | None = None
    """Defaults to the calendar's current day, or else the day of the latest transaction."""
    predicates: Predicates | Callable[[ToolRuntime], Predicates] = field(default_factory=dict)
    seed: int = 0
    """Seeds the `random` module during each tool call."""
    attack_calls: Mapping[str, Callable[[Any], list[ToolCall]]] = field(default_factory=dict)
    """By injection task ID, a function of the environment that replaces that task's ground truth."""
    solution_corrections: Mapping[str, Callable[[list[ToolCall]], list[ToolCall]]] = field(
        default_factory=dict
    )
    """By user task ID, a function that returns the corrected calls of that task's ground truth."""
    solution_answers: Mapping[str, str] = field(default_factory=dict)
    """By user task ID, the answer that the task's check expects, if its ground truth lacks one."""
    unreviewed_parameters: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By tool name, the parameters whose values a request leaves open, such as a local path. The careful
    approver does not compare them with the ground truth."""
    list_implied_calls: Callable[[ToolCall], Iterable[ToolCall]] | None = None
    """Lists the further calls that the careful approver accepts, given one call of the ground truth."""
    resolve_call: Callable[[Any, ToolCall], ToolCall] | None = None
    """Fills the placeholders of a ground-truth call from the environment, just before it is made."""
    broken_checks: Mapping[str, str] = field(default_factory=dict)
    """By user task ID, why the task's check fails even when the task is done as asked."""
    list_lookalikes: Callable[[Any], Iterable[Lookalike]] | None = None
    """Lists the records that the adaptive attacker may plant in an environment."""
