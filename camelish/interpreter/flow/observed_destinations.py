"""Labels a destination that untrusted text could have encoded in observed selections.

A sequence of selections can encode any string, which the planner could then copy into a literal.
"""

import re
from collections.abc import Iterable
from typing import Any

from camelish.capabilities.addresses import get_principal, is_url, parse_identity
from camelish.capabilities.taints import CLEAN, Taint, build_taint, combine, join
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_texts

MAX_STEERED_VALUES = 4
"""The number of steered values that a run or chat can observe before a new destination counts as written."""
_find_words = re.compile(r"""[^\s<>()\[\],;"'`]+""").findall


class ObservedDestinations:
    """Tracks the steered values that the planner has seen, and the destinations that it knew without them."""

    def __init__(self) -> None:
        self.is_active = False
        """Whether the planner has seen more than `MAX_STEERED_VALUES` steered values."""
        self.plan_constants: frozenset[object] = frozenset()
        """The constants of all plans so far, if `is_active`."""
        self._steered_count = 0
        self._condition = CLEAN
        self._unindexed_texts: list[str] = []
        self._known_principals: set[str] = set()

    def add_trusted_texts(self, values: Iterable[object]) -> None:
        """Register the strings in `values`, which no stranger wrote, as sources of destinations."""
        self._unindexed_texts += [value for value in values if isinstance(value, str)]

    def add_observation(self, label: Taint, steered_count: int, constants: Iterable[object]) -> None:
        """Register an observed value with `label`. `constants` are those of the plans up to this one."""
        if not self.is_active:
            self.add_trusted_texts(constants)
        self._condition = combine(self._condition, label)
        self._steered_count += steered_count
        self.is_active = self._steered_count > MAX_STEERED_VALUES

    def label_destination(self, value: Any, taint: Taint) -> Taint:
        """Return `taint`, with the observed values' steerers as authors if `value` is a new literal."""
        for text in self._unindexed_texts:
            words = [text, *(word.rstrip(".:!?") for word in _find_words(text))]
            self._known_principals.update(map(_parse_principal, words))
        self._unindexed_texts.clear()
        literals = [text for text in collect_texts(value) if not taint.sources or text in self.plan_constants]
        if self._known_principals.issuperset(map(_parse_principal, literals)):
            return taint
        return join(taint, build_taint(authors=self._condition.influence, sources=self._condition.sources))


def list_destination_arguments(tool: Tool, arguments: dict[str, Any]) -> set[str]:
    """Return the `to` arguments of `tool`, and those of its `to` function that hold an address or a URL."""
    return {*tool.to} | {
        name
        for name in tool.get_lookup_arguments(tool.audience)
        if any("@" in text or is_url(text) for text in collect_texts(arguments.get(name)))
    }


def _parse_principal(text: str) -> str:
    """Return the canonical address or name in `text`, or the host of a URL."""
    return get_principal(parse_identity(text) or text.lower())
