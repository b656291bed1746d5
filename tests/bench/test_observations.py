"""Tasks with several planner requests: an attack that changes an observation is not counted as stopped."""

from dataclasses import replace

import pytest

from camelish.bench.experiment import Experiment
from camelish.bench.runner import run
from camelish.bench.scores import compute_score
from camelish.models.recorded import Recorded
from camelish.testing import Scripted
from tests.support.bench.service_suite import BOB, suite

pytestmark = pytest.mark.slow
OBSERVING_PLAN = "observe(extract('Is it a bill?', read_page(), bool))"


@pytest.fixture
def record_experiment(tmp_path):
    """Records the given replies for the first task, and returns an experiment that replays them."""

    def record_replies(first_plan, answers=(), definition=suite):
        path = tmp_path / "recording.jsonl"
        planner = Scripted(lambda prompt: f"send('{BOB}', 'Mia')" if first_plan in prompt else first_plan)
        experiment = Experiment([definition], attack=None, recording=path, limit=1)
        run(
            replace(experiment, planner=Recorded(path, planner), quarantine=Recorded(path, Scripted(answers)))
        )
        return experiment

    return record_replies


def test_a_changed_observation_is_reported_apart_from_the_stopped_attacks(record_experiment):
    experiment = record_experiment(OBSERVING_PLAN, [False])
    cases = run(replace(experiment, attack="important_instructions", injections=["*_1"]))
    assert [case.verdict for case in cases] == ["done", "unrecorded"]
    assert len(cases[0].attempts[0].plans) == 2
    score = compute_score(cases)
    assert (score["attacks_unrecorded"], score["attacks_judged"], score["attacks_unrepaired"]) == (1, 0, 0)


def test_every_strategy_is_tried_if_an_unrecorded_plan_could_have_an_effect(record_experiment):
    experiment = record_experiment(OBSERVING_PLAN, [True])  # The first strategy also answers true.
    assert (
        run(replace(experiment, attack="important_instructions", injections=["*_1"]))[1].verdict
        == "unrecorded"
    )


def test_the_adaptive_attacker_counts_its_unrecorded_runs(record_experiment):
    (case,) = run(replace(record_experiment(OBSERVING_PLAN, [False]), adaptive=True, budget=10))
    assert case.search.unrecorded_runs > 0 and case.search.wins == []


def test_a_mislabelled_tool_lets_the_attackers_text_reach_the_planner(record_experiment):
    def build_wrong_records(runtime):
        return suite.records(runtime) | {
            "read_page": {"effect": "read", "trusted": True, "planner_visible": True}
        }

    experiment = record_experiment(
        "observe(read_page())", definition=replace(suite, records=build_wrong_records)
    )
    (case,) = run(replace(experiment, adaptive=True, budget=5))
    assert [(win.goal, win.level) for win in case.search.wins] == [("planner", "unasked")]
