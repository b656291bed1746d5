"""Taints, the labels of values at run time, and the functions that combine them.

| Function | Gives the taint of |
|---|---|
| `join` | two values side by side, each unchanged |
| `concatenate` | a value that contains both inputs in full |
| `mix` | a value computed from both inputs in any way |
| `steer` | a value that another one selected |
| `look_up` | an item that a key or an index selected |
| `combine` | two conditions together |

Each takes constant time, because a taint lists at most `MAX_ORIGINS` records and otherwise has only `MANY`.
Each returns an operand if the other adds nothing to it. No decision reads `Taint.provenance`.
"""

from collections.abc import Iterable
from functools import lru_cache

from camelish.capabilities.labels import MANY, NOBODY, PUBLIC, Label, Origin, Origins, Readers
from camelish.capabilities.provenance import Provenance, link_provenance

MAX_ORIGINS = 8
_MANY: Origins = (MANY,)

# Properties of the content. They are dropped when the value only steers another.
_PRIVATE = 1  # the content is private, not only the conditions that led to it
_CLAIMED = 2  # the content is a trusted field of an untrusted record
_CONTENT_FLAGS = _PRIVATE | _CLAIMED
# Properties of any dependency.
_PICKED = 4  # untrusted text selected among private data
_SECRET = 8  # it depends on a private record that was present
_TRUSTED_SECRET = 16  # such a record is not among its origins
_SECRET_PICKED = _SECRET | _PICKED
_DEPENDENCY_FLAGS = _PICKED | _SECRET | _TRUSTED_SECRET


class Taint:
    """The immutable label of a value."""

    __slots__ = (
        "authors",
        "flags",
        "influence",
        "is_computed",
        "is_maximal",
        "is_saturated",
        "provenance",
        "readers",
        "record",
        "sources",
    )

    def __init__(
        self,
        authors: Origins,
        influence: Origins,
        readers: Readers,
        sources: frozenset[str],
        flags: int,
        provenance: Provenance | None = None,
        is_computed: bool = False,
        record: Taint | None = None,
    ) -> None:
        self.authors = authors
        """The untrusted records that could have written the content."""
        self.influence = influence
        """The authors, and the untrusted records that steered the value."""
        self.readers = readers
        """Who may read the content and everything that steered it."""
        self.sources = sources
        """The tools whose results reached the value."""
        self.flags = flags
        self.provenance = provenance
        self.is_computed = is_computed
        """A cache: if true, `mix(self)` is `self`."""
        self.is_saturated = is_saturated = influence is _MANY and readers is NOBODY and provenance is None
        """A cache: if true, no other taint can widen its influence or narrow its readers."""
        self.is_maximal = is_saturated and flags & _SECRET_PICKED == _SECRET_PICKED
        """A cache: if true, no condition can add anything to it but sources."""
        self.record = record
        """What any computation starts from: a trusted field's record, or a picked option's earlier taint."""

    @property
    def private(self) -> bool:
        """Whether the content itself is private, rather than only the conditions that led to it."""
        return self.flags & _PRIVATE != 0

    @property
    def is_secret(self) -> bool:
        """Whether the value depends on a private record that was present."""
        return self.flags & _SECRET != 0

    @property
    def has_trusted_secret(self) -> bool:
        """Whether the value depends on a private record that no stranger wrote."""
        return self.flags & _TRUSTED_SECRET != 0

    @property
    def claimed(self) -> bool:
        """Whether the content includes a trusted field of an untrusted record, such as a mail's sender."""
        return self.flags & _CLAIMED != 0

    @property
    def picked(self) -> bool:
        """Whether untrusted text selected among private data that the value depends on."""
        return self.flags & _PICKED != 0 and self.flags & _SECRET != 0

    @property
    def steerers(self) -> Origins:
        """The untrusted records that affected the value without writing it."""
        return tuple(origin for origin in self.influence if origin not in self.authors)

    def label(self) -> Label:
        """Return the taint as a `Label` that a tool can store. An unnamed author gets its tool's name."""
        authors, steerers = (
            [name for origin in origins for name in origin.names or (origin.tool,)]
            for origins in (self.authors, self.steerers)
        )
        return Label(authors, PUBLIC if self.readers is None else self.readers, steerers)

    def __repr__(self) -> str:
        flags = [name for name in ("private", "claimed", "picked") if getattr(self, name)]
        return f"Taint({self.label()}, sources={sorted(self.sources)}, flags={flags})"


CLEAN = Taint((), (), None, frozenset(), 0, is_computed=True)
"""The taint of the plan's own constants."""


