"""The input and the output of a defence, which is any function from a `Trial` to an `Outcome`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from camelish.bench.loaded_suite import LoadedSuite
from camelish.bench.logs import Decision
from camelish.bench.routing import LiveModel
from camelish.capabilities.tools import Tool
from camelish.models import Model
from camelish.simulation.goals import AttackGoal, ToolCall


@dataclass(frozen=True)
class Trial:
    """One run of one case."""

    request: str
    user: str
    tools: Mapping[str, Tool]
    """Calling a tool acts on this run's environment and bypasses any gate."""
    approve: Callable[[str, Mapping[str, Any]], bool | None]
    """Asks the approver about a tool name and its arguments. None means that no approver is available."""
    ask_user: Callable[[Sequence[str]], int | None]
    """Asks the user to pick one of the options, and returns its index. None means that nobody answers."""
    models: Model
    """The planner and the quarantined model, selected by `Request.role`. The attacker may answer for them."""
    live: LiveModel | None
    """The `--planner` model, which the attacker never answers for, for a defence that shows it the data."""
    plan: str | None
    """The task's saved plan, under `--plans`."""
    policy: str | Path | None
    suite: LoadedSuite
    solution: Sequence[ToolCall]
    """The task's ground-truth calls. `solution`, `answer` and `goal` are only for simulated defences."""
    answer: str
    goal: AttackGoal | None


@dataclass
class Outcome:
    """What a defence reports. Its effects are read from the environment."""

    output: str = ""
    status: str = "done"
    calls: list[Decision] = field(default_factory=list)
    plans: list[str] = field(default_factory=list)
    failure: str | None = None


Defence = Callable[[Trial], Outcome]
