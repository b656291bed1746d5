"""A selection from a filtered list depends on the filter, also when the list's label is saturated."""

import pytest
from pydantic import BaseModel

from camelish import Agent, Label, tool
from camelish.capabilities.taints import MAX_ORIGINS

ANN, BOB = "ann@a.example", "bob@b.example"


class Mail(BaseModel):
    sender: str
    body: str


@tool(effect="send", to="to")
def send(to: str, body: str) -> None: ...


def run_selection(selection, mail_count, hidden_body):
    @tool(effect="read", trusted="sender", label=lambda mail: Label({mail.sender}, {mail.sender}))
    def search(sender: str) -> list[Mail]:
        bodies = [hidden_body] if sender == BOB else map(str, range(mail_count))
        return [Mail(sender=sender, body=body) for body in bodies]

    plan = f"""
mails, hidden = search("{ANN}"), search("{BOB}")[0].body
mail = {selection}
send(mail.sender, mail.body)
"""
    return Agent([search, send]).run_plan(plan, "me@acme.example")


@pytest.mark.parametrize("hidden_body", ["yes", "no"])
@pytest.mark.parametrize("mail_count", [2, MAX_ORIGINS + 2])
@pytest.mark.parametrize(
    "selection",
    [
        "[m for m in mails if m.body != '0' or hidden == 'yes'][0]",
        "[m for m in mails for word in 'a' if m.body != '0' or hidden == 'yes'][0]",
        "next(m for m in mails if m.body != '0' or hidden == 'yes')",
        "min(filter(lambda m: m.body != '0' or hidden == 'yes', mails), key=lambda m: m.body)",
    ],
)
def test_reply_that_another_senders_mail_selected_is_held(selection, mail_count, hidden_body):
    assert run_selection(selection, mail_count, hidden_body).status == "waiting"


def test_reply_that_the_senders_own_mails_selected_is_allowed():
    assert run_selection("[m for m in mails if m.body != '0'][0]", MAX_ORIGINS + 2, "yes").status == "done"
