"""The state of a running plan: `pc`, the regions that raise it, and the write barrier.

An assignment does not copy `pc` into the variable. Instead, the end of a region labels everything that the
region could have written. Until then `pc` itself covers those values, because every effect carries it.
"""

from collections.abc import Callable
from datetime import datetime
from time import perf_counter
from typing import Any, NamedTuple

from camelish.capabilities.taints import CLEAN, Taint, combine, steer
from camelish.interpreter.errors import AnswerFailed, Halt, ToolFailed
from camelish.interpreter.flow.observed_destinations import ObservedDestinations
from camelish.interpreter.flow.shown import ShownLists
from camelish.interpreter.flow.sweeps import Sweeps, apply_mutation
from camelish.interpreter.flow.values import (
    NO_LABELS,
    NONE,
    SEQUENCE_TYPES,
    TRACKED_TYPES,
    Env,
    Execute,
    Labels,
    TrackedList,
    Value,
)
from camelish.interpreter.frames import GLOBAL, Variable
from camelish.interpreter.host import Host
from camelish.interpreter.library.runtime import QuestionKind, Runtime
from camelish.interpreter.limits import Limits
from camelish.interpreter.mutations import Effect, Mutations
from camelish.interpreter.writes import NO_WRITES, Target, Writes


class PlanError(BaseException):
    """An exception on its way through the plan. `taint` covers its cause and its message.

    It is not an `Exception`, so that `except Exception` catches only the host's own errors.
    """

    def __init__(self, error: BaseException, taint: Taint, line: int, tool: str | None = None) -> None:
        self.error = error
        self.taint = taint
        self.line = line
        self.tool = tool


class HostError(Halt):
    """Carries an error that the plan must not catch, such as a provider's outage, past its handlers."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class UndeclaredWriteError(Halt):
    """A mutation was missing from its region's write set. It is raised only if `Flow.is_strict`."""


class Program(NamedTuple):
    """A compiled plan. It holds no state of any run."""

    body: Execute
    indirect_writes: Writes
    """What could be written whenever a value is called or iterated over."""
    shares_iterators: bool
    get_code: Callable[[Any], Any]
    """Returns the compiled form of a function's syntax node."""


