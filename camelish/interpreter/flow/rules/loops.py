"""The precise rules for a loop's index and for grouping, whose calls the check writes into a plan."""

from collections import defaultdict
from typing import Any

from camelish.capabilities.taints import CLEAN, Taint, add_reader, as_condition, combine, steer
from camelish.interpreter.flow.inspection import get_deep_label, get_length_label
from camelish.interpreter.flow.rules.mappings import names_own_reader
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import collect_items, get_entry_label, read_item
from camelish.interpreter.flow.values import (
    DICT_TYPES,
    SEQUENCE_TYPES,
    Cell,
    Labels,
    TrackedRecord,
    Value,
    build_list,
)
from camelish.interpreter.library.loops import AlignedIndex


def align_index(flow: Flow, index: Value, sequence: Value, loop_items: Value, /) -> Value:
    """If `sequence` pairs up with `loop_items`, the current item's partner does not depend on `index`."""
    if type(sequence[0]) not in SEQUENCE_TYPES or type(loop_items[0]) not in SEQUENCE_TYPES:
        return index
    labels = flow.get_labels(loop_items[0])
    alignment = labels.alignment
    is_aligned = (
        alignment is not None
        and alignment.is_valid
        and not labels.change_count  # `index` could be from before the change
        and index[0] < alignment.length
        and flow.get_labels(sequence[0]).alignment is alignment
    )
    if not is_aligned:
        return index
    return AlignedIndex(index[0]), as_condition(combine(loop_items[1], labels.base))


def list_indexes(flow: Flow, items: Value, /) -> Value | None:
    """The rule for `range(len(items))`: each index has its item's presence, and the label of the order."""
    if type(items[0]) not in SEQUENCE_TYPES:
        return None
    indexes = collect_items(flow, items)
    labels, position = flow.get_own_labels(indexes), as_condition(get_length_label(flow, items))
    indexes[:] = range(len(indexes))
    labels.items = [(position, presence) for _, presence in labels.items]
    return indexes, CLEAN


def fill_groups(flow: Flow, groups: Value, contributions: Value, field_name: Value, /) -> Value:
    """A group depends on the records with its key, and on the absence of any others with that key.

    If each record can be read by whoever its key names, that person may also know of the absence.
    """
    mapping, shape = groups[0], get_length_label(flow, contributions)
    labels = flow.get_own_labels(mapping)
    labels.order = combine(labels.order, shape)
    conditions: dict[str | None, Taint] = defaultdict(lambda: CLEAN)
    for contribution, _, presence in _list_cells(flow, contributions):
        (record, record_taint, _), (entries, reference, _) = _list_cells(flow, (contribution, CLEAN))
        reader, key_taint = _find_key_reader(flow, (record, steer(record_taint, presence)), field_name[0])
        condition = combine(key_taint, get_length_label(flow, (entries, reference)))
        for entry, _, entry_presence in _list_cells(flow, (entries, reference)):
            key, key_label = _add_entry(flow, mapping, entry, combine(presence, entry_presence))
            condition = combine(condition, key_label)
            if type(key) is not str or key.lower() != reader:
                reader = None
        conditions[reader] = combine(conditions[reader], condition)
        labels.order = combine(labels.order, condition)
    for key, group in mapping.items():
        if None in conditions:
            labels.items[key] = as_condition(labels.order), labels.items[key][1], labels.order
            group.labels.order = labels.order
        else:
            group.labels.order = combine(conditions[key.lower()], add_reader(shape, key.lower()))
    return groups


def _list_cells(flow: Flow, sequence: Value) -> list[Cell]:
    items, labels = sequence[0], flow.get_labels(sequence[0])
    return [read_item(items, labels, index, sequence[1]) for index in range(len(items))]


def _find_key_reader(flow: Flow, record: Value, field_name: str) -> tuple[str | None, Taint]:
    """Return the identity in a field of `record`, or None unless they may read it, and the field's taint."""
    fields = record[0].fields if type(record[0]) is TrackedRecord else record[0]
    if not (type(fields) in DICT_TYPES or type(fields) is dict) or type(fields.get(field_name)) is not str:
        return None, record[1]
    field = fields[field_name], get_entry_label(flow, record[0], field_name, record[1])
    return field[0].lower() if names_own_reader(field) else None, field[1]


def _add_entry(flow: Flow, mapping: Any, entry: Any, presence: Taint) -> Value:
    """Append the value of the (key, value) `entry` to its group in `mapping`. Return the key."""
    (key, key_taint, _), (value, value_taint, _) = _list_cells(flow, (entry, CLEAN))
    key_label = get_deep_label(flow, (key, key_taint))
    presence = combine(presence, key_label)
    flow.charge_items(1, len(mapping))
    if key not in mapping:
        mapping[key] = build_list(flow.clock, (), Labels([], flow.clock, has_fixed_kind=True))
        mapping.labels.items[key] = as_condition(presence), key_label, presence
    mapping[key].append(value)
    mapping[key].labels.items.append((value_taint, presence))
    return key, key_label
