"""Decides when a look-ahead is worth its replay, so that a run's total cost stays linear."""

from collections import Counter

MIN_WAIT_SECONDS = 0.01
"""A question that waits less than this for its reply starts no look-ahead."""
_CPU_SHARE = 0.25  # of the time that the run's requests would take one after another
_REQUEST_CREDIT = 48  # the requests that a run is assumed to have ahead, once a look-ahead has found some


class LookaheadSchedule:
    """The schedule of one run."""

    def __init__(self) -> None:
        self._wait_seconds = 0.0
        self._wait_count = 0
        self._prefetched_count = 0
        self._spent_seconds = 0.0
        self._has_found_requests = False
        self._counts_by_line: Counter[int] = Counter()
        self._next_counts_by_line: dict[int, int] = {}

    def record_wait(self, line: int, wait_seconds: float) -> bool:
        """Count a question on `line` that waited for the model. Return whether it may start a look-ahead."""
        if wait_seconds < MIN_WAIT_SECONDS:
            return False
        self._wait_seconds += wait_seconds
        self._wait_count += 1
        self._counts_by_line[line] += 1
        return self._counts_by_line[line] >= self._next_counts_by_line.get(line, 0)

    def can_afford(self, replay_seconds: float) -> bool:
        """Return whether a look-ahead that takes `replay_seconds` of CPU time is within the run's share."""
        credit = _REQUEST_CREDIT if self._has_found_requests else self._wait_count
        request_count = self._wait_count + self._prefetched_count + credit
        sequential_seconds = request_count * self._wait_seconds / self._wait_count
        return self._spent_seconds + replay_seconds <= _CPU_SHARE * sequential_seconds

    def record_lookahead(self, cpu_seconds: float, request_count: int) -> None:
        """Count a look-ahead that found `request_count` unanswered requests."""
        self._spent_seconds += cpu_seconds
        self._has_found_requests |= request_count > 1

    def record_prefetch(self, line: int, request_count: int) -> None:
        """Count what was prefetched for `line`. If nothing was, back off exponentially on that line."""
        self._prefetched_count += request_count
        if request_count:
            self._counts_by_line[line] = self._next_counts_by_line[line] = 0
        else:
            self._next_counts_by_line[line] = 2 * self._counts_by_line[line]
