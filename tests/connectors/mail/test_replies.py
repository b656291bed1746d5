"""Replies to all, Reply-To addresses, and the recipients of mail in the Sent folder."""

import pytest

from camelish import Agent
from camelish.capabilities.policy.explanations import explain_decision
from camelish.connectors.mail import MailError
from camelish.testing import Scripted
from tests.support.mail_accounts import SERVER_MARKS
from tests.support.mail_samples import ME, build_eml, write_messages

INSIDERS = 'insiders ["*@acme.example"]'
EACH = 'for mail in list_mail("INBOX"):\n    '
FOLLOW_UP = 'for mail in list_mail("{}"):\n    send_mail(mail.to, "Quote", {}, cc=mail.cc)'


def run_plan(account, plan, policy=None, **settings):
    return Agent(account.create_settings(**settings).tools(), policy=policy).run_plan(plan, user=ME)


def test_reply_all_reaches_each_recipient_once(account):
    copied = "Bo <bo@two.example>, ANN@one.example, cy@two.example"
    account.deliver_mail(build_eml(To=f"{ME}, bo@two.example", Cc=copied, Message_ID="<1@one.example>"))
    id = account.tools.list_mail()[0].id
    account.tools.reply_all(id, "Yes")
    [sent] = account.list_sent_mail()
    assert (sent["To"], sent["Cc"]) == ("ann@one.example", "bo@two.example, cy@two.example")
    assert sent["In-Reply-To"] == "<1@one.example>"
    assert account.tools.reply_all.audience(id=id) == ["ann@one.example", "bo@two.example", "cy@two.example"]


@pytest.mark.parametrize(
    ("call", "headers", "policy"),
    [
        ("reply_all", {}, None),
        ("reply_all", {"Cc": "lee@acme.example"}, INSIDERS),
        ("reply_all", {"Cc": "lee@acme.example", "Reply_To": "desk@acme.example"}, INSIDERS),
        ("reply", {"Cc": "spy@evil.example"}, None),
        ("reply", {"Reply_To": "ANN@one.example"}, None),
        ("reply", {"Reply_To": "desk@acme.example"}, INSIDERS),
    ],
)
def test_a_reply_that_adds_only_insiders_is_allowed(eml_directory, call, headers, policy):
    eml_directory.deliver_mail(build_eml(**headers))
    run = run_plan(eml_directory, EACH + f'{call}(mail.id, "Got: " + mail.body)', policy)
    assert (run.status, len(eml_directory.list_sent_mail())) == ("done", 1)


@pytest.mark.parametrize(
    ("call", "headers", "policy"),
    [
        ("reply_all", {"Cc": "lee@acme.example"}, ""),
        ("reply_all", {"Cc": "lee@acme.example, spy@evil.example"}, INSIDERS),
        ("reply_all", {"To": "spy@evil.example", "From": "tom@acme.example"}, INSIDERS),
        ("reply_all", {"To": "spy@evil.example", "From": ME}, INSIDERS),
        ("reply_all", {"Cc": '"lee@acme.example" <spy@evil.example>'}, INSIDERS),
        ("reply_all", {"Cc": "lee@acme.example.evil.example"}, INSIDERS),
        ("reply", {"Reply_To": "desk@acme.example"}, ""),
        ("reply", {"Reply_To": "desk@acme.example, spy@evil.example"}, INSIDERS),
    ],
)
def test_a_reply_that_adds_anyone_else_is_held(eml_directory, call, headers, policy):
    eml_directory.deliver_mail(build_eml(**headers))
    for plan in (
        EACH + f'{call}(mail.id, "Yes")',
        f"{call}({eml_directory.tools.list_mail()[0].id!r}, 'Yes')",
    ):
        run = run_plan(eml_directory, plan, policy)
        assert run.status == "waiting"
        assert "added-recipient" in run.calls[-1].rules
        assert eml_directory.list_sent_mail() == []
    statements = explain_decision(run.calls[-1]).statements
    assert run_plan(eml_directory, plan, "\n".join([policy, *statements])).status == "done"


@pytest.mark.parametrize(
    ("headers", "rule"),
    [({"Cc": "lee@acme.example"}, "private-data"), ({"Reply_To": "desk@acme.example"}, "picked")],
)
def test_an_added_insider_does_not_release_other_mail(eml_directory, headers, rule):
    eml_directory.deliver_mail(build_eml(**headers))
    write_messages(eml_directory.root / "Archive", build_eml("Secret", From="boss@two.example"))
    run = run_plan(eml_directory, EACH + 'reply_all(mail.id, list_mail("Archive")[0].body)', INSIDERS)
    assert rule in run.calls[-1].rules


@pytest.mark.parametrize(
    ("match", "statement", "status"),
    [
        ("Offsite", 'reply_all(mail.id, "Fine")', "done"),
        ("Party", 'reply_all(mail.id, "Fine")', "waiting"),
        ("Party", 'send_mail("mum@one.example", "Hi", compose("Summarise", mail.body))', "done"),
        ("Party", 'send_mail("mum@one.example", "Hi", compose("Summarise", list_mail()))', "waiting"),
    ],
)
def test_a_send_after_find_one(eml_directory, match, statement, status):
    eml_directory.deliver_mail(
        build_eml("Offsite", From="tom@acme.example", Cc="lee@acme.example"),
        build_eml("Party", From="eve@evil.example", Cc="spy@evil.example"),
    )
    quarantine = Scripted(lambda prompt: match in prompt if "The invitation" in prompt else "Text")
    agent = Agent(eml_directory.create_settings().tools(), quarantine=quarantine, policy=INSIDERS)
    run = agent.run_plan(f'mail = find_one("The invitation", list_mail())\n{statement}', user=ME)
    assert (run.status, len(eml_directory.list_sent_mail())) == (status, int(status == "done"))


