"""The three labels of a whole value: of its type, of its length, and of everything in it."""

from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any

from camelish.capabilities.taints import CLEAN, Taint, combine, join, read_through, steer
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import (
    CONTAINER_TYPES,
    NESTING_TYPES,
    NO_LABELS,
    SEQUENCE_TYPES,
    SET_TYPES,
    UNLABELLED_ENTRY,
    VIEW_TYPES,
    Labels,
    TrackedList,
    TrackedRecord,
    Value,
)

_CACHED_LENGTH = 32  # a shorter container is not worth a `Labels` object for its caches alone
_BYTES_PER_REFERENCE = 8


def get_kind_label(flow: Flow, value: Value) -> Taint:
    """Return the label of the type of `value`."""
    raw, reference = value
    if type(raw) not in CONTAINER_TYPES or raw.labels is None or raw.labels.has_fixed_kind:
        return reference
    return get_presence_label(flow, value)


def get_presence_label(flow: Flow, value: Value) -> Taint:
    """Return the label of whether `value` has any item. Only an empty container reveals an absence."""
    raw, reference = value
    if type(raw) not in CONTAINER_TYPES:
        return get_presence_label(flow, (raw.source, reference)) if type(raw) in VIEW_TYPES else reference
    labels = flow.get_labels(raw)
    label = reference if labels.order is CLEAN else combine(reference, labels.order)
    return label if raw or labels.absence is CLEAN else combine(label, labels.absence)


def get_length_label(flow: Flow, value: Value) -> Taint:
    """Return the label of the number of items in a container or a view."""
    raw, reference = value
    labels = flow.get_labels(raw.source if type(raw) in VIEW_TYPES else raw)
    label = labels.order if reference is CLEAN else combine(reference, labels.order)
    return label if labels.absence is CLEAN else combine(label, labels.absence)


def get_deep_label(flow: Flow, value: Value, includes_absence: bool = True) -> Taint:
    """Return the label of `value` and of everything in it, at any depth.

    Without `includes_absence`, the outermost container counts only as the items that are present.
    """
    raw, reference = value
    if type(raw) not in NESTING_TYPES:
        return reference
    if type(raw) is TrackedList and len(raw) <= _CACHED_LENGTH and flow.uses_shortcuts:  # noqa: SIM102
        if flow.get_labels(raw) is NO_LABELS and NESTING_TYPES.isdisjoint(map(type, raw)):
            return reference
    taint, size = _measure_container(flow, raw, 0, {}, includes_absence)
    if size * _BYTES_PER_REFERENCE > flow.limits.memory // 4:  # the host could never finish comparing it
        raise flow.build_limit_error("memory")
    return taint if reference is CLEAN else _apply_reference(flow, raw, taint, reference)


def _apply_reference(flow: Flow, container: Any, inner: Taint, reference: Taint) -> Taint:
    """Return the deep label `inner` as seen through `reference`, among whose content the order selected."""
    if reference is CLEAN:
        return inner
    taint = reference if inner is CLEAN else read_through(inner, reference)
    if reference.readers is None or type(container) is tuple:
        return taint
    order = flow.get_labels(container.source if type(container) in VIEW_TYPES else container).order
    return taint if order is CLEAN else steer(taint, order)


def _measure_container(
    flow: Flow,
    container: Any,
    depth: int,
    measured: dict[int, tuple[Taint, int]],
    includes_absence: bool = True,
) -> tuple[Taint, int]:
    """Return the deep label of `container`, and its item count with shared parts counted each time."""
    if depth > flow.limits.nesting:
        raise flow.build_limit_error("nesting")
    if type(container) in VIEW_TYPES:
        container = container.source
    children = container if type(container) in SEQUENCE_TYPES else _get_children(container)
    size, labels = len(children), NO_LABELS
    if type(container) is not tuple:
        labels = flow.get_own_labels(container) if size > _CACHED_LENGTH else flow.get_labels(container)
    taint, is_flat = _summarize_items(labels, children)
    if not is_flat:
        flow.charge_steps(size)
        for child, own in zip(children, _iter_item_taints(container, labels), strict=False):
            if type(child) in NESTING_TYPES:
                if id(child) not in measured:
                    measured[id(child)] = _measure_container(flow, child, depth + 1, measured)
                inner, inner_size = measured[id(child)]
                taint, size = join(taint, _apply_reference(flow, child, inner, own)), size + inner_size
    if labels.order is CLEAN and labels.base is CLEAN and labels.absence is CLEAN:
        return taint, size
    shape = combine(labels.order, labels.absence) if includes_absence else labels.order
    return steer(taint if labels.base is CLEAN else read_through(taint, labels.base), shape), size


def _get_children(container: Any) -> Any:
    """Return the values in `container`. A key is immutable, and its entry already has its deep label."""
    if type(container) is TrackedRecord:
        return container.fields.values()
    if isinstance(container, dict):
        return container.values()
    return container.members.values() if type(container) in SET_TYPES else container


def _iter_item_taints(container: Any, labels: Labels) -> Iterable[Taint]:
    if labels is NO_LABELS or type(container) in SEQUENCE_TYPES:
        return chain((item[0] for item in labels.items), repeat(CLEAN))
    keys = container.fields if type(container) is TrackedRecord else container
    return (labels.items.get(key, UNLABELLED_ENTRY)[0] for key in keys)


def _summarize_items(labels: Labels, children: Any) -> tuple[Taint, bool]:
    """Return the join of the items' own taints, and whether no item is a container."""
    if labels is NO_LABELS:
        return CLEAN, NESTING_TYPES.isdisjoint(map(type, children))
    if labels.is_flat is None:
        labels.is_flat = NESTING_TYPES.isdisjoint(map(type, children))
    if labels.summary is None:
        summary = CLEAN
        if type(labels.items) is list:
            for taint, _ in labels.items:
                if taint is not summary:
                    summary = taint if summary is CLEAN else join(summary, taint)
        else:
            for taint, key_taint, _ in labels.items.values():
                summary = join(join(summary, taint), key_taint)
        labels.summary = summary
    return labels.summary, labels.is_flat
