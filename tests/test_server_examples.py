"""The guides' Python examples that need a server, against one on loopback. `test_docs.py` runs the others."""

import pytest

from camelish import Agent
from camelish.integrations.notifications.notifier import wait_for_deliveries
from camelish.testing import Scripted
from camelish.workflows.temporal import TemporalSettings, Worker
from tests.support.fake_tools import HELD_PLAN, USER, FakeTools
from tests.support.guides import read_guide_block
from tests.support.models import API_KEY
from tests.support.servers.postgres import postgres_server, postgres_url
from tests.support.servers.provider import FakeProvider, build_anthropic_message
from tests.support.servers.temporal import temporal_address
from tests.support.servers.webhook import webhook_server
from tests.support.workflows import run_in_background, wait_until

__all__ = ["postgres_server", "postgres_url", "temporal_address"]
pytestmark = pytest.mark.slow


def test_models_example(monkeypatch):
    variables = {"Agent": Agent, "tools": []}
    with FakeProvider() as server:
        monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        server.responses = [build_anthropic_message("print(4)")]
        exec(
            read_guide_block("models", "needs keys").replace("http://127.0.0.1:11434", server.url), variables
        )
        run = variables["agent"].run("Add 2 and 2")
    assert run.output == "4\n" and run.cost > 0


def test_notifications_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {"tools": FakeTools().tools}
    with webhook_server() as webhook:
        monkeypatch.setenv("TEAM_URL", webhook.url)
        exec(read_guide_block("notifications", "needs a channel"), variables)
        run = variables["agent"].run_plan(HELD_PLAN, USER)
        assert run.pending.id in str(wait_until(lambda: webhook.messages))
        wait_for_deliveries()


@pytest.mark.postgres
@pytest.mark.temporal
def test_temporal_example(postgres_url, temporal_address, capsys):
    agent = Agent([], planner=Scripted(["print('No mail today.')"]), store=postgres_url)
    source = read_guide_block("workflows", "needs a server")
    with run_in_background(Worker(agent, TemporalSettings(address=temporal_address))):
        exec(source.replace("temporal.acme.example:7233", temporal_address), {"agent": agent})
    assert "No mail today." in capsys.readouterr().out