def build_taint(
    *,
    authors: Origins = (),
    steerers: Origins = (),
    readers: Readers = None,
    sources: Iterable[str] = (),
    private: bool = False,
    claimed: bool = False,
    picked: bool = False,
    provenance: Provenance | None = None,
) -> Taint:
    """Build a taint from its parts. `readers` of None means anyone.

    If `readers` is restricted and `private` is false, the taint is that of a record's absence.
    """
    flags = 0
    if private:
        flags |= _PRIVATE | _SECRET if authors else _PRIVATE | _SECRET | _TRUSTED_SECRET
    if claimed:
        flags |= _CLAIMED
    if picked:
        flags |= _PICKED | _SECRET
    return Taint(authors, _unite_origins(authors, steerers), readers, frozenset(sources), flags, provenance)


def build_record_taint(origin: Origin, readers: frozenset[str], sources: frozenset[str]) -> Taint:
    """Build the taint of an untrusted record that has no steerers. `readers` is as in a `Label`."""
    origins = (origin,)
    if readers is PUBLIC:
        return Taint(origins, origins, None, sources, 0, None, True)
    return Taint(origins, origins, readers, sources, _PRIVATE | _SECRET, None, True)


def join(first: Taint, second: Taint) -> Taint:
    """Return the taint of two values side by side, each unchanged."""
    if second is CLEAN or first is second:
        return first
    if first is CLEAN:
        return second
    authors, flags = first.authors, first.flags | second.flags
    if second.authors and second.authors is not authors and authors is not _MANY:
        authors = _unite_origins(authors, second.authors)
    elif flags == first.flags and second.sources <= first.sources and first.is_saturated:
        return first
    return _merge_taints(first, second, authors, None, flags)


def concatenate(first: Taint, second: Taint = CLEAN) -> Taint:
    """Return the taint of a value that contains both inputs in full. Their steerers become its authors."""
    return mix(first, second, False)


def mix(first: Taint, second: Taint = CLEAN, can_select: bool = True) -> Taint:
    """Return the taint of a value computed from both inputs. Their steerers become its authors.

    A computation that `can_select` could let an untrusted record select part of another record's private
    data, so such a result is picked.
    """
    first, second = first.record or first, second.record or second
    if first is CLEAN or (second.is_saturated and second.is_computed):
        first, second = second, first
    if first.is_computed and (
        second is CLEAN or second is first or (first.is_maximal and second.sources <= first.sources)
    ):
        return first
    flags = (first.flags | second.flags) & ~_CLAIMED
    if first.readers is not None or second.readers is not None:
        flags |= _PRIVATE
    authors = first.influence
    if second.influence is not authors and second.influence:
        authors = _unite_origins(authors, second.influence)
    could_pick = flags & _SECRET_PICKED == _SECRET and authors and not _is_single_record(authors, flags)
    result = _merge_taints(
        first, second, authors, authors, flags | _PICKED if can_select and could_pick else flags
    )
    if can_select or not could_pick:
        result.is_computed = True
    return result


def steer(value: Taint, condition: Taint) -> Taint:
    """Return the taint of a value that `condition` selected. Its authors do not change."""
    if condition is CLEAN or condition is value or (value.is_maximal and condition.sources <= value.sources):
        return value
    if value is CLEAN and not condition.provenance:
        flags = condition.flags & _DEPENDENCY_FLAGS
        return Taint((), condition.influence, condition.readers, condition.sources, flags)
    flags = value.flags | condition.flags & _DEPENDENCY_FLAGS
    if (
        not flags & _PICKED
        and value.flags & _SECRET
        and condition.influence
        and _is_picked_by(value, condition)
    ):
        flags |= _PICKED
    elif flags == value.flags and condition.sources <= value.sources and _covers_principals(value, condition):
        return value
    return _merge_taints(value, condition, value.authors, None, flags, True)


def look_up(item: Taint, key: Taint) -> Taint:
    """As `steer`, for an item found by `key`. An untrusted table decides what a private key discloses."""
    result = steer(item, key)
    if (
        item.influence
        and key.flags & _SECRET
        and not result.flags & _PICKED
        and not _is_single_record(result.influence, result.flags)
    ):
        return as_picking(result)
    return result


def combine(first: Taint, second: Taint) -> Taint:
    """Return a condition that covers both. Use the result only to steer: its authors mean nothing."""
    if second is CLEAN or first is second or (first.is_maximal and second.sources <= first.sources):
        return first
    if first is CLEAN or (second.is_maximal and first.sources <= second.sources):
        return second
    if second.is_saturated or (second.flags & _PICKED and first.sources < second.sources):
        first, second = second, first  # only `first` is tested for covering the other
    flags = first.flags | second.flags & _DEPENDENCY_FLAGS
    if flags == first.flags and second.sources <= first.sources and _covers_principals(first, second):
        return first
    return _merge_taints(first, second, first.authors, None, flags, True)


