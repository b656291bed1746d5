"""A session that can stop at a hold without unwinding its plan.

The plan runs in a coroutine, which only computes. Tools, look-ups, approvers and models are still called on
the thread that holds the run's lock. On resumption the held call is authorized again from the start, exactly
as it is after a replay.
"""

from collections.abc import Callable, Sequence
from copy import copy
from datetime import datetime
from functools import partial
from typing import Any, override

from camelish.capabilities.taints import Taint
from camelish.capabilities.tools import Tool
from camelish.interpreter.host import Question, UserQuestion
from camelish.models import Model, Reply, Request
from camelish.runs.calls import CallResult
from camelish.runs.context import RunContext
from camelish.runs.journal import Journal, Outcome, RunTerminated
from camelish.runs.prefetch.session import PrefetchingSession
from camelish.runs.result import Run
from camelish.runs.serialization.snapshot import freeze_value, thaw_value
from camelish.runs.suspension.coroutine import ThreadCoroutine


class _ForwardedModel:
    """A `Model` whose requests pass through `forward_call`."""

    def __init__(self, model: Model, forward_call: Callable[[Callable[[], Reply]], Reply]) -> None:
        self._model = model
        self._forward_call = forward_call

    def complete(self, request: Request) -> Reply:
        return self._forward_call(partial(self._model.complete, request))


def _bind_attempt(
    make_call: Callable[..., CallResult], arguments: dict[str, Any], taints: dict[str, Taint], *others: Any
) -> Callable[[], CallResult]:
    """Return a function that attempts `make_call(arguments, taints, *others)`.

    The caller receives a held call, and may mutate it. So each later attempt gets copies.
    """
    frozen_arguments, initial_taints = freeze_value(arguments), dict(taints)
    unused_arguments = [arguments]

    def attempt_call() -> CallResult:
        attempt_arguments = unused_arguments.pop() if unused_arguments else thaw_value(frozen_arguments)
        attempt_taints = dict(initial_taints)
        try:
            return make_call(attempt_arguments, attempt_taints, *others)
        finally:
            taints.update(attempt_taints)

    return attempt_call


class SuspendableSession(PrefetchingSession):
    """If it `is_suspended`, the next `execute_run` must have the same journal, and continues the plan."""

    can_suspend = False
    """Whether live runs use a coroutine, which costs two thread switches for each call."""
    _coroutine: ThreadCoroutine[Outcome] | None = None

    @property
    def is_suspended(self) -> bool:
        return self._coroutine is not None and self._coroutine.is_resumable

    @override
    def execute_run(self, journal: Journal, context: RunContext) -> Run:
        if not self.is_suspended:
            self._context = copy(context) if self.can_suspend else context
            return super().execute_run(journal, self._context)
        assert self._coroutine and journal is self._journal
        vars(self._context).update(vars(context))  # the executor, the authorizer and the look-ups share it
        self._cursor.cancellation, self._executor.pending_approval = context.cancellation, None
        return self._finish_run(self._coroutine.resume_execution())

    def cancel_suspended_run(self) -> None:
        """End the coroutine if it is suspended or was interrupted. The session is then unusable."""
        if self._coroutine and self._coroutine.is_suspended:
            self._coroutine.request_cancellation()
        if self._coroutine and self._coroutine.is_cancelled:
            self._interpreter.flow.expire_deadline()  # stops a plan that computes without calling the host

    @override
    def close(self) -> None:
        self.cancel_suspended_run()
        if not (self._coroutine and self._coroutine.is_cancelled):  # else its thread may still be unwinding
            super().close()

    @override
    def call(
        self,
        tool: Tool,
        arguments: dict[str, Any],
        taints: dict[str, Taint],
        control: Taint,
        line: int,
        followed: bool,
    ) -> CallResult:
        if self._coroutine is None or not self._is_live_in_coroutine():
            return super().call(tool, arguments, taints, control, line, followed)
        make_call = partial(super().call, tool)
        return self._suspend_while_held(_bind_attempt(make_call, arguments, taints, control, line, followed))

    @override
    def ask_user(self, question: UserQuestion) -> tuple[int, Taint]:
        ask_question = partial(super().ask_user, question)
        return self._suspend_while_held(ask_question) if self._is_live_in_coroutine() else ask_question()

    @override
    def ask(self, questions: Sequence[Question]) -> list[Any]:
        return self._forward_call(partial(super().ask, questions))

    @override
    def now(self) -> datetime:
        return self._forward_call(super().now)

    @override
    def _get_planner_model(self) -> Model:
        return _ForwardedModel(super()._get_planner_model(), self._forward_call)

    @override
    def _compute_outcome(self) -> Outcome:
        if not self.can_suspend or self._cursor.is_read_only:
            return super()._compute_outcome()
        self._coroutine = ThreadCoroutine(super()._compute_outcome)
        return self._coroutine.resume_execution()

    def _is_live_in_coroutine(self) -> bool:
        return self._coroutine is not None and not self._cursor.is_replaying and self._coroutine.is_current

    def _forward_call[T](self, function: Callable[[], T]) -> T:
        if self._coroutine and self._is_live_in_coroutine():
            return self._coroutine.call_in_caller(function)
        return function()

    def _suspend_while_held[T](self, attempt: Callable[[], T]) -> T:
        """Return `attempt()`. Each time that it is held, suspend, then undo its trace in the history."""
        assert self._coroutine
        call_count, flags = self.call_count, self._history.flags
        while True:
            try:
                return self._coroutine.call_in_caller(attempt)
            except RunTerminated as termination:
                approval, outcome = self._executor.pending_approval, termination.outcome
                if outcome.status != "waiting" or approval is None or approval.in_doubt:
                    raise
            self._coroutine.suspend_execution(outcome)
            del self._history.calls[call_count:]
            self._history.flags = flags
