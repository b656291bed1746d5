"""The warnings about avoidable holds, and the one revision that the planner gets for them."""

from dataclasses import dataclass

import pytest

from camelish import Agent, Label, tool
from camelish.interpreter.check.holds import find_warnings
from camelish.testing import Scripted

USER = "me@acme.example"


@dataclass
class Mail:
    id: int
    sender: str
    body: str


@tool(effect="read", trusted=("id", "sender"), label=lambda mail: Label({mail.sender}, readers={mail.sender}))
def list_mail() -> list[Mail]:
    return [Mail(index, f"user{index}@x.example", f"Text {index}") for index in range(3)]


@tool(effect="send", to="to")
def send(to: str, body: str) -> None: ...


@tool(effect="send", to=lambda id: [f"user{id}@x.example"])
def reply(id: int, body: str) -> None: ...


TOOLS = [list_mail, send, reply]
LOOP = "mails = list_mail()\nfor mail in mails:\n    "
PLAIN_LOOP = LOOP + "send(mail.sender, 'Hi')"
TRY_AROUND_LOOP = (
    "try:\n    for mail in list_mail():\n        send(mail.sender, 'Hi')\nexcept OSError:\n    pass"
)
TABLE = "texts = {mail.id: mail.body for mail in list_mail()}\n"

HELD_PLANS = [
    (TRY_AROUND_LOOP, 1),
    (TRY_AROUND_LOOP.replace("send(mail.sender", "reply(mail.id"), 1),
    (f"count = 0\n{LOOP}count += 1\n    send(mail.sender, f'Number {{count}}')", 3),
    (f"count = 0\n{LOOP}count = count + 1\n    text = str(count)\n    send(body=text, to=mail.sender)", 3),
    (f"texts = []\n{LOOP}texts.append(mail.body)\n    send(mail.sender, str(texts))", 3),
    (
        f"seen = set()\n{LOOP}if mail.body not in seen:\n"
        "        seen.add(mail.body)\n        reply(mail.id, '')",
        3,
    ),
    (
        f"seen = []\n{LOOP}if mail.body in seen:\n        continue\n"
        "    seen.append(mail.body)\n    reply(mail.id, '')",
        3,
    ),
    (f"{TABLE}{LOOP}send(mail.sender, texts[mail.id])", 4),
    (f"{TABLE}{LOOP}send(mail.sender, texts.get(mail.id, ''))", 4),
]
ALLOWED_PLANS = [
    PLAIN_LOOP,
    "for mail in sorted(list_mail(), key=lambda mail: mail.id):\n    send(mail.sender, 'Hi')",
    f"{LOOP}try:\n        send(mail.sender, 'Hi')\n    except OSError:\n        pass",
    f"count = 0\n{LOOP}send(mail.sender, 'Hi')\n    count += 1\nprint(count)",
    f"{LOOP}lines = ['Hi']\n    lines.append(mail.body)\n    send(mail.sender, ' '.join(lines))",
    f"{LOOP}text = mail.body\n    text += '!'\n    send(mail.sender, text)",
    f"texts = {{0: 'First'}}\n{LOOP}send(mail.sender, texts.get(mail.id, 'Other'))",
    f"count = 0\n{LOOP}count += 1\n    send('{USER}', f'{{count}} {{mail.body}}')",
    "try:\n    for to in ['a@x.example']:\n        send(to, 'Hi')\nexcept OSError:\n    pass",
]


@pytest.mark.parametrize(("plan", "expected_line"), HELD_PLANS)
def test_held_plan_has_a_warning(plan, expected_line):
    agent = Agent(TOOLS)
    assert [warning.line for warning in find_warnings(agent.check(plan))] == [expected_line]
    assert agent.run_plan(plan, user=USER).status == "waiting"


@pytest.mark.parametrize("plan", ALLOWED_PLANS)
def test_allowed_plan_has_no_warning(plan):
    agent = Agent(TOOLS)
    assert find_warnings(agent.check(plan)) == []
    assert agent.run_plan(plan, user=USER).status == "done"


def test_planner_revises_a_plan_before_it_runs():
    planner = Scripted([TRY_AROUND_LOOP, PLAIN_LOOP])
    agent = Agent(TOOLS, planner=planner)
    run = agent.run("Request", user=USER)
    assert (run.status, run.plans, len(run.calls)) == ("done", [PLAIN_LOOP], 4)
    assert str(find_warnings(agent.check(TRY_AROUND_LOOP))[0]) in planner.prompts[1]


@pytest.mark.parametrize("revisions", [[TRY_AROUND_LOOP], ["not a plan"], []])
def test_plan_runs_and_resumes_if_the_revision_is_no_better(revisions):
    planner = Scripted([TRY_AROUND_LOOP, *revisions])
    agent = Agent(TOOLS, planner=planner)
    run = agent.run("Request", user=USER)
    while run.status == "waiting":
        run = agent.approve(run.pending.id, by=USER)
    assert (run.status, run.plans, len(planner.prompts)) == ("done", [TRY_AROUND_LOOP], 2)


def test_journal_without_a_revision_resumes():
    planner = Scripted([TRY_AROUND_LOOP])
    agent = Agent(TOOLS, planner=planner)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("camelish.runs.session.find_warnings", lambda plan: [])
        run = agent.run("Request", user=USER)
    assert agent.approve(run.pending.id, by=USER).error is None
    assert len(planner.prompts) == 1
