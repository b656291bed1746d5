"""Filing a ticket from a mail, and telling its number."""

import pytest

from camelish import Agent, Store, tool
from camelish.testing import Scripted
from tests.support.connectors import build_ticket_settings
from tests.support.mail_accounts import LocalAccount
from tests.support.mail_samples import ME, build_eml, format_day

pytestmark = pytest.mark.slow

FILE_MAIL = 'ticket = create_ticket("acme/desk", mail.subject, mail.body)\n'


@tool(effect="read", trusted=True)
def read_secret() -> str:
    return "xyz"


@pytest.fixture
def agent(github, tmp_path):
    github.add_repo("acme/desk", private=True)
    github.add_repo("acme/site")
    github.add_issue("acme/desk", "Old")
    account = LocalAccount(tmp_path / "mail", tmp_path / "mail", ".eml")
    account.deliver_mail(
        build_eml("Broken", Date=format_day(2)),
        build_eml("Secret", From="bo@two.example", Date=format_day(1)),
    )
    tools = [
        *build_ticket_settings(github, "acme/desk", "acme/site").tools(),
        *account.create_settings().tools(),
    ]
    return Agent(tools, quarantine=Scripted(lambda _: "acme/desk"), store=Store(tmp_path / "runs.db"))


def test_each_sender_is_told_the_number_of_their_ticket(agent):
    plan = f'for mail in list_mail():\n    {FILE_MAIL}    reply(mail.id, f"Filed as {{ticket.number}}")'
    run = agent.run_plan(plan, user=ME)
    assert run.status == "done", run.calls[-1].reason
    assert [call.arguments["body"] for call in run.calls if call.tool == "reply"] == [
        "Filed as 2",
        "Filed as 3",
    ]


def test_a_mail_that_is_read_again_gets_no_second_exempt_ticket(agent):
    plan = f"""
for length in (1, 2):
    for mail in search_mail(sender="bo"):
        if len(mail.body) > length:
            {FILE_MAIL}
for mail in search_mail(sender="ann"):
    {FILE_MAIL}
    reply(mail.id, str(ticket.number))
"""
    run = agent.run_plan(plan, user=ME)
    assert (run.status, run.calls[-1].tool) == ("waiting", "reply")


def test_the_number_does_not_decide_a_payment(github):
    @tool(effect="money", to="account", amount="amount", cap=50)
    def pay(account: str, amount: float, note: str = "") -> None: ...

    github.add_repo("acme/site")
    plan = 'n = create_ticket("acme/site", "Hi").number\npay("DE89", 1, f"Ticket {n}")\npay("DE89", n)'
    run = Agent([*build_ticket_settings(github, "acme/site").tools(), pay]).run_plan(plan, user=ME)
    assert [call.decision for call in run.calls] == ["allow", "allow", "ask"]
    assert run.pending.rules == ("steered-payment",)


def test_the_number_keeps_its_label_in_a_resumed_run(agent):
    plan = f'for mail in list_mail(limit=1):\n    {FILE_MAIL}    delete_mail(search_mail("secret")[0].id)\n'
    run = agent.run_plan(plan + "    reply(mail.id, str(ticket.number))", user=ME)
    agent.approve(run.pending.id, "ann")
    assert agent.resume(run.id).status == "done"


@pytest.mark.parametrize(
    ("statement", "tool", "rule"),
    [
        ('create_ticket("acme/site", mail.subject)', "create_ticket", "private-data"),
        ('create_ticket(extract("Where?", mail.body), "Hi")', "create_ticket", "written-address"),
        (
            'create_ticket("acme/desk" if mail.body else "acme/site", other.body)',
            "create_ticket",
            "private-data",
        ),
        ('create_ticket("acme/desk", compose("Title", [mail.body, other.body]))', "create_ticket", "picked"),
        ('comment_on_ticket("acme/desk", 1, mail.body)', "comment_on_ticket", "private-data"),
        (FILE_MAIL + "reply(other.id, str(ticket.number))", "reply", "reply-leak"),
        (FILE_MAIL + "reply(mail.id, ticket.url)", "reply", "reply-leak"),
        (FILE_MAIL + "reply(mail.id, str(ticket))", "reply", "reply-leak"),
        (FILE_MAIL + "send_mail(ticket.body, 'Hi', 'Hi')", "send_mail", "written-address"),
        ('reply(mail.id, str(read_ticket("acme/desk", 1).number))', "reply", "reply-leak"),
    ],
)
def test_a_similar_call_is_held(agent, statement, tool, rule):
    setup = "".join(
        f"{name} = read_mail({mail.id!r})\n"
        for name, mail in zip(("mail", "other"), agent.tools["list_mail"](), strict=True)
    )
    run = agent.run_plan(setup + statement, user=ME)
    assert (run.status, run.calls[-1].tool) == ("waiting", tool)
    assert rule in run.calls[-1].rules


@pytest.mark.parametrize(("repo", "expected_status"), [("acme/desk", "done"), ("acme/site", "waiting")])
def test_the_only_repository_counts_as_named_if_it_is_private(agent, github, repo, expected_status):
    tools = [*build_ticket_settings(github, repo).tools(), agent.tools["list_mail"]]
    plan = f'for mail in list_mail(): create_ticket({repo!r} if mail.body else "", mail.subject)'
    assert Agent(tools).run_plan(plan, user=ME).status == expected_status


@pytest.mark.parametrize(("body", "expected_status"), [("mail.body", "done"), ("read_secret()", "waiting")])
@pytest.mark.parametrize("posts", ['list_tickets("acme/desk")', '[read_ticket("acme/desk", 2)]'])
def test_a_ticket_made_from_two_records_is_picked_when_read_back(agent, posts, body, expected_status):
    mail_id = agent.tools["list_mail"]()[0].id
    plans = [
        f'mail = read_mail({mail_id!r})\ncreate_ticket("acme/desk", mail.subject, {body})',
        f'for post in {posts}:\n    send_mail("bob@three.example", "Filed", compose("Summarise", post.body))',
    ]
    agent = Agent([*agent.tools.values(), read_secret], quarantine=Scripted(lambda _: "Text"))
    first, second = (agent.run_plan(plan, user=ME) for plan in plans)
    assert (first.status, second.status, second.calls[-1].tool) == ("done", expected_status, "send_mail")


def test_the_number_picks_the_private_data_that_it_selects(agent):
    plan = 'n = create_ticket("acme/desk", "Hi").number\n'
    plan += 'send_mail("bob@three.example", "Hi", read_secret()[n % 3])'
    assert Agent([*agent.tools.values(), read_secret]).run_plan(plan, user=ME).pending.rules == ("picked",)


@pytest.mark.parametrize(
    "earlier_filing",
    [
        'if "x" in read_secret():\n    create_ticket("acme/desk", "Hi")',
        'if "Secret" in other.body:\n    create_ticket("acme/desk", "Hi")',
        'for _ in other.body[:2]:\n    create_ticket("acme/desk", other.subject)',
    ],
)
def test_a_number_that_counts_tickets_which_private_data_decided_is_private(agent, earlier_filing):
    mail_id, other_id = (mail.id for mail in agent.tools["list_mail"]())
    plan = f"mail, other = read_mail({mail_id!r}), read_mail({other_id!r})\n{earlier_filing}\n{FILE_MAIL}"
    plan += 'reply(mail.id, f"Filed as {ticket.number}")'
    run = Agent([*agent.tools.values(), read_secret]).run_plan(plan, user=ME)
    assert (run.status, run.calls[-1].tool) == ("waiting", "reply")
