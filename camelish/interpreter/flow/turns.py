"""The boundaries of a plan: its start, its failure, and the end of a chat's turn."""

from collections.abc import Callable, Container, Iterable
from typing import Any

from camelish.capabilities.taints import CLEAN, combine
from camelish.capabilities.tools import Tool
from camelish.interpreter.errors import PlanFailed
from camelish.interpreter.flow.adoption import adopt_value
from camelish.interpreter.flow.disclosure import Disclosure, ObserveCalled, disclose_value
from camelish.interpreter.flow.dispatch import apply_operation, call_value
from camelish.interpreter.flow.inspection import get_presence_label
from camelish.interpreter.flow.shown import distribute_base_label
from camelish.interpreter.flow.state import Flow, HostError, PlanError, Program
from camelish.interpreter.flow.variables import LOST_PREFIX
from camelish.interpreter.host import Host
from camelish.interpreter.limits import Limits
from camelish.interpreter.vocabulary import Vocabulary
from camelish.interpreter.writes import Writes


def create_flow(
    host: Host, limits: Limits, is_exact: bool, compile_followed_text: Callable[[str], Program]
) -> Flow:
    flow = Flow(host, limits, is_exact)
    flow.call, flow.apply, flow.compile_followed_text = call_value, apply_operation, compile_followed_text
    return flow


def _run_timed[T](flow: Flow, function: Callable[[], T]) -> T:
    """Run `function`, or raise `PlanFailed`. Whatever caused a failure stays in `pc`, for the repair."""
    try:
        with flow.measure_time():
            return function()
    except PlanError as failure:
        flow.raise_pc(failure.taint)
        kind, is_clean = type(failure.error).__name__, failure.taint is CLEAN
        error: BaseException = PlanFailed(kind, failure.line, failure.tool, str(failure.error), is_clean)
    except HostError as passing:
        error = passing.error
    except RecursionError:
        error = flow.build_limit_error("depth")
    raise error  # outside the handlers, so that no data is attached to it as its context


def run_program(flow: Flow, program: Program, get_vocabulary: Callable[[], Vocabulary]) -> Disclosure | None:
    """Run `program`. If it ends in `observe`, return what the planner is shown."""

    def run_body() -> Disclosure | None:
        try:
            program.body(flow, flow.globals)
        except ObserveCalled as call:
            observe_call = call
        else:
            flow.shown_lists.is_plan_complete = True
            return None
        return disclose_value(flow, observe_call, get_vocabulary())

    flow.program, flow.indirect_writes = program, program.indirect_writes
    flow.plan_index += 1
    if flow.observed_destinations.is_active:
        flow.observed_destinations.plan_constants = get_vocabulary().constants
    flow.shown_lists.begin_plan()
    return _run_timed(flow, run_body)


def bind_result(flow: Flow, name: str, tool: Tool, arguments: dict[str, Any]) -> None:
    """Assign the result of a call to the variable `name`. The run is about that result, so it steers all."""

    def call_tool() -> None:
        named = {key: (adopt_value(flow, value, is_external=True), CLEAN) for key, value in arguments.items()}
        value = flow.globals[name] = call_value(flow, 0, (tool, CLEAN), [], named)
        flow.raise_pc(get_presence_label(flow, value))

    _run_timed(flow, call_tool)


def end_failed_plan(flow: Flow, writes: Writes, bound_once: Iterable[str]) -> None:
    """Label what a failed plan leaves to its repair. Anything that it read could have made it fail sooner."""
    exempt = {name: flow.globals[name] for name in bound_once if name in flow.globals}
    flow.mark_writes(writes, flow.globals, flow.everything_read)
    flow.globals.update(exempt)


def end_turn(
    flow: Flow,
    writes: Writes,
    bound_once: Iterable[str],
    bound_before: Container[str],
    has_next_plan: bool,
    shown_names: Iterable[str],
) -> None:
    """Label what a turn leaves behind, and clear `pc` for the next one.

    Anything that the chat has read could have stopped the turn early, with an error or a hold, so it steers
    all of `writes`. A new variable that only one statement binds is exempt: it has that value or none, and to
    read it when it has none ends the plan. A variable in `shown_names` is treated likewise, even if it is
    not new, so that each turn can show a list under the same name.
    """
    if has_next_plan:  # the planner of every later turn sees it, and so what led to it
        flow.minimum_pc = combine(flow.minimum_pc, flow.pc)
    exempt = {name: flow.globals.get(name) for name in bound_once if name not in bound_before}
    for name in () if has_next_plan else shown_names:
        if name not in exempt and not flow.shown_lists.is_plan_complete:
            flow.globals.pop(name, None)
        exempt[name] = flow.globals.get(name)
    flow.shown_lists.end_turn(writes)
    unchanged_lists = _list_unchanged_shown_lists(flow)
    flow.mark_writes(writes, flow.globals, combine(flow.pc, flow.everything_read))
    for sequence in unchanged_lists:
        distribute_base_label(sequence, flow.get_own_labels(sequence))
    for name, value in exempt.items():
        if value is None:
            flow.globals[LOST_PREFIX + name] = CLEAN
        elif flow.pc is CLEAN:
            flow.globals[name] = value
    flow.pc = flow.raised = CLEAN
    flow.output, flow.output_length = [], 0
    flow.reset_limits()


def _list_unchanged_shown_lists(flow: Flow) -> list[Any]:
    """Return the seen lists that only an early stop, which did not happen, could have left different."""
    if not flow.shown_lists.is_plan_complete:
        return []
    sequences = (shown.sequence for shown in flow.shown_lists.seen.values())
    return [sequence for sequence in sequences if flow.get_labels(sequence).base is CLEAN]
