"""Where labelled values leave and enter a plan: tool calls, `print` and `follow`."""

from functools import reduce
from typing import Any

from pydantic import ValidationError

from camelish.capabilities.declarations import UNLABELLED_RESULT, Declaration
from camelish.capabilities.taints import (
    CLEAN,
    Taint,
    as_cause,
    as_condition,
    combine,
    join,
    mix,
    read_through,
    steer,
)
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_leaves
from camelish.interpreter.errors import AnswerFailed, CallSkipped, ToolFailed
from camelish.interpreter.flow.adoption import adopt_value
from camelish.interpreter.flow.inspection import get_deep_label
from camelish.interpreter.flow.labeller import Labeller
from camelish.interpreter.flow.observed_destinations import list_destination_arguments
from camelish.interpreter.flow.state import Flow, PlanError
from camelish.interpreter.flow.streams import collect_items
from camelish.interpreter.flow.values import NONE, TrackedIterator, Value
from camelish.interpreter.library.allowed import ERRORS
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.functions import find_function
from camelish.interpreter.library.objects import SCALARS, SkippedResult
from camelish.interpreter.writes import NO_WRITES

_FOLLOW_DEPTH = 25  # of `limits.depth`, for each `follow` that is running
_STR = find_function(str)


class Pieces(list[Value]):
    """The parts of an f-string that is an argument of `print`. Each keeps its own label in the output."""


def _export_argument(flow: Flow, value: Value) -> Value:
    """Return `value` as data for a tool, with its deep label."""
    if type(value[0]) not in SCALARS:
        if type(value[0]) is TrackedIterator:
            value = collect_items(flow, value), CLEAN
        taint = get_deep_label(flow, value)
        flow.note_dependency(taint)
        value = export_value(flow, value[0], is_outgoing=True), taint
    return value if flow.followed is None else (value[0], join(value[1], flow.followed))


def _get_control(flow: Flow) -> Taint:
    control = combine(flow.pc, flow.minimum_pc)
    return control if flow.followed is None else combine(control, flow.followed)


def call_tool(tool: Tool, flow: Flow, /, *args: Value, **named: Value) -> Value:
    given = dict(zip(tool.positional, args, strict=False), **named)
    return _make_call(flow, tool, given, len(args) + len(named), is_result_used=True)


def call_tool_for_effect(tool: Tool, flow: Flow, /, *args: Value, **named: Value) -> Value:
    """As `call_tool`, for a statement that discards the result. `try` and `follow` still read its label."""
    is_watched = flow.try_depth > 0 or flow.indirect_writes is not NO_WRITES or flow.followed is not None
    given = dict(zip(tool.positional, args, strict=False), **named)
    return _make_call(flow, tool, given, len(args) + len(named), is_watched)


def _make_call(
    flow: Flow, tool: Tool, given: dict[str, Value], argument_count: int, is_result_used: bool
) -> Value:
    if len(given) < argument_count:
        raise TypeError(f"{tool.name}() got too many arguments, or one of them twice")
    arguments, taints, line = tool.defaults.copy(), tool.clean.copy(), flow.line
    for name, value in given.items():
        is_exported = type(value[0]) in SCALARS and flow.followed is None
        arguments[name], taints[name] = value if is_exported else _export_argument(flow, value)
    if flow.disclosed is not CLEAN:
        # Any literal could be the observed data, so whatever affected an argument could have picked from it.
        taints.update({name: join(taints[name], steer(flow.disclosed, taints[name])) for name in given})
    if flow.observed_destinations.is_active and tool.effect == "send":
        for name in list_destination_arguments(tool, arguments) & given.keys():
            taints[name] = flow.observed_destinations.label_destination(arguments[name], taints[name])
    try:
        arguments = tool.validate(arguments)
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors()[:5])
        cause = mix(reduce(join, taints.values(), CLEAN))
        raise flow.build_error(ValueError(f"invalid arguments: {faults}"), cause, line, tool.name) from None
    flow.charge_limit("tool_calls", 1)
    control = as_condition(_get_control(flow))
    has_lookup = tool.audience or tool.carries or tool.get_target_label
    if has_lookup and not _covers_result(flow.everything_read, tool):
        _receive_result(flow, tool, -1, None, UNLABELLED_RESULT)  # what a look-up reads can hold the call
    try:
        result, index, declaration = flow.call_host(
            flow.host.call, tool, arguments, taints, control, line, flow.follows_untrusted_text
        )
    except CallSkipped as skipped:
        return SkippedResult(skipped), CLEAN
    except ToolFailed as failure:
        value = _receive_result(flow, tool, failure.call, None, UNLABELLED_RESULT)
        _, taint = _steer_result(flow, value, taints, control)
        raise flow.build_error(_build_tool_error(failure), taint, line, tool.name) from None
    if is_result_used:
        return _steer_result(flow, _receive_result(flow, tool, index, result, declaration), taints, control)
    if (
        result is not None
        or declaration is not UNLABELLED_RESULT
        or not _covers_result(flow.everything_read, tool)
    ):
        _receive_result(flow, tool, index, result, declaration)
    return NONE


