"""Values, and the containers that carry a label for each item.

A container is the host's own list, dict or the like, with a `Labels` object attached, so library code works
on it directly. The taint beside it in a `Value` is that of the reference: its authors wrote everything in the
container, and its steerers selected the container. Aliases share the container's own labels.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

from camelish.capabilities.taints import CLEAN, Taint, combine, join
from camelish.interpreter.library.objects import DefaultDict, Record, Row
from camelish.interpreter.library.sets import FrozenOrderedSet, ItemsView, KeysView, OrderedSet, ValuesView

Value = tuple[Any, Taint]
Env = dict[str, Any]
"""A scope: `name` has a variable's value, `?name` the taint of its being unbound, and `^` the outer scope."""
Evaluate = Callable[[Any, Env], Value]
"""Compiled code for an expression. It takes the `Flow` and the innermost scope."""
Execute = Callable[[Any, Env], Value | None]
"""Compiled code for a statement. It returns None, `BREAK`, `CONTINUE`, or the value of a `return`."""

NONE: Value = (None, CLEAN)
BREAK: Value = (object(), CLEAN)
CONTINUE: Value = (object(), CLEAN)

_NO_KEYS: frozenset[Any] = frozenset()
UNLABELLED_ITEM = (CLEAN, CLEAN)
UNLABELLED_ENTRY = (CLEAN, CLEAN, CLEAN)


class Alignment:
    """Shared by lists that were derived from each other item by item. Their first `length` items pair up."""

    __slots__ = ("is_valid", "length")

    def __init__(self, length: int) -> None:
        self.length = length
        self.is_valid = True


class Labels:
    """The labels inside one container."""

    __slots__ = (
        "absence",
        "alignment",
        "base",
        "change_count",
        "has_fixed_kind",
        "is_flat",
        "items",
        "order",
        "summary",
        "synced",
        "was_mutated",
    )

    def __init__(self, items: Any, synced: int, order: Taint = CLEAN, has_fixed_kind: bool = False) -> None:
        self.items = items
        """For a sequence, a list of (value, presence) taints. Otherwise (value, key, presence) by key.

        An item's presence is what decided that it is there. An item with no entry here has none of its own.
        """
        self.base = CLEAN
        """Applies to every item, as a reference's taint does: what could have replaced or removed any."""
        self.order = order
        """What decided which items are present and in what order. It covers `base` and every presence."""
        self.absence = CLEAN
        """The worst label of an item that a tool could have returned here and did not."""
        self.has_fixed_kind = has_fixed_kind
        """Whether the container's type depends on its reference alone, and not on `order`."""
        self.alignment: Alignment | None = None
        self.synced = synced
        """The clock time up to which sweeps have been applied."""
        self.was_mutated = False
        self.change_count = 0
        """How many mutations could have moved, replaced or removed an item."""
        self.summary: Taint | None = None
        """A cache: the join of the value and key taints in `items`."""
        self.is_flat: bool | None = None
        """A cache: whether no item is a container."""

    def note_addition(self, raw: Any, taint: Taint) -> None:
        """Keep the caches true after an item was added."""
        if self.summary is not None:
            self.summary = join(self.summary, taint)
        if self.is_flat and type(raw) in NESTING_TYPES:
            self.is_flat = False

    def note_change(self) -> None:
        """Record that an index could now refer to another item, which ends any alignment."""
        self.change_count += 1
        if self.alignment:
            self.alignment.is_valid = False
            self.alignment = None


NO_LABELS = Labels({}, 0, has_fixed_kind=True)
"""Read-only. It stands for the labels of every container that has none."""


class Tracked:
    """The attributes that every container has."""

    __slots__ = ()
    kind: type
    families: ClassVar[frozenset[str]] = frozenset()
    """The families of the mutation classes that can affect it."""
    created: int
    """The clock time at its creation. Earlier sweeps do not apply to it. A mutable one has no default."""
    labels: Labels | None = None
    trusted: frozenset[Any] = _NO_KEYS
    """The keys or fields whose values the reference's authors only steer."""


class TrackedList(list[Any], Tracked):
    __slots__ = ("created", "labels")
    kind, families = list, frozenset({"list"})


class TrackedTuple(Row, Tracked):
    created = 0  # it is immutable, so no sweep or region applies to it


class TrackedDict(dict[Any, Any], Tracked):
    __slots__ = ("created", "labels", "trusted")
    kind, families = dict, frozenset({"dict"})


class TrackedOrderedDict(OrderedDict[Any, Any], Tracked):
    kind, families = OrderedDict, frozenset({"dict"})


class TrackedCounter(Counter[Any], Tracked):
    kind, families = Counter, frozenset({"dict", "Counter"})


class TrackedDefaultDict(DefaultDict, Tracked):
    kind, families = defaultdict, frozenset({"dict", "defaultdict"})


