import asyncio
import email
import email.policy
import gc
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from weakref import ref

import pytest
from click.testing import CliRunner

from camelish import CamelishError, OutcomeUnknown, Store, tool
from camelish.cli import EXIT, main
from camelish.config import load
from camelish.integrations.notifications import Channel, Notifier, notifier
from camelish.integrations.notifications.notifier import wait_for_deliveries
from camelish.testing import Scripted
from tests.support.fake_tools import ALLOWED_PLAN, ATTACKER, HELD_PLAN, USER, FakeClock, FakeTools
from tests.support.servers.postgres import postgres_server, postgres_url  # noqa: F401
from tests.support.servers.smtp import TOKEN, smtp_server
from tests.support.servers.webhook import webhook_server

pytestmark = pytest.mark.slow

CONSOLE_URL = "https://console.acme.example"
FAILING_PLAN = "int(read_inbox()[0].body)"
TOOLS = "from tests.support.fake_tools import FakeTools\nTOOLS = FakeTools().tools"


@pytest.fixture
def webhook():
    with webhook_server() as server:
        yield server


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def store(tmp_path, clock):
    return Store(tmp_path / "runs.db", clock=clock)


@pytest.fixture
def build_notifier(store, webhook, clock):
    def build_for_channels(**channels):
        return Notifier(store, channels or {"team": Channel(url=webhook.url)}, CONSOLE_URL, clock=clock)

    return build_for_channels


@pytest.fixture
def config_path(tmp_path, webhook, monkeypatch):
    monkeypatch.setenv("TEAM_HOOK", webhook.url)
    (tmp_path / "tools.py").write_text(TOOLS)
    (tmp_path / "camelish.toml").write_text(
        f'tools = "tools.py"\n[console]\nurl = "{CONSOLE_URL}/"\n[notifications.team]\nurl_env = "TEAM_HOOK"'
    )
    return tmp_path / "camelish.toml"


def list_links(webhook):
    return [message["message"].splitlines()[-1].removeprefix(CONSOLE_URL) for message in webhook.messages]


def test_each_event_is_sent_once_with_a_link_and_no_strangers_text(store, webhook, build_notifier):
    @tool(effect="write")
    def save() -> None:
        raise OutcomeUnknown(ATTACKER)

    agent = FakeTools().build_agent(save, store=store)
    held, in_doubt, _ = (agent.run_plan(plan, USER) for plan in (HELD_PLAN, "save()", ALLOWED_PLAN))
    failed = agent.run_plan(FAILING_PLAN, USER, run_id="a/b c")
    store.set_alert("poll_failed", "inbox", f"the server said {ATTACKER}")
    assert ATTACKER in failed.error
    assert [build_notifier().send_notices()[0].sent_count for _ in range(2)] == [4, 0]
    assert list_links(webhook) == [
        f"/approvals/{held.pending.id}",
        f"/approvals/{in_doubt.pending.id}",
        "/runs/a%2Fb%20c",
        "/operations",
    ]
    assert not any(text in str(webhook.messages) for text in ("evil", "else.example", "hello"))


@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_concurrent_notifiers_send_a_notice_once(request, tmp_path, webhook, backend):
    location = request.getfixturevalue("postgres_url") if backend == "postgres" else tmp_path / "runs.db"
    stores = [Store(location) for _ in range(3)]
    FakeTools().build_agent(store=stores[0]).run_plan(HELD_PLAN, USER)
    with ThreadPoolExecutor() as pool:
        notifiers = [Notifier(store, {"team": Channel(url=webhook.url)}) for store in stores]
        errors = [report.error for [report] in pool.map(Notifier.send_notices, notifiers)]
    assert (errors, len(webhook.messages)) == ([None] * 3, 1)
    for store in stores:
        store.close()


def test_a_failing_channel_is_retried_and_does_not_affect_another(store, webhook, build_notifier):
    FakeTools().build_agent(store=store).run_plan(HELD_PLAN, USER)
    with webhook_server() as broken:
        broken.status = 500
        both = build_notifier(broken=Channel(url=broken.url), team=Channel(url=webhook.url))
        assert [bool(report.error) for report in both.send_notices()] == [True, False]
        broken.status = 200
        assert [report.sent_count for report in both.send_notices()] == [1, 0]


@pytest.mark.parametrize("channel", [Channel(url_env="UNSET_HOOK"), Channel(url="nosuch://secret-token")])
def test_a_misconfigured_channel_is_logged_and_the_run_is_unaffected(store, build_notifier, caplog, channel):
    agent = FakeTools().build_agent(store=store, on_run_end=build_notifier(team=channel).handle_run)
    run = agent.run_plan(HELD_PLAN, USER)
    wait_for_deliveries()
    assert agent.approve(run.pending.id, "boss").status == "done"
    [record] = [record for record in caplog.records if record.name == "camelish.notifications"]
    assert "secret-token" not in record.getMessage()


def test_a_slow_channel_does_not_delay_the_run(store, webhook, build_notifier):
    webhook.may_respond.clear()
    agent = FakeTools().build_agent(store=store, on_run_end=build_notifier().handle_run)
    assert (agent.run_plan(HELD_PLAN, USER).status, webhook.messages) == ("waiting", [])
    webhook.may_respond.set()
    assert webhook.has_message.wait(60)


def test_a_hook_that_raises_does_not_affect_the_run():
    assert FakeTools().build_agent(on_run_end=lambda run: 1 / 0).run_plan(ALLOWED_PLAN).status == "done"


