"""The names available to an agent's plans: its tools, their types and errors, and the builtins."""

import enum
from annotationlib import ForwardRef
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.hints import FROZENDICT, OTHER_KEYS, get_field_types
from camelish.capabilities.tools import Tool
from camelish.interpreter.library.allowed import CHOICE_HELPERS, HELPERS, NAMES
from camelish.interpreter.library.functions import HIDDEN_NAMES
from camelish.interpreter.library.schemas import is_record_type

_UNTYPED = (Any, object, list, dict, FROZENDICT, Mapping, tuple, BaseModel)


class Scope:
    """Built once for a set of tools, and shared by all their runs."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self.tools = dict(tools)
        for tool in tools.values():
            tool.resolve_annotations()
        self.types: dict[str, type] = {}
        """The record types and enums in the tools' signatures, by name."""
        self.fields: set[str] = set()
        """Every attribute that those types have."""
        self.has_open_records = False
        """Whether a tool may return a record with other fields than those."""
        self.local_types = {name: kind for tool in tools.values() for name, kind in tool.local_types.items()}
        """The classes that were defined beside the tools, inside functions."""
        self.checked_plans: dict[tuple[Any, ...], Any] = {}
        """A cache of the plans that passed the check."""
        self._get_class_fields = cache(get_field_types)
        self._visited: set[type] = set()
        for tool in tools.values():
            if tool.name in HELPERS.keys() - CHOICE_HELPERS - {"observe"} or tool.name == "print":
                raise CamelishError(
                    f"tool `{tool.name}`: plans already use that name", "give it another with name="
                )
            self._collect_types(tool.returns, True)
            for parameter in tool.signature.parameters.values():
                self._collect_types(parameter.annotation, False)
        errors = {error.__name__: error for tool in tools.values() for error in tool.raises}
        self.names: dict[str, Any] = {**errors, **NAMES, **HIDDEN_NAMES, **self.types, **self.tools}

    def get_field_types(self, record: Any) -> dict[str, Any]:
        """Return the annotations of the fields of `record`. Only classes are cached; a subscript
        may not hash.
        """
        return self._get_class_fields(record) if isinstance(record, type) else get_field_types(record)

    def _collect_types(self, annotation: Any, is_returned: bool) -> None:
        if (origin := get_origin(annotation)) is not None:
            if is_record_type(origin):
                self._collect_types(origin, is_returned)
            for part in get_args(annotation) if origin is not Literal else ():
                self._collect_types(part, is_returned)
        elif isinstance(annotation, TypeVar | ForwardRef) or any(
            annotation is untyped for untyped in _UNTYPED
        ):
            self.has_open_records |= is_returned
        elif isinstance(annotation, type) and annotation not in self._visited:
            self._visited.add(annotation)
            if issubclass(annotation, enum.Enum):
                self.types.setdefault(annotation.__name__, annotation)
                self.fields.update(annotation.__members__)
            elif is_record_type(annotation):
                self.types.setdefault(annotation.__name__, annotation)
                self.has_open_records |= has_unlisted_fields(annotation)
                for name, kind in get_field_types(annotation, self.local_types).items():
                    self.fields |= {name} - {OTHER_KEYS}
                    self._collect_types(kind, True)


def has_unlisted_fields(kind: Any) -> bool:
    """Whether a record of this type may have fields that the type does not list."""
    extra = getattr(kind, "model_config", {}).get("extra") == "allow"
    return extra or any(sub.__module__ != "__plan__" for sub in kind.__subclasses__())
