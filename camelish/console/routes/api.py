"""The JSON API. It accepts a bearer token and never a cookie, so no other site can call it as the user."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from camelish.capabilities.errors import did_you_mean
from camelish.capabilities.text import escape_invisible_characters
from camelish.console.authentication import Principal
from camelish.console.errors import HttpError
from camelish.console.routes import schemas
from camelish.console.routes.dependencies import CurrentConsole
from camelish.console.services.console import Console
from camelish.console.services.context import ResultPage
from camelish.console.services.operations import STOPPED_RUNS
from camelish.console.services.requests import Decision, NewRun
from camelish.console.views.formatting import build_run_url
from camelish.console.views.trace import Trace
from camelish.runs.result import Run
from camelish.runs.serialization.display import to_plain_json
from camelish.runs.store.records import RunRecord

router = APIRouter(
    prefix="/api",
    responses={"4XX": {"model": schemas.ErrorReport, "description": "Rejected"}},
    generate_unique_id_function=lambda route: route.name,
)
_bearer = HTTPBearer(auto_error=False, description="An account's token, or the one in the login link.")
_STILL_RUNNING: dict[int | str, dict[str, Any]] = {
    202: {"model": schemas.RunReport, "description": "Still running: read it again later"}
}


async def _authenticate_request(
    request: Request,
    console: CurrentConsole,
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
) -> Principal:
    principal = credentials and console.authenticator.authenticate_token(credentials.credentials)
    if not principal:
        raise HttpError(401, "the token is missing or wrong", "send the header `Authorization: Bearer TOKEN`")
    if request.query_params:
        _reject_unknown_parameters(request)
    return principal


def _reject_unknown_parameters(request: Request) -> None:
    """Raise for an undeclared query parameter, because a misspelt filter would match everything."""
    methods = request.app.openapi()["paths"].get(request.scope["route"].path_format, {})
    parameters = methods.get(request.method.lower(), {}).get("parameters", [])
    known_names = [parameter["name"] for parameter in parameters if parameter["in"] == "query"]
    for name in request.query_params:
        if name not in known_names:
            hint = did_you_mean(name, known_names) or f"this route takes: {', '.join(known_names) or 'none'}"
            raise HttpError(422, f"unknown parameter `{escape_invisible_characters(name[:80])}`", hint)


TokenPrincipal = Annotated[Principal, Depends(_authenticate_request)]
WaitSeconds = Annotated[
    float, Query(ge=0, le=300, description="Seconds to wait for the run to end or be held.")
]


async def _build_run_report(console: Console, run: Run, response: Response) -> schemas.RunReport:
    note = None
    if run.status == "running" and not console.context.jobs.get_job(run.id):
        record = await run_in_threadpool(console.context.store.get_run, run.id)
        note = record.note if record else None
    if run.status == "running" and not note:
        response.status_code = 202
        response.headers["Location"] = f"/api{build_run_url(run.id)}"
    return await run_in_threadpool(
        lambda: schemas.RunReport(**run.to_json(), note=note, model_answers=to_plain_json(run.model_answers))
    )


def _build_run_rows(page: ResultPage[RunRecord]) -> list[schemas.RunRow]:
    return [schemas.RunRow(**vars(record), summary=summary) for record, summary in page.rows]


@router.post("/runs", tags=["runs"], responses=_STILL_RUNNING)
async def start_run(
    console: CurrentConsole,
    principal: TokenPrincipal,
    new_run: NewRun,
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=500)] = None,
    wait: WaitSeconds = 30,
) -> schemas.RunReport:
    """Start a run. A repeated `Idempotency-Key` returns the same run, and repeats no effect."""
    run = await console.runs.start_run(principal, new_run, idempotency_key, wait)
    return await _build_run_report(console, run, response)


@router.get("/runs", tags=["runs"])
def list_runs(
    console: CurrentConsole, principal: TokenPrincipal, query: Annotated[schemas.RunListParameters, Query()]
) -> schemas.RunPage:
    """List or search the runs that the caller may read, newest first. The access is audited."""
    page = console.runs.list_runs(principal, query.build_filter(), query.limit, query.offset)
    return schemas.RunPage(runs=_build_run_rows(page), total=page.total, is_total_exact=page.is_total_exact)


@router.get("/runs/{run_id:path}", tags=["runs"], responses=_STILL_RUNNING)
async def read_run(
    console: CurrentConsole, principal: TokenPrincipal, run_id: str, response: Response, wait: WaitSeconds = 0
) -> schemas.RunReport:
    """Read a run with its plans, calls and answer. The access is audited."""
    return await _build_run_report(
        console, await console.runs.wait_for_run(principal, run_id, wait), response
    )


@router.post("/runs/{run_id:path}/resume", tags=["runs"], responses=_STILL_RUNNING)
async def resume_run(
    console: CurrentConsole,
    principal: TokenPrincipal,
    run_id: str,
    response: Response,
    wait: WaitSeconds = 30,
) -> schemas.RunReport:
    """Continue a stopped or interrupted run. A held call stays held."""
    return await _build_run_report(console, await console.runs.resume_run(principal, run_id, wait), response)


@router.get("/sources/{run_id:path}", tags=["runs"])
def list_sources(
    console: CurrentConsole,
    principal: TokenPrincipal,
    run_id: str,
    query: Annotated[schemas.SourceListParameters, Query()],
) -> schemas.SourcePage:
    """List, in full, every record that one call's arguments were computed from or selected by."""
    run, _ = console.runs.read_run(principal, run_id)
    trace = Trace(run, query.call, partial(console.runs.inspect_run, principal))
    records = trace.filter_records(query.argument, query.relation)
    page = records[query.offset : query.offset + query.limit]
    return schemas.SourcePage(sources=[record.to_json() for record in page], total=len(records))


