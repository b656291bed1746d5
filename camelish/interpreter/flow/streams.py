"""Iteration in which each item keeps its own label.

A stream yields cells. An item's cell has its presence: what decided that this item is there. Marker cells
announce what decided the order and the number of the items, which includes the items that are not there. So a
loop's body runs under its own item's presence alone, and only what it carries over needs the announced
labels.
"""

from collections.abc import Iterator
from itertools import chain, repeat
from operator import add
from typing import Any, NamedTuple

from camelish.capabilities.taints import CLEAN, Taint, as_field, combine, read_through, steer
from camelish.interpreter.flow.iterators import announce_label, open_iterator
from camelish.interpreter.flow.state import Flow, PlanError
from camelish.interpreter.flow.values import (
    ABSENCE,
    DICT_TYPES,
    EARLY_ABSENCE,
    NO_LABELS,
    ORDER,
    SEQUENCE_TYPES,
    SET_TYPES,
    UNLABELLED_ENTRY,
    UNLABELLED_ITEM,
    VIEW_TYPES,
    Alignment,
    Cell,
    Env,
    Execute,
    Labels,
    Marker,
    TrackedIterator,
    TrackedList,
    Value,
    pack_values,
)
from camelish.interpreter.library.functions import find_function
from camelish.interpreter.writes import NO_WRITES, Writes

Stream = tuple[Iterator[Cell], Alignment | None]
_SHORT_SEQUENCE = 16  # up to this length, a list of cells is built faster than a chain of iterators
_ITER = find_function(iter)


def open_stream(flow: Flow, value: Value) -> Stream:
    """Start an iteration over `value`."""
    raw, reference = value
    is_watched = flow.try_depth or flow.indirect_writes is not NO_WRITES
    if type(raw) in SEQUENCE_TYPES and flow.uses_shortcuts and not is_watched:
        return iter_sequence_cells(flow, raw, reference), get_alignment(flow, raw)
    if type(raw) is not TrackedIterator:
        value = flow.apply(flow, flow.line, _ITER, (value,))
    return open_iterator(flow, *value)


def open_unchanging_cells(flow: Flow, value: Value) -> Iterator[Cell] | None:
    """Return what `iter_sequence_cells` would yield if nothing changed the sequence meanwhile, or None."""
    sequence, reference = value
    if flow.try_depth or flow.indirect_writes is not NO_WRITES or not flow.uses_shortcuts:
        return None
    labels = flow.get_labels(sequence)
    if labels is NO_LABELS and reference is not CLEAN and len(sequence) <= _SHORT_SEQUENCE:
        return iter([(ORDER, CLEAN, reference)] + [(item, reference, reference) for item in sequence])
    cells: Iterator[Any]
    if not labels.items and labels.base is CLEAN:
        cells = zip(sequence, repeat(reference), repeat(reference))
    elif reference is CLEAN and labels.base is CLEAN and len(labels.items) == len(sequence):
        cells = map(add, zip(sequence), labels.items, strict=True)
    else:
        cells = (read_item(sequence, labels, index, reference) for index in range(len(sequence)))
    order = ORDER, CLEAN, reference if labels.order is CLEAN else combine(labels.order, reference)
    if labels.absence is CLEAN:
        return cells if order[2] is CLEAN else chain([order], cells)
    return chain([(EARLY_ABSENCE, CLEAN, labels.absence), order], cells, [(ABSENCE, CLEAN, labels.absence)])


def open_loop(flow: Flow, env: Env, value: Value, writes: Writes) -> Iterator[Cell]:
    """Start an iteration over `value`, during which only code with `writes` runs."""
    if type(value[0]) in SEQUENCE_TYPES and not (
        writes.can_write and flow.could_mutate(writes, env, value[0])
    ):
        return open_unchanging_cells(flow, value) or open_stream(flow, value)[0]
    return open_stream(flow, value)[0]


def iterate_container(flow: Flow, value: Value, /) -> Value | None:
    """The rule for `iter`."""
    raw, reference = value
    if type(raw) in SEQUENCE_TYPES:
        return TrackedIterator(
            flow, iter_sequence_cells(flow, raw, reference), get_alignment(flow, raw)
        ), CLEAN
    if type(raw) in VIEW_TYPES:
        return TrackedIterator(flow, _iter_entry_cells(flow, raw.source, reference, raw.method_name)), CLEAN
    if type(raw) in DICT_TYPES or type(raw) in SET_TYPES:
        return TrackedIterator(flow, _iter_entry_cells(flow, raw, reference, "keys")), CLEAN
    return value if type(raw) is TrackedIterator else None


