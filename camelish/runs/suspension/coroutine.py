"""A coroutine on a thread of its own, for code whose stack must outlive one call of the `Agent`."""

from collections.abc import Callable
from contextvars import copy_context
from queue import SimpleQueue
from threading import Thread, current_thread
from typing import Any, Literal, cast

from camelish.capabilities.support.threads import set_call_forwarder
from camelish.interpreter.errors import Halt

type _Result = tuple[Any, BaseException | None]


class CoroutineCancelled(Halt):
    """Unwinds the stack of a coroutine that will not be resumed."""


class ThreadCoroutine[T]:
    """Runs `function` on a daemon thread. Either that thread or the resuming thread runs, never both."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.is_suspended = False
        self.is_cancelled = False
        self._messages: SimpleQueue[tuple[Literal["call", "suspend", "return"], Any]] = SimpleQueue()
        self._results: SimpleQueue[_Result] = SimpleQueue()
        self._thread = Thread(
            target=self._run_function,
            args=(function,),
            name="camelish-plan",
            daemon=True,
            context=copy_context(),
        )

    @property
    def is_current(self) -> bool:
        """Whether this is evaluated inside `function`."""
        return current_thread() is self._thread

    @property
    def is_resumable(self) -> bool:
        return self.is_suspended and self._thread.is_alive()  # no thread survives a fork

    def resume_execution(self) -> T:
        """Start or continue `function`. Return its result, or the value that it suspends with."""
        try:
            if self.is_suspended:
                self.is_suspended = False
                self._results.put((None, None))
            else:
                self._thread.start()
            while (message := self._messages.get())[0] == "call":
                self._results.put(_capture_result(message[1]))
        except BaseException:  # Ctrl-C
            self.request_cancellation()
            raise
        kind, payload = message
        if kind == "suspend":
            self.is_suspended = True
            return cast(T, payload)
        self._thread.join()
        return cast(T, _unwrap_result(payload))

    def request_cancellation(self) -> None:
        """Make `function` raise `CoroutineCancelled`. This never blocks, so a finalizer may call it."""
        self.is_suspended, self.is_cancelled = False, True
        self._results.put((None, CoroutineCancelled()))

    def call_in_caller[R](self, function: Callable[[], R]) -> R:
        """From the coroutine: return `function()`, called on the resuming thread and in its context."""
        return cast(R, self._send_message("call", function))

    def suspend_execution(self, value: T) -> None:
        """From the coroutine: return `value` to the resuming thread, and block until it resumes again."""
        self._send_message("suspend", value)

    def _run_function(self, function: Callable[[], T]) -> None:
        set_call_forwarder(self.call_in_caller)
        self._messages.put(("return", _capture_result(function)))

    def _send_message(self, kind: Literal["call", "suspend"], payload: Any) -> Any:
        if self.is_cancelled:
            raise CoroutineCancelled
        self._messages.put((kind, payload))
        return _unwrap_result(self._results.get())


def _capture_result(function: Callable[[], Any]) -> _Result:
    try:
        return function(), None
    except BaseException as error:
        return None, error


def _unwrap_result(result: _Result) -> Any:
    value, error = result
    if error is not None:
        raise error
    return value
