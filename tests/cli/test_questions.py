"""Answering a question with `camelish approvals`, and at a terminal."""

import pytest

from camelish.cli import EXIT, common

pytestmark = pytest.mark.slow

PLAN = 'address = ask_user("To whom?", list_addresses())\nsend(address)\nprint("Sent to", address)'
TOOLS = f"""
from camelish import tool
from camelish.testing import Scripted

PLANNER = Scripted(lambda prompt: {PLAN!r})

@tool(effect="read")
def list_addresses() -> list[str]:
    return ["ann@else.example", "bob@else.example"]

@tool(effect="send", to="to")
def send(to: str) -> None: ...
"""


@pytest.fixture(autouse=True)
def _write_project(home):
    (home / "tools.py").write_text(TOOLS)
    (home / "camelish.toml").write_text('user = "me@acme.example"\ntools = "tools.py"')


def test_answer_by_index(cli):
    approval_id = cli("run", "Send it", "--json").json["pending"]["id"]
    assert "bob@else.example" in cli("approvals", "show", approval_id).stdout
    options = cli("approvals", "show", approval_id, "--json").json["options"]
    assert [(each["index"], each["authors"]) for each in options] == [
        (0, ["list_addresses"]),
        (1, ["list_addresses"]),
    ]
    for arguments in (("approve", approval_id), ("answer", approval_id, "2"), ("answer", approval_id)):
        assert cli("approvals", *arguments).exit_code not in (EXIT["done"], EXIT["waiting"])
    run = cli("approvals", "answer", approval_id, "1", "--json").json
    assert (run["status"], run["calls"][-1]["arguments"]) == ("done", {"to": "bob@else.example"})
    assert cli("runs", "show", run["id"]).exit_code == 0


@pytest.mark.parametrize("command", [("run", "Send it"), ("chat",)])
@pytest.mark.parametrize(
    ("replies", "status"), [("1\n", "done"), ("yes\n7\n1\n", "done"), ("\n", "waiting"), ("none\n", "denied")]
)
def test_terminal_prompts_for_an_index(cli, monkeypatch, command, replies, status):
    monkeypatch.setattr(common, "is_interactive", lambda: True)
    result = cli(*command, input=f"Send it\n{replies}" if command == ("chat",) else replies)
    assert (result.exit_code, "Sent to bob@else.example" in result.stdout) == (EXIT[status], status == "done")
