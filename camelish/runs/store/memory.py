"""The `RunStore` of an agent that has no database."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

from camelish.runs.approvals import Answer, Approval, ApprovalTerms
from camelish.runs.errors import ApprovalNotFound, RememberedNotFound, RunNotFound
from camelish.runs.identifiers import generate_id, validate_identifier
from camelish.runs.journal import Journal, RunSpec, Step
from camelish.runs.log import logger
from camelish.runs.remembered import RememberedDestination
from camelish.runs.store.locks import ThreadLocks
from camelish.runs.store.protocol import ALL_TOOLS

RECENT_RUN_COUNT = 200
"""How many ended runs are retained for callers that have only their ids."""


class _MemoryJournal(Journal):
    def __init__(
        self,
        run_id: str,
        spec: RunSpec,
        stopped_tools: set[str],
        approval_index: WeakValueDictionary[str, Journal],
    ) -> None:
        super().__init__(run_id, spec)
        self._stopped_tools = stopped_tools
        self._approval_index = approval_index
        self.previous_turn: Journal | None = None
        """A strong reference, which keeps a chat's earlier turns in the store."""
        self.has_later_turn = False

    def begin_call(self, position: int, step: Step, approval: Approval | None) -> bool:
        stopped_tools = self._stopped_tools
        if (
            stopped_tools
            and step.effect != "read"
            and (ALL_TOOLS in stopped_tools or step.name in stopped_tools)
        ):
            return False
        return super().begin_call(position, step, approval)

    def add_approval(self, approval: Approval) -> None:
        super().add_approval(approval)
        self._approval_index[approval.id] = self


class _RememberedDict:
    """Implements `RememberedStore`."""

    def __init__(self) -> None:
        self.entries: dict[str, RememberedDestination] = {}

    def list_destinations(
        self, now: datetime, keys: Collection[str] | None = None
    ) -> list[RememberedDestination]:
        entries = list(self.entries.values()) if keys is None else filter(None, map(self.entries.get, keys))
        unexpired = (entry for entry in entries if entry.expires > now)
        return sorted(unexpired, key=lambda entry: (entry.created, entry.destination))

    def revoke_destination(self, remembered_id: str, by: str) -> None:
        validate_identifier("operator", by or "")
        entry = next((each for each in list(self.entries.values()) if each.id == remembered_id), None)
        if entry is None:
            raise RememberedNotFound.for_id(remembered_id)
        self.entries.pop(entry.key, None)
        fields = entry.get_event_fields() | {"by": by}
        logger.info("destination_revoked %s", fields, extra={"event": "destination_revoked", "run": None})


class MemoryStore:
    """Retains every waiting run. An ended run is retained while its `Run` exists, or while it is recent."""

    def __init__(self) -> None:
        self._journals: WeakValueDictionary[str, _MemoryJournal] = WeakValueDictionary()
        self._journals_by_approval: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._waiting_journals: dict[str, Journal] = {}
        self._recent_journals: dict[str, Journal] = {}
        self._stopped_tools: set[str] = set()
        self.remembered = _RememberedDict()
        self._run_locks = ThreadLocks()
        self._lock = Lock()

    @contextmanager
    def open_run(
        self,
        run_id: str | None,
        spec: RunSpec | None = None,
        setup: Any = None,
        *,
        cached_journal: Journal | None = None,
    ) -> Iterator[Journal]:
        has_explicit_id, run_id = run_id is not None, run_id or generate_id()
        with self._run_locks.acquire_lock(run_id):
            journal = self._journals.get(run_id) or self._create_journal(run_id, spec)
            try:
                yield journal
            finally:
                self._retain_journal(journal, has_explicit_id)

    def read_journal(self, run_id: str, reader: str) -> Journal:
        journal = self._journals.get(run_id)
        if journal is None:
            raise RunNotFound.for_id(run_id)
        journal.record_event("payload_read", reader=reader)
        return journal

    def has_later_turn(self, journal: Journal) -> bool:
        return self._journals[journal.id].has_later_turn

    def get_approval(self, approval_id: str) -> Approval:
        return self._find_approval(approval_id)[1]

    def answer_approval(
        self, approval_id: str, answer: Answer, by: str, now: datetime, terms: ApprovalTerms | None = None
    ) -> Approval:
        journal, approval = self._find_approval(approval_id)
        with self._lock:
            if approval.apply_answer(answer, by, now, terms):
                journal.record_event("approval_answered", **approval.get_answer_event_fields())
                for entry in approval.list_remembered():
                    self.remembered.entries[entry.key] = entry
                    journal.record_event("destination_remembered", **entry.get_event_fields(), by=by)
        return approval

    def stop(self, tool: str | None = None, *, by: str) -> None:
        self._stopped_tools.add(tool or ALL_TOOLS)
        logger.warning("stop of %s by %s", tool or "all effects", by)

    def lift(self, tool: str | None = None, *, by: str) -> None:
        self._stopped_tools.difference_update([tool] if tool else list(self._stopped_tools))
        logger.warning("stop of %s lifted by %s", tool or "all effects", by)

    def _find_approval(self, approval_id: str) -> tuple[Journal, Approval]:
        journal = self._journals_by_approval.get(approval_id)
        if journal is None:
            raise ApprovalNotFound.for_id(approval_id)
        return journal, next(each for each in reversed(journal.approvals) if each.id == approval_id)

    def _create_journal(self, run_id: str, spec: RunSpec | None) -> _MemoryJournal:
        if spec is None:
            raise RunNotFound.for_id(run_id)
        journal = _MemoryJournal(run_id, spec, self._stopped_tools, self._journals_by_approval)
        if spec.previous_turn:
            journal.previous_turn = previous_turn = self._journals[spec.previous_turn[0]]
            previous_turn.has_later_turn = True
        self._journals[run_id] = journal
        return journal

    def _retain_journal(self, journal: Journal, has_explicit_id: bool) -> None:
        with self._lock:
            self._waiting_journals.pop(journal.id, None)
            if journal.outcome.status == "waiting":
                self._waiting_journals[journal.id] = journal
            elif has_explicit_id or journal.outcome.status == "failed" or not journal.outcome.is_final:
                self._recent_journals[journal.id] = journal
                if len(self._recent_journals) > RECENT_RUN_COUNT:
                    del self._recent_journals[next(iter(self._recent_journals))]
