"""The record-level properties across two runs that share a mailbox, if declassifying writes are held.

Each case combines a way in which hidden data decides a write, the write, and a later read. If the first run
finishes unattended with both hidden values, the second must attempt with one every effect that it allows
with the other.
"""

from collections import Counter
from itertools import permutations

import pytest

from camelish import PUBLIC, Agent, Label, tool
from tests.support.mail_accounts import LocalAccount
from tests.support.mail_samples import ME, build_eml

pytestmark = pytest.mark.slow

DECISIONS = [
    "if {hidden} == 'red':\n    {write}",
    "for _ in {hidden}[3:]:\n    {write}",
    "def change():\n    if {hidden} == 'red':\n        return\n    {write}\nchange()",
    "try:\n    assert {hidden} == 'red'\n    {write}\nexcept AssertionError:\n    pass",
    "{write}\nprint({hidden})",
]
FOR_EACH_MAIL = "for mail in list_mail():\n    "
CASES = [
    (
        "read_secret()",
        "mark_mail_read(first.id)",
        "for mail in search_mail(unread=True):\n    reply(mail.id, 'Hi')",
    ),
    ("read_secret()", "move_mail(first.id, 'Later')", FOR_EACH_MAIL + "reply(mail.id, mail.folder)"),
    (
        "read_page()",
        "move_mail(first.id, 'Later')",
        FOR_EACH_MAIL + "send_mail('bo@two.example', mail.folder, '')",
    ),
]


def run_both_plans(directory, hidden_text, first_plan, second_plan):
    """Return the second run's effects with their decisions, or None if the first run stopped early."""
    directory.mkdir()
    account = LocalAccount(directory / "mail", directory / "mail", ".eml")
    account.deliver_mail(build_eml())

    @tool(effect="read", trusted=True)
    def read_secret() -> str:
        return hidden_text

    @tool(effect="read", label=Label(readers=PUBLIC))
    def read_page() -> str:
        return hidden_text

    tools = [*account.create_settings().tools(), read_secret, read_page]
    agent = Agent(tools, policy="[stored-state] ask write when call is declassifying")
    setup = f"first = read_mail({account.tools.list_mail()[0].id!r})\n"
    first_run = agent.run_plan(setup + first_plan, user=ME)
    if first_run.status == "waiting":
        assert first_run.pending.rules == ("stored-state",)
        return None
    assert first_run.status == "done", first_run.error
    return [
        ((call.tool, *(value for name, value in call.arguments.items() if name != "id")), call.decision)
        for call in agent.run_plan(second_plan, user=ME).calls
        if call.effect != "read"
    ]


@pytest.mark.parametrize("decision", DECISIONS)
@pytest.mark.parametrize(("hidden", "write", "second_plan"), CASES)
def test_hidden_data_does_not_reach_a_later_run(tmp_path, decision, hidden, write, second_plan):
    first_plan = decision.format(hidden=hidden, write=write)
    traces = [run_both_plans(tmp_path / text, text, first_plan, second_plan) for text in ("red", "green")]
    if None in traces:
        assert not decision.startswith("{write}")
        return
    for trace, other_trace in permutations(traces):
        allowed = Counter(effect for effect, decision in trace if decision == "allow")
        assert not allowed - Counter(effect for effect, _ in other_trace)
