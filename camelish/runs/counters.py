"""Tracks what decided a counter in a tool's result, such as a new ticket's number."""

from camelish.capabilities.labels import MANY, Origin
from camelish.capabilities.policy.call import CONDITION, Call
from camelish.capabilities.taints import CLEAN, Taint, combine, mix


class Counters:
    """What decided how often one run or chat has called each tool with `counter_fields`.

    One call for each untrusted record is exempt, if it passes that record on and nothing else decides it.
    Otherwise the senders of two mails could not each be told the number of their ticket.
    """

    def __init__(self) -> None:
        self._conditions: dict[str, Taint] = {}
        self._exempt_origins: set[Origin] = set()

    def record_call(self, call: Call) -> None:
        """Record that `call` has incremented its tool's counter."""
        condition = call.join_taints([*call.roles.to, CONDITION])
        if self._is_exempt(call, condition):
            self._exempt_origins.update(condition.influence)
        else:
            self._conditions[call.tool] = combine(self._conditions.get(call.tool, CLEAN), condition)

    def could_leak_count(self, call: Call) -> bool:
        """Whether a reader of the counter in the result of `call` may not read what decided its value."""
        count_readers = self._conditions.get(call.tool, CLEAN).readers
        if count_readers is None:
            return False
        readers = call.join_taints([*call.taints, CONDITION]).readers
        return readers is None or not readers <= count_readers

    def _is_exempt(self, call: Call, condition: Taint) -> bool:
        if len(condition.influence) != 1 or mix(condition).picked:
            return False
        [origin] = condition.influence
        is_passed_on = origin is not MANY and origin in call.join_taints(call.taints).influence
        return is_passed_on and not any(_could_be_same_record(origin, each) for each in self._exempt_origins)


def _could_be_same_record(first: Origin, second: Origin) -> bool:
    """Each read gives a record a new origin, so only its authors distinguish it from another call's."""
    if first.call == second.call:
        return first is second
    return not (first.names and second.names and first.names.isdisjoint(second.names))
