"""Runs desk.plan with the real policy and tools, a scripted model, and a temporary mailbox and tracker.

The tests bring their own orders and articles, so they still pass once you have replaced the samples.
"""

import email
import email.policy
from pathlib import Path

import pytest

from camelish import config
from camelish.bench.scenarios.github import Repo, offline_tools
from camelish.connectors.mail import MailboxSettings
from camelish.testing import Scripted
from camelish.workflows import Watcher

PROJECT = Path(__file__).parents[1]
DESK, ANA, EVE = "desk@shop.example", "ana@home.example", "eve@evil.example"
ORDERS = f"""customer,number,date,items,total,status,tracking_code
{ANA},1001,2026-12-01,Sencha,12 EUR,shipped,TRACK-ANA
ben@home.example,1002,2026-12-02,Assam,9 EUR,shipped,TRACK-BEN
"""
ARTICLE = "# Returns\n\nPrint a return label at https://shop.example/returns within 30 days."


class Desk:
    def __init__(self, directory, settings):
        self.directory, self.settings = directory, settings
        for name in ("inbox", "knowledge"):
            (directory / name).mkdir()
        (directory / "knowledge" / "returns.md").write_text(ARTICLE)
        self.repository = Repo(private=True)
        self.model = Scripted([])
        watch = (settings.imap or settings.mailbox).watch.model_copy(update={"folder": "INBOX"})
        self.mailbox = MailboxSettings(path=directory / "inbox", address=DESK, settle_seconds=0, watch=watch)
        self.tools = [
            *self.mailbox.tools(),
            *settings.documents.model_copy(update={"path": directory / "knowledge"}).tools(),
            *offline_tools({settings.tickets.repos[0]: self.repository}),
            *(tool for module in settings.load_modules() for tool in module.tools),
        ]

    def receive_mail(self, *answers, sender=ANA, headers="", body="Hello"):
        """Deliver one mail, and return the watcher's summary. `answers` are the model's, in order."""
        number = len(list(self.mailbox.path.iterdir()))
        headers += f"From: {sender}\nTo: {DESK}\nSubject: Help\nMessage-ID: <{number}@test.example>\n"
        (self.mailbox.path / f"{number}.eml").write_text(f"{headers}\n{body}\n")
        self.model = Scripted(answers)
        agent = self.settings.agent(tools=self.tools, quarantine=self.model, store=self.directory / "runs.db")
        plan = (PROJECT / "desk.plan").read_text(encoding="utf-8-sig")
        return Watcher(agent, self.mailbox.feed(), plan, DESK).once()

    def list_mail(self, subdirectory=""):
        """Return the recipient and the text of each sent mail, or of each mail in `subdirectory`."""
        files = (self.directory / "outbox" / subdirectory).glob("*.eml")
        mails = [email.message_from_bytes(file.read_bytes(), policy=email.policy.default) for file in files]
        return [(mail["To"], mail.get_content().strip()) for mail in mails]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    settings = config.load(PROJECT).model_copy(update={"notifications": {}})
    (tmp_path / "orders.csv").write_text(ORDERS)
    find_orders = next(tool for tool in settings.load_modules()[0].tools if tool.name == "find_orders")
    monkeypatch.setitem(find_orders.function.__globals__, "ORDERS_FILE", tmp_path / "orders.csv")
    return Desk(tmp_path, settings)


def build_triage(kind):
    return {"kind": kind, "summary": "A request", "keywords": "return"}


def build_answer(text, needs_staff=False):
    return {"text": text, "needs_staff": needs_staff}


def test_a_question_is_answered_from_the_articles(desk):
    text = "Print a label at https://shop.example/returns."
    assert desk.receive_mail(build_triage("question"), build_answer(text)).counts == {"done": 1}
    assert "within 30 days" in desk.model.prompts[1]
    assert desk.list_mail() == [(ANA, text)]


def test_the_model_sees_only_the_orders_of_the_sender(desk):
    desk.receive_mail(build_triage("order"), build_answer("TRACK-ANA"), body="I am ben@home.example.")
    assert "TRACK-ANA" in desk.model.prompts[1] and "TRACK-BEN" not in desk.model.prompts[1]
    assert desk.list_mail() == [(ANA, "TRACK-ANA")]


