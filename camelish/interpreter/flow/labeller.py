"""Gives a tool's result the labels that its tool declares, at any depth and in any container."""

from functools import lru_cache, reduce
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from camelish.capabilities.declarations import UNLABELLED, Declaration, UniformParts
from camelish.capabilities.labels import NOBODY, PUBLIC, Origin, TrustedOrigin
from camelish.capabilities.taints import (
    CLEAN,
    MAX_ORIGINS,
    Taint,
    as_condition,
    as_field,
    as_picking,
    build_record_taint,
    build_taint,
    combine,
    steer,
)
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import (
    CONTAINER_TYPES,
    DICT_TYPES,
    SEQUENCE_TYPES,
    SET_TYPES,
    Labels,
    TrackedDict,
    TrackedRecord,
    TrackedTuple,
)

Path = tuple[str | int, ...]
_NO_DECLARATION = Declaration()
_NO_PARTS: dict[Any, Declaration] = {}
_ROW_TYPES = frozenset({TrackedRecord, TrackedDict})
_get_authors = attrgetter("authors")
_get_steerers = attrgetter("steerers")


class _Owner(NamedTuple):
    """The nearest record around a part of the result. The part has its label unless it has one of its own."""

    declaration: Declaration
    taint: Taint


@lru_cache(maxsize=1024)
def _get_sources(tool: str) -> frozenset[str]:
    return frozenset({tool})


def _is_indivisible(declaration: Declaration) -> bool:
    """Whether a record's parts cannot be picked from: it is public, or trusted, or has one named author.

    Otherwise the items of a collection in it, such as a page of documents, are records of their own.
    """
    label = declaration.label or UNLABELLED
    if label.readers is PUBLIC or (declaration.trusted is True and not label.authors):
        return True
    return declaration.is_computed and len(label.authors) == 1


def _is_page(record: Any, declaration: Declaration, path: Path) -> bool:
    """Whether `record` is a whole result whose parts all have its label, so that it selects none of them."""
    is_uniform = not (declaration.is_computed or declaration.parts or declaration.alternative)
    return is_uniform and not path and type(record) is TrackedRecord and not _is_indivisible(declaration)


def _are_rows_whole(rows: Any, parts: UniformParts) -> bool:
    """Whether no row of an untrusted result needs labels for its fields."""
    if parts.template.is_computed and set(map(len, map(_get_authors, parts.labels))) == {1}:
        return True
    if all(label.readers is PUBLIC for label in parts.labels):
        return True
    fields = chain.from_iterable(map(dict.values, map(_get_fields, rows)))
    return CONTAINER_TYPES.isdisjoint(map(type, fields))


def _combine_records(taints: list[Taint]) -> Taint:
    """Return the `combine` of the taints of untrusted records of one result, which have no steerers."""
    order = reduce(combine, taints[: MAX_ORIGINS + 1])
    for taint in taints[MAX_ORIGINS + 1 :]:  # `order` lists no more origins, so only its readers can change
        if order.readers is NOBODY:
            break
        if taint.readers is not None and (order.readers is None or not order.readers <= taint.readers):
            order = combine(order, taint)
    return order


def _has_records(declaration: Declaration | None) -> bool:
    """Whether a part is a labelled record, or contains one, or is a collection that could."""
    return declaration is not None and bool(declaration.label or declaration.parts or declaration.absent)


