"""Starting and reading runs through the API, access control, and invalid requests."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from camelish.runs.errors import StoreError
from tests.console.harness import ALLOWED_PLAN, APPROVER, STRANGER, USER, get_token

pytestmark = pytest.mark.slow

SEND = {"plan": ALLOWED_PLAN}


def test_start_read_and_approve(harness):
    run = harness.call_api("starter", "/runs", {"saved_plan": "held"}).json()
    assert (run["status"], run["user"], run["tenant"]) == ("waiting", "desk@acme.example", "acme")
    (approval,) = harness.call_api("approver", "/approvals").json()["approvals"]
    path = f"/approvals/{approval['id']}"
    recipient = harness.call_api("approver", path).json()["arguments"][0]
    assert (recipient["value"], recipient["authors"], recipient["readers"]) == (
        "thief@evil.example",
        [STRANGER],
        [STRANGER],
    )
    assert harness.call_api("starter", path, {"answer": "approved"}).status_code == 403
    assert harness.call_api("approver", path, {"answer": "approved", "by": "ceo"}).status_code == 422
    assert not harness.sent
    run = harness.call_api("approver", path, {"answer": "approved"}).json()
    assert (run["status"], run["calls"][-1]["approver"]) == ("done", APPROVER)
    assert harness.call_api("approver", path, {"answer": "approved"}).status_code == 409
    assert len(harness.sent) == 1
    assert APPROVER in {event.get("reader") for event in harness.agent.store.list_events(run["id"])}


def test_requests_and_saved_plans(harness):
    harness.planner_replies = ['print("hi")']
    assert harness.call_api("starter", "/runs", {"request": "Say hi"}).json()["output"] == "hi\n"
    body = {"saved_plan": "about", "item": {"id": 0}}
    for _ in range(2):
        assert harness.call_api("starter", "/runs", body, "key").json()["output"] == "Notes\n"
    assert harness.call_api("starter", "/runs", SEND).status_code == 403
    assert harness.call_api("approver", "/runs", body).status_code == 403
    for invalid in ({}, {"request": " "}, {"request": "x", "user": USER}, {"saved_plan": "about"}, [1]):
        assert harness.call_api("starter", "/runs", invalid).status_code == 422


def test_inaccessible_items_are_reported_as_missing(harness):
    run, unheld_run = harness.start_held_run(), harness.run_plan("print(1)")
    expected = harness.call_api("starter", "/runs/nothing")
    for account in ("starter", "operator", "other_tenant", "no_tenant"):
        for path, body in [
            (f"/runs/{run.id}", None),
            (f"/runs/{run.id}/resume", {}),
            (f"/sources/{run.id}?call=1", None),
        ]:
            response = harness.call_api(account, path, body)
            assert (response.status_code, response.text) == (404, expected.text)
        for query in ("", "?q=thief", f"?q={run.id}", f"?user={USER}", "?tool=send_email"):
            assert harness.call_api(account, f"/runs{query}").json() == {
                "runs": [],
                "total": 0,
                "is_total_exact": True,
            }
    for account in ("other_tenant", "no_tenant"):
        assert harness.call_api(account, "/approvals?q=thief").json()["total"] == 0
        assert (
            harness.call_api(account, f"/approvals/{run.pending.id}", {"answer": "approved"}).status_code
            == 404
        )
        assert harness.call_api(account, f"/approvals/{run.pending.id}/review", {}).status_code == 404
    assert harness.call_api("approver", f"/runs/{unheld_run.id}").status_code == 404
    totals = [harness.call_api(account, "/runs").json()["total"] for account in ("approver", "user", "owner")]
    assert totals == [1, 2, 2]


def test_idempotency_key_starts_one_run(harness):
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: harness.call_api("user", "/runs", SEND, "key").json(), range(8)))
    assert len({run["id"] for run in runs}) == len(harness.sent) == 1
    assert harness.call_api("user", "/runs", {"plan": "print(2)"}, "key").status_code == 409
    assert harness.call_api("owner", "/runs", SEND, "key").json()["id"] != runs[0]["id"]


def test_200_blocked_runs_do_not_block_requests(harness):
    body = {"plan": "block()"}
    with ThreadPoolExecutor(200) as pool:
        futures = [pool.submit(harness.call_api, "user", "/runs?wait=100", body) for _ in range(200)]
        try:
            assert all(harness.started_calls.acquire(timeout=60) for _ in futures)
            assert harness.call_api("user", "/runs?status=running").json()["total"] == 200
            accepted = harness.call_api("user", "/runs?wait=0", body)
        finally:
            harness.unblock_event.set()
    assert {future.result().json()["status"] for future in futures} == {"done"}
    assert accepted.status_code == 202
    path = accepted.headers["location"].removeprefix("/api")
    assert harness.call_api("user", f"{path}?wait=60").json()["status"] == "done"


def test_model_answers_are_reported(harness):
    harness.quarantine_replies = [7]
    run = harness.run_plan('print(extract("How many?", read_mail(0).body, int))')
    (answer,) = harness.call_api("user", f"/runs/{run.id}").json()["model_answers"]
    assert (answer["instruction"], answer["value"], answer["sources"]) == ("How many?", 7, ["read_mail"])


def test_run_of_a_dead_process_is_reported_as_interrupted(harness):
    harness.agent.record("recorded", USER, "acme", source=ALLOWED_PLAN)
    response = harness.call_api("user", "/runs/recorded")
    assert (response.status_code, response.json()["note"]) == (200, "interrupted")
    run = harness.call_api("user", f"/runs/{harness.simulate_crash_in_effect()}").json()
    assert (run["status"], run["pending"]["in_doubt"]) == ("waiting", True)


def test_lift_resumes_the_runs_that_its_stop_blocked(harness):
    assert harness.call_api("user", "/stop", {}).status_code == 403
    assert harness.call_api("user", "/lift", {}).status_code == 403
    for path in ("/stop", "/lift"):
        assert harness.call_api("operator", path, {"tool": "send_emial"}).status_code == 422
    for tool in ("send_email", "pay"):
        harness.call_api("operator", "/stop", {"tool": tool})
    sending = harness.run_plan(ALLOWED_PLAN)
    paying = harness.agent.approve(harness.start_held_run("pay(read_mail(0).body, 5)").pending.id, APPROVER)
    report = harness.call_api("operator", "/operations").json()
    assert {run["id"] for run in report["stopped_runs"]} == {sending.id, paying.id}
    assert harness.call_api("other_tenant", "/operations").json()["stopped_runs"] == []
    assert harness.call_api("operator", f"/runs/{sending.id}").json()["error_kind"] == "stopped"
    harness.call_api("operator", "/lift", {"tool": "pay", "resume": False})
    harness.call_api("operator", "/lift", {"tool": "send_email"})
    assert (len(harness.sent), harness.payments) == (1, [])
    assert harness.call_api("operator", f"/runs/{sending.id}").json()["status"] == "done"
    assert harness.call_api("other_tenant", f"/runs/{sending.id}").status_code == 404
    assert harness.call_api("operator", f"/runs/{paying.id}/resume", {}).json()["status"] == "done"


def test_lifting_one_tool_under_a_global_stop_is_a_conflict(harness):
    harness.call_api("operator", "/stop", {})
    assert harness.call_api("operator", "/lift", {"tool": "send_email"}).status_code == 409
    assert harness.call_api("operator", "/operations").json()["stops"][0]["by"] == "ops@acme.example"


def test_every_route_needs_a_token_and_rejects_unknown_parameters(harness):
    paths = harness.call_api("starter", "/openapi.json").json()["paths"]
    assert "/api/approvals/{approval_id}" in paths
    harness.sign_in("owner")  # the API accepts no cookie
    for path, methods in paths.items():
        for method in methods:
            assert (
                harness.client.request(method, path, headers={"Authorization": "Bearer no"}).status_code
                == 401
            )
            response = harness.call_api("owner", f"{path.removeprefix('/api')}?stauts=done", method=method)
            assert (response.status_code, "stauts" in response.json()["error"]) == (422, True)


def test_cross_origin_requests_are_rejected(harness):
    def get_status_code(headers):
        headers["Authorization"] = f"Bearer {get_token('user')}"
        return harness.client.post("/api/runs", json=SEND, headers=headers).status_code

    for host in ("evil.example", "127.0.0.1.evil.example", "evil.example@127.0.0.1", "[a]"):
        assert get_status_code({"Host": host}) == 403
    for origin in ("https://evil.example", "null", "http://127.0.0.1:1"):
        assert get_status_code({"Origin": origin}) == 403
    assert get_status_code({"Sec-Fetch-Site": "same-site"}) == 403
    assert not harness.sent
    assert get_status_code({"Origin": harness.url}) == 200


def test_oversized_and_deeply_nested_bodies_give_json_errors(harness):
    headers = {"Authorization": f"Bearer {get_token('user')}", "Content-Type": "application/json"}
    oversized = json.dumps({"plan": "#" * 1_000_001}).encode()
    cases = [(oversized, {413}), (iter([oversized]), {413})]
    for depth in (40, 900, 200_000):
        cases.append(
            ('{"saved_plan": "about", "item": {"id": ' + "[" * depth + "]" * depth + "}}", {400, 422})
        )
    for content, expected_codes in cases:
        response = harness.client.post("/api/runs", content=content, headers=headers)
        assert response.status_code in expected_codes
        assert response.json().keys() == {"error", "hint"}
    assert harness.agent.store.count_runs() == 0


def test_health_check_needs_no_token_and_reports_a_store_failure(harness, monkeypatch):
    response = harness.client.get("/health", headers={"Host": "probe.example"})
    assert (response.status_code, response.json()) == (200, {"status": "ok"})

    def raise_store_error():
        raise StoreError("the store cannot be used")

    monkeypatch.setattr(harness.agent.store, "list_stops", raise_store_error)
    assert harness.client.get("/health").status_code == 503
