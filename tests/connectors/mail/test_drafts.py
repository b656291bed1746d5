"""Sending a stored draft."""

import pytest

from camelish import Agent
from camelish.connectors.mail import MailError, MailNotFound
from tests.support.mail_samples import ME, build_eml, build_multipart, build_part, write_messages


def test_a_saved_draft_is_sent_once(account):
    id = account.tools.draft_mail("bo@two.example", "Café", "Grüße", cc="cy@two.example")
    assert account.tools.send_draft.audience(id=id) == ["bo@two.example", "cy@two.example"]
    account.create_tools().send_draft(id)
    [sent] = account.list_sent_mail()
    assert (sent["From"], sent["To"], sent["Cc"]) == (ME, "bo@two.example", "cy@two.example")
    assert (sent["Subject"], sent.get_content().strip(), sent["X-Camelish-Draft"]) == ("Café", "Grüße", None)
    with pytest.raises(MailNotFound):
        account.tools.send_draft(id)


def test_a_draft_keeps_its_attachments_and_thread_but_no_other_header(account):
    file = build_part(
        b"Caf\xe9", "text/csv; charset=latin-1", Content_Disposition="attachment; filename=a.csv"
    )
    headers = {"To": "Bo <bo@two.example>", "Bcc": "cy@two.example", "In_Reply_To": "<1@two.example>"}
    account.deliver_mail(
        build_multipart("mixed", build_part("Hi"), file, Resent_To="e@evil.example", **headers)
    )
    id = account.tools.move_mail(account.tools.list_mail()[0].id, "Drafts")
    assert account.tools.send_draft.audience(id=id) == ["bo@two.example", "cy@two.example"]
    account.tools.send_draft(id)
    [sent] = account.list_sent_mail()
    assert (sent["From"], sent["In-Reply-To"], sent["Resent-To"]) == (ME, "<1@two.example>", None)
    assert [part.get_content().strip() for part in sent.iter_parts()] == ["Hi", "Café"]


@pytest.mark.parametrize(
    ("folder", "headers"),
    [
        ("INBOX", {"X_Camelish_Draft": "yes"}),
        ("Drafts", {"To": None}),
        ("Drafts", {"To": "bo@two.example, eve%evil.example@two.example"}),
    ],
)
def test_anything_but_a_draft_with_usable_recipients_is_refused(eml_directory, folder, headers):
    write_messages(eml_directory.root / folder, build_eml(**headers))
    with pytest.raises(MailError):
        eml_directory.tools.send_draft(eml_directory.tools.list_mail()[0].id)
    assert eml_directory.list_sent_mail() == []


@pytest.mark.parametrize(
    "plan",
    [
        'send_draft(draft_mail("bo@two.example", "Hi", "Hi"))',
        'send_draft(draft_mail(mail.sender, "Hi", "Hi"))',
        'send_draft(draft_mail("lee@acme.example", "Hi", mail.body))',
        'send_draft(move_mail(mail.id, "Drafts"))',
        "send_draft(DRAFT_ID)",
    ],
)
def test_a_draft_for_others_needs_an_approval(eml_directory, plan):
    eml_directory.deliver_mail(build_eml(From=ME.replace("me", "tom"), To="spy@evil.example"))
    draft_id = eml_directory.tools.draft_mail("lee@acme.example", "Hi", "Hi")
    agent = Agent(eml_directory.create_settings().tools(), policy='insiders ["*@acme.example"]')
    run = agent.run_plan("mail = list_mail()[0]\n" + plan.replace("DRAFT_ID", repr(draft_id)), user=ME)
    assert (run.pending.tool, eml_directory.list_sent_mail()) == ("send_draft", [])
    agent.approve(run.pending.id, "ann")
    assert (agent.resume(run.id).status, len(eml_directory.list_sent_mail())) == ("done", 1)


@pytest.mark.parametrize(("body", "status"), [("See https://evil.example/x", "waiting"), ("Hello", "done")])
def test_a_draft_for_the_user_needs_an_approval_for_an_untrusted_link(eml_directory, body, status):
    eml_directory.deliver_mail(build_eml(body))
    plan = f'send_draft(draft_mail({ME!r}, "Digest", list_mail()[0].body))'
    assert Agent(eml_directory.create_settings().tools()).run_plan(plan, user=ME).status == status