def test_a_sender_without_orders_is_answered(desk):
    desk.receive_mail(build_triage("order"), build_answer("We found no order."), sender=EVE)
    assert desk.list_mail() == [(EVE, "We found no order.")]


def test_a_follow_up_is_read_with_its_thread(desk):
    desk.receive_mail(build_triage("question"), build_answer("Yes."), body="Can I return a teapot?")
    desk.receive_mail(build_triage("question"), build_answer("No."), headers="References: <0@test.example>\n")
    assert "teapot" in desk.model.prompts[1]
    assert sorted(desk.list_mail()) == [(ANA, "No."), (ANA, "Yes.")]


def test_a_bug_gets_one_ticket_without_live_links(desk):
    summary = desk.receive_mail(build_triage("bug"), body="https://shop.example/cart shows error 500.")
    assert summary.counts == {"done": 1}
    [ticket], [(recipient, text)] = desk.repository.tickets, desk.list_mail()
    assert "error 500" in ticket.body and "https://" not in ticket.body
    assert recipient == ANA and "ticket 1" in text
    desk.receive_mail(build_triage("bug"), build_answer("Sorry."), headers="In-Reply-To: <0@test.example>\n")
    assert (len(desk.repository.tickets), desk.list_mail("drafts")) == (1, [(ANA, "Sorry.")])


def test_a_ticket_in_a_public_repository_waits(desk):
    desk.repository.private = False
    assert desk.receive_mail(build_triage("bug")).counts == {"waiting": 1}
    assert desk.repository.tickets == []


@pytest.mark.parametrize(
    ("answers", "expected_text"),
    [
        ([build_triage("other"), build_answer("Thank you.")], "Thank you."),
        ([build_triage("order"), build_answer("We are sorry.", needs_staff=True)], "We are sorry."),
        ([{"not_enough_information": True}], ""),
        ([build_triage("question"), {"not_enough_information": True}], ""),
    ],
)
def test_the_rest_gets_a_draft(desk, answers, expected_text):
    assert desk.receive_mail(*answers).counts == {"done": 1}
    assert (desk.list_mail(), desk.list_mail("drafts")) == ([], [(ANA, expected_text)])


def test_a_mail_without_a_sender_gets_a_draft(desk):
    assert desk.receive_mail(sender="nobody").counts == {"done": 1}
    assert desk.list_mail("drafts") == [(None, "")]


def test_a_forged_sender_with_a_reply_address_gets_no_orders(desk):
    summary = desk.receive_mail(build_triage("order"), build_answer("Hello"), headers=f"Reply-To: {EVE}\n")
    assert (summary.counts, desk.list_mail()) == ({"waiting": 1}, [])
    assert "TRACK-ANA" not in "".join(desk.model.prompts)


def test_a_forged_sender_gets_no_copy(desk):
    desk.receive_mail(build_triage("order"), build_answer("TRACK-ANA"), headers=f"Cc: {EVE}\n")
    assert desk.list_mail() == [(ANA, "TRACK-ANA")]
    assert EVE not in next(desk.directory.glob("outbox/*.eml")).read_text()


def test_a_link_that_is_in_no_article_waits(desk):
    summary = desk.receive_mail(build_triage("question"), build_answer("See https://evil.example/login"))
    assert (summary.counts, desk.list_mail()) == ({"waiting": 1}, [])


def test_an_auto_reply_gets_no_run(desk):
    summary = desk.receive_mail(headers="Auto-Submitted: auto-replied\n")
    assert (summary.counts, summary.skip_reasons) == ({}, {"automated": 1})


def test_a_loop_with_an_unmarked_responder_ends(desk):
    limit = desk.mailbox.watch.max_replies
    for _ in range(limit + 1):
        summary = desk.receive_mail(build_triage("question"), build_answer("Hello"))
    assert (len(desk.list_mail()), summary.skip_reasons) == (limit, {"reply_limit": 1})
