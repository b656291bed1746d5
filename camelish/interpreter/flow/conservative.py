"""The default rule for every operation.

The operation runs on plain values. Its result, its error and the container that it mutates get the deep label
of all its inputs. If it calls a function or advances an iterator, that code runs under everything that the
operation has seen so far, and what the code returns is one more input.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from camelish.capabilities.taints import CLEAN, Taint, as_condition, build_taint, mix, steer
from camelish.interpreter.errors import AnswerFailed
from camelish.interpreter.flow.adoption import adopt_value
from camelish.interpreter.flow.inspection import get_deep_label
from camelish.interpreter.flow.iterators import announce_label, open_iterator, pull_cell
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import (
    CONTAINER_TYPES,
    EARLY_ABSENCE,
    NESTING_TYPES,
    SEQUENCE_TYPES,
    SET_TYPES,
    Cell,
    Labels,
    Marker,
    TrackedIterator,
    Value,
)
from camelish.interpreter.host import Question
from camelish.interpreter.library.objects import SCALARS, Callback, is_callable, reject_skipped
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.library.runtime import QuestionKind
from camelish.interpreter.limits import SHORT_TEXT
from camelish.interpreter.writes import NO_WRITES

Merge = Callable[[Taint, Taint], Taint]
NO_KEYWORDS: dict[str, Value] = {}
MODEL_ANSWER = build_taint()
"""Says nothing but that a value is not the plan's own, so that the planner is never shown it."""
_END = object()
_SCANNED_TYPES = (str, list, dict)
_BULK_METHODS = ("update", "subtract", "extend")


def compute_result(
    flow: Flow,
    operation: Operation,
    args: Sequence[Value],
    named: dict[str, Value] = NO_KEYWORDS,
    observation: Observation | None = None,
) -> Value:
    """Run `operation` and label its result conservatively. A precise rule may prepare `observation`."""
    observation = observation or Observation(flow, [*args, *named.values()] if named else args)
    if operation.mutations and type(args[0][0]) in CONTAINER_TYPES:
        observation.begin_mutation(operation, args[0][0])
    raws = [flow] if operation.takes_runtime else []
    for raw, _ in args:
        raws.append(observation.pass_argument(raw, operation))
    keywords = named and {name: observation.pass_argument(raw, operation) for name, (raw, _) in named.items()}
    result = observation.run_host_code(operation.name, operation.function, raws, keywords)
    if observation.receiver is not None:
        observation.end_mutation()
    if type(result) not in SCALARS and _is_host_iterator(result):
        result = TrackedIterator(flow, observation.iter_host_cells(result))
    return result, observation.label


def compute_scalar(
    flow: Flow, operation: Operation, args: Sequence[Value], merge: Merge = mix, label: Taint | None = None
) -> Value:
    """As `compute_result`, for an `operation` that returns a scalar and has no side effect.

    `merge` and `label` are as in `Observation`, which the shortcut omits if no argument can run plan code.
    """
    is_watched = flow.try_depth or flow.indirect_writes is not NO_WRITES
    if flow.uses_shortcuts and not is_watched and (raws := _unwrap_short_values(args)):
        try:
            result = operation.function(flow, *raws) if operation.takes_runtime else operation.function(*raws)
        except Exception:
            pass  # `compute_result` raises it again, with its label
        else:
            flow.charge_result(result)
            if label is not None:
                return result, label if label.is_computed else merge(CLEAN, label)
            label = CLEAN
            for value in args:
                if (taint := get_deep_label(flow, value)) is not CLEAN:
                    label = merge(label, taint)
            return result, label
    observation = Observation(flow, args if label is None else (), merge, label)
    return compute_result(flow, operation, args, observation=observation)


def _unwrap_short_values(args: Sequence[Value]) -> list[Any] | None:
    """Return the raw `args`, or None unless each is a short scalar or a short sequence of scalars."""
    raws = []
    for raw, _ in args:
        if type(raw) in SEQUENCE_TYPES:
            if len(raw) > SHORT_TEXT or not SCALARS.issuperset(map(type, raw)):
                return None
        elif type(raw) not in SCALARS or (type(raw) is str and len(raw) > SHORT_TEXT):
            return None
        raws.append(raw)
    return raws


