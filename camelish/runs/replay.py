"""The replay cursor: a session's position in a journal."""

from collections.abc import Callable
from threading import Event
from typing import Any

from camelish.runs.errors import ErrorKind
from camelish.runs.journal import Journal, ReplayDiverged, RunTerminated, Step


class ReplayCursor:
    """Replays the first `replay_count` steps of `journal`. Then the run goes live, or ends if read-only."""

    def __init__(self, journal: Journal, replay_count: int, is_read_only: bool, cancellation: Event) -> None:
        self.journal = journal
        self.replay_count = replay_count
        self.is_read_only = is_read_only
        self.position = 0
        """The index in `journal.steps` of the next step."""
        self.cancellation = cancellation

    @property
    def is_replaying(self) -> bool:
        return self.position < self.replay_count

    def peek_step(self, name: str) -> Step | None:
        """Return the journal's step at `position`, if any. Raise `ReplayDiverged` if it has another name."""
        steps = self.journal.steps
        if self.position >= len(steps):
            return None
        step = steps[self.position]
        if step.name != name:
            raise ReplayDiverged(f"step {self.position} was `{step.name}`, and is now `{name}`")
        return step

    def require_live(self) -> None:
        """Raise `RunTerminated` if the session is read-only or cancelled."""
        if self.is_read_only:
            raise RunTerminated("running")
        if self.cancellation.is_set():
            raise RunTerminated("failed", "the run was cancelled", ErrorKind.INTERRUPTED)

    def wait_before_retry(self, seconds: float) -> None:
        """Sleep for `seconds`. Raise `RunTerminated` as soon as the run is cancelled."""
        self.cancellation.wait(seconds)
        self.require_live()

    def replay_or_record(self, name: str, compute_value: Callable[[], Any]) -> Any:
        """Return the journalled value of the step `name`, or journal and return `compute_value()`."""
        step = self.peek_step(name)
        if step and self.is_replaying:
            value = self.journal.restore_value(step.result)
        else:
            self.require_live()
            value = compute_value()
            self.journal.write_step(
                self.position, Step(name, "done", result=self.journal.capture_value(value))
            )
        self.position += 1
        return value
