"""The result of a run."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from camelish.answer import Span
from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.provenance import Provenance, build_graph, explain_argument, trace_argument
from camelish.capabilities.taints import Taint
from camelish.models import Usage
from camelish.runs.approvals import Approval
from camelish.runs.errors import ErrorKind, Status
from camelish.runs.journal import Journal, Step
from camelish.runs.outcomes import CallOutcome, build_call_outcome
from camelish.runs.serialization.display import to_plain_json

if TYPE_CHECKING:
    from networkx import DiGraph

_RUN_JSON_FIELDS = (
    *("id", "status", "output", "error", "error_kind", "user", "tenant", "plans", "spans", "partial"),
    *("failed_answer_count", "missing_answer_count"),
)
_CALL_JSON_FIELDS = ("index", "tool", "effect", "line", "arguments", "decision", "reason", "rules", "sources")


@dataclass(frozen=True)
class ModelAnswer:
    """A question to the quarantined model, with its untrusted `value` or its `error`."""

    kind: str
    instruction: str
    sources: tuple[str, ...]
    """The tools that the question's data came from."""
    value: Any = None
    error: str | None = None


@dataclass
class Run:
    """The state of a run when it ended or began to wait."""

    id: str
    status: Status
    """One of "done", "waiting", "denied" and "failed". Only `Agent.inspect` can give "running"."""
    output: str
    """What the plan printed, safe to render as Markdown."""
    error: str | None
    """Why the run failed or was denied, in prose. None if it is done or waiting."""
    error_kind: ErrorKind | None
    calls: list[Call] = field(default_factory=list, repr=False)
    """Each call that reached the gate, in order, including a held or denied one."""
    plans: list[str] = field(default_factory=list, repr=False)
    """The source of each plan that ran: the first, then one after each failure or `observe`."""
    spans: list[Span] = field(default_factory=list, repr=False)
    """The parts of `output` that a stranger could have written."""
    pieces: list[tuple[str, Taint]] = field(default_factory=list, repr=False)
    """What was printed, raw and labelled, for `answer.render`."""
    usage: dict[str, Usage] = field(default_factory=dict, repr=False)
    """The token and call counts for each model role: "planner" and "quarantine"."""
    pending: Approval | None = field(default=None, repr=False)
    """The approval that the run waits for."""
    partial: bool = False
    """Whether plans and calls are missing, because the payloads were purged or no longer replay."""
    earlier: list[Call] = field(default_factory=list, repr=False)
    """In a chat, the calls of the turns before. `Call.index` counts them too."""
    failed_answer_count: int = field(default=0, repr=False)
    """The questions that the quarantined model failed on: a refusal, a token limit, or invalid replies."""
    missing_answer_count: int = field(default=0, repr=False)
    """The questions for which the quarantined model reported that the data lacks the answer."""
    is_dry_run: bool = field(default=False, repr=False)
    model_answers: list[ModelAnswer] = field(default_factory=list, repr=False)
    """The quarantined model's answers, in order. Only `Agent.inspect` collects them."""
    cost: Decimal | None = field(default=None, repr=False)
    """What the model requests cost in US dollars. None if a model has no price, or the run is `partial`."""
    journal: Journal = field(kw_only=True, repr=False, compare=False)
    replay_exactly: Callable[[], list[Call]] = field(default=list, kw_only=True, repr=False, compare=False)
    """Replays the journal with full provenance, and returns the calls. It calls no tool and no model."""

    @classmethod
    def from_outcome(cls, journal: Journal) -> Run:
        """Return a `partial` run with only the stored outcome, for a journal that cannot be replayed."""
        outcome = journal.outcome
        return cls(
            journal.id,
            outcome.status,
            outcome.output,
            outcome.error,
            outcome.error_kind,
            partial=True,
            journal=journal,
        )

    @property
    def user(self) -> str | None:
        return self.journal.spec.user

    @property
    def tenant(self) -> str | None:
        return self.journal.spec.tenant

    @property
    def request(self) -> str | None:
        """The request that was planned. None for a saved plan."""
        return self.journal.spec.request

    @property
    def plan(self) -> str | None:
        """The source of the last plan."""
        return self.plans[-1] if self.plans else None

    @property
    def flags(self) -> dict[int, tuple[str, ...]]:
        """The flags that detectors raised, by the index of the call."""
        return {call.index: step.flags for call, step in self._iter_call_steps() if step.flags}

    @property
    def outcomes(self) -> dict[int, CallOutcome]:
        """What became of each call, by its index."""
        return {
            call.index: build_call_outcome(self.journal, call, step, self.is_dry_run)
            for call, step in self._iter_call_steps()
        }

    @property
    def approvers(self) -> dict[int, str]:
        """Who approved a held call, by its index."""
        return {index: outcome.approver for index, outcome in self.outcomes.items() if outcome.approver}

    def _iter_call_steps(self) -> Iterator[tuple[Call, Step]]:
        return zip(self.calls, self.journal.iter_call_steps(), strict=False)

    def graph(self) -> DiGraph[Any]:
        """Return the provenance graph: which results reached which calls."""
        return build_graph(self.earlier + self.calls)

    def explain(self, index: int, argument: str) -> str:
        """Return one sentence on why `argument` of the call whose `Call.index` is `index` has its label."""
        return explain_argument(self.earlier + self.calls, self._exact_calls, index, argument)

    def trace(self, index: int, argument: str) -> Provenance | None:
        """Return every record that `argument` was computed from, and every other one that selected it.

        Return None if the run no longer replays as far as that call.
        """
        return trace_argument(self.earlier + self.calls, self._exact_calls, index, argument)

    @cached_property
    def _exact_calls(self) -> list[Call]:
        return self.replay_exactly()

    def to_json(self) -> dict[str, Any]:
        """Return the run as plain JSON. The command line, the console's API and the watcher all emit this."""
        flags, approvers, outcomes = self.flags, self.approvers, self.outcomes
        calls = [
            {name: getattr(call, name) for name in _CALL_JSON_FIELDS}
            | {"flags": flags.get(call.index, ()), "approver": approvers.get(call.index)}
            | {"outcome": outcomes.get(call.index)}
            for call in self.calls
        ]
        report = {name: to_plain_json(getattr(self, name)) for name in _RUN_JSON_FIELDS}
        report["calls"] = to_plain_json(calls)
        report["usage"] = {role: asdict(usage) for role, usage in self.usage.items()}
        report["cost"] = None if self.cost is None else float(self.cost)
        report["pending"] = self.pending.to_json() if self.pending else None
        return report
