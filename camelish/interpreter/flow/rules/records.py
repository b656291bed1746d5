"""The precise rules for records, in which each field has its own label."""

from enum import Enum
from typing import Any

from camelish.capabilities.taints import CLEAN, as_condition, steer
from camelish.interpreter.flow.adoption import adopt_value
from camelish.interpreter.flow.conservative import Observation, compute_result
from camelish.interpreter.flow.inspection import get_deep_label, get_kind_label
from camelish.interpreter.flow.rules.mappings import copy_labels, store_key, update_dict
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import get_entry_label, read_item
from camelish.interpreter.flow.values import DICT_TYPES, TrackedRecord, TrackedTuple, Value
from camelish.interpreter.library.methods import is_frozen
from camelish.interpreter.library.objects import SCALARS, Record
from camelish.interpreter.library.operation import Operation
from camelish.interpreter.library.schemas import is_plan_schema


def read_field(flow: Flow, owner: Value, name: Value, default: Value | None = None, /) -> Value | None:
    record, reference = owner
    if type(name[0]) is not str:
        return None
    if type(record) is TrackedRecord and name[0] in record.fields:
        return record.fields[name[0]], steer(get_entry_label(flow, record, name[0], reference), name[1])
    if isinstance(record, Enum) and name[0] in ("name", "value") and type(record.value) in SCALARS:
        return getattr(record, name[0]), steer(reference, name[1])
    if type(record) is TrackedTuple and name[0] in record.names:
        raw, taint, _ = read_item(record, flow.get_labels(record), record.names.index(name[0]), reference)
        return raw, steer(taint, name[1])
    return None


def assign_field(flow: Flow, owner: Value, name: Value, value: Value, /) -> Value | None:
    record = owner[0]
    if type(record) is not TrackedRecord or name[0] not in record.fields or is_frozen(record.kind, name[0]):
        return None
    return store_key(flow, owner, name, value)


def construct_record(
    operation: Operation, flow: Flow, kind: Value, /, *args: Value, **named: Value
) -> Value | None:
    if args or not is_plan_schema(kind[0]):
        return None
    observation = Observation(flow, [kind, *named.values()])
    record, label = compute_result(flow, operation, [kind], named, observation)
    if observation.has_run_plan_code or named.keys() - record.fields.keys():
        return record, label
    labels = flow.get_own_labels(record)
    for name in named:
        is_same_object = record.fields[name] is named[name][0]
        labels.items[name] = (
            named[name][1] if is_same_object else get_deep_label(flow, named[name]),
            CLEAN,
            CLEAN,
        )
    return record, kind[1]


def dump_record(
    operation: Operation, flow: Flow, owner: Value, /, *args: Value, **named: Value
) -> Value | None:
    record, reference = owner
    if args or named or _has_custom_dump(record.kind):
        return None
    dump, label = compute_result(flow, operation, [owner])
    declared_names = record.fields.keys() & record.kind.model_fields.keys()  # any other name is data
    if type(dump) not in DICT_TYPES or dump.keys() - declared_names:
        return dump, label
    labels = flow.get_own_labels(dump)
    for name in dump:
        field = record.fields[name], get_entry_label(flow, record, name, reference)
        labels.items[name] = get_deep_label(flow, field), CLEAN, CLEAN
    return dump, as_condition(get_kind_label(flow, owner))


def _has_custom_dump(kind: Any) -> bool:
    """Whether the dump of one field of `kind` could depend on another field."""
    decorators = kind.__pydantic_decorators__
    return bool(
        decorators.model_serializers
        or decorators.field_serializers
        or kind.model_computed_fields
        or kind.model_config.get("serialize_by_alias")
        or any(field.exclude_if for field in kind.model_fields.values())
    )


def copy_record(flow: Flow, owner: Value, /, update: Value | None = None, **others: Value) -> Value | None:
    record = owner[0]
    if others or (update and (type(update[0]) not in DICT_TYPES or update[0].keys() - record.fields.keys())):
        return None
    copy = adopt_value(flow, Record(record.kind, dict(record.fields)))
    copy_labels(flow, record, copy)
    if update:
        update_dict(flow, (copy, CLEAN), update)
    return copy, owner[1]
