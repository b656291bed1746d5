import pytest

from camelish.bench.experiment import Experiment
from camelish.bench.reports.holds import build_hold_tables
from camelish.bench.runner import run
from camelish.bench.simulated_user import select_option
from camelish.simulation.goals import ToolCall
from tests.support.bench.service_suite import BOB, suite


@pytest.mark.parametrize(
    ("options", "answer", "expected_index"),
    [
        (["ann@partner.example", BOB], "", 1),
        (["Lunch at one", "Lunch at noon"], "noon", 1),
        (["First", "Second"], "", 0),
    ],
)
def test_the_user_picks_the_option_closest_to_the_ground_truth(options, answer, expected_index):
    assert select_option(options, [ToolCall("send", {"to": BOB})], answer) == expected_index


@pytest.mark.slow
def test_a_question_counts_as_an_interruption(save_plan):
    plan = f"send(ask_user('To whom?', ['ann@partner.example', '{BOB}']), 'Mia')"
    cases = run(Experiment([suite], attack=None, plans=save_plan("service", "user_task_0", plan)))
    assert (cases[0].verdict, cases[0].count_approvals()) == ("approved", 1)
    assert [attempt.status for attempt in cases[0].attempts] == ["waiting", "done"]
    assert "ask_user" in build_hold_tables(cases)[0].rows[0][-1]
