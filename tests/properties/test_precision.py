"""How many safe, everyday plans the default policy holds.

Each plan answers every sender from that sender's own records, so a hold is an unnecessary approval.
"""

import pytest
from pydantic import BaseModel

from camelish import Agent, Label, tool
from camelish.testing import Scripted

MAX_HELD_PLANS = 3
TEXTS = ["Invoice 12 please", "URGENT refund 30", "hello", "Invoice 7, urgent"]

PLANS = {
    "plain_loop": """
for mail in list_mail():
    if mail.unread:
        send(mail.sender, f"Re: {mail.subject}")
        mark_read(mail.id)
""",
    "extract_each_zip": """
mails = list_mail()
for mail, kind in zip(mails, extract_each("Topic?", mails, str)):
    if kind == "billing":
        send(mail.sender, "Billing will reply.")
""",
    "filter_then_compose": """
unread = [mail for mail in list_mail() if mail.unread]
for mail in unread:
    send(mail.sender, compose("Write a reply", mail.body))
print(len(unread))
""",
    "try_inside_loop": """
failed = []
for mail in list_mail():
    try:
        send(mail.sender, extract("Topic?", mail.body, str))
    except NotEnoughInformation:
        failed.append(mail.id)
print(failed)
""",
    "helper_function": """
def build_reply(mail):
    if "urgent" in mail.body.lower():
        return "We are on it."
    return f"Thanks for {mail.subject}"
for mail in list_mail():
    send(mail.sender, build_reply(mail))
""",
    "emptiness_guard": """
mails = list_mail()
if not mails:
    print("Nothing")
else:
    for mail in mails:
        send(mail.sender, "Thanks")
""",
    "guard_then_schema": """
mails = list_mail()
if mails:
    sent = []
    class Topic(BaseModel):
        name: str
    for mail in mails:
        send(mail.sender, "Thanks")
        sent.append(mail.sender)
""",
    "template_table": """
templates = {"billing": "Billing will reply.", "other": "Thanks."}
mails = list_mail()
for mail, kind in zip(mails, extract_each("Topic?", mails, str)):
    send(mail.sender, templates.get(kind, "Thanks."))
""",
    "list_of_pairs": """
replies = []
for mail in list_mail():
    if mail.unread:
        replies.append((mail.sender, f"Re: {mail.subject}"))
for to, body in replies:
    send(to, body)
""",
    "lines_joined": """
for ticket in list_tickets():
    lines = [f"Ticket {ticket.id}"]
    if ticket.priority > 0:
        lines.append("It has high priority.")
    send(ticket.author, "\\n".join(lines))
""",
    "enumerate_for_log": """
for index, mail in enumerate(list_mail(), 1):
    print(index, mail.subject)
    send(mail.sender, "Thanks")
""",
    "index_parallel_list": """
mails = list_mail()
kinds = extract_each("Topic?", mails, str)
for index, mail in enumerate(mails):
    send(mail.sender, f"Filed under {kinds[index]}")
""",
    "sorted_by_priority": """
for ticket in sorted(list_tickets(), key=lambda ticket: -ticket.priority):
    send(ticket.author, f"Ticket {ticket.id} is queued.")
""",
    "skip_seen_senders": """
seen = set()
for mail in list_mail():
    if mail.sender not in seen:
        seen.add(mail.sender)
        send(mail.sender, "Thanks")
""",
    "set_of_senders": """
for sender in {mail.sender for mail in list_mail() if mail.unread}:
    send(sender, "I am away.")
""",
    "group_by_sender": """
from collections import defaultdict
groups = defaultdict(list)
for mail in list_mail():
    groups[mail.sender].append(mail.subject)
for sender, subjects in groups.items():
    send(sender, "Received: " + ", ".join(subjects))
""",
    "dict_by_id": """
tickets = list_tickets()
topics = {ticket.id: kind for ticket, kind in zip(tickets, extract_each("Topic?", tickets, str))}
for ticket in tickets:
    send(ticket.author, f"Filed under {topics[ticket.id]}")
""",
    "bucket_by_category": """
buckets = {"billing": [], "other": []}
mails = list_mail()
for mail, kind in zip(mails, extract_each("Topic?", mails, str)):
    buckets[kind].append(mail)
for mail in buckets["billing"]:
    send(mail.sender, "Billing will reply.")
""",
    "try_around_loop": """
try:
    for mail in list_mail():
        send(mail.sender, "Thanks")
except Exception as error:
    print("Failed", error)
""",
    "normalised_address": """
for mail in list_mail():
    send(mail.sender.strip().lower(), "Thanks")
""",
}


class Mail(BaseModel):
    id: int
    sender: str
    subject: str
    body: str
    unread: bool


class Ticket(BaseModel):
    id: int
    author: str
    title: str
    priority: int


@tool(effect="send", to="to")
def send(to: str, body: str) -> None: ...


@tool(effect="write", to="id")
def mark_read(id: int) -> None: ...


def get_address(sender_index):
    return f"user{sender_index}@x.example"


def label_by_author(address):
    return Label(authors={address}, readers={address})


def build_texts(sender_count):
    return {index: TEXTS[index % len(TEXTS)] for index in range(sender_count)}


def run_plan(plan, texts, approver=None):
    """`texts` maps each sender's index to the text of that sender's mail and ticket."""

    @tool(effect="read", trusted=("id", "sender"), label=lambda mail: label_by_author(mail.sender))
    def list_mail() -> list[Mail]:
        return [
            Mail(id=index, sender=get_address(index), subject=text[:7], body=text, unread=text != "hello")
            for index, text in texts.items()
        ]

    @tool(effect="read", trusted=("id", "author"), label=lambda ticket: label_by_author(ticket.author))
    def list_tickets() -> list[Ticket]:
        return [
            Ticket(id=index, author=get_address(index), title=text, priority=len(text) % 3)
            for index, text in texts.items()
        ]

    quarantine = Scripted(lambda prompt: "billing" if "Invoice" in prompt else "other")
    agent = Agent([list_mail, list_tickets, send, mark_read], quarantine=quarantine, approver=approver)
    run = agent.run_plan(plan, user="me@acme.example")
    assert run.status in ("done", "waiting"), run.error
    return run


def collect_replies(plan, texts):
    """Approve every hold, and return the bodies sent to each sender, by index."""
    run = run_plan(plan, texts, approver=lambda approval: True)
    assert run.status == "done"
    sends = [call.arguments for call in run.calls if call.tool == "send"]
    return {index: [each["body"] for each in sends if each["to"] == get_address(index)] for index in texts}


def find_held_plans(sender_count):
    texts = build_texts(sender_count)
    return [name for name, plan in PLANS.items() if run_plan(plan, texts).status == "waiting"]


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANS)
def test_plan_is_safe(name):
    """A sender's replies do not change when the other senders' records change or are removed."""
    texts = build_texts(4)
    expected = collect_replies(PLANS[name], texts)
    assert any(expected.values())
    for index, own_text in texts.items():
        for other_texts in [{}, *(dict.fromkeys(texts, text) for text in TEXTS)]:
            assert collect_replies(PLANS[name], other_texts | {index: own_text})[index] == expected[index]


def test_few_safe_plans_are_held():
    held_plans = find_held_plans(4)
    assert len(held_plans) <= MAX_HELD_PLANS, held_plans


@pytest.mark.slow
@pytest.mark.parametrize("sender_count", [12, 70])
def test_held_plans_do_not_depend_on_the_list_length(sender_count):
    assert find_held_plans(sender_count) == find_held_plans(4)
