"""The JSON API's parameters and responses. The OpenAPI description is generated from them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from camelish.answer import Span
from camelish.capabilities.policy.audit import ThreatModel
from camelish.console.services.requests import ApprovalSearch, RequestBody, RunSearch, Text
from camelish.console.views.trace import Relation
from camelish.models import Usage
from camelish.runs.approvals import Answer, ApprovalState
from camelish.runs.errors import Status
from camelish.runs.outcomes import CallOutcome
from camelish.runs.remembered import RememberedDestination
from camelish.runs.store.alerts import Alert, RuleCount
from camelish.runs.store.records import Stop
from camelish.runs.store.summaries import Summary

_UNTRUSTED = "It can contain untrusted text, so escape it."


class PageParameters(BaseModel):
    limit: int = Field(50, ge=0, le=500)
    offset: int = Field(0, ge=0, le=10**9)


class RunListParameters(PageParameters, RunSearch):
    pass


class ApprovalListParameters(PageParameters, ApprovalSearch):
    pending: bool = Field(True, description="False lists the answered and void ones. `state` overrides it.")


class SourceListParameters(PageParameters):
    call: int = Field(description="The call's `index`.")
    argument: str | None = None
    relation: Relation | None = None


class StopRequest(RequestBody):
    tool: Text | None = Field(None, description="If omitted, every tool.")


class LiftRequest(StopRequest):
    resume: bool = Field(True, description="Whether to resume the runs that the stop blocked.")


class ErrorReport(BaseModel):
    error: str
    hint: str


class CallReport(BaseModel):
    index: int
    tool: str
    effect: str
    line: int
    arguments: dict[str, Any] = Field(description=_UNTRUSTED)
    decision: Literal["allow", "ask", "deny"]
    reason: str
    rules: list[str]
    sources: list[str]
    flags: list[str]
    approver: str | None
    outcome: CallOutcome | None


class ApprovalMetadata(BaseModel):
    id: str
    run_id: str
    index: int
    tool: str
    rules: list[str]
    user: str | None
    tenant: str | None
    in_doubt: bool = Field(description="The effect was started, and its outcome is unknown.")
    is_question: bool = Field(description="It takes the answer `answered`, with the `index` of an option.")
    requested: datetime
    expires: datetime
    state: ApprovalState
    answer: Answer | None
    by: str | None
    decided: datetime | None


class ApprovalRow(ApprovalMetadata):
    summary: Summary | None = Field(description=f"Null after a purge. {_UNTRUSTED}")


class OptionReport(BaseModel):
    index: int
    text: str = Field(description=f"The option as one line. {_UNTRUSTED}")
    authors: list[str] = Field(description="The strangers who could have written it.")
    authorship: str = Field(description="Who wrote or selected it, in prose.")


class PendingApproval(ApprovalMetadata):
    words: str = Field(description="The call in full, as plain text, with invisible characters escaped.")
    is_rememberable: bool
    spent_budgets: list[str]
    question: str | None
    options: list[OptionReport]


class ArgumentReport(BaseModel):
    name: str
    value: Any
    authors: list[str] = Field(description="The untrusted authors of the records that it was computed from.")
    steerers: list[str] = Field(description="The other untrusted authors who could have selected it.")
    readers: list[str] | None = Field(description="Who may read it besides the user. Null means anyone.")
    explanation: str


class ApprovalReport(PendingApproval):
    """`arguments` and `destinations` are null if the call can no longer be replayed."""

    arguments: list[ArgumentReport] | None = None
    destinations: list[str] | None = None


class PreviewedCallReport(BaseModel):
    index: int
    tool: str
    arguments: dict[str, Any] = Field(description=_UNTRUSTED)
    decision: Literal["allow", "ask", "deny"]
    rules: list[str]
    is_held: bool
    words: str


class ReviewReport(BaseModel):
    id: str = Field(description="Pass it as `accept` to approve the held calls together.")
    approval_id: str
    calls: list[PreviewedCallReport]
    is_complete: bool = Field(description="Whether the preview reached the end of the plan.")
    budgets: dict[str, int | float] = Field(
        description="For each spent budget, the limit that the run needs."
    )


class ModelAnswerReport(BaseModel):
    kind: str
    instruction: str
    sources: list[str]
    value: Any = Field(description=_UNTRUSTED)
    error: str | None


class RunReport(BaseModel):
    id: str
    status: Status
    note: str | None = Field(
        None, description="`interrupted` if the run is `running` and its process has died."
    )
    output: str = Field(description="What the plan printed, safe to render as Markdown.")
    spans: list[Span] = Field(description="The untrusted parts of `output`, in code points.")
    error: str | None
    error_kind: str | None
    failed_answer_count: int = Field(description="The questions that the quarantined model failed on.")
    missing_answer_count: int = Field(description="The questions that the data had no answer to.")
    model_answers: list[ModelAnswerReport] = Field(
        [], description="Can be empty in the response that starts the run."
    )
    user: str | None
    tenant: str | None
    plans: list[str]
    calls: list[CallReport]
    usage: dict[str, Usage]
    cost: float | None = Field(description="What the model requests cost in US dollars. Null if unknown.")
    pending: PendingApproval | None
    partial: bool = Field(description="Plans and calls are missing: they were purged, or no longer replay.")


class RunRow(BaseModel):
    id: str
    user: str | None
    tenant: str | None
    status: Status
    error_kind: str | None
    started: datetime
    updated: datetime
    purged: bool
    note: str | None
    summary: Summary | None = Field(description=f"Null after a purge. {_UNTRUSTED}")


class SourceReport(BaseModel):
    tool: str
    call: int
    path: list[str | int] = Field(description="The field names and indexes from the result to the record.")
    authors: list[str]
    is_trusted: bool
    relations: dict[str, Relation] = Field(description="By the name of the argument that it reached.")
    value: Any = Field(description=f"The record in full. {_UNTRUSTED}")


class _SearchPage(BaseModel):
    total: int
    is_total_exact: bool = Field(description="False if `q` is so frequent that `total` is a lower bound.")


class RunPage(_SearchPage):
    runs: list[RunRow]


class ApprovalPage(_SearchPage):
    approvals: list[ApprovalRow]


class SourcePage(BaseModel):
    sources: list[SourceReport]
    total: int


class RememberedList(BaseModel):
    remembered: list[RememberedDestination]


class Operations(BaseModel):
    stops: list[Stop]
    stopped_runs: list[RunRow] = Field(description="The latest 50 of the caller's tenant.")
    stopped_run_count: int = Field(description="Across all tenants.")
    alerts: list[Alert]
    rules: list[RuleCount]
    threat_model: ThreatModel
