"""The precise rules for dicts, sets and records.

A value that is found depends on its own entry. A key that is missing, and so also a key that is new, depends
on every key before it, because with other data one of those could have been equal to it.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

from camelish.capabilities.taints import CLEAN, Taint, as_condition, combine, join, look_up, mix, steer
from camelish.interpreter.flow.adoption import adopt_value
from camelish.interpreter.flow.inspection import get_deep_label, get_length_label
from camelish.interpreter.flow.rules.sequences import get_mutation_condition, unpack_sequence
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import list_positional_values, open_stream, read_entry
from camelish.interpreter.flow.values import (
    DICT_TYPES,
    NONE,
    ORDER,
    SET_TYPES,
    UNLABELLED_ENTRY,
    Labels,
    Marker,
    TrackedCounter,
    TrackedDefaultDict,
    TrackedDict,
    TrackedRecord,
    TrackedSet,
    Value,
    build_dict,
    unwrap_keyword,
)
from camelish.interpreter.library.objects import SCALARS
from camelish.interpreter.library.operators import UNPACK
from camelish.interpreter.library.sets import ItemsView, KeysView, OrderedSet
from camelish.interpreter.mutations import Effect
from camelish.interpreter.writes import NO_WRITES

_GROWTH, _KEY = Effect.GROWTH, Effect.KEY  # a global is read faster than a member


def _get_key_label(flow: Flow, key: Value) -> Taint:
    """Return the label of everything that the hash and the equality of `key` depend on."""
    if type(key[0]) in SCALARS:
        return key[1]
    if type(key[0]) is slice:
        raise TypeError("a slice cannot be a key")
    label = get_deep_label(flow, key)
    flow.note_dependency(label)
    return label


def _get_entries(container: Any) -> dict[Any, Any]:
    if type(container) is TrackedRecord:
        return container.fields
    return container.members if type(container) in SET_TYPES else container  # type: ignore[no-any-return]


def get_found_label(flow: Flow, container: Value, key: Any, key_label: Taint) -> Taint:
    """Return the taint of the value under `key`, which is in the dict or record `container`."""
    mapping, reference = container
    labels = flow.get_labels(mapping)
    taint = read_entry(mapping, labels, key, reference)
    if key_label is CLEAN:
        return taint
    return steer(look_up(taint, key_label), labels.items.get(key, UNLABELLED_ENTRY)[2])


def _get_missing_label(flow: Flow, container: Value, key_label: Taint) -> Taint:
    return combine(key_label, get_length_label(flow, container))


def look_up_key(flow: Flow, container: Value, key: Value, /) -> Value | None:
    mapping, key_label = container[0], _get_key_label(flow, key)
    if type(mapping) is TrackedDefaultDict and mapping.factory:
        factory = mapping.factory.function
        return _ensure_key(
            flow,
            container,
            key,
            lambda cause: flow.call(flow, flow.line, (factory, steer(container[1], cause)), [], {}),
        )
    if key[0] in mapping:
        return mapping[key[0]], get_found_label(flow, container, key[0], key_label)
    missing = mix(key_label, _get_missing_label(flow, container, key_label))
    if type(mapping) is TrackedCounter:
        return 0, missing
    if type(key[0]) in SCALARS:
        raise flow.build_error(KeyError(key[0]), missing, flow.line)
    return None


def get_or_default(flow: Flow, container: Value, key: Value, default: Value = NONE, /) -> Value:
    key_label = key[1] if type(key[0]) in SCALARS else _get_key_label(flow, key)
    if key[0] in container[0]:
        return container[0][key[0]], get_found_label(flow, container, key[0], key_label)
    return default[0], steer(default[1], _get_missing_label(flow, container, key_label))


def find_key(flow: Flow, key: Value, container: Value, /) -> Value | None:
    """The rule for `key in container`, if `container` is a dict, a set or a dict's keys."""
    keyed, reference = container
    if type(keyed) is KeysView:
        keyed = keyed.source
    if type(keyed) not in DICT_TYPES and type(keyed) not in SET_TYPES:
        return None
    key_label = key[1] if type(key[0]) in SCALARS else _get_key_label(flow, key)
    if key[0] not in (keyed.members if type(keyed) in SET_TYPES else keyed):
        length_label = get_length_label(flow, container)
        # `mix` covers both labels itself, unless it starts from a record or links provenance.
        if key_label.record or length_label.record or flow.is_exact or not flow.uses_shortcuts:
            length_label = combine(key_label, length_label)
        return False, mix(key_label, length_label)
    labels = flow.get_labels(keyed)
    presence = labels.items.get(key[0], UNLABELLED_ENTRY)[2]
    if labels.base is not CLEAN:
        presence = combine(presence, labels.base)
    return True, mix(key_label, presence if reference is CLEAN else combine(presence, reference))


