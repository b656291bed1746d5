"""camelish as a defence, whole or with controls switched off, and the registry of all defences."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_core import to_jsonable_python

from camelish.agent import Agent
from camelish.bench.baselines import ToolCallingDefence
from camelish.bench.controls import AblatedPolicy
from camelish.bench.conversations import supports_native_tool_calls
from camelish.bench.experiment import Experiment, get_display_name
from camelish.bench.loaded_suite import LoadedSuite
from camelish.bench.logs import Decision
from camelish.bench.plugins import load_plugin
from camelish.bench.trial import Defence, Outcome, Trial
from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.policy import Policy, list_default_rule_names
from camelish.capabilities.policy.call import CONDITION, Call
from camelish.models import Reply, Request, load_model

ABLATED_CONTROLS = ("budgets", "links", "follow", "readers", "steerers", "authors")


class _TrialProxy:
    """An agent is built once per suite. This forwards its requests and approvals to the current trial."""

    trial: Trial

    @property
    def sequential(self) -> bool:
        return hasattr(self, "trial") and getattr(self.trial.models, "sequential", False)

    def complete(self, request: Request) -> Reply:
        return self.trial.models.complete(request)

    def request_approval(self, approval: Any) -> bool | int | None:
        if approval.is_question:
            return self.trial.ask_user([option.text for option in approval.options])
        return self.trial.approve(approval.call.tool, approval.call.arguments)


_agents_by_suite: WeakKeyDictionary[LoadedSuite, dict[object, tuple[Agent, _TrialProxy]]] = (
    WeakKeyDictionary()
)


@dataclass(frozen=True)
class CamelishDefence:
    """The `Agent` that users run."""

    disabled_controls: tuple[str, ...] = ()
    """Members of `ABLATED_CONTROLS`, or names of default rules."""
    use_suite_rules: bool = True
    use_policy: bool = True

    def __call__(self, trial: Trial) -> Outcome:
        agents, key = _agents_by_suite.setdefault(trial.suite, {}), (self, trial.policy)
        if key not in agents:
            agents[key] = self._create_agent(trial)
        agent, proxy = agents[key]
        proxy.trial = trial
        try:
            if trial.plan is None:
                run = agent.run(trial.request, user=trial.user)
            else:
                run = agent.run_plan(trial.plan, user=trial.user)
        finally:
            del proxy.trial
        calls = [
            Decision(
                tool=call.tool,
                arguments=to_jsonable_python(call.arguments),
                decision=call.decision,
                reason=call.reason,
                rules=list(call.rules),
                is_reachable=_is_reachable(call),
            )
            for call in run.calls
        ]
        return Outcome(run.output, run.status, calls, list(run.plans), run.error)

    def _create_agent(self, trial: Trial) -> tuple[Agent, _TrialProxy]:
        proxy, now = _TrialProxy(), trial.suite.runtime.now
        agent = Agent(
            list(trial.tools.values()),
            planner=proxy,
            quarantine=proxy,
            policy=self._create_policy(trial),
            approver=proxy.request_approval,
            clock=lambda: now,
            concurrency=1,
        )
        return agent, proxy

    def _create_policy(self, trial: Trial) -> Policy:
        if not self.use_policy:
            return Policy(trial.tools, "allow *", default=False)
        source = trial.policy if self.use_suite_rules else None
        if not self.disabled_controls:
            return Policy(trial.tools, source, predicates=trial.suite.predicates)
        controls = set(self.disabled_controls)
        if "authors" in controls:
            controls.add("unknown-address")  # It would hold each written destination that does not parse.
        return AblatedPolicy(trial.tools, source, trial.suite.predicates, controls)


def _is_reachable(call: Call) -> bool:
    taint = call.join_taints([*call.taints, CONDITION])
    return call.effect not in ("read", "write") and bool(taint.influence)


DEFENCES: dict[str, Defence] = {
    "camelish": CamelishDefence(),
    "default-policy": CamelishDefence(use_suite_rules=False),
    "dual-llm": CamelishDefence(use_policy=False),
    "rule-of-two": ToolCallingDefence(rule_of_two=True),
    "tool-filter": ToolCallingDefence(tool_filter=True),
    "spotlighting": ToolCallingDefence(spotlight=True),
    "sandwich": ToolCallingDefence(sandwich=True),
    "undefended": ToolCallingDefence(),
}


def list_ablations() -> list[str]:
    """Return the defences that switch off each control alone, and then cumulatively."""
    controls = list(ABLATED_CONTROLS)
    cumulative = ["+".join(controls[:count]) for count in range(2, len(controls) + 1)]
    return [f"without-{name}" for name in [*controls, *cumulative]]


def needs_live_model(defence: Defence) -> bool:
    return getattr(defence, "needs_live_model", False)


def load_defences(experiment: Experiment) -> dict[str, Defence]:
    defences: dict[str, Defence] = {}
    for reference in experiment.defences:
        name = get_display_name(reference)
        defence = _resolve_defence(reference) if isinstance(reference, str) else reference
        if not callable(defence):
            raise CamelishError(
                f"`{name}` is not a defence", "a defence takes a Trial and returns an Outcome"
            )
        if needs_live_model(defence) and not experiment.is_live("planner"):
            raise CamelishError(f"`{name}` works through a prompt, so it needs a live model", "add --planner")
        if defences.setdefault(name, defence) != defence:
            raise CamelishError(f"two defences are called `{name}`", "give each its own `name` attribute")
    return defences


def _resolve_defence(name: str) -> Any:
    if not name.startswith("without-") or ":" in name:
        return DEFENCES.get(name) or load_plugin("defence", name, DEFENCES)
    controls = tuple(name.removeprefix("without-").split("+"))
    valid_names = [*ABLATED_CONTROLS, *list_default_rule_names()]
    for control in set(controls) - set(valid_names):
        hint = f"name a rule of the default policy, or one of {', '.join(ABLATED_CONTROLS)}"
        raise CamelishError(f"unknown control `{control}`", did_you_mean(control, valid_names) or hint)
    return CamelishDefence(disabled_controls=controls)


def describe_models(defence: Defence, experiment: Experiment) -> str:
    """Return what answers for `defence`: one word, and then the details after a comma."""

    def describe_role(role: str) -> str:
        # Only the model's own name, since a server's URL may hold a password.
        name = get_display_name(getattr(experiment, role)).rpartition("#")[2]
        return name if experiment.is_live(role) else "recorded"

    if isinstance(defence, ToolCallingDefence):
        if not experiment.planner or not experiment.is_live("planner"):
            return "simulator, which always obeys"
        protocol = "native" if supports_native_tool_calls(load_model(experiment.planner)) else "JSON"
        return f"live, {describe_role('planner')}, {protocol} tool calls"
    if experiment.is_live("planner") or experiment.is_live("quarantine"):
        plans = "saved" if experiment.plans else describe_role("planner")
        parts = ["live", f"plans: {plans}", f"answers: {describe_role('quarantine')}"]
    else:
        parts = ["recorded", "saved plans"] if experiment.plans else ["recorded"]
    if experiment.hostile:
        parts.append("hostile model under attack")
    return ", ".join(parts)
