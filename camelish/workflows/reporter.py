"""Delivers a watcher's results and notes to its callbacks, and raises its alerts in the store."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from threading import RLock

from camelish.connectors.feeds import BACKLOG
from camelish.runs.errors import StoreError
from camelish.runs.store import Store
from camelish.workflows.pending_items import REPLY_LIMIT, format_item_count
from camelish.workflows.result import Result, Summary, describe_error, logger

BACKLOG_HINT = "Give --backlog to include what was skipped."

_ALERT_REFRESH_SECONDS = 60


class Reporter:
    """Calls one callback at a time. `alert_store` is None in a dry run."""

    def __init__(
        self,
        alert_store: Store | None,
        feed_name: str,
        watcher_name: str,
        on_result: Callable[[Result], object],
        on_note: Callable[[str], object],
    ) -> None:
        self.summary = Summary()
        self._alert_store = alert_store
        self._source_name = f"{feed_name} ({watcher_name})" if watcher_name else feed_name
        self._on_result = on_result
        self._on_note = on_note
        self._lock = RLock()
        self._stored_failure: tuple[str | None, float] | None = None  # the message, and when it expires

    def report_result(self, result: Result) -> None:
        with self._lock:
            self.summary.counts[result.status] += 1
            try:
                self._on_result(result)
            except Exception as error:
                logger.error("run %s could not be reported: %s", result.run_id, describe_error(error))

    def report_note(self, text: str) -> None:
        with self._lock:
            self._on_note(text)

    def report_skips(self, skip_reasons: Counter[str], is_first_start: bool) -> None:
        self.summary.skip_reasons += skip_reasons
        other_reasons = skip_reasons.copy()
        if is_first_start and (backlog_count := other_reasons.pop(BACKLOG, 0)) and self._alert_store:
            self.report_note(
                f"First start: skipped the {format_item_count(backlog_count)} already there. {BACKLOG_HINT}"
            )
        if other_reasons:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in other_reasons.most_common())
            self.report_note(
                f"Skipped {format_item_count(other_reasons.total())}: {counts}. Give --skipped to list them."
            )
        if skip_reasons[REPLY_LIMIT]:
            self._set_alert(
                REPLY_LIMIT, "a correspondent exceeded the reply limit; see `camelish watch --skipped`"
            )

    def report_problem(self, problem: str | None) -> None:
        """Note `problem` if it differs from the previous one. None means that the watcher works again."""
        if problem != self.summary.problem:
            self.summary.problem = problem
            self.report_note(problem or "Watching again.")

    def set_poll_alert(self, message: str | None) -> None:
        """Raise the `poll_failed` alert, or with None clear it. A repeat is stored once a minute."""
        stored, now = self._stored_failure, time.monotonic()
        if stored and stored[0] == message and now < stored[1]:
            return
        if self._set_alert("poll_failed", message):
            self._stored_failure = message, now + _ALERT_REFRESH_SECONDS

    def _set_alert(self, kind: str, message: str | None) -> bool:
        if self._alert_store:
            with suppress(StoreError):  # the store's own failure is reported as a problem
                self._alert_store.set_alert(kind, self._source_name, message)
                return True
        return False
