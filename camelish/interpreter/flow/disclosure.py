"""`observe`: the only path from a value to the planner.

The planner's next plan can depend on the value in any way, so the whole value stays in `pc`. Each scalar in
it must be one of two kinds:

- A selection: None, a boolean, an enum member or a constant of the plan. `pc` covers it, as in a branch.
- Data that no stranger wrote, and that is public or comes from a `planner_visible` tool. The planner can
  copy data into a literal, so its taint is joined to every argument of every later call.
"""

from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from camelish.capabilities.taints import CLEAN, Taint, join, steer
from camelish.interpreter.errors import Halt, PlanFailed
from camelish.interpreter.flow.inspection import get_deep_label, get_presence_label
from camelish.interpreter.flow.state import Flow
from camelish.interpreter.flow.streams import collect_items, get_entry_label, open_stream
from camelish.interpreter.flow.values import (
    CONTAINER_TYPES,
    DICT_TYPES,
    VIEW_TYPES,
    Marker,
    TrackedIterator,
    TrackedRecord,
    Value,
)
from camelish.interpreter.library.objects import SCALARS, reject_skipped
from camelish.interpreter.vocabulary import Vocabulary

MAX_DISCLOSED_LENGTH = 10_000
"""The maximum number of characters in the scalars of one observed value."""
_REFUSAL = (
    "`observe` accepts only booleans, members of a Literal or an Enum, and trusted data that is public or "
    f"visible to the planner, up to {MAX_DISCLOSED_LENGTH:,} characters. Extract a bool or a Literal instead"
)


class Disclosure(NamedTuple):
    """What `observe` on `line` shows the planner."""

    line: int
    text: str


class ObserveCalled(Halt):
    """Ends the plan. Each region that it leaves passes its condition on to `pc`."""

    def __init__(self, value: Value, line: int) -> None:
        self.value = value
        self.line = line


def observe_value(flow: Flow, /, value: Value) -> Value:
    line = flow.line
    if type(value[0]) is TrackedIterator:
        value = collect_items(flow, value), CLEAN
    raise ObserveCalled(value, line)


def disclose_value(flow: Flow, call: ObserveCalled, vocabulary: Vocabulary) -> Disclosure:
    """Return the text of the observed value and label the later plans, or raise `PlanFailed`."""
    flow.charge_limit("observations", 1)
    label = get_deep_label(flow, call.value)
    flow.raise_pc(label)
    formatter = _Formatter(flow, vocabulary)
    text = formatter.format_value(call.value)
    if formatter.is_refused:
        if not label.sources.isdisjoint(flow.visible_scalars):  # another result could have made it visible
            flow.raise_pc(flow.everything_read)
        raise PlanFailed("ValueError", call.line, "observe", _REFUSAL, is_clean=True)
    flow.disclosed = join(flow.disclosed, formatter.data_taint)
    flow.observed_destinations.add_trusted_texts(formatter.data_scalars)
    flow.observed_destinations.add_observation(label, formatter.steered_count, vocabulary.constants)
    return Disclosure(call.line, text)


class _Formatter:
    """Formats one value in Python's notation. The result is void if `is_refused`."""

    def __init__(self, flow: Flow, vocabulary: Vocabulary) -> None:
        self.flow = flow
        self.vocabulary = vocabulary
        self.data_taint = CLEAN
        self.data_scalars: list[object] = []
        self.steered_count = 0
        self.is_refused = False
        self.length = 0

    def format_value(self, value: Value) -> str:
        raw = value[0]
        if self.is_refused:
            return ""
        if value[1].influence:
            self.steered_count += 1
        if type(raw) not in CONTAINER_TYPES and type(raw) not in VIEW_TYPES:
            return self.count_text(self.format_scalar(*value))
        self.count_text("[]")
        order = get_presence_label(self.flow, value)
        if type(raw) is TrackedRecord or type(raw) in DICT_TYPES:
            return "{" + ", ".join(self.format_entries(value, order)) + "}"
        return "[" + ", ".join(map(self.format_value, self.list_items(value, order))) + "]"

    def count_text(self, text: str) -> str:
        self.length += len(text)
        self.is_refused |= self.length > MAX_DISCLOSED_LENGTH
        return text

    def list_items(self, container: Value, order: Taint) -> list[Value]:
        cells = open_stream(self.flow, container)[0]
        return [
            (raw, steer(steer(taint, presence), order))
            for raw, taint, presence in cells
            if type(raw) is not Marker
        ]

    def format_entries(self, value: Value, order: Taint) -> Iterable[str]:
        container, reference = value
        if type(container) is TrackedRecord:
            # A field that no schema declares has a name that is data.
            entries, label = container.fields, get_deep_label(self.flow, value)
            keys = [(name, CLEAN if name in self.vocabulary.field_names else label) for name in entries]
        else:
            entries, keys = container, self.list_items(value, order)
        for key in keys:
            taint = steer(get_entry_label(self.flow, container, key[0], reference), order)
            yield f"{self.format_value(key)}: {self.format_value((entries[key[0]], taint))}"

    def format_scalar(self, raw: Any, taint: Taint) -> str:
        reject_skipped(raw)
        if isinstance(raw, Enum) and raw.name in self.vocabulary.field_names:
            return f"{type(raw).__name__}.{raw.name}"  # its value could be data
        if type(raw) not in SCALARS and type(raw) is not Decimal:
            self.is_refused = True
            return ""
        if not self.is_selection(raw, taint):
            self.is_refused |= not self.is_visible_data(raw, taint)
            self.data_taint = join(self.data_taint, taint)
            self.data_scalars.append(raw)
        return repr(raw if isinstance(raw, str | bytes | int | float | None) else str(raw))

    def is_selection(self, raw: Any, taint: Taint) -> bool:
        if raw is None or type(raw) is bool:
            return True
        if type(raw) not in (str, int):
            return False
        has_no_content = not (taint.authors or taint.private or taint.claimed)
        return raw in (self.vocabulary.constants if has_no_content else self.vocabulary.literal_members)

    def is_visible_data(self, raw: Any, taint: Taint) -> bool:
        if taint.authors:
            return False
        visible_scalars = self.flow.visible_scalars
        if taint.readers is None or (taint.sources and taint.sources.issubset(visible_scalars)):
            return True
        # `sources` also has the tools that only steered the value, so compare it with the results.
        return any(repr(raw) in visible_scalars.get(tool_name, ()) for tool_name in taint.sources)
