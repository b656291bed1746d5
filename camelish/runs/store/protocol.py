"""What an agent needs from a store. `tests/runs/store/test_contract.py` checks every back end against it."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from camelish.runs.approvals import Answer, Approval, ApprovalTerms
from camelish.runs.remembered import RememberedStore

if TYPE_CHECKING:
    from camelish.runs.journal import Journal, RunSpec

ALL_TOOLS = "*"
"""The tool name of a stop that blocks every effect."""


class RunStore(Protocol):
    """Every method is thread-safe. A back end also subclasses `Journal`, to persist each of its writes."""

    @property
    def remembered(self) -> RememberedStore: ...

    def open_run(
        self,
        run_id: str | None,
        spec: RunSpec | None = None,
        setup: Any = None,
        *,
        cached_journal: Journal | None = None,
    ) -> AbstractContextManager[Journal]:
        """Lock a run and yield its journal, waiting for any other holder of the lock.

        If the run does not exist, create it from `spec` and `setup`, or without `spec` raise `RunNotFound`.
        A `run_id` of None generates one. `cached_journal` is what an earlier call yielded for this run. The
        store may yield it again, with the answer to its last approval, if nothing else has changed.
        """

    def read_journal(self, run_id: str, reader: str) -> Journal:
        """Return a run's journal without locking it, and audit the access. Raise `RunNotFound`."""

    def has_later_turn(self, journal: Journal) -> bool:
        """Return whether another turn follows `journal` in its chat."""

    def get_approval(self, approval_id: str) -> Approval:
        """Raise `ApprovalNotFound`."""

    def answer_approval(
        self, approval_id: str, answer: Answer, by: str, now: datetime, terms: ApprovalTerms | None = None
    ) -> Approval:
        """Record an answer and its `terms` atomically. They take effect when the run resumes.

        Raise `ApprovalNotFound` or `ApprovalConflict`.
        """

    def stop(self, tool: str | None = None, *, by: str) -> None:
        """Make `Journal.begin_call` refuse the effects of `tool`, or of every tool."""

    def lift(self, tool: str | None = None, *, by: str) -> None:
        """Remove the stop of `tool`, or every stop."""
