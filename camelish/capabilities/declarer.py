"""Evaluates a tool's `label` and `trusted` options on one result, at any depth and in any container."""

from collections import deque
from collections.abc import Iterable, Mapping, MappingView, Set
from itertools import repeat
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin

from typing_extensions import is_typeddict

from camelish.capabilities.declarations import UNLABELLED, UNLABELLED_RESULT, Declaration, Key, UniformParts
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.field_trust import apply_trusted_paths, parse_trusted_paths
from camelish.capabilities.hints import get_field_types, has_fields, list_reachable_types, list_union_members
from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.records import get_record_fields
from camelish.capabilities.tools import Tool, normalize_trust

_MAX_DEPTH = 200  # above the interpreter's default limit on nesting
_SEQUENCES = (list, tuple, deque, MappingView)
_UNTYPED = (Any, object, list, tuple, set, frozenset, dict, Mapping)
_ATOMS = frozenset({str, int, float, bool, bytes})


class LabelFunctionError(CamelishError):
    """A tool's `label` or `trusted` function raised, or `label` did not return a `Label`."""


def declare_labels(tool: Tool, result: Any) -> Declaration:
    """Return the declarations for `result`, or raise `LabelFunctionError`."""
    if result is None and tool.label is None and tool.trusted is False:  # as most effects return
        return UNLABELLED_RESULT
    try:
        declaration = _Declarer(tool).declare_result(result)
        if callable(tool.trusted) or parse_trusted_paths(tool.trusted):
            declaration = apply_trusted_paths(result, declaration)
        return _declare_counters(declaration, tool.counter_fields) if tool.counter_fields else declaration
    except RecursionError:
        return UNLABELLED_RESULT  # the interpreter refuses a result this deep
    except Exception as error:
        message = f"tool `{tool.name}`: its `label` or `trusted` function failed with {type(error).__name__}"
        raise LabelFunctionError(message, "`label` must return a Label for each record") from None


def _declare_counters(record: Declaration, names: Iterable[str]) -> Declaration:
    """Declare the fields `names` as public, and as steered by anyone who can add a record."""
    parts = dict(record.parts or {})
    for name in names:
        parts[name] = Declaration(Label(readers=PUBLIC, steerers="(earlier records)"), trusted=True)
    return record._replace(parts=parts, has_independent_fields=True)


