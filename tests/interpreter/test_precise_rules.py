"""Without any one entry of `PRECISE_RULES`, a plan computes the same values and no label is narrower."""

from collections import defaultdict
from dataclasses import replace
from random import Random

import pytest

from camelish.interpreter.flow.rules import PRECISE_RULES
from camelish.interpreter.flow.state import Flow
from tests.interpreter.differential import Example, list_examples, list_narrower_fields, trace_example

pytestmark = pytest.mark.slow

PLANS_PER_RULE = 30
# For the entries that few or no generated plans use.
EXTRA_SOURCES = [
    f"mails = read_mails()\nsink({function}([mail.size {test} for mail in mails]))"
    for function in ("any", "all")
    for test in ("> 0", ">= 0", "< 0")
] + [
    "for mail in read_mails():\n    sink(mail.sender.strip().casefold())",
    "mails = read_mails()\nfor index in range(len(mails)):\n    sink(mails[index].body)",
    "groups = {}\nfor mail in read_mails():\n    groups.setdefault(mail.sender, []).append(mail.body)\n"
    "for sender, bodies in groups.items():\n    sink(bodies)",
]
# These entries over-approximate a field for some plans: they mark one record's data as picked by that record,
# or record `pc` in an item that a later operation computes on. The conservative rule does neither.
OVER_APPROXIMATED_FIELDS = {
    **{name: {"is_picked"} for name in ("iter", "list", "+=", "dict.update", "in")},
    **{name: {"authors", "is_private"} for name in ("set", "dict.setdefault")},
}


def wrap_rule(name, rule, used_names):
    """Return `rule`, changed to add `name` to `used_names` when it accepts its arguments."""

    def apply_and_record(*args, **named):
        result = rule.function(*args, **named)
        if result is not None:
            used_names.add(name)
        return result

    return replace(rule, function=apply_and_record)


@pytest.fixture(scope="module")
def examples_by_rule():
    """For each entry, the examples that use it."""
    examples, used_names = defaultdict(list), set()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Flow, "uses_shortcuts", False)
        for name, rule in PRECISE_RULES.items():
            monkeypatch.setitem(PRECISE_RULES, name, wrap_rule(name, rule, used_names))
        for example in [*map(Example, EXTRA_SOURCES), *list_examples()]:
            used_names.clear()
            if trace_example(example):
                for name in used_names:
                    examples[name].append(example)
    return examples


@pytest.mark.parametrize("name", list(PRECISE_RULES))
def test_deleting_an_entry_only_widens_labels(name, examples_by_rule, monkeypatch):
    examples = examples_by_rule[name]
    examples = Random(0).sample(examples, min(len(examples), PLANS_PER_RULE))
    baselines = [trace_example(example) for example in examples]
    monkeypatch.delitem(PRECISE_RULES, name)
    compared_count = 0
    for example, baseline in zip(examples, baselines, strict=True):
        if baseline and (trace := trace_example(example)):
            compared_count += 1
            assert trace.values == baseline.values, example
            for (description, label), (_, precise) in zip(trace.labels, baseline.labels, strict=True):
                fields = set(list_narrower_fields(label, precise)) - OVER_APPROXIMATED_FIELDS.get(name, set())
                assert not fields, f"{description} of\n{example.source}"
    assert compared_count, f"no plan uses `{name}`: add one to EXTRA_SOURCES"


def test_the_comparison_detects_the_precision_of_an_entry(monkeypatch):
    example = Example("sink(read_mails()[0].sender)", "read_mails")
    _, precise = trace_example(example).labels[2]
    monkeypatch.delitem(PRECISE_RULES, "x.name")
    _, conservative = trace_example(example).labels[2]
    assert "authors" in list_narrower_fields(precise, conservative)
