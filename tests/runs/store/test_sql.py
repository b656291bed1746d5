import json
import logging
import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
import sqlalchemy as sa

from camelish import Agent, tool
from camelish.models import ModelError
from camelish.runs.errors import SecretUnavailable, StoreError
from camelish.runs.store import Store, audit, tables
from camelish.runs.store.migrations import FORMAT
from camelish.runs.store.records import RunFilter
from camelish.runs.store.sql import audit_log
from camelish.testing import Scripted
from tests.runs.serialization.test_codec import VALUES
from tests.support.fake_tools import ALLOWED_PLAN, ATTACKER, HELD_PLAN, USER, FakeClock, FakeTools


def dump_tables(store, *selected_tables):
    with store.engine.connect() as connection:
        return str(
            [
                tuple(row)
                for t in selected_tables or tables.metadata.sorted_tables
                for row in connection.execute(t.select())
            ]
        )


def test_resumed_run_replays_every_value_type(fake_tools, store):
    @tool(effect="read")
    def untyped():
        return VALUES

    @tool(effect="read")
    def broken() -> str:
        raise KeyError("nul\x00 \ud800")

    plan = f"""
for value in untyped():
    print(repr(value))
try:
    broken()
except KeyError as error:
    print(error)
print(datetime.now())
{HELD_PLAN}"""
    held = fake_tools.build_agent(untyped, broken, store=store).run_plan(plan, USER)
    assert held.status == "waiting", held.error
    run = FakeTools().build_agent(untyped, broken, store=store).approve(held.pending.id, by=USER)
    assert run.output == held.output + "after\n"


@pytest.mark.parametrize("sequential", [True, False])
def test_model_replies_are_replayed(fake_tools, store, sequential):
    numbers = count()
    quarantine = Scripted(range(99) if sequential else lambda prompt: next(numbers))
    plan = f'print(extract_each("Number?", [str(n % 20) for n in range(40)], int))\n{HELD_PLAN}'
    held = fake_tools.build_agent(planner=Scripted([plan]), quarantine=quarantine, store=store).run(
        "Count", USER
    )
    assert len(quarantine.prompts) == (40 if sequential else 20)
    for options in ({}, {"planner": Scripted([]), "quarantine": Scripted([])}):
        run = FakeTools().build_agent(store=store, **options).resume(held.id)
        assert (run.status, run.output, run.usage) == ("waiting", held.output, held.usage)


def test_run_resumes_after_model_outage(fake_tools, optional_store):
    down = [True]

    def generate_reply(prompt):
        if down.pop() if down else False:
            raise ModelError("the provider is down")
        return "hi"

    agent = fake_tools.build_agent(quarantine=Scripted(generate_reply), store=optional_store)
    run = agent.run_plan(f'{ALLOWED_PLAN}\nprint(compose("Greet", "Bob"))', USER)
    assert (run.status, run.error_kind) == ("failed", "model")
    assert (agent.resume(run.id).output, len(fake_tools.sent)) == ("hi\n", 1)


def test_a_replay_that_diverges_fails_closed_and_loses_nothing(fake_tools, store):
    def build_agent(default):
        @tool(effect="write")
        def save(directory: str = default) -> None:
            fake_tools.sent.append(directory)

        return fake_tools.build_agent(save, store=store)

    held = build_agent("a").run_plan(f"save()\n{HELD_PLAN}", USER)
    for other in (build_agent("b"), fake_tools.build_agent(store=store)):
        run = other.approve(held.pending.id, by=USER)
        assert (run.status, run.error_kind, fake_tools.sent) == ("failed", "diverged", ["a"])
    assert build_agent("a").resume(held.id).status == "done"
    assert fake_tools.sent == ["a", (ATTACKER, "hello")]


def test_inspecting_makes_no_call_and_is_audited(fake_tools, store):
    asked = []
    options = {"store": store, "predicates": {"noted": lambda text: not asked.append(1)}}
    agent = fake_tools.build_agent(policy="allow post when noted(text)", **options)
    first = agent.run_plan(f'post("team", "hi")\nprint(read_inbox()[0].body)\n{HELD_PLAN}', USER)
    fake_tools.members = None
    run = agent.inspect(first.id, "auditor")
    assert run.to_json() == first.to_json()
    assert (fake_tools.read_count, len(fake_tools.sent), len(asked), len(run.spans)) == (2, 1, 1, 1)
    assert run.graph().edges == first.graph().edges
    assert store.list_events(run.id)[-1].items() >= {"event": "payload_read", "reader": "auditor"}.items()
    assert Agent([], store=store).inspect(first.id, "auditor").partial


