"""Labels the containers that a mutation could have reached.

A sweep applies to every container of a mutation class that exists at the time. It is only logged, with the
clock time, and each container catches up when its labels are next read.
"""

from bisect import bisect_left
from typing import Any

from camelish.capabilities.taints import CLEAN, Taint, combine, steer
from camelish.interpreter.flow.values import TRACKED_TYPES, UNLABELLED_ENTRY, Labels, TrackedRecord
from camelish.interpreter.mutations import Effect, Mutation, Mutations

# A global is read faster than an enum's member.
_KEY, _PAST_KEY, _CHANGE, _GROWTH = Effect.KEY, Effect.PAST_KEY, Effect.CHANGE, Effect.GROWTH


def apply_mutation(container: Any, labels: Labels, mutation: Mutation, condition: Taint) -> None:
    """Record in `labels` that `condition` decided whether `mutation` was made to `container`."""
    effect = mutation.effect
    if effect is _KEY or effect is _PAST_KEY:
        is_record = type(container) is TrackedRecord
        if (key := mutation.key) in (container.fields if is_record else container):
            value, key_taint, presence = labels.items.get(key, UNLABELLED_ENTRY)
            if effect is _PAST_KEY and not is_record:
                presence, labels.order = combine(presence, condition), combine(labels.order, condition)
            if (steered := steer(value, condition)) is not value or effect is _PAST_KEY:
                labels.items[key], labels.summary = (steered, key_taint, presence), None
            return
        if is_record:
            return
    elif effect is _CHANGE or (effect is not _GROWTH and labels.was_mutated):
        labels.base = steer(labels.base, condition)
    labels.order = combine(labels.order, condition)


class Sweeps:
    """All the sweeps of one run."""

    def __init__(self) -> None:
        self.last_time = -1
        self.logs_by_type: dict[type, list[SweepLog]] = {kind: [] for kind in TRACKED_TYPES}
        self.record_logs = self.logs_by_type[TrackedRecord]
        self._logs: dict[Mutation, SweepLog] = {}
        self._maximal_conditions: dict[frozenset[str], Taint] = {}

    def record_sweep(self, mutations: Mutations, time: int, condition: Taint) -> None:
        """Record that `condition` decided `mutations` of every container that exists at `time`."""
        self.last_time = time
        if condition.is_maximal:  # these differ only in their sources, and a log merges identical conditions
            condition = self._maximal_conditions.setdefault(condition.sources, condition)
        for mutation in mutations:
            log = self._logs.get(mutation) or self._add_log(mutation)
            if condition is not log.last_condition:
                log.append_condition(condition)
            log.last_time = time

    def _add_log(self, mutation: Mutation) -> SweepLog:
        log = self._logs[mutation] = SweepLog(mutation)
        for kind in TRACKED_TYPES:
            if mutation.family in kind.families:
                self.logs_by_type[kind].append(log)
        return log

    def has_sweep_since_creation(self, container: Any) -> bool:
        for log in self.logs_by_type[type(container)]:  # noqa: SIM110 (a generator is several times slower)
            if log.last_time >= container.created:
                return True
        return False

    def apply_pending(self, container: Any, labels: Labels, time: int) -> None:
        """Apply to `labels` the sweeps from `labels.synced` up to `time`, which is the current time."""
        since, labels.synced = labels.synced, time
        for log in self.logs_by_type[type(container)]:
            if log.last_time >= since:
                condition = log.last_condition if since > log.previous_time else log.combine_since(since)
                if log.is_growth:
                    labels.order = combine(labels.order, condition)
                else:
                    apply_mutation(container, labels, log.mutation, condition)


class SweepLog:
    """The sweeps of one mutation class, in order of time. Consecutive ones with one condition are merged."""

    def __init__(self, mutation: Mutation) -> None:
        self.mutation = mutation
        self.is_growth = mutation.effect is _GROWTH
        self.last_condition = CLEAN
        self.last_time = -1
        self.previous_time = -1
        """The time of the last sweep whose condition `last_condition` does not replace."""
        self._times: list[int] = []
        # Path compression: `_conditions[i]` combines the earlier sweeps from index i to before `_ends[i]`.
        self._conditions: list[Taint] = []
        self._ends: list[int] = []
        self._combined = CLEAN

    def append_condition(self, condition: Taint) -> None:
        """Start a sweep by `condition`. The caller then sets `last_time`."""
        self._combined = combine(condition, self._combined)
        if condition.is_maximal and self._combined is condition:  # it makes every earlier sweep redundant
            if self._times:
                self._times, self._conditions, self._ends, self.previous_time = [], [], [], -1
        elif self.last_condition is not CLEAN:
            self.previous_time = self.last_time
            self._times.append(self.last_time)
            self._conditions.append(self.last_condition)
            self._ends.append(len(self._times))
        self.last_condition = condition

    def combine_since(self, time: int) -> Taint:
        """Return the conditions of all the sweeps at or after `time`, which is at most `previous_time`."""
        index, count, path = bisect_left(self._times, time), len(self._times), []
        while self._ends[index] < count:
            path.append(index)
            index = self._ends[index]
        condition = self._conditions[index]
        for index in reversed(path):
            condition = self._conditions[index] = combine(self._conditions[index], condition)
            self._ends[index] = count
        return combine(condition, self.last_condition)
