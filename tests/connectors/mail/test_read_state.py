"""The `unread` field, the search for unread mail, and `mark_mail_read`."""

import pytest

from camelish import Agent
from camelish.connectors.mail import MailError
from tests.support.mail_samples import ME, build_eml, format_day


def test_only_marking_changes_the_read_state(account):
    account.deliver_mail(*(build_eml(Subject=day, Date=format_day(day)) for day in (1, 2, 3)))
    tools = account.tools
    ids = [mail.id for mail in tools.list_mail()]
    assert tools.read_mail(ids[0]).unread
    for _ in range(2):
        tools.mark_mail_read(ids[0])
    assert [(mail.id, mail.unread) for mail in tools.list_mail()] == list(
        zip(ids, [False, True, True], strict=True)
    )
    assert [mail.subject for mail in tools.search_mail(unread=True, limit=1, offset=1)] == ["1"]
    tools.mark_mail_read(ids[0], read=False)
    assert len(account.create_tools().search_mail(unread=True)) == 3


@pytest.mark.parametrize(
    "raw",
    [
        build_eml("Status: RO\n\nText", Status="O"),
        build_eml("Text", X_Mozilla_Status="0000").replace(b"\n", b"\r\n"),
        build_eml("Text").replace(b"\n", b"\r"),
        b"\xef\xbb\xbf\n\n" + build_eml("Text"),
        b"From ann@one.example Sat Jan  3 01:05:34 2026\n" + build_eml("Text"),
        build_eml("Grüße").decode().encode("utf-16"),
    ],
    ids=range(6),
)
def test_marking_a_file_changes_nothing_else(eml_directory, raw):
    eml_directory.deliver_mail(raw)
    [mail] = eml_directory.tools.list_mail()
    digest = eml_directory.tools.reply.refers_to(id=mail.id)
    eml_directory.tools.mark_mail_read(mail.id)
    assert mail.unread
    assert eml_directory.tools.list_mail() == [mail.model_copy(update={"unread": False})]
    assert b"\n" not in raw or eml_directory.tools.reply.refers_to(id=mail.id) == digest


def test_an_mbox_file_has_a_read_state_that_cannot_be_changed(eml_directory):
    messages = (build_eml("Text\n\n", Date=format_day(2), X_Mozilla_Status="0001"), build_eml("Text\n\n"))
    (eml_directory.root / "all.mbox").write_bytes(
        b"".join(b"From - Sat Jan  3 01:05:34 2026\n" + raw for raw in messages)
    )
    mails = eml_directory.tools.list_mail()
    assert [mail.unread for mail in mails] == [False, True]
    with pytest.raises(MailError):
        eml_directory.tools.mark_mail_read(mails[1].id)


def test_answering_and_marking_unread_mail_needs_no_approval(maildir):
    maildir.deliver_mail(build_eml())
    plan = 'for mail in search_mail(unread=True):\n    reply(mail.id, "Thanks")\n    mark_mail_read(mail.id)'
    agent = Agent(maildir.create_settings().tools())
    assert [agent.run_plan(plan, user=ME).status for _ in range(2)] == ["done", "done"]
    assert len(maildir.list_sent_mail()) == 1
