"""The methods of `Store` that read the audit log and purge expired payloads."""

import json
from collections.abc import Iterator
from datetime import timedelta
from itertools import batched
from typing import Any

import sqlalchemy as sa

from camelish.runs.errors import InvalidArgument, StoreError
from camelish.runs.identifiers import validate_identifier
from camelish.runs.log import logger
from camelish.runs.store import (
    audit,
    retention,
    tables,
    text_index,
)
from camelish.runs.store.queries import match_columns
from camelish.runs.store.sql.base import StoreBase

CHECKPOINT_TIMEOUT_SECONDS = 5.0
_PURGE_INTERVAL_SECONDS = 3600
_PURGE_BATCH_SIZE = 500


class AuditLogMethods(StoreBase):
    def export(self) -> Iterator[str]:
        """Yield the audit log as JSON Lines, without line terminators."""
        return audit.export_log(self._database)

    def verify(self, head: str | None = None) -> audit.VerificationResult:
        """Check the audit log's hash chain, and that it contains the previously noted hash `head`."""
        return audit.verify_log(self.export(), head)

    def list_events(self, run_id: str) -> list[dict[str, Any]]:
        """Return the audit log's entries for one run."""
        query = sa.select(tables.audit.c.line).where(*match_columns(tables.audit, run_id=run_id))
        with self._database.connect_for_reading() as connection:
            return [json.loads(line) for line in connection.scalars(query.order_by(tables.audit.c.seq))]

    def purge_payloads(self, older_than: timedelta, *, by: str = "(retention)") -> int:
        """Delete the payloads of the runs that ended more than `older_than` ago, and return the run count.

        Exempt are runs that wait, run or are in doubt, the other turns of their chats, and all runs during
        a stop. Raise `StoreError` if a reader keeps the deleted payloads in SQLite's write-ahead log.
        """
        if older_than < timedelta(0):
            raise InvalidArgument("the retention period cannot be negative")
        operator = validate_identifier("operator", by)
        cutoff, purged_count = self._clock().timestamp() - older_than.total_seconds(), 0
        with self._database.connect_for_reading() as connection:
            run_ids = retention.list_expired_run_ids(connection, cutoff)
        for batch in batched(run_ids, _PURGE_BATCH_SIZE, strict=False):
            with self._database.begin_transaction() as connection:
                purged_ids = retention.purge_runs(connection, list(batch), cutoff)
                self._record_event(connection, "purge", None, runs=purged_ids, by=operator)
            purged_count += len(purged_ids)
        # This also runs when nothing was due, to complete a purge that failed here earlier.
        with self._database.begin_transaction() as connection:
            self.remembered.delete_expired(connection)
            text_index.erase_deleted_tokens(connection)
        if not self._database.truncate_write_ahead_log(CHECKPOINT_TIMEOUT_SECONDS):
            raise StoreError(
                "the purge is incomplete: an open read transaction keeps payloads in the write-ahead log",
                "close the other connection, then purge again",
            )
        return purged_count

    def _apply_retention(self) -> None:
        if self._retention is None or (now := self._clock().timestamp()) < self._next_purge_time:
            return
        self._next_purge_time = now + _PURGE_INTERVAL_SECONDS
        try:
            self.purge_payloads(self._retention)
        except StoreError as error:  # the next purge completes it, and this run need not fail
            logger.warning("retention: %s", error.message, extra={"event": "purge_failed", "run": None})
