"""The cached properties of a taint, which let a join return early, change no label."""

from random import Random

import pytest

from camelish.capabilities import taints
from camelish.capabilities.labels import MANY, NOBODY, Origin
from camelish.capabilities.taints import CLEAN, Taint, as_condition, as_field, build_taint
from tests.interpreter.differential import summarize_taint

FUNCTIONS = ["join", "concatenate", "mix", "steer", "look_up", "combine", "read_through"]


def copy_without_caches(taint):
    """Return an equal taint that shares neither its cached properties nor its readers with any other."""
    if taint is CLEAN:
        return taint
    readers = None if taint.readers is None else frozenset(list(taint.readers))
    copy = Taint(taint.authors, taint.influence, readers, taint.sources, taint.flags)
    copy.is_saturated = copy.is_maximal = False
    return copy


def list_taints():
    """Return the taints of some records, and those that a seeded series of joins makes of them."""
    rng, pool = Random(0), [CLEAN, build_taint()]
    for index in range(12):
        tool, readers = rng.choice(["mail", "web"]), rng.choice([None, NOBODY, frozenset({f"user{index}"})])
        authors = (Origin(tool, 0, index, NOBODY),) if index > 1 else ()
        record = build_taint(authors=authors, readers=readers, sources=[tool], private=readers is not None)
        pool += [record, as_field(record), as_condition(record)]
    for _ in range(400):
        pool.append(getattr(taints, rng.choice(FUNCTIONS))(rng.choice(pool[-30:]), rng.choice(pool)))
    many = next(taint.influence for taint in pool if MANY in taint.influence)
    for readers, private in [(None, False), (NOBODY, False), (NOBODY, True)] * 20:
        pool.append(build_taint(steerers=many, readers=readers, sources=["mail"], private=private))
    return pool


@pytest.mark.parametrize("name", FUNCTIONS)
def test_result_is_the_same_without_the_caches(name):
    function, pool, rng = getattr(taints, name), list_taints(), Random(1)
    assert any(taint.is_maximal for taint in pool)
    assert any(MANY in taint.influence and not taint.is_maximal for taint in pool)
    for first, second in (rng.sample(pool, 2) for _ in range(2000)):
        if first is second:
            continue
        actual = function(first, second)
        expected = function(copy_without_caches(first), copy_without_caches(second))
        if name == "combine":  # only its use as a condition is defined
            actual, expected = as_condition(actual), as_condition(expected)
        assert summarize_taint(actual) == summarize_taint(expected), (first, second)
