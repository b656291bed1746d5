"""The pages for runs and operations. They need no script, so the content security policy can ban all."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response

from camelish.console.errors import HttpError
from camelish.console.routes.dependencies import CurrentConsole
from camelish.console.routes.sessions import (
    FORM_TIMEOUT_SECONDS,
    FormPrincipal,
    SessionPrincipal,
    redirect_to,
    render_page,
)
from camelish.console.services.operations import RULE_USAGE_DAYS, STOPPED_RUNS
from camelish.console.services.requests import RunSearch
from camelish.console.services.runs import can_resume
from camelish.console.views.answer import split_answer
from camelish.console.views.formatting import build_run_url
from camelish.console.views.pagination import ROWS_PER_PAGE, PageNumber, Pager
from camelish.console.views.plans import PlanListing, select_default_call
from camelish.console.views.trace import Relation, Trace

router = APIRouter(include_in_schema=False)

_CALLS_PER_PAGE = 20
_SOURCES_PER_PAGE = 20
ToolField = Annotated[str, Form()]


class _RunListQuery(RunSearch):
    page: PageNumber = 1


@router.get("/")
def redirect_to_start_page(principal: SessionPrincipal) -> Response:
    return redirect_to("/approvals" if "approve" in principal.roles else "/runs")


@router.get("/runs")
def list_runs(
    request: Request,
    console: CurrentConsole,
    principal: SessionPrincipal,
    query: Annotated[_RunListQuery, Query()],
) -> Response:
    results = console.runs.list_runs(
        principal, query.build_filter(), ROWS_PER_PAGE, (query.page - 1) * ROWS_PER_PAGE
    )
    pager = Pager(
        query.page, ROWS_PER_PAGE, results.total, request.query_params, is_total_exact=results.is_total_exact
    )
    return render_page(request, principal, "runs", rows=results.rows, search=query, pager=pager)


@router.get("/runs/{run_id:path}")
def show_run(
    request: Request,
    console: CurrentConsole,
    principal: SessionPrincipal,
    run_id: str,
    call: int | None = None,
    group: int | None = None,
    whole: bool = False,
    page: PageNumber = 1,
    answers: PageNumber = 1,
) -> Response:
    run, record = console.runs.read_run(principal, run_id)
    listing = PlanListing(run)
    if group is not None and not 0 <= group < len(listing.groups):
        raise HttpError(404, "the run has no such group of calls")
    call_index = select_default_call(run) if call is None else call
    load_turn = partial(console.runs.inspect_run, principal)
    calls = run.calls if group is None else listing.groups[group].calls
    call_pager = Pager(page, _CALLS_PER_PAGE, len(calls), request.query_params, "#calls")
    answer_pager = Pager(
        answers, _CALLS_PER_PAGE, len(run.model_answers), request.query_params, "#answers", "answers"
    )
    return render_page(
        request,
        principal,
        "run",
        run=run,
        record=record,
        can_resume=can_resume(principal, run, record),
        answer=split_answer(run, is_complete=whole),
        listing=listing,
        trace=None if call_index is None else Trace(run, call_index, load_turn),
        group=None if group is None else listing.groups[group],
        calls=call_pager.select_items(calls),
        call_pager=call_pager,
        model_answers=answer_pager.select_items(run.model_answers),
        answer_pager=answer_pager,
    )


@router.post("/runs/{run_id:path}/resume")
async def resume_run(console: CurrentConsole, principal: FormPrincipal, run_id: str) -> Response:
    await console.runs.resume_run(principal, run_id, FORM_TIMEOUT_SECONDS)
    return redirect_to(build_run_url(run_id))


@router.get("/sources/{run_id:path}")
def list_sources(
    request: Request,
    console: CurrentConsole,
    principal: SessionPrincipal,
    run_id: str,
    call: int,
    argument: str | None = None,
    relation: Relation | None = None,
    record: int | None = None,
    page: PageNumber = 1,
) -> Response:
    """List the records behind one call, or show the one with the number `record` in full."""
    run, _ = console.runs.read_run(principal, run_id)
    trace = Trace(run, call, partial(console.runs.inspect_run, principal))
    records = [each for each in trace.filter_records(argument, relation) if record in (None, each.number)]
    if record is not None and not records:
        raise HttpError(404, "the call has no such source record")
    pager = Pager(page, _SOURCES_PER_PAGE, len(records), request.query_params)
    variables = {"run": run, "trace": trace, "argument": argument, "is_complete": record is not None}
    return render_page(
        request, principal, "sources", 200, records=pager.select_items(records), pager=pager, **variables
    )


@router.get("/operations")
def show_operations(request: Request, console: CurrentConsole, principal: SessionPrincipal) -> Response:
    report = console.operations.build_report(principal)
    stopped_runs = console.runs.list_runs(principal, STOPPED_RUNS, ROWS_PER_PAGE, 0).rows
    return render_page(
        request, principal, "operations", report=report, stopped_runs=stopped_runs, day_count=RULE_USAGE_DAYS
    )


@router.post("/operations/stop")
def stop_effects(console: CurrentConsole, principal: FormPrincipal, tool: ToolField = "") -> Response:
    console.operations.stop_effects(principal, tool or None)
    return redirect_to("/operations")


@router.post("/operations/lift")
async def lift_stop(
    console: CurrentConsole,
    principal: FormPrincipal,
    tool: ToolField = "",
    resume: Annotated[bool, Form()] = True,
) -> Response:
    await console.operations.lift_stop(principal, tool or None, resume, FORM_TIMEOUT_SECONDS)
    return redirect_to("/operations")


@router.get("/openapi.json")
def get_openapi_description(request: Request, principal: SessionPrincipal) -> Any:
    return request.app.openapi()