def _add_entry(flow: Flow, container: Any, labels: Labels, key: Value, value: Value) -> None:
    """Add a key that is new. `labels.order` must already include what decided that."""
    entries = _get_entries(container)
    flow.charge_items(1, len(entries))
    entries[key[0]] = value[0]
    labels.items[key[0]] = value[1], key[1], labels.order
    labels.note_addition(value[0], join(value[1], key[1]) if labels.summary else CLEAN)


def _store_entry(flow: Flow, container: Any, key: Value, value: Value, condition: Taint) -> None:
    """Assign `value` under `key`. A labelled key could have been any of the others."""
    key_label = key[1] if type(key[0]) in SCALARS else _get_key_label(flow, key)
    entries = container if type(container) is TrackedDict else _get_entries(container)
    is_new = key[0] not in entries
    labels, taint = flow.prepare_mutation(container, _KEY), steer(value[1], condition)
    if key_label is not CLEAN:
        labels.base, labels.order = steer(labels.base, key_label), combine(labels.order, key_label)
    if is_new:
        labels.order = combine(labels.order, condition)
        _add_entry(flow, container, labels, (key[0], key_label), (value[0], taint))
        return
    entries[key[0]] = value[0]
    _, key_taint, presence = labels.items.get(key[0], UNLABELLED_ENTRY)
    labels.items[key[0]], labels.summary = (taint, key_taint, presence), None
    if labels.is_flat:
        labels.note_addition(value[0], taint)


def store_key(flow: Flow, container: Value, key: Value, value: Value, /) -> Value:
    _store_entry(flow, container[0], key, value, get_mutation_condition(flow, container))
    return None, container[1]


def _prepare_growth(flow: Flow, container: Any, key_label: Taint, condition: Taint) -> Labels:
    """Return the labels of a dict or a set that is about to get a key, unless it has that key already."""
    labels = flow.prepare_mutation(container, _GROWTH)
    labels.order = combine(combine(labels.order, condition), key_label)
    return labels


def _ensure_key(flow: Flow, container: Value, key: Value, build_default: Callable[[Taint], Value]) -> Value:
    """Add `key` to a dict unless it is there, and return its value. No existing entry changes."""
    mapping, key_label = container[0], _get_key_label(flow, key)
    labels = _prepare_growth(flow, mapping, key_label, get_mutation_condition(flow, container))
    if type(mapping) is TrackedDefaultDict:
        flow.note_dependency(labels.order)
    if key[0] not in mapping:
        raw, taint = build_default(combine(labels.order, labels.absence))
        _add_entry(flow, mapping, flow.get_own_labels(mapping), (key[0], key_label), (raw, taint))
    return mapping[key[0]], get_found_label(flow, container, key[0], key_label)


def set_default(flow: Flow, container: Value, key: Value, default: Value = NONE, /) -> Value:
    return _ensure_key(flow, container, key, lambda cause: (default[0], steer(default[1], cause)))


def add_member(flow: Flow, container: Value, item: Value, /, presence: Taint = CLEAN) -> Value:
    """A record's own address depends on that record alone: another with that address has the same reader."""
    members, (raw, taint) = container[0], item
    key_label, condition = _get_key_label(flow, item), get_mutation_condition(flow, container)
    labels = _prepare_growth(flow, members, key_label, combine(condition, presence))
    if raw not in members.members:
        _add_entry(flow, members, labels, (raw, key_label), NONE)
        if names_own_reader(item) and labels.order.sources <= taint.sources:
            cause = combine(combine(get_mutation_condition(flow, container), presence), taint)
            labels.items[raw] = CLEAN, taint, cause
    return None, container[1]


def names_own_reader(value: Value) -> bool:
    """Whether `value` is a trusted field, such as a sender, that names someone who may read it."""
    raw, taint = value
    return type(raw) is str and not taint.authors and raw.lower() in (taint.readers or ())