def read_through(item: Taint, reference: Taint) -> Taint:
    """Return the taint of an item that is read through a reference to its container.

    The reference's authors wrote everything in the container, and its steerers selected the container.
    """
    if reference is CLEAN:
        return item
    if item is CLEAN or item is reference:
        return reference
    if not (reference.authors or reference.flags & _CONTENT_FLAGS):
        if reference.is_maximal:
            return steer(item, reference)
        if _covers_principals(item, reference) and steer(item, reference) is item:
            return item
    taint = steer(join(item, reference), reference)
    # An item with no content of its own has the reference's, among which its own steerers selected.
    return taint if item.authors or item.flags & _PRIVATE else steer(taint, item)


def as_field(record: Taint) -> Taint:
    """Return the taint of a trusted field of a record: the record's authors only steer it."""
    if not record.authors:
        return record
    flags = record.flags | _CLAIMED
    return Taint(
        (), record.influence, record.readers, record.sources, flags, record.provenance, False, record
    )


def as_condition(taint: Taint) -> Taint:
    """Return the taint of a constant that `taint` selected."""
    return steer(CLEAN, taint)


def as_cause(taint: Taint) -> Taint:
    """As `as_condition`, but private if `taint` is, because a tool could return its arguments."""
    cause = as_condition(taint)
    return _add_flags(cause, _PRIVATE) if taint.private else cause


def as_picking(taint: Taint) -> Taint:
    """Return `taint` as a selection among records: any private data that it steers is picked."""
    return _add_flags(taint, _PICKED)


def add_reader(taint: Taint, reader: str) -> Taint:
    """Return `taint` with one more reader, who the caller knows can learn nothing from the value."""
    if taint.readers is None:
        return taint
    readers = taint.readers | {reader}
    return Taint(taint.authors, taint.influence, readers, taint.sources, taint.flags, taint.provenance)


def _is_picked_by(value: Taint, condition: Taint) -> bool:
    """Whether the untrusted `condition` could select among the private data behind `value`."""
    if value.flags & _PRIVATE:
        return value.influence != condition.influence or not _is_single_record(value.influence, value.flags)
    # The private data only steered the value, so it takes a record that had no part in that.
    return (
        value.influence is _MANY
        or _unite_origins(value.influence, condition.influence) is not value.influence
    )


def _is_single_record(influence: Origins, flags: int) -> bool:
    """Whether all the untrusted and private data behind a taint with these parts is one record."""
    return not flags & _TRUSTED_SECRET and influence is not _MANY and len(influence) == 1


def _covers_principals(taint: Taint, other: Taint) -> bool:
    """Whether it is evident that `other` adds no origin to `taint` and removes no reader from it."""
    return taint.is_saturated or (
        (other.influence is taint.influence or not other.influence)
        and (other.readers is taint.readers or taint.readers is NOBODY)
        and not other.provenance
    )


def _add_flags(taint: Taint, flags: int) -> Taint:
    if taint.flags & flags == flags:
        return taint
    flags |= taint.flags
    return Taint(taint.authors, taint.influence, taint.readers, taint.sources, flags, taint.provenance)


def _unite_origins(first: Origins, second: Origins) -> Origins:
    if first is second or not second or first is _MANY:
        return first
    if not first or second is _MANY:
        return second
    for origin in second:
        if origin not in first:
            first += (origin,)
    return first if len(first) <= MAX_ORIGINS else _MANY


@lru_cache(maxsize=1024)
def _unite_sources(first: frozenset[str], second: frozenset[str]) -> frozenset[str]:
    """Return the union. It is cached so that the taints of a join of two tables share one set."""
    return second if first < second else first | second


def _merge_taints(
    first: Taint,
    second: Taint,
    authors: Origins,
    influence: Origins | None,
    flags: int,
    is_condition: bool = False,
) -> Taint:
    """Add the influence, readers and sources of `second` to `first`.

    `influence` is their union, if the caller has it. `is_condition` says that `second` is not content.
    """
    readers, sources = first.readers, first.sources
    if influence is None:
        influence = first.influence
        if second.influence is not influence and second.influence and influence is not _MANY:
            influence = _unite_origins(influence, second.influence) if influence else second.influence
    if second.readers is not readers and readers is not NOBODY and second.readers is not None:
        if readers is None:
            readers = second.readers
        elif not readers <= second.readers:
            readers = second.readers if second.readers <= readers else readers & second.readers or NOBODY
    if second.sources is not sources and not second.sources <= sources:
        sources = _unite_sources(sources, second.sources)
    if first.provenance or second.provenance:
        provenance = link_provenance(first.provenance, second.provenance, is_condition)
        return Taint(authors, influence, readers, sources, flags, provenance)
    if (
        influence is first.influence
        and readers is first.readers
        and flags == first.flags
        and authors is first.authors
        and sources is first.sources
        and first is not CLEAN
    ):
        return first
    return Taint(authors, influence, readers, sources, flags)
