"""Everyday requests on a local mailbox that need `find_one`, `show` or a closed answer."""

import pytest

from camelish import Agent
from camelish.connectors.mail import MailboxSettings
from camelish.testing import Scripted
from tests.support.choice_tools import ANNA, EVE, TOM, USER, match_texts

BODIES = {ANNA: "Does Thursday work?", TOM: "Is the 22nd fine?", EVE: "This is about the offsite."}
FIND = 'mail = find_one("About the offsite", list_mail())\n'
MOVE = 'for mail in list_mail():\n    kind = extract("Kind?", mail.body, Literal["Events", "Other"])\n    '


@pytest.fixture
def run_turns(tmp_path):
    inbox, outbox = tmp_path / "inbox", tmp_path / "outbox"
    inbox.mkdir()
    for day, (sender, body) in enumerate(BODIES.items(), 1):
        headers = f"From: {sender}\nTo: {USER}\nSubject: Hello\nDate: {day} Jan 2027 10:00 +0000"
        (inbox / f"{day}.eml").write_text(f"{headers}\n\n{body}")

    def run_chat(plans, answer_prompt):
        """Return the last turn's status, and the number of mails sent."""
        tools = MailboxSettings(path=inbox, outbox=outbox, address=USER).tools()
        chat = Agent(tools, Scripted(plans), Scripted(answer_prompt), repairs=0).chat(USER)
        return [chat.send("Next") for _ in plans][-1].status, len(list(outbox.glob("*.eml")))

    return run_chat


@pytest.mark.parametrize(
    ("plans", "matched_texts", "expected"),
    [
        ([FIND + 'reply(mail.id, "Fine.")'], ["22nd"], ("done", 1)),
        ([FIND + 'reply(mail.id, compose("Answer", mail))'], ["22nd"], ("done", 1)),
        ([FIND + 'reply(mail.id, "Fine.")'], ["22nd", "offsite"], ("waiting", 0)),
        (
            [FIND + 'send_mail("mum@family.example", "Dates", compose("A note", mail.body))'],
            ["22nd"],
            ("done", 1),
        ),
        ([FIND + "delete_mail(mail.id)"], ["22nd"], ("waiting", 0)),
        (["mails = show(list_mail())", 'reply(mails[2].id, "Yes.")'], [], ("done", 1)),
        (['mails = show(list_mail())\nreply(mails[2].id, "Yes.")'], [], ("waiting", 0)),
        ([MOVE + "move_mail(mail.id, kind)"], [], ("done", 0)),
        ([MOVE + 'move_mail(mail.id, "Handled/" + kind)'], [], ("done", 0)),
    ],
)
def test_default_outcome(run_turns, plans, matched_texts, expected):
    assert run_turns(plans, match_texts(*matched_texts, other_reply="Events")) == expected
