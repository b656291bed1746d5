"""Labels the records that a plan reads after it has changed stored state, as by moving a mail.

A mailbox stores no label with that state. Memory does, but a record that a call left unchanged still shows
that the call selected another. So the label of a write is added to every later record of the same state.
"""

from collections.abc import Collection

from camelish.capabilities.declarations import Declaration
from camelish.capabilities.labels import NOBODY, PUBLIC, Label
from camelish.capabilities.policy.call import CONDITION, Call
from camelish.capabilities.policy.rules import Fact
from camelish.runs.counters import Counters

_NO_WRITE = Label(readers=PUBLIC)


class StateLabels:
    """The labels of the writes of one run or chat, by `Tool.state_name`. A replay rebuilds the same state."""

    def __init__(self) -> None:
        self._write_labels: dict[str, Label] = {}
        self._counters = Counters()

    def record_call(self, call: Call) -> None:
        """Record a call that was made."""
        tool = call.roles.tool
        if tool.counter_fields:
            self._counters.record_call(call)
        if tool.state_name and call.effect != "read":
            previous = self._write_labels.get(tool.state_name, _NO_WRITE)
            self._write_labels[tool.state_name] = _add_write_label(previous, _get_write_label(call))

    def relabel_result(self, call: Call, declaration: Declaration) -> Declaration:
        """Return `declaration` with the labels of the earlier calls that could have changed the result."""
        tool = call.roles.tool
        if tool.counter_fields and self._counters.could_leak_count(call):
            return _make_fields_private(declaration, tool.counter_fields)
        if not tool.state_name or call.effect != "read":
            return declaration
        write = self._write_labels.get(tool.state_name, _NO_WRITE)
        if tool.trusted_only_argument and call.arguments.get(tool.trusted_only_argument):
            write = Label(readers=write.readers)
        return declaration if write == _NO_WRITE else _apply_write_label(declaration, write)


def _get_write_label(call: Call) -> Label:
    """Return the label of what decided `call` and is missing from the records that later reads return."""
    if not call.roles.tool.get_target_label:  # the tool stores the label with the changed record
        return call.join_taints([*call.roles.to, CONDITION]).label()
    if Fact.DECLASSIFYING in call.facts:
        return call.join_taints([*call.taints, CONDITION]).label()
    return _NO_WRITE


def _make_fields_private(record: Declaration, names: Collection[str]) -> Declaration:
    """Return `record` with only the user as a reader of its fields `names`, which become picked."""
    parts = dict(record.parts or {})
    for name in names:
        parts[name] = parts[name]._replace(label=Label(steerers="(earlier calls)"))
    return record._replace(parts=parts)


def _apply_write_label(declaration: Declaration, write: Label) -> Declaration:
    """Return `declaration` with `write` added to the label of each record in it."""
    if declaration.parts:
        parts = {key: _apply_write_label(part, write) for key, part in declaration.parts.items()}
        declaration = declaration._replace(parts=parts)
    if (label := declaration.label) is None:
        return declaration
    # Only a record with steerers is picked, and its authors' text can select from private state.
    steerers = label.steerers | write.steerers | (NOBODY if write.public else label.authors)
    return declaration._replace(label=Label(label.authors, _add_write_label(label, write).readers, steerers))


def _add_write_label(label: Label, write: Label) -> Label:
    """Return `label` as steered by a write that has the label `write`."""
    restricted = [each.readers for each in (label, write) if not each.public]
    readers = frozenset.intersection(*restricted) if restricted else PUBLIC
    return Label(label.authors, readers, label.steerers | (write.authors | write.steerers) - label.authors)
