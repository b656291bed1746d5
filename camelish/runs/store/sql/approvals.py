"""The methods of `Store` that list, search and answer approvals."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from camelish.runs.approvals import Answer, Approval, ApprovalTerms
from camelish.runs.errors import ApprovalNotFound, StoreError
from camelish.runs.identifiers import validate_identifier
from camelish.runs.store import (
    queries,
    tables,
)
from camelish.runs.store.records import ApprovalFilter, SearchResult
from camelish.runs.store.rows import load_approval
from camelish.runs.store.search import SearchQuery
from camelish.runs.store.sql.journals import JournalMethods


class ApprovalMethods(JournalMethods):
    def list_approvals(
        self, selection: ApprovalFilter | None = None, *, limit: int = 50, offset: int = 0
    ) -> list[Approval]:
        """Return a page of approvals without `words`: oldest first if pending only, else newest first."""
        selection = selection or ApprovalFilter()
        if selection.ids is None:
            self.recover_effects_in_doubt()
        ordering = queries.build_approval_ordering(selection, tables.approvals)
        query = tables.approvals.select().order_by(*ordering).limit(limit).offset(offset)
        with self._database.connect_for_reading() as connection:
            query = query.where(*queries.build_approval_conditions(connection, selection))
            return list(map(load_approval, connection.execute(query).mappings()))

    def count_approvals(self, selection: ApprovalFilter | None = None) -> int:
        """Return the number of approvals that match `selection`."""
        self.recover_effects_in_doubt()
        with self._database.connect_for_reading() as connection:
            conditions = queries.build_approval_conditions(connection, selection or ApprovalFilter())
            return queries.count_rows(connection, tables.approvals, conditions)

    def search_approvals(self, selection: ApprovalFilter, limit: int, offset: int) -> SearchResult[Approval]:
        """Return the page of `list_approvals` with a count, as `search_runs` does."""
        self.recover_effects_in_doubt()
        build_ordering = partial(queries.build_approval_ordering, selection)
        with self._database.connect_for_reading() as connection:
            conditions = queries.build_approval_conditions(connection, replace(selection, text=None))
            query = SearchQuery(tables.approvals, conditions, selection.text, build_ordering)
            ids, total, is_total_exact = query.find_page(connection, limit, offset)
        page = ApprovalFilter(ids=ids, is_pending=selection.is_pending)
        return SearchResult(self.list_approvals(page, limit=limit), total, is_total_exact)

    def get_approval(self, approval_id: str, reader: str | None = None) -> Approval:
        """Return one approval. With a `reader` it includes its `words`, and the access is audited."""
        matches = self.list_approvals(ApprovalFilter(ids=[approval_id]))
        if not matches:
            raise ApprovalNotFound.for_id(approval_id)
        if reader is None:
            return matches[0]
        return next(
            each for each in self.read_journal(matches[0].run_id, reader).approvals if each.id == approval_id
        )

    def answer_approval(
        self,
        approval_id: str,
        answer: Answer,
        by: str,
        now: datetime | None = None,
        terms: ApprovalTerms | None = None,
    ) -> Approval:
        """Record an answer. It takes effect when the run resumes; `Agent.approve` does both."""
        from camelish.runs.store.sql_journal import insert_terms

        with self._database.begin_transaction() as connection:
            approval = queries.lock_approval(connection, validate_identifier("approval id", approval_id))
            if not approval.apply_answer(
                answer, validate_identifier("approver", by), now or self._clock(), terms
            ):
                return approval
            queries.update_approval(connection, approval)
            if terms:
                insert_terms(connection, approval, terms)
            self.remembered.write_destinations(connection, approval.list_remembered())
            run_id = approval.run_id
            self._record_event(connection, "approval_answered", run_id, **approval.get_answer_event_fields())
            for entry in approval.list_remembered():
                self._record_event(
                    connection, "destination_remembered", run_id, **entry.get_event_fields(), by=by
                )
        return approval

    def recover_effects_in_doubt(self) -> None:
        """Request an approval for each effect that a crash left in doubt. Listing approvals does this."""
        with self._database.connect_for_reading() as connection:
            run_ids = connection.scalars(queries.select_unqueued_doubt_ids()).all()
        for run_id in run_ids:
            if not self.is_locked(run_id):
                self._hold_started_effect(run_id)

    def _hold_started_effect(self, run_id: str) -> None:
        from camelish.runs.journal import RunTerminated
        from camelish.runs.store.recovery import hold_started_effect

        # One unreadable journal must not hide the queue. `find_alerts` still reports its run.
        with suppress(StoreError, RunTerminated), self.open_run(run_id) as journal:
            hold_started_effect(journal, self.list_events(run_id), self._clock())
