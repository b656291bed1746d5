"""Lists, reviews and answers approvals, and manages remembered destinations."""

import asyncio
from functools import partial
from hashlib import sha256

from starlette.concurrency import run_in_threadpool

from camelish.agent import Agent
from camelish.capabilities.errors import CamelishError
from camelish.console.authentication import Principal
from camelish.console.errors import HttpError
from camelish.console.jobs import wait_for_result
from camelish.console.services.context import ResultPage, ServiceContext
from camelish.console.services.requests import Decision
from camelish.console.services.runs import RunService
from camelish.runs.approvals import Approval
from camelish.runs.preview import Review
from camelish.runs.remembered import RememberedDestination
from camelish.runs.result import Run
from camelish.runs.store.records import ApprovalFilter

_MAX_SUBMISSION_COUNT = 1000


class ApprovalService:
    def __init__(self, context: ServiceContext, runs: RunService) -> None:
        self._context = context
        self._store = context.store
        self._runs = runs
        self._submissions: dict[bytes, asyncio.Task[Approval]] = {}

    # Reading

    def list_approvals(
        self, principal: Principal, selection: ApprovalFilter, limit: int, offset: int
    ) -> ResultPage[Approval]:
        """Return a page of the tenant's approvals: oldest first if pending only, else newest first."""
        selection = self._context.get_access_scope(principal).restrict_approvals(selection)
        approvals, total, is_total_exact = self._store.search_approvals(selection, limit, offset)
        summaries = self._store.read_summaries([(each.run_id, each.id) for each in approvals], principal.name)
        rows = [(each, summaries.get((each.run_id, each.id))) for each in approvals]
        return ResultPage(rows, total, is_total_exact)

    def count_pending(self, principal: Principal) -> int:
        access_scope = self._context.get_access_scope(principal)
        return self._store.count_approvals(access_scope.restrict_approvals(ApprovalFilter(is_pending=True)))

    def find_next_pending(self, principal: Principal, run_id: str) -> Approval | None:
        """Return the pending approval of `run_id`, or else the oldest one of any run."""
        access_scope = self._context.get_access_scope(principal)
        for selection in (ApprovalFilter(is_pending=True, run_id=run_id), ApprovalFilter(is_pending=True)):
            if approvals := self._store.list_approvals(access_scope.restrict_approvals(selection), limit=1):
                return approvals[0]
        return None

    def read_approval(self, principal: Principal, approval_id: str) -> tuple[Approval, Run]:
        """Return an approval with its `words`, and with its `call` if the replay shows that same call."""
        run_id = self._context.get_access_scope(principal).get_approval(approval_id).run_id
        run, _ = self._runs.read_run(principal, run_id)
        approval = next(each for each in run.journal.approvals if each.id == approval_id)
        latest = [each for each in run.journal.approvals if each.index == approval.index][-1]
        if approval is latest and approval.state != "void":
            approval.call = next((call for call in run.calls if call.index == approval.index), None)
        return approval, run

    def review_approval(self, principal: Principal, approval_id: str) -> Review:
        """Preview the run past a pending approval. This makes reads and model requests, but no effect."""
        run_id = self._context.get_access_scope(principal).get_approval(approval_id).run_id
        return self._context.get_agent(run_id).review_approval(approval_id, principal.name)

    # Answering

    async def answer_approval(
        self, principal: Principal, approval_id: str, decision: Decision, timeout_seconds: float
    ) -> Approval:
        """Record `decision`, resume the run, and wait up to `timeout_seconds` for it."""
        approval, agent = await run_in_threadpool(self._record_answer, principal, approval_id, decision)
        if agent:
            job = self._context.jobs.start_job(approval.run_id, partial(agent.resume, approval.run_id))
            await wait_for_result(job, timeout_seconds)
        if approval.state == "void":
            message = "the approval had expired, so the call was not made"
            raise HttpError(409, message, "the run asks again, with the call as it is now")
        return approval

    async def submit_answer_once(
        self, principal: Principal, approval_id: str, decision: Decision, form: object, timeout_seconds: float
    ) -> Approval:
        """As `answer_approval`, but a repeat of `form`, as from a double click, shares the first result."""
        key = sha256(ascii((principal, approval_id, form)).encode()).digest()
        if key not in self._submissions:
            if len(self._submissions) >= _MAX_SUBMISSION_COUNT:
                del self._submissions[next(iter(self._submissions))]
            self._submissions[key] = asyncio.create_task(
                self.answer_approval(principal, approval_id, decision, timeout_seconds)
            )
        try:
            return await asyncio.shield(self._submissions[key])
        except Exception:
            self._submissions.pop(key, None)
            raise

    def _record_answer(
        self, principal: Principal, approval_id: str, decision: Decision
    ) -> tuple[Approval, Agent | None]:
        run_id = self._context.get_access_scope(principal).get_approval(approval_id).run_id
        try:
            agent = self._context.get_agent(run_id)
        except CamelishError:
            if (
                decision.answer != "refused"
            ):  # a refusal is recorded even if this server cannot resume the run
                raise
            agent = None
        if agent and decision.index is not None:
            return agent.record_answer(approval_id, principal.name, decision.index), agent
        if agent and decision.answer == "approved":
            options = decision.model_dump(exclude={"answer"}, exclude_defaults=True)
            return agent.record_approval(approval_id, principal.name, **options), agent
        return self._store.answer_approval(approval_id, decision.answer, principal.name), agent

    # Remembered destinations

    def list_remembered(self, principal: Principal) -> list[RememberedDestination]:
        principal.require_role("approve")
        access_scope = self._context.get_access_scope(principal)
        entries = self._store.remembered.list_destinations()
        return [entry for entry in entries if access_scope.includes_tenant(entry.tenant)]

    def revoke_remembered(self, principal: Principal, remembered_id: str) -> None:
        if not any(entry.id == remembered_id for entry in self.list_remembered(principal)):
            raise HttpError(404, "there is no such remembered destination")
        self._store.remembered.revoke_destination(remembered_id, principal.name)
