"""Summaries and search, on both databases."""

from datetime import timedelta

from camelish import Store
from camelish.runs.store import search
from camelish.runs.store.records import ApprovalFilter, RunFilter, RunScope
from camelish.testing import Scripted
from tests.support.fake_tools import ALLOWED_PLAN, ATTACKER, HELD_PLAN, USER, FakeClock


def find_run_ids(store, **conditions):
    selection = RunFilter(**conditions)
    records = store.list_runs(selection)
    for offset in (0, 1):
        assert store.search_runs(selection, 1, offset) == (records[offset : offset + 1], len(records), True)
    return {record.id for record in records}


def read_run_summary(store, run_id):
    return store.read_summaries([(run_id, "")], "reader").get((run_id, ""))


def test_text_and_tool_filters(fake_tools, store):
    agent = fake_tools.build_agent(planner=Scripted(['post("team", "100% done")']), store=store)
    agent.run("Tell the team about the Straße 发送请求", USER, run_id="planned")
    agent.run_plan(HELD_PLAN, USER, run_id="held")
    agent.run_plan('print("re" + "sult")', "ann@acme.example", run_id="printed")
    for text, expected in {
        "STRASSE tell": {"planned"},
        "bob@acme": {"planned"},
        "evil.example": {"held"},
        "result": {"printed"},
        "ann@acme.example": {"printed"},
        "100%": {"planned"},
        '"held"* (': {"held"},
        "请求": {"planned"},
        "evil.acme": set(),
        "%": set(),
        "team evil": set(),
        "a\0b\ud800zz": set(),
        "": {"planned", "held", "printed"},
    }.items():
        assert find_run_ids(store, text=text) == expected, text
    assert find_run_ids(store, tool="read_inbox") == find_run_ids(store, tool="send_email") == {"held"}
    for tool in ("send", "POST", "%"):
        assert find_run_ids(store, tool=tool) == set()
    summary = read_run_summary(store, "planned")
    assert (summary.request, summary.call_count) == ("Tell the team about the Straße 发送请求", 1)
    assert (summary.calls[0].tool, summary.calls[0].audience) == ("post", "bob@acme.example")


def test_each_approval_has_its_own_summary(fake_tools, store):
    agent = fake_tools.build_agent(store=store)
    plan = 'for word in ["one", "two"]:\n    send_email(read_inbox()[0].body, word + "fold")'
    first = agent.run_plan(plan, USER).pending
    second = agent.approve(first.id, "boss").pending

    def find_approval_ids(**conditions):
        return [approval.id for approval in store.list_approvals(ApprovalFilter(**conditions))]

    assert find_approval_ids(text="onefold") == find_approval_ids(answer="approved") == [first.id]
    assert find_approval_ids(text=f"twofold {ATTACKER}", tool="send_email") == [second.id]
    assert find_approval_ids(tool="post") == find_approval_ids(is_void=True) == []
    assert find_run_ids(store, text="onefold twofold") == {first.run_id}


def test_summary_of_an_edited_approval_has_the_call_that_was_made(fake_tools, store):
    agent = fake_tools.build_agent(store=store)
    approval = agent.run_plan(HELD_PLAN, USER).pending
    agent.approve(approval.id, "boss", arguments={"recipient": "bob@acme.example"})
    (summary,) = store.read_summaries([(approval.run_id, approval.id)], "reader").values()
    assert (summary.calls[0].arguments["recipient"], summary.calls[0].is_edited) == ("bob@acme.example", True)
    assert store.count_approvals(ApprovalFilter(text=f"bob {ATTACKER}")) == 1


