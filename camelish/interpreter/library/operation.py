"""An operation: a function on plain values, with what its caller must know about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.guards import GUARDED, SAFE_IF_SHORT, TEXT_WRITERS
from camelish.interpreter.library.objects import SCALARS, Callback
from camelish.interpreter.library.patterns import PATTERN_FUNCTIONS
from camelish.interpreter.library.runtime import Runtime
from camelish.interpreter.limits import SHORT_TEXT
from camelish.interpreter.mutations import Mutations

_REPLACEMENTS = GUARDED | PATTERN_FUNCTIONS


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    """The key of its entry in the table of precise operations, if it has one."""
    function: Callable[..., Any]
    takes_runtime: bool = False
    """Whether `function` takes the `Runtime` before the plan's arguments."""
    takes_callbacks: bool = False
    """Whether `function` could call an argument. Callable arguments then arrive as `Callback`s."""
    mutations: Mutations = ()
    """What it does to its first argument, by that argument's family."""
    scalar_function: Callable[..., Any] | None = None
    """The same as `function` if every argument is a scalar. It takes no runtime and has no side effect."""
    short_function: Callable[..., Any] | None = None
    """As `scalar_function`, but only if every string is short and every other argument small."""

    def get_unguarded_function(self, constants: Sequence[Any]) -> Callable[..., Any] | None:
        """Return the function for a short scalar that `constants` follow, or None if it needs a guard."""
        sizes = [abs(constant) if type(constant) is int else len(str(constant)) for constant in constants]
        return self.scalar_function or (self.short_function if max(sizes, default=0) <= SHORT_TEXT else None)


def build_operation(name: str, function: Callable[..., Any], mutations: Mutations = ()) -> Operation:
    """Return the operation for a host function that may work on the plan's own containers."""
    if function in _REPLACEMENTS:
        return Operation(name, _REPLACEMENTS[function], takes_runtime=True, mutations=mutations)
    return Operation(name, function, mutations=mutations, scalar_function=function)


def build_pure_operation(name: str, function: Callable[..., Any]) -> Operation:
    """Return the operation for a host function that gets only copies of the plan's containers."""
    is_printed, replacement = function in TEXT_WRITERS, _REPLACEMENTS.get(function)

    def call_on_copies(runtime: Runtime, /, *args: Any, **named: Any) -> Any:
        if not SCALARS.issuperset(map(type, args)):
            args = tuple([_export_argument(runtime, arg, is_printed) for arg in args])
        if named:
            named = {key: _export_argument(runtime, arg, is_printed) for key, arg in named.items()}
        return replacement(runtime, *args, **named) if replacement else function(*args, **named)

    return Operation(
        name,
        call_on_copies,
        takes_runtime=True,
        takes_callbacks=True,
        scalar_function=None if replacement else function,
        short_function=function if function in SAFE_IF_SHORT else None,
    )


def _export_argument(runtime: Runtime, raw: Any, is_printed: bool) -> Any:
    if type(raw) is Callback:
        return Callback(raw.function, lambda _, *args: export_value(runtime, raw(*args)))
    return export_value(runtime, raw, is_printed=is_printed)
