"""The precise rules that build and mutate lists and tuples."""

from collections.abc import Callable
from typing import Any

from camelish.capabilities.taints import CLEAN, Taint, combine, concatenate, steer
from camelish.interpreter.flow.conservative import compute_scalar
from camelish.interpreter.flow.inspection import get_kind_label, get_length_label
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import collect_items, open_loop
from camelish.interpreter.flow.values import (
    ORDER,
    SEQUENCE_TYPES,
    UNLABELLED_ITEM,
    Labels,
    Marker,
    TrackedIterator,
    TrackedList,
    TrackedTuple,
    Value,
)
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.mutations import Effect
from camelish.interpreter.writes import NO_WRITES

_UNCOPIED_SOURCE_TYPES = SEQUENCE_TYPES | {TrackedIterator}
_GROWTH = Effect.GROWTH  # a global is read faster than a member


def get_mutation_condition(flow: Flow, receiver: Value) -> Taint:
    """Return what decided that this container is mutated now."""
    container, label = receiver
    if container.labels and not container.labels.has_fixed_kind:
        label = get_kind_label(flow, receiver)
    return flow.pc if label is CLEAN else combine(flow.pc, label)


def _prepare_list(flow: Flow, items: TrackedList, effect: Effect, condition: Taint) -> Labels:
    """Return the labels of a list that is about to be mutated, with an entry for every item."""
    labels = flow.prepare_mutation(items, effect)
    if len(labels.items) < len(items):
        labels.items += [UNLABELLED_ITEM] * (len(items) - len(labels.items))
    labels.order = combine(labels.order, condition)
    return labels


def _add_item(flow: Flow, items: TrackedList, item: Value, presence: Taint) -> None:
    labels = _prepare_list(flow, items, _GROWTH, presence)
    if len(items) >= flow.limits.items:
        raise flow.build_limit_error("items")
    raw, taint = item
    items.append(raw)
    labels.items.append((taint, presence))
    labels.alignment = None  # the items that were aligned still are
    if labels.is_flat is not None or labels.summary:
        labels.note_addition(raw, taint)


def append_item(flow: Flow, receiver: Value, item: Value, /) -> Value:
    _add_item(flow, receiver[0], item, get_mutation_condition(flow, receiver))
    return None, receiver[1]


def extend_list(flow: Flow, receiver: Value, source: Value, /) -> Value:
    items, condition = receiver[0], get_mutation_condition(flow, receiver)
    if source[0] is items or type(source[0]) not in _UNCOPIED_SOURCE_TYPES:
        source = collect_items(flow, source), CLEAN
    for raw, taint, presence in open_loop(flow, flow.globals, source, NO_WRITES):
        if type(raw) is not Marker:
            flow.charge_items(1)
            _add_item(flow, items, (raw, taint), combine(presence, condition))
        elif raw is ORDER:
            _prepare_list(flow, items, Effect.GROWTH, combine(presence, condition))
        else:
            labels = flow.prepare_mutation(items, Effect.GROWTH)
            labels.absence = combine(labels.absence, presence)
    return None, receiver[1]


def add_in_place(flow: Flow, left: Value, right: Value, /) -> Value | None:
    if type(left[0]) is not TrackedList:
        return None
    extend_list(flow, left, right)
    return left


def collect_list(flow: Flow, source: Value | None = None, /) -> Value | None:
    return (collect_items(flow, source), CLEAN) if _is_streamable(source) else None  # type: ignore[arg-type]


def collect_tuple(flow: Flow, source: Value | None = None, /) -> Value | None:
    if source and type(source[0]) is TrackedTuple and not source[0].names:
        return source
    collected = collect_list(flow, source)
    return collected and (_convert_sequence(collected[0], TrackedTuple), CLEAN)


def _is_streamable(source: Value | None) -> bool:
    return source is not None and not isinstance(source[0], (str, bytes, range))


def _convert_sequence(items: TrackedList, kind: type) -> Any:
    if kind is TrackedList:
        return items
    result = TrackedTuple(items)
    result.labels = items.labels
    return result


