"""A boolean, `Literal` or enum answer selects one of the schema's constants: it is steered, not written."""

from collections.abc import Callable, Iterator
from enum import Enum, Flag
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from camelish.capabilities.taints import CLEAN, Taint, as_cause, as_condition, join
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import (
    CONTAINER_TYPES,
    Env,
    Evaluate,
    Labels,
    TrackedList,
    TrackedRecord,
    Value,
)


def list_constants(annotation: Any) -> list[Any] | None:
    """Return every value of the type `annotation`, or None unless it lists them all."""
    if annotation is bool:
        return [False, True]
    if annotation is type(None):
        return [None]
    if isinstance(annotation, type) and issubclass(annotation, Enum) and not issubclass(annotation, Flag):
        return list(annotation)
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    if get_origin(annotation) is not Union:
        return None
    constants = []
    for option in get_args(annotation):
        if (option_constants := list_constants(option)) is None:
            return None
        constants += option_constants
    return constants


def label_selection(selected: Taint, request: Taint) -> Taint:
    """Return the taint of a value that a model selected. `request` is the label of all that the model read.

    If a stranger's text could tell the model which private data to encode, the selection is that data.
    """
    return join(selected, as_cause(request)) if request.picked and not selected.private else selected


class AnswerLabeller:
    """Labels one answer. `written` is the label of free text in it, and `selected` that of a constant."""

    def __init__(self, flow: Flow, written: Taint, selected: Taint) -> None:
        self._flow = flow
        self._written = written
        self._selected = label_selection(selected, written)

    def label_answer(self, answer: Any, schema: Any, default: Any = None) -> Taint:
        """Label the inside of `answer`, which is new, and return the taint of the reference to it.

        `default` is that of `extract_each`.
        """
        if list_constants(schema) is not None and _is_same_constant(answer, default):
            return self._label_constant(answer)
        return self._label_part(answer, schema)

    def _label_part(self, part: Any, annotation: Any) -> Taint:
        if type(part) is TrackedRecord and issubclass(part.kind, BaseModel):
            return self._label_fields(part)
        if type(part) is TrackedList:
            return self._label_items(part, annotation)
        # The value is compared, because a tool's validator or an enum's `_missing_` can return anything.
        is_constant = any(_is_same_constant(part, constant) for constant in list_constants(annotation) or ())
        return self._label_constant(part) if is_constant else self._written

    def _label_constant(self, constant: Any) -> Taint:
        texts = (constant.name, constant.value) if isinstance(constant, Enum) else (constant,)
        self._flow.selected_texts.update(text for text in texts if type(text) is str)
        return self._selected

    def _label_fields(self, record: Any) -> Taint:
        declared = record.kind.model_fields
        if record.fields.keys() - declared.keys():  # the model wrote the name of an extra field
            return self._written
        taints = {
            name: self._label_part(field, declared[name].annotation) for name, field in record.fields.items()
        }
        if all(taint is self._written for taint in taints.values()):
            return self._written
        entries = {name: (taint, CLEAN, CLEAN) for name, taint in taints.items()}
        record.labels = Labels(entries, self._flow.clock, has_fixed_kind=True)
        return as_condition(self._written)

    def _label_items(self, items: Any, annotation: Any) -> Taint:
        item_type = next(_iter_item_types(annotation), Any)
        taints = [self._label_part(item, item_type) for item in items]
        if all(taint is self._written for taint in taints):
            return self._written
        condition = as_condition(self._written)
        items.labels = Labels([(taint, condition) for taint in taints], self._flow.clock, condition, True)
        return condition


def _is_same_constant(part: Any, constant: Any) -> bool:
    return type(part) is type(constant) and type(part) not in CONTAINER_TYPES and part == constant


def _iter_item_types(annotation: Any) -> Iterator[Any]:
    """Yield `X` for each `list[X]` that `annotation` is or includes as an option."""
    for option in get_args(annotation) if get_origin(annotation) is Union else (annotation,):
        if get_origin(option) is list:
            yield from get_args(option)


def build_template(field: Evaluate, build_text: Callable[[Evaluate], Evaluate]) -> Evaluate:
    """Return code for string literals around one `field`. `build_text` returns the ordinary code for that.

    If the field is a selected text, so is the result: there are as few of them. The result does not join
    `flow.selected_texts`, so a loop that keeps extending it cannot spell out a record's text unwritten.
    """
    join_text = build_text(_get_template_field)

    def evaluate_template(flow: Flow, env: Env) -> Value:
        value = flow.template_field = field(flow, env)
        result = join_text(flow, env)
        return (result[0], value[1]) if flow.selected_texts and _is_selected_text(flow, value) else result

    return evaluate_template


def _get_template_field(flow: Flow, env: Env) -> Value:
    return flow.template_field


def _is_selected_text(flow: Flow, value: Value) -> bool:
    raw, taint = value
    if taint.authors or taint.claimed or (taint.private and not taint.picked):
        return False
    text = raw.value if isinstance(raw, Enum) else raw
    return type(text) is str and text in flow.selected_texts
