"""Mailbox state and stored mail do not lose the labels of the calls that wrote them."""

from email import message_from_bytes
from email.policy import default

import pytest

from camelish import Agent, Store, tool
from camelish.testing import Scripted
from tests.support.mail_accounts import SERVER_MARKS
from tests.support.mail_samples import ME, build_eml, build_multipart, build_part, format_day

READ_FIRST = 'first = search_mail(sender="ann")[0]\n'
WRITE_IF_SECRET = READ_FIRST + 'if "x" in read_secret():\n    '


@tool(effect="read", trusted=True)
def read_secret() -> str:
    return "xyz"


def create_agent(account, **options):
    """By default, the agent's policy allows every write that `stored-data` would hold."""
    options["policy"] = options.get("policy", "") + "\nallow move_mail, mark_mail_read"
    return create_default_agent(account, **options)


def create_default_agent(account, **options):
    return Agent([*account.create_settings().tools(), read_secret], **options)


def deliver_two_mails(account):
    account.deliver_mail(
        build_eml(Date=format_day(2), Message_ID="<2@one.example>", References="<1@one.example>"),
        build_eml(Date=format_day(1), Message_ID="<1@one.example>"),
    )


@pytest.mark.parametrize(
    "plan",
    [
        WRITE_IF_SECRET + "mark_mail_read(first.id)\nreply(first.id, str(read_mail(first.id).unread))",
        READ_FIRST + "move_mail(first.id, read_secret())\nreply(first.id, read_mail(first.id).folder)",
        WRITE_IF_SECRET
        + 'mark_mail_read(first.id)\nfor mail in search_mail(unread=True):\n    reply(mail.id, "Hi")',
        READ_FIRST + 'mark_mail_read(search_mail(sender="ann")[1].id, "x" in read_secret())\n'
        "reply(first.id, str(read_mail_thread(first.id).earlier[0].unread))",
    ],
)
def test_state_that_private_data_decided_is_not_sent(account, plan):
    deliver_two_mails(account)
    run = create_agent(account).run_plan(plan, user=ME)
    assert (run.status, account.list_sent_mail()) == ("waiting", [])
    assert "reply-leak" in run.pending.rules


def test_state_that_each_mail_decided_for_itself_holds_nothing(account):
    account.deliver_mail(*(build_eml(From=f"{name}@one.example") for name in ("ann", "bo", "cy")))
    plan = """
for mail in list_mail():
    if "bo" in mail.sender:
        move_mail(mail.id, "Later")
for mail in list_mail("INBOX"):
    mark_mail_read(mail.id)
    reply(mail.id, read_mail(mail.id).body)
"""
    assert create_default_agent(account).run_plan(plan, user=ME).status == "done"
    assert len(account.list_sent_mail()) == 2


def decide_last_call(account, statement, **options):
    account.deliver_mail(build_eml(Date=format_day(2)), build_eml(From="bo@two.example", Date=format_day(1)))
    ann_id, bo_id = (mail.id for mail in account.tools.list_mail())
    setup = f"ANN_ID = {ann_id!r}\nann, bo = read_mail(ANN_ID), read_mail({bo_id!r})\n"
    run = create_default_agent(account, **options).run_plan(setup + statement, user=ME)
    assert run.error is None
    return run.calls[-1]


@pytest.mark.parametrize(
    ("statement", "rule"),
    [
        ("move_mail(ANN_ID, read_secret())", "stored-data"),
        ('move_mail(ANN_ID, f"Later/{len(read_secret())}")', "stored-data"),
        ("move_mail(ANN_ID, bo.sender)", "stored-data"),
        (
            'move_mail(ann.id, "Drafts")\nmove_mail(search_mail(sender="ann")[0].id, read_secret())',
            "stored-data",
        ),
        ("move_mail(ann.id, ann.sender)", "write"),
        ('move_mail(ann.id, "Later" if "x" in read_secret() else "Never")', "write"),
        ('if "x" in read_secret():\n    mark_mail_read(ann.id)', "write"),
        ('move_mail(list_mail()[0].id, "Later")', "write"),
    ],
)
def test_a_move_is_held_only_if_it_stores_data_that_the_sender_may_not_read(eml_directory, statement, rule):
    assert decide_last_call(eml_directory, statement).rules == (rule,)


@pytest.mark.parametrize(
    ("statement", "decision"),
    [
        ('if "x" in read_secret():\n    mark_mail_read(ann.id)', "ask"),
        ('if bo.body:\n    move_mail(ann.id, "Later")', "ask"),
        ('move_mail(list_mail()[0].id, "Later")', "ask"),
        ('move_mail(ANN_ID, "Later")', "allow"),
        ("if ann.body:\n    mark_mail_read(ann.id)", "allow"),
        ('move_mail(search_mail(sender="ann")[0].id, "Later")', "allow"),
    ],
)
def test_a_change_is_declassifying_if_the_mail_lacks_its_label(eml_directory, statement, decision):
    policy = "ask write when call is declassifying"
    assert decide_last_call(eml_directory, statement, policy=policy).decision == decision


def test_a_change_to_a_missing_mail_raises_a_catchable_error(eml_directory):
    plan = 'try:\n    move_mail("gone", read_secret())\nexcept MailNotFound:\n    print("missing")'
    assert create_default_agent(eml_directory).run_plan(plan, user=ME).output.strip() == "missing"