def copy_sequence(flow: Flow, sequence: Value, /) -> Value:
    """Return a copy of a list or a tuple. Its type is that of the original, so it is not fixed."""
    items = collect_items(flow, sequence)
    flow.get_own_labels(items).has_fixed_kind = False
    return _convert_sequence(items, type(sequence[0])), CLEAN


def concatenate_sequences(flow: Flow, left: Value, right: Value, /) -> Value | None:
    if type(left[0]) is not type(right[0]) or type(left[0]) not in SEQUENCE_TYPES:
        return None
    flow.charge_items(0, len(left[0]) + len(right[0]))
    first, second = (collect_items(flow, operand) for operand in (left, right))
    labels, added = flow.get_own_labels(first), flow.get_labels(second)
    first += second
    labels.items += added.items
    labels.order, labels.absence = combine(labels.order, added.order), combine(labels.absence, added.absence)
    labels.alignment, labels.has_fixed_kind = None, False
    return _convert_sequence(first, type(left[0])), CLEAN


def concatenate_text(operation: Operation, flow: Flow, /, *args: Value) -> Value:
    """Run `operation`, whose result contains its operands in full, so that neither selects from the other."""
    return compute_scalar(flow, operation, args, concatenate)


def join_texts(operation: Operation, flow: Flow, separator: Value, items: Value, /) -> Value | None:
    """The rule for `str.join`. It declines a private `separator`, because `items` decides if that appears."""
    return None if separator[1].is_secret else concatenate_text(operation, flow, separator, items)


def rearrange_list(
    flow: Flow, receiver: Value, cause: Taint, action: Callable[[list[Any], bool], Any]
) -> Labels:
    """Apply `action` to the items, and then to their labels. Any item could have moved because of `cause`."""
    items, condition = receiver[0], combine(get_mutation_condition(flow, receiver), cause)
    labels = _prepare_list(flow, items, Effect.CHANGE, condition)
    labels.base = steer(labels.base, labels.order)
    labels.summary = None
    labels.note_change()
    action(items, False)
    action(labels.items, True)
    return labels


def is_valid_index(sequence: Any, index: Any) -> bool:
    return type(index) is int and -len(sequence) <= index < len(sequence)


def insert_item(flow: Flow, receiver: Value, index: Value, item: Value, /) -> Value | None:
    if type(index[0]) is not int:
        return None
    flow.charge_items(1, len(receiver[0]))
    added = item[0], (item[1], CLEAN)
    labels = rearrange_list(
        flow, receiver, index[1], lambda target, is_labels: target.insert(index[0], added[is_labels])
    )
    labels.note_addition(*item)
    return None, labels.order


def replace_item(flow: Flow, receiver: Value, index: Value, item: Value, /) -> Value | None:
    if type(receiver[0]) is not TrackedList or not is_valid_index(receiver[0], index[0]):
        return None
    added = item[0], (item[1], CLEAN)
    labels = rearrange_list(
        flow, receiver, index[1], lambda target, is_labels: target.__setitem__(index[0], added[is_labels])
    )
    labels.note_addition(*item)
    return None, labels.order


def delete_item(flow: Flow, receiver: Value, index: Value, /) -> Value | None:
    if type(receiver[0]) is not TrackedList or not is_valid_index(receiver[0], index[0]):
        return None
    return None, rearrange_list(flow, receiver, index[1], lambda target, _: target.pop(index[0])).order


def reverse_list(flow: Flow, receiver: Value, /) -> Value:
    return None, rearrange_list(flow, receiver, CLEAN, lambda target, _: target.reverse()).order


def unpack_sequence(flow: Flow, sequence: Value, count: Value, star_index: Value, /) -> Value | None:
    """Return the sequence itself if it fits the targets. The caller reads each item by position."""
    if type(sequence[0]) not in SEQUENCE_TYPES or star_index[0] is not None or len(sequence[0]) != count[0]:
        return None
    flow.note_dependency(get_length_label(flow, sequence))
    return sequence
