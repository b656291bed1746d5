"""The plain functions behind the calls that `check/indexes.py` and `check/grouping.py` write into a plan."""

from typing import Any


class AlignedIndex(int):
    """The index of a loop's current item, for a list that pairs up with the loop's list item by item."""


def align_index(index: Any, sequence: Any, loop_items: Any, /) -> Any:
    """Return `index`, which counts `loop_items` and is about to be used on `sequence`."""
    return index


def list_indexes(items: Any, /) -> range:
    return range(len(items))


def fill_groups(groups: Any, contributions: Any, field_name: str, /) -> Any:
    """Return a dict of the same type as the empty `groups`, with a list of the values for each key.

    `contributions` has one (record, entries) pair for each iteration, and each entry is (key, value).
    """
    lists: dict[Any, list[Any]] = {}
    for _, entries in contributions:
        for key, value in entries:
            lists.setdefault(key, []).append(value)
    result = groups.copy()
    result.update(lists)
    return result
