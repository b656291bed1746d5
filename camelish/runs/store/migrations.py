"""Creates the tables, or migrates them to the current format, when a store is opened.

To change the format, append a function to `_MIGRATIONS` and test it against a fixture of the old format.
A migration names its tables and columns literally, so that later changes to `tables` do not alter it.
"""

import json
from collections.abc import Callable

import sqlalchemy as sa

from camelish.runs.errors import StoreError
from camelish.runs.store import tables, text_index
from camelish.runs.store.database import Database, translate_errors
from camelish.runs.store.process_locks import FileLocks

_SCHEMA_LOCK_KEY = 0x63616D656C  # PostgreSQL's advisory lock for changes to the schema
_CREATE_REMEMBERED = """CREATE TABLE camelish_remembered (
    "key" TEXT NOT NULL PRIMARY KEY, id TEXT, tool TEXT, "user" TEXT, tenant TEXT, destination TEXT,
    "by" TEXT, approval_id TEXT, created DOUBLE PRECISION, expires DOUBLE PRECISION
)"""


def _migrate_to_format_2(connection: sa.Connection) -> None:
    """Add the columns of format 2. Format 1 had an approval's effect only in the audit log."""
    connection.execute(sa.text("ALTER TABLE camelish_runs ADD COLUMN store_path TEXT"))
    connection.execute(sa.text("ALTER TABLE camelish_approvals ADD COLUMN effect TEXT"))
    connection.execute(sa.text("ALTER TABLE camelish_runs ADD COLUMN tools TEXT"))
    connection.execute(sa.text("ALTER TABLE camelish_runs ADD COLUMN summary_id INTEGER"))
    connection.execute(sa.text("ALTER TABLE camelish_approvals ADD COLUMN summary_id INTEGER"))
    connection.execute(sa.text("CREATE INDEX camelish_runs_summary ON camelish_runs (summary_id)"))
    connection.execute(sa.text(_CREATE_REMEMBERED))
    open_approvals = sa.text(
        """SELECT id, run_id, "index" FROM camelish_approvals WHERE state IN ('pending', 'decided')"""
    )
    call_events = sa.text(
        "SELECT line FROM camelish_audit"
        " WHERE run_id = :run_id AND event IN ('call', 'call_held') ORDER BY seq"
    )
    set_effect = sa.text("UPDATE camelish_approvals SET effect = :effect WHERE id = :id")
    for approval_id, run_id, call_index in connection.execute(open_approvals).all():
        events = map(json.loads, connection.scalars(call_events, {"run_id": run_id}))
        effects_by_call = {event["call"]: event["effect"] for event in events}
        connection.execute(set_effect, {"id": approval_id, "effect": effects_by_call.get(call_index)})


_MIGRATIONS: list[Callable[[sa.Connection], None]] = [_migrate_to_format_2]
"""The entry at index `n` migrates format `n + 1` to format `n + 2`."""

FORMAT = len(_MIGRATIONS) + 1


def prepare_schema(database: Database) -> None:
    """Bring `database` to `FORMAT` in one transaction. Raise `StoreError` if its format is newer."""
    with database.connect_for_reading() as connection:
        stored_format = _read_format(connection)
    if stored_format == FORMAT:
        return
    if stored_format is None and database.path:
        # SQLite does not wait for other connections while it changes its journal mode.
        with (
            translate_errors(),
            FileLocks(database.path).acquire_lock(""),
            database.connect_for_reading() as connection,
        ):
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.begin_transaction() as connection:
        if not database.path:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK_KEY)))
        stored_format = _read_format(connection)  # another process may have prepared the schema meanwhile
        if stored_format is None:
            tables.metadata.create_all(connection)
            text_index.create_index(connection)
            connection.execute(tables.head.insert().values(format=FORMAT, seq=0, hash=""))
            return
        for migrate in _MIGRATIONS[stored_format - 1 :]:
            migrate(connection)
        if stored_format == 1:  # the summaries are derived data, so they are built in their current form
            from camelish.runs.store.summary_table import summarize_stored_runs

            tables.summaries.create(connection)
            text_index.create_index(connection)
            summarize_stored_runs(connection)
        connection.execute(tables.head.update().values(format=FORMAT))


def _read_format(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(tables.head.name):
        return None
    stored_format: int | None = connection.scalar(sa.select(tables.head.c.format))
    if stored_format is not None and not 1 <= stored_format <= FORMAT:
        raise StoreError(
            f"the store has format {stored_format}, and this camelish reads formats up to {FORMAT}",
            "upgrade camelish",
        )
    return stored_format
