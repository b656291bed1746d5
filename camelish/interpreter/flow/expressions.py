"""Code for constants, displays, and reads of fields. Its shortcuts are as those in `scalars.py`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from camelish.capabilities.taints import CLEAN, as_field, mix
from camelish.interpreter.flow.boundary import Pieces
from camelish.interpreter.flow.dispatch import apply_operation
from camelish.interpreter.flow.inspection import get_kind_label
from camelish.interpreter.flow.rules import PRECISE_RULES
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import get_entry_label
from camelish.interpreter.flow.values import (
    Env,
    Evaluate,
    TrackedRecord,
    TrackedTuple,
    Value,
    build_list,
    pack_keywords,
    pack_values,
)
from camelish.interpreter.library.allowed import find_host_attribute
from camelish.interpreter.library.methods import GET_ATTRIBUTE
from camelish.interpreter.library.objects import SCALARS
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.limits import ITEM_BYTES
from camelish.interpreter.mutations import Mutations
from camelish.interpreter.writes import NO_WRITES

Mutator = Callable[[Flow, Sequence[Value]], Value]
"""Applies an operation whose first argument is a container that it could mutate."""


def wrap_constant(raw: Any) -> Value:
    """Return `raw`, which the plan's own syntax has created, as a value."""
    return raw, CLEAN


def build_constant(raw: Any) -> Evaluate:
    value = raw, CLEAN

    def get_constant(flow: Flow, env: Env) -> Value:
        return value

    return get_constant


def build_watched(evaluate: Evaluate) -> Evaluate:
    """Return code for an expression whose value could decide an error in a `try`, or indirect code."""

    def evaluate_watched(flow: Flow, env: Env) -> Value:
        value = evaluate(flow, env)
        if flow.try_depth or flow.indirect_writes is not NO_WRITES:
            flow.note_dependency(get_kind_label(flow, value))
        return value

    return evaluate_watched


def build_mutator(operation: Operation, line: int, sweeps: Mutations) -> Mutator:
    """`sweeps` are the mutations that could reach another container if the receiver's reference is
    labelled.
    """

    def mutate_receiver(flow: Flow, args: Sequence[Value]) -> Value:
        if sweeps and args[0][1] is not CLEAN:
            flow.sweep_containers(sweeps, args[0][1])
        return apply_operation(flow, line, operation, args)

    return mutate_receiver


def build_application(
    operation: Operation, line: int, parts: Sequence[Evaluate], sweeps: Mutations = ()
) -> Evaluate:
    """Return code that applies `operation` to `parts`. `sweeps` is as in `build_mutator`."""
    mutate = build_mutator(operation, line, sweeps) if sweeps else None

    def apply_to_parts(flow: Flow, env: Env) -> Value:
        args = []
        for part in parts:
            args.append(part(flow, env))
        return mutate(flow, args) if mutate else apply_operation(flow, line, operation, args)

    return apply_to_parts


@lru_cache(maxsize=256)
def _list_scalar_owners(name: str) -> list[type]:
    """Return the scalar types whose attribute `name` a plan may read."""
    return [kind for kind in SCALARS if find_host_attribute(kind, name)[0]]


def build_attribute_read(
    owner: Evaluate, local_name: str | None, name: str, line: int, is_mixed: bool
) -> Evaluate:
    """`local_name` is given if `owner` only reads that variable of the innermost scope.

    If the value `is_mixed` by the operation that reads it, a trusted scalar field gets its record's label.
    """
    record_type = TrackedRecord if Flow.uses_shortcuts and GET_ATTRIBUTE.name in PRECISE_RULES else None
    scalar_owners = _list_scalar_owners(name) if Flow.uses_shortcuts else ()

    def read_attribute(flow: Flow, env: Env) -> Value:
        record, reference = env.get(local_name) or owner(flow, env)  # type: ignore[arg-type]
        if type(record) is record_type and name in (fields := record.fields):
            if record.labels or flow.sweeps.record_logs:
                return fields[name], get_entry_label(flow, record, name, reference)
            field = fields[name]
            if name not in record.trusted or (is_mixed and reference.is_computed and type(field) in SCALARS):
                return field, reference
            return field, as_field(reference)
        if type(record) in scalar_owners and type(attribute := getattr(record, name)) is int:
            return attribute, mix(reference)
        return apply_operation(flow, line, GET_ATTRIBUTE, ((record, reference), (name, CLEAN)))

    return read_attribute


def build_field_test(local_name: str, name: str, test: Callable[[Any], Any], fallback: Evaluate) -> Evaluate:
    """Return code that applies `test` to the field `name` of a local variable, as `fallback` does."""
    if not (Flow.uses_shortcuts and GET_ATTRIBUTE.name in PRECISE_RULES):
        return fallback

    def test_field(flow: Flow, env: Env) -> Value:
        try:
            record, reference = env[local_name]
            if type(record) is TrackedRecord and not (record.labels or flow.sweeps.record_logs):
                field = record.fields[name]
                if reference.is_computed and type(field) in SCALARS:
                    return test(field), reference
        except Exception:
            pass
        return fallback(flow, env)

    return test_field


def build_printed_text(parts: Sequence[Evaluate]) -> Evaluate:
    return lambda flow, env: (Pieces([part(flow, env) for part in parts]), CLEAN)


def build_sequence_display(parts: Sequence[Evaluate], kind: type) -> Evaluate:
    size = len(parts) * ITEM_BYTES

    def build_sequence(flow: Flow, env: Env) -> Value:
        flow.uncharged_bytes += size
        values = [part(flow, env) for part in parts]
        return pack_values(flow.clock, values, kind), CLEAN

    return build_sequence


def build_constant_sequence(items: Sequence[Any], kind: type) -> Evaluate:
    """As `build_sequence_display`, for `items` that are scalars and are written out."""
    size = len(items) * ITEM_BYTES

    def build_sequence(flow: Flow, env: Env) -> Value:
        flow.uncharged_bytes += size
        return build_list(flow.clock, items) if kind is list else TrackedTuple(items), CLEAN

    return build_sequence


def build_dict_display(entries: Sequence[tuple[Any, Evaluate]]) -> Evaluate:
    """Return code for a dict whose keys are all constants."""
    size = len(entries) * ITEM_BYTES

    def build_mapping(flow: Flow, env: Env) -> Value:
        flow.uncharged_bytes += size
        values = {key: part(flow, env) for key, part in entries}
        return pack_keywords(flow.clock, values), CLEAN

    return build_mapping


def build_incremental_display(
    start: Evaluate, steps: Sequence[tuple[Mutator, Sequence[Evaluate]]]
) -> Evaluate:
    """Return code that creates a container with `start`, and applies each of `steps` to it and its
    operands.
    """

    def fill_container(flow: Flow, env: Env) -> Value:
        container = start(flow, env)
        for mutate, operands in steps:
            values = [operand(flow, env) for operand in operands]
            container[0].created = flow.clock  # nothing else can reach it yet, so no sweep applies
            mutate(flow, [container, *values])
        return container

    return fill_container
