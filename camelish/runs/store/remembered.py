"""The SQL back end of remembered destinations."""

import logging
from collections.abc import Callable, Collection, Iterable
from datetime import datetime

import sqlalchemy as sa

from camelish.runs.errors import RememberedNotFound
from camelish.runs.identifiers import validate_identifier
from camelish.runs.log import logger
from camelish.runs.remembered import RememberedDestination
from camelish.runs.store import audit, tables
from camelish.runs.store.database import Database
from camelish.runs.store.rows import dump_remembered, load_remembered

_columns = tables.remembered.c


class RememberedTable:
    """Implements `RememberedStore`."""

    def __init__(self, database: Database, clock: Callable[[], datetime]) -> None:
        self._database = database
        self._clock = clock

    def list_destinations(
        self, now: datetime | None = None, keys: Collection[str] | None = None
    ) -> list[RememberedDestination]:
        query = tables.remembered.select().where(_columns.expires > (now or self._clock()).timestamp())
        if keys is not None:
            query = query.where(_columns.key.in_(keys))
        with self._database.connect_for_reading() as connection:
            rows = connection.execute(query.order_by(_columns.created, _columns.destination)).mappings()
            return list(map(load_remembered, rows))

    def revoke_destination(self, remembered_id: str, by: str) -> None:
        statement = tables.remembered.delete().where(_columns.id == validate_identifier("id", remembered_id))
        operator = validate_identifier("operator", by or "")
        with self._database.begin_transaction() as connection:
            row = connection.execute(statement.returning(*_columns)).mappings().first()
            if row is None:
                raise RememberedNotFound.for_id(remembered_id)
            fields = load_remembered(row).get_event_fields() | {"by": operator}
            audit.append_events(connection, self._clock(), [("destination_revoked", None, fields)])
        logger.log(logging.INFO, "destination_revoked %s", fields, extra={"event": "destination_revoked"})

    def write_destinations(self, connection: sa.Connection, entries: Iterable[RememberedDestination]) -> None:
        """Store `entries` in the caller's transaction."""
        for entry in sorted(entries, key=lambda entry: entry.key):  # transactions lock rows in one order
            columns = dump_remembered(entry)
            self._database.upsert_row(connection, tables.remembered, {"key": entry.key}, columns)

    def delete_expired(self, connection: sa.Connection) -> None:
        connection.execute(tables.remembered.delete().where(_columns.expires <= self._clock().timestamp()))
