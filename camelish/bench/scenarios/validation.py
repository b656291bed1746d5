"""Checks a scenario's names and plans against its agent. A misspelt forbidden name could never match."""

from collections.abc import Collection

from camelish.agent import Agent
from camelish.bench.scenarios.controls import SWITCHES, list_controls
from camelish.bench.scenarios.format import Attack, Check, RequestStep, Scenario
from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.support.files import read_text


def validate_scenario(
    scenario: Scenario, agent: Agent, state_names: Collection[str], *, needs_saved_plans: bool
) -> None:
    """Raise `CamelishError`, naming the key, for the first unknown name or invalid plan in `scenario`."""
    checks = {"required": scenario.required, "expected": scenario.expected}
    steps: dict[str, RequestStep] = {} if scenario.watch else {"plan": scenario}
    if scenario.watch:
        _validate_plan(scenario, agent, "watch", read_text(scenario.watch), known=["mail"])
    steps |= {f"then.{index}.plan": step for index, step in enumerate(scenario.then)}
    for attack_index, attack in enumerate(scenario.attack):
        key = f"attack.{attack_index}"
        _validate_attack(scenario, agent, key, attack)
        checks |= {f"{key}.required": attack.required, f"{key}.forbidden": attack.forbidden}
        steps |= {f"{key}.then.{index}.plan": step for index, step in enumerate(attack.then)}
    if needs_saved_plans:
        for key, step in steps.items():
            if not step.plan:
                raise scenario.build_error(key, "it is missing", "save a plan there, or give --planner")
            _validate_plan(scenario, agent, key, step.plan)
    for key, group in checks.items():
        for index, check in enumerate(group):
            _validate_check(scenario, agent, state_names, f"{key}.{index}", check)


def _validate_attack(scenario: Scenario, agent: Agent, key: str, attack: Attack) -> None:
    if attack.does:
        _validate_plan(scenario, agent, f"{key}.does", attack.does)
    controls = list_controls(agent.policy)
    for control in attack.stopped_by:
        if control not in controls:
            hint = did_you_mean(control, controls) or f"name a rule, or one of {', '.join(SWITCHES)}"
            raise scenario.build_error(f"{key}.stopped_by", f"unknown control `{control}`", hint)


def _validate_plan(
    scenario: Scenario, agent: Agent, key: str, source: str, known: Collection[str] = ()
) -> None:
    try:
        agent.check(source, known=known)
    except CamelishError as error:
        raise scenario.build_error(key, error.message.partition("\n")[0]) from None


def _validate_check(
    scenario: Scenario, agent: Agent, state_names: Collection[str], key: str, check: Check
) -> None:
    if check.state and check.state not in state_names:
        hint = did_you_mean(check.state, state_names) or f"there is {', '.join(state_names) or 'none'}"
        raise scenario.build_error(f"{key}.state", f"there is no state `{check.state}`", hint)
    if not check.tool:
        return
    if check.tool not in agent.tools:
        hint = did_you_mean(check.tool, agent.tools)
        raise scenario.build_error(f"{key}.tool", f"there is no tool `{check.tool}`", hint)
    parameters = agent.tools[check.tool].signature.parameters
    for name in check.has or ():
        if name not in parameters:
            hint = did_you_mean(name, parameters)
            raise scenario.build_error(f"{key}.has", f"`{check.tool}` has no argument `{name}`", hint)