class Observation:
    """Everything that one operation has seen. `label` only rises."""

    opened: dict[TrackedIterator, Iterator[Cell]] | None = None
    question_sources: list[frozenset[str]] | None = None
    """For each question of a model helper, the tools that its data came from."""
    has_run_plan_code = False
    """Whether a function or an iterator gave it more inputs. A precise rule must then keep `label`."""
    failure_label = CLEAN
    """What an error reveals beyond `label`."""

    def __init__(
        self, flow: Flow, inputs: Sequence[Value], merge: Merge = mix, label: Taint | None = None
    ) -> None:
        """A precise rule may give `label`, where it knows that less than the deep label matters."""
        self.flow = flow
        self.inputs = inputs
        self.merge = merge
        self.line = flow.line
        self.receiver: Any = None
        self.label = CLEAN
        if label is None:
            self.absorb_inputs()
        else:
            self.absorb_label(label)

    def absorb_inputs(self) -> None:
        for value in self.inputs:
            if type(value[0]) in NESTING_TYPES:
                self.absorb_label(get_deep_label(self.flow, value))
            elif value[1] is not CLEAN:
                self.absorb_label(value[1])

    def absorb_label(self, taint: Taint) -> None:
        if taint is not CLEAN:
            self.label = self.merge(self.label, taint)
            if self.receiver is not None:
                self.label_receiver()

    def pass_argument(self, raw: Any, operation: Operation) -> Any:
        if type(raw) in SCALARS or type(raw) in NESTING_TYPES:
            if isinstance(raw, _SCANNED_TYPES) and len(raw) > SHORT_TEXT:
                self.flow.charge_scan(len(raw))
            return raw
        reject_skipped(raw)
        if operation.takes_callbacks and is_callable(raw):
            return Callback(raw, partial(_call_back, self.flow))
        return raw

    def run_host_code(self, name: str, function: Callable[..., Any], args: Any, named: Any) -> Any:
        flow = self.flow
        outer, flow.observation = flow.observation, self
        try:
            result = function(*args, **named)
            flow.charge_result(result)
            if type(result) not in SCALARS and result is not _END and not _is_host_iterator(result):
                result = adopt_value(flow, result)
        except Exception as error:
            helper = name if isinstance(error, AnswerFailed) else None
            raise flow.build_error(error, mix(self.label, self.failure_label), self.line, helper) from None
        finally:
            flow.observation = outer
        flow.note_dependency(self.label)
        return result

    def begin_mutation(self, operation: Operation, container: Any) -> None:
        """Give `container` one label for all its items, before the host can move any of them."""
        effects = [m.effect for m in operation.mutations if m.family in container.families]
        if not effects:
            return
        labels = self.flow.prepare_mutation(container, effects[0])
        labels.items.clear()
        labels.summary = CLEAN
        labels.note_change()
        if type(container) not in SET_TYPES and not self.adds_only_scalars(operation):
            labels.is_flat = False
        self.receiver, self.size = container, len(container) if hasattr(container, "__len__") else 0
        self.label_receiver()

    def adds_only_scalars(self, operation: Operation) -> bool:
        """Whether the operation is certain to store no container in its receiver."""
        reads_items = operation.name.endswith(_BULK_METHODS)
        for raw, _ in self.inputs[1:]:
            is_flat = reads_items and isinstance(raw, (list, dict)) and SCALARS.issuperset(map(type, raw))
            if type(raw) not in SCALARS and not (is_flat and _has_scalar_values(raw)):
                return False
        return True

    def label_receiver(self) -> None:
        labels: Labels = self.flow.get_own_labels(self.receiver)
        labels.base = steer(mix(labels.base, self.label), self.flow.pc)
        labels.order = steer(labels.base, labels.order)

    def end_mutation(self) -> None:
        if hasattr(self.receiver, "__len__"):
            self.flow.charge_items(max(0, len(self.receiver) - self.size), self.size)

    def absorb_plan_value(self, value: Value) -> None:
        """Absorb what the plan's code has returned, and whatever it could have done to the inputs."""
        self.has_run_plan_code = True
        self.absorb_label(get_deep_label(self.flow, value) if type(value[0]) in NESTING_TYPES else value[1])
        if self.flow.indirect_writes is not NO_WRITES:
            self.absorb_inputs()

    def advance_iterator(self, iterator: TrackedIterator) -> Any:
        self.opened = self.opened or {}
        if iterator not in self.opened:
            self.opened[iterator] = open_iterator(self.flow, iterator, CLEAN)[0]
        while cell := pull_cell(self.flow, self.opened[iterator], self.label):
            raw, taint, presence = cell
            if type(raw) is not Marker:
                self.flow.charge_steps(2)
                self.absorb_plan_value((raw, taint if taint is presence else steer(taint, presence)))
                return raw
            if raw is not EARLY_ABSENCE:
                self.absorb_label(as_condition(presence))
        self.absorb_plan_value((None, CLEAN))
        raise StopIteration

    def iter_host_cells(self, iterator: Iterator[Any]) -> Iterator[Cell]:
        """Advance an iterator that the host made from the inputs, which it may read at each step."""
        is_constant = all(type(raw) in SCALARS or type(raw) is range for raw, _ in self.inputs)
        announced = None
        while True:
            if not is_constant:
                self.absorb_inputs()
            item = self.run_host_code("next", next, (iterator, _END), NO_KEYWORDS)
            if self.label is not announced:
                yield announce_label(self.flow, announced := self.label)
            if item is _END:
                return
            yield item, self.label, self.label

    def ask_model(self, kind: QuestionKind, instruction: str, inputs: list[Any], schema: Any) -> list[Any]:
        flow = self.flow
        followed = flow.followed.sources if flow.followed else frozenset()
        sources = self.question_sources or [self.label.sources] * len(inputs)
        questions = [
            Question(kind, instruction, data, schema, tuple(sorted(names | followed)))
            for data, names in zip(inputs, sources, strict=True)
        ]
        self.absorb_label(MODEL_ANSWER)
        answers: list[Any] = flow.call_host(flow.host.ask, questions)
        return answers


def _is_host_iterator(raw: Any) -> bool:
    return hasattr(raw, "__next__") and type(raw) is not TrackedIterator and not isinstance(raw, type)


def _has_scalar_values(container: Any) -> bool:
    return not isinstance(container, dict) or SCALARS.issuperset(map(type, container.values()))


def _call_back(flow: Flow, function: Any, *raws: Any) -> Any:
    observation: Observation = flow.observation
    args = [(adopt_value(flow, raw), observation.label) for raw in raws]
    value = flow.call(flow, observation.line, (function, as_condition(observation.label)), args, NO_KEYWORDS)
    observation.absorb_plan_value(value)
    return value[0]