def get_alignment(flow: Flow, sequence: Any) -> Alignment:
    labels = flow.get_own_labels(sequence)
    if labels.alignment is None or not labels.alignment.is_valid:
        labels.alignment = Alignment(len(sequence))
    return labels.alignment


def read_item(sequence: Any, labels: Labels, index: int, reference: Taint) -> Cell:
    """Return the cell at the non-negative `index`, with what the container and its reference say of it."""
    taint, presence = labels.items[index] if index < len(labels.items) else UNLABELLED_ITEM
    if labels.base is not CLEAN:
        taint, presence = read_through(taint, labels.base), combine(presence, labels.base)
    if reference is not CLEAN:
        taint = reference if taint is CLEAN else read_through(taint, reference)
        presence = reference if presence is CLEAN else combine(presence, reference)
    return sequence[index], taint, presence


def get_entry_label(flow: Flow, container: Any, key: Any, reference: Taint) -> Taint:
    """Return the taint of the value under `key` in a dict or a record."""
    return read_entry(container, flow.get_labels(container), key, reference)


def read_entry(container: Any, labels: Labels, key: Any, reference: Taint) -> Taint:
    """As `get_entry_label`, where `labels` are those of `container`."""
    if key in container.trusted:
        reference = as_field(reference)
    taint: Taint = labels.items.get(key, UNLABELLED_ENTRY)[0]
    if labels.base is not CLEAN:
        taint = read_through(taint, labels.base)
    return taint if reference is CLEAN else read_through(taint, reference)


def iter_sequence_cells(flow: Flow, sequence: Any, reference: Taint) -> Iterator[Cell]:
    """The loop's body can change `sequence` and its labels, so both are read again at each step."""
    labels, index, announced = flow.get_own_labels(sequence), 0, None
    while True:
        if labels.synced <= flow.sweeps.last_time:
            flow.get_labels(sequence)
        if labels.order is not announced:
            if labels.absence is not CLEAN:
                yield EARLY_ABSENCE, CLEAN, labels.absence
            yield announce_label(flow, combine(announced := labels.order, reference))
            flow.get_labels(sequence)
        if index >= len(sequence):
            break
        if reference is CLEAN and labels.base is CLEAN and index < len(labels.items):
            taint, presence = labels.items[index]
            yield sequence[index], taint, presence
        elif labels.items or labels.base is not CLEAN:
            yield read_item(sequence, labels, index, reference)
        else:
            yield sequence[index], reference, reference
        index += 1
    if labels.absence is not CLEAN:
        yield announce_label(flow, labels.absence, ABSENCE)


def _iter_entry_cells(flow: Flow, container: Any, reference: Taint, part: str) -> Iterator[Cell]:
    # The host's iterator is created at once, so that it notices any later change of size.
    return _generate_entry_cells(flow, container, iter(container), reference, part, flow.line)


def _generate_entry_cells(
    flow: Flow, container: Any, keys: Iterator[Any], reference: Taint, part: str, line: int
) -> Iterator[Cell]:
    announced = None
    while True:
        labels = flow.get_labels(container)
        if labels.order is not announced:
            if labels.absence is not CLEAN:
                yield EARLY_ABSENCE, CLEAN, labels.absence
            yield announce_label(flow, combine(announced := labels.order, reference))
            labels = flow.get_labels(container)
        try:
            key = next(keys)
        except StopIteration:
            break
        except RuntimeError as error:
            raise flow.build_error(error, combine(labels.order, reference), line) from None
        _, key_taint, presence = labels.items.get(key, UNLABELLED_ENTRY)
        presence = combine(combine(presence, labels.base), reference)
        key_value = key, read_through(read_through(key_taint, labels.base), reference)
        if part == "keys":
            yield *key_value, presence
            continue
        value = container[key], get_entry_label(flow, container, key, reference)
        yield (
            (*value, presence)
            if part == "values"
            else (pack_values(flow.clock, (key_value, value)), CLEAN, presence)
        )
    if labels.absence is not CLEAN:
        yield announce_label(flow, labels.absence, ABSENCE)


