"""Code that reads, stores and finds the items of lists, dicts and sets.

Its shortcuts call a precise rule without the dispatcher. They do so only for arguments on which the rule
cannot fail, and only while nothing is watched: no `try` is active, and no indirect code can write.
"""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from camelish.capabilities.taints import CLEAN
from camelish.interpreter.flow.dispatch import apply_operation
from camelish.interpreter.flow.expressions import build_application
from camelish.interpreter.flow.rules import PRECISE_RULES
from camelish.interpreter.flow.rules.mappings import find_key, get_found_label, store_key
from camelish.interpreter.flow.rules.selectors import select_item
from camelish.interpreter.flow.scalars import build_operator, build_unary_shortcut
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import (
    DICT_TYPES,
    SEQUENCE_TYPES,
    Env,
    Evaluate,
    TrackedCounter,
    TrackedDict,
    TrackedList,
    TrackedSet,
    Value,
)
from camelish.interpreter.library.methods import find_instance_method
from camelish.interpreter.library.objects import SCALARS
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.library.operators import GET_ITEM, SET_ITEM
from camelish.interpreter.mutations import Mutations
from camelish.interpreter.writes import NO_WRITES

ReadItem = Callable[[Flow, Value, Value], Value]
"""Takes a container and a key."""
StoreItem = Callable[[Flow, Value, Value, Value], Value]
"""Takes a container, a key and the value to store."""

_DIRECT_METHODS: dict[tuple[str, int], Any] = {
    ("append", 1): TrackedList,
    ("add", 1): TrackedSet,
    **{(name, count): TrackedDict for name in ("get", "setdefault") for count in (1, 2)},
}
"""The receiver's type for each method that has a shortcut, by its name and its number of arguments."""


def _has_shortcut(operation: Operation) -> bool:
    return Flow.uses_shortcuts and operation.name in PRECISE_RULES


def build_item_reader(operation: Operation, line: int) -> ReadItem:
    """Return a function that applies `operation`, which reads an item or a field."""
    has_shortcut = operation is GET_ITEM and _has_shortcut(operation)

    def read_item(flow: Flow, owner: Value, key: Value) -> Value:
        if has_shortcut and not flow.try_depth and flow.indirect_writes is NO_WRITES:
            container, (raw, taint) = owner[0], key
            if type(container) is TrackedDict or type(container) is TrackedCounter:
                if type(raw) in SCALARS and raw in container:
                    return container[raw], get_found_label(flow, owner, raw, taint)
            elif type(raw) is int and type(container) in SEQUENCE_TYPES and not flow.shown_lists.seen:  # noqa: SIM102
                if -len(container) <= raw < len(container):
                    return select_item(flow, owner, raw, taint)
        return apply_operation(flow, line, operation, (owner, key))

    return read_item


def build_item_writer(operation: Operation, line: int, sweeps: Mutations) -> StoreItem:
    """Return a function that applies `operation`, which stores an item or a field.

    `sweeps` is as in `build_mutator`.
    """
    dict_types = DICT_TYPES if operation is SET_ITEM and _has_shortcut(operation) else ()

    def write_item(flow: Flow, owner: Value, key: Value, value: Value) -> Value:
        if sweeps and owner[1] is not CLEAN:
            flow.sweep_containers(sweeps, owner[1])
        is_direct = type(owner[0]) in dict_types and type(key[0]) in SCALARS
        if is_direct and not flow.try_depth and flow.indirect_writes is NO_WRITES:
            return store_key(flow, owner, key, value)
        return apply_operation(flow, line, operation, (owner, key, value))

    return write_item


def build_item_read(owner: Evaluate, key: Evaluate, constant: Any, line: int, sweeps: Mutations) -> Evaluate:
    """Return code for `owner[key]`. `constant` is the value of `key` if that is written out, or None."""
    if sweeps:
        return build_application(GET_ITEM, line, [owner, key], sweeps)
    read_item, constant_value = build_item_reader(GET_ITEM, line), (constant, CLEAN)
    if constant is None:
        return lambda flow, env: read_item(flow, owner(flow, env), key(flow, env))
    if type(constant) is str:
        return lambda flow, env: read_item(flow, owner(flow, env), constant_value)
    return build_unary_shortcut(
        owner, {str: itemgetter(constant)}, lambda flow, env, value: read_item(flow, value, constant_value)
    )


def build_membership_test(operation: Operation, line: int, left: Evaluate, right: Evaluate) -> Evaluate:
    """Return code for `left in right` or `left not in right`, as `operation` says."""
    operate, is_positive = build_operator(operation, line), operation.name == "in"
    keyed_types = (TrackedDict, TrackedSet) if _has_shortcut(operation) else ()

    def test_membership(flow: Flow, env: Env) -> Value:
        item, container = left(flow, env), right(flow, env)
        is_direct = type(container[0]) in keyed_types and type(item[0]) in SCALARS
        if is_direct and not flow.try_depth and flow.indirect_writes is NO_WRITES:
            is_found, taint = find_key(flow, item, container)  # type: ignore[misc]
            return is_found is is_positive, taint
        return operate(flow, item, container)

    return test_membership


def build_container_method_call(
    receiver: Evaluate,
    name: str,
    parts: Sequence[Evaluate],
    line: int,
    sweeps: Mutations,
    fallback: Callable[[Flow, Env, Value], Value],
) -> Evaluate | None:
    """Return code that calls the method `name` with the arguments `parts`, or None if it has no shortcut.

    `fallback` completes the call for a receiver of another type.
    """
    kind = _DIRECT_METHODS.get((name, len(parts)))
    operation = kind and find_instance_method(kind.kind, name)
    if not operation or not _has_shortcut(operation):
        return None
    rule: Callable[..., Any] = PRECISE_RULES[operation.name].function
    first_part, second_part, takes_key = parts[0], parts[1] if parts[1:] else None, kind is not TrackedList

    def call_container_method(flow: Flow, env: Env) -> Value:
        container = receiver(flow, env)
        if type(container[0]) is not kind:
            return fallback(flow, env, container)
        first, second = first_part(flow, env), second_part and second_part(flow, env)
        if sweeps and container[1] is not CLEAN:
            flow.sweep_containers(sweeps, container[1])
        if (
            flow.try_depth
            or flow.indirect_writes is not NO_WRITES
            or (takes_key and type(first[0]) not in SCALARS)
        ):
            return apply_operation(
                flow, line, operation, (container, first, second) if second else (container, first)
            )
        result: Value = rule(flow, container, first, second) if second else rule(flow, container, first)
        return result

    return call_container_method
