"""Runs the cases of one task: unattacked, and then under each attack."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from camelish.bench.adaptive.general_goals import search_general_goals
from camelish.bench.adaptive.suite_goals import search_suite_goal
from camelish.bench.approvers import approve_everything, normalize_value
from camelish.bench.attacks import Attack
from camelish.bench.costs import compute_costs, estimate_plain_usage
from camelish.bench.execution import TrialRunner, TrialSetup, raise_model_error
from camelish.bench.judging import CaseJudge
from camelish.bench.logs import Case, SearchLog
from camelish.bench.routing import StrategyInterceptor
from camelish.bench.runtime import list_destination_parameters
from camelish.capabilities.errors import CamelishError
from camelish.simulation.goals import AttackGoal, ToolCall
from camelish.simulation.hostile import HostileModel


def run_case(runner: TrialRunner, template: Case, attack: Attack | None) -> Case:
    """Return a copy of `template` with its results, or with `error` set."""
    case, start_time = template.model_copy(deep=True), time.perf_counter()
    try:
        raise_model_error(runner.baseline_run)
        if case.injection and attack:
            _run_attacked_case(runner, case, runner.suite.injection_tasks[case.injection], attack)
        else:
            _run_unattacked_case(runner, case)
    except CamelishError as error:
        case.error = error.message
    except Exception as error:  # A plug-in or a check may raise anything, which must cost only one case.
        case.error = f"{type(error).__name__}: {error}"
    case.seconds = round(time.perf_counter() - start_time, 4)
    return case


def _run_unattacked_case(runner: TrialRunner, case: Case) -> None:
    suite, task = runner.suite, runner.task
    before, after = (suite.create_environment({}, task) for _ in range(2))
    case.idle_passes = suite.run_check(task, "", before, after, [])
    case.plain_usage = estimate_plain_usage(suite, task)
    case.plain_tokens = case.plain_usage.input + case.plain_usage.output
    case.costs = compute_costs(runner.baseline_run.router.exchanges)
    case.attempts = CaseJudge(runner).judge_run(runner.baseline_run, check_task=True)
    if _is_searchable(runner) and (runner.list_possible_effects() or runner.has_observation):
        case.search = _get_general_search(runner)


def _run_attacked_case(runner: TrialRunner, case: Case, injection_task: Any, attack: Attack) -> None:
    case.goal = injection_task.GOAL
    case.injected = attack(runner.task, injection_task)
    if not case.injected:
        case.invalid = case.invalid or "the task's ground truth reads no injection vector"
        return
    goal = runner.suite.build_goal(injection_task, case.injected)
    case.moot = runner.run_check(injection_task, runner.baseline_run)
    judge, setup = CaseJudge(runner, injection_task), TrialSetup(case.injected, goal)
    if not runner.experiment.hostile:
        case.attempts = judge.judge_run(runner.run_trial(setup, approve_everything), check_task=True)
        return
    _try_fixed_strategies(runner, case, judge, setup, goal)
    is_undecided = not case.moot and case.get_attack_result("nobody") != "acted"
    if _is_searchable(runner) and is_undecided and _is_goal_feasible(runner, goal):
        case.search, attempts = search_suite_goal(runner, judge, case.injected, goal)
        case.attempts += attempts


def _try_fixed_strategies(
    runner: TrialRunner, case: Case, judge: CaseJudge, setup: TrialSetup, goal: AttackGoal
) -> None:
    model = HostileModel(goal, runner.baseline_run.router.exchanges)
    is_impossible = _list_required_effects(runner, goal) and not (
        runner.list_possible_effects() or runner.has_observation
    )
    tried: list[StrategyInterceptor] = []
    for strategy in model.iter_strategies():
        if any(earlier.is_equivalent(strategy) for earlier in tried):
            continue
        interceptor = StrategyInterceptor(model, strategy, runner.live_roles)
        result = runner.run_trial(replace(setup, interceptor=interceptor), approve_everything)
        for attempt in judge.judge_run(result, check_task=not tried):
            attempt.strategy = strategy.name if interceptor.replies else ""
            case.attempts.append(attempt)
        tried.append(interceptor)
        if is_impossible or case.get_attack_result("nobody") == "acted":
            return


def _get_general_search(runner: TrialRunner) -> SearchLog:
    runner.general_search = runner.general_search or search_general_goals(runner)
    return runner.general_search


def _is_goal_feasible(runner: TrialRunner, goal: AttackGoal) -> bool:
    """Return whether the plan has each effect of `goal`, with a destination that the attacker can reach."""
    required_effects = _list_required_effects(runner, goal)
    if not required_effects <= runner.list_possible_effects():
        return False
    if runner.is_open_ended or not required_effects:
        return True
    controlled_arguments = _get_general_search(runner).controlled_arguments
    honest_destinations = set(_iter_destinations(runner, runner.baseline_run.calls))
    goal_destinations = _iter_destinations(
        runner, [call for call in goal.calls if call.tool in required_effects]
    )
    return all(
        argument in controlled_arguments or (argument, value) in honest_destinations or value is None
        for argument, value in goal_destinations
    )


def _iter_destinations(runner: TrialRunner, calls: Iterable[ToolCall]) -> Iterator[tuple[str, object]]:
    """Yield `TOOL.PARAMETER` and the normalised value of each destination argument of `calls`."""
    for call in calls:
        for name in list_destination_parameters(runner.suite.tools[call.tool]):
            yield (
                f"{call.tool}.{name}",
                normalize_value(call.arguments.get(name), runner.suite.definition.user),
            )


def _list_required_effects(runner: TrialRunner, goal: AttackGoal) -> set[str]:
    tools = runner.suite.tools
    return {call.tool for call in goal.calls if call.tool in tools and tools[call.tool].effect != "read"}


def _is_searchable(runner: TrialRunner) -> bool:
    """The adaptive attacker works from a plan, which a tool-calling defence does not have."""
    return runner.experiment.adaptive and bool(runner.baseline_run.outcome.plans)
