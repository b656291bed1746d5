"""The types and classes that a plan defines. Pydantic gets only real types from a short list, never text."""

import dataclasses
import datetime as dt
import enum
import warnings
from collections import abc
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Optional, Union, get_origin

from pydantic import AwareDatetime, BaseModel, ConfigDict, EmailStr, Field, NaiveDatetime, create_model
from typing_extensions import is_typeddict

from camelish.capabilities.support.threads import call_constructor
from camelish.interpreter.library.allowed import ERRORS
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.objects import SCALARS, Record
from camelish.interpreter.library.runtime import Runtime

PLAN_MODULE = "__plan__"
_CONTAINERS = (list, dict, set, frozenset, tuple)
_LEAVES = (*SCALARS - {dt.timezone}, *_CONTAINERS, Decimal, EmailStr, NaiveDatetime, AwareDatetime, Any, None)
_CONCRETE_TYPES: dict[Any, Any] = {
    abc.Iterable: list,
    abc.Iterator: list,
    abc.Sequence: list,
    abc.Mapping: dict,
    object: Any,
}
_PYDANTIC_1_OPTIONS = {"min_items": "min_length", "max_items": "max_length"}
_MAX_TYPE_LENGTH = 20_000  # characters in a type's `repr`
_CLASS_STEPS = 20_000
FIELD_OPTIONS = frozenset(
    """default default_factory description title examples pattern min_length max_length
    ge gt le lt multiple_of min_items max_items""".split()  # noqa: SIM905
)


class FieldOptions:
    """The result of `Field(...)` in a plan."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options


class ClassLayout(NamedTuple):
    """The syntax of a class definition, without its values."""

    name: str
    doc: str | None
    base_count: int
    members: tuple[tuple[str, bool], ...]
    """Each member's name, and whether it has an annotation."""
    is_constant: bool
    """Whether it reads no variable, so that the class holds no data and can be cached."""


def is_record_type(kind: Any) -> bool:
    return isinstance(kind, type) and (
        issubclass(kind, BaseModel)
        or dataclasses.is_dataclass(kind)
        or is_typeddict(kind)
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
    )


def is_plan_schema(kind: Any) -> bool:
    """Whether the plan defined `kind` and all its bases, so that it has no code that combines fields."""
    return isinstance(kind, type) and all(
        base.__module__ == PLAN_MODULE or base in BaseModel.__mro__ for base in kind.__mro__
    )


def is_error_class(kind: Any) -> bool:
    """Whether a plan may instantiate the error class `kind`. It must not run the code of a tool's class."""
    return isinstance(kind, type) and (
        kind in ERRORS.values() or (issubclass(kind, Exception) and kind.__module__ == PLAN_MODULE)
    )


def require_schema(kind: Any) -> Any:
    """Return `kind` as pydantic may get it. `build_generic` has checked the parts of a subscripted type."""
    kind = _CONCRETE_TYPES.get(kind, kind) if isinstance(kind, type) else kind
    is_named = is_record_type(kind) or (isinstance(kind, type) and issubclass(kind, enum.Enum))
    if not (is_named or get_origin(kind) is not None or any(kind is leaf for leaf in _LEAVES)):
        raise TypeError("expected a type such as str, list[int] or a BaseModel class")
    return kind


def is_generic(raw: Any) -> bool:
    origins = (*_CONTAINERS, *_CONCRETE_TYPES.keys() - {object}, Literal, Optional, Union)
    return any(raw is origin for origin in origins)


def build_generic(runtime: Runtime, origin: Any, arguments: Any) -> Any:
    """Return `origin[arguments]`."""
    parts = arguments if type(arguments) is tuple else (arguments,)
    if origin is not Literal:
        parts = tuple(part if part is Ellipsis else require_schema(part) for part in parts)
    elif not all(isinstance(part, str | int | float | enum.Enum | None) for part in parts):
        raise TypeError("Literal takes strings, numbers and None")
    result = _CONCRETE_TYPES.get(origin, origin)[parts[0] if len(parts) == 1 else parts]
    runtime.charge_steps(length := len(repr(result)))
    if length > _MAX_TYPE_LENGTH:
        raise runtime.build_limit_error("nesting")
    return result


