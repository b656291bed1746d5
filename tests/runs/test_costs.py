"""A run's cost in dollars, and `budget model N dollars`."""

from decimal import Decimal

import pytest

from camelish import Agent, ErrorKind
from camelish.models import Reply, Usage
from camelish.models.recorded import Recorded
from camelish.testing import Scripted

PLAN = 'print(extract_each("The number", [str(n) for n in range(10)], int))'


class BilledModel:
    def __init__(self, cost="0.10", text="1", is_priced=True):
        self.cost, self.text, self.is_priced, self.request_count = cost, text, is_priced, 0

    def complete(self, request):
        self.request_count += 1
        return Reply(self.text, Usage(10, 1, calls=1), cost=self.cost and Decimal(self.cost))


def build_agent(model, dollars=None, **options):
    policy = None if dollars is None else f"budget model {dollars} dollars"
    return Agent([], quarantine=model, policy=policy, concurrency=1, **options)


def test_cost_sums_both_roles_and_is_stored(tmp_path):
    planner, store = BilledModel("0.25", PLAN), tmp_path / "runs.db"
    run = build_agent(BilledModel(), planner=planner, store=store).run("Read the numbers")
    assert (run.status, run.cost, run.to_json()["cost"]) == ("done", Decimal("1.25"), 1.25)
    assert build_agent(BilledModel("9"), store=store).inspect(run.id, "auditor").cost == Decimal("1.25")


def test_cost_is_zero_without_requests_and_unknown_without_a_price():
    assert build_agent(None).run_plan("print(1)").cost == 0
    run = build_agent(BilledModel(None)).run_plan(PLAN)
    assert (run.status, run.cost, run.to_json()["cost"]) == ("done", None, None)


def test_duplicate_question_is_charged_once():
    agent = build_agent(BilledModel())
    run = agent.run_plan('extract("n", "1", int)\nextract("n", "1", int)')
    assert run.cost == agent.inspect(run.id, "auditor").cost == Decimal("0.10")


def test_budget_stops_requests_and_a_higher_one_resumes_the_run(tmp_path):
    model, store = BilledModel(), tmp_path / "runs.db"
    agent = build_agent(model, "0.30", store=store)
    run = agent.run_plan(f"try:\n    {PLAN}\nexcept Exception:\n    print('caught')")
    for stopped in (run, agent.inspect(run.id, "auditor"), agent.resume(run.id)):
        assert (stopped.error_kind, stopped.output, stopped.cost) == (ErrorKind.COST, "", Decimal("0.30"))
    assert model.request_count == 3
    run = build_agent(model, 5, store=store).resume(run.id)
    assert (run.status, run.cost, model.request_count) == ("done", 1, 10)


def test_resuming_a_concurrent_run_at_its_budget_sends_nothing():
    model = BilledModel()
    agent = Agent([], quarantine=model, policy="budget model 0.30 dollars", concurrency=4)
    run = agent.run_plan(PLAN.replace("10", "100"))
    request_count = model.request_count
    assert 3 <= request_count <= 2 + 4
    for _ in range(5):
        run = agent.resume(run.id)
    assert (run.error_kind, run.cost) == (ErrorKind.COST, request_count * Decimal("0.10"))
    assert model.request_count == request_count


@pytest.mark.parametrize("plan", ['extract("n", "1", int)', "import os"])
def test_replies_that_a_retry_deletes_are_still_charged(tmp_path, plan):
    planner, model = BilledModel(text=plan), BilledModel(text="not a number")
    agent = build_agent(model, planner=planner, store=tmp_path / "runs.db")
    run = agent.run("Read the number")
    first_cost = run.cost
    run = agent.retry(run.id)
    expected_cost = (planner.request_count + model.request_count) * Decimal("0.10")
    assert first_cost < run.cost == agent.inspect(run.id, "auditor").cost == expected_cost


def test_planner_counts_against_the_budget():
    model = BilledModel()
    run = build_agent(model, 1, planner=BilledModel("1", PLAN)).run("Read the numbers")
    assert (run.error_kind, model.request_count) == (ErrorKind.COST, 0)


@pytest.mark.parametrize(("is_priced", "expected_request_count"), [(False, 0), (True, 1)])
def test_unknown_cost_fails_a_run_with_a_budget(is_priced, expected_request_count):
    model = BilledModel(None, is_priced=is_priced)
    run = build_agent(model, 100).run_plan('print(extract("n", "1", int))')
    assert (run.error_kind, run.output, model.request_count) == (ErrorKind.COST, "", expected_request_count)


def test_scripted_and_replayed_replies_are_free(tmp_path):
    path = tmp_path / "replies.jsonl"
    assert build_agent(Recorded(path, BilledModel()), 5).run_plan(PLAN).cost == 1
    for model in (Recorded(path), Recorded(path, BilledModel()), Scripted([1] * 10)):
        run = build_agent(model, "0.01").run_plan(PLAN)
        assert (run.status, run.cost) == ("done", 0)