def test_period_and_scope_filters(fake_tools, store_location):
    clock = FakeClock()
    store = Store(store_location, clock=clock)
    agent = fake_tools.build_agent(store=store, clock=clock)
    agent.run_plan(HELD_PLAN, USER, run_id="held")
    clock.advance_time(days=1)
    store.stop(by="ops")
    agent.run_plan(ALLOWED_PLAN, USER, run_id="stopped")
    agent.run_plan("print(1)", "ann", run_id="own")
    assert find_run_ids(store, before=clock.now) == {"held"}
    assert find_run_ids(store, since=clock.now) == {"stopped", "own"}
    assert store.count_approvals(ApprovalFilter(since=clock.now)) == 0
    assert find_run_ids(store, scope=RunScope("ann")) == {"own"}
    assert find_run_ids(store, scope=RunScope("ann"), text="send_email") == set()
    assert find_run_ids(store, scope=RunScope("ann", includes_held=True)) == {"own", "held"}
    assert find_run_ids(store, scope=RunScope("ann", includes_stopped=True), users=[USER]) == {"stopped"}
    store.close()


def test_purge_removes_summaries(fake_tools, store):
    agent = fake_tools.build_agent(store=store)
    run = agent.approve(agent.run_plan(HELD_PLAN, USER).pending.id, "boss")
    assert find_run_ids(store, text=ATTACKER) == {run.id}
    store.purge_payloads(timedelta(0))
    assert (find_run_ids(store, text=ATTACKER), read_run_summary(store, run.id)) == (set(), None)
    assert store.count_approvals(ApprovalFilter(text=ATTACKER)) == 0


def test_purge_erases_tokens_from_the_sqlite_file(fake_tools, tmp_path):
    agent = fake_tools.build_agent(store=tmp_path / "runs.db")
    agent.run_plan(HELD_PLAN, USER)
    agent.run_plan('print("Xylophone")', USER)
    agent.store.close()
    assert b"ylophone" in (tmp_path / "runs.db").read_bytes()
    assert agent.store.purge_payloads(timedelta(0)) == 1
    assert b"ylophone" not in (tmp_path / "runs.db").read_bytes()
    assert len(find_run_ids(agent.store, text=ATTACKER)) == 1


def test_summaries_hold_no_secret(fake_tools, store, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "Zq7-secret-value-123")
    plan = f'send_email("bob@acme.example", "{"x" * 190}Zq7-secret-value-123")'
    run = fake_tools.build_agent(store=store).run_plan(plan, USER)
    assert find_run_ids(store, text="zq7") == set()
    assert "Zq7" not in read_run_summary(store, run.id).model_dump_json()


def test_frequent_text_stops_at_the_scanned_rows(fake_tools, store, monkeypatch):
    monkeypatch.setattr(search, "SCANNED_ROW_COUNT", 4)
    agent = fake_tools.build_agent(store=store)
    for index in range(7):
        agent.run_plan(f"# frequent {'recent' if index > 2 else 'old'}\n{HELD_PLAN}", USER)

    for text, totals in {
        "frequent": [(4, False), (6, False), (7, True), (7, True)],
        "recent": [(4, False), (4, True), (4, True), (4, True)],
        "old": [(3, True)] * 4,
        "frequent old": [(3, True)] * 4,
        "old recent": [(0, True)] * 4,
        "absent": [(0, True)] * 4,
    }.items():
        selection = RunFilter(text=text)
        pages = [store.search_runs(selection, 2, offset) for offset in (0, 2, 4, 6)]
        assert [record for page in pages for record in page.items] == store.list_runs(selection)
        assert [(page.total, page.is_total_exact) for page in pages] == totals

    for is_pending in (True, None):
        selection = ApprovalFilter(text="frequent", is_pending=is_pending)
        pages = [store.search_approvals(selection, 3, offset) for offset in (0, 3, 6)]
        assert [approval for page in pages for approval in page.items] == store.list_approvals(selection)
        assert [(page.total, page.is_total_exact) for page in pages] == [(4, False), (7, False), (7, True)]


def test_rare_and_frequent_words_must_both_match(fake_tools, store):
    agent = fake_tools.build_agent(store=store)
    for index in range(6):
        agent.run_plan(f'print("frequent {"rare" if index == 0 else ""}")', USER, run_id=f"run{index}")
    agent.run_plan('print("rare")', USER)
    assert find_run_ids(store, text="frequent rare") == {"run0"}
