"""The methods of `Store` that list and search runs."""

import json
import logging
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import sqlalchemy as sa

from camelish.runs.approvals import OUTCOME_UNKNOWN
from camelish.runs.errors import ErrorKind, RunNotFound
from camelish.runs.identifiers import validate_identifier
from camelish.runs.store import (
    queries,
    tables,
)
from camelish.runs.store.queries import match_columns
from camelish.runs.store.records import RunFilter, RunRecord, SearchResult
from camelish.runs.store.rows import load_time
from camelish.runs.store.search import SearchQuery
from camelish.runs.store.sql.base import StoreBase

if TYPE_CHECKING:
    from camelish.runs.store.summaries import Summary

_PAGE_SIZE = 200

_runs = tables.runs.c


class RunMethods(StoreBase):
    def list_runs(
        self, selection: RunFilter | None = None, *, limit: int = 50, offset: int = 0
    ) -> list[RunRecord]:
        """Return a page of runs, newest first."""
        query = tables.runs.select().order_by(*queries.build_run_ordering(tables.runs))
        with self._database.connect_for_reading() as connection:
            conditions = queries.build_run_conditions(connection, selection or RunFilter())
        return self._fetch_records(query.where(*conditions).limit(limit).offset(offset))

    def count_runs(self, selection: RunFilter | None = None) -> int:
        """Return the number of runs that match `selection`."""
        with self._database.connect_for_reading() as connection:
            conditions = queries.build_run_conditions(connection, selection or RunFilter())
            return queries.count_rows(connection, tables.runs, conditions)

    def search_runs(self, selection: RunFilter, limit: int, offset: int) -> SearchResult[RunRecord]:
        """Return the page of `list_runs` with a count, which is a lower bound if the text is frequent."""
        with self._database.connect_for_reading() as connection:
            conditions = queries.build_run_conditions(connection, replace(selection, text=None))
            query = SearchQuery(tables.runs, conditions, selection.text, queries.build_run_ordering)
            ids, total, is_total_exact = query.find_page(connection, limit, offset)
        return SearchResult(self.list_runs(RunFilter(ids=ids), limit=limit), total, is_total_exact)

    def get_run(self, run_id: str) -> RunRecord | None:
        """Return the metadata of a run, or None if `run_id` is unknown."""
        records = self._fetch_records(tables.runs.select().where(*match_columns(tables.runs, id=run_id)))
        return records[0] if records else None

    def iter_unfinished_runs(self, id_prefix: str = "") -> Iterator[RunRecord]:
        """Yield the runs that are running, ended transiently, or wait on an approval that has its answer."""
        query, last_id = queries.select_unfinished_runs(id_prefix).order_by(_runs.id).limit(_PAGE_SIZE), ""
        while page := self._fetch_records(query.where(_runs.id > last_id)):
            yield from page
            last_id = page[-1].id

    def get_setup(self, run_id: str) -> dict[str, Any] | None:
        """Return the `setup` of the agent that started a run, with paths adjusted if the store has moved."""
        from camelish.runs.store.relocation import relocate_paths

        query = sa.select(_runs.setup, _runs.store_path).where(*match_columns(tables.runs, id=run_id))
        with self._database.connect_for_reading() as connection:
            row = connection.execute(query).first()
        if row is None:
            raise RunNotFound.for_id(run_id)
        setup: dict[str, Any] | None = json.loads(row.setup)
        if row.store_path and self._database.path:
            setup = relocate_paths(setup, Path(json.loads(row.store_path)), self._database.path)
        return setup

    def read_summaries(
        self, keys: Collection[tuple[str, str]], reader: str
    ) -> dict[tuple[str, str], Summary]:
        """Return the unpurged summaries of `keys`, and audit the access by `reader`.

        A key is a run id, and one of its approvals' ids or "" for the run itself.
        """
        from camelish.runs.store import summary_table

        with self._database.connect_for_reading() as connection:
            summaries = summary_table.read_summaries(connection, keys)
        if summaries:
            fields = {
                "reader": validate_identifier("reader", reader),
                "runs": sorted({key[0] for key in summaries}),
            }
            with self._database.begin_transaction(is_durable=False) as connection:
                self._record_event(connection, "summaries_read", None, logging.INFO, **fields)
        return summaries

    def _fetch_records(self, query: sa.Select[Any]) -> list[RunRecord]:
        with self._database.connect_for_reading() as connection:
            rows = connection.execute(query).all()
        return [self._build_record(row) for row in rows]

    def _build_record(self, row: sa.Row[Any]) -> RunRecord:
        is_locked = False
        if row.status == "running":
            is_locked = self.is_locked(row.id)
            with self._database.connect_for_reading() as connection:  # it may have ended since `row` was read
                row = connection.execute(tables.runs.select().where(_runs.id == row.id)).one()
        note: Literal["outcome unknown", "interrupted"] | None = None
        if row.in_doubt and not is_locked:
            note = OUTCOME_UNKNOWN
        elif row.status == "running" and not is_locked:
            note = "interrupted"
        error_kind = ErrorKind(row.error_kind) if row.error_kind else None
        started, updated = load_time(row.started), load_time(row.updated)
        return RunRecord(
            row.id, row.user, row.tenant, row.status, error_kind, started, updated, row.purged, note
        )
