"""The attributes and methods of values. A name is looked up in these tables and nowhere else."""

import dataclasses
import enum
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from pydantic import BaseModel

from camelish.capabilities.support.threads import call_constructor
from camelish.interpreter.library import allowed
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.guards import list_field_names
from camelish.interpreter.library.objects import DefaultDict, Method, Opaque, Record, Row, get_kind
from camelish.interpreter.library.operation import Operation, build_pure_operation
from camelish.interpreter.library.runtime import Runtime
from camelish.interpreter.library.sets import BaseSet, ItemsView, KeysView, OrderedSet, ValuesView
from camelish.interpreter.mutations import METHOD_MUTATIONS, RECORD_CHANGE

MISSING: Any = object()
_FORMAT = build_pure_operation("str.format", str.format).function
_JOIN = build_pure_operation("str.join", str.join).function
_FORMAT_MAP = build_pure_operation("str.format_map", str.format_map).function


def _format_text(runtime: Runtime, text: Any, /, *args: Any, **named: Any) -> Any:
    """`str.format`, which copies only the keyword arguments that `text` names."""
    if named and type(text) is str:
        named = {name: named[name] for name in list_field_names(runtime, text) if name in named}
    return _FORMAT(runtime, text, *args, **named)


def _format_mapping(runtime: Runtime, text: Any, mapping: Any, /) -> Any:
    """`str.format_map`, which copies only the entries that `text` names, and stores no default."""
    if isinstance(mapping, dict) and type(text) is str:
        factory = mapping.factory if isinstance(mapping, DefaultDict) else None
        entries = {}
        for name in list_field_names(runtime, text):
            if name in mapping or isinstance(mapping, Counter):
                entries[name] = mapping[name]
            elif factory:
                entries[name] = factory()
        mapping = entries
    return _FORMAT_MAP(runtime, text, mapping)


def _join_text(runtime: Runtime, separator: Any, parts: Any, /) -> Any:
    """`str.join`, which does not copy a list of strings."""
    if not (type(separator) is str and isinstance(parts, list) and {str}.issuperset(map(type, parts))):
        return _JOIN(runtime, separator, parts)
    runtime.charge_steps(len(parts))
    runtime.check_text_length(len(separator) * len(parts) + sum(map(len, parts)))
    return separator.join(parts)


def _copy_record(runtime: Runtime, record: Record, /, *, update: Any = None, deep: Any = False) -> Record:
    if update is not None and not isinstance(update, dict):
        raise TypeError("model_copy() takes its update as a dict")
    if update and update.keys() - record.fields.keys():
        raise ValueError("model_copy() can only update the record's own fields")
    fields = export_value(runtime, record.fields) if deep else record.fields
    return Record(record.kind, fields | (update or {}))


def _call_on_receiver(name: str) -> Callable[..., Any]:
    return lambda receiver, /, *args, **named: getattr(receiver, name)(*args, **named)


def _list_container_methods(kind: type, names: str) -> dict[str, Operation]:
    return {
        name: Operation(
            f"{kind.__name__}.{name}",
            _call_on_receiver(name),
            takes_callbacks=name == "sort",
            mutations=METHOD_MUTATIONS.get(name, ()),
        )
        for name in names.split()
    }


_SET_READERS = " ".join([*allowed.SET_METHODS, "copy"])
_SET_MUTATORS = "add discard remove pop clear update difference_update intersection_update"
_METHODS: dict[type, dict[str, Operation]] = {
    kind: {
        name: build_pure_operation(f"{kind.__name__}.{name}", member)
        for name, member in members.items()
        if callable(member)
    }
    for kind, members in allowed.ATTRIBUTES.items()
}
_CONTAINER_METHODS: dict[type, dict[str, Operation]] = {
    list: _list_container_methods(
        list, "append extend insert pop remove clear sort reverse copy count index"
    ),
    tuple: _list_container_methods(tuple, "count index"),
    dict: _list_container_methods(dict, "get setdefault pop popitem update clear copy"),
    OrderedDict: _list_container_methods(OrderedDict, "popitem"),
    frozenset: _list_container_methods(frozenset, _SET_READERS),
    set: _list_container_methods(set, f"{_SET_READERS} {_SET_MUTATORS} symmetric_difference_update"),
    **{view.kind: _list_container_methods(view.kind, "isdisjoint") for view in (KeysView, ItemsView)},
}
_METHODS |= _CONTAINER_METHODS
_METHODS[dict] |= {
    view.method_name: Operation(f"dict.{view.method_name}", view)
    for view in (KeysView, ValuesView, ItemsView)
}
_METHODS[Counter] |= _list_container_methods(Counter, "update subtract")
_METHODS[str]["join"] = Operation("str.join", _join_text, True, True)
_METHODS[str]["format"] = Operation("str.format", _format_text, True, True)
_METHODS[str]["format_map"] = Operation("str.format_map", _format_mapping, True)
_METHODS[BaseModel]["model_copy"] = Operation("BaseModel.model_copy", _copy_record, True)
_METHODS[BaseModel] |= {old: _METHODS[BaseModel][new] for old, new in allowed.PYDANTIC_1_NAMES.items()}

