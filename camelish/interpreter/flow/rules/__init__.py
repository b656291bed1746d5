"""The table of precise operations.

A rule takes the `Flow` and the operation's arguments. It returns the result, or None to decline, in which
case the conservative rule applies. It declines before it changes anything. Deleting an entry only widens
labels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from camelish.interpreter.flow import streams
from camelish.interpreter.flow.rules import (
    loops,
    mappings,
    models,
    pipelines,
    records,
    selectors,
    sequences,
    shapes,
)
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import DICT_TYPES, SEQUENCE_TYPES, TrackedFrozenSet, Value
from camelish.interpreter.library.operation import Operation


@dataclass(frozen=True, slots=True)
class Rule:
    function: Callable[..., Value | None]
    takes_operation: bool = False
    """Whether `function` takes the `Operation` before the `Flow`, because it serves several."""


def _get_item(flow: Flow, container: Value, key: Value, /) -> Value | None:
    if type(container[0]) in DICT_TYPES:
        return mappings.look_up_key(flow, container, key)
    return selectors.select_by_index(flow, container, key) if type(container[0]) in SEQUENCE_TYPES else None


def _set_item(flow: Flow, container: Value, key: Value, value: Value, /) -> Value | None:
    store = mappings.store_key if type(container[0]) in DICT_TYPES else sequences.replace_item
    return store(flow, container, key, value)


def _delete_item(flow: Flow, container: Value, key: Value, /) -> Value | None:
    delete = mappings.remove_key if type(container[0]) in DICT_TYPES else sequences.delete_item
    return delete(flow, container, key)


def _test_membership(operation: Operation, flow: Flow, item: Value, container: Value, /) -> Value | None:
    is_positive = operation.name == "in"
    if result := mappings.find_key(flow, item, container):
        return result[0] is is_positive, result[1]
    return selectors.search_sequence(operation, is_positive, flow, item, container)


def _add_operands(operation: Operation, flow: Flow, left: Value, right: Value, /) -> Value | None:
    if type(left[0]) is str:
        return sequences.concatenate_text(operation, flow, left, right)
    add = sequences.add_in_place if operation.mutations else sequences.concatenate_sequences
    return add(flow, left, right)


def _merge_mapping(flow: Flow, target: Value, other: Value, /) -> Value | None:
    return mappings.update_dict(flow, target, other) if type(other[0]) in DICT_TYPES else None


def _search_for(found_result: bool, operation: Operation, flow: Flow, /, *args: Value) -> Value | None:
    return selectors.search_sequence(operation, found_result, flow, *args)


def _name_rules(names: str, function: Any, takes_operation: bool = False) -> dict[str, Rule]:
    return dict.fromkeys(names.split(", "), Rule(function, takes_operation))


PRECISE_RULES: dict[str, Rule] = {
    # Field and key reads: a value that is found has its own label, steered by the key.
    **_name_rules("x.name, getattr", records.read_field),
    "x[key]": Rule(_get_item),
    "dict.get": Rule(mappings.get_or_default),
    # Iteration: each item has its own label and presence, and the order has those of all the items.
    "iter": Rule(streams.iterate_container),
    **_name_rules("dict.keys, dict.values, dict.items", shapes.view_dict, True),
    "unpack": Rule(sequences.unpack_sequence),
    "reversed": Rule(pipelines.reverse_items),
    "map": Rule(pipelines.map_items),
    # Filtering: the test joins the presence of its own item.
    "filter": Rule(pipelines.filter_items),
    # Numbering: the number has the label of the order.
    "enumerate": Rule(pipelines.enumerate_items),
    # Pairing: aligned items keep their own presence, and any other pair depends on both orders.
    "zip": Rule(pipelines.zip_items),
    # A loop's index: it reads the partner of the current item, whatever the order is.
    "align_index": Rule(loops.align_index),
    "list_indexes": Rule(loops.list_indexes),
    # Grouping by a record's own field: a group depends on the records with its key.
    "fill_groups": Rule(loops.fill_groups),
    # Normalizing an address: its case and the space around it say nothing new.
    **_name_rules("str.strip, str.lower, str.casefold", shapes.normalize_text, True),
    # Copying and concatenation: each item keeps its label and presence.
    "list": Rule(sequences.collect_list),
    "tuple": Rule(sequences.collect_tuple),
    "list.copy": Rule(sequences.copy_sequence),
    "dict.copy": Rule(mappings.copy_dict),
    "str": Rule(partial(shapes.keep_instance, str)),
    "frozenset": Rule(partial(shapes.keep_instance, TrackedFrozenSet)),
    **_name_rules("+, +=", _add_operands, True),
    "str.join": Rule(sequences.join_texts, True),
    # Appending: the new item's presence is the condition, and no other item changes.
    "list.append": Rule(sequences.append_item),
    "list.extend": Rule(sequences.extend_list),
    # Adding a key: a new key's presence is the whole order, and no other entry changes.
    "dict.setdefault": Rule(mappings.set_default),
    # Adding a record's own address to a set of that tool's data: it is present because of that record.
    "set.add": Rule(mappings.add_member),
    "set.update": Rule(mappings.update_set),
    "set": Rule(mappings.collect_set),
    # Storing and removing: items keep their labels, and a labelled key or position steers them all.
    "x[key] = value": Rule(_set_item),
    "del x[key]": Rule(_delete_item),
    "x.name = value": Rule(records.assign_field),
    "dict": Rule(mappings.collect_dict),
    "dict.update": Rule(mappings.update_dict),
    "dict.pop": Rule(mappings.remove_key),
    "**mapping": Rule(_merge_mapping),
    "|=": Rule(mappings.merge_in_place),
    "list.insert": Rule(sequences.insert_item),
    "list.reverse": Rule(sequences.reverse_list),
    # Selectors: an item keeps its authors, and is steered by what selected it among the items present.
    "sorted": Rule(selectors.sort_items),
    "list.sort": Rule(selectors.sort_in_place),
    "min": Rule(partial(selectors.select_extreme, min)),
    "max": Rule(partial(selectors.select_extreme, max)),
    "next": Rule(selectors.take_next),
    "list.pop": Rule(selectors.pop_item),
    "choose": Rule(models.choose_items),
    # Searching: finding an item needs the items present, and finding none needs the absence too.
    **_name_rules("in, not in", _test_membership, True),
    "any": Rule(partial(_search_for, True), True),
    "all": Rule(partial(_search_for, False), True),
    # Length and type: the result does not depend on the items' content.
    "len": Rule(shapes.count_items),
    **_name_rules("bool, not, len(x) > 0", shapes.test_presence, True),
    **_name_rules("==, !=", shapes.compare_lengths, True),
    **_name_rules("is, is not", shapes.test_identity, True),
    **_name_rules("isinstance, hasattr, type, type name, is sequence", shapes.test_kind, True),
    # Records: each field keeps its own label.
    "construct record": Rule(records.construct_record, True),
    "BaseModel.model_dump": Rule(records.dump_record, True),
    "BaseModel.model_copy": Rule(records.copy_record),
    # Model helpers: each answer has the label of its own request alone.
    **_name_rules("extract, compose", models.ask_about_data, True),
    "extract_each": Rule(models.ask_about_each, True),
}
