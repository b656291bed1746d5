"""The methods of `Store` that open and read journals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from camelish.runs.errors import RunNotFound
from camelish.runs.identifiers import generate_id, validate_identifier
from camelish.runs.store import (
    tables,
)
from camelish.runs.store.queries import count_rows
from camelish.runs.store.sql.audit_log import AuditLogMethods

if TYPE_CHECKING:
    from camelish.runs.journal import Journal, RunSpec
    from camelish.runs.store.sql_journal import SqlJournal

_runs = tables.runs.c


class JournalMethods(AuditLogMethods):
    @contextmanager
    def open_run(
        self,
        run_id: str | None,
        spec: RunSpec | None = None,
        setup: Any = None,
        *,
        cached_journal: Journal | None = None,
    ) -> Iterator[Journal]:
        """Lock a run and yield its journal. A new run is stored by `Journal.begin_run`."""
        from camelish.runs.store.sql_journal import SqlJournal

        has_explicit_id, run_id = run_id is not None, run_id or generate_id()
        if spec:
            self._apply_retention()
        with self.acquire_lock(run_id):
            if isinstance(cached_journal, SqlJournal) and cached_journal.refresh_waiting_run():
                cached_journal.record_event("payload_read", reader="(resume)")
                yield cached_journal
                return
            journal = self._load_journal(run_id, "(resume)") if has_explicit_id else None
            if journal is None:
                if spec is None:
                    raise RunNotFound.for_id(run_id)
                journal = SqlJournal(self._database, self._clock, run_id, spec, setup)
            yield journal

    def read_journal(self, run_id: str, reader: str) -> Journal:
        """Return a run's journal without locking it, and audit the access by `reader`."""
        journal = self._load_journal(run_id, reader)
        if journal is None:
            raise RunNotFound.for_id(run_id)
        return journal

    def has_later_turn(self, journal: Journal) -> bool:
        if journal.spec.chat_id is None:
            return False
        started = sa.select(_runs.started).where(_runs.id == journal.id).correlate(None).scalar_subquery()
        conditions = [_runs.chat == journal.spec.chat_id, _runs.id != journal.id, _runs.started >= started]
        with self._database.connect_for_reading() as connection:
            return count_rows(connection, tables.runs, conditions) > 0

    def _load_journal(self, run_id: str, reader: str) -> SqlJournal | None:
        from camelish.runs.store.sql_journal import SqlJournal

        journal = SqlJournal.load(self._database, self._clock, validate_identifier("run id", run_id))
        if journal and not journal.is_purged:
            with self._database.begin_transaction(is_durable=False) as connection:
                self._record_event(
                    connection, "payload_read", run_id, reader=validate_identifier("reader", reader or "")
                )
        return journal
