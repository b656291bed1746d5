"""A mutation that is missing from its region's write set fails closed."""

from dataclasses import replace

import pytest

from camelish.capabilities.taints import CLEAN
from camelish.interpreter.flow import turns
from camelish.interpreter.flow.state import Flow, UndeclaredWriteError
from tests.interpreter.fake_host import FakeHost, run_plan

PREAMBLE = """
from collections import Counter, defaultdict
class Row(BaseModel):
    number: int = 0
"""
# A constructor of `x`, and a mutation of it.
MUTATIONS = [
    ("[1]", "x.append(2)"),
    ("[1]", "x.extend([2])"),
    ("[1]", "x.insert(0, 2)"),
    ("[1]", "x += [2]"),
    ("[1]", "x[0] = 2"),
    ("[1]", "x[:] = [2]"),
    ("[1]", "del x[0]"),
    ("[1]", "x.pop()"),
    ("[1]", "x.remove(1)"),
    ("[1]", "x.clear()"),
    ("[2, 1]", "x.sort()"),
    ("[2, 1]", "x.reverse()"),
    ("[[1]]", "x[0].append(2)"),
    ("{'a': 1}", "x['a'] = 2"),
    ("{'a': 1}", "x['b'] = 2"),
    ("{'a': 1}", "x.setdefault('b', 2)"),
    ("{'a': 1}", "x.update(a=2)"),
    ("{'a': 1}", "x |= {'a': 2}"),
    ("{'a': 1}", "x.pop('a')"),
    ("{'a': 1}", "x.popitem()"),
    ("defaultdict(list)", "x['a']"),
    ("Counter()", "x.update('a')"),
    ("{1}", "x.add(2)"),
    ("{1}", "x.update([2])"),
    ("{1}", "x.discard(1)"),
    ("{1}", "x -= {1}"),
    ("Row()", "x.number = 1"),
]
for_each_mutation = pytest.mark.parametrize(("constructor", "mutation"), MUTATIONS)


def build_plan(constructor, mutation):
    return f"{PREAMBLE}x = {constructor}\nsink('before')\nif read_text():\n    {mutation}\nsink('after')"


@pytest.fixture
def empty_write_sets(monkeypatch):
    """Simulate an analysis that finds no mutation in any region."""
    run_region = Flow.run_region

    def run_without_mutations(flow, condition, writes, *args, **named):
        return run_region(flow, condition, replace(writes, targets=(), sweeps=()), *args, **named)

    monkeypatch.setattr(Flow, "run_region", run_without_mutations)


@for_each_mutation
def test_declared_write_does_not_label_later_calls(constructor, mutation):
    run_plan(build_plan(constructor, mutation), host := FakeHost())
    assert [call.control for call in host.sink_calls] == [CLEAN, CLEAN]


@for_each_mutation
def test_undeclared_write_raises_if_strict(constructor, mutation, empty_write_sets, monkeypatch):
    monkeypatch.setattr(Flow, "is_strict", True)
    with pytest.raises(UndeclaredWriteError):
        run_plan(build_plan(constructor, mutation), host := FakeHost())
    assert len(host.sink_calls) == 1


@for_each_mutation
def test_undeclared_write_labels_the_rest_of_the_run(constructor, mutation, empty_write_sets, monkeypatch):
    monkeypatch.setattr(Flow, "is_strict", False)
    interpreter = run_plan(build_plan(constructor, mutation), host := FakeHost())
    interpreter.begin_turn()
    interpreter.run(interpreter.check("sink('next turn')"))
    before, *later_calls = host.sink_calls
    assert before.control is CLEAN
    assert len(later_calls) == 2
    for call in later_calls:
        assert [origin.tool for origin in call.control.influence] == ["read_text"]
        assert call.control.readers == set()


def test_write_to_a_container_that_the_region_created_needs_no_declaration(empty_write_sets):
    run_plan("if read_text():\n    x = []\n    x.append(1)\nsink('after')", host := FakeHost())
    assert host.sink_calls[0].control is CLEAN


def test_second_consumer_of_an_iterator_is_an_undeclared_write_unless_the_analysis_found_it(monkeypatch):
    run_program = turns.run_program

    def run_without_sharing(flow, program, *args):
        return run_program(flow, program._replace(shares_iterators=False), *args)

    source = "x = iter([1, 2])\nif read_text():\n    next(x)\nsink(next(x))"
    run_plan(source, host := FakeHost())
    assert host.sink_calls[0].taint.sources == {"read_text"}
    monkeypatch.setattr(turns, "run_program", run_without_sharing)
    with pytest.raises(UndeclaredWriteError):
        run_plan(source)
