"""The one rule for selectors: an item keeps its own authors, and is steered by whatever selected it.

A selection is among the items that are present. An absent item that the recipient may not read would have
been among them, and would have held the call. Only finding nothing has the label of the absence.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from camelish.capabilities.taints import (
    CLEAN,
    Taint,
    as_condition,
    combine,
    look_up,
    mix,
    read_through,
    steer,
)
from camelish.interpreter.flow.conservative import Observation, compute_result, compute_scalar
from camelish.interpreter.flow.inspection import get_deep_label, get_length_label
from camelish.interpreter.flow.iterators import pull_cell
from camelish.interpreter.flow.rules.pipelines import map_items
from camelish.interpreter.flow.rules.sequences import (
    copy_sequence,
    delete_item,
    is_valid_index,
    rearrange_list,
)
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import collect_items, collect_stream, open_stream, read_item
from camelish.interpreter.flow.values import (
    EARLY_ABSENCE,
    NO_LABELS,
    NONE,
    SEQUENCE_TYPES,
    Labels,
    Marker,
    TrackedIterator,
    TrackedList,
    TrackedTuple,
    Value,
    build_list,
)
from camelish.interpreter.library.loops import AlignedIndex
from camelish.interpreter.library.operation import Operation

_FALSE: Value = (False, CLEAN)


def select_item(flow: Flow, sequence: Value, index: int, cause: Taint) -> Value:
    """Return the item at `index`, which `cause` selected."""
    items, reference = sequence
    labels = flow.get_labels(items)
    if labels is NO_LABELS:
        raw, taint = items[index], reference
    else:
        raw, taint, _ = read_item(items, labels, index % len(items), reference)
    if cause is not CLEAN:
        taint = look_up(taint, cause)
    return raw, taint if labels.order is CLEAN else steer(taint, labels.order)


def select_items(flow: Flow, sequence: Value, indices: Any, cause: Taint) -> TrackedList:
    """Return a list of the items at `indices`. `cause` decided their order, but not their presence."""
    items, reference = sequence
    source = flow.get_labels(items)
    cells = [read_item(items, source, index, reference) for index in indices]
    flow.charge_items(len(cells))
    labels = Labels(
        [cell[1:] for cell in cells], flow.clock, combine(combine(source.order, reference), cause)
    )
    labels.absence = source.absence
    return build_list(flow.clock, [cell[0] for cell in cells], labels)


def select_sublist(flow: Flow, sequence: Value, indices: Any, cause: Taint) -> TrackedList:
    """As `select_items`, where `cause` and the order also decided which items are kept."""
    result = select_items(flow, sequence, indices, cause)
    labels = flow.get_own_labels(result)
    labels.base = as_condition(labels.order)
    return result


def _select_shown_item(flow: Flow, sequence: Value, index: Value) -> Value | None:
    """Return the item that an earlier turn showed at a trusted `index`, whatever ordered the list."""
    items, reference = sequence
    taint = flow.shown_lists.find_seen_taint(items, flow.get_labels(items), index[0])
    if taint is None or index[1].influence:
        return None
    taint = flow.call_host(flow.host.select_shown_item, taint, index[0] % len(items), flow.line)
    return items[index[0]], look_up(read_through(taint, reference), index[1])


def select_by_index(flow: Flow, sequence: Value, index: Value, /) -> Value | None:
    items = sequence[0]
    if type(index[0]) is AlignedIndex:
        raw, taint, presence = read_item(items, flow.get_labels(items), index[0], sequence[1])
        return raw, steer(steer(taint, presence), index[1])
    if is_valid_index(items, index[0]):
        if flow.shown_lists.seen and (item := _select_shown_item(flow, sequence, index)):
            return item
        return select_item(flow, sequence, index[0], index[1])
    if type(index[0]) is not slice or index[0].step == 0:
        return None
    if index[0] == slice(None) and index[1] is CLEAN:
        return copy_sequence(flow, sequence)
    result = select_sublist(flow, sequence, range(*index[0].indices(len(items))), index[1])
    if type(items) is TrackedList:
        return result, CLEAN
    row = TrackedTuple(result)
    row.labels = result.labels
    return row, CLEAN


def pop_item(flow: Flow, receiver: Value, index: Value = (-1, CLEAN), /) -> Value | None:
    if not is_valid_index(receiver[0], index[0]):
        return None
    item = select_item(flow, receiver, index[0], index[1])
    delete_item(flow, receiver, index)
    return item


def take_next(flow: Flow, iterator: Value, default: Value | None = None, /) -> Value | None:
    if type(iterator[0]) is not TrackedIterator:
        return None
    cells, history = open_stream(flow, iterator)[0], CLEAN
    while cell := pull_cell(flow, cells, history):
        if cell[0] is not EARLY_ABSENCE:
            history = combine(history, cell[2])
        if type(cell[0]) is not Marker:
            return cell[0], steer(cell[1], history)
    if default is None:
        raise flow.build_error(StopIteration(), as_condition(history), flow.line)
    return default[0], steer(default[1], history)


def _rank_items(
    flow: Flow, items: Value, key: Value, rank: Callable[[list[Any]], Any]
) -> tuple[Value, Value, Value]:
    """Collect `items`. Return them, their sort keys, and the result of `rank` on those keys."""
    keys = collected = collect_items(flow, items), CLEAN
    if key[0] is not None:
        keys = collect_stream(flow, open_stream(flow, map_items(flow, key, collected))), CLEAN  # type: ignore[arg-type]
    observation = Observation(flow, (), label=mix(get_deep_label(flow, keys, includes_absence=False), key[1]))
    return collected, keys, compute_result(flow, Operation("rank", rank), [keys], observation=observation)


def _is_ascending(keys: Iterable[Any]) -> bool:
    """Whether `keys` are in ascending order. Sorted keys are not if two are incomparable, as NaN is."""
    try:
        return all(first == second or first < second for first, second in pairwise(keys))
    except TypeError, ArithmeticError:
        return False


def sort_items(flow: Flow, items: Value, /, *, key: Value = NONE, reverse: Value = _FALSE) -> Value | None:
    if type(reverse[0]) is not bool:
        return None

    def sort_indices(keys: list[Any]) -> list[int]:
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse[0])

    collected, (keys, _), (indices, cause) = _rank_items(flow, items, key, sort_indices)
    result = select_items(flow, collected, indices, combine(cause, reverse[1]))
    labels, key_labels = flow.get_own_labels(result), flow.get_labels(keys)
    # An item's own key decides where it stands among the others that a recipient may read.
    options = combine(key[1], reverse[1])
    if not _is_ascending(map(keys.__getitem__, reversed(indices) if reverse[0] else indices)):
        options = combine(options, cause)  # in a partial order, a third key can swap two others
    for position, index in enumerate(indices):
        raw, key_taint, _ = read_item(keys, key_labels, index, options)
        taint, presence = labels.items[position]
        labels.items[position] = taint, combine(presence, get_deep_label(flow, (raw, key_taint)))
    labels.has_fixed_kind = True
    return result, CLEAN


def sort_in_place(flow: Flow, receiver: Value, /, **options: Value) -> Value | None:
    if (ordered := sort_items(flow, receiver, **options)) is None:
        return None
    items, labels = ordered[0], flow.get_labels(ordered[0])
    if len(items) != len(receiver[0]):
        raise ValueError("list modified during sort")

    def replace_all(target: list[Any], is_labels: bool) -> None:
        target[:] = labels.items if is_labels else items

    return None, rearrange_list(flow, receiver, labels.order, replace_all).order


def select_extreme(
    pick: Any, flow: Flow, items: Value, /, *others: Value, key: Value = NONE, default: Value | None = None
) -> Value | None:
    """The rule for `min` and `max` of one iterable."""
    if others:
        return None
    collected, _, (index, cause) = _rank_items(
        flow, items, key, lambda keys: pick(range(len(keys)), key=keys.__getitem__, default=None)
    )
    if index is not None:
        return select_item(flow, collected, index, cause)
    missing = as_condition(get_length_label(flow, collected))
    if default is None:
        raise flow.build_error(
            ValueError(f"{pick.__name__}() iterable argument is empty"), missing, flow.line
        )
    return default[0], steer(default[1], missing)


def search_sequence(operation: Operation, found_result: bool, flow: Flow, /, *args: Value) -> Value | None:
    """The rule for `any`, `all` and `in` on a list, which is the last of `args`."""
    if not args or type(args[-1][0]) not in SEQUENCE_TYPES:
        return None
    label = get_deep_label(flow, args[-1], includes_absence=False)
    for value in args[:-1]:
        label = mix(label, get_deep_label(flow, value))
    result, label = compute_scalar(flow, operation, args, mix, label)
    return result, label if result is found_result else mix(label, flow.get_labels(args[-1][0]).absence)
