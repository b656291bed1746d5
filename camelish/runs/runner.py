"""The life cycle of a run: lock it, build a session for its journal, execute it, and journal the outcome."""

import logging
from contextlib import closing, nullcontext, suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.policy.call import Call
from camelish.interpreter.scope import Scope
from camelish.runs.config import SessionConfig
from camelish.runs.context import RunContext
from camelish.runs.errors import ErrorKind, RunConflict
from camelish.runs.identifiers import validate_identifier
from camelish.runs.journal import Journal, Outcome, RunSpec, RunTerminated
from camelish.runs.log import logger
from camelish.runs.result import Run
from camelish.runs.rewind import rewind_failed_run
from camelish.runs.store.memory import MemoryStore
from camelish.runs.store.protocol import RunStore
from camelish.runs.suspension.cache import SessionCache
from camelish.runs.suspension.session import SuspendableSession
from camelish.runs.timeouts import ToolTimeout

RESUME_READER = "(resume)"
"""The reader that the audit log names when a journal is read in order to continue a run."""


class Runner:
    """Executes the runs of one agent against one store. Thread-safe."""

    def __init__(self, config: SessionConfig, store: RunStore, setup: dict[str, Any] | None) -> None:
        self.config = config
        self.store = store
        self.setup = setup
        self.sessions = SessionCache()
        self.get_scope = lru_cache(64)(self._build_scope)

    def copy_with(self, **changes: Any) -> Runner:
        """Return a runner of the same tools and store, with `changes` to its `SessionConfig`."""
        runner = copy(self)
        runner.config = replace(self.config, **changes)
        return runner

    def start_run(
        self, context: RunContext, run_id: str | None, spec: RunSpec, is_dry_run: bool = False
    ) -> Run:
        """Start a run, or resume it if `run_id` exists. Raise `RunConflict` if another user owns that id."""
        store, runner = (MemoryStore(), self.copy_with(approver=None)) if is_dry_run else (self.store, self)
        with store.open_run(validate_identifier("run id", run_id), spec, self.setup) as journal:
            if (spec.user, spec.tenant) != (journal.spec.user, journal.spec.tenant):
                raise RunConflict(f"the run id {run_id} is taken by another user's run", "use a new id")
            return runner._continue_run(context, journal, is_dry_run)

    def resume_run(self, context: RunContext, run_id: str) -> Run:
        """Continue the run's suspended session if nothing else has changed the run, and otherwise replay."""
        cached = self.sessions.pop_session(validate_identifier("run id", run_id))
        try:
            with self.store.open_run(run_id, cached_journal=cached.journal if cached else None) as journal:
                if cached is None or not cached.can_resume(journal):
                    return self._continue_run(context, journal)
                journal.begin_run()
                session, cached = cached.session, None
                return self._execute_and_release(context, journal, session)
        finally:
            if cached:
                cached.session.close()

    def retry_run(self, context: RunContext, run_id: str) -> Run:
        """Rewind a failed run to its cause and continue it. Any other run is resumed."""
        with self.store.open_run(validate_identifier("run id", run_id)) as journal:
            if journal.outcome.status != "failed":
                return self._continue_run(context, journal)
            if journal.is_purged:
                raise RunConflict(f"run {run_id} cannot be retried, because its payloads were purged")
            error_kind = journal.outcome.error_kind
            has_later_turn = self.store.has_later_turn(journal)
            if has_later_turn and journal.outcome.is_final:
                raise RunConflict(
                    f"run {run_id} cannot be retried, because a later chat turn depends on its failure",
                    "send the request again as a new turn",
                )
            session = self.build_session(journal)
            journal.record_event("run_retried")
            journal.begin_run()
            if not has_later_turn:
                with suppress(RunTerminated):  # a store failure, which the session's next write reports
                    rewind_failed_run(journal, error_kind, self.config.tools, session.call_count)
            return self._execute_and_release(context, journal, session)

    def replay_run(self, journal: Journal, reader: str) -> Run:
        """Rebuild a run read-only in a new session. If it cannot be replayed, the result is `partial`."""
        if not journal.is_purged:
            with suppress(CamelishError), closing(self.build_session(journal, reader)) as session:
                return self._enable_explanations(session.replay_run(journal), reader)
        return Run.from_outcome(journal)

    def build_session(
        self, journal: Journal, reader: str = RESUME_READER, is_dry_run: bool = False, is_exact: bool = False
    ) -> SuspendableSession:
        """Return a new session for `journal`. For a chat's turn, it has replayed the earlier turns."""
        earlier_turns, spec = [], journal.spec
        while spec.previous_turn:
            previous_id, step_count = spec.previous_turn
            turn = self.store.read_journal(previous_id, reader)
            earlier_turns.append((turn, step_count))
            spec = turn.spec
        scope = self.get_scope(None if spec.tool_names is None else tuple(spec.tool_names))
        session = SuspendableSession(self.config, scope, is_dry_run, is_exact)
        for turn, step_count in reversed(earlier_turns):
            if turn.is_purged or session.replay_run(turn, step_count).partial:
                raise RunConflict(f"the chat's earlier turn {turn.id} can no longer be replayed")
        return session

    def execute_run(
        self, context: RunContext, journal: Journal, session: SuspendableSession, is_dry_run: bool = False
    ) -> tuple[Run, SuspendableSession]:
        """Execute a locked run after `begin_run`, and journal its outcome.

        Return the run and the session that finished it, which is not `session` after a timeout.
        """
        try:
            with context.observer.observe_run(journal) if context.observer else nullcontext():
                run, session = self._execute_to_outcome(context, journal, session, is_dry_run)
            if not is_dry_run:
                self._report_run_end(run)
        except BaseException:
            session.cancel_suspended_run()
            raise
        if run.status != "waiting":  # the store could not journal the hold
            session.cancel_suspended_run()
        return run, session

    def _report_run_end(self, run: Run) -> None:
        try:
            if self.config.on_run_end:
                self.config.on_run_end(run)
        except Exception as error:
            logger.error("run %s: `on_run_end` failed with %s", run.id, type(error).__name__)

    def _execute_to_outcome(
        self, context: RunContext, journal: Journal, session: SuspendableSession, is_dry_run: bool
    ) -> tuple[Run, SuspendableSession]:
        try:
            while True:
                try:
                    run = context.timer.run_with_timeouts(partial(session.execute_run, journal, context))
                    break
                except ToolTimeout as timeout:
                    if timeout.timer is not context.timer:
                        raise
                    counts = context.timeout_counts
                    counts[session.position] = counts.get(session.position, 0) + 1
                    journal.record_event("call_timed_out", logging.WARNING, step=session.position)
                    session = self.build_session(journal, is_dry_run=is_dry_run)
        except BaseException as error:
            if not isinstance(
                error, Exception
            ):  # after Ctrl-C a worker thread may still be executing the plan
                context.cancellation.set()
            with suppress(RunTerminated):
                journal.end_run(Outcome("failed", "the run was interrupted", ErrorKind.INTERRUPTED))
            raise
        return self._enable_explanations(_end_run(journal, run), RESUME_READER), session

    def _enable_explanations(self, run: Run, reader: str) -> Run:
        run.replay_exactly = partial(self._replay_exactly, run.journal, reader)
        return run

    def _replay_exactly(self, journal: Journal, reader: str) -> list[Call]:
        """Return the calls of a run and its earlier turns with full provenance, as far as they replay."""
        with suppress(CamelishError), closing(self.build_session(journal, reader, is_exact=True)) as session:
            run = session.replay_run(journal)
            return run.earlier + run.calls
        return []

    def _continue_run(self, context: RunContext, journal: Journal, is_dry_run: bool = False) -> Run:
        if journal.is_purged or journal.outcome.is_final:
            return self.replay_run(journal, RESUME_READER)
        session = self.build_session(journal, is_dry_run=is_dry_run)
        session.can_suspend = journal.outcome.status == "waiting"  # a run that was held may be held again
        journal.begin_run()
        return self._execute_and_release(context, journal, session, is_dry_run)

    def _execute_and_release(
        self, context: RunContext, journal: Journal, session: SuspendableSession, is_dry_run: bool = False
    ) -> Run:
        """Execute the run. Cache its session if that is suspended, or can serve a chat's next turn."""
        self.sessions.discard_session(journal.id)
        run, session = self.execute_run(context, journal, session, is_dry_run)
        if session.is_suspended or (journal.spec.chat_id and journal.outcome.is_final):
            self.sessions.add_session(journal, session)
        else:
            session.close()
        return run

    def _build_scope(self, tool_names: tuple[str, ...] | None) -> Scope:
        tools = self.config.tools
        return Scope({name: tool for name, tool in tools.items() if tool_names is None or name in tool_names})


def _end_run(journal: Journal, run: Run) -> Run:
    """Journal the outcome of `run`. Return it, or a failed copy if the store cannot be written."""
    try:
        journal.end_run(Outcome(run.status, run.error, run.error_kind, run.output))
    except RunTerminated as termination:
        if run.error_kind is not ErrorKind.STORE:
            return replace(run, status="failed", error=termination.outcome.error, error_kind=ErrorKind.STORE)
    return run