class _Declarer:
    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.labellers = tool.label if isinstance(tool.label, dict) else {}
        self._admitted_kinds: dict[int, tuple[Any, list[type]]] = {}
        self._field_types: dict[type, dict[str, Any]] = {}

    def declare_result(self, result: Any) -> Declaration:
        tool = self.tool
        is_list = isinstance(result, _SEQUENCES) and not (isinstance(result, deque) or _is_record(result))
        if self.labellers:
            declared = self.declare_part(result, tool.returns, 0, None, is_list=is_list) or Declaration()
            if declared.label is None and not is_list:
                return declared._replace(trusted=self.get_trust(result))
            return declared
        labeller: Any = tool.label or UNLABELLED
        if not is_list:
            declared = self.declare_record(labeller, result)
            if callable(labeller) and type(result) in _ATOMS and self.can_return_record():
                return declared._replace(alternative=self.declare_absence([labeller], None))
            return declared
        parts = self.declare_items(labeller, result)
        absent = self.declare_absence([labeller], parts[0].label if tool.same_readers and parts else None)
        return Declaration(None, False, parts, absent)

    def declare_items(self, labeller: Any, items: Any) -> Mapping[Key, Declaration]:
        trusted = self.tool.trusted
        if callable(trusted) or (callable(labeller) and NoneType in map(type, items)):
            return {index: self.declare_record(labeller, item) for index, item in enumerate(items)}
        if not callable(labeller):
            return UniformParts(Declaration(None, trusted), [labeller] * len(items))
        labels = list(map(labeller, items))
        if not all(map(isinstance, labels, repeat(Label))):
            raise TypeError("`label` must return a Label")
        return UniformParts(Declaration(None, trusted, is_computed=True), labels)

    def can_return_record(self) -> bool:
        return any(map(has_fields, list_reachable_types(self.tool.returns, self.tool.local_types)))

    def get_trust(self, record: Any) -> bool | frozenset[str]:
        trusted = self.tool.trusted
        if not callable(trusted):
            return trusted
        return record is not None and normalize_trust(trusted(record))

    def declare_record(self, labeller: Any, record: Any) -> Declaration:
        if isinstance(labeller, Label):
            return Declaration(labeller, self.get_trust(record))
        if record is None:  # `labeller` could have named any author and any readers
            return Declaration(UNLABELLED, is_computed=True)
        label = labeller(record)
        if not isinstance(label, Label):
            raise TypeError("`label` must return a Label")
        return Declaration(label, self.get_trust(record), None, None, True)

    def declare_absence(self, labellers: Iterable[Any], sibling: Label | None) -> Declaration:
        """Return the worst declaration that `labellers` could give. `sibling` labels a present record."""
        labels, trusted = [], False if callable(self.tool.trusted) else self.tool.trusted
        for labeller in labellers:
            if callable(labeller):  # it could name any author and any readers
                labels.append(Label(readers=sibling.readers) if sibling else UNLABELLED)
                trusted = False
            else:
                labels.append(labeller)
        return Declaration(_merge_labels(labels), trusted)

    def declare_part(
        self,
        value: Any,
        annotation: Any,
        depth: int,
        enclosing: Label | None,
        is_list: bool = False,
        is_item: bool = False,
    ) -> Declaration | None:
        """Return the declarations at or inside `value`, or None if it has none and could have none.

        `is_list` says that `value` is the tool's whole result and a list, `is_item` that it is in a sequence.
        """
        if depth > _MAX_DEPTH:
            raise RecursionError
        kind = next((kind for kind in type(value).__mro__ if kind in self.labellers), None)
        own = Declaration() if kind is None or is_list else self.declare_record(self.labellers[kind], value)
        if type(value) not in _ATOMS:
            own = self.declare_contents(value, own, annotation, depth, own.label or enclosing, is_list)
        if not (is_item and kind):  # an item's presence needs only its own label
            replaced = _list_replaced_types(value, own, annotation)
            kinds = [other for each in replaced for other in self.list_kinds(each) if other is not kind]
            own = own._replace(alternative=self.find_absence(kinds, enclosing))
        return own if own.label or own.parts or own.absent or own.alternative else None

    def declare_contents(
        self,
        value: Any,
        own: Declaration,
        annotation: Any,
        depth: int,
        enclosing: Label | None,
        is_list: bool,
    ) -> Declaration:
        """Return `own` with the declarations inside `value`, and the absence if `value` is a collection."""
        matching = [member for member in list_union_members(annotation) if _is_instance(value, member)]
        narrowed = matching[0] if len(matching) == 1 else annotation
        fields = get_record_fields(value)
        if fields is not None:
            annotations = self.get_field_types(type(value))
            entries: Any = [(name, item, annotations.get(name, Any)) for name, item in fields.items()]
        elif isinstance(value, (*_SEQUENCES, Set, Mapping)):
            items: Any = value.values() if isinstance(value, Mapping) else value
            entries = [(index, item, _get_item_type(narrowed)) for index, item in enumerate(items)]
        else:
            return own
        parts, is_sequence = {}, fields is None and not isinstance(value, Mapping)
        for key, item, item_type in entries:
            part = self.declare_part(item, item_type, depth + 1, enclosing, is_item=is_sequence)
            if is_list and not (part and part.label):  # each item of the result is a record of its own
                part = (part or Declaration())._replace(label=UNLABELLED, trusted=self.get_trust(item))
            if part:
                parts[key] = part
        if isinstance(value, Set | Mapping):
            own, parts = self.declare_keys(value, own, parts, depth, enclosing)
        absent = None
        if fields is None and (own.label is None or entries):
            sibling = enclosing or next((part.label for part in parts.values()), None)
            absent = self.find_absence(self.list_kinds(annotation), sibling)
        if is_list and absent is None:
            absent = Declaration(UNLABELLED, self.tool.trusted is True)
        has_fixed_keys = is_typeddict(get_origin(narrowed) or narrowed)
        return own._replace(parts=parts or None, absent=absent, has_fixed_keys=has_fixed_keys)

    def declare_keys(
        self, value: Any, own: Declaration, parts: dict[Key, Declaration], depth: int, enclosing: Label | None
    ) -> tuple[Declaration, dict[Key, Declaration]]:
        """Give a set or a mapping the labels of all the records in its keys, which have no stable order."""
        keys = [self.declare_part(key, type(key), depth + 1, enclosing) for key in value]
        labels = [label for key in keys if key for label in _list_labels(key)]
        if labels:
            own = Declaration(_merge_labels([*labels, *filter(None, [own.label])]))
        return own, {} if isinstance(value, Set) else parts

    def get_field_types(self, kind: type) -> dict[str, Any]:
        if kind not in self._field_types:
            self._field_types[kind] = get_field_types(kind, self.tool.local_types) if has_fields(kind) else {}
        return self._field_types[kind]

    def find_absence(self, kinds: list[type], sibling: Label | None) -> Declaration | None:
        """Return the worst declaration of a record of one of `kinds`, or None if `kinds` is empty."""
        if not kinds:
            return None
        labellers = [self.labellers[kind] for kind in kinds]
        return self.declare_absence(labellers, sibling if self.tool.same_readers else None)

    def list_kinds(self, annotation: Any) -> list[type]:
        """Return the labelled record types that `annotation` admits."""
        if id(annotation) not in self._admitted_kinds:
            kinds = [kind for kind in self.labellers if self.admits_kind(annotation, kind)]
            self._admitted_kinds[id(annotation)] = annotation, kinds  # the reference keeps the id unique
        return self._admitted_kinds[id(annotation)][1]

    def admits_kind(self, annotation: Any, kind: type) -> bool:
        """Whether a value of the type `annotation` could be or contain an instance of `kind`."""
        if any(annotation is untyped for untyped in _UNTYPED):
            return True
        for part in list_reachable_types(annotation, self.tool.local_types):
            if part is Any or isinstance(part, TypeVar):
                return True
            if isinstance(part, type) and (part in kind.__mro__ or kind in part.__mro__):
                return True
        return False