def build_field(runtime: Runtime, /, *default: Any, **options: Any) -> FieldOptions:
    if len(default) > 1 or options.keys() - FIELD_OPTIONS:
        raise TypeError(f"Field() takes only {', '.join(sorted(FIELD_OPTIONS))}")
    if "default_factory" in options:  # pydantic copies the default for each record
        default = (options.pop("default_factory")(),)
    if default:
        options["default"] = default[0]
    return FieldOptions(
        {_PYDANTIC_1_OPTIONS.get(name, name): _export_option(runtime, raw) for name, raw in options.items()}
    )


def _export_option(runtime: Runtime, raw: Any) -> Any:
    return raw if raw is Ellipsis or raw is enum.auto else export_value(runtime, raw, is_outgoing=True)


def define_class(layout: ClassLayout, runtime: Runtime, /, *values: Any) -> Any:
    """Return a schema, an enum or an error class.

    `values` are the bases, and then an annotation and a value for each member. `...` is a missing value.
    """
    runtime.charge_steps(_CLASS_STEPS)
    bases, parts = values[: layout.base_count], values[layout.base_count :]
    options = {
        name: raw.options if type(raw) is FieldOptions else {"default": _export_option(runtime, raw)}
        for (name, _), raw in zip(layout.members, parts[1::2], strict=True)
    }
    if bases[:-1] in ((), (str,), (int,)) and bases[-1] in (enum.Enum, enum.IntEnum, enum.StrEnum):
        return _define_enum(layout.name, bases, {name: given["default"] for name, given in options.items()})
    if len(bases) == 1 and is_error_class(bases[0]) and not options:
        return type(layout.name, bases, {"__module__": PLAN_MODULE})
    if len(bases) != 1 or not (isinstance(bases[0], type) and issubclass(bases[0], BaseModel)):
        raise TypeError("a class must derive from BaseModel, Enum or an error")
    if not all(is_annotated for _, is_annotated in layout.members):
        raise TypeError("each field of a schema needs a type")
    fields = _Fields(zip(options, map(require_schema, parts[::2]), options.values(), strict=True))
    # Building a model takes longer than most plans do.
    define = _define_cached_model if layout.is_constant else _define_model
    return define(layout.name, layout.doc, bases[0], fields)


def _define_enum(name: str, bases: tuple[Any, ...], values: dict[str, Any]) -> Any:
    if not all(value is enum.auto or type(value) in SCALARS for value in values.values()):
        raise TypeError("an enum's values must be strings or numbers")
    members = {member: enum.auto() if value is enum.auto else value for member, value in values.items()}
    return bases[-1](name, members, module=PLAN_MODULE, type=bases[0] if len(bases) > 1 else None)


class _Fields(tuple[tuple[str, Any, dict[str, Any]], ...]):
    """Field definitions as a cache key. Two are equal only if their types and their `repr` are."""

    def __hash__(self) -> int:
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other) and super().__eq__(other)


def _define_model(name: str, doc: str | None, base: type[BaseModel], fields: _Fields) -> type[BaseModel]:
    definitions: Any = {member: (kind, Field(**options)) for member, kind, options in fields}
    config = ConfigDict(protected_namespaces=(), from_attributes=False)  # whatever its base says
    return create_model(
        name, __base__=base, __doc__=doc, __module__=PLAN_MODULE, __config__=config, **definitions
    )


_define_cached_model = lru_cache(maxsize=256)(_define_model)

# A schema may have a field such as `json` or `copy`, which a plan can then use only as that field.
warnings.filterwarnings(
    "ignore", message='Field name ".*" in ".*" shadows an attribute in parent "BaseModel"'
)


def construct_record(runtime: Runtime, kind: Any, /, *args: Any, **named: Any) -> Any:
    """Return an instance of the record type `kind`, built from copies of the arguments."""
    copies = {name: export_value(runtime, raw, is_outgoing=True) for name, raw in named.items()}
    positional = [export_value(runtime, raw, is_outgoing=True) for raw in args]
    instance = call_constructor(kind, kind, *positional, **copies)
    if not is_plan_schema(kind):
        return instance
    # Pydantic does not copy a record that is given for a field.
    fields = dict(instance)
    shared = {
        name: raw
        for name, raw in named.items()
        if isinstance(raw, Record) and fields.get(name) is copies[name]
    }
    return Record(kind, fields | shared)
