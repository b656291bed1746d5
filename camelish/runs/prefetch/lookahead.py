"""A read-only session that collects the questions which a run will ask later in its current loop."""

from collections.abc import Sequence
from contextlib import suppress
from threading import Event
from time import perf_counter
from typing import Any, override

from camelish.interpreter.errors import Halt
from camelish.interpreter.evaluate.statements import StatementCompiler
from camelish.interpreter.host import Question
from camelish.interpreter.scope import Scope
from camelish.models import Reply, Request
from camelish.models.recorded import ReplyNotRecorded
from camelish.quarantine import Quarantine
from camelish.runs.calls import CallResult
from camelish.runs.config import SessionConfig
from camelish.runs.context import RunContext
from camelish.runs.journal import Journal, RunTerminated
from camelish.runs.prefetch.compiler import LookaheadCompiler, LoopState, is_question_certain
from camelish.runs.replay import ReplayCursor
from camelish.runs.session import Session

_MAX_LOOKAHEAD_SECONDS = 5.0  # past the end of the journal, where incomplete values can make a loop endless


class _RequestCollector:
    """A `Model` that answers from `journal`, and collects the requests that it has no reply to."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.missing_requests: dict[str, Request] = {}
        self.prefetched_keys: set[str] = set()
        """The keys of the requests that were answered by a prefetched reply."""

    def complete(self, request: Request) -> Reply:
        if replies := self._journal.replies.get((request.question_key, request.attempt)):
            return Reply.from_json(replies[0].content)
        if reply := self._journal.get_prefetched_reply(request.key):
            self.prefetched_keys.add(request.key)
            return Reply.from_json(reply.content)
        self.missing_requests[request.key] = request
        raise ReplyNotRecorded("the journal has no reply to this request")


class LookaheadSession(Session):
    """Calls no tool and no model, and writes nothing. Each instance is used once."""

    def __init__(self, config: SessionConfig, scope: Scope, window_size: int, cancellation: Event) -> None:
        """It stops after `window_size` requests that the run itself has not reached."""
        super().__init__(config, scope)
        self.loop_state = LoopState()
        self._window_size = window_size
        self._cancellation = cancellation
        self._collector: _RequestCollector | None = None

    def collect_requests(
        self, earlier_turns: Sequence[tuple[Journal, int]], journal: Journal
    ) -> list[Request]:
        """Return the unanswered requests, in the plan's order. Each earlier turn has its step count."""
        for turn, step_count in earlier_turns:
            self._replay_steps(turn, step_count, StatementCompiler)
            if self._cursor.is_replaying:
                return []
        self._collector = collector = _RequestCollector(journal)
        self._replay_steps(journal, journal.settled_count, LookaheadCompiler)
        if self._cursor.is_replaying:
            return []
        return list(collector.missing_requests.values())[: self._window_size]

    @override
    def call(self, *arguments: Any, **keywords: Any) -> CallResult:
        if self.loop_state.abandoned_count:
            self._check_bounds()
            raise RunTerminated("running")
        return super().call(*arguments, **keywords)

    @override
    def ask(self, questions: Sequence[Question]) -> list[Any]:
        if self._collector is None:
            return super().ask(questions)
        if self._quarantine is None:
            self._quarantine = Quarantine(self._collector, concurrency=1)
        self._check_bounds()
        if is_question_certain(self._interpreter.flow):
            with suppress(ReplyNotRecorded):
                return self._quarantine.ask(questions)
        raise RunTerminated("running")

    def _replay_steps(
        self, journal: Journal, step_count: int, compiler_class: type[StatementCompiler]
    ) -> None:
        self._interpreter.compiler_class = compiler_class
        self._begin_run(ReplayCursor(journal, step_count, True, self._cancellation), RunContext())
        self._compute_outcome()

    def _check_bounds(self) -> None:
        """Raise `Halt` if the window is full or the run is cancelled, and bound the remaining time."""
        assert self._collector
        request_count = len(self._collector.missing_requests) + len(self._collector.prefetched_keys)
        if request_count >= self._window_size or self._cancellation.is_set():
            raise Halt
        if request_count or self.loop_state.abandoned_count:
            flow = self._interpreter.flow
            flow.deadline = min(flow.deadline, perf_counter() + _MAX_LOOKAHEAD_SECONDS)