class Flow(Runtime):
    """What all the compiled code of one run shares."""

    # With this many attributes, CPython reads an instance's dictionary much more slowly than a slot.
    __slots__ = (
        *("apply", "call", "clock", "closure_taints", "compile_followed_text", "disclosed"),
        "observed_destinations",
        *("everything_read", "followed", "follows_untrusted_text", "globals", "handled_errors", "host"),
        *("indirect_writes", "is_exact", "is_recursing", "line", "minimum_pc", "observation", "output"),
        *("output_length", "pc", "plan_index", "program", "raised", "region", "running_code"),
        *("selected_texts", "shown_lists", "sweeps", "template_field", "try_depth", "visible_scalars"),
    )

    is_strict = False
    """Whether the write barrier raises. Tests set it. Otherwise the barrier labels the rest of the run."""

    uses_shortcuts = True
    """Whether common cases skip the dispatcher. A differential test shows that this changes no label."""

    program: Program
    # These break import cycles. The interpreter sets them.
    call: Callable[[Flow, int, Value, list[Value], dict[str, Value]], Value]
    apply: Callable[..., Value]
    compile_followed_text: Callable[[str], Program]

    def __init__(self, host: Host, limits: Limits, is_exact: bool) -> None:
        super().__init__(limits)
        self.host = host
        self.is_exact = is_exact
        """Whether taints record their full provenance, for an explanation."""
        self.pc = CLEAN
        self.raised = CLEAN
        """The part of `pc` that the innermost region has added."""
        self.region: tuple[Writes, Env, int] | None = None
        """The write set, the scope and the entry time of the innermost region with a labelled condition."""
        self.minimum_pc = CLEAN
        """Steers every later effect, after an undeclared write, or a chat turn that repaired or observed."""
        self.try_depth = 0
        self.running_code: list[Any] = []
        """The compiled form of each of the plan's functions that is running."""
        self.is_recursing = False
        """Whether any function is in `running_code` twice."""
        self.indirect_writes = NO_WRITES
        self.clock = 0
        self.sweeps = Sweeps()
        self.globals: Env = {}
        self.closure_taints: dict[Variable, Taint] = {}
        """What decided the assignments to variables that only a closure can reach."""
        self.plan_index = 0
        self.line = 0
        self.observation: Any = None
        """The conservative operation that is running."""
        self.everything_read = CLEAN
        """Every tool result so far, as a condition."""
        self.followed: Taint | None = None
        """Inside `follow`: its text, and all that its plan has read since."""
        self.follows_untrusted_text = False
        self.observed_destinations = ObservedDestinations()
        self.disclosed = CLEAN
        """The data that `observe` has shown the planner, which any later literal could contain."""
        self.visible_scalars: dict[str, set[str]] = {}
        """The `repr` of each scalar that a `planner_visible` tool has returned, by the tool's name."""
        self.handled_errors: list[PlanError] = []
        self.output: list[tuple[str, Taint]] = []
        self.output_length = 0
        self.shown_lists = ShownLists()
        self.selected_texts: set[str] = set()
        """Each `Literal` or enum text that the quarantined model has answered with."""
        self.template_field = NONE
        """The value that `selections.build_template` passes to the code that it wraps."""

    def run_region(
        self, condition: Taint, writes: Writes, env: Env, body: Execute, history: Taint = CLEAN
    ) -> tuple[Any, Taint]:
        """Run `body` with `condition` added to `pc`. Return its result, and all that it ran under.

        Afterwards everything in `writes` is steered by that, and by `history`. `pc` is then restored, unless
        the body could have skipped later code: it can exit, it raised an error, or a `try` is active. In
        those cases the enclosing region inherits the condition, and so labels the skipped code in its turn.
        """
        outer_pc, outer_raised, outer_region = self.pc, self.raised, self.region
        self.raised = condition
        self.clock = entry_time = self.clock + 1
        if condition is not CLEAN:
            self.region = writes, env, entry_time
            if condition is not outer_pc:
                self.pc = condition if outer_pc is CLEAN else combine(outer_pc, condition)
        skips_later_code = True
        try:
            result = body(self, env)
            skips_later_code = self.try_depth > 0 or writes.can_exit
            return result, self.raised
        finally:
            raised = self.raised
            self.pc, self.raised, self.region = outer_pc, outer_raised, outer_region
            if writes.can_write and (raised is not CLEAN or history is not CLEAN):
                self.mark_writes(writes, env, raised if history is CLEAN else combine(history, raised))
                if writes.local_targets and raised is not condition:
                    self._mark_local_targets(writes, env, raised, entry_time)
            if skips_later_code and raised is not outer_raised:
                self.raise_pc(raised)

    def skip_region(self, condition: Taint, writes: Writes, env: Env) -> None:
        """End a region that did not run, but that `condition` could have made run, or run again."""
        if writes.can_write:
            self.mark_writes(writes, env, condition)
        if writes.can_exit or self.try_depth:
            self.raise_pc(condition)

    def run_without_guard(self, unguarded_pc: Taint, env: Env, loop: Execute) -> Value | None:
        """Run `loop` without the emptiness test that guards it, which each item's presence implies.

        `unguarded_pc` has every other condition: those from before the test, and those since.
        """
        guarded_pc, self.pc = self.pc, unguarded_pc
        try:
            return loop(self, env)
        finally:
            self.pc = combine(guarded_pc, self.pc)

    def raise_pc(self, condition: Taint) -> None:
        """Add `condition` to the innermost region, for the rest of that region."""
        if condition is not self.raised and condition is not CLEAN:
            is_whole_pc = self.pc is self.raised
            self.raised = condition if self.raised is CLEAN else combine(self.raised, condition)
            self.pc = self.raised if is_whole_pc else combine(self.pc, condition)

    def note_dependency(self, taint: Taint) -> None:
        """Record that `taint` could decide whether an error is raised, or whether indirect code runs."""
        if self.try_depth:
            self.raise_pc(taint)
        if self.indirect_writes is not NO_WRITES:
            self.skip_region(taint, self.indirect_writes, self.globals)

    def get_scope(self, env: Env, hops: int) -> Env:
        if hops == GLOBAL:
            return self.globals
        for _ in range(hops):
            env = env["^"]
        return env

    def mark_writes(self, writes: Writes, env: Env, condition: Taint) -> None:
        """Steer everything in `writes` by `condition`."""
        if condition is CLEAN:
            return
        for name, hops in writes.variables:
            scope = self.get_scope(env, hops) if hops else env
            if value := scope.get(name):
                if (taint := steer(value[1], condition)) is not value[1]:
                    scope[name] = value[0], taint
            else:
                scope["?" + name] = combine(scope.get("?" + name, CLEAN), condition)
        for variable in writes.closure_variables:
            self.closure_taints[variable] = combine(self.closure_taints.get(variable, CLEAN), condition)
        if writes.marked_targets:
            self.mark_targets(writes.marked_targets, env, condition)
        if writes.sweeps:
            self.sweep_containers(writes.sweeps, condition)

    def mark_targets(self, targets: tuple[Target, ...], env: Env, condition: Taint) -> None:
        """Steer the container that each of `targets` holds by `condition`."""
        for target in targets:
            scope = self.get_scope(env, target.hops) if target.hops else env
            container: Any
            container, reference = scope.get(target.name) or (None, scope.get("?" + target.name, CLEAN))
            if type(container) is TrackedList and target.is_list_growth and container.labels:
                container.labels.order = combine(container.labels.order, condition)
            elif type(container) in TRACKED_TYPES:
                self._mark_container(container, target.mutations, condition)
            if reference is not CLEAN and not target.is_owned:  # with other data, it could be another one
                self.sweep_containers(target.mutations, reference)

    def _mark_local_targets(self, writes: Writes, env: Env, condition: Taint, entry_time: int) -> None:
        """Label the region's own containers, which it could have stored elsewhere before `pc` rose."""
        for target in writes.local_targets:
            container, _ = self.get_scope(env, target.hops).get(target.name) or NONE
            if type(container) in TRACKED_TYPES and container.created >= entry_time:
                self._mark_container(container, target.mutations, condition)

    def _mark_container(self, container: Any, mutations: Mutations, condition: Taint) -> None:
        for mutation in mutations:
            if mutation.family in container.families:
                apply_mutation(container, self.get_own_labels(container), mutation, condition)

    def could_mutate(self, writes: Writes, env: Env, sequence: Any) -> bool:
        """Whether a region with `writes` could change the existing `sequence`, or its labels."""
        for target in writes.targets:
            if (
                not target.is_owned
                or (self.get_scope(env, target.hops).get(target.name) or NONE)[0] is sequence
            ):
                return True
        return any(mutation.family == "list" for mutation in writes.sweeps) if writes.sweeps else False

    def sweep_containers(self, mutations: Mutations, condition: Taint) -> None:
        """Record that `condition` decided `mutations`, which could have reached any existing container."""
        if condition is not CLEAN:
            self.sweeps.record_sweep(mutations, self.clock, condition)
            self.clock += 1

    def get_labels(self, container: Any) -> Labels:
        """Return the labels of `container`, with all sweeps applied. They must not be changed."""
        labels: Labels | None = container.labels
        if labels is None:
            if self.sweeps.last_time < 0 or not self.sweeps.has_sweep_since_creation(container):
                return NO_LABELS
            labels = self._attach_labels(container)
        if labels.synced <= self.sweeps.last_time:
            self.sweeps.apply_pending(container, labels, self.clock)
        return labels

    def get_own_labels(self, container: Any) -> Labels:
        """As `get_labels`, but never the shared `NO_LABELS`."""
        labels: Labels = container.labels or self._attach_labels(container)
        if labels.synced <= self.sweeps.last_time:
            self.sweeps.apply_pending(container, labels, self.clock)
        return labels

    def _attach_labels(self, container: Any) -> Labels:
        labels = Labels([] if type(container) in SEQUENCE_TYPES else {}, container.created, CLEAN, True)
        container.labels = labels
        return labels

    def prepare_mutation(self, container: Any, effect: Effect) -> Labels:
        """Pass the write barrier, and return the labels of a container that is about to be mutated."""
        labels: Labels | None = container.labels
        if labels is None or labels.synced <= self.sweeps.last_time:
            labels = self.get_own_labels(container)
        labels.was_mutated = True
        if self.region is None:
            return labels
        writes, env, entry_time = self.region
        if container.created >= entry_time:
            return labels
        for target in writes.targets:
            value = (self.get_scope(env, target.hops) if target.hops else env).get(target.name)
            if value and value[0] is container:
                if target.is_list_growth and effect is _GROWTH and type(container) is TrackedList:
                    return labels
                if _covers_mutation(target.mutations, container, effect):
                    return labels
        if not _covers_mutation(writes.sweeps, container, effect):
            self.report_undeclared_write()
        return labels

    def report_undeclared_write(self) -> None:
        if self.is_strict:
            raise UndeclaredWriteError(f"line {self.line} makes a write that its region does not declare")
        self.minimum_pc = combine(self.minimum_pc, combine(self.pc, self.everything_read))

    def build_error(
        self, error: Exception, taint: Taint, line: int, tool: str | None = None
    ) -> BaseException:
        """Return what to raise for an `error` that `taint` caused, and raise `pc` by that taint."""
        if isinstance(error, RecursionError | MemoryError):
            return self.build_limit_error("depth" if isinstance(error, RecursionError) else "memory")
        self.raise_pc(taint)
        return PlanError(error, steer(taint, self.pc), line, tool)

    def call_host(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call the host. The time does not count, and the plan can catch only a tool's or a model's error."""
        start = perf_counter()
        try:
            return function(*args)
        except ToolFailed, AnswerFailed:
            raise
        except Exception as error:
            raise HostError(error) from None
        finally:
            self.deadline += perf_counter() - start

    def read_clock(self) -> datetime:
        now: datetime = self.call_host(self.host.now)
        return now

    def ask_model(self, kind: QuestionKind, instruction: str, inputs: list[Any], schema: Any) -> list[Any]:
        answers: list[Any] = self.observation.ask_model(kind, instruction, inputs, schema)
        return answers


def skip_statement(flow: Flow, env: Env) -> None:
    return None


def _covers_mutation(mutations: Mutations, container: Any, effect: Effect) -> bool:
    for mutation in mutations:
        if mutation.family in container.families and (effect is _GROWTH or mutation.effect is not _GROWTH):
            return True
    return False


_GROWTH = Effect.GROWTH  # a global is read faster than an enum's member
