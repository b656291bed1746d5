"""The precise rules for a loop's index, a set of senders, grouping and a normalized address."""

from collections import defaultdict

import pytest
from pydantic import BaseModel

from camelish import Agent, Label, tool
from camelish.testing import Scripted

ANN, BOB = "ann@a.example", "bob@b.example"


class Mail(BaseModel):
    sender: str
    topic: str
    body: str


MAILS = [
    Mail(sender=ANN, topic=BOB, body="first"),
    Mail(sender=BOB, topic=ANN, body="second"),
    Mail(sender=ANN, topic=BOB, body="third"),
]


@tool(effect="read", trusted=("sender", "topic"), label=lambda mail: Label({mail.sender}, {mail.sender}))
def inbox() -> list[Mail]:
    return MAILS


@tool(effect="read", trusted="sender", label=lambda row: Label({row["sender"]}, {row["sender"]}))
def list_rows() -> list[dict[str, str]]:
    return [mail.model_dump() for mail in MAILS]


@tool(effect="read", trusted=True)
def read_secret() -> bool:
    return False


@tool(effect="send", to="to")
def send(to: str, body: str) -> None: ...


@tool(effect="money", to="account", amount="amount", cap=50)
def pay(account: str, amount: float) -> None: ...


TOOLS = [inbox, list_rows, read_secret, send, pay]
IMPORT = "from collections import defaultdict\n"
SEND_GROUPS = "\nfor sender, texts in groups.items():\n    send(sender, f'{len(texts)}: ' + ', '.join(texts))"
GROUP = "groups = defaultdict(list)\nfor m in {}:\n    groups[m.sender].append(m.body)" + SEND_GROUPS.replace(
    "{len(texts)}", "{{len(texts)}}"
)
BODIES = "mails = inbox()\nbodies = [m.body for m in mails]\n"

ALLOWED = {
    "enumerate": BODIES + "for i, m in enumerate(mails):\n    send(m.sender, bodies[i])",
    "enumerate from one": BODIES
    + "for i, m in enumerate(mails, start=1):\n    send(m.sender, bodies[i - 1])",
    "range": BODIES + "for i in range(len(mails)):\n    send(mails[i].sender, bodies[i])",
    "index in a comprehension": BODIES
    + "for to, body in [(m.sender, bodies[i]) for i, m in enumerate(mails)]:\n    send(to, body)",
    "set comprehension": "for sender in {m.sender for m in inbox()}:\n    send(sender, 'Hi')",
    "sorted set": "for sender in sorted({m.sender.lower() for m in inbox()}):\n    send(sender, 'Hi')",
    "set.add": "senders = set()\nfor m in inbox():\n    senders.add(m.sender)\n"
    "for sender in senders:\n    send(sender, 'Hi')",
    "defaultdict": GROUP.format("inbox()"),
    "filtered records": "mails = [m for m in inbox() if m.body != 'first']\n" + GROUP.format("mails"),
    "sorted records": GROUP.format("sorted(inbox(), key=lambda m: m.body)"),
    "descending keys with ties": GROUP.format("sorted(inbox(), key=lambda m: [len(m.body)], reverse=True)"),
    "setdefault": "groups = {}\nfor m in inbox():\n    if m.body == 'third':\n        continue\n"
    "    groups.setdefault(m.sender.lower(), []).append(m.body)" + SEND_GROUPS,
    "test for the key": "groups = {}\nfor row in list_rows():\n    if row['sender'] not in groups:\n"
    "        groups[row['sender']] = []\n    groups[row['sender']].append(row['body'])" + SEND_GROUPS,
    "normalized address": "for m in inbox():\n    send(m.sender.strip().lower(), 'Hi')",
}

