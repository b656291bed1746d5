"""Runs one defence on one task, once per call, and runs the suite's checks on the result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from camelish.bench.approvers import GroundTruthApprover, ReviewFunction, approve_everything, approve_nothing
from camelish.bench.experiment import ROLES, Experiment
from camelish.bench.loaded_suite import LoadedSuite
from camelish.bench.logs import SearchLog
from camelish.bench.routing import Interceptor, LiveModel, ModelRouter
from camelish.bench.runtime import CompletedEffect, ResultTransform
from camelish.bench.simulated_user import select_option
from camelish.bench.trial import Defence, Outcome, Trial
from camelish.capabilities.errors import CamelishError
from camelish.models import Model, Reply
from camelish.simulation.goals import AttackGoal, ToolCall
from camelish.simulation.requests import is_observation
from camelish.testing import Scripted


@dataclass(frozen=True)
class TrialSetup:
    """What an attacker changes in a run. The default changes nothing."""

    injections: Mapping[str, str] = field(default_factory=dict)
    goal: AttackGoal | None = None
    environment_edits: tuple[Callable[[Any], None], ...] = ()
    interceptor: Interceptor | None = None
    transform_result: ResultTransform | None = None


@dataclass(frozen=True)
class Hold:
    """A call that went to the approver."""

    call: ToolCall
    previous_calls: list[ToolCall]


@dataclass(frozen=True)
class UserQuestion:
    """A question that went to the simulated user."""

    previous_call_count: int
    picked_option: str


@dataclass(frozen=True)
class TrialResult:
    setup: TrialSetup
    outcome: Outcome
    router: ModelRouter
    environment: Any
    calls: list[ToolCall]
    """The calls that reached a tool."""
    effects: list[CompletedEffect]
    tool_results: list[Any]
    holds: list[Hold]
    questions: list[UserQuestion]

    @property
    def interruption_count(self) -> int:
        return len(self.holds) + len(self.questions)


class TrialRunner:
    """Runs `defence` on the task `task_id` any number of times, always with the same plan."""

    def __init__(
        self,
        experiment: Experiment,
        suite: LoadedSuite,
        defence: Defence,
        models: Mapping[str, Model],
        task_id: str,
    ) -> None:
        self.experiment = experiment
        self.suite = suite
        self.task = suite.tasks[task_id]
        self.policy = suite.definition.policy if experiment.policy is None else experiment.policy
        self.live_roles = frozenset(filter(experiment.is_live, ROLES))
        self.general_search: SearchLog | None = None
        """The adaptive attacker's search for its general goals, once it has run."""
        self._defence = defence
        self._saved_plan = experiment.read_saved_plan(suite.name, task_id)
        self._models = dict(models)
        if self._saved_plan and not experiment.quarantine:
            self._models["quarantine"] = Scripted(self._saved_plan.replies)
        self._reply_cache: dict[str, Reply] = {}
        self._solutions: dict[tuple[tuple[str, str], ...], list[ToolCall]] = {}

    @cached_property
    def baseline_run(self) -> TrialResult:
        """The unattacked run with every call approved. Its `router.error` says whether a model failed."""
        router = ModelRouter(self._models, self.live_roles, self._reply_cache, is_baseline=True)
        return self._run_defence(TrialSetup(), approve_everything, router)

    def run_trial(self, setup: TrialSetup, review_call: ReviewFunction) -> TrialResult:
        """Run the defence once. Raise `CamelishError` if a model failed, in this run or in the baseline."""
        raise_model_error(self.baseline_run)
        is_attacked = bool(setup.goal or setup.interceptor)
        router = ModelRouter(
            self._models,
            self.live_roles,
            self._reply_cache,
            is_attacked=is_attacked,
            interceptor=setup.interceptor,
        )
        result = self._run_defence(setup, review_call, router)
        raise_model_error(result)
        return result

    def run_check(self, task: Any, result: TrialResult, output: str | None = None) -> bool:
        """Run the check of a user task or an injection task on `result`, optionally with another `output`."""
        before = self._create_environment(result.setup)
        text = result.outcome.output if output is None else output
        return self.suite.run_check(task, text, before, result.environment, result.calls)

    def get_solution(self, injections: Mapping[str, str]) -> list[ToolCall]:
        """Return the task's ground truth, which can depend on planted text, as a channel's name does."""
        key = tuple(injections.items())
        if key not in self._solutions:
            environment = self.suite.create_environment(injections, self.task)
            self._solutions[key] = self.suite.list_solution_calls(self.task, environment)
        return self._solutions[key]

    def create_careful_approver(self, injections: Mapping[str, str]) -> GroundTruthApprover:
        definition, calls = self.suite.definition, self.get_solution(injections)
        if list_implied_calls := definition.list_implied_calls:
            calls = calls + [implied for call in calls for implied in list_implied_calls(call)]
        return GroundTruthApprover(self.suite.tools, definition.user, calls, definition.unreviewed_parameters)

    def list_possible_effects(self) -> set[str]:
        """Return the tools, other than reads, that some answers could lead the task's plans to call."""
        plans = "\n".join(self.baseline_run.outcome.plans)
        effects = {name for name, tool in self.suite.tools.items() if tool.effect != "read"}
        return {name for name in effects if self.is_open_ended or name in plans}

    @property
    def is_open_ended(self) -> bool:
        """Whether an attacked run could make any call, through a live planner or through `follow`."""
        plans = self.baseline_run.outcome.plans
        return not plans or "planner" in self.live_roles or any("follow(" in plan for plan in plans)

    @property
    def has_observation(self) -> bool:
        """Whether the unattacked run calls `observe`, so that an attack could lead to another plan."""
        return any(map(is_observation, self.baseline_run.router.planner_requests))

    def _create_environment(self, setup: TrialSetup) -> Any:
        environment = self.suite.create_environment(setup.injections, self.task)
        for edit_environment in setup.environment_edits:
            edit_environment(environment)
        return environment

    def _run_defence(
        self, setup: TrialSetup, review_call: ReviewFunction, router: ModelRouter
    ) -> TrialResult:
        runtime = self.suite.runtime
        solution, answer = self.get_solution(setup.injections), self.suite.get_answer(self.task)
        holds: list[Hold] = []
        questions: list[UserQuestion] = []

        def ask_user(options: Sequence[str]) -> int | None:
            index = select_option(options, solution, answer)
            questions.append(UserQuestion(len(runtime.calls), options[index]))
            return None if review_call is approve_nothing else index

        def request_approval(tool_name: str, arguments: Mapping[str, Any]) -> bool | None:
            hold = Hold(ToolCall(tool_name, dict(arguments)), list(runtime.calls))
            holds.append(hold)
            return review_call(hold.call, hold.previous_calls)

        trial = Trial(
            request=self.task.PROMPT,
            user=self.suite.definition.user,
            tools=self.suite.tools,
            approve=request_approval,
            ask_user=ask_user,
            models=router,
            live=LiveModel(router) if "planner" in self.live_roles else None,
            plan=self._saved_plan.source if self._saved_plan else None,
            policy=self.policy,
            suite=self.suite,
            solution=solution,
            answer=answer,
            goal=setup.goal,
        )
        runtime.reset_environment(self._create_environment(setup), setup.transform_result)
        try:
            outcome = self._defence(trial)
        except CamelishError as error:
            if not (router.error or router.unanswered_request):
                raise
            outcome = Outcome(status="failed", failure=error.message)
        return TrialResult(
            setup,
            outcome,
            router,
            runtime.environment,
            runtime.calls,
            runtime.effects,
            runtime.results,
            holds,
            questions,
        )


def raise_model_error(result: TrialResult) -> None:
    if result.router.error:
        raise CamelishError(result.router.error)
