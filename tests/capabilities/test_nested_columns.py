"""`find_columns_with_other_types` finds every nested value of a table, or declines."""

import pytest

from camelish.capabilities.values import find_columns_with_other_types

FLAT_TYPES = frozenset({int, type(None)})


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"a": 1, "b": 2}, {"b": 3, "c": 4}], {}),
        ([{"a": 1, "b": None}, {"a": 2, "b": [3]}], {"b": [None, [3]]}),
        ([{"a": [1], "b": [2]}, {"b": [3], "a": [4]}], {"a": [[1], [4]], "b": [[2], [3]]}),
        ([{}, {}], {}),
        ([{"a": 1}, {"a": 1, "b": [2]}], None),
        ([{"a": 1, "b": [2]}, {"a": 1, "c": [2]}], None),
        ([{"a": 1, "b": [2]}, {"a": 1, "c": None}], None),
        ([{"a": 1, "b": 2}, {"b": [3], "a": 4}], None),
    ],
)
def test_columns_have_every_nested_value(rows, expected):
    assert find_columns_with_other_types(rows, FLAT_TYPES) == expected