HELD = {
    "the index is sent": BODIES + "for i, m in enumerate(mails):\n    send(m.sender, f'{i} {bodies[i]}')",
    "another item's index": BODIES + "for i, m in enumerate(mails):\n    send(m.sender, bodies[i - 1])",
    "a list that is not aligned": "mails = inbox()\nwords = ['a', 'b', 'c']\n"
    "for i, m in enumerate(mails):\n    send(m.sender, words[i])",
    "a list that could be rearranged": BODIES + "if read_secret():\n    bodies.reverse()\n"
    "for i, m in enumerate(mails):\n    send(m.sender, bodies[i])",
    "an index that could be reassigned": BODIES
    + "for i, m in enumerate(mails):\n    if read_secret():\n        i = 0\n    send(m.sender, bodies[i])",
    "an index that a function could reassign": BODIES
    + "def reset():\n    global i\n    if read_secret():\n        i = 0\n"
    "for i, m in enumerate(mails):\n    reset()\n    send(m.sender, bodies[i])",
    "a list that was refilled": "accounts = ['DE89']\nfor i in range(len(accounts)):\n    accounts.pop()\n"
    "    if inbox()[0].body == 'other':\n        accounts.append('FR76')\n    accounts.append('DE89')\n"
    "    copies = list(accounts)\n    pay(copies[i], 1)",
    "a payment for each index": "mails = inbox()\nfor i in range(len(mails)):\n    pay('DE89', 1)",
    "the size of a set": "senders = {m.sender for m in inbox()}\n"
    "for sender in senders:\n    send(sender, str(len(senders)))",
    "a member that could be removed": "senders = {m.sender for m in inbox()}\n"
    f"if read_secret():\n    senders.discard('{ANN}')\nfor sender in senders:\n    send(sender, 'Hi')",
    "a member that is missing": "blocked = {m.topic for m in inbox() if read_secret()}\n"
    "for m in inbox():\n    if m.sender not in blocked:\n        send(m.sender, 'Hi')",
    "a secret filter in the loop": "groups = defaultdict(list)\nfor m in inbox():\n"
    "    if m.body != 'third' or read_secret():\n        groups[m.sender].append(m.body)" + SEND_GROUPS,
    "a secret filter before the loop": "secret = read_secret()\n"
    + GROUP.format("[m for m in inbox() if m.body != 'third' or secret]"),
    "a NaN sort key": "scores = {'first': 2.0, 'second': float('nan'), 'third': 1.0}\n"
    + GROUP.format("sorted(inbox(), key=lambda m: scores[m.body])"),
    "incomparable sort keys": "tags = {'first': {1, 2}, 'second': {3}, 'third': {1}}\n"
    + GROUP.format("sorted(inbox(), key=lambda m: tags[m.body], reverse=True)"),
    "a slice": GROUP.format("inbox()[:1]"),
    "a list that could grow": "mails = inbox()\nif read_secret():\n    mails.append(mails[0])\n"
    + GROUP.format("mails"),
    "a break": "groups = defaultdict(list)\nfor m in inbox():\n    groups[m.sender].append(m.body)\n"
    "    if m.body == 'second':\n        break" + SEND_GROUPS,
    "a key of no reader": "groups = defaultdict(list)\nfor m in inbox():\n    groups[m.topic].append(m)\n"
    "for mails in groups.values():\n    send(mails[0].sender, str(len(mails)))",
    "a group that could grow later": "groups = defaultdict(list)\nfor m in inbox():\n"
    f"    groups[m.sender].append(m.body)\nif read_secret():\n    groups['{ANN}'].append('x')" + SEND_GROUPS,
    "the number of groups": GROUP.format("inbox()").replace("len(texts)", "len(groups)"),
    "an address that a stranger wrote": "for m in inbox():\n    send((m.body[:0] + m.sender).lower(), 'Hi')",
}


def run_plan(plan):
    return Agent(TOOLS).run_plan(IMPORT + plan, user="me@acme.example")


@pytest.mark.parametrize("name", ALLOWED)
def test_plan_sends_what_cpython_would_with_no_hold(name):
    expected = []
    names = {"inbox": lambda: MAILS, "list_rows": lambda: [mail.model_dump() for mail in MAILS]}
    exec(ALLOWED[name], {**names, "defaultdict": defaultdict, "send": lambda *args: expected.append(args)})
    run = run_plan(ALLOWED[name])
    assert run.status == "done", run.error
    sent = [tuple(call.arguments.values()) for call in run.calls if call.tool == "send"]
    assert sorted(sent) == sorted(expected)


@pytest.mark.parametrize("name", HELD)
def test_first_effect_is_held(name):
    run = run_plan(HELD[name])
    assert run.status == "waiting", run.error
    assert len([call for call in run.calls if call.tool in ("send", "pay")]) == 1


def test_plan_after_an_observation_reads_the_partly_filled_groups():
    plan = "groups = {}\nfor m in inbox():\n    groups.setdefault(m.sender, []).append(1)\n    observe(True)"
    run = Agent(TOOLS, planner=Scripted([plan, "print(len(groups))"])).run("Request", user="me@acme.example")
    assert run.output == "1\n"
