"""The pages for approvals: the queue, one held call, its forms, and remembered destinations."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from camelish.capabilities.policy.call import Call
from camelish.console.authentication import Principal
from camelish.console.errors import HttpError, to_http_error
from camelish.console.routes.dependencies import CurrentConsole
from camelish.console.routes.sessions import (
    FORM_TIMEOUT_SECONDS,
    FormPrincipal,
    SessionPrincipal,
    redirect_to,
    render_page,
)
from camelish.console.services.console import Console
from camelish.console.services.requests import ApprovalSearch, Decision
from camelish.console.views.editing import list_fields, parse_edits
from camelish.console.views.formatting import build_run_url
from camelish.console.views.pagination import ROWS_PER_PAGE, PageNumber, Pager
from camelish.console.views.trace import Trace
from camelish.runs.approvals import Approval
from camelish.runs.errors import EditDenied, InvalidArgument

router = APIRouter(include_in_schema=False)

_BUDGET_PREFIX = "budget:"


class _ApprovalListQuery(ApprovalSearch):
    past: bool = False
    page: PageNumber = 1


@router.get("/approvals")
def list_approvals(
    request: Request,
    console: CurrentConsole,
    principal: SessionPrincipal,
    query: Annotated[_ApprovalListQuery, Query()],
) -> Response:
    selection, offset = query.build_filter(not query.past), (query.page - 1) * ROWS_PER_PAGE
    results = console.approvals.list_approvals(principal, selection, ROWS_PER_PAGE, offset)
    pager = Pager(
        query.page, ROWS_PER_PAGE, results.total, request.query_params, is_total_exact=results.is_total_exact
    )
    return render_page(
        request,
        principal,
        "approvals",
        rows=results.rows,
        is_past=not selection.is_pending,
        search=query,
        pager=pager,
    )


@router.get("/approvals/{approval_id}")
def show_approval(
    request: Request,
    console: CurrentConsole,
    principal: SessionPrincipal,
    approval_id: str,
    after: str | None = None,
) -> Response:
    """`after` is the id of the approval that was just answered, whose result the page reports."""
    approval, run = console.approvals.read_approval(principal, approval_id)
    trace = approval.call and Trace(run, approval.index, partial(console.runs.inspect_run, principal))
    variables: dict[str, Any] = {"approval": approval, "run": run, "trace": trace, "previous": None}
    if after:
        previous, previous_run = console.approvals.read_approval(principal, after)
        variables |= {"previous": previous, "previous_run": previous_run}
    return render_page(request, principal, "approval", 200, **variables)


@router.post("/approvals/{approval_id}")
async def answer_approval(
    request: Request, console: CurrentConsole, principal: FormPrincipal, approval_id: str
) -> Response:
    form = await request.form()
    fields: dict[str, Any] = {"answer": form.get("answer")}
    if fields["answer"] == "answered":
        index = str(form.get("index", ""))
        fields["index"] = int(index) if index.isdecimal() and len(index) < 10 else None
    elif fields["answer"] == "approved":
        fields |= {
            "remember": "remember" in form,
            "accept": form.get("accept"),
            "exclude": form.getlist("exclude"),
        }
        fields["budgets"] = {
            name.removeprefix(_BUDGET_PREFIX): limit
            for name, limit in form.items()
            if name.startswith(_BUDGET_PREFIX) and limit
        }
    return await _submit_decision(console, principal, approval_id, fields, fields)


@router.get("/approvals/{approval_id}/edit")
def show_edit_form(
    request: Request, console: CurrentConsole, principal: SessionPrincipal, approval_id: str
) -> Response:
    approval, call = _read_editable_call(console, principal, approval_id)
    return _render_edit_form(request, principal, approval, call, {}, None)


@router.post("/approvals/{approval_id}/edit")
async def approve_with_edits(
    request: Request, console: CurrentConsole, principal: FormPrincipal, approval_id: str
) -> Response:
    form = {name: text for name, text in (await request.form()).items() if isinstance(text, str)}
    approval, call = await run_in_threadpool(_read_editable_call, console, principal, approval_id)
    try:
        fields = {"answer": "approved", "arguments": parse_edits(call, form)}
        return await _submit_decision(console, principal, approval_id, fields, form)
    except (EditDenied, InvalidArgument, RequestValidationError) as error:
        return await run_in_threadpool(
            _render_edit_form, request, principal, approval, call, form, to_http_error(error)
        )


@router.post("/approvals/{approval_id}/review")
def show_review(
    request: Request, console: CurrentConsole, principal: FormPrincipal, approval_id: str
) -> Response:
    review = console.approvals.review_approval(principal, approval_id)
    approval, run = console.approvals.read_approval(principal, approval_id)
    trace = approval.call and Trace(run, approval.index, partial(console.runs.inspect_run, principal))
    return render_page(request, principal, "review", approval=approval, review=review, trace=trace)


@router.get("/remembered")
def list_remembered(request: Request, console: CurrentConsole, principal: SessionPrincipal) -> Response:
    return render_page(request, principal, "remembered", entries=console.approvals.list_remembered(principal))


@router.post("/remembered/{remembered_id}/revoke")
def revoke_remembered(console: CurrentConsole, principal: FormPrincipal, remembered_id: str) -> Response:
    principal.require_role("approve")
    with suppress(HttpError):  # the second request of a double click finds no entry
        console.approvals.revoke_remembered(principal, remembered_id)
    return redirect_to("/remembered")


async def _submit_decision(
    console: Console, principal: Principal, approval_id: str, fields: dict[str, Any], form: object
) -> Response:
    """Answer the approval, and redirect to the next held call or, if there is none, to the run."""
    try:
        decision = Decision(**fields)
    except ValidationError as error:
        problems = [problem | {"loc": ("body", *problem["loc"])} for problem in error.errors()]
        raise RequestValidationError(problems) from None
    approval = await console.approvals.submit_answer_once(
        principal, approval_id, decision, form, FORM_TIMEOUT_SECONDS
    )
    following = await run_in_threadpool(console.approvals.find_next_pending, principal, approval.run_id)
    return redirect_to(
        f"/approvals/{following.id}?after={approval.id}" if following else build_run_url(approval.run_id)
    )


def _read_editable_call(console: Console, principal: Principal, approval_id: str) -> tuple[Approval, Call]:
    approval, _ = console.approvals.read_approval(principal, approval_id)
    if approval.is_question:
        raise HttpError(409, "a question cannot be edited", "pick one of its options, or refuse it")
    if approval.call is None or approval.in_doubt:
        raise HttpError(
            409, "this call cannot be edited", "it was already started, or its run no longer replays"
        )
    return approval, approval.call


def _render_edit_form(
    request: Request,
    principal: Principal,
    approval: Approval,
    call: Call,
    form: Mapping[str, str],
    error: HttpError | None,
) -> Response:
    approval.require_pending()
    status_code = error.status_code if error else 200
    return render_page(
        request,
        principal,
        "edit",
        status_code,
        approval=approval,
        fields=list_fields(call, form),
        error=error,
    )