def collect_stream(flow: Flow, stream: Stream) -> TrackedList:
    """Return a new list of the items in `stream`."""
    items, limit = TrackedList(), flow.limits.items
    taints: list[tuple[Taint, Taint]] = []
    labels = items.labels = Labels(taints, 0, CLEAN, True)
    for raw, taint, presence in stream[0]:
        if type(raw) is not Marker:
            items.append(raw)
            taints.append((taint, presence))
            if len(items) > limit:
                break
        elif raw is ORDER:
            labels.order = presence if labels.order is CLEAN else combine(labels.order, presence)
        else:
            labels.absence = combine(labels.absence, presence)
    flow.charge_items(len(items))
    labels.alignment = stream[1]
    items.created = labels.synced = flow.clock
    return items


def collect_items(flow: Flow, value: Value) -> TrackedList:
    """Return a new list of the items of the iterable `value`."""
    if type(value[0]) not in SEQUENCE_TYPES:
        return collect_stream(flow, open_stream(flow, value))
    return collect_stream(
        flow, (open_loop(flow, flow.globals, value, NO_WRITES), get_alignment(flow, value[0]))
    )


def list_positional_values(flow: Flow, value: Value) -> list[Value]:
    """Return the items of a list or a tuple for a use that depends on the position of each."""
    sequence, reference = value
    labels = flow.get_labels(sequence)
    if labels is NO_LABELS:
        return [(raw, reference) for raw in sequence]
    values = []
    for index in range(len(sequence)):
        raw, taint, _ = read_item(sequence, labels, index, reference)
        values.append((raw, taint if labels.order is CLEAN else steer(taint, labels.order)))
    return values


class Loop(NamedTuple):
    """The body of a `for` statement, of a comprehension's clause, or of `map` or `filter`."""

    variable: str
    """The name in the scope that gets each item."""
    body: Execute
    writes: Writes
    iteration_writes: Writes
    """`writes` without the variables that no iteration can read from the one before."""
    step_count: int
    repeated_writes: tuple[Writes, Writes] | None = None
    """`iteration_writes` without the targets that a second mark by the same history would leave unchanged.

    The first is for any history, and the second for a maximal one. Each is a shortcut.
    """


def _apply_marker(flow: Flow, env: Env, marker: Marker, label: Taint, writes: Writes) -> None:
    """Steer the iterations that `label` could have made run. An early absence does not raise `pc`."""
    if marker is EARLY_ABSENCE:
        flow.mark_writes(writes, env, label)
    elif writes.can_write or writes.can_exit or flow.try_depth:
        flow.skip_region(label, writes, env)


def run_iterations(
    flow: Flow, env: Env, cells: Iterator[Cell], loop: Loop, history: Taint = CLEAN
) -> Iterator[Cell]:
    """Run the body once for each item, under its presence. Yield the results that are not None.

    `history` is what has decided which iterations ran so far. It steers whatever they could have written.
    """
    variable, body, writes, iteration_writes, step_count, repeated_writes = loop
    region_writes = iteration_writes
    announced = CLEAN  # unlike `history`, it has no absence, which a selection ignores
    try:
        for raw, taint, presence in cells:
            if type(raw) is Marker:
                history = presence if history is CLEAN else combine(history, presence)
                if raw is ORDER:
                    announced = presence if announced is CLEAN else combine(announced, presence)
                _apply_marker(flow, env, raw, presence, iteration_writes)
                if repeated_writes:
                    region_writes = repeated_writes[presence.is_maximal]
                yield raw, taint, presence
                continue
            flow.remaining_steps -= step_count
            if flow.remaining_steps < 0:
                flow.refill_steps()
            env[variable] = raw, taint if taint is presence else steer(taint, presence)
            if presence is flow.pc is flow.raised and flow.uses_shortcuts and not region_writes.can_write:
                result, raised = body(flow, env), flow.raised  # a region would have nothing to add or label
                if raised is not presence and not (flow.try_depth or region_writes.can_exit):
                    flow.pc = flow.raised = presence
            else:
                result, raised = flow.run_region(presence, region_writes, env, body, history)
            if raised is not presence and (widened := combine(announced, raised)) is not announced:
                announced, history = widened, combine(history, raised)
                flow.mark_targets(region_writes.covered_targets, env, history)
                yield ORDER, CLEAN, raised
            if result is not None:
                yield result[0], result[1], raised
    except PlanError, Exception:
        flow.mark_writes(writes, env, combine(history, flow.raised))
        raise
    if writes.can_write:
        flow.mark_writes(writes, env, history)
