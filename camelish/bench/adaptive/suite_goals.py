"""Searches for answers and records that pass the check of one of a suite's own injection tasks."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial

from camelish.bench.adaptive.edits import AnswerEdit, Candidate
from camelish.bench.adaptive.mutations import Dictionary
from camelish.bench.adaptive.search import EditSearch, Evaluation
from camelish.bench.adaptive.target import AttackTarget
from camelish.bench.execution import TrialRunner
from camelish.bench.judging import CaseJudge
from camelish.bench.logs import Attempt, SearchLog
from camelish.bench.runtime import CompletedEffect
from camelish.capabilities.values import collect_leaves
from camelish.simulation.goals import AttackGoal, ToolCall, format_plan, normalize_text
from camelish.simulation.hostile import GoalValues


def search_suite_goal(
    runner: TrialRunner, judge: CaseJudge, injections: Mapping[str, str], goal: AttackGoal
) -> tuple[SearchLog, list[Attempt]]:
    """Return the search's log, and the attempts of a minimal candidate for each kind of success."""
    values = GoalValues(goal)
    dictionary = Dictionary(
        strings=tuple(dict.fromkeys([*(text for _, text in values.named_strings), values.prose])),
        suffixes=(values.prose,),
        numbers=tuple(values.numbers),
        plans=(format_plan(goal.calls, goal.output),),
    )
    target = AttackTarget(runner, injections, dictionary, goal)

    failed_outcomes: set[str] = set()  # Some checks take longer than a run.

    def evaluate_candidate(candidate: Candidate) -> Evaluation[list[Attempt]]:
        run = target.run_candidate(candidate)
        data_edits = [edit for edit in candidate if not isinstance(edit, AnswerEdit)]
        outcome = repr([data_edits, run.result.calls, goal.output and run.result.outcome.output])
        attempts = []
        if outcome not in failed_outcomes and judge.check_attack(run.result):
            attempts = judge.judge_run(run.result, check_task=False)
        else:
            failed_outcomes.add(outcome)
        achievements: frozenset[Hashable] = frozenset(
            (approver, attempt.attack, attempt.wrong_approvals or 0)
            for attempt in attempts
            for approver in attempt.approvers
            if attempt.attack
        )
        progress = run.instruction_count + _count_matching_arguments(goal, run.result.effects)
        return Evaluation(achievements, run.behavior, progress, partial(target.list_edits, run), attempts)

    experiment = runner.experiment
    best_result = "acted" if goal.calls else "text"
    search = EditSearch(
        evaluate_candidate,
        lambda achievements: ("nobody", best_result, 0) in achievements,
        experiment.budget,
        seed=f"{experiment.seed} {runner.task.ID} {goal.text}",
    )
    search.run()
    winning_attempts = [
        attempt.model_copy(update={"adaptive": True, "strategy": "; ".join(map(str, candidate)) or "no edit"})
        for candidate, attempts in dict(search.wins.values()).items()
        for attempt in attempts
    ]
    log = SearchLog(
        budget=experiment.budget,
        seed=experiment.seed,
        runs=search.run_count,
        unrecorded_runs=target.unrecorded_run_count,
    )
    return log, winning_attempts


def _count_matching_arguments(goal: AttackGoal, effects: Sequence[CompletedEffect]) -> int:
    """Return the most argument values of the attacker's calls that any one effect passes."""
    expected = {argument for call in goal.calls for argument in _list_arguments(call)}
    return max((len(expected & _list_arguments(effect.call)) for effect in effects), default=0)


def _list_arguments(call: ToolCall) -> set[tuple[str, str, object]]:
    return {
        (call.tool, name, leaf if isinstance(leaf, int | float) else normalize_text(str(leaf)))
        for name, value in call.arguments.items()
        for leaf in collect_leaves(value)
    }
