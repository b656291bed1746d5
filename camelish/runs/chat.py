"""A chat: a sequence of runs that share variables and labels."""

from collections.abc import Callable
from threading import Lock

from camelish.runs.context import RunContext, run_with_async_context
from camelish.runs.identifiers import generate_id
from camelish.runs.journal import Journal, RunSpec
from camelish.runs.result import Run
from camelish.runs.runner import RESUME_READER, Runner
from camelish.runs.suspension.session import SuspendableSession


class Chat:
    """Each turn is a run. The planner sees earlier requests and plans, never their output."""

    def __init__(self, runner: Runner, build_spec: Callable[..., RunSpec]) -> None:
        self.id = generate_id()
        self._runner = runner
        self._build_spec = build_spec
        self._session: SuspendableSession | None = None
        """The session of the last turn, if that turn has a final outcome."""
        self._last_turn: Journal | None = None
        self._last_start_count = 0
        self._lock = Lock()

    def send(self, request: str) -> Run:
        """Run one turn. If it waits, `Agent.approve` resumes it, and the next turn continues from there."""
        return self._run_turn(RunContext(self._runner.config.limits.tool_seconds), request)

    async def asend(self, request: str) -> Run:
        """The async form of `send`."""
        return await run_with_async_context(self._runner.config.limits.tool_seconds, self._run_turn, request)

    def _run_turn(self, context: RunContext, request: str) -> Run:
        runner, spec = self._runner, self._build_spec(request=request)
        with self._lock:
            last_turn = self._reload_last_turn()
            spec.chat_id = self.id
            spec.previous_turn = (last_turn.id, last_turn.settled_count) if last_turn else None
            with runner.store.open_run(None, spec, runner.setup) as journal:
                session = self._session or runner.build_session(journal)
                session.can_suspend = True
                journal.begin_run()
                self._session, self._last_turn = None, journal
                self._last_start_count = journal.start_count
                run, session = runner.execute_run(context, journal, session)
                if journal.outcome.is_final:
                    self._session = session
                elif session.is_suspended:
                    runner.sessions.add_session(journal, session)
                return run

    def _reload_last_turn(self) -> Journal | None:
        """Return the last turn's current journal. If that turn was continued, replace the session."""
        last_turn = self._last_turn
        if last_turn is None:
            return None
        if self._session is None or last_turn.outcome.status == "failed":
            last_turn = self._runner.store.read_journal(last_turn.id, RESUME_READER)
        if last_turn.start_count != self._last_start_count:
            self._session = self._runner.sessions.pop_finished_session(last_turn)
        return last_turn
