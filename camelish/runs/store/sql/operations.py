"""The methods of `Store` for an operator: alerts and the stop switch."""

import logging
from datetime import timedelta

from camelish.runs.approvals import OUTCOME_UNKNOWN
from camelish.runs.identifiers import validate_identifier
from camelish.runs.log import logger
from camelish.runs.store import (
    alerts,
    tables,
)
from camelish.runs.store.protocol import ALL_TOOLS
from camelish.runs.store.queries import match_columns
from camelish.runs.store.records import Stop
from camelish.runs.store.rows import load_time
from camelish.runs.store.sql.runs import RunMethods

_ALERT_KEY_PREFIX = "alert-"

_runs = tables.runs.c


class OperationMethods(RunMethods):
    def count_rule_usage(self, period: timedelta | None = None) -> list[alerts.RuleCount]:
        """Return how often each rule asked within the last `period`, most frequent first."""
        with self._database.connect_for_reading() as connection:
            return alerts.count_rule_usage(connection, (self._clock() - period).timestamp() if period else 0)

    def find_alerts(self, window: timedelta = timedelta(days=1)) -> list[alerts.Alert]:
        """Return `list_alerts(window)`, and log each alert as a warning."""
        found = self.list_alerts(window)
        for alert in found:
            logger.warning("alert: %s", alert.message, extra={"event": "alert", "run": None})
        return found

    def list_alerts(self, window: timedelta = timedelta(days=1)) -> list[alerts.Alert]:
        """Return the trends, failed runs and stored alerts of the last `window`, and effects in doubt."""
        records_in_doubt = self._fetch_records(tables.runs.select().where(_runs.in_doubt))
        in_doubt_count = sum(record.note == OUTCOME_UNKNOWN for record in records_in_doubt)
        with self._database.connect_for_reading() as connection:
            found = alerts.find_alerts(connection, self._clock(), window, in_doubt_count)
        start = (self._clock() - window).timestamp()
        stored = self.values.list_values(_ALERT_KEY_PREFIX).values()
        return found + [
            alerts.Alert(each["kind"], each["message"]) for each in stored if each["time"] > start
        ]

    def set_alert(self, kind: str, source: str, message: str | None) -> None:
        """Raise the alert `kind` for `source`, such as a watched mailbox. A `message` of None clears it."""
        key = f"{_ALERT_KEY_PREFIX}{kind}-{source}"
        if message is not None:
            alert = {"kind": kind, "message": f"{source}: {message}", "time": self._clock().timestamp()}
            self.values.set_value(key, alert)
        elif self.values.get_value(key):
            self.values.set_value(key, None)

    def stop(self, tool: str | None = None, *, by: str) -> None:
        """Block new effects of `tool`, or of every tool. Reads continue, and nothing is purged meanwhile."""
        name = validate_identifier("tool", tool) or ALL_TOOLS
        columns = {"by": validate_identifier("operator", by), "since": self._clock().timestamp()}
        with self._database.begin_transaction() as connection:
            self._database.upsert_row(connection, tables.stops, {"tool": name}, columns)
            self._record_event(connection, "stop", None, logging.WARNING, tool=name, by=by)

    def lift(self, tool: str | None = None, *, by: str) -> None:
        """Remove the stop of `tool`, or every stop."""
        fields = {"tool": tool or ALL_TOOLS, "by": validate_identifier("operator", by)}
        with self._database.begin_transaction() as connection:
            if connection.execute(
                tables.stops.delete().where(*match_columns(tables.stops, tool=tool))
            ).rowcount:
                self._record_event(connection, "stop_lifted", None, logging.WARNING, **fields)

    def list_stops(self) -> list[Stop]:
        """Return the stops that are in force."""
        with self._database.connect_for_reading() as connection:
            rows = connection.execute(tables.stops.select().order_by(tables.stops.c.tool)).all()
        return [
            Stop(None if row.tool == ALL_TOOLS else row.tool, row.by, load_time(row.since)) for row in rows
        ]
