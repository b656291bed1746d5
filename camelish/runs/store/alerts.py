"""Alerts for operators: failed runs, effects in doubt, and trends against the preceding week."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil
from statistics import median
from typing import Any

import sqlalchemy as sa

from camelish.runs.approvals import OUTCOME_UNKNOWN
from camelish.runs.store import tables

BASELINE_WINDOW_COUNT = 7
MIN_EVENT_COUNT = 5  # a trend among fewer events is noise
TREND_FACTOR = 2
MIN_READING_SECONDS = 3.0

_runs, _approvals, _audit = tables.runs.c, tables.approvals.c, tables.audit.c


@dataclass(frozen=True)
class Alert:
    kind: str
    message: str


@dataclass(frozen=True)
class RuleCount:
    """How often one rule asked for approval, and how it was answered."""

    rule: str
    asked: int
    approved: int
    refused: int
    per_100_runs: float
    median_seconds: float | None


@dataclass(frozen=True)
class _Window:
    """Timestamps: the baseline lasts from `baseline_start` to `start`, and the window from there to `end`."""

    baseline_start: float
    start: float
    end: float

    def __str__(self) -> str:
        return f"in the last {(self.end - self.start) / 3600:g} hours"


def find_alerts(
    connection: sa.Connection, now: datetime, duration: timedelta, in_doubt_count: int
) -> list[Alert]:
    """Return the alerts for the `duration` before `now`."""
    end, seconds = now.timestamp(), duration.total_seconds()
    window = _Window(end - seconds * (BASELINE_WINDOW_COUNT + 1), end - seconds, end)
    alerts = _find_rising_counts(connection, window) + _find_faster_approvals(connection, window)
    recent_failures = sa.select(sa.func.count()).where(_runs.status == "failed", _runs.updated > window.start)
    if failed_count := connection.scalar(recent_failures):
        message = f"{_format_run_count(failed_count)} failed {window}; see `camelish runs --status failed`"
        alerts.append(Alert("runs_failed", message))
    if in_doubt_count:
        message = (
            f"{OUTCOME_UNKNOWN} in {_format_run_count(in_doubt_count)}: find out whether the effect happened"
        )
        alerts.append(Alert("outcome_unknown", message))
    return alerts


def count_rule_usage(connection: sa.Connection, since: float) -> list[RuleCount]:
    """Return the counts of the approvals requested after the timestamp `since`, most frequent rule first."""
    rows_by_rule = defaultdict(list)
    for row in connection.execute(tables.approvals.select().where(_approvals.requested >= since)):
        for rule in json.loads(row.rules) or ["(no rule matched)"]:
            rows_by_rule[rule].append(row)
    run_count = connection.scalar(sa.select(sa.func.count()).where(_runs.updated >= since)) or 1
    counts = []
    for rule, rows in rows_by_rule.items():
        durations, refused_count = (
            _list_approval_durations(rows),
            sum(row.answer == "refused" for row in rows),
        )
        median_seconds = median(durations) if durations else None
        rate = 100 * len(rows) / run_count
        counts.append(RuleCount(rule, len(rows), len(durations), refused_count, rate, median_seconds))
    return sorted(counts, key=lambda count: (-count.asked, count.rule))


def _find_rising_counts(connection: sa.Connection, window: _Window) -> list[Alert]:
    first_run_time = connection.scalar(sa.select(sa.func.min(_runs.started))) or window.end
    elapsed_window_count = ceil((window.start - first_run_time) / (window.end - window.start))
    baseline_window_count = min(BASELINE_WINDOW_COUNT, max(1, elapsed_window_count))  # fewer in a new store
    alerts = []
    for kind, event, description in (
        ("refusals_rising", "call_denied", "calls were denied or refused"),
        ("approvals_rising", "approval_asked", "approvals were asked for"),
    ):
        count = _count_events(connection, event, window.start, window.end)
        baseline = (
            _count_events(connection, event, window.baseline_start, window.start) / baseline_window_count
        )
        if count >= MIN_EVENT_COUNT and count >= TREND_FACTOR * baseline:
            message = f"{count} {description} {window}, against {baseline:.1f} in such a period before"
            alerts.append(Alert(kind, message))
    return alerts


def _find_faster_approvals(connection: sa.Connection, window: _Window) -> list[Alert]:
    query = tables.approvals.select().where(_approvals.decided.between(window.baseline_start, window.end))
    rows = connection.execute(query).all()
    durations = _list_approval_durations([row for row in rows if row.decided > window.start])
    baseline = _list_approval_durations([row for row in rows if row.decided <= window.start])
    if len(durations) < MIN_EVENT_COUNT:
        return []
    seconds = median(durations)
    is_faster = seconds * TREND_FACTOR <= median(baseline) if baseline else seconds < MIN_READING_SECONDS
    if not is_faster:
        return []
    comparison = f", against {median(baseline):.1f} s before" if baseline else ""
    message = f"approvals took a median of {seconds:.1f} s {window}{comparison}; they may be going unread"
    return [Alert("approvals_faster", message)]


def _count_events(connection: sa.Connection, event: str, start: float, end: float) -> int:
    query = sa.select(sa.func.count()).where(_audit.event == event, _audit.time > start, _audit.time <= end)
    return connection.scalar(query) or 0


def _list_approval_durations(rows: Sequence[sa.Row[Any]]) -> list[float]:
    return [row.decided - row.requested for row in rows if row.answer in ("approved", "answered")]


def _format_run_count(count: int) -> str:
    return "1 run" if count == 1 else f"{count} runs"