def test_only_the_owner_can_read_the_files(fake_tools, tmp_path):
    old = os.umask(0)
    try:
        agent = fake_tools.build_agent(store=tmp_path / "new directory" / "runs?.db")
        agent.run_plan(HELD_PLAN, USER)
    finally:
        os.umask(old)
    files = list(tmp_path.rglob("*"))
    assert {file.name for file in files if file.is_file()} == {"runs?.db", "runs?.db-wal", "runs?.db-shm"}
    assert [file for file in files if stat.S_IMODE(file.stat().st_mode) & 0o077] == []


def test_a_newer_format_is_refused(store, store_location):
    with store.engine.begin() as connection:
        connection.execute(tables.head.update().values(format=FORMAT + 1))
    with pytest.raises(StoreError):
        Store(store_location)


def test_invalid_location_is_rejected_without_leaking_its_password(tmp_path):
    (tmp_path / "notes").write_text("my notes, which are not a database\n" * 50)
    for store_location in (
        tmp_path,
        tmp_path / "notes",
        "mysql://me:hunter2@db.example/x",
        "postgresql://me:hunter2@h:x/",
    ):
        with pytest.raises(StoreError) as caught:
            Store(store_location)
        assert "hunter2" not in str(caught.value)
    assert (tmp_path / "notes").read_text().startswith("my notes")


