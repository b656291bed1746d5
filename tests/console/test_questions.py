"""Answering a question through the API and the form."""

import pytest

from tests.console.harness import APPROVER, build_mails

pytestmark = pytest.mark.slow

PLAN = 'send_email(ask_user("To whom?", [mail.body for mail in read_inbox()]), "hello")'


@pytest.fixture
def question(harness):
    harness.inbox = build_mails(2)
    harness.inbox[0].body = "<script>alert(1)</script>"
    return harness.start_held_run(PLAN).pending


def test_api_lists_options_and_takes_only_an_index(harness, question):
    path = f"/approvals/{question.id}"
    assert harness.call_api("approver", "/approvals").json()["approvals"][0]["is_question"]
    report = harness.call_api("approver", path).json()
    assert [(each["index"], each["authors"]) for each in report["options"]] == [
        (0, ["sender0@x.example"]),
        (1, ["sender1@x.example"]),
    ]
    for body, status_code in (
        ({"answer": "approved"}, 409),
        ({"answer": "skipped"}, 409),
        ({"answer": "answered"}, 422),
        ({"answer": "answered", "index": 2}, 422),
        ({"answer": "answered", "index": True}, 422),
        ({"answer": "approved", "index": 0}, 422),
    ):
        assert harness.call_api("approver", path, body).status_code == status_code
    answer = {"answer": "answered", "index": 1}
    assert [harness.call_api(each, path, answer).status_code for each in ("user", "other_tenant")] == [
        403,
        404,
    ]
    run = harness.call_api("approver", path, answer).json()
    assert (run["status"], harness.sent) == ("done", [("to1@x.example", "hello")])
    assert (run["calls"][1]["outcome"]["option_index"], run["calls"][1]["approver"]) == (1, APPROVER)


def test_form_has_a_radio_button_for_each_option_and_no_approve_button(harness, question):
    csrf, path = harness.sign_in("owner"), f"/approvals/{question.id}"
    page = harness.get_page(path)
    assert [(each["value"], each.has_attr("checked")) for each in page.select("input[name=index]")] == [
        ("0", False),
        ("1", False),
    ]
    assert [each["value"] for each in page.select("button[name=answer]")] == ["refused", "answered"]
    assert "sender0@x.example" in page.select(".question label")[0].text and not page.select("main script")
    assert harness.client.get(f"{path}/edit").status_code == 409
    assert harness.client.post(path, data={"csrf": csrf, "answer": "answered"}).status_code == 422
    for other_path in ("/approvals", f"/runs/{question.run_id}"):
        harness.get_page(other_path)
    harness.client.post(path, data={"csrf": csrf, "answer": "answered", "index": "1"})
    assert harness.sent == [("to1@x.example", "hello")]
    assert harness.get_page(path).select_one("input[checked]")["value"] == "1"
    assert harness.get_page(f"/runs/{question.run_id}").select_one(".chip.answered")
    for other_path in ("/approvals?past=1", f"/runs/{question.run_id}", f"/runs/{question.run_id}?call=1"):
        harness.get_page(other_path)
