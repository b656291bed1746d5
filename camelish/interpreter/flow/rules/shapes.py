"""The precise rules for operations that read only a value's type or length."""

from camelish.capabilities.taints import mix
from camelish.interpreter.flow.conservative import Observation, compute_result
from camelish.interpreter.flow.inspection import (
    get_deep_label,
    get_kind_label,
    get_length_label,
    get_presence_label,
)
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.values import (
    CONTAINER_TYPES,
    DICT_TYPES,
    VIEW_TYPES,
    TrackedDict,
    TrackedList,
    TrackedRecord,
    TrackedTuple,
    Value,
)
from camelish.interpreter.library.objects import SCALARS, reject_skipped
from camelish.interpreter.library.operation import Operation

_SIZED_TYPES = (CONTAINER_TYPES | VIEW_TYPES) - {TrackedRecord}
_EQUAL_ONLY_AT_SAME_LENGTH = frozenset({TrackedList, TrackedTuple, TrackedDict})


def count_items(flow: Flow, container: Value, /) -> Value | None:
    if type(container[0]) not in _SIZED_TYPES:
        return None
    return len(container[0]), mix(get_length_label(flow, container))


def test_presence(operation: Operation, flow: Flow, value: Value | None = None, /) -> Value | None:
    """The rule for `bool`, `not` and `len(x) > 0`."""
    return value and (operation.function(value[0]), mix(get_presence_label(flow, value)))


def test_kind(operation: Operation, flow: Flow, value: Value, /, *others: Value) -> Value:
    """The rule for `isinstance` and the like, which read only the type of their first argument."""
    label = get_kind_label(flow, value)
    for other in others:
        label = mix(label, get_deep_label(flow, other))
    return compute_result(flow, operation, (value, *others), observation=Observation(flow, (), label=label))


def test_identity(operation: Operation, flow: Flow, left: Value, right: Value, /) -> Value:
    reject_skipped(left[0])
    reject_skipped(right[0])
    return operation.function(left[0], right[0]), mix(get_kind_label(flow, left), get_kind_label(flow, right))


def compare_lengths(operation: Operation, flow: Flow, left: Value, right: Value, /) -> Value | None:
    """The rule for `==` and `!=`, if the operands' types or lengths already differ."""
    kinds = {type(left[0]), type(right[0])}
    if kinds & CONTAINER_TYPES and kinds & SCALARS and TrackedRecord not in kinds:
        return test_identity(operation, flow, left, right)
    if len(kinds) > 1 or not kinds <= _EQUAL_ONLY_AT_SAME_LENGTH or len(left[0]) == len(right[0]):
        return None
    return operation.function(0, 1), mix(get_length_label(flow, left), get_length_label(flow, right))


def view_dict(operation: Operation, flow: Flow, container: Value, /) -> Value | None:
    """The rule for `keys`, `values` and `items`. A view reads its dict's labels when it is used."""
    return (operation.function(container[0]), container[1]) if type(container[0]) in DICT_TYPES else None


def keep_instance(kind: type, flow: Flow, value: Value, /) -> Value | None:
    """The rule for `str` and `frozenset`, which return an instance of their own `kind` unchanged."""
    return value if type(value[0]) is kind else None


def is_normalizable(text: Value) -> bool:
    """Whether `normalize_text` accepts `text`. Outside ASCII, a change of case can merge two addresses."""
    raw, taint = text
    return type(raw) is str and not taint.authors and raw.isascii()


def normalize_text(operation: Operation, flow: Flow, text: Value, /) -> Value | None:
    """The rule for `strip`, `lower` and `casefold` of text that no stranger wrote, such as a sender."""
    if not is_normalizable(text):
        return None
    raw, taint = text
    flow.charge_result(raw)
    return operation.function(flow, raw), taint
