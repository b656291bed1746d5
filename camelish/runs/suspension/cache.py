"""The sessions that a process keeps between calls of its agents."""

import weakref
from dataclasses import dataclass

from camelish.runs.journal import Journal
from camelish.runs.suspension.session import SuspendableSession

MAX_SESSION_COUNT = 32
"""For all agents together, because a suspended session has a thread, which can keep its agent alive."""


@dataclass(frozen=True, slots=True)
class CachedSession:
    """A session that is suspended in `journal`, or that has finished it as the last turn of a chat."""

    session: SuspendableSession
    journal: Journal
    start_count: int
    """The value of `journal.start_count` when the session stopped."""

    def can_resume(self, journal: Journal) -> bool:
        """Return whether the session is suspended at the end of `journal`, which is locked."""
        return (
            journal is self.journal and journal.start_count == self.start_count and self.session.is_suspended
        )


# Oldest first. It has no lock, because a finalizer uses it: whoever pops an entry owns it.
_entries: dict[tuple[object, str], CachedSession] = {}


class SessionCache:
    """One agent's sessions, by run id. They are closed when it is freed. Thread-safe."""

    def __init__(self) -> None:
        self._owner = object()
        weakref.finalize(self, _discard_owner_entries, self._owner).atexit = False

    def add_session(self, journal: Journal, session: SuspendableSession) -> None:
        """Keep `session`, and close the oldest ones beyond `MAX_SESSION_COUNT`. The run must be locked."""
        self.discard_session(journal.id)
        _entries[self._owner, journal.id] = CachedSession(session, journal, journal.start_count)
        for key in list(_entries.copy())[:-MAX_SESSION_COUNT]:
            _discard_entry(key)

    def pop_session(self, run_id: str) -> CachedSession | None:
        """Remove and return the entry of `run_id`. The caller must check that the run has not changed."""
        return _entries.pop((self._owner, run_id), None)

    def pop_finished_session(self, turn: Journal) -> SuspendableSession | None:
        """Remove and return the session that gave the chat's `turn` its current, final outcome, if any."""
        if not turn.outcome.is_final or (entry := self.pop_session(turn.id)) is None:
            return None
        if entry.start_count == turn.start_count and not turn.is_purged:
            return entry.session
        entry.session.close()
        return None

    def discard_session(self, run_id: str) -> None:
        _discard_entry((self._owner, run_id))


def _discard_entry(key: tuple[object, str]) -> None:
    if entry := _entries.pop(key, None):
        entry.session.close()


def _discard_owner_entries(owner: object) -> None:
    for key in _entries.copy():
        if key[0] is owner:
            _discard_entry(key)