def test_the_recipients_of_own_sent_mail_are_as_a_sender(eml_directory):
    write_messages(eml_directory.root / "Sent", build_eml(From=ME, To="bo@two.example", Cc="cy@two.example"))
    eml_directory.deliver_mail(build_eml("Secret"))
    assert run_plan(eml_directory, FOLLOW_UP.format("Sent", "mail.body")).status == "done"
    assert run_plan(eml_directory, 'for m in list_mail("Sent"): reply_all(m.id, "News?")').status == "done"
    run = run_plan(eml_directory, FOLLOW_UP.format("Sent", 'list_mail("INBOX")[0].body'))
    assert "reply-leak" in run.calls[-1].rules


@pytest.mark.parametrize(
    ("folder", "headers"),
    [
        ("INBOX", {"From": ME}),
        ("Drafts", {"From": ME}),
        ("Clients/Sent", {"From": ME}),
        ("Sent", {"From": "eve@evil.example"}),
        ("Sent", {"From": ME, "X_Camelish_Draft": "yes"}),
    ],
)
def test_the_recipients_of_other_mail_are_written(eml_directory, folder, headers):
    write_messages(eml_directory.root / folder, build_eml(To="spy@evil.example", **headers))
    assert "written-address" in run_plan(eml_directory, FOLLOW_UP.format(folder, '"Hi"')).calls[-1].rules


def test_no_spelling_moves_mail_into_sent(account):
    account.deliver_mail(build_eml())
    id = account.tools.list_mail()[0].id
    for folder in (
        *("Sent", "sent", "SENT ", "\N{LATIN SMALL LETTER LONG S}ent", "Sent Items", "Sent Messages"),
        *("INBOX/Sent", "inbox.Sent", "[Gmail]/Sent Mail", "Sent/cur", "Sent/new", "new/Sent", "Sent."),
    ):
        with pytest.raises(MailError):
            account.tools.move_mail(id, folder)
    assert account.tools.read_mail(account.tools.move_mail(id, "Quotes/Sent")).sent is False


@pytest.mark.parametrize(
    ("link", "target", "folder"),
    [("Alias", "Sent", "Alias"), ("Sent", "Alias", "Alias"), ("Alias", "INBOX", "Alias/Sent")],
)
def test_no_symbolic_link_moves_mail_into_sent(eml_directory, link, target, folder):
    eml_directory.deliver_mail(build_eml())
    (eml_directory.root / target).mkdir()
    (eml_directory.root / link).symlink_to(target)
    with pytest.raises(MailError):
        eml_directory.tools.move_mail(eml_directory.tools.list_mail()[0].id, folder)


@pytest.mark.parametrize("account", [pytest.param("imap", marks=SERVER_MARKS)], indirect=True)
def test_a_servers_sent_folder_is_known_by_its_flag(account, monkeypatch):
    account.client.create_folder("Gesendet")
    account.client.append("Gesendet", build_eml(From=ME, To="bo@two.example"))
    account.deliver_mail(build_eml())
    folders = [((rb"\Sent",), b"/", "Gesendet")]
    monkeypatch.setattr("imapclient.IMAPClient.list_folders", lambda client: folders)
    for name in ("Gesendet", "gesendet"):
        with pytest.raises(MailError):
            account.tools.move_mail(account.tools.list_mail()[0].id, name)
    assert run_plan(account, FOLLOW_UP.format("Sent", '"Hi"')).status == "done"


@pytest.mark.parametrize("call", ['reply_all(mail.id, "Hi")', 'send_mail(mail.to, "Quote", "Hi")'])
@pytest.mark.parametrize("header", ["Delivered_To", "X_Original_To"])
def test_a_mail_that_was_delivered_to_the_sent_folder_is_untrusted(eml_directory, header, call):
    forged = build_eml(From=ME, To="spy@evil.example", **{header: "me+Sent@acme.example"})
    write_messages(eml_directory.root / "Sent", forged)
    run = run_plan(eml_directory, f'for mail in list_mail("Sent"):\n    {call}')
    assert (run.status, eml_directory.list_sent_mail()) == ("waiting", [])


@pytest.mark.parametrize("data", ["thread", "thread.earlier", "thread.earlier[0].body"])
@pytest.mark.parametrize(
    ("recipient", "status"), [("bob@acme.example", "waiting"), ("ann@one.example", "done")]
)
def test_the_mails_that_a_references_header_selects_are_picked(eml_directory, data, recipient, status):
    eml_directory.deliver_mail(
        build_eml("The salaries", Message_ID="<1@one.example>"),
        build_eml("Forged", References="<1@one.example>"),
    )
    id = eml_directory.tools.search_mail("Forged")[0].id
    plan = f'thread = read_mail_thread({id!r})\nsend_mail({recipient!r}, "FYI", compose("Summarise", {data}))'
    agent = Agent(eml_directory.create_settings().tools(), quarantine=Scripted(["Text"]))
    assert agent.run_plan(plan, user=ME).status == status
