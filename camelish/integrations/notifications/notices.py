"""Builds notices from a store's metadata. No payload, error message or alert message is read into one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import quote

from camelish.integrations.notifications.channels import EventKind
from camelish.runs.approvals import Approval
from camelish.runs.store.records import ApprovalFilter, RunFilter, RunRecord

if TYPE_CHECKING:
    from camelish.runs.store import Store

FAILURE_WINDOW = timedelta(days=7)
"""A run that failed longer ago than this is not reported."""
_ROW_LIMIT = 100_000
_DUPLICATE_ALERTS: dict[str, EventKind] = {"outcome_unknown": "approval", "runs_failed": "failure"}
"""The alerts that only count what another kind of event reports singly."""
_SUMMARIES: dict[EventKind, tuple[str, str]] = {
    "approval": ("more calls wait for approval", "/approvals"),
    "failure": ("more runs have failed", "/runs?status=failed"),
    "alert": ("more alerts are active", "/operations"),
}


@dataclass(frozen=True)
class Notice:
    kind: EventKind
    key: str
    """Identifies the event among those of its `kind`."""
    title: str
    text: str
    path: str
    """The console page that it links to."""


def list_notices(
    store: Store, kind: EventKind, channel_events: Collection[str], now: datetime
) -> list[Notice]:
    """Return a notice for each current event of `kind`, oldest first, whether or not it was sent."""
    if kind == "approval":
        approvals = store.list_approvals(ApprovalFilter(is_pending=True), limit=_ROW_LIMIT)
        return list(map(_describe_approval, approvals))
    if kind == "failure":
        selection = RunFilter(status="failed", updated_since=now - FAILURE_WINDOW)
        return list(map(_describe_failure, reversed(store.list_runs(selection, limit=_ROW_LIMIT))))
    alert_kinds = dict.fromkeys(alert.kind for alert in store.list_alerts())
    return [
        _describe_alert(each) for each in alert_kinds if _DUPLICATE_ALERTS.get(each) not in channel_events
    ]


def summarize_notices(notices: Sequence[Notice]) -> Notice:
    """Return one notice that stands for `notices`, which have one kind."""
    description, path = _SUMMARIES[notices[0].kind]
    return Notice(notices[0].kind, "", f"{len(notices):,} {description}", "The console lists them.", path)


def _describe_approval(approval: Approval) -> Notice:
    call = f"A call of {approval.tool}{_format_user(approval.user)}"
    if approval.in_doubt:
        title, text = f"Outcome unknown: {approval.tool}", f"{call} may or may not have happened."
    elif approval.is_question:
        title, text = (
            "Answer needed",
            f"A run{_format_user(approval.user)} waits for a person to pick an option.",
        )
    else:
        title, text = f"Approval needed: {approval.tool}", f"{call} is held by: {', '.join(approval.rules)}."
    text += f"\nAt a terminal: camelish approvals show {approval.id}"
    return Notice("approval", approval.id, title, text, f"/approvals/{approval.id}")


def _describe_failure(run: RunRecord) -> Notice:
    text = f"A run{_format_user(run.user)} failed. The kind of error is: {run.error_kind}."
    return Notice(
        "failure", f"{run.error_kind}/{run.id}", "Run failed", text, f"/runs/{quote(run.id, safe='')}"
    )


def _describe_alert(alert_kind: str) -> Notice:
    return Notice(
        "alert", alert_kind, f"Alert: {alert_kind}", "At a terminal: camelish runs alerts", "/operations"
    )


def _format_user(user: str | None) -> str:
    return f" for {user}" if user else ""