@router.get("/approvals", tags=["approvals"])
def list_approvals(
    console: CurrentConsole,
    principal: TokenPrincipal,
    query: Annotated[schemas.ApprovalListParameters, Query()],
) -> schemas.ApprovalPage:
    """List or search the queue, oldest first, or past approvals, newest first. The access is audited."""
    page = console.approvals.list_approvals(
        principal, query.build_filter(query.pending), query.limit, query.offset
    )
    rows = [schemas.ApprovalRow(**approval.to_json(), summary=summary) for approval, summary in page.rows]
    return schemas.ApprovalPage(approvals=rows, total=page.total, is_total_exact=page.is_total_exact)


@router.get("/approvals/{approval_id}", tags=["approvals"])
def read_approval(
    console: CurrentConsole, principal: TokenPrincipal, approval_id: str
) -> schemas.ApprovalReport:
    """Read a held call: its exact arguments, and the authors of each. The access is audited."""
    approval, run = console.approvals.read_approval(principal, approval_id)
    report = approval.to_json()
    if call := approval.call:
        trace = Trace(run, call.index, partial(console.runs.inspect_run, principal))
        arguments = [
            vars(each) | {"explanation": run.explain(call.index, each.name)} for each in trace.arguments
        ]
        report |= to_plain_json({"arguments": arguments, "destinations": call.destinations})
    return schemas.ApprovalReport(**report)


@router.post("/approvals/{approval_id}/review", tags=["approvals"])
def review_approval(
    console: CurrentConsole, principal: TokenPrincipal, approval_id: str
) -> schemas.ReviewReport:
    """Preview the run's further effects. This makes reads and model requests, but no effect."""
    return schemas.ReviewReport(**console.approvals.review_approval(principal, approval_id).to_json())


@router.post("/approvals/{approval_id}", tags=["approvals"], responses=_STILL_RUNNING)
async def decide_approval(
    console: CurrentConsole,
    principal: TokenPrincipal,
    approval_id: str,
    decision: Decision,
    response: Response,
    wait: WaitSeconds = 30,
) -> schemas.RunReport:
    """Answer an approval, resume its run, and return the run. An approval that was used gives 409."""
    approval = await console.approvals.answer_approval(principal, approval_id, decision, wait)
    run = await console.runs.wait_for_run(principal, approval.run_id, 0)
    return await _build_run_report(console, run, response)


@router.get("/remembered", tags=["approvals"])
def list_remembered(console: CurrentConsole, principal: TokenPrincipal) -> schemas.RememberedList:
    """List the tenant's remembered destinations."""
    return schemas.RememberedList(remembered=console.approvals.list_remembered(principal))


@router.delete("/remembered/{remembered_id}", tags=["approvals"], status_code=204)
def revoke_remembered(console: CurrentConsole, principal: TokenPrincipal, remembered_id: str) -> None:
    """Revoke a remembered destination, so that calls to it are held again."""
    console.approvals.revoke_remembered(principal, remembered_id)


@router.get("/operations", tags=["operations"])
def read_operations(console: CurrentConsole, principal: TokenPrincipal) -> schemas.Operations:
    """Read the stops, the runs that they blocked, the alerts, the rule counts and the threat model."""
    report = console.operations.build_report(principal)
    stopped_runs = _build_run_rows(console.runs.list_runs(principal, STOPPED_RUNS, limit=50, offset=0))
    return schemas.Operations(**vars(report), stopped_runs=stopped_runs)


@router.post("/stop", name="stop", tags=["operations"], status_code=204)
def stop_effects(
    console: CurrentConsole, principal: TokenPrincipal, body: schemas.StopRequest | None = None
) -> None:
    """Block new effects, in every process that shares the store."""
    console.operations.stop_effects(principal, body.tool if body else None)


@router.post("/lift", name="lift", tags=["operations"], status_code=204)
async def lift_stop(
    console: CurrentConsole,
    principal: TokenPrincipal,
    body: schemas.LiftRequest | None = None,
    wait: WaitSeconds = 30,
) -> None:
    """Lift one tool's stop, or every stop, and resume the runs that it blocked."""
    body = body or schemas.LiftRequest(tool=None, resume=True)
    await console.operations.lift_stop(principal, body.tool, body.resume, wait)


@router.get("/openapi.json", include_in_schema=False)
def get_openapi_description(request: Request, principal: TokenPrincipal) -> Any:
    return request.app.openapi()
