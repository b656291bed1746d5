"""The lists that `show` has printed, from which the user can select in a later chat turn.

A position means what the user saw only while nothing could have changed the list. So `show` moves the list's
`base` label into its items, and any later change, made or only possible, leaves a new one there.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from camelish.capabilities.taints import CLEAN, Taint, combine, read_through
from camelish.interpreter.flow.values import UNLABELLED_ITEM, Labels
from camelish.interpreter.writes import Writes


class ShownList(NamedTuple):
    sequence: Any
    """The plan's own container. This reference keeps its `id` unique."""
    items: Sequence[tuple[Any, Taint]]
    """Each item as it was printed, with its taint apart from what ordered the list."""
    change_count: int
    """That of the container's labels when it was printed."""


class ShownLists:
    """A list counts as seen once the plan that printed it has reached its end, and its turn is over."""

    def __init__(self) -> None:
        self.seen: dict[int, ShownList] = {}
        """By the `id` of the container."""
        self.is_plan_complete = False
        self._printed: dict[int, ShownList] = {}
        self._could_have_grown = False

    def add_list(self, shown: ShownList, labels: Labels) -> None:
        self._printed[id(shown.sequence)] = shown
        self.seen.pop(id(shown.sequence), None)
        distribute_base_label(shown.sequence, labels)

    def begin_plan(self) -> None:
        self._printed, self.is_plan_complete = {}, False

    def end_turn(self, writes: Writes) -> None:
        """Mark this turn's lists as seen. `writes` has all that the turn could have written."""
        if self.is_plan_complete:
            self.seen |= self._printed
        self.note_writes(writes)

    def note_writes(self, writes: Writes) -> None:
        """Record whether `writes` could append to a seen list, which moves its negative indexes."""
        if self.seen and any(mutation.family == "list" for mutation in writes.sweeps):
            self._could_have_grown = True

    def find_seen_taint(self, sequence: Any, labels: Labels, index: int) -> Taint | None:
        """Return the taint of `sequence[index]` if the user saw that item at that position."""
        shown = self.seen.get(id(sequence))
        if shown is None or labels.base is not CLEAN or len(shown.items) != len(sequence):
            return None
        if labels.change_count != shown.change_count or (index < 0 and self._could_have_grown):
            return None
        item, taint = shown.items[index]
        return taint if item is sequence[index] else None


def distribute_base_label(sequence: Any, labels: Labels) -> None:
    """Move `labels.base` into each item's own labels. No item's label changes."""
    if (base := labels.base) is CLEAN:
        return
    cells = labels.items + [UNLABELLED_ITEM] * (len(sequence) - len(labels.items))
    labels.items = [(read_through(taint, base), combine(presence, base)) for taint, presence in cells]
    labels.base, labels.summary = CLEAN, None
