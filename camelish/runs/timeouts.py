"""Bounds the duration of each call to a tool, at the cost of one clock reading per call.

A call publishes its deadline, and something else enforces it:

- On the main thread, `SIGALRM` raises `ToolTimeout` inside the call. Tools stay on the caller's thread.
- Python cannot interrupt any other thread. There the whole session runs on a worker thread, and the caller's
  thread waits for it. At a deadline the worker is abandoned: if its call ever returns, it raises
  `ToolTimeout` and writes nothing. Otherwise the caller's thread keeps it for its next session.

Either way the session is lost as if its process had crashed, and the runner recovers it from the journal.
"""

import math
import signal
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread, current_thread, get_ident, local, main_thread
from time import monotonic
from typing import Any, cast

_PLAIN_DATA_TYPES = frozenset({type(None), bool, int, float, str, bytes, list, dict})
_MAX_WAIT_SECONDS = 86_400.0  # operating system timers overflow on very large values


class ToolTimeout(BaseException):
    """A call exceeded `Limits.tool_seconds`. Neither the tool nor the plan catches it as an `Exception`."""

    def __init__(self, timer: CallTimer) -> None:
        self.timer = timer
        """Identifies the run that timed out, since a tool may itself start a run."""


class _WorkerThread(Thread):
    """Calls each function in `requests` until it gets None. Puts each result and error in `responses`."""

    def __init__(self) -> None:
        super().__init__(name="camelish-run", daemon=True, context=Context())
        self.owner_id = get_owner_thread_id()
        self.requests: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self.responses: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def run(self) -> None:
        while function := self.requests.get():
            try:
                self.responses.put((function(), None))
            except BaseException as error:
                self.responses.put((None, error))
            del function  # an idle worker must not keep the session alive


class _WorkerHandle:
    """Starts a worker thread, which ends after `stop` is called or this handle is freed."""

    def __init__(self) -> None:
        self.thread = _WorkerThread()
        self.stop = weakref.finalize(self, self.thread.requests.put, None)
        self.thread.start()


_idle_workers = local()
"""`handle` is the worker of this thread's previous session. It is freed when this thread ends."""


def get_owner_thread_id() -> int:
    """Return the id of this thread or, in a session's worker thread, of the thread that waits for it."""
    thread = current_thread()
    return thread.owner_id if isinstance(thread, _WorkerThread) else get_ident()


class CallTimer:
    """Times the calls of one session, one at a time."""

    def __init__(self, timeout_seconds: float) -> None:
        self.timeout_seconds = timeout_seconds
        # Holds the deadline of the call in progress. `remove` is atomic, so exactly one of the call and the
        # enforcer succeeds in removing it.
        self._deadlines: set[float] = set()

    def call_function(
        self, function: Callable[..., Any], arguments: Mapping[str, Any], materialize: Callable[[Any], Any]
    ) -> Any:
        """Return `function(**arguments)`, or raise `ToolTimeout`. Valid only inside `run_with_timeouts`.

        A result that is not plain data may be lazy, so it goes through `materialize` under the same deadline.
        """
        deadline = monotonic() + self.timeout_seconds
        self._deadlines.add(deadline)
        try:
            result = function(**arguments)
            return result if type(result) in _PLAIN_DATA_TYPES else materialize(result)
        finally:
            try:
                self._deadlines.remove(deadline)
            except KeyError:
                raise ToolTimeout(self) from None

    def run_with_timeouts[T](self, function: Callable[[], T]) -> T:
        """Return `function()`. Raise `ToolTimeout` if a `call_function` inside it exceeds its deadline."""
        if self.timeout_seconds == math.inf:
            return function()
        if _is_alarm_signal_available():
            return self._run_with_alarm_signal(function)
        return self._run_in_worker_thread(function)

    def _check_deadline(self) -> float:
        """Raise `ToolTimeout` if the current call is overdue. Return the seconds until the next check."""
        for deadline in self._deadlines.copy():
            if (remaining_seconds := deadline - monotonic()) > 0:
                return min(remaining_seconds, _MAX_WAIT_SECONDS)
            try:
                self._deadlines.remove(deadline)
            except KeyError:  # the call returned just now
                break
            raise ToolTimeout(self)
        return min(self.timeout_seconds, _MAX_WAIT_SECONDS)

    def _run_with_alarm_signal[T](self, function: Callable[[], T]) -> T:
        is_active = True

        def schedule_check(*_: object) -> None:
            if is_active:
                signal.setitimer(signal.ITIMER_REAL, self._check_deadline())

        signal.signal(signal.SIGALRM, schedule_check)
        try:
            schedule_check()
            return function()
        finally:
            is_active = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def _run_in_worker_thread[T](self, function: Callable[[], T]) -> T:
        handle = vars(_idle_workers).pop("handle", None)
        if handle is None or not handle.thread.is_alive():  # no thread survives a fork
            handle = _WorkerHandle()
        try:
            handle.thread.requests.put(partial(copy_context().run, function))
            result, error = self._wait_for_response(handle.thread)
        except BaseException:
            self._deadlines.clear()  # after Ctrl-C, this abandons the call in progress
            handle.stop()
            raise
        if current_thread() is main_thread():  # an idle worker would make the process unsafe to fork
            handle.stop()
            handle.thread.join()
        else:
            _idle_workers.handle = handle
        if error is not None:
            raise error
        return cast(T, result)

    def _wait_for_response(self, worker: _WorkerThread) -> tuple[Any, BaseException | None]:
        while True:
            with suppress(Empty):
                return worker.responses.get(timeout=self._check_deadline())


def _is_alarm_signal_available() -> bool:
    """Return whether this is the main thread, and neither the application nor an outer run uses `SIGALRM`."""
    return (
        hasattr(signal, "SIGALRM")
        and current_thread() is main_thread()
        and signal.getsignal(signal.SIGALRM) is signal.SIG_DFL
        and signal.getitimer(signal.ITIMER_REAL)[0] == 0
    )