def remove_key(flow: Flow, container: Value, key: Value, default: Value | None = None, /) -> Value | None:
    """The rule for `pop` and `del`."""
    mapping = container[0]
    if default is None and key[0] not in mapping:
        return None
    result = get_or_default(flow, container, key, default or NONE)
    condition = combine(get_mutation_condition(flow, container), _get_key_label(flow, key))
    labels = flow.prepare_mutation(mapping, Effect.CHANGE)
    labels.base, labels.order = steer(labels.base, condition), combine(labels.order, condition)
    mapping.pop(key[0], None)
    labels.items.pop(key[0], None)
    labels.summary = None
    return result


def _absorb_marker(flow: Flow, container: Any, marker: Marker, label: Taint, effect: Effect) -> None:
    labels = flow.prepare_mutation(container, effect)
    if marker is not ORDER:
        labels.absence = combine(labels.absence, label)
    if marker is ORDER or effect is Effect.CHANGE:
        labels.order = combine(labels.order, label)
    if effect is Effect.CHANGE:  # a pair that is not there could have replaced any entry
        labels.base = steer(labels.base, label)


def update_dict(flow: Flow, container: Value, source: Value | None = None, /, **named: Value) -> Value:
    mapping, condition = container[0], get_mutation_condition(flow, container)
    _absorb_marker(flow, mapping, ORDER, container[1], Effect.CHANGE)
    if source and type(source[0]) in DICT_TYPES:
        source = ItemsView(source[0]), source[1]
    for raw, taint, presence in open_stream(flow, source)[0] if source else ():
        if type(raw) is Marker:
            _absorb_marker(flow, mapping, raw, presence, Effect.CHANGE)
            continue
        operands = (raw, taint), (2, CLEAN), NONE
        is_direct = flow.uses_shortcuts and not flow.try_depth and flow.indirect_writes is NO_WRITES
        pair = (is_direct and unpack_sequence(flow, *operands)) or flow.apply(
            flow, flow.line, UNPACK, operands
        )
        key, value = list_positional_values(flow, pair)
        flow.note_dependency(key[1])
        _store_entry(flow, mapping, key, value, combine(presence, condition))
    for name, value in named.items():
        _store_entry(flow, mapping, unwrap_keyword(name), value, condition)
    return None, container[1]


def collect_dict(flow: Flow, source: Value | None = None, /, **named: Value) -> Value:
    result = build_dict(flow.clock), CLEAN
    update_dict(flow, result, source, **named)
    return result


def update_set(flow: Flow, container: Value, /, *sources: Value) -> Value:
    _absorb_marker(flow, container[0], ORDER, get_mutation_condition(flow, container), Effect.GROWTH)
    for raw, taint, presence in chain.from_iterable(open_stream(flow, source)[0] for source in sources):
        if type(raw) is Marker:
            condition = combine(presence, get_mutation_condition(flow, container))
            _absorb_marker(flow, container[0], raw, condition, Effect.GROWTH)
        else:
            flow.note_dependency(taint)
            add_member(flow, container, (raw, taint), presence)
    return None, container[1]


def collect_set(flow: Flow, source: Value | None = None, /) -> Value | None:
    if source is None or isinstance(source[0], (str, bytes, range)):
        return None
    result = adopt_value(flow, OrderedSet()), CLEAN
    update_set(flow, result, source)
    return result


def merge_in_place(flow: Flow, left: Value, right: Value, /) -> Value | None:
    """The rule for `|=`."""
    if type(left[0]) is TrackedSet and type(right[0]) in SET_TYPES:
        update_set(flow, left, right)
    elif type(left[0]) in DICT_TYPES - {TrackedCounter} and type(right[0]) in DICT_TYPES:
        update_dict(flow, left, right)
    else:
        return None
    return left[0], steer(left[1], as_condition(right[1]) if type(left[0]) is TrackedSet else CLEAN)


def copy_labels(flow: Flow, original: Any, copy: Any) -> None:
    """Give `copy`, a new dict or record with the same entries as `original`, the same labels."""
    source = flow.get_labels(original)
    labels = Labels(dict(source.items), flow.clock, source.order, source.has_fixed_kind)
    labels.base, labels.absence = source.base, source.absence
    copy.labels, copy.trusted, copy.created = labels, original.trusted, flow.clock


def copy_dict(flow: Flow, container: Value, /) -> Value:
    copy = adopt_value(flow, container[0].copy())
    copy_labels(flow, container[0], copy)
    return copy, container[1]
