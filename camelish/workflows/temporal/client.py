"""Submits runs to the workers. The request goes in the store, and only the run's id goes to Temporal."""

from collections.abc import Awaitable, Iterable
from datetime import timedelta
from typing import Any

from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from camelish.agent import Agent
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.support.event_loop import run_awaitable
from camelish.runs.errors import RunNotFound
from camelish.runs.identifiers import generate_id
from camelish.runs.specs import Bindings
from camelish.workflows.state import compute_id
from camelish.workflows.temporal.settings import TemporalSettings, get_shared_store
from camelish.workflows.temporal.workflow import WORKFLOW_NAME


class Temporal:
    """A connection, which threads may share. `agent` has the tools and the store that the workers have."""

    def __init__(self, agent: Agent, settings: TemporalSettings | None = None) -> None:
        self.settings = settings or TemporalSettings()
        self._agent = agent
        self._store = get_shared_store(agent)
        self._client = run_awaitable(self.settings.connect_client())

    def submit(
        self,
        request: str,
        user: str | None = None,
        *,
        tenant: str | None = None,
        only: Iterable[str] | None = None,
        key: str | None = None,
    ) -> str:
        """Have a worker plan and run `request`. Return the run id, which `user` and `key` determine."""
        return self._record_and_dispatch(key, user, tenant, request=request, only=only)

    def submit_plan(
        self,
        source: str,
        user: str | None = None,
        *,
        tenant: str | None = None,
        only: Iterable[str] | None = None,
        key: str | None = None,
        bind: Bindings | None = None,
    ) -> str:
        """As `submit`, for a saved plan. It is checked first."""
        self._agent.check(source, known=bind or ())
        return self._record_and_dispatch(key, user, tenant, source=source, only=only, bind=bind)

    def dispatch(self, run_id: str) -> None:
        """Have a worker resume `run_id` until it ends or waits, unless its workflow is already running."""
        self._send_request(
            self._client.start_workflow(
                WORKFLOW_NAME,
                self.settings.takeover_seconds,
                id=run_id,
                task_queue=self.settings.task_queue,
                task_timeout=timedelta(seconds=min(self.settings.takeover_seconds, 60)),
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
        )

    def wait(self, run_id: str) -> str:
        """Block until the run ends or waits, and return its status. `Agent.inspect` returns its details."""
        if self._store.get_run(run_id) is None:
            raise RunNotFound.for_id(run_id)
        try:
            self._send_request(self._client.get_workflow_handle(run_id).result())
        except WorkflowFailureError:
            raise CamelishError(
                f"Temporal gave up on run {run_id}", "see the workers' output, then dispatch it again"
            ) from None
        run = self._store.get_run(run_id)
        assert run
        return run.status

    def _record_and_dispatch(self, key: str | None, user: str | None, tenant: str | None, **spec: Any) -> str:
        run_id = generate_id() if key is None else compute_id(user, tenant, key)
        self._agent.record(run_id, user, tenant, **spec)
        self.dispatch(run_id)
        return run_id

    def _send_request[T](self, request: Awaitable[T]) -> T:
        try:
            return run_awaitable(request)
        except RPCError as error:
            is_not_found = error.status == RPCStatusCode.NOT_FOUND
            raise CamelishError(
                f"the request to Temporal at {self.settings.address} failed: {error.status.name.lower()}",
                "check `namespace` in [temporal]" if is_not_found else "check that it is up, and [temporal]",
            ) from None