def _covers_result(taint: Taint, tool: Tool) -> bool:
    """Whether an unlabelled result of `tool` would add nothing to `taint`."""
    return taint.is_saturated and taint.is_secret and tool.name in taint.sources


def _receive_result(flow: Flow, tool: Tool, call_index: int, result: Any, declaration: Declaration) -> Value:
    """Return a copy of `result` with its declared labels."""
    raw, labeller = adopt_value(flow, result, is_external=True), Labeller(flow, tool.name, call_index)
    taint = labeller.label_result(raw, declaration)
    flow.everything_read = combine(flow.everything_read, labeller.everything)
    if tool.planner_visible:
        flow.visible_scalars.setdefault(tool.name, set()).update(map(repr, collect_leaves(result, keys=True)))
    return raw, taint


def _steer_result(flow: Flow, result: Value, taints: dict[str, Taint], control: Taint) -> Value:
    """Return `result` steered by its call's arguments and conditions."""
    cause = as_cause(steer(reduce(join, taints.values(), CLEAN), control))
    value = result[0], read_through(result[1], cause)
    if flow.followed is not None:
        flow.followed = mix(flow.followed, get_deep_label(flow, value))
    return value


def _build_tool_error(failure: ToolFailed) -> Exception:
    """Return an error that has only the real one's text, and that handlers match by its classes' names."""
    bases = [ERRORS[kind] for kind in failure.kinds if kind in ERRORS] or [Exception]
    namespace = {"kinds": failure.kinds, "__str__": Exception.__str__}
    error: Exception = type(failure.kinds[0], (bases[0],), namespace)(str(failure))
    return error


def print_values(
    flow: Flow, /, *values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE
) -> Value:
    if not all(raw is None or isinstance(raw, str) for raw, _ in (sep, end)):
        raise TypeError("sep and end must be None or a string")
    pieces: list[Value] = []
    for index, value in enumerate(values):
        if index:
            pieces.append((" " if sep[0] is None else sep[0], sep[1]))
        pieces += value[0] if type(value[0]) is Pieces else [flow.apply(flow, flow.line, _STR, (value,))]
    pieces.append(("\n" if end[0] is None else end[0], end[1]))
    control = _get_control(flow)
    for text, taint in pieces:
        flow.output_length += len(text)
        flow.check_text_length(flow.output_length)
        flow.charge_items(1, len(flow.output))
        flow.output.append((str(text), steer(join(taint, flow.followed or CLEAN), control)))
    return NONE


def follow_text(flow: Flow, /, text: Value) -> Value:
    """Run the plan that a fresh planner writes for `text`. What it reads steers the rest of the run."""
    words, taint = _export_argument(flow, text)
    line, has_failed = flow.line, False
    saved = {name: getattr(flow, name) for name in _REPLACED_BY_FOLLOW}
    flow.followed, flow.follows_untrusted_text = (
        mix(taint),
        flow.follows_untrusted_text or bool(taint.influence),
    )
    flow.globals, flow.handled_errors, flow.try_depth, flow.region = {}, [], 0, None
    flow.call_depth += _FOLLOW_DEPTH
    try:
        if flow.call_depth > flow.limits.depth:
            raise flow.build_limit_error("depth")
        flow.charge_limit("model_calls", 1)
        flow.program = flow.call_host(flow.compile_followed_text, str(words))
        flow.indirect_writes = flow.program.indirect_writes
        flow.program.body(flow, flow.globals)
    except PlanError, AnswerFailed:
        has_failed = True
    finally:
        everything = mix(flow.followed, flow.pc)
        for name, value in saved.items():
            setattr(flow, name, value)
    if flow.followed is not None:
        flow.followed = mix(flow.followed, everything)
    flow.raise_pc(everything)
    if has_failed:  # the text could choose even the type and the line of the failure
        raise flow.build_error(
            AnswerFailed("the plan for the followed text failed"), everything, line, "follow"
        )
    return NONE


_REPLACED_BY_FOLLOW = (
    *("followed", "follows_untrusted_text", "globals", "handled_errors", "try_depth", "region"),
    *("call_depth", "program", "indirect_writes"),
)
