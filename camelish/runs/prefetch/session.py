"""A session that prefetches replies after a slow request in a loop."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from time import thread_time
from typing import Any, override

from camelish.capabilities.policy.budgets import Quantity
from camelish.interpreter.host import Question
from camelish.interpreter.scope import Scope
from camelish.models import Request
from camelish.quarantine import Quarantine
from camelish.runs.config import SessionConfig
from camelish.runs.context import RunContext
from camelish.runs.log import logger
from camelish.runs.prefetch.lookahead import LookaheadSession
from camelish.runs.prefetch.schedule import LookaheadSchedule
from camelish.runs.prefetch.sender import PrefetchSender, PrefetchStopped
from camelish.runs.replay import ReplayCursor
from camelish.runs.session import Session

_WINDOW_FACTOR = 16  # times `concurrency`: the smallest number of requests that a look-ahead covers
_SECONDS_PER_PLAN = 0.005  # estimates of the CPU time of a replay, until one has been measured
_SECONDS_PER_CALL = 0.0001


class PrefetchingSession(Session):
    """Its runs have the same steps, replies and labels as those of a `Session`."""

    def __init__(
        self, config: SessionConfig, scope: Scope, is_dry_run: bool = False, is_exact: bool = False
    ) -> None:
        super().__init__(config, scope, is_dry_run, is_exact)
        self._turn_cursors: list[ReplayCursor] = []
        self._replay_seconds: float | None = None

    @override
    def ask(self, questions: Sequence[Question]) -> list[Any]:
        wait_durations = self._models["quarantine"].wait_durations
        initial_count = len(wait_durations)
        answers = super().ask(questions)
        self._question_count += len(questions)
        if len(wait_durations) > initial_count and self._can_prefetch():
            # The minimum, because the threads of a batch also wait for each other.
            line, wait_seconds = self._interpreter.flow.line, min(wait_durations[initial_count:])
            if self._schedule.record_wait(line, wait_seconds) and self._has_loop():
                self._schedule.record_prefetch(line, self._prefetch_replies())
        return answers

    def _begin_run(self, cursor: ReplayCursor, context: RunContext) -> None:
        super()._begin_run(cursor, context)
        self._turn_cursors.append(cursor)
        self._schedule = LookaheadSchedule()
        self._question_count = 0
        self._failed_keys: set[str] = set()

    def _can_prefetch(self) -> bool:
        is_sequential = self._models["quarantine"].sequential or self._config.concurrency == 1
        return not is_sequential and not self._journal.format_1_replies

    def _has_loop(self) -> bool:
        """Return whether the current plan has a loop, or could call an earlier plan's function."""
        *earlier_plans, plan = self._interpreter.plans
        if any(isinstance(node, ast.For | ast.comprehension) for node in ast.walk(plan.tree)):
            return True
        return any(isinstance(node, ast.FunctionDef) for each in earlier_plans for node in each.tree.body)

    def _prefetch_replies(self) -> int:
        """Look ahead and send the requests, in rounds, until none are left. Return how many were sent."""
        sender = PrefetchSender(self._models["quarantine"], self._get_remaining_budgets(), self._failed_keys)
        with suppress(PrefetchStopped):
            while len(requests := self._collect_requests()) > 1:  # the run sends a single one as quickly
                Quarantine(sender, self._config.concurrency).fetch_replies(requests)
        return sender.sent_count

    def _collect_requests(self) -> list[Request]:
        if not self._schedule.can_afford(self._estimate_replay_seconds()):
            return []
        # The window grows with the run, so the replays take linear time in total.
        window_size = max(_WINDOW_FACTOR * self._config.concurrency, self._question_count)
        earlier_turns = [(cursor.journal, cursor.position) for cursor in self._turn_cursors[:-1]]
        cpu_start = thread_time()
        lookahead = LookaheadSession(self._config, self._scope, window_size, self._cursor.cancellation)
        try:
            requests = lookahead.collect_requests(earlier_turns, self._journal)
        except Exception as error:  # the run does not depend on a look-ahead
            logger.warning("run %s: a look-ahead failed with %s", self._journal.id, type(error).__name__)
            requests = []
        finally:
            lookahead.close()
        self._replay_seconds = thread_time() - cpu_start
        self._schedule.record_lookahead(self._replay_seconds, len(requests))
        return [request for request in requests if request.key not in self._failed_keys]

    def _estimate_replay_seconds(self) -> float:
        estimate = _SECONDS_PER_PLAN * len(self._interpreter.plans) + _SECONDS_PER_CALL * self.call_count
        return estimate if self._replay_seconds is None else self._replay_seconds

    def _get_remaining_budgets(self) -> dict[str, Quantity]:
        budgets = self._executor.gate.budgets
        remaining: dict[str, Quantity] = {"calls": self._config.limits.model_calls - self._question_count}
        if "model tokens" in budgets.limits:
            remaining["tokens"] = budgets.limits["model tokens"] - budgets.usage["model tokens"]
        if "model dollars" in budgets.limits:
            total = self._cost_meter.total
            remaining["dollars"] = -1 if total is None else budgets.limits["model dollars"] - total
        return remaining
