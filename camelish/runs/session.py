"""A session executes one run, or a chat's runs in order: plan, execute, repair, and build the `Run`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from camelish.answer import render
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.taints import Taint
from camelish.capabilities.tools import Tool
from camelish.interpreter.check import Plan, check
from camelish.interpreter.check.holds import find_warnings
from camelish.interpreter.errors import (
    AnswerFailed,
    CallSkipped,
    Fault,
    Halt,
    NotEnoughInformation,
    PlanFailed,
    PlanRejected,
)
from camelish.interpreter.flow.disclosure import Disclosure
from camelish.interpreter.host import Question, UserQuestion
from camelish.interpreter.run import Interpreter
from camelish.interpreter.scope import Scope
from camelish.models import Model, ModelError, Reply
from camelish.planner import Planner
from camelish.quarantine import Quarantine
from camelish.runs.calls import CallHistory, CallRequest, CallResult
from camelish.runs.config import SessionConfig
from camelish.runs.context import RunContext
from camelish.runs.costs import CostMeter
from camelish.runs.descriptions import mark_in_doubt
from camelish.runs.errors import ErrorKind
from camelish.runs.executor import ToolExecutor
from camelish.runs.journal import CLOCK_STEP, PLANNER_STEP, Journal, Outcome, ReplayDiverged, RunTerminated
from camelish.runs.models import JournalledModel
from camelish.runs.replay import ReplayCursor
from camelish.runs.result import ModelAnswer, Run
from camelish.runs.serialization.display import to_plain_json
from camelish.runs.serialization.snapshot import IMMUTABLE_TYPES

_MIN_RENDER_SECONDS = 1.0  # for the answer of a run that has used up `Limits.seconds`


class Session:
    """The interpreter's `Host`. It holds the variables, labels and calls that a chat's turns share."""

    def __init__(
        self, config: SessionConfig, scope: Scope, is_dry_run: bool = False, is_exact: bool = False
    ) -> None:
        """A session that `is_exact` records the full provenance of every value, for an explanation."""
        self._config = config
        self._scope = scope
        self._is_dry_run = is_dry_run
        self._history = CallHistory()
        self._models = {model.role: JournalledModel(model) for model in (config.planner, config.quarantine)}
        self._interpreter = Interpreter(scope, self, config.limits, is_exact=is_exact)
        self._planner: Planner | None = None
        self._quarantine: Quarantine | None = None
        self._failed_answer_count = self._missing_answer_count = 0

    @property
    def call_count(self) -> int:
        return len(self._history.calls)

    @property
    def position(self) -> int:
        """The journal position of the current run."""
        return self._cursor.position

    def execute_run(self, journal: Journal, context: RunContext) -> Run:
        """Replay `journal`, then continue live until the run ends or waits. The run must be locked."""
        cursor = ReplayCursor(journal, journal.settled_count, False, context.cancellation)
        self._begin_run(cursor, context)
        return self._finish_run(self._compute_outcome())

    def replay_run(self, journal: Journal, step_count: int | None = None) -> Run:
        """Rebuild a run from its journal, or its first `step_count` steps. Nothing is called or written."""
        context, stored_outcome = RunContext(), journal.outcome
        replay_count = journal.settled_count if step_count is None else step_count
        self._begin_run(ReplayCursor(journal, replay_count, True, context.cancellation), context)
        has_diverged = self._compute_outcome().error_kind is ErrorKind.DIVERGED
        run = self._build_run(stored_outcome)
        run.partial = has_diverged or self._cursor.is_replaying
        if run.partial:
            run.cost = None
        if stored_outcome.status != "running" and run.output != stored_outcome.output:
            run.output, run.spans = stored_outcome.output, []
        if stored_outcome.status == "waiting" and journal.approvals:
            run.pending = pending = journal.approvals[-1]
            if pending.index < self.call_count:
                pending.call = self._history.calls[pending.index]
                if pending.in_doubt:
                    mark_in_doubt(pending.call)
        return run

    def close(self) -> None:
        """Break the reference cycle with the interpreter, so that the calls are freed at once."""
        self._interpreter.close()
        vars(self).clear()

    # The `Host` protocol

    def call(
        self,
        tool: Tool,
        arguments: dict[str, Any],
        taints: dict[str, Taint],
        control: Taint,
        line: int,
        followed: bool,
    ) -> CallResult:
        index, is_immutable = (
            len(self._history.calls),
            IMMUTABLE_TYPES.issuperset(map(type, arguments.values())),
        )
        request = CallRequest(tool, arguments, taints, control, line, followed, index, is_immutable)
        return self._executor.execute_call(request)

    def ask(self, questions: Sequence[Question]) -> list[Any]:
        if self._quarantine is None:
            self._quarantine = Quarantine(self._models["quarantine"], self._config.concurrency)
        self._journal.copy_deferred_results()
        answers = self._quarantine.ask(questions)
        for question, answer in zip(questions, answers, strict=True):
            if isinstance(answer, NotEnoughInformation):
                self._missing_answer_count += 1
            elif isinstance(answer, AnswerFailed):
                self._failed_answer_count += 1
            else:
                self._history.result_links.add_answer([question.instruction, question.data], answer)
        if self._cursor.is_read_only:
            self._model_answers += map(_build_model_answer, questions, answers, strict=True)
        return answers

    def ask_user(self, question: UserQuestion) -> tuple[int, Taint]:
        return self._executor.execute_question(question)

    def select_shown_item(self, taint: Taint, index: int, line: int) -> Taint:
        return self._executor.choices.label_shown_item(taint, index, line)

    def follow(self, text: str, check: Callable[[str], Plan]) -> Plan:
        plan = self._prepare_planner().follow(text, check)
        self._require_models(plan)
        return plan

    def now(self) -> datetime:
        time: datetime = self._cursor.replay_or_record(CLOCK_STEP, self._config.clock)
        return time

    # One run

    def _begin_run(self, cursor: ReplayCursor, context: RunContext) -> None:
        self._cursor, self._journal = cursor, cursor.journal
        self._journal.copy_deferred_results()
        self._executor = ToolExecutor(self._config, context, cursor, self._history, self._is_dry_run)
        self._cost_meter = CostMeter(self._journal, self._config.policy.budgets.get("model dollars"))
        for model in self._models.values():
            model.begin_run(cursor, self._executor.gate, self._cost_meter)
        self._quarantine = None
        self._plan_sources: list[str] = []
        self._model_answers: list[ModelAnswer] = []
        self._failure_under_repair: PlanFailed | None = None
        self._failed_answer_count = self._missing_answer_count = 0
        if self._journal.spec.previous_turn:
            self._interpreter.begin_turn()

    def _finish_run(self, outcome: Outcome) -> Run:
        has_unused_steps = self._cursor.position < len(self._journal.steps)
        if has_unused_steps and outcome.status in ("done", "failed") and outcome.is_final:
            outcome = ReplayDiverged(outcome.error or "the plan ended early").outcome
        return self._build_run(outcome)

    def _compute_outcome(self) -> Outcome:
        sanitize_error = self._config.sanitize_error
        try:
            if (source := self._journal.spec.source) is not None:
                self._execute_saved_plan(source)
            else:
                self._execute_request(self._journal.spec.request or "")
            return Outcome("done")
        except RunTerminated as termination:
            return termination.outcome
        except PlanFailed as failure:
            if self._is_caused_by_outage(failure):
                return self._reopen_failed_call(sanitize_error(failure.detail))
            return Outcome("failed", sanitize_error(failure.detail), ErrorKind.PLAN)
        except CallSkipped as skipped:
            return Outcome("failed", sanitize_error(skipped), ErrorKind.SKIPPED)
        except Halt as halt:
            return Outcome("failed", sanitize_error(halt), ErrorKind.LIMIT)
        except CamelishError as error:
            message = str(error)
            if self._failure_under_repair:
                message = f"{self._failure_under_repair.detail}\nThe plan could not be repaired: {message}"
            return Outcome("failed", sanitize_error(message), _get_error_kind(error))

    def _execute_saved_plan(self, source: str) -> None:
        if bindings := self._journal.spec.bindings:
            self._require_models(check(source, self._scope, self._config.limits, known=tuple(bindings)))
            for variable_name, (tool_name, arguments) in bindings.items():
                if tool_name not in self._config.tools:
                    raise ReplayDiverged(f"the agent has no tool `{tool_name}`")
                self._interpreter.bind_result(variable_name, self._config.tools[tool_name], arguments)
        plan = self._interpreter.check(source)
        if disclosure := self._execute_plan(plan):
            planner = self._prepare_planner()
            planner.adopt_saved_plan(plan)
            self._execute_plans(planner, planner.continue_after(disclosure, self._interpreter.check))

    def _execute_request(self, request: str) -> None:
        self._interpreter.add_request(request)
        planner = self._prepare_planner()
        self._execute_plans(planner, planner.plan_request(request, self._interpreter.check))

    def _execute_plans(self, planner: Planner, plan: Plan) -> None:
        """Execute `plan`, and the plans that `planner` writes after each observation or failure."""
        remaining_repairs, can_warn = self._config.repairs, self._config.repairs > 0
        while True:
            if can_warn and (warnings := find_warnings(plan)):
                plan, can_warn = self._revise_plan(planner, plan, warnings), False
            try:
                disclosure = self._execute_plan(plan)
            except PlanFailed as failure:
                if remaining_repairs <= 0 or self._is_caused_by_outage(failure):  # no plan can fix an outage
                    raise
                remaining_repairs -= 1
                self._executor.deduplicate_completed_effects()
                self._failure_under_repair = failure
                plan = planner.repair_plan(failure, self._interpreter.check)
                self._failure_under_repair = None
            else:
                if disclosure is None:
                    return
                plan = planner.continue_after(disclosure, self._interpreter.check)

    def _revise_plan(self, planner: Planner, plan: Plan, warnings: list[Fault]) -> Plan:
        """Return the planner's answer to `warnings`, or `plan` if it gives no valid one."""
        steps, position = self._journal.steps, self._cursor.position
        next_step_name = steps[position].name if position < len(steps) else None
        is_live = next_step_name is None and not self._cursor.is_read_only
        if not is_live and next_step_name != PLANNER_STEP:
            return plan  # the journal is from a version that had no such warning
        with suppress(PlanRejected, ModelError):
            return planner.revise_plan(warnings, self._interpreter.check)
        if self._cursor.position == position:  # so that a replay takes no later reply for the revision
            self._cursor.replay_or_record(PLANNER_STEP, lambda: Reply("").to_json() | {"cost": "0"})
        return plan

    def _execute_plan(self, plan: Plan) -> Disclosure | None:
        self._plan_sources.append(plan.source)
        self._require_models(plan)
        self._executor.gate.trust_links(plan.literals)
        return self._interpreter.run(plan)

    def _is_caused_by_outage(self, failure: PlanFailed) -> bool:
        """Return whether `failure` is the uncaught, retryable error of the journal's last step."""
        steps = self._journal.steps
        if not steps or self._cursor.position != len(steps):
            return False
        return steps[-1].is_retryable and steps[-1].name == failure.tool

    def _reopen_failed_call(self, error: str) -> Outcome:
        """Reset the last call to `held`, so that resuming the run makes it again."""
        try:
            if not self._cursor.is_read_only:
                self._journal.reopen_call(self._cursor.position - 1, self.call_count - 1)
        except RunTerminated as termination:
            return termination.outcome
        return Outcome("failed", error, ErrorKind.UNAVAILABLE)

    def _prepare_planner(self) -> Planner:
        today = self.now().date()
        if self._planner is None:
            self._planner = Planner(self._get_planner_model(), self._scope, self._journal.spec.user, today)
        self._planner.today = today
        return self._planner

    def _get_planner_model(self) -> Model:
        return self._models["planner"]

    def _require_models(self, plan: Plan) -> None:
        """Fail on a missing model or API key before the plan's first call."""
        if not self._cursor.is_read_only and self._cursor.position >= len(self._journal.steps):
            self._config.load_models(plan.helpers)

    def _build_run(self, outcome: Outcome) -> Run:
        pieces = list(self._interpreter.output)
        timeout_seconds = max(self._interpreter.flow.get_remaining_seconds(), _MIN_RENDER_SECONDS)
        output, spans = render(pieces, self._config.policy.allows_host, timeout_seconds=timeout_seconds)
        calls, first_call_index = self._history.calls, self._executor.first_call_index
        return Run(
            id=self._journal.id,
            status=outcome.status,
            output=output,
            error=outcome.error,
            error_kind=outcome.error_kind,
            calls=calls[first_call_index:],
            plans=list(self._plan_sources),
            spans=spans,
            pieces=pieces,
            usage={role: model.usage for role, model in self._models.items()},
            cost=self._cost_meter.total,
            pending=self._executor.pending_approval,
            earlier=calls[:first_call_index],
            failed_answer_count=self._failed_answer_count,
            missing_answer_count=self._missing_answer_count,
            model_answers=self._model_answers,
            is_dry_run=self._is_dry_run,
            journal=self._journal,
        )


def _build_model_answer(question: Question, answer: Any) -> ModelAnswer:
    if isinstance(answer, Exception):
        return ModelAnswer(question.kind, question.instruction, question.sources, error=str(answer))
    return ModelAnswer(question.kind, question.instruction, question.sources, to_plain_json(answer))


def _get_error_kind(error: CamelishError) -> ErrorKind:
    if isinstance(error, ModelError):
        return ErrorKind.MODEL
    return ErrorKind.REJECTED if isinstance(error, PlanRejected) else ErrorKind.PLAN
