"""The state that every part of `Store` uses: the database, the clock and the locks."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from camelish.runs.log import logger
from camelish.runs.store import (
    audit,
)
from camelish.runs.store.database import Database, translate_errors
from camelish.runs.store.locks import ThreadLocks
from camelish.runs.store.migrations import prepare_schema
from camelish.runs.store.process_locks import AdvisoryLocks, FileLocks
from camelish.runs.store.remembered import RememberedTable
from camelish.runs.store.values import ValueTable


class StoreBase:
    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        retention: timedelta | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        self._database = Database(location)
        prepare_schema(self._database)
        self.engine = self._database.engine
        self.values = ValueTable(self._database)
        self._clock = clock or (lambda: datetime.now(UTC))
        self.remembered = RememberedTable(self._database, self._clock)
        self._retention = retention
        self._next_purge_time = 0.0
        self._locks_by_process: dict[int, tuple[ThreadLocks, FileLocks | AdvisoryLocks]] = {}

    def close(self) -> None:
        """Close the idle connections. Call it when no run is in progress."""
        if isinstance(locks := self._get_locks()[1], AdvisoryLocks):
            locks.close()
        self.engine.dispose()

    @contextmanager
    def acquire_lock(self, name: str) -> Iterator[None]:
        """Wait for the lock `name`, which excludes every thread and process that shares this store."""
        with ExitStack() as held_locks:
            with translate_errors():
                for locks in self._get_locks():
                    held_locks.enter_context(locks.acquire_lock(name))
            yield

    def is_locked(self, name: str) -> bool:
        with translate_errors():
            return any(locks.is_locked(name) for locks in self._get_locks())

    def _get_locks(self) -> tuple[ThreadLocks, FileLocks | AdvisoryLocks]:
        process_id, path = os.getpid(), self._database.path
        if process_id not in self._locks_by_process:
            process_locks = FileLocks(path) if path else AdvisoryLocks(self.engine)
            self._locks_by_process.setdefault(process_id, (ThreadLocks(), process_locks))
        return self._locks_by_process[process_id]

    def _record_event(
        self,
        connection: sa.Connection,
        event: str,
        run_id: str | None,
        level: int = logging.INFO,
        **fields: Any,
    ) -> None:
        audit.append_events(connection, self._clock(), [(event, run_id, fields)])
        prefix = f"run {run_id}: " if run_id else ""
        logger.log(level, "%s%s %s", prefix, event, fields, extra={"event": event, "run": run_id})
