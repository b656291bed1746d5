"""The resource limits of one run. Exceeding a limit ends the run; `except` cannot catch it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from time import perf_counter

from camelish.interpreter.errors import LimitExceeded

SHORT_TEXT = 200
"""The step that builds a string of up to this length covers its cost."""
_STEP_BATCH = 1_000
_CUMULATIVE_LIMITS = ("steps", "memory", "tool_calls", "model_calls", "observations")
ITEM_BYTES = 100


@dataclass(frozen=True)
class Limits:
    """Resource limits for one run. The defaults allow a plan over 100,000 records."""

    source: int = 100_000
    """Characters in a plan."""
    nesting: int = 150
    """Depth of a plan's syntax tree, and of any value."""
    steps: int = 100_000_000
    """Units of work: about one for each piece of syntax that runs, or each item that a builtin handles."""
    depth: int = 100
    """Calls of the plan's own functions that are under way at once."""
    text: int = 50_000_000
    """Characters in one string."""
    items: int = 2_000_000
    """Items in one container."""
    digits: int = 4_000
    """Digits in one number."""
    memory: int = 2_000_000_000
    """Bytes built in the whole run, by estimate, whether or not they are still in use."""
    tool_calls: int = 500_000
    model_calls: int = 200_000
    seconds: float = 60.0
    """Time on the clock, with making the answer inert. Waiting for tools, models or people does not count."""
    tool_seconds: float = 120.0
    """Duration of one tool call. A read that exceeds it is retried, and an effect's outcome is unknown."""
    observations: int = 20
    """Calls of `observe`, each of which costs a request to the planner."""


@cache
def _compute_power_of_ten(digits: int) -> int:
    return int(10**digits)


class Meter:
    """Counts a run's resource use and raises `LimitExceeded`.

    Steps are granted in batches, and the clock is read once a batch. A hot loop may lower
    `remaining_steps` itself and call `refill_steps` when it is negative.
    """

    __slots__ = (
        *("_granted_steps", "_remaining", "_remaining_seconds", "call_depth", "deadline", "integer_bound"),
        *("limits", "remaining_steps", "uncharged_bytes"),
    )

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.integer_bound = _compute_power_of_ten(limits.digits)
        self.reset_limits()

    def reset_limits(self) -> None:
        self.remaining_steps = self._granted_steps = 0
        self._remaining = {name: getattr(self.limits, name) for name in _CUMULATIVE_LIMITS}
        self.uncharged_bytes = 0  # of small containers; charged with the next batch of steps
        self.call_depth = 0
        self._remaining_seconds = self.limits.seconds
        self.deadline = float("inf")

    def get_remaining_seconds(self) -> float:
        """Return the part of `limits.seconds` that the completed `measure_time` blocks have left."""
        return self._remaining_seconds

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        """Count the time in the block against `limits.seconds`."""
        self.deadline = perf_counter() + self._remaining_seconds
        try:
            yield
        finally:
            self._remaining_seconds, self.deadline = self.deadline - perf_counter(), float("inf")

    def expire_deadline(self) -> None:
        """Exhaust `limits.seconds`, so that the next batch of steps raises. Any thread may call this."""
        self._remaining_seconds = self.deadline = float("-inf")

    def build_limit_error(self, limit: str) -> LimitExceeded:
        return LimitExceeded(f"the plan went past its limit on {limit} ({getattr(self.limits, limit):,})")

    def charge_limit(self, limit: str, amount: int) -> None:
        """Subtract `amount` from the cumulative limit with the name `limit`."""
        remaining = self._remaining[limit] = self._remaining[limit] - amount
        if remaining < 0:
            raise self.build_limit_error(limit)

    def refill_steps(self) -> None:
        self.charge_limit("steps", self._granted_steps - self.remaining_steps)
        self.charge_limit("memory", self.uncharged_bytes)
        self.uncharged_bytes = 0
        self.remaining_steps = self._granted_steps = min(_STEP_BATCH, self._remaining["steps"])
        if perf_counter() > self.deadline:
            raise self.build_limit_error("seconds")

    def charge_steps(self, step_count: int) -> None:
        self.remaining_steps -= step_count
        if self.remaining_steps < 0:
            self.refill_steps()

    def charge_scan(self, length: int) -> None:
        """Charge for an operation that may read all of a long value, so that the clock is read soon."""
        self.charge_steps(min(length // SHORT_TEXT, SHORT_TEXT))

    def check_text_length(self, length: int) -> None:
        """Raise if a string of `length` characters would exceed `limits.text`."""
        if length > self.limits.text:
            raise self.build_limit_error("text")

    def charge_text(self, length: int) -> None:
        self.check_text_length(length)
        self.charge_limit("memory", length)
        self.charge_steps(length // SHORT_TEXT)

    def charge_items(self, added_count: int, present_count: int = 0) -> None:
        """Charge for `added_count` more items in a container that has `present_count`."""
        if added_count + present_count > self.limits.items:
            raise self.build_limit_error("items")
        self.uncharged_bytes += added_count * ITEM_BYTES
        self.remaining_steps -= added_count
        if self.remaining_steps < 0:
            self.refill_steps()

    def charge_result(self, result: object) -> None:
        """Charge for the text or the digits of a value that an operation has built."""
        if type(result) is int:
            if abs(result) >= self.integer_bound:
                raise self.build_limit_error("digits")
        elif type(result) is str or type(result) is bytes:
            if len(result) > SHORT_TEXT:
                self.charge_text(len(result))
        elif type(result) is list:
            self.charge_limit("memory", sum(map(len, filter(str.__instancecheck__, result))))
