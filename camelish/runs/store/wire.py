"""The stored form of runs, and its conversion from and to the runtime classes.

The field names in this module are stored data. Never rename one; a new field needs a default. A run's
payloads are JSON documents with these part names:

| Part | Document |
|---|---|
| `start` | `StartPayload` |
| `step/POSITION` | `StepPayload` |
| `answer/ID` | `AnswerPayload`. A prefetched one is rewritten with its question's key when it is used |
| `approval/ID` | The approval's description, as a string |
| `terms/ID` | `TermsPayload` of that approval |
| `review/ID` | `ReviewPayload` |
| `outcome` | `OutcomePayload` |
| `reply/NUMBER` | Format 1 only: a prompt's hash, and a reply of the quarantined model |
"""

from typing import Any

from pydantic import BaseModel

from camelish.capabilities.declarations import decode_declaration, encode_declaration
from camelish.runs.approvals import AcceptedCall, ApprovalTerms, StoredReview
from camelish.runs.journal import ModelReply, RunSpec, Step, StepState
from camelish.runs.serialization.codec import encode_value
from camelish.runs.serialization.decoding import decode_value


class StartPayload(BaseModel):
    key: str
    """`Journal.hash_key`."""
    start: Any
    """An encoded `SpecPayload`."""


class SpecPayload(BaseModel):
    user: str | None
    tenant: str | None
    request: Any
    source: Any
    only: list[str] | None
    bind: dict[str, Any] | None
    chat: str | None
    after: tuple[str, int] | None
    sequential: bool
    nonce: str


class VerdictPayload(BaseModel):
    decision: str
    reason: Any  # pydantic's `str` rejects lone surrogates, which mail can contain
    rules: list[Any]


class StepPayload(BaseModel):
    name: str
    state: StepState
    arguments: Any
    verdict: VerdictPayload | None
    result: Any
    sent: Any
    found: Any
    flags: list[Any]
    approver: Any
    effect: str | None = None
    labels: Any = None
    retryable: bool = False
    edited: list[str] = []
    accepted: str | None = None
    remembered: list[str] = []


type AcceptedCallPayload = tuple[int, str, str | None, tuple[str, ...]]
"""A call's index, binding, effect and rules."""


class TermsPayload(BaseModel):
    arguments: dict[str, Any] | None
    accepted: list[AcceptedCallPayload]
    budgets: Any
    option: int | None = None


class ReviewPayload(BaseModel):
    approval: str
    calls: list[AcceptedCallPayload]


class AnswerPayload(BaseModel):
    question: str
    attempt: int
    position: int
    number: int
    """The order of arrival within the run."""
    reply: Any


class OutcomePayload(BaseModel):
    error: Any
    output: Any


def dump_start(spec: RunSpec, hash_key: str) -> dict[str, Any]:
    payload = SpecPayload(
        user=spec.user,
        tenant=spec.tenant,
        request=spec.request,
        source=spec.source,
        only=spec.tool_names,
        bind=spec.bindings,
        chat=spec.chat_id,
        after=spec.previous_turn,
        sequential=spec.is_sequential,
        nonce=spec.nonce,
    )
    return dict(StartPayload(key=hash_key, start=encode_value(dict(payload))))


def load_start(document: Any) -> tuple[RunSpec, str]:
    """Return the run's spec and its hash key."""
    start = StartPayload.model_validate(document)
    payload = SpecPayload.model_validate(decode_value(start.start))
    spec = RunSpec(
        user=payload.user,
        tenant=payload.tenant,
        request=payload.request,
        source=payload.source,
        tool_names=payload.only,
        bindings=payload.bind,
        chat_id=payload.chat,
        previous_turn=payload.after,
        is_sequential=payload.sequential,
        nonce=payload.nonce,
    )
    return spec, start.key


def dump_step(step: Step) -> dict[str, Any]:
    verdict = step.verdict and VerdictPayload(
        decision=step.verdict.decision, reason=step.verdict.reason, rules=list(step.verdict.rules)
    )
    payload = StepPayload(
        name=step.name,
        state=step.state,
        arguments=step.arguments,
        verdict=verdict,
        result=step.result,
        sent=step.replaced_arguments,
        found=step.lookups,
        flags=list(step.flags),
        approver=step.approver,
        effect=step.effect,
        labels=step.labels and encode_declaration(step.labels),
        retryable=step.is_retryable,
        edited=list(step.edited_arguments),
        accepted=step.accepted_id,
        remembered=list(step.remembered_ids),
    )
    return vars(payload) | {"verdict": verdict and vars(verdict)}


def load_step(document: Any) -> Step:
    payload = StepPayload.model_validate(document)
    return Step(
        name=payload.name,
        state=payload.state,
        arguments=payload.arguments,
        effect=payload.effect,
        verdict=payload.verdict,
        result=payload.result,
        labels=None if payload.labels is None else decode_declaration(payload.labels),
        replaced_arguments=payload.sent,
        lookups=payload.found,
        flags=tuple(payload.flags),
        approver=payload.approver,
        is_retryable=payload.retryable,
        edited_arguments=tuple(payload.edited),
        accepted_id=payload.accepted,
        remembered_ids=tuple(payload.remembered),
    )


def dump_reply(reply: ModelReply, number: int) -> dict[str, Any]:
    payload = AnswerPayload(
        question=reply.question_key,
        attempt=reply.attempt,
        position=reply.position,
        number=number,
        reply=encode_value(reply.content),
    )
    return dict(payload)


def load_reply(reply_id: str, document: Any) -> tuple[int, ModelReply]:
    """Return the reply's number and the reply."""
    payload = AnswerPayload.model_validate(document)
    content = decode_value(payload.reply)
    return payload.number, ModelReply(payload.question, payload.attempt, payload.position, content, reply_id)


def dump_outcome(error: str | None, output: str) -> Any:
    return encode_value(dict(OutcomePayload(error=error, output=output)))


def load_outcome(document: Any) -> tuple[str | None, str]:
    """Return the run's error and output."""
    payload = OutcomePayload.model_validate(decode_value(document))
    return payload.error, payload.output


def dump_terms(terms: ApprovalTerms) -> dict[str, Any]:
    accepted, budgets = _dump_accepted_calls(terms.accepted_calls), encode_value(terms.budgets)
    return dict(
        TermsPayload(arguments=terms.arguments, accepted=accepted, budgets=budgets, option=terms.option_index)
    )


def load_terms(document: Any) -> ApprovalTerms:
    payload = TermsPayload.model_validate(document)
    return ApprovalTerms(
        arguments=payload.arguments,
        edited_arguments=tuple(payload.arguments or ()),
        accepted_calls=tuple(AcceptedCall(*call) for call in payload.accepted),
        budgets=decode_value(payload.budgets),
        option_index=payload.option,
    )


def dump_review(review: StoredReview) -> dict[str, Any]:
    return dict(ReviewPayload(approval=review.approval_id, calls=_dump_accepted_calls(review.calls)))


def load_review(document: Any) -> StoredReview:
    payload = ReviewPayload.model_validate(document)
    return StoredReview(payload.approval, tuple(AcceptedCall(*call) for call in payload.calls))


def _dump_accepted_calls(calls: tuple[AcceptedCall, ...]) -> list[AcceptedCallPayload]:
    return [(call.index, call.binding, call.effect, call.rules) for call in calls]
