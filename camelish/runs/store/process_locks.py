"""Run locks that are released when their process dies, which distinguishes a crashed run from a live one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from threading import Lock

import sqlalchemy as sa

_POLL_SECONDS = 0.02


def _hash_run_id(run_id: str) -> bytes:
    return sha256(run_id.encode()).digest()


class FileLocks:
    """For SQLite: a file for each run, in a directory beside the database."""

    def __init__(self, database: Path) -> None:
        self._directory = Path(f"{database}-locks")

    @contextmanager
    def acquire_lock(self, run_id: str, is_blocking: bool = True) -> Iterator[None]:
        from filelock import FileLock

        self._directory.mkdir(mode=0o700, exist_ok=True)
        file = self._directory / _hash_run_id(run_id).hex()[:32]
        with FileLock(file, mode=0o600).acquire(poll_interval=_POLL_SECONDS, blocking=is_blocking):
            try:
                yield
            finally:
                with suppress(OSError):
                    file.unlink()  # while it is held: a waiter that gets a deleted file tries again

    def is_locked(self, run_id: str) -> bool:
        from filelock import Timeout

        with suppress(Timeout), self.acquire_lock(run_id, is_blocking=False):
            return False
        return True


class AdvisoryLocks:
    """For PostgreSQL. One connection holds all of this process's locks, outside the pool."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = sa.create_engine(engine.url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
        self._connection: sa.Connection | None = None
        self._mutex = Lock()

    def _call_lock_function(self, function: str, run_id: str) -> bool:
        statement = sa.text(f"SELECT {function}(CAST(:key AS bigint))")
        key = {"key": int.from_bytes(_hash_run_id(run_id)[:8], signed=True)}
        with self._mutex:
            if self._connection is not None:
                try:
                    return bool(self._connection.scalar(statement, key))
                except sa.exc.DBAPIError:
                    # The lost connection released its locks. Each run's epoch fences off its former holder.
                    self.close()
            self._connection = self._engine.connect()
            return bool(self._connection.scalar(statement, key))

    @contextmanager
    def acquire_lock(self, run_id: str) -> Iterator[None]:
        while not self._call_lock_function("pg_try_advisory_lock", run_id):
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            with suppress(sa.exc.DBAPIError):
                self._call_lock_function("pg_advisory_unlock", run_id)

    def is_locked(self, run_id: str) -> bool:
        return not (
            self._call_lock_function("pg_try_advisory_lock", run_id)
            and self._call_lock_function("pg_advisory_unlock", run_id)
        )

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()
