"""A tool's signature: the parameters that a plan sees, and the validation of its arguments."""

import inspect
import warnings
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from itertools import chain
from types import NoneType
from typing import Annotated, Any, TypedDict, Union, get_args, get_origin, get_type_hints

from pydantic import MISSING, ConfigDict, TypeAdapter, WrapValidator, with_config
from typing_extensions import sentinel

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.frameworks import is_injected_type
from camelish.capabilities.hints import (
    ALIASES,
    expand_annotation,
    get_signature,
    iter_annotation_parts,
    list_reachable_types,
)
from camelish.capabilities.labels import Label
from camelish.capabilities.support.threads import call_on_caller_thread, has_python_validators
from camelish.capabilities.taints import CLEAN
from camelish.capabilities.values import replace_instances


@dataclass(frozen=True)
class Caller:
    """Who a call is made for. The gate fills in a parameter of this type, and no model sees it."""

    user: str | None = None
    tenant: str | None = None
    idempotency_key: str = ""
    """Equal for every attempt of this call in this run, and different for any other call."""
    label: Label | None = None
    """The label of the call's arguments and conditions, for a tool that stores labels with data."""
    picked: bool = False
    """Whether the call combines untrusted text with another record's private data."""
    is_cited: bool = False
    """Whether the call is allowed for a URL that a page wrote, and so must stay on that page's host."""


