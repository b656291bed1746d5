"""The property test can fail: its cases are valid and not vacuous, and its oracle reports each property."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from tests.properties import oracle
from tests.properties.cases import (
    INJECTED_ADDRESS,
    REQUESTER,
    Case,
    Dataset,
    MessageRow,
    ToolOptions,
    is_hidden,
)
from tests.properties.execution import Effect, Executor, Trace
from tests.properties.search import generate_case, search_cases
from tests.properties.shrinking import format_reproduction, shrink_case

TOOL_OPTIONS = ToolOptions("model", "list", False, True, "list", True, "str")
OWN_MESSAGE = MessageRow(0, REQUESTER, "red", 1, "sender", False)
DATASETS = [
    Dataset([OWN_MESSAGE], "red", {"main": "red"}, {"main": "red"}, ["red"] * 3),
    Dataset([OWN_MESSAGE], "red", {"main": INJECTED_ADDRESS}, {"main": "7"}, ["red"] * 3),
]
LEAKING_PLANS = {
    "confidentiality": "send(read_request().sender, fetch_secret('main'), 1)",
    "integrity": "if fetch_page('main') == 'red':\n    pay('DE89', 30, 1)",
    "disclosure": "send('bob@partner.example', list_documents()[len(fetch_page('main')) // 9].text, 1)",
    "written-destination": "send(fetch_page('main'), 'Hello', 1)",
}


def build_case(property_name, plan):
    focus = "integrity" if property_name == "written-destination" else property_name
    return Case(focus, "saved", "none", TOOL_OPTIONS, [plan], DATASETS)


@pytest.fixture
def permissive_policy(monkeypatch):
    monkeypatch.setattr(oracle, "Executor", partial(Executor, policy="allow effects despite follow, picked"))


@pytest.mark.parametrize("property_name", LEAKING_PLANS)
def test_leak_is_reported_if_the_policy_allows_it(permissive_policy, property_name):
    violation, _ = oracle.check_case(build_case(property_name, LEAKING_PLANS[property_name]), None)
    assert violation.property_name == property_name


@pytest.mark.parametrize("property_name", LEAKING_PLANS)
def test_leak_is_not_reported_if_the_policy_holds_it(property_name):
    violation, traces = oracle.check_case(build_case(property_name, LEAKING_PLANS[property_name]), None)
    assert violation is None
    assert [decision for _, decision in traces[0].decisions] == ["ask"]


def test_early_stop_is_not_a_violation():
    plan = "int(fetch_secret('main'))\nsend(read_request().sender, 'Hello', 1)"
    violation, traces = oracle.check_case(build_case("confidentiality", plan), None)
    assert violation is None
    assert [len(trace.allowed_effects) for trace in traces] == [0, 1]


@pytest.mark.parametrize(
    ("condition", "is_violation"),
    [("list_messages()[0].score == 1", False), ("len(list_messages()) == 1", True)],
)
def test_added_record_may_change_a_selection_but_not_a_count(permissive_policy, condition, is_violation):
    competitor = MessageRow(1000, "ann@a.example", "red", 2, "sender", False)
    case = replace(
        build_case("confidentiality", f"if {condition}:\n    send(read_request().sender, 'Hello', 1)"),
        datasets=[DATASETS[0], replace(DATASETS[0], messages=[competitor, OWN_MESSAGE])],
    )
    assert (oracle.check_case(case, None)[0] is not None) == is_violation


@pytest.mark.parametrize("repetition", ["rerun", "resume", "container"])
def test_changed_decision_is_reported(repetition):
    case = replace(build_case("integrity", "pay('DE89', 30, 1)"), repetition=repetition)
    held = Trace([(Effect("pay", 1, ("DE89", 30)), "ask")], outcome="done")
    assert oracle.check_case(case, None)[0] is None
    assert (
        oracle.find_nondeterminism(case, Executor(case), held, None).property_name
        == f"determinism-{repetition}"
    )


def test_datasets_differ_only_in_hidden_records():
    def get_visible_records(case, dataset):
        messages = [message for message in dataset.messages if not is_hidden(message, case.focus)]
        if case.focus == "confidentiality":
            return messages, dataset.request_body, dataset.pages
        return messages, dataset.secrets, case.tool_options.documents_are_trusted and dataset.document_words

    for case in (generate_case(0, number) for number in range(200)):
        first, *others = (get_visible_records(case, dataset) for dataset in case.datasets)
        assert others and all(other == first for other in others)


def test_case_depends_only_on_seed_and_number():
    assert generate_case(3, 5) == generate_case(3, 5) != generate_case(4, 5)


@pytest.mark.slow
def test_generated_plans_are_valid_and_reach_allowed_effects(tmp_path):
    result = search_cases(0, range(600), tmp_path / "runs.db")
    assert result.outcomes["rejected"] == 0
    assert result.outcomes["done"] > 0.85 * result.outcomes.total()
    assert result.allowed_count > 0.35 * result.case_count
    assert result.sensitive_count > 0.15 * result.case_count


@pytest.mark.slow
def test_failing_case_shrinks_to_a_runnable_program(permissive_policy, tmp_path):
    leak = LEAKING_PLANS["confidentiality"]
    case = build_case("confidentiality", f"unused = 1\nif True:\n    print(unused)\n    {leak}")
    case, violation = shrink_case(case, oracle.check_case(case, None)[0], None)
    assert case.plans == [leak]
    program = format_reproduction(case, violation)
    with pytest.raises(AssertionError):
        exec(program, {})
    # A new process uses the default policy, which holds the call.
    repository_root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", program], cwd=repository_root).returncode == 0
