"""Tracks the calls that a tool with `completes` may still complete, such as by a one-time code."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from camelish.capabilities.declarations import Declaration
from camelish.capabilities.labels import MANY
from camelish.capabilities.policy.call import CONDITION, Call
from camelish.capabilities.policy.destinations import can_all_read
from camelish.capabilities.policy.rules import Fact
from camelish.capabilities.records import get_record_fields, list_parts
from camelish.capabilities.taints import Taint
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_leaves, collect_texts

MAX_CODE_LENGTH = 12
_match_code = re.compile(rf"[A-Za-z0-9 -]{{1,{MAX_CODE_LENGTH}}}").fullmatch


class _PendingCall(NamedTuple):
    call: Call
    declaration: Declaration
    load_result: Callable[[], Any]


class Completions:
    """The successful calls of one run that no call has completed. A replay rebuilds the same state."""

    def __init__(self) -> None:
        self._pending: list[_PendingCall] = []

    def add_call(self, call: Call, declaration: Declaration, load_result: Callable[[], Any]) -> None:
        """Allow one completion of the successful `call`, unless it is a completion itself."""
        # A steered read or write is allowed because it can be undone, which its completion cannot.
        is_reversible = call.effect in ("read", "write") and call.decision == "allow"
        if Fact.COMPLETING not in call.facts and not (is_reversible and Fact.STEERED in call.facts):
            self._pending.append(_PendingCall(call, declaration, load_result))

    def is_completing(self, call: Call) -> bool:
        """Whether `call` adds only a code to a pending call."""
        candidates = self._list_candidates(call)
        if len(candidates) > 1 and _could_be_selected(call):
            return False  # untrusted text could have selected among the arguments of the candidates
        return any(_adds_only_code(call, pending) for pending in candidates)

    def consume_call(self, call: Call) -> None:
        """Remove the pending call that `call` was made for, whatever the outcome of `call`."""
        if candidates := self._list_candidates(call):
            matches = [pending for pending in candidates if _adds_only_code(call, pending)]
            self._pending.remove((matches or candidates)[-1])

    def _list_candidates(self, call: Call) -> list[_PendingCall]:
        return [pending for pending in self._pending if pending.call.tool in call.roles.tool.completes]


def _adds_only_code(call: Call, pending: _PendingCall) -> bool:
    tool = call.roles.tool
    if tool.code:
        code = call.arguments[tool.code]
        if type(code) not in (str, int) or not _match_code(str(code)):
            return False
        if _has_other_private_data(call, call.taints[tool.code], pending.call):
            return False
    if not _has_fixed_destinations(call, pending.call) or _could_leak(call, pending.call):
        return False
    return all(_is_fixed_argument(call, name, pending) for name in _list_other_arguments(call))


def _list_other_arguments(call: Call) -> list[str]:
    return [name for name in call.arguments if name != call.roles.tool.code]


def _could_be_selected(call: Call) -> bool:
    """Whether untrusted text could have selected an argument of `call` other than its code."""
    names = _list_other_arguments(call)
    return bool(names and call.join_taints([*names, CONDITION]).influence)


def _has_fixed_destinations(call: Call, completed: Call) -> bool:
    """Whether `call` has only destinations of `completed`, and all of them if it could be a selection."""
    destinations, completed_destinations = set(call.destinations), set(completed.destinations)
    if call.roles.to and _could_be_selected(call):
        return destinations == completed_destinations
    return destinations <= completed_destinations


def _has_other_private_data(call: Call, code: Taint, completed: Call) -> bool:
    """Whether the private `code` has a trusted source, or several, apart from those that led to `call`.

    A code that is read under a condition has the sources of that condition too.
    """
    if code.readers is None:
        return False
    tools = [call.known_tools.get(name) for name in code.sources - {completed.tool, *completed.sources}]
    if any(tool is None or (tool.trusted is True and tool.effect == "read") for tool in tools):
        return True
    if any(tool and _is_trusted_source(tool, code, len(tools)) for tool in tools):
        return True
    new_tools = [tool for tool in tools if tool and tool.name not in call.control.sources]
    return len(new_tools) > 1 or any(tool.trusted is True for tool in new_tools)


def _is_trusted_source(tool: Tool, code: Taint, source_count: int) -> bool:
    """Whether another source could have selected trusted data of the partly trusted `tool` as `code`."""
    if not tool.trusted or tool.trusted is True:
        return False
    if code.claimed and not code.authors and source_count > 1:  # a trusted field of an untrusted record
        return True
    has_own_origin = any(origin is MANY or origin.tool == tool.name for origin in code.influence)
    return code.has_trusted_secret and (source_count > 1 or not has_own_origin)


def _could_leak(call: Call, completed: Call) -> bool:
    """Whether `completed` is an allowed send to someone who was not named and may not read all of `call`."""
    if completed.effect != "send" or completed.decision != "allow":
        return False
    if Fact.NAMED in completed.facts or Fact.TO_USER in completed.facts:
        return False
    return not can_all_read(completed.destinations, call.join_taints([*call.taints, CONDITION]).readers)


def _is_fixed_argument(call: Call, name: str, pending: _PendingCall) -> bool:
    """Whether the argument `name` repeats `pending`, is a constant, or is a trusted part of its result.

    If untrusted text steers the argument or the condition, only one value is accepted, so it has no choice.
    """
    value, taint, tool = call.arguments[name], call.taints[name], call.roles.tool
    if name in pending.call.arguments:
        return bool(value == pending.call.arguments[name])
    is_steered = bool(taint.influence or call.control.influence)
    if name in tool.to:  # only canonical forms have been compared, which omit a display name or a fragment
        return not is_steered or collect_texts(value) == _list_destination_texts(pending.call)
    is_constant = not (taint.sources or taint.influence)
    if call.control.influence and name in tool.defaults:
        return is_constant and bool(value == tool.defaults[name])
    if is_constant and not is_steered:
        return True
    leaves = list(_iter_trusted_leaves(pending.load_result(), pending.declaration))
    return not taint.authors and (leaves == [value] if is_steered else value in leaves)


def _list_destination_texts(call: Call) -> list[str]:
    """Return the destinations of `call` as its arguments spell them, or the audience that it looked up."""
    values = [call.arguments[name] for name in call.roles.tool.to]
    return collect_texts(values) if values else list(call.destinations)


def _iter_trusted_leaves(value: Any, declaration: Declaration, is_trusted: bool = False) -> Iterator[Any]:
    """Yield the scalars of `value` that are trusted. `is_trusted` says that the part around `value` is."""
    trusted, label = declaration.trusted, declaration.label
    if label or trusted:
        is_trusted = trusted is True and not (label and label.authors)
    is_trusted = is_trusted or declaration.is_trusted_field
    parts = list_parts(value)
    if is_trusted and not parts:
        yield from collect_leaves(value)
    names = value if isinstance(value, Mapping) else get_record_fields(value) or [None] * len(parts)
    for name, (key, item) in zip(names, parts, strict=True):
        is_trusted_part = is_trusted or (isinstance(trusted, frozenset) and name in trusted)
        yield from _iter_trusted_leaves(
            item, (declaration.parts or {}).get(key, Declaration()), is_trusted_part
        )
