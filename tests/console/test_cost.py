from decimal import Decimal
from types import SimpleNamespace

import pytest

from camelish import Agent
from camelish.models import Reply
from tests.console.harness import USER

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("cost", "expected_text"), [(Decimal("0.25"), "$0.2500"), (None, "cost unknown")])
def test_api_and_run_page_report_the_cost(harness, cost, expected_text):
    model = SimpleNamespace(complete=lambda request: Reply("4", cost=cost))
    agent = Agent(harness.tools, quarantine=model, store=harness.store_path)
    run = agent.run_plan('extract("The sum", "2 + 2", int)', USER, tenant="acme")
    assert harness.call_api("owner", f"/runs/{run.id}").json()["cost"] == cost
    harness.sign_in("owner")
    assert expected_text in harness.get_page(f"/runs/{run.id}").select_one(".heading").text