def test_a_full_disk_stops_the_run_before_the_effect(fake_tools, tmp_path):
    store = Store(tmp_path / "runs.db")

    def limit_page_count(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {pages}")

    with store.engine.connect() as connection:
        pages = connection.exec_driver_sql("PRAGMA page_count").scalar() + 10
    sa.event.listen(store.engine, "checkout", limit_page_count)
    agent = fake_tools.build_agent(store=store)
    plan = 'try:\n    send_email("bob@acme.example", "x" * 90_000)\nexcept Exception:\n    ' + ALLOWED_PLAN
    run = agent.run_plan(plan, USER)
    assert (run.status, fake_tools.sent) == ("failed", [])
    assert run.error_kind == "store"
    pages = 10**6
    assert (agent.resume(run.id).status, len(fake_tools.sent), store.verify().intact) == ("done", 1, True)


def test_the_audit_log_has_metadata_and_no_payloads(fake_tools, store, caplog):
    caplog.set_level(logging.INFO, "camelish")
    agent = fake_tools.build_agent(planner=Scripted([HELD_PLAN]), store=store)
    run = agent.approve(agent.run("A confidential request", USER).pending.id, by="boss")
    entries = [json.loads(line) for line in store.export()]
    assert entries[0].items() >= {"event": "run_started", "user": USER}.items()
    (sent,) = [e for e in entries if e["event"] == "call" and e["tool"] == "send_email"]
    assert (sent["decision"], sent["approver"], sent["sources"]) == ("ask", "boss", ["read_inbox"])
    assert sent["rules"] == list(run.calls[1].rules)
    assert [record.event for record in caplog.records] == [entry["event"] for entry in entries[:-1]]
    non_payload_text = dump_tables(store, tables.audit, tables.runs, tables.approvals) + caplog.text
    assert not any(word in non_payload_text for word in ("confidential", "hello", ATTACKER, "ann@else"))


def test_equal_arguments_hash_differently_in_each_run(fake_tools, store):
    runs = [fake_tools.build_agent(store=store).run_plan(ALLOWED_PLAN, USER) for _ in range(2)]
    assert len({e["arguments"] for run in runs for e in store.list_events(run.id) if "arguments" in e}) == 2


@pytest.mark.parametrize(
    "tamper",
    [
        tables.audit.update().values(line=sa.func.replace(tables.audit.c.line, "send_email", "read_inbox")),
        tables.audit.delete().where(tables.audit.c.seq == 1),
        tables.audit.delete().where(tables.audit.c.seq == 2),
        tables.audit.delete().where(tables.audit.c.seq > 2),
        tables.audit.delete(),
        tables.audit.update().values(run_id="another"),
        tables.audit.insert().values(seq=99_999, line="{}"),
    ],
)
def test_tampering_is_detected(fake_tools, store, tamper):
    fake_tools.build_agent(store=store).run_plan(ALLOWED_PLAN, USER)
    assert store.verify().intact
    with store.engine.begin() as connection:
        connection.execute(tamper)
    assert not store.verify().intact


def test_altered_export_and_rebuilt_log_are_detected(fake_tools, store, tmp_path):
    fake_tools.build_agent(store=store).run_plan(ALLOWED_PLAN, USER)
    lines, head = list(store.export()), store.verify().head
    assert audit.verify_log(lines).intact
    for damaged in (lines[:-1], lines[:-2] + lines[-1:], lines[::-1], lines + lines[:1], []):
        assert not audit.verify_log(damaged).intact
    other = Store(tmp_path / "other.db")
    for each_store in (store, other):
        fake_tools.build_agent(store=each_store).run_plan(ALLOWED_PLAN, USER)
    assert (store.verify(head).intact, other.verify(head).intact) == (True, False)


def test_secrets_are_not_stored_and_replay_is_exact(fake_tools, store, monkeypatch):
    key = 'sk-live-"0123456789'
    monkeypatch.setenv("SHOP_TOKEN", key)

    @tool(effect="read")
    def settings(fail: bool) -> str:
        if fail:
            raise ValueError(f"bad key {key}")
        return key

    plan = (
        "try:\n    settings(True)\nexcept ValueError:\n    send_email(read_inbox()[0].body, settings(False))"
    )
    agent = fake_tools.build_agent(settings, store=store)
    held = agent.run_plan(plan, USER)
    assert "0123456789" not in dump_tables(store)
    monkeypatch.setenv("SHOP_TOKEN", "sk-another-key-now")
    with pytest.raises(SecretUnavailable):
        agent.resume(held.id)
    monkeypatch.setenv("SHOP_TOKEN", key)
    agent.approve(held.pending.id, by=USER)
    assert fake_tools.sent == [(ATTACKER, key)]


def test_retention_purges_payloads_but_not_what_is_needed(fake_tools, store_location):
    clock = FakeClock()
    store = Store(store_location, retention=timedelta(days=30), clock=clock)
    agent = fake_tools.build_agent(
        planner=Scripted(["m = read_inbox()[0]", 'send_email(m.body, "x")']), store=store
    )
    done = agent.run_plan('send_email("bob@acme.example", "a-private-word")', USER, run_id="done")
    chat = agent.chat(USER)
    _, waiting = chat.send("a"), chat.send("b")
    clock.advance_time(days=29)
    assert store.purge_payloads(timedelta(days=30)) == 0
    clock.advance_time(days=2)
    store.stop(by=USER)
    assert store.purge_payloads(timedelta(days=30)) == 0
    store.lift(by=USER)
    agent.run_plan("pass")
    assert [record.id for record in store.list_runs() if record.purged] == ["done"]
    assert "a-private-word" not in dump_tables(store)
    assert not any(
        b"a-private-word" in file.read_bytes()
        for file in Path(store_location).parent.glob("runs.db*")
        if file.is_file()
    )
    again = agent.run_plan(done.plan, USER, run_id="done")
    assert (again.status, again.partial, len(fake_tools.sent)) == ("done", True, 1)
    assert agent.approve(waiting.pending.id, by=USER).status == "done"
    assert store.verify().intact
    store.close()


def test_the_stop_switch_blocks_effects_until_it_is_lifted(fake_tools, optional_store):
    agent = fake_tools.build_agent(store=optional_store)
    held = agent.run_plan(HELD_PLAN, USER)
    agent.stop("send_email", by=USER)
    assert agent.run_plan('post("team", "hi")', USER).status == "done"
    run = agent.approve(held.pending.id, by=USER)
    assert (run.status, run.error_kind, run.calls[1].decision) == ("denied", "stopped", "deny")
    agent.stop(by=USER)
    assert [agent.run_plan(plan, USER).status for plan in ("read_inbox()", 'post("team", "hi")')] == [
        "done",
        "denied",
    ]
    agent.lift(by=USER)
    assert agent.resume(held.id).status == "done"
    assert fake_tools.sent == [("team", "hi"), (ATTACKER, "hello")]


def test_stop_from_another_store_blocks_a_run_in_progress(fake_tools, store, store_location):
    @tool(effect="read")
    def stop_from_other_store() -> None:
        other = Store(store_location)
        other.stop(by="ops")
        other.close()

    run = fake_tools.build_agent(stop_from_other_store, store=store).run_plan(
        f"{ALLOWED_PLAN}\nstop_from_other_store()\n{ALLOWED_PLAN}", USER
    )
    assert (run.status, len(fake_tools.sent), [stop.by for stop in store.list_stops()]) == (
        "denied",
        1,
        ["ops"],
    )
    assert [e["call"] for e in store.list_events(run.id) if e["event"] == "call"] == [0, 1]


@pytest.mark.slow
def test_alerts_compare_today_with_the_days_before(fake_tools, tmp_path):
    clock = FakeClock()
    store = Store(tmp_path / "runs.db", clock=clock)
    agent = fake_tools.build_agent(policy="ask send_email\ndeny post", store=store, clock=clock)

    def simulate_day(times, seconds):
        clock.advance_time(days=1, minutes=10)
        for _ in range(times):
            agent.run_plan('post("team", "hi")', USER)
            held = agent.run_plan(ALLOWED_PLAN, USER)
            clock.advance_time(seconds=seconds)
            agent.approve(held.pending.id, by=USER)
        return {alert.kind for alert in store.find_alerts()}

    simulate_day(5, 60)
    assert simulate_day(5, 60) == simulate_day(6, 50) == set()
    assert simulate_day(12, 5) == {"refusals_rising", "approvals_rising", "approvals_faster"}


def test_listing_is_filtered_and_paged(fake_tools, store):
    agent = fake_tools.build_agent(store=store, setup={"config": "a.toml"})
    ids = [agent.run_plan(plan, user).id for user in (USER, ATTACKER) for plan in (ALLOWED_PLAN, HELD_PLAN)]
    assert [record.id for record in store.list_runs(limit=2, offset=1)] == [ids[2], ids[1]]
    assert [record.id for record in store.list_runs(RunFilter(users=[USER], status="waiting"))] == [ids[1]]
    assert (store.count_runs(RunFilter(status="done")), store.list_runs(limit=0), store.get_run("nope")) == (
        2,
        [],
        None,
    )
    assert store.get_setup(ids[0]) == {"config": "a.toml"}


def test_values_are_stored_by_key(store):
    for value in ("a\x00", {"uid": 7}, None):
        store.values.set_value("feed\x00", value)
        assert store.values.get_value("feed\x00") == value


def test_purge_fails_while_a_reader_keeps_payloads_in_the_wal(fake_tools, tmp_path, monkeypatch):
    monkeypatch.setattr(audit_log, "CHECKPOINT_TIMEOUT_SECONDS", 0.01)
    store = Store(tmp_path / "runs.db")
    fake_tools.build_agent(store=store).run_plan('print("a-private-word")')
    with closing(sqlite3.connect(tmp_path / "runs.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM camelish_runs").fetchall()
        with pytest.raises(StoreError):
            store.purge_payloads(timedelta(0))
    assert store.purge_payloads(timedelta(0)) == 0
    assert not any(b"a-private-word" in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


@pytest.mark.slow
@pytest.mark.postgres
def test_concurrent_runs_succeed_if_the_server_defaults_to_serializable(fake_tools, postgres_url):
    options = {"options": "-c default_transaction_isolation=serializable"}
    url = sa.make_url(postgres_url).update_query_dict(options).render_as_string(hide_password=False)
    with closing(Store(url)) as store, ThreadPoolExecutor(8) as pool:
        agent = fake_tools.build_agent(store=store)
        assert set(pool.map(lambda _: agent.run_plan(ALLOWED_PLAN, USER).status, range(24))) == {"done"}
        assert store.verify().intact


def test_first_value_wins(store):
    assert [store.values.set_value_if_absent("key", value) for value in (1, 2)] == [1, 1]
