"""`camelish check --live`, and the cost that the commands report, against servers on loopback."""

import json

import httpx2
import pytest

from camelish.connectors.web import FetchError, WebSettings
from tests.support.mail_accounts import dovecot, imap
from tests.support.models import API_KEY
from tests.support.servers.dovecot import free_port
from tests.support.servers.gitea import running_gitea
from tests.support.servers.provider import FakeProvider, build_chat_completion, build_error

__all__ = ["dovecot", "imap"]
pytestmark = pytest.mark.slow


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("CAMELISH_MODEL_KEY", API_KEY)
    with FakeProvider() as provider:
        provider.model_name = f"{provider.url}/v1#model"
        provider.responses = [build_chat_completion("4")]
        yield provider


@pytest.fixture
def check_live(cli, home):
    def get_statuses(settings):
        (home / "camelish.toml").write_text(settings)
        result = cli("check", "--live", "--json")
        statuses = {probe["name"]: probe["status"] for probe in result.json["live"]}
        assert result.exit_code == (1 if "failed" in statuses.values() else 0)
        assert "canary" not in result.output
        return statuses

    return get_statuses


def format_table(name, **values):
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(values[key], default=str)}\n" for key in values)


def test_each_model_gets_one_request_and_only_with_the_flag(check_live, cli, server, home):
    settings = f'planner = "{server.model_name}"\nquarantine = "record:replies.jsonl={server.model_name}"'
    assert check_live(settings) == {"planner": "ok", "quarantine": "ok"}
    assert cli("check").exit_code == 0
    assert ["response_format" in body for body in server.bodies] == [False, True]
    assert not (home / "replies.jsonl").exists()


@pytest.mark.parametrize(
    "response",
    [build_error(401, API_KEY), build_chat_completion("4", "length"), build_chat_completion("It is four.")],
)
def test_failing_model_does_not_stop_the_other_probes(check_live, server, inbox, response):
    server.responses = [response]
    statuses = check_live(f'planner = "{server.model_name}"\n[mailbox]\npath = "inbox"')
    assert statuses == {"planner and quarantine": "failed", "mailbox": "ok"}


def test_terminal_output_names_the_variable_to_check(cli, server):
    server.responses = [build_error(401, API_KEY)]
    result = cli("check", "--live", "--planner", server.model_name)
    assert (result.exit_code, "CAMELISH_MODEL_KEY" in result.output) == (1, True)


def test_local_connectors(check_live, home):
    (home / "replies.jsonl").touch()
    (home / "articles").mkdir()
    settings = 'planner = "recorded:replies.jsonl"\n' + format_table("memory", path="facts.db")
    settings += format_table("web", hosts=["*.acme.example"]) + format_table("documents", path="articles")
    expected = {"planner and quarantine": "skipped", "web *.acme.example": "skipped"}
    assert check_live(settings) == expected | {"documents": "ok", "memory": "ok"}
    (home / "articles").rmdir()
    settings += format_table("mailbox", path="missing") + format_table("mcp.notes", command="./missing")
    failed = [name for name, status in check_live(settings).items() if status == "failed"]
    assert failed == ["mailbox", "documents", "mcp notes"]


@pytest.mark.dovecot
def test_imap_and_smtp_are_reported_separately(check_live, imap, monkeypatch):
    assert check_live(format_table("imap", **imap.options)) == {"imap": "ok", "smtp": "ok"}
    assert imap.smtp.login_count and not imap.smtp.envelopes
    wrong_port = format_table("imap", **imap.options | {"smtp_port": free_port()})
    assert check_live(wrong_port) == {"imap": "ok", "smtp": "failed"}
    monkeypatch.setenv("CAMELISH_MAIL_PASSWORD", "canary")
    assert check_live(format_table("imap", **imap.options)) == {"imap": "failed", "smtp": "failed"}


@pytest.mark.gitea
def test_each_repository_is_checked(check_live, monkeypatch):
    with running_gitea() as gitea:
        monkeypatch.setenv("TRACKER_TOKEN", gitea.token)
        gitea.add_repo("acme/desk", private=True)
        repos = ["acme/desk", "acme/typo"]
        settings = format_table(
            "tickets", kind="gitea", url=gitea.url, repos=repos, token_env="TRACKER_TOKEN"
        )
        assert check_live(settings) == {"tickets acme/desk": "ok", "tickets acme/typo": "failed"}


def test_web_host_passes_with_any_status_and_only_at_an_allowed_address():
    transport = httpx2.MockTransport(lambda request: httpx2.Response(404))
    arguments = "docs.acme.example", lambda host: ["127.0.0.1"], transport
    assert (
        WebSettings(hosts=["docs.acme.example"], allow_internal=["127.0.0.1"]).check_host(*arguments) == 404
    )
    with pytest.raises(FetchError):
        WebSettings(hosts=["docs.acme.example"]).check_host(*arguments)


def test_budget_needs_a_price_and_the_run_reports_its_cost(cli, server, inbox, home):
    (home / "rules.policy").write_text("budget model 1 dollars")
    (home / "sum.plan").write_text('print(extract("The sum", "2 + 2", int))')
    settings = f'planner = "{server.model_name}"\npolicy = "rules.policy"\n[mailbox]\npath = "inbox"\n'
    (home / "camelish.toml").write_text(settings)
    assert cli("check").exit_code == 2
    run = cli("run", "--plan", "sum.plan", "--json").json
    assert (run["error_kind"], server.bodies) == ("cost", [])

    prices = format_table(f'prices."{server.model_name}"', input=2500, output=0)
    (home / "camelish.toml").write_text(settings + prices)
    assert cli("check").exit_code == 0
    assert cli("runs", "resume", run["id"], "--json").json["cost"] == 0.25
    assert "$0.2500" in cli("runs", "show", run["id"]).output
