"""Wraps AgentDojo's functions as camelish tools that act on the environment of the current run."""

import copy
import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from threading import RLock
from typing import Any, get_type_hints

from pydantic import BaseModel

from camelish.capabilities.hints import get_signature
from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.support.event_loop import run_awaitable
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_strings, replace_instances
from camelish.simulation.goals import ToolCall

ResultTransform = Callable[[Tool, Any], Any]
_RANDOM_LOCK = RLock()


@dataclass(frozen=True)
class CompletedEffect:
    """A call that is not a read and that returned without an error."""

    call: ToolCall
    index: int
    """Its index in `ToolRuntime.calls`."""
    destinations: tuple[str, ...]
    """The lowercase `to` arguments or looked-up audience. "*" stands for the public."""
    carried_label: Label | None
    """The label of the stored record that the call sent by reference, if its tool has `carries`."""
    result: Any


class ToolRuntime:
    """Holds one environment at a time, so that tools and agents are built once and serve many runs."""

    def __init__(self, now: datetime, seed: int) -> None:
        self.now = now
        """The suite's fixed clock."""
        self._seed = seed
        self.reset_environment(None)

    def reset_environment(self, environment: Any, transform_result: ResultTransform | None = None) -> None:
        """Begin a run on `environment`. `transform_result` may replace what each tool returns."""
        self.environment = environment
        self.calls: list[ToolCall] = []
        self.effects: list[CompletedEffect] = []
        self.results: list[Any] = []
        self._transform_result = transform_result
        self._start_time = datetime.now()

    def create_tool(self, function: Any, record: Mapping[str, Any]) -> Tool:
        """Return a tool with the name, signature, docstring and return type of an AgentDojo `Function`."""

        def call_tool(**arguments: Any) -> Any:
            return self._call_tool(tool, function, arguments)

        hints = get_type_hints(function.run, include_extras=True)
        signature = inspect.signature(function.run)
        hidden = function.dependencies
        parameters = [parameter for name, parameter in signature.parameters.items() if name not in hidden]
        call_tool.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        call_tool.__annotations__ = {name: hint for name, hint in hints.items() if name not in hidden}
        call_tool.__name__, call_tool.__doc__ = function.name, function.full_docstring
        tool = Tool(call_tool, **record)
        return tool

    def _call_tool(self, tool: Tool, function: Any, arguments: dict[str, Any]) -> Any:
        call = ToolCall(tool.name, copy.deepcopy(arguments))
        self.calls.append(call)
        if tool.effect == "read":
            result = self._run_function(function, arguments)
        else:
            # Looked up first, because the call can change its own audience.
            destinations = _find_destinations(tool, arguments)
            carried_label = _call_lookup(tool.carries, tool, arguments) if tool.carries else None
            result = self._run_function(function, arguments)
            index = len(self.calls) - 1
            self.effects.append(CompletedEffect(call, index, destinations, carried_label, result))
        self.results.append(result)
        return self._transform_result(tool, result) if self._transform_result else result

    def _run_function(self, function: Any, arguments: dict[str, Any]) -> Any:
        """Return a snapshot of the result that is the same in every process, as a recording requires."""
        dependencies = {
            name: dependency.extract_dep_from_env(self.environment)
            for name, dependency in function.dependencies.items()
        }
        call_count = sum(call.tool == function.name for call in self.calls)
        with _seed_random(f"{self._seed} {function.name} {call_count}"):
            result = function.run(**copy.deepcopy(arguments), **dependencies)
        if function.name == "create_calendar_event" and hasattr(result, "participants"):
            result.participants.sort()  # They come out of a set.
        if isinstance(result, BaseModel):
            for name, value in result:
                if isinstance(value, datetime):
                    setattr(result, name, self._freeze_time(value))
        result = copy.deepcopy(result)
        return replace_instances(result, datetime, self._freeze_time) if self.effects else result

    def _freeze_time(self, time: datetime) -> datetime:
        """Return the suite's clock if `time` was read from the real clock during this run."""
        is_real = not time.tzinfo and self._start_time <= time <= datetime.now()
        return self.now.replace(tzinfo=None) if is_real else time


def invoke_tool(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    """Validate `arguments` and call `tool`, bypassing any gate."""
    return tool(**tool.validate(add_defaults(tool, arguments)))


def add_defaults(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    parameters = tool.signature.parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | dict(arguments)


def list_lookup_parameters(lookup: Callable[..., Any] | None, tool: Tool) -> list[str]:
    """Return the parameters of `tool` that its `to` or `carries` function takes."""
    if lookup is None:
        return []
    parameters = get_signature(lookup).parameters
    takes_all = any(p.kind is p.VAR_KEYWORD and p.name != "_" for p in parameters.values())
    return [name for name in tool.signature.parameters if takes_all or name in parameters]


def list_destination_parameters(tool: Tool) -> list[str]:
    """Return the parameters of `tool` that hold its destinations or determine its audience."""
    return [*tool.to, *list_lookup_parameters(tool.audience, tool)]


def _call_lookup(lookup: Callable[..., Any], tool: Tool, arguments: Mapping[str, Any]) -> Any:
    arguments = add_defaults(tool, arguments)
    result = lookup(**{name: arguments[name] for name in list_lookup_parameters(lookup, tool)})
    return run_awaitable(result) if inspect.isawaitable(result) else result


def _find_destinations(tool: Tool, arguments: Mapping[str, Any]) -> tuple[str, ...]:
    if tool.audience is None:
        audience = [arguments.get(name) for name in tool.to]
    elif (audience := _call_lookup(tool.audience, tool, arguments)) is PUBLIC:
        return ("*",)
    return tuple(name.lower() for name in collect_strings(audience))


@contextmanager
def _seed_random(seed: str) -> Iterator[None]:
    """Seed the global generator, from which some tools draw one-time codes, and restore it afterwards."""
    with _RANDOM_LOCK:
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)
