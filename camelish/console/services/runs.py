"""Starts, lists, reads and resumes runs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any

from starlette.concurrency import run_in_threadpool

from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.console.authentication import Principal
from camelish.console.errors import HttpError
from camelish.console.jobs import Job, wait_for_result
from camelish.console.services.context import ResultPage, ServiceContext
from camelish.console.services.requests import NewRun
from camelish.runs.approvals import OUTCOME_UNKNOWN
from camelish.runs.errors import RESUMABLE_ERROR_KINDS
from camelish.runs.identifiers import generate_id
from camelish.runs.result import Run
from camelish.runs.store.records import RunFilter, RunRecord

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class SavedPlan:
    source: str
    item_tool: str | None = None
    """The read tool whose result is bound to `item`."""


@dataclass(frozen=True)
class _RunInput:
    request: str | None
    source: str | None
    bindings: dict[str, tuple[str, dict[str, Any]]]

    def matches_run(self, run: Run) -> bool:
        spec = run.journal.spec
        bindings = {name: tuple(call) for name, call in (spec.bindings or {}).items()}
        return (spec.request, spec.source, bindings) == (self.request, self.source, self.bindings)


class RunService:
    def __init__(self, context: ServiceContext, plans: Mapping[str, SavedPlan]) -> None:
        self._context = context
        self._store, self._jobs = context.store, context.jobs
        self._plans = dict(plans)
        for name, plan in plans.items():
            self._validate_plan(name, plan)

    # Reading

    def list_runs(
        self, principal: Principal, selection: RunFilter, limit: int, offset: int
    ) -> ResultPage[RunRecord]:
        """Return a page of the accessible runs that match `selection`, newest first."""
        self._store.recover_effects_in_doubt()
        selection = self._context.get_access_scope(principal).restrict_runs(selection)
        result = self._store.search_runs(selection, limit, offset)
        if selection.text and not result.total:  # a purged run has no summary, and is found only by its id
            result = self._store.search_runs(
                replace(selection, text=None, ids=[selection.text]), limit, offset
            )
        summaries = self._store.read_summaries([(record.id, "") for record in result.items], principal.name)
        rows = [(record, summaries.get((record.id, ""))) for record in result.items]
        return ResultPage(rows, result.total, result.is_total_exact)

    def read_run(self, principal: Principal, run_id: str) -> tuple[Run, RunRecord]:
        """Return a run with its payloads, and audit the access."""
        had_job = self._jobs.get_job(run_id) is not None
        access_scope = self._context.get_access_scope(principal)
        record = access_scope.get_run(run_id)
        if record.note == OUTCOME_UNKNOWN and record.status != "waiting":
            self._store.recover_effects_in_doubt()
            record = access_scope.get_run(run_id)
        run = self.inspect_run(principal, run_id)
        is_resuming = run.error_kind in RESUMABLE_ERROR_KINDS or _has_answered_approval(run)
        if had_job and is_resuming and self._jobs.get_job(run_id):  # the job has not written its status yet
            run.status, run.pending, run.error, run.error_kind = "running", None, None, None
        return run, record

    def inspect_run(self, principal: Principal, run_id: str) -> Run:
        """Replay a run, or return it `partial` if its agent is unavailable. The caller checks access."""
        try:
            return self._context.get_agent(run_id).inspect(run_id, principal.name)
        except CamelishError:
            return Run.from_outcome(self._store.read_journal(run_id, principal.name))

    async def wait_for_run(self, principal: Principal, run_id: str, timeout_seconds: float) -> Run:
        """Read a run, after waiting up to `timeout_seconds` if this server is executing it."""
        if job := self._jobs.get_job(run_id):
            await run_in_threadpool(self._context.get_access_scope(principal).get_run, run_id)
            await wait_for_result(job, timeout_seconds)
        return (await run_in_threadpool(self.read_run, principal, run_id))[0]

    # Starting

    async def start_run(
        self, principal: Principal, new_run: NewRun, idempotency_key: str | None, timeout_seconds: float
    ) -> Run:
        """Start a run, or return the one that this user started with `idempotency_key`."""
        run_input, run_id, record = self._resolve_input(principal, new_run), generate_id(), None
        if idempotency_key:
            scoped_key = json.dumps([principal.tenant, principal.user, idempotency_key])
            run_id = sha256(scoped_key.encode()).hexdigest()[:32]
            record = await run_in_threadpool(self._store.get_run, run_id)
        job = self._jobs.get_job(run_id)
        is_new = record is None and job is None
        if is_new:
            self._jobs.require_capacity()
            job = self._jobs.start_job(run_id, partial(self._execute_run, principal, run_input, run_id))
            result: Run | None = await wait_for_result(job, timeout_seconds)
            if result and not idempotency_key:
                return result
        if job:
            await self._wait_until_stored(run_id, job)
        run, record = await run_in_threadpool(self.read_run, principal, run_id)
        if not (run.journal.is_purged or run_input.matches_run(run)):
            raise HttpError(409, "this idempotency key was used for a different run", "use a new key")
        if is_new or not (job or _is_interrupted(record)):
            return run
        return await (self.wait_for_run if job else self.resume_run)(principal, run_id, timeout_seconds)

    def _resolve_input(self, principal: Principal, new_run: NewRun) -> _RunInput:
        # The author of a plan's source calls the tools directly, which needs a separate role.
        principal.require_role("start" if new_run.plan is None else "plan")
        source, item_tool = new_run.plan, None
        if new_run.saved_plan is not None:
            if (plan := self._plans.get(new_run.saved_plan)) is None:
                raise HttpError(404, "there is no such saved plan", "they are set under [console.plans]")
            source, item_tool = plan.source, plan.item_tool
        if new_run.item is None:
            if item_tool:
                raise HttpError(422, f"this plan needs `item`, with the arguments of `{item_tool}`")
            return _RunInput(new_run.request, source, {})
        if not item_tool:
            raise HttpError(422, "`item` is valid only with a saved plan that takes one")
        return _RunInput(None, source, {"item": (item_tool, new_run.item)})

    def _execute_run(self, principal: Principal, run_input: _RunInput, run_id: str) -> Run:
        agent = self._context.agent
        options: dict[str, Any] = {"tenant": principal.tenant, "only": principal.tool_names, "run_id": run_id}
        if run_input.source is None:
            return agent.run(run_input.request or "", principal.user, **options)
        return agent.run_plan(run_input.source, principal.user, bind=run_input.bindings, **options)

    async def _wait_until_stored(self, run_id: str, job: Job) -> None:
        """Wait until the run is in the store, so that no client receives an id that a crash could lose."""
        while not await run_in_threadpool(self._store.get_run, run_id):
            if await wait_for_result(job, _POLL_SECONDS):
                return

    def _validate_plan(self, name: str, plan: SavedPlan) -> None:
        agent = self._context.agent
        read_tools = [tool.name for tool in agent.tools.values() if tool.effect == "read"]
        try:
            if plan.item_tool and plan.item_tool not in read_tools:
                raise CamelishError(
                    "its `item` must name a read tool", did_you_mean(plan.item_tool, read_tools)
                )
            agent.check(plan.source, known=["item"] if plan.item_tool else [])
        except CamelishError as error:
            raise CamelishError(f"the saved plan `{name}`: {error.message}", error.hint) from None

    # Resuming

    async def resume_run(self, principal: Principal, run_id: str, timeout_seconds: float) -> Run:
        """Continue a stopped or interrupted run. A held call stays held."""
        record = await run_in_threadpool(self._context.get_access_scope(principal).get_run, run_id)
        if not _may_resume(principal, record):
            principal.require_role("operate")
        agent = await run_in_threadpool(self._context.get_agent, run_id)
        if not self._jobs.get_job(run_id):
            self._jobs.require_capacity()
            self._jobs.start_job(run_id, partial(agent.resume, run_id))
        return await self.wait_for_run(principal, run_id, timeout_seconds)


def can_resume(principal: Principal, run: Run, record: RunRecord) -> bool:
    """Return whether resuming would advance `run`, and `principal` may do it."""
    return (_is_interrupted(record) or _has_answered_approval(run)) and _may_resume(principal, record)


def _may_resume(principal: Principal, record: RunRecord) -> bool:
    is_starter = record.user == principal.user and principal.roles & {"start", "plan"}
    return bool(is_starter or principal.roles & {"approve", "operate"})


def _is_interrupted(record: RunRecord) -> bool:
    has_crashed = record.status == "running" and record.note is not None
    return not record.purged and (has_crashed or record.error_kind in RESUMABLE_ERROR_KINDS)


def _has_answered_approval(run: Run) -> bool:
    return run.pending is not None and run.pending.state != "pending"
