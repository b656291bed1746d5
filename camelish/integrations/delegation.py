"""Runs a framework's tool call as a camelish run, and applies the framework's approval to one held call.

Frameworks execute a tool call again after an approval. The run id is therefore derived from the call, so that
the second execution continues the first one's run. Each answer is applied to one approval id, so that a
repeated or late answer cannot approve a later held call.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from camelish.agent import Agent
from camelish.capabilities.support.event_loop import run_in_thread
from camelish.runs.approvals import Approval
from camelish.runs.errors import ApprovalConflict, RunNotFound
from camelish.runs.result import Run
from camelish.runs.runner import RESUME_READER
from camelish.runs.serialization.display import to_plain_json
from camelish.runs.summary import RunSummary, summarize_run

type Identity = str | Callable[[Any], str | None] | None
"""A user or tenant, or a function that returns it from the framework's context."""

DEFAULT_TOOL_NAME = "run_request"
DEFAULT_DESCRIPTION = (
    "Have the user's agent carry out a request, given in plain words. The status is done, waiting (for a "
    "person's approval), denied or failed. Parts of the output that depend on other people's text may be "
    "withheld, and only the user can read those."
)


class RequestArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    request: str = Field(description="The user's request.")


class ResumableArguments(RequestArguments):
    resume: str | None = Field(None, description="Only if an earlier result gave you a value for it.")


@dataclass(frozen=True)
class Delegation:
    """An agent, acting for one user and tenant on behalf of a calling model."""

    agent: Agent
    user: str | None
    tenant: str | None
    untrusted: bool = False

    def derive_run_id(self, request: str, *call_key: object) -> str:
        """Return the same id for each execution of the tool call that `call_key` identifies."""
        return sha256(json.dumps([self.user, self.tenant, request, *call_key]).encode()).hexdigest()[:32]

    def locate_call(self, arguments: ResumableArguments, *call_key: object) -> tuple[str, str | None]:
        """Return the ids of the run and approval that a tool call is for. None is the first approval."""
        if arguments.resume:
            run_id, _, approval_id = arguments.resume.partition(":")
            return run_id, approval_id
        return self.derive_run_id(arguments.request, *call_key), None

    async def start_run(self, request: str, run_id: str | None) -> Run:
        """Run `request`, or continue `run_id` if it exists."""
        return await self.agent.arun(request, self.user, tenant=self.tenant, run_id=run_id)

    async def find_run(self, run_id: str) -> Run | None:
        """Continue and return `run_id`, or return None unless it belongs to this user and tenant."""
        try:
            run = await run_in_thread(lambda: self.agent.inspect(run_id, RESUME_READER))
        except RunNotFound:
            return None
        if (run.user, run.tenant) != (self.user, self.tenant):
            return None
        return await self.agent.aresume(run_id)

    async def answer_approval(
        self, run: Run, approval_id: str | None, by: str, is_approved: bool, edits: Mapping[str, Any] = {}
    ) -> Run:
        """Answer the approval if `run` still waits for it. `edits` replace arguments of the held call."""
        approval = find_approval(run, approval_id)
        if approval is None:
            return run
        with suppress(ApprovalConflict):  # it was answered elsewhere just now
            if not is_approved:
                return await self.agent.arefuse(approval.id, by)
            # An edited value loses its label, so only values that differ count as edits.
            held = get_held_arguments(approval)
            changes = {key: value for key, value in edits.items() if key not in held or held[key] != value}
            return await self.agent.aapprove(approval.id, by, arguments=changes)
        return await self.agent.aresume(run.id)

    def summarize_run(self, run: Run) -> RunSummary:
        return summarize_run(run, self.agent.policy.allows_host, untrusted=self.untrusted)

    def summarize_resumable_run(self, run: Run, approval_id: str | None) -> RunSummary:
        """As `summarize_run`. If `run` waits for a later approval, tell the model how to request that."""
        summary, approval = self.summarize_run(run), get_answerable_approval(run)
        if approval and not find_approval(run, approval_id):
            summary.note = (
                f'To ask for the next approval, repeat this call with resume="{run.id}:{approval.id}".'
            )
        return summary


def resolve_identity(identity: Identity, context: Any) -> str | None:
    return identity(context) if callable(identity) else identity


def get_answerable_approval(run: Run) -> Approval | None:
    """Return the approval that `run` waits for, unless it is in doubt or a question: yes is no answer."""
    approval = run.pending
    return approval if approval and not (approval.in_doubt or approval.is_question) else None


def find_approval(run: Run, approval_id: str | None) -> Approval | None:
    """Return the approval `approval_id`, or with None the run's first, if `run` waits for it."""
    approval = get_answerable_approval(run)
    if approval and approval_id is None:
        approval_id = run.journal.approvals[0].id
    return approval if approval and approval.id == approval_id else None


def get_held_arguments(approval: Approval) -> dict[str, Any]:
    """Return the arguments of the held call as JSON data."""
    return dict(to_plain_json(approval.call.arguments)) if approval.call else {}


def describe_approval(approval: Approval) -> dict[str, Any]:
    """Return what a person needs in order to answer `approval`. It holds untrusted text."""
    return {
        "name": approval.tool,
        "args": get_held_arguments(approval),
        "description": approval.words,
        "run_id": approval.run_id,
        "approval_id": approval.id,
    }
