"""Finds one page of a search of runs or approvals, and counts the matches.

The full-text index reads every occurrence of a word, so it is slow for words that most rows have. A text
search therefore tests `offset + SCANNED_ROW_COUNT` rows directly. If they fill the page, it stops and
reports a lower bound on the count. Otherwise the index finds the matches, up to the same number.
"""

from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from camelish.runs.store.queries import Conditions, Ordering, count_rows
from camelish.runs.store.records import SearchResult
from camelish.runs.store.text_index import match_text, match_text_without_index

SCANNED_ROW_COUNT = 2000


@dataclass(frozen=True)
class SearchQuery:
    """Selects the rows of `table` that meet `conditions` and whose summary matches `text`."""

    table: sa.Table
    conditions: Conditions
    text: str | None
    build_ordering: Callable[[sa.FromClause], Ordering]
    """Returns the ORDER BY clauses for `table` or for a subquery of it."""

    def find_page(self, connection: sa.Connection, limit: int, offset: int) -> SearchResult[str]:
        """Return the ids of at most `limit` matches from `offset`."""
        query = self.table.select().where(*self.conditions).order_by(*self.build_ordering(self.table))
        id_query = query.with_only_columns(self.table.c.id)
        if not self.text:
            ids = list(connection.scalars(id_query.limit(limit).offset(offset)))
            return SearchResult(ids, count_rows(connection, self.table, self.conditions))

        scanned_count = offset + SCANNED_ROW_COUNT
        scanned = query.limit(scanned_count).subquery()
        is_match = match_text_without_index(scanned.c.summary_id, self.text, connection.dialect.name)
        scan = sa.select(scanned.c.id, is_match).order_by(*self.build_ordering(scanned))
        rows = connection.execute(scan).all()
        ids = [row_id for row_id, has_text in rows if has_text]
        is_total_exact = len(rows) < scanned_count
        if not is_total_exact and len(ids) <= offset + limit:
            has_text = match_text(connection, self.table.c.summary_id, self.text)
            match_limit = max(scanned_count, offset + limit + 1)
            ids = list(connection.scalars(id_query.where(has_text).limit(match_limit)))
            is_total_exact = len(ids) < match_limit
        return SearchResult(ids[offset : offset + limit], len(ids), is_total_exact)