def _is_record(value: Any) -> bool:
    return get_record_fields(value) is not None


def _is_instance(value: Any, annotation: Any) -> bool:
    """Whether `value` is an instance of the outermost class of `annotation`."""
    kind = get_origin(annotation) or annotation
    try:
        return isinstance(value, dict if is_typeddict(kind) else kind)
    except TypeError:  # `Any`, a literal or a protocol
        return False


def _list_replaced_types(value: Any, declaration: Declaration, annotation: Any) -> list[Any]:
    """Return the parts of `annotation` whose labelled records `value` rules out by being there."""
    is_collection = isinstance(value, (*_SEQUENCES, Set)) and not _is_record(value)
    if not (is_collection or _list_labels(declaration)):
        return [annotation]
    members = list_union_members(annotation)
    return [member for member in members if not _is_instance(value, member)] if len(members) > 1 else []


def _get_item_type(annotation: Any) -> Any:
    """Return the type of the items of `list[T]` or the values of `dict[K, T]`, or else a wider one."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (list, set, frozenset, dict) and arguments:
        return arguments[-1]
    return annotation


def _list_labels(declaration: Declaration) -> list[Label]:
    own = [declaration.label] if declaration.label else []
    return own + [label for part in (declaration.parts or {}).values() for label in _list_labels(part)]


def _merge_labels(labels: list[Label]) -> Label:
    restricted = [label.readers for label in labels if not label.public]
    return Label(
        authors=[name for label in labels for name in label.authors],
        readers=frozenset.intersection(*restricted) if restricted else PUBLIC,
        steerers=[name for label in labels for name in label.steerers],
    )
