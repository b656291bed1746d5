"""Builds the planner's system prompt: the language, then the types and tools in a compact notation."""

import re
from enum import Enum
from functools import cache
from importlib.resources import files
from types import NoneType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin
from weakref import WeakKeyDictionary

from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from camelish.capabilities.hints import ALIASES, OTHER_KEYS, get_field_types
from camelish.capabilities.labels import Label
from camelish.capabilities.tools import Tool
from camelish.capabilities.trust_notes import get_trust_note
from camelish.interpreter.library.schemas import is_record_type
from camelish.interpreter.scope import Scope

STOP_WORDS = (
    "a an the of for to in is has been this that its whether list unique identifier optional mandatory"
)
PARAMETER_NOTE = re.compile(r"^:param (\w+):(.*(?:\n(?![:\n]).*)*)", re.MULTILINE)

_prompt_cache: WeakKeyDictionary[Scope, str] = WeakKeyDictionary()


def build_system_prompt(scope: Scope) -> str:
    """Return the system prompt for `scope`. It omits the user and the date, so that it can be cached."""
    if scope not in _prompt_cache:
        sections = [_read_language_guide()]
        trust = _collect_trust_notes(scope)
        if scope.types:
            types = (
                _format_type(name, record_type, trust.get(record_type), scope)
                for name, record_type in scope.types.items()
            )
            sections.append("\n".join(["Types:", *types]))
        tools = (
            _format_tool(tool, _find_record_type(tool.returns) in trust) for tool in scope.tools.values()
        )
        sections.append("\n".join(["Tools:", *tools]))
        _prompt_cache[scope] = "\n\n".join(sections)
    return _prompt_cache[scope]


@cache
def _read_language_guide() -> str:
    return files("camelish.planner").joinpath("language.md").read_text(encoding="utf-8").strip()


def _collect_trust_notes(scope: Scope) -> dict[type, str]:
    """Return the trust note of each record type on which all tools that return the type agree."""
    notes_by_type: dict[type, set[str]] = {}
    for tool in scope.tools.values():
        if record_type := _find_record_type(tool.returns):
            notes_by_type.setdefault(record_type, set()).add(_format_trust(tool))
    return {record_type: texts.pop() for record_type, texts in notes_by_type.items() if len(texts) == 1}


def _find_record_type(annotation: Any) -> type | None:
    """Return the record type in `Mail`, `list[Mail]` or `Mail | None`."""
    if is_record_type(origin := get_origin(annotation)):  # `Box[Mail]` is not a `Mail`
        return cast(type, origin)
    parts = [part for part in get_args(annotation) if part is not NoneType]
    if len(parts) == 1:
        return _find_record_type(parts[0])
    return annotation if isinstance(annotation, type) and is_record_type(annotation) else None


def _format_trust(tool: Tool) -> str:
    if isinstance(tool.trusted, frozenset) and tool.trusted:
        return f"trusted {', '.join(sorted(tool.trusted))}"
    if callable(tool.trusted):
        note = get_trust_note(tool.trusted)
        return f"trusted {note}" if note else "partly trusted"
    return "trusted" if tool.trusted is True else ""


def _is_visible(tool: Tool) -> bool:
    """Return whether `observe` accepts the trusted parts of the results of `tool`."""
    is_public = isinstance(tool.label, Label) and tool.label.public
    return tool.trusted is not False and (tool.planner_visible or is_public)


def _format_tool(tool: Tool, is_trust_on_type: bool) -> str:
    parameters = []
    for parameter in tool.signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        text = f"{parameter.name}: {_format_annotation(parameter.annotation)}"
        text += "" if parameter.default is parameter.empty else f" = {_format_value(parameter.default)}"
        parameters.append(
            text + _format_note(_find_description(parameter.annotation), tool.name, parameter.name)
        )
    returns = "" if tool.returns in (None, NoneType) else f" -> {_format_annotation(tool.returns)}"

    facts = [tool.effect + (f" to {', '.join(tool.to)}" if tool.to else "")]
    if tool.cap is not None:
        facts.append(f"cap {tool.cap}")
    if not is_trust_on_type and _format_trust(tool):
        facts.append(_format_trust(tool))
    if tool.completes:
        facts.append(f"completes {', '.join(tool.completes)}")
    if _is_visible(tool):
        facts.append("visible")
    if tool.raises:
        facts.append(f"raises {', '.join(error.__name__ for error in tool.raises)}")

    doc = PARAMETER_NOTE.sub(
        lambda note: f"{note[1]}:{note[2]}" if _is_informative(note[2], tool.name, note[1]) else "", tool.doc
    )
    signature = f"{tool.name}({', '.join(parameters)}){returns}"
    return f"{signature} [{'; '.join(facts)}] {_collapse_whitespace(doc)}".rstrip()


def _format_type(name: str, record_type: type, trust: str | None, scope: Scope) -> str:
    if issubclass(record_type, Enum):
        return f"{name}(Enum): {', '.join(f'{member.name}={member.value!r}' for member in record_type)}"
    types = get_field_types(record_type, scope.local_types)
    notes = {
        field: info.description for field, info in getattr(record_type, "__pydantic_fields__", {}).items()
    }
    fields = (
        f"{'any other key' if field == OTHER_KEYS else field}: "
        f"{_format_annotation(annotation)}{_format_note(notes.get(field), name, field)}"
        for field, annotation in types.items()
        if not field.startswith("_")
    )
    variables = ", ".join(variable.__name__ for variable in getattr(record_type, "__parameters__", ()))
    heading = f"{name}[{variables}]" if variables and "[" not in name else name
    if is_typeddict(record_type):
        heading += "(dict)"
    return f"{heading}: {', '.join(fields)}" + (f" [{trust}]" if trust else "")


def _format_annotation(annotation: Any) -> str:
    """Format `annotation` as a plan would write it. `repr` includes modules and varies by Python version."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is None or annotation is NoneType:
        return "None"
    if annotation is ...:
        return "..."
    if isinstance(origin or annotation, ALIASES):  # a recursive alias, which no plan can name
        return "Any"
    if origin is Annotated:
        return _format_annotation(arguments[0])
    if origin is Literal:
        return f"Literal[{', '.join(map(_format_value, arguments))}]"
    if origin is Union:
        return "|".join(map(_format_annotation, sorted(arguments, key=lambda option: option is NoneType)))
    if origin is not None and arguments:
        return f"{_format_annotation(origin)}[{', '.join(map(_format_annotation, arguments))}]"
    return annotation if isinstance(annotation, str) else getattr(origin or annotation, "__name__", "Any")


def _format_value(value: Any) -> str:
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    return repr(value) if isinstance(value, str | int | float | None) or value in ([], (), {}) else "..."


def _find_description(annotation: Any) -> str | None:
    notes = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    texts = (note.description if isinstance(note, FieldInfo) else note for note in notes)
    return next((text for text in texts if isinstance(text, str)), None)


def _format_note(description: str | None, *names: str) -> str:
    return (
        f" ({_collapse_whitespace(description).rstrip('.')})"
        if description and _is_informative(description, *names)
        else ""
    )


def _is_informative(description: str, *names: str) -> bool:
    """Return whether `description` has a word that is neither in `names` nor a stop word."""
    return bool(_split_words(description) - _split_words(" ".join([*names, STOP_WORDS])))


def _split_words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced.replace("'s", ""))}


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