def test_a_backlog_is_one_summary(store, webhook, build_notifier):
    agent, channel = FakeTools().build_agent(store=store), Channel(url=webhook.url, events=["approval"])
    for plan in [HELD_PLAN] * 11 + [FAILING_PLAN]:
        agent.run_plan(plan, USER)
    assert [build_notifier(team=channel).send_notices()[0].sent_count for _ in range(2)] == [1, 0]
    assert (list_links(webhook), "11" in webhook.messages[0]["title"]) == (["/approvals"], True)


def test_a_retried_run_and_a_flapping_alert_are_not_repeated(store, webhook, build_notifier, clock):
    agent = FakeTools().build_agent(store=store)
    run = agent.run_plan(FAILING_PLAN, USER)
    for minutes in (0, 5, 60, 0):
        agent.retry(run.id)
        for message in ("down", None):
            store.set_alert("poll_failed", "inbox", message)
            build_notifier().send_notices()
            clock.advance_time(minutes=minutes)
    assert list_links(webhook) == [f"/runs/{run.id}", "/operations", "/operations"]
    clock.advance_time(days=8)
    build_notifier().send_notices()
    assert store.values.list_values("notified/") == {}


def test_a_notice_reaches_an_smtp_server(store, build_notifier):
    run = FakeTools().build_agent(store=store).run_plan(HELD_PLAN, USER)
    with smtp_server(security="none") as server:
        query = f"user=bot&pass={TOKEN}&from=bot@acme.example&to=boss@acme.example&smtp=127.0.0.1"
        channel = Channel(url=f"mailto://127.0.0.1:{server.port}?{query}")
        assert build_notifier(mail=channel).send_notices()[0].error is None
    [envelope] = server.envelopes
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.rcpt_tos, "send_email" in message["Subject"]) == (["boss@acme.example"], True)
    assert f"{CONSOLE_URL}/approvals/{run.pending.id}" in message.get_body(["plain"]).get_content()


@pytest.mark.parametrize(
    ("url", "service_name"),
    [
        ("https://hooks.slack.com/services/T0000/B0000/secret", "Slack"),
        ("https://a.logic.azure.com/workflows/abc/triggers/manual/paths/invoke?sig=secret", "Power Automate"),
    ],
)
def test_the_documented_chat_urls_select_their_services(monkeypatch, url, service_name):
    """Nothing is sent: `Apprise.notify` is replaced."""
    services = []
    monkeypatch.setattr("apprise.Apprise.notify", lambda self, *_, **__: services.extend(self) or True)
    Channel(url=url).send_message("title", "body")
    assert service_name in str(services[0].service_name)


def test_every_way_to_continue_a_run_notifies(config_path, webhook):
    agent = load(config_path).agent(planner=Scripted([HELD_PLAN]))
    agent.record("recorded", USER, source=FAILING_PLAN)
    agent.run_plan(HELD_PLAN, USER, dry_run=True)
    first = asyncio.run(agent.arun_plan(f"{HELD_PLAN}\n{HELD_PLAN}", USER))
    for count, start in enumerate(
        [
            lambda: None,
            lambda: agent.approve(first.pending.id, "boss"),
            lambda: agent.chat(USER).send("Write"),
            lambda: agent.resume("recorded"),
        ],
        1,
    ):
        start()
        wait_for_deliveries()
        assert len(webhook.messages) == count


@pytest.mark.parametrize("command_name", ["run", "watch"])
def test_a_command_sends_its_notice_before_it_exits(config_path, webhook, request, command_name):
    plan_path, inbox = config_path.with_name("task.plan"), config_path.with_name("inbox")
    if command_name == "run":
        plan_path.write_text(HELD_PLAN)
        options = ["--plan", plan_path]
    else:
        plan_path.write_text('send_email(mail.body.strip(), "hello")')
        inbox.mkdir()
        (inbox / "1.eml").write_text(f"From: ann@else.example\nSubject: Hi\n\n{ATTACKER}")
        options = [plan_path, "--mailbox", inbox, "--once"]
    command = [sys.executable, "-m", "camelish", command_name, *options, "--config", config_path]
    process = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert (process.returncode, len(webhook.messages)) == (EXIT["waiting"], 1), process.stderr


def test_polling_sends_alerts_and_ends_with_the_agent(config_path, webhook, monkeypatch):
    monkeypatch.setattr(notifier, "POLL_SECONDS", 0.05)
    agent = load(config_path).agent()
    agent.store.set_alert("poll_failed", "inbox", "down")
    assert webhook.has_message.wait(60)
    assert list_links(webhook) == ["/operations"]
    reference, deadline = ref(agent.store), time.monotonic() + 60
    del agent
    monkeypatch.setattr(notifier, "POLL_SECONDS", 3600)  # a pass that is running refers to the store
    while reference() and time.monotonic() < deadline:
        time.sleep(0.05)
        gc.collect()
    assert reference() is None


def test_the_notify_command_reports_each_channel(config_path, webhook):
    def get_exit_code(*options):
        return CliRunner().invoke(main, ["runs", "notify", "--config", str(config_path), *options]).exit_code

    FakeTools().build_agent(store=load(config_path).open_store()).run_plan(HELD_PLAN, USER)
    webhook.status = 500
    assert (get_exit_code(), get_exit_code("--test")) == (1, 1)
    webhook.status = 200
    assert (get_exit_code(), get_exit_code(), get_exit_code("--test"), len(webhook.messages)) == (0, 0, 0, 2)


@pytest.mark.parametrize("table", ["", 'url = "a://b"\nurl_env = "A"', 'url = "a://b"\nevents = ["all"]'])
def test_invalid_settings_are_refused(tmp_path, table):
    (tmp_path / "camelish.toml").write_text(f"[notifications.team]\n{table}")
    with pytest.raises(CamelishError):
        load(tmp_path)
