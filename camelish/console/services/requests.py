"""The validated inputs of the console's operations. The API and the pages share them."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from camelish.runs.approvals import Answer
from camelish.runs.errors import Status
from camelish.runs.store.records import ApprovalFilter, RunFilter

MAX_NESTING_DEPTH = 32


def _validate_depth(value: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING_DEPTH):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    if level:
        raise ValueError(f"it is nested more than {MAX_NESTING_DEPTH} levels deep")
    return value


Text = Annotated[str, Field(pattern=r"\S")]
Arguments = Annotated[dict[str, Any], AfterValidator(_validate_depth)]
Day = Annotated[date, Field(gt=date(1970, 1, 1), lt=date(3000, 1, 1))]
ApprovalStateName = Literal["pending", "void"] | Answer


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid")


class NewRun(RequestBody):
    """Exactly one of `request`, `saved_plan` and `plan`. The user and the tenant are the token's."""

    request: Text | None = Field(None, description="The user's own words. Never include untrusted text.")
    saved_plan: Text | None = Field(None, description="The name of a plan that is saved on the server.")
    item: Arguments | None = Field(None, description="Arguments for the saved plan's `item` tool.")
    plan: Text | None = Field(None, description="A plan's source. Needs the role `plan`.")

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if [self.request, self.saved_plan, self.plan].count(None) != 2:
            raise ValueError("give exactly one of `request`, `saved_plan` and `plan`")
        return self


class Decision(RequestBody):
    """An answer to an approval. The approver is the token's user. Most other fields need `approved`."""

    answer: Answer = Field(
        description="An effect in doubt takes `happened`, `retry` or `refused`. "
        "A question takes `answered` or `refused`."
    )
    index: int | None = Field(None, strict=True, description="With `answered`: the `index` of an option.")
    arguments: Arguments = Field({}, description="New values for some arguments. `deny` rules still apply.")
    remember: bool = Field(False, description="Stop holding this exact destination, for this tool and user.")
    accept: Text | None = Field(None, description="The id of a review. Its held calls are approved too.")
    exclude: list[int] = Field([], description="The indexes of reviewed calls that must ask again.")
    budgets: dict[str, Decimal] = Field({}, description="New limits for this run, by `spent_budgets` key.")

    @model_validator(mode="after")
    def _require_approval_for_options(self) -> Self:
        has_options = self.arguments or self.remember or self.accept or self.exclude or self.budgets
        if has_options and self.answer != "approved":
            raise ValueError(f"the answer `{self.answer}` takes no other field")
        if (self.index is None) == (self.answer == "answered"):
            raise ValueError("the answer `answered` needs `index`, and no other answer takes it")
        return self


class Search(BaseModel):
    """The filters that runs and approvals share. An empty parameter is ignored."""

    q: str | None = Field(
        None, max_length=200, description="Words that must each start a word of the summary."
    )
    user: str | None = Field(None, description="The user that the run was made for.")
    tool: str | None = None
    since: Day | None = Field(None, description="The first day, in the server's time zone.")
    until: Day | None = Field(None, description="The last day, inclusive.")

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_parameters(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        stripped = {
            name: value.strip() if isinstance(value, str) else value for name, value in parameters.items()
        }
        return {name: value for name, value in stripped.items() if value != ""}

    def _get_filter_fields(self) -> dict[str, Any]:
        return {
            "text": self.q,
            "users": self.user and [self.user],
            "tool": self.tool,
            "since": self.since and _get_midnight(self.since),
            "before": self.until and _get_midnight(self.until + timedelta(days=1)),
        }


class RunSearch(Search):
    status: Status | None = None

    def build_filter(self) -> RunFilter:
        return RunFilter(status=self.status, **self._get_filter_fields())


class ApprovalSearch(Search):
    state: ApprovalStateName | None = Field(None, description="`pending`, `void`, or an answer.")

    def build_filter(self, is_pending: bool) -> ApprovalFilter:
        """`is_pending` applies if `state` is not set."""
        fields = self._get_filter_fields()
        match self.state:
            case None:
                return ApprovalFilter(is_pending=is_pending, **fields)
            case "pending":
                return ApprovalFilter(is_pending=True, **fields)
            case "void":
                return ApprovalFilter(is_void=True, **fields)
            case answer:
                return ApprovalFilter(is_void=False, answer=answer, **fields)


def _get_midnight(day: date) -> datetime:
    return datetime.combine(day, time.min).astimezone()