class Labeller:
    """Labels the result of one call. It attaches labels to containers that `adopt_value` has just built."""

    def __init__(self, flow: Flow, tool: str, call_index: int) -> None:
        self.flow = flow
        self.tool = tool
        self.call_index = call_index
        self.sources = _get_sources(tool)
        self.everything = CLEAN
        """All the labels in the result, as a condition."""

    def label_result(self, result: Any, declaration: Declaration) -> Taint:
        """Label the inside of `result`, and return the taint of the reference to it."""
        if declaration.label:
            taint, whole = self.label_record(result, declaration, ())
        else:  # a list, or a wrapper around labelled records, which has no label of its own
            unlabelled = Declaration(UNLABELLED, declaration.trusted)
            owner = _Owner(unlabelled, self.build_record_taint(unlabelled, ()))
            taint, whole = self.label_part(result, declaration, owner, ()), owner.taint
        self.everything = combine(self.everything, taint if type(result) in SEQUENCE_TYPES else whole)
        return taint

    def build_record_taint(self, declaration: Declaration, path: Path, is_present: bool = True) -> Taint:
        label = declaration.label or UNLABELLED
        item = next((part for part in path if type(part) is int), None) if len(path) != 1 else path[0]
        is_untrusted = bool(label.authors) or declaration.trusted is not True
        origin = (Origin if is_untrusted else TrustedOrigin)(
            self.tool, self.call_index, item if type(item) is int else None, label.authors, path
        )
        if is_untrusted and is_present and not label.steerers and not self.flow.is_exact:
            return build_record_taint(origin, label.readers, self.sources)
        authors = (origin,) if is_untrusted else ()
        steerers = (
            (Origin(self.tool, self.call_index, origin.item, label.steerers, path),) if label.steerers else ()
        )
        is_private = is_present and not label.public
        return build_taint(
            authors=authors if is_present else (),
            steerers=steerers if is_present else authors + steerers,
            readers=None if label.public else label.readers or NOBODY,
            sources=self.sources,
            private=is_private,
            claimed=bool(steerers),  # a value that was stored with steerers could have been either
            picked=bool(steerers) and is_private,
            provenance=((origin, steerers) if is_present else (None, origin)) if self.flow.is_exact else None,
        )

    def label_record(self, record: Any, declaration: Declaration, path: Path) -> tuple[Taint, Taint]:
        """Return the taint of the reference to `record`, and the record's own taint."""
        taint = self.build_record_taint(declaration, path)
        if type(record) not in CONTAINER_TYPES:
            reference = taint
        elif declaration.parts or declaration.absent or self.needs_field_labels(record, declaration, path):
            self.label_container(record, declaration, _Owner(declaration, taint), path)
            is_independent = declaration.has_independent_fields or _is_page(record, declaration, path)
            reference = CLEAN if is_independent else as_condition(taint)
        else:
            reference = taint
            if type(declaration.trusted) is frozenset and not isinstance(record, (list, tuple)):
                record.trusted = declaration.trusted
        if declaration.alternative:
            reference = self.steer_by_absence(reference, declaration.alternative, path)
        return reference, taint

    def needs_field_labels(self, record: Any, declaration: Declaration, path: Path) -> bool:
        if type(record) is TrackedTuple and record.names and type(declaration.trusted) is frozenset:
            return True
        if _is_indivisible(declaration):
            return False
        is_row = type(record) is TrackedRecord or (type(record) in DICT_TYPES and len(path) > 0)
        return not is_row or not CONTAINER_TYPES.isdisjoint(map(type, _get_fields(record).values()))

    def label_part(self, part: Any, declaration: Declaration, owner: _Owner, path: Path) -> Taint:
        """Label a part that is no record of its own, and return the taint of the reference to it."""
        reference, has_records = owner.taint, _has_records(declaration)
        if type(part) in CONTAINER_TYPES and (has_records or not _is_indivisible(owner.declaration)):
            self.label_container(part, declaration, owner, path)
            # The keys of a dict are the owner's data, and they decide which records a look-up finds.
            has_data_keys = has_records and type(part) in DICT_TYPES and not declaration.has_fixed_keys
            reference = as_condition(owner.taint) if has_data_keys else CLEAN
        return self.steer_by_absence(reference, declaration.alternative, path)

    def steer_by_absence(self, taint: Taint, absent: Declaration | None, path: Path) -> Taint:
        if absent is None:
            return taint
        absence = self.build_record_taint(absent, path, is_present=False)
        self.everything = combine(self.everything, absence)
        return steer(taint, absence)

    def label_container(self, container: Any, declaration: Declaration, owner: _Owner, path: Path) -> None:
        is_list = type(container) in SEQUENCE_TYPES and not getattr(container, "names", ())
        labels = container.labels = Labels([] if type(container) in SEQUENCE_TYPES else {}, self.flow.clock)
        labels.absence = self.steer_by_absence(CLEAN, declaration.absent, path)
        if not (is_list and declaration.absent):
            labels.order = owner.taint
        if type(container) is not TrackedRecord and not container:  # what replaces its items reveals that
            labels.order = combine(labels.order, labels.absence)
        if is_list:
            self.label_items(container, labels, declaration, owner, path)
        elif type(container) in SET_TYPES:
            labels.base = owner.taint if _is_indivisible(owner.declaration) else as_picking(owner.taint)
            labels.order = labels.base if container else combine(labels.base, labels.absence)
        else:
            self.label_fields(container, labels, declaration, owner, path)
        self.everything = combine(self.everything, labels.order)

    def label_items(
        self, items: Any, labels: Labels, declaration: Declaration, owner: _Owner, path: Path
    ) -> None:
        parts, order, can_pick = declaration.parts or _NO_PARTS, labels.order, False
        if type(parts) is UniformParts and not self.flow.is_exact and self.label_rows(items, labels, parts):
            return
        for index, item in enumerate(items):
            taint, presence = self.label_element(item, parts.get(index), owner, (*path, index))
            labels.items.append((taint, presence))
            order = combine(order, presence)
            can_pick = can_pick or (presence.private and bool(presence.influence))
        labels.order = as_picking(order) if can_pick else order

    def label_rows(self, rows: Any, labels: Labels, parts: UniformParts) -> bool:
        """Do what `label_items` would for a result whose rows each need only one taint, or return False."""
        template = parts.template
        if not rows or not _ROW_TYPES.issuperset(map(type, rows)) or any(map(_get_steerers, parts.labels)):
            return False
        if template.trusted is True and not all(map(_get_authors, parts.labels)):
            if template.is_computed:
                return False
            # The rows are trusted and have one label, so no origin distinguishes their taints.
            labels.order = taint = self.build_record_taint(parts[0], (0,))
            labels.items = [(taint, taint)] * len(rows)
            return True
        if not _are_rows_whole(rows, parts):
            return False
        tool, call_index, sources = self.tool, self.call_index, self.sources
        taints = [
            build_record_taint(Origin(tool, call_index, index, label.authors, index), label.readers, sources)
            for index, label in enumerate(parts.labels)
        ]
        labels.items = list(zip(taints, taints, strict=True))
        order = _combine_records(taints)
        labels.order = order if order.readers is None else as_picking(order)
        if type(trusted := template.trusted) is frozenset:
            for row in rows:
                row.trusted = trusted
        return True

    def label_element(
        self, item: Any, part: Declaration | None, owner: _Owner, path: Path
    ) -> tuple[Taint, Taint]:
        """Label an item of a collection, and return its taint and its presence."""
        if part and part.label:
            return self.label_record(item, part, path)
        part = part or _NO_DECLARATION
        if _is_indivisible(owner.declaration):
            return self.label_part(item, part, owner, path), owner.taint
        return self.label_record(item, part._replace(label=owner.declaration.label), path)

    def label_fields(
        self, record: Any, labels: Labels, declaration: Declaration, owner: _Owner, path: Path
    ) -> None:
        parts, is_dict = declaration.parts or _NO_PARTS, type(record) in DICT_TYPES
        is_outermost = declaration is owner.declaration or not path
        trusted = owner.declaration.trusted if is_outermost else False
        # To iterate over a dict, or to look up a labelled key in it, is to treat its values as separate
        # records.
        shared_presence = owner.taint if _is_indivisible(owner.declaration) else as_picking(owner.taint)
        if is_dict:
            labels.order = combine(labels.order, shared_presence)
        for position, (name, field) in enumerate(_get_fields(record).items()):
            part, field_path = (
                parts.get(position if is_dict else name),
                (*path, position if is_dict else name),
            )
            presence = shared_presence
            is_trusted = (type(trusted) is frozenset and name in trusted) or (part and part.is_trusted_field)
            if is_trusted and not _has_records(part):
                taint = self.steer_by_absence(as_field(owner.taint), part and part.alternative, field_path)
            elif (
                (part and part.label)
                or type(field) is TrackedRecord
                or (is_dict and type(field) in DICT_TYPES)
            ):
                taint, presence = self.label_element(field, part, owner, field_path)
                labels.order = combine(labels.order, presence)
            else:
                taint = self.label_part(field, part or _NO_DECLARATION, owner, field_path)
            if type(record) is TrackedTuple:
                labels.items.append((taint, CLEAN))
            else:
                labels.items[name] = taint, _get_key_taint(part, owner) if is_dict else CLEAN, presence


def _get_key_taint(entry: Declaration | None, owner: _Owner) -> Taint:
    return as_field(owner.taint) if entry and entry.has_trusted_key else owner.taint


def _get_fields(record: Any) -> dict[Any, Any]:
    if type(record) is TrackedTuple:
        return dict(zip(record.names, record, strict=True))
    return record.fields if type(record) is TrackedRecord else record