class TrackedSet(OrderedSet, Tracked):  # type: ignore[misc]
    families = frozenset({"set"})


class TrackedFrozenSet(FrozenOrderedSet, Tracked):  # type: ignore[misc]
    pass


class TrackedRecord(Record, Tracked):
    __slots__ = ("created", "labels", "trusted")
    families = frozenset({"record"})

    def __init__(self, kind: type, fields: dict[str, Any], clock: int) -> None:
        self.kind, self.fields = kind, fields
        self.created, self.labels, self.trusted = clock, None, _NO_KEYS


class Marker:
    """The first element of a cell that has no item. The cell's presence is the label that it announces."""


ORDER = Marker()
"""Announces what decided which items come next. It covers the presence of every item until the next one."""
ABSENCE = Marker()
"""Announces, after the last item, the worst label of an item that could have followed."""
EARLY_ABSENCE = Marker()
"""Announces that label before the first item, for what counts or accumulates the items so far.

To select among the items that are present does not need it.
"""

Cell = tuple[Any, Taint, Taint]
"""One step of an iteration: an item or a `Marker`, its taint, and its presence."""


class TrackedIterator(Tracked):
    """An iterator. When library code advances it, the running conservative operation absorbs the labels."""

    kind, families = Iterator, frozenset({"iterator"})

    def __init__(self, flow: Any, cells: Iterator[Cell], alignment: Alignment | None = None) -> None:
        self.flow = flow
        self.cells = cells
        self.alignment = alignment
        self.created = flow.clock
        self.plan_index = flow.plan_index
        self.is_opened = False

    def __iter__(self) -> TrackedIterator:
        return self

    def __next__(self) -> Any:
        return self.flow.observation.advance_iterator(self)


SEQUENCE_TYPES = frozenset({TrackedList, TrackedTuple})
DICT_TYPES = frozenset({TrackedDict, TrackedOrderedDict, TrackedCounter, TrackedDefaultDict})
SET_TYPES = frozenset({TrackedSet, TrackedFrozenSet})
VIEW_TYPES = frozenset({KeysView, ValuesView, ItemsView})
CONTAINER_TYPES = SEQUENCE_TYPES | DICT_TYPES | SET_TYPES | {TrackedRecord}
TRACKED_TYPES: frozenset[Any] = CONTAINER_TYPES | {TrackedIterator}
NESTING_TYPES = CONTAINER_TYPES | VIEW_TYPES | {tuple}
"""The types whose deep label depends on more than their reference. A host tuple has no labels of its own."""

for _class in TRACKED_TYPES - {TrackedRecord}:
    _class.__name__ = _class.__qualname__ = _class.kind.__name__  # for the host's error messages


def build_list(clock: int, items: Any, labels: Labels | None = None) -> TrackedList:
    result = TrackedList(items)
    result.created, result.labels = clock, labels
    return result


def build_lists(clock: int, lists: list[Any]) -> list[TrackedList]:
    """Return `build_list` of each of `lists`."""
    results = list(map(TrackedList, lists))
    for result in results:
        result.created, result.labels = clock, None
    return results


def build_dict(clock: int, entries: Any = (), labels: Labels | None = None) -> TrackedDict:
    result = TrackedDict(entries)
    result.created, result.labels, result.trusted = clock, labels, _NO_KEYS
    return result


def pack_values(clock: int, values: Sequence[Value], kind: type = tuple) -> Any:
    """Return a list or a tuple of `values` in which each keeps its own taint."""
    items, taints, is_labelled = [], [], False
    for raw, taint in values:
        items.append(raw)
        taints.append((taint, CLEAN))
        if taint is not CLEAN:
            is_labelled = True
    labels = Labels(taints, clock, CLEAN, True) if is_labelled else None
    if kind is list:
        return build_list(clock, items, labels)
    result = TrackedTuple(items)
    if labels:
        result.labels = labels
    return result


class LabelledKeyword(str):
    """The name of a keyword argument that came from a labelled key, through `**`."""

    taint: Taint


def unwrap_keyword(name: Any) -> Value:
    return (str(name), name.taint) if type(name) is LabelledKeyword else (name, CLEAN)


def pack_keywords(clock: int, values: dict[Any, Value]) -> TrackedDict:
    """Return a dict in which each of `values` keeps its own taint. A key is a constant or a keyword."""
    entries, taints, order = {}, {}, CLEAN
    for key, (raw, taint) in values.items():
        if type(key) is LabelledKeyword:
            taints[str(key)], order = (taint, key.taint, key.taint), combine(order, key.taint)
            key = str(key)
        elif taint is not CLEAN:
            taints[key] = taint, CLEAN, CLEAN
        entries[key] = raw
    return build_dict(clock, entries, Labels(taints, clock, order, True) if taints else None)
