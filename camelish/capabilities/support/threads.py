"""Keeps a tool's validators and `amount` function on the caller's thread while a plan runs on another.

Such code can use an object that is bound to that thread, or read the caller's context variables.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from threading import local
from typing import Any

_PYTHON_HOOK = re.compile(r"'type': 'function-|'post_init': (?!False)|'custom_init': True")


class _ThreadState(local):
    forward_call: Callable[[Callable[[], Any]], Any] | None = None


_thread_state = _ThreadState()


def set_call_forwarder(forward_call: Callable[[Callable[[], Any]], Any]) -> None:
    """From now on, pass this thread's calls of `call_on_caller_thread` to `forward_call`."""
    _thread_state.forward_call = forward_call


def call_on_caller_thread[R](function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Return `function(*args, **kwargs)`, called through this thread's forwarder if it has one."""
    if (forward_call := _thread_state.forward_call) is None:
        return function(*args, **kwargs)
    result: R = forward_call(partial(function, *args, **kwargs))
    return result


def call_constructor[R](kind: Any, constructor: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call a `constructor` of the record class `kind`, on the caller's thread if `kind` has validators."""
    if _thread_state.forward_call is not None and _has_validators(kind):
        return call_on_caller_thread(constructor, *args, **kwargs)
    return constructor(*args, **kwargs)


def has_python_validators(core_schema: Any) -> bool:
    """Return whether validation with pydantic's `core_schema` calls a Python function."""
    return _PYTHON_HOOK.search(repr(core_schema)) is not None


@lru_cache(maxsize=1024)
def _has_validators(kind: Any) -> bool:
    core_schema = getattr(kind, "__pydantic_core_schema__", None)
    return hasattr(kind, "__post_init__") or has_python_validators(core_schema)