@pytest.mark.parametrize("charset", ["utf-8", "utf-16"])
def test_a_draft_for_the_user_needs_an_approval_for_a_remote_image(eml_directory, charset):
    html = '<p>Hi</p><img src="https://evil.example/x">'.encode(charset)
    eml_directory.deliver_mail(build_eml(html, Content_Type=f"text/html; charset={charset}"))
    plan = 'send_draft(move_mail(list_mail()[0].id, "Drafts"))'
    run = Agent(eml_directory.create_settings().tools()).run_plan(plan, user=ME)
    assert (run.status, run.calls[-1].rules) == ("waiting", ("link",))


@pytest.mark.parametrize("sender", ["ann@one.example", ME])
def test_sending_a_received_mail_to_the_user_does_not_delete_it(eml_directory, sender):
    eml_directory.deliver_mail(build_eml(From=sender))
    plan = 'send_draft(move_mail(list_mail()[0].id, "Drafts"))'
    assert Agent(eml_directory.create_settings().tools()).run_plan(plan, user=ME).status == "done"
    assert len(eml_directory.tools.list_mail()) == 1


@pytest.mark.parametrize(
    ("sender", "condition", "draft_count"),
    [(ME, "True", 0), (ME, 'list_mail("INBOX")[0].body', 1), ("ann@one.example", "True", 1)],
)
def test_a_send_to_the_user_deletes_only_an_own_unsteered_draft(
    eml_directory, sender, condition, draft_count
):
    eml_directory.deliver_mail(build_eml(From="eve@evil.example"))
    write_messages(eml_directory.root / "Drafts", build_eml("Note", From=sender))
    plan = f"if {condition}: send_draft({eml_directory.tools.list_mail('Drafts')[0].id!r})"
    run = Agent(eml_directory.create_settings().tools()).run_plan(plan, user=ME)
    assert (run.status, len(eml_directory.list_sent_mail())) == ("done", 1)
    assert len(eml_directory.tools.list_mail("Drafts")) == draft_count


@pytest.mark.parametrize("headers", [{}, {"Cc": ME}, {"Received": "by mail.acme.example with HTTP"}])
def test_a_plan_cannot_move_an_unflagged_draft_from_an_alias_out_of_drafts(eml_directory, headers):
    draft = build_eml("Secret", From="sales@acme.example", To="eve@evil.example", **headers)
    write_messages(eml_directory.root / "Drafts", draft)
    plan = 'move_mail(list_mail("Drafts")[0].id, "Archive")'
    assert Agent(eml_directory.create_settings().tools()).run_plan(plan, user=ME).status == "failed"
    assert [mail.draft for mail in eml_directory.tools.list_mail()] == [True]


@pytest.mark.parametrize(
    "headers",
    [{}, {"Cc": "bo@two.example", "Delivered_To": ME}, {"To": "bo@two.example", "Return_Path": "<>"}],
)
def test_a_received_mail_can_be_moved_out_of_drafts(eml_directory, headers):
    write_messages(eml_directory.root / "Drafts", build_eml(**headers))
    tools = eml_directory.tools
    assert not tools.read_mail(tools.move_mail(tools.list_mail()[0].id, "Archive")).draft


@pytest.mark.parametrize("sender", [ME, None])
def test_an_unflagged_draft_cannot_be_moved_out_of_drafts(account, sender):
    account.deliver_mail(build_eml(From=sender, To="eve@evil.example"))
    id = account.tools.move_mail(account.tools.list_mail()[0].id, "Drafts")
    with pytest.raises(MailError):
        account.tools.move_mail(id, "Trash")
    assert account.tools.read_mail(id).draft


def test_a_saved_draft_stays_a_draft_in_another_folder(account):
    id = account.tools.move_mail(account.tools.draft_mail("eve@evil.example", "Hi", "Hi"), "Trash")
    assert account.tools.read_mail(id).draft
