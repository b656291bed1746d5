"""SQL for listing runs and approvals, and for updating one approval."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from camelish.runs.approvals import Approval
from camelish.runs.errors import TRANSIENT_ERROR_KINDS, ApprovalNotFound, ErrorKind
from camelish.runs.identifiers import validate_identifier
from camelish.runs.store import tables
from camelish.runs.store.records import ApprovalFilter, RunFilter, RunScope
from camelish.runs.store.rows import dump_approval, load_approval
from camelish.runs.store.text_index import match_text

Conditions = list[sa.ColumnElement[bool]]
Ordering = list[sa.ColumnElement[Any]]

_runs, _approvals = tables.runs.c, tables.approvals.c
_CRASH_ERROR_KINDS = (ErrorKind.INTERRUPTED, ErrorKind.STORE)


def match_columns(table: sa.Table, **values: str | None) -> Conditions:
    """Return an equality condition for each of `values` that is not None."""
    return [
        table.c[name] == validate_identifier(name, value)
        for name, value in values.items()
        if value is not None
    ]


def build_run_conditions(connection: sa.Connection, selection: RunFilter) -> Conditions:
    conditions = match_columns(tables.runs, status=selection.status, error_kind=selection.error_kind)
    conditions += _match_any(_runs.id, selection.ids) + _match_any(_runs.tenant, selection.tenants)
    if selection.is_purged is not None:
        conditions.append(_runs.purged == selection.is_purged)
    if selection.is_in_doubt is not None:
        conditions.append(_runs.in_doubt == selection.is_in_doubt)
    if selection.updated_since:
        conditions.append(_runs.updated >= selection.updated_since.timestamp())
    if selection.scope:
        conditions.append(_match_scope(selection.scope))
    conditions += _match_any(_runs.user, selection.users) + _match_period(_runs.started, selection)
    if tool := validate_identifier("tool", selection.tool):
        # LIKE would ignore case on SQLite only.
        conditions.append(sa.func.replace(_runs.tools, f" {tool} ", "") != _runs.tools)
    if selection.text:
        conditions.append(match_text(connection, _runs.summary_id, selection.text))
    return conditions


def build_approval_conditions(connection: sa.Connection, selection: ApprovalFilter) -> Conditions:
    conditions = match_columns(tables.approvals, run_id=selection.run_id) + _match_any(
        _approvals.id, selection.ids
    )
    conditions += _match_any(_approvals.user, selection.users) + _match_any(
        _approvals.tenant, selection.tenants
    )
    if selection.is_pending is not None:
        is_pending = _approvals.state == "pending"
        conditions.append(is_pending if selection.is_pending else ~is_pending)
    if selection.is_void is not None:
        is_void = _approvals.state == "void"
        conditions.append(is_void if selection.is_void else ~is_void)
    conditions += match_columns(tables.approvals, answer=selection.answer, tool=selection.tool)
    conditions += _match_period(_approvals.requested, selection)
    if selection.text:
        conditions.append(match_text(connection, _approvals.summary_id, selection.text))
    return conditions


def build_run_ordering(runs: sa.FromClause) -> Ordering:
    return [runs.c.started.desc(), runs.c.id]


def build_approval_ordering(selection: ApprovalFilter, approvals: sa.FromClause) -> Ordering:
    request_time = approvals.c.requested if selection.is_pending else approvals.c.requested.desc()
    return [request_time, approvals.c.number, approvals.c.id]


def count_rows(connection: sa.Connection, table: sa.Table, conditions: Conditions) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*conditions)) or 0


def select_unfinished_runs(id_prefix: str) -> sa.Select[Any]:
    """Select the runs that are running, ended transiently, or wait on an approval that has its answer."""
    has_transient_error = _runs.error_kind.in_([kind.value for kind in TRANSIENT_ERROR_KINDS])
    answered_run_ids = sa.select(_approvals.run_id).where(_approvals.state == "decided")
    is_unfinished = sa.or_(
        _runs.status == "running",
        _runs.status.in_(["failed", "denied"]) & has_transient_error & ~_runs.purged,
        (_runs.status == "waiting") & _runs.id.in_(answered_run_ids),
    )
    return tables.runs.select().where(_runs.id.startswith(id_prefix, autoescape=True), is_unfinished)


def select_unqueued_doubt_ids() -> sa.Select[Any]:
    """Select the runs that have a started effect and no open approval. Some may be making it right now."""
    has_crashed = (_runs.status == "running") | _runs.error_kind.in_(
        [each.value for each in _CRASH_ERROR_KINDS]
    )
    is_open = (_approvals.run_id == _runs.id) & _approvals.state.in_(["pending", "decided"])
    return sa.select(_runs.id).where(
        _runs.status.in_(["running", "failed"]), _runs.in_doubt, has_crashed, ~sa.exists().where(is_open)
    )


def lock_approval(connection: sa.Connection, approval_id: str) -> Approval:
    """Return the approval, locked until the transaction ends. Raise `ApprovalNotFound`."""
    query = tables.approvals.select().where(_approvals.id == approval_id).with_for_update()
    row = connection.execute(query).mappings().first()
    if row is None:
        raise ApprovalNotFound.for_id(approval_id)
    return load_approval(row)


def update_approval(connection: sa.Connection, approval: Approval) -> None:
    connection.execute(
        tables.approvals.update().where(_approvals.id == approval.id).values(dump_approval(approval))
    )


def _match_scope(scope: RunScope) -> sa.ColumnElement[bool]:
    alternatives = _match_any(_runs.user, [scope.user])
    if scope.includes_held:
        alternatives += [_runs.in_doubt, _runs.id.in_(sa.select(_approvals.run_id))]
    if scope.includes_stopped:
        alternatives.append(_runs.error_kind == ErrorKind.STOPPED.value)
    return sa.or_(*alternatives)


def _match_period(column: sa.Column[Any], selection: RunFilter | ApprovalFilter) -> Conditions:
    conditions = []
    if selection.since:
        conditions.append(column >= selection.since.timestamp())
    if selection.before:
        conditions.append(column < selection.before.timestamp())
    return conditions


def _match_any(column: sa.Column[Any], values: Collection[str | None] | None) -> Conditions:
    """Return a condition that `column` is one of `values`, or no condition if `values` is None."""
    if values is None:
        return []
    # Every stored identifier is printable, and PostgreSQL rejects a NUL character.
    condition = column.in_([value for value in values if value is not None and value.isprintable()])
    return [condition | column.is_(None) if None in values else condition]