METHOD_NAMES = {kind: frozenset(methods) for kind, methods in _METHODS.items()}
UNBOUND_METHODS: dict[Any, Operation] = {
    member: _METHODS[kind][name]
    for kind, members in allowed.ATTRIBUTES.items()
    for name, member in members.items()
    if callable(member)
}
"""By the host's function, as in `str.lower`."""


def _validate_schema(name: str, runtime: Runtime, kind: Any, /, *args: Any, **named: Any) -> Any:
    if named.keys() - {"obj", "json_data", "strict"}:  # `from_attributes` would read the host's objects
        raise TypeError(f"{name}() takes only the data and `strict`")
    if name == "model_validate":
        named["from_attributes"] = False
    args = tuple(export_value(runtime, raw) for raw in args)
    copies = {key: export_value(runtime, raw) for key, raw in named.items()}
    return call_constructor(kind, getattr(kind, name), *args, **copies)


def _call_set_method(name: str, kind: type, /, *args: Any) -> Any:
    if not args or not isinstance(args[0], BaseSet) or args[0].kind is not kind:
        raise TypeError(f"{name}() needs a {kind.__name__} first")
    return getattr(OrderedSet, name)(*args)


@lru_cache(maxsize=1024)
def find_instance_method(kind: type, name: str) -> Operation | None:
    return next((_METHODS[base][name] for base in kind.__mro__ if name in _METHODS.get(base, ())), None)


def find_method(receiver: Any, name: str) -> Operation | None:
    """Return the operation for `receiver.name(...)`, which takes the receiver first, or None."""
    if not isinstance(receiver, type):
        return find_instance_method(get_kind(receiver), name)
    if name in allowed.SCHEMA_METHODS and issubclass(receiver, BaseModel):
        return Operation(name, partial(_validate_schema, name), takes_runtime=True)
    if name in allowed.SET_METHODS and receiver in (set, frozenset):
        return Operation(name, partial(_call_set_method, name))
    return None


def _find_attribute(owner: Any, name: str) -> Any:
    if isinstance(owner, Record) and name in owner.fields:
        return owner.fields[name]
    if isinstance(owner, Row) and name in owner.names:
        return owner[owner.names.index(name)]
    if method := find_method(owner, name):
        if name == "elements":  # the write sets would take it for a field, and miss its iterator
            raise TypeError("elements() must be called directly")
        return MISSING if method.mutations else Method(owner, name)
    if type(owner) is allowed.Module:
        return owner.members.get(name, MISSING)
    if isinstance(owner, type):
        members: Any = (
            owner.__members__ if isinstance(owner, enum.EnumType) else allowed.CLASS_ATTRIBUTES.get(owner)
        )
        return (members or {}).get(name, MISSING)
    return getattr(owner, name) if allowed.find_host_attribute(get_kind(owner), name)[0] else MISSING


def get_attribute(owner: Any, name: Any, default: Any = MISSING, /) -> Any:
    if not isinstance(name, str):
        raise TypeError("an attribute's name must be a string")
    attribute = _find_attribute(owner, name)
    if attribute is not MISSING:
        return attribute
    if default is not MISSING:
        return default
    if type(owner) is Opaque:
        raise AttributeError("a plan can read a tool's object only if it is a dataclass, a model or a dict")
    raise AttributeError(f"'{get_kind(owner).__name__}' object has no attribute '{name}'")


def has_attribute(owner: Any, name: Any, /) -> bool:
    return get_attribute(owner, name, has_attribute) is not has_attribute or bool(find_method(owner, name))


def _find_callee(owner: Any, name: str) -> Any:
    """Return the function for `owner.name(...)` where `name` is not a method of `owner`."""
    if name in allowed.CLASS_ATTRIBUTES.get(type(owner), ()):
        owner = type(owner)
    callee = get_attribute(owner, name)
    if not (type(owner) is allowed.Module or isinstance(owner, type)):
        raise TypeError(f"'{get_kind(callee).__name__}' object is not callable")
    return callee


def is_frozen(kind: Any, name: str) -> bool:
    """Whether the field `name` of the record type `kind` refuses assignment."""
    if issubclass(kind, BaseModel):
        field = kind.model_fields.get(name)
        return bool(kind.model_config.get("frozen") or (field and field.frozen))
    return dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen  # type: ignore[union-attr]


def _set_field(record: Any, name: str, value: Any) -> None:
    if not isinstance(record, Record) or name not in record.fields:
        error = ValueError if issubclass(get_kind(record), BaseModel) else AttributeError
        raise error(f"'{get_kind(record).__name__}' object has no field '{name}' to set")
    if is_frozen(record.kind, name):
        setattr(record.build_instance(), name, None)  # raises the error of the record's own class
    record.fields[name] = value


GET_ATTRIBUTE = Operation("x.name", get_attribute, scalar_function=get_attribute)
SET_FIELD = Operation("x.name = value", _set_field, mutations=(RECORD_CHANGE,))
FIND_CALLEE = Operation("find callee", _find_callee)