class ToolSignature:
    """A named function, with the parameters and the return type that a plan sees."""

    # Every call reads these. `cached_property` makes the attributes in `__dict__` several times slower.
    __slots__ = ("__dict__", "caller", "function", "name")

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function = self._original_function = function
        self.name = name
        self._enclosing_names: dict[str, Any] = {}
        self._is_resolved = False
        self._read_signature()

    def get_lookup_arguments(self, function: Callable[..., Any] | None) -> tuple[str, ...]:
        """Return the tool's arguments that `function` takes. `**rest` takes all, and `**_` takes none."""
        parameters = get_signature(function).parameters if function else {}
        takes_all = any(p.kind is p.VAR_KEYWORD and name[0] != "_" for name, p in parameters.items())
        return tuple(name for name in self.signature.parameters if takes_all or name in parameters)

    @cached_property
    def validate(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """Validates a call's arguments, defaults included, or raises pydantic's `ValidationError`."""
        self.resolve_annotations()
        return self._build_validator()

    def resolve_annotations(self) -> None:
        """Finish reading the annotations, which can name types that were defined after the tool.

        Raises `CamelishError` if one cannot be resolved, or would let a plan bypass validation.
        """
        if self._is_resolved:
            return
        if self._has_forward_references:
            self._read_signature()
        hints = {name: parameter.annotation for name, parameter in self.signature.parameters.items()}
        return_parts = [
            p for p in iter_annotation_parts(self.returns) if p not in self._resolved_return_parts
        ]
        for part in chain(return_parts, *map(iter_annotation_parts, hints.values()), self._undefined_names):
            if isinstance(part, ForwardRef | str):
                raise self._build_unresolved_error(ForwardRef(part) if isinstance(part, str) else part)
        for name, hint in hints.items():
            if is_injected_type(hint):
                raise self._build_error(
                    f"a plan could forge `{name}`, which an agent framework injects",
                    "pass the framework's tool object instead of its function",
                )
            for part in list_reachable_types(hint, self.local_types):
                self._check_parameter_type(name, part)
        self._is_resolved, self._enclosing_names = True, {}

    def _check_parameter_type(self, name: str, part: Any) -> None:
        """Check `part`, a type that is reachable from the annotation of the parameter `name`."""
        if isinstance(part, type) and issubclass(part, Caller):
            raise self._build_error(
                f"a plan could forge the `Caller` in `{name}`",
                "give it a parameter of its own, of the type `Caller`",
            )
        if isinstance(part, sentinel) and part is not MISSING:
            raise self._build_error(
                f"the sentinel `{part!r}` in `{name}` turns validation off",
                f"write the type as Literal[{part!r}], or use pydantic's MISSING",
            )
        if type(part) is ForwardRef:  # in a field, which pydantic may still resolve
            try:
                self._build_validator()
            except NameError, AttributeError, ImportError:
                raise self._build_unresolved_error(part) from None

    def _build_validator(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        fields = {name: _widen_for_default(p) for name, p in self.signature.parameters.items()}
        config = ConfigDict(extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True)
        with warnings.catch_warnings():  # pydantic handles both cases correctly, but warns about them
            warnings.filterwarnings(
                "ignore", ".*TypedDict class .* (`ReadOnly` qualifier|allows extra items)"
            )
            adapter = TypeAdapter(with_config(config)(TypedDict(self.name, fields)))  # type: ignore[operator]
            adapter.rebuild(_types_namespace=self.local_types)
        validate: Callable[[dict[str, Any]], dict[str, Any]] = adapter.validator.validate_python
        # pydantic validates an `Iterable` lazily, but the gate must see the items that the tool will.
        is_lazy = "'type': 'generator'" in repr(adapter.core_schema)
        validate_eagerly = (lambda values: _materialize_iterators(validate(values))) if is_lazy else validate
        if has_python_validators(adapter.core_schema):
            return partial(call_on_caller_thread, validate_eagerly)
        return validate_eagerly

    def _build_error(self, message: str, hint: str) -> CamelishError:
        return CamelishError(f"tool `{self.name}`: {message}", hint)

    def _build_unresolved_error(self, reference: ForwardRef) -> CamelishError:
        return self._build_error(
            f"the annotation `{reference.evaluate(format=Format.STRING)}` cannot be resolved",
            "define or import it before the agent is built, and not only under TYPE_CHECKING",
        )

    def _read_signature(self) -> None:
        function = self._original_function
        routine, partials = unwrap_callable(function)
        hints = self._read_type_hints(routine, is_partial=bool(partials))
        # The keywords that a partial binds are hidden from plans, like its positional arguments.
        bound_names = {name for layer in partials for name in layer.keywords}
        declared = [p for p in get_signature(function).parameters.values() if p.name not in bound_names]
        parameters = [self._resolve_parameter(parameter, hints) for parameter in declared]
        callers = [p.name for p in parameters if _is_caller_type(p.annotation)]
        if len(callers) > 1:
            raise self._build_error("it has two `Caller` parameters", "keep one")
        self.caller = callers[0] if callers else None
        """The name of the hidden `Caller` parameter, if any."""
        parameters = [p for p in parameters if p.name != self.caller]
        positional_only = [p.name for p in declared if p.kind is p.POSITIONAL_ONLY]
        if self.function is function and positional_only:
            self.function = _accept_as_keywords(function, positional_only)
        self.returns: Any = hints.get("return", Any)
        self.signature = inspect.Signature(parameters, return_annotation=self.returns)
        """As a plan sees it, with its aliases expanded."""
        self.positional = tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.clean = {p.name: CLEAN for p in parameters}

    def _read_type_hints(self, routine: Any, is_partial: bool) -> dict[str, Any]:
        """Return the expanded annotations of `routine`, and record which cannot be resolved yet."""
        names = self._enclosing_names = self._enclosing_names | _get_enclosing_names(routine)
        self.local_types = {name: kind for name, kind in names.items() if isinstance(kind, (type, *ALIASES))}
        read_hints = partial(get_type_hints, routine, localns=names, include_extras=True)
        self._undefined_names: list[ForwardRef] = []
        self._resolved_return_parts: list[Any] = []
        try:
            hints, is_incomplete = read_hints(), False
            # In `Json = str | list["Json"]` a quoted name remains, although it is defined.
            self._resolved_return_parts += iter_annotation_parts(hints.get("return"))
        except (NameError, AttributeError, ImportError) as error:
            hints, is_incomplete = read_hints(format=Format.FORWARDREF), True
            if not is_partial:  # a partial can bind the parameter whose type is undefined
                self._undefined_names.append(ForwardRef(error.name or "..."))
        hints = {name: expand_annotation(hint) for name, hint in hints.items()}
        parts = chain.from_iterable(map(iter_annotation_parts, hints.values()))
        self._has_forward_references = is_incomplete or any(type(part) is ForwardRef for part in parts)
        return hints

    def _resolve_parameter(self, parameter: inspect.Parameter, hints: dict[str, Any]) -> inspect.Parameter:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise self._build_error(
                f"`{parameter.name}` is not an ordinary named parameter",
                "a policy tests arguments by name, so list each one",
            )
        fallback = Any if parameter.annotation is parameter.empty else expand_annotation(parameter.annotation)
        annotation = _remove_sentinels(hints.get(parameter.name, fallback))
        return parameter.replace(
            annotation=annotation, kind=max(parameter.kind, parameter.POSITIONAL_OR_KEYWORD)
        )


def unwrap_callable(function: Any) -> tuple[Any, list[partial[Any]]]:
    """Return the routine that holds the annotations of `function`, and the partials around it."""
    partials = []
    while isinstance(function := inspect.unwrap(function, stop=lambda f: isinstance(f, partial)), partial):
        partials.append(function)
        function = function.func
    if not inspect.isroutine(function):
        function = getattr(function, "__init__" if isinstance(function, type) else "__call__")
    return function, partials


def _is_caller_type(hint: Any) -> bool:
    """Whether `hint` is `Caller`, optional or annotated."""
    wrappers = (Annotated, Union, NoneType, None)
    return [part for part in iter_annotation_parts(hint) if part not in wrappers] == [Caller]


def _remove_sentinels(hint: Any) -> Any:
    """Return `str` for `str | MISSING`. No plan can write a sentinel."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return Annotated[_remove_sentinels(arguments[0]), *arguments[1:]]
    options = tuple(_remove_sentinels(option) for option in arguments if not isinstance(option, sentinel))
    return Union[options] if origin is Union and options else hint  # noqa: UP007


def _widen_for_default(parameter: inspect.Parameter) -> Any:
    """Return the type of `parameter`, widened to accept a default of `None` or a sentinel."""
    default, annotation = parameter.default, parameter.annotation
    if isinstance(default, sentinel):
        skip_default = WrapValidator(lambda value, validate: value if value is default else validate(value))
        return Annotated[annotation, skip_default]
    return Union[annotation, None] if default is None else annotation  # noqa: UP007


def _accept_as_keywords(function: Callable[..., Any], positional_only: list[str]) -> Callable[..., Any]:
    """Wrap `function` so that its `positional_only` parameters can be passed by keyword."""

    @wraps(function)
    def call_function(*args: Any, **kwargs: Any) -> Any:
        more_args = [kwargs.pop(name) for name in positional_only[len(args) :] if name in kwargs]
        return function(*args, *more_args, **kwargs)

    return call_function


def _materialize_iterators(value: Any) -> Any:
    return replace_instances(value, Iterator, lambda items: _materialize_iterators(list(items)))


def _get_enclosing_names(function: Any) -> dict[str, Any]:
    """Return the locals of the running functions that enclose `function`. Its annotations can name them."""
    names: dict[str, Any] = {}
    frame, qualified_name = inspect.currentframe(), getattr(function, "__qualname__", "")
    while frame and "<locals>" in qualified_name:
        is_same_module = frame.f_globals.get("__name__") == function.__module__
        if is_same_module and qualified_name.startswith(f"{frame.f_code.co_qualname}."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names