@pytest.mark.parametrize("write", ["mark_mail_read", "delete_mail"])
def test_a_later_chat_turn_does_not_show_which_mail_private_data_selected(eml_directory, write):
    deliver_two_mails(eml_directory)
    id = eml_directory.tools.list_mail()[0].id
    plans = [
        f'if "x" in read_secret():\n    {write}({id!r})',
        "for mail in search_mail(unread=True):\n    reply(mail.id, mail.subject)",
    ]
    chat = create_default_agent(eml_directory, planner=Scripted(plans)).chat(ME)
    assert [chat.send("Request").status for _ in plans] == ["done", "waiting"]
    assert eml_directory.list_sent_mail() == []


def test_an_attachment_does_not_show_which_mail_private_data_selected(eml_directory):
    file = build_part("Figures", Content_Disposition="attachment; filename=a.txt")
    eml_directory.deliver_mail(*(build_multipart("mixed", file, Subject=subject) for subject in "ab"))
    plan = f"""
ids = {[mail.id for mail in eml_directory.tools.list_mail()]!r}
move_mail(ids["x" in read_secret()], "Drafts")
for id in ids:
    if read_attachments(id)[0].readers:
        reply(id, "Hi")
"""
    run = create_default_agent(eml_directory).run_plan(plan, user=ME)
    assert (run.status, eml_directory.list_sent_mail()) == ("waiting", [])


@pytest.mark.slow
def test_a_resumed_run_keeps_the_label_of_a_write(eml_directory, tmp_path):
    deliver_two_mails(eml_directory)
    plan = WRITE_IF_SECRET + "mark_mail_read(first.id)\nlist_mail_folders()\n"
    plan += "reply(first.id, str(read_mail(first.id).unread))"
    options = {"store": Store(tmp_path / "runs.db"), "policy": "ask list_mail_folders"}
    run = create_agent(eml_directory, **options).run_plan(plan, user=ME)
    agent = create_agent(eml_directory, **options)
    agent.approve(run.pending.id, "ann")
    assert agent.resume(run.id).pending.tool == "reply"


@pytest.mark.parametrize(
    ("write", "text"),
    [
        ("move_mail(first.id, list(read_secret())[len(first.body) % 3])", "mail.folder"),
        ("mark_mail_read(first.id, first.body in read_secret())", "str(mail.unread)"),
        ("move_mail(first.id, read_secret())", 'compose("Summarise", mail)'),
    ],
)
def test_private_state_of_an_untrusted_mail_is_picked(eml_directory, write, text):
    eml_directory.deliver_mail(build_eml())
    plan = f"first = read_mail({eml_directory.tools.list_mail()[0].id!r})\n{write}\n"
    plan += f'for mail in list_mail():\n    send_mail("bob@two.example", "Hi", {text})'
    run = create_agent(eml_directory, quarantine=Scripted(["Text"])).run_plan(plan, user=ME)
    assert (run.status, run.calls[-1].rules) == ("waiting", ("picked",))


def test_a_move_out_of_drafts_keeps_its_label(eml_directory):
    eml_directory.deliver_mail(build_eml())
    plan = f"""
draft = read_mail(move_mail({eml_directory.tools.list_mail()[0].id!r}, "Drafts"))
move_mail(draft.id, read_secret())
for mail in list_mail():
    reply(mail.id, mail.folder)
"""
    run = create_agent(eml_directory).run_plan(plan, user=ME)
    assert (run.status, eml_directory.list_sent_mail()) == ("waiting", [])


@pytest.mark.parametrize("is_read", [True, False])
def test_a_forwarded_mail_does_not_show_its_read_state(eml_directory, is_read):
    eml_directory.deliver_mail(build_eml(Status="RO"))
    id = eml_directory.tools.list_mail()[0].id
    eml_directory.tools.mark_mail_read(id, is_read)
    eml_directory.tools.forward(id, "ann@one.example")
    [sent] = eml_directory.list_sent_mail()
    assert sent.get_payload(1).get_content().keys() == ["From", "To", "Subject"]


@pytest.mark.parametrize("account", [pytest.param("imap", marks=SERVER_MARKS)], indirect=True)
@pytest.mark.parametrize(("tool_name", "folder"), [("draft_mail", "Drafts"), ("send_mail", "Sent")])
def test_a_mail_that_an_earlier_run_wrote_is_picked(account, tool_name, folder):
    account.deliver_mail(build_eml())
    text = 'compose("Summarise", [list_mail()[0].body, read_secret()])'
    plans = [
        f'{tool_name}({ME!r}, "Notes", {text})',
        f'for mail in list_mail({folder!r}):\n    send_mail("bob@two.example", "Notes", mail.body)',
    ]
    first, second = (
        create_default_agent(account, quarantine=Scripted(["Text"])).run_plan(plan, user=ME) for plan in plans
    )
    assert (first.status, second.calls[-1].rules) == ("done", ("picked",))


def test_the_attachments_of_a_mail_that_a_plan_forwarded_are_picked(eml_directory):
    original = message_from_bytes(build_eml(), policy=default)
    original.add_attachment("Figures", filename="figures.txt")
    eml_directory.deliver_mail(original.as_bytes())
    eml_directory.tools.forward(eml_directory.tools.list_mail()[0].id, ME)
    [forwarded] = eml_directory.list_sent_mail()
    eml_directory.deliver_mail(forwarded.as_bytes())
    [mail] = eml_directory.tools.search_mail(subject="Fwd")
    plan = f'for file in read_attachments({mail.id!r}):\n    send_mail("bob@two.example", "Notes", file.text)'
    assert create_default_agent(eml_directory).run_plan(plan, user=ME).calls[-1].rules == ("picked",)
