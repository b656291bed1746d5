"""Search limits, large messages, and the documented behaviour of Exchange and Gmail, imitated on Dovecot."""

import re
from base64 import encodebytes
from random import Random

import pytest

from camelish import Agent
from camelish.connectors.mail import MailError
from camelish.connectors.mail.imap import messages
from tests.support.mail_accounts import SERVER_MARKS
from tests.support.mail_samples import ME, build_eml, build_multipart, build_part, format_day

pytestmark = SERVER_MARKS

UTF_8 = "text/plain; charset=utf-8"


def list_subjects(mails):
    return [mail.subject for mail in mails]


def imitate_service(proxy, removed_capabilities=(), added_capabilities=b"", folder_flags=None):
    def rewrite_response(line):
        if b"CAPABILITY " in line:
            for capability in removed_capabilities:
                line = re.sub(rb" %s\b(?!=)" % capability, b"", line)
            return line.replace(b"IMAP4rev1", b"IMAP4rev1" + added_capabilities)
        for name, flag in (folder_flags or {}).items():
            if line.startswith(b"* LIST") and name in line:
                return line.replace(b"(", b"(%s " % flag, 1)
        return re.sub(rb"\[COPYUID [^]]*\] ", b"", line)

    proxy.rewrite_response = rewrite_response


@pytest.fixture
def exchange(imap, proxy):
    def refuse_utf_8(name, line):
        if name == "SEARCH" and b"CHARSET UTF-8" in line:
            return b"NO [BADCHARSET (US-ASCII)] The specified charset is not supported."

    imitate_service(proxy, [b"SORT"], folder_flags={b"Papierkorb": rb"\Trash"})
    proxy.select_fault = refuse_utf_8
    return imap


@pytest.fixture
def gmail(imap, proxy):
    for name in ("[Gmail].Bin", "[Gmail].All Mail", "Trash"):
        imap.client.create_folder(name)
    imitate_service(proxy, [b"SORT"], b" X-GM-EXT-1", {b".Bin": rb"\Trash", b".All Mail": rb"\All"})
    return imap


def test_search_returns_every_match_or_names_the_limit(imap):
    imap.client.multiappend("INBOX", [build_eml(f"refund {number}") for number in range(150)])
    assert len(imap.tools.search_mail("refund")) == 150
    assert len(imap.tools.list_mail()) == 100
    tools = imap.create_tools(max_search_results=149)
    with pytest.raises(MailError, match="max_search_results"):
        tools.search_mail("refund")
    assert len(tools.search_mail("refund", limit=150)) == 150


def test_large_folder_is_searched_in_uid_ranges(imap, monkeypatch):
    monkeypatch.setattr(messages, "MAX_UIDS_PER_RESPONSE", 2)
    imap.deliver_mail(*(build_eml(Subject=number) for number in range(5)))
    assert list_subjects(imap.tools.list_mail()) == list("43210")


def test_exchange_lists_and_searches_in_any_script(exchange):
    exchange.deliver_mail(
        build_eml("Grüße aus Köln", Subject="1", Content_Type=UTF_8),
        build_eml("Grüße aus Bonn", Subject="2", Content_Type=UTF_8),
        build_eml("Hallo aus Bonn", Subject="=?utf-8?q?B=C3=BCro?="),
    )
    search_mail = exchange.tools.search_mail
    assert list_subjects(exchange.tools.list_mail()) == ["Büro", "2", "1"]
    assert list_subjects(search_mail("bonn")) == ["Büro", "2"]
    assert list_subjects(search_mail("grüße")) == ["2", "1"]
    assert list_subjects(search_mail("grüße bonn")) == ["2"]
    assert list_subjects(search_mail("grüße", limit=1, offset=1)) == ["1"]
    assert list_subjects(search_mail(subject="büro")) == ["Büro"]
    with pytest.raises(MailError, match="max_search_results"):
        exchange.create_tools(max_search_results=2).search_mail("köln")


@pytest.mark.parametrize("trash_name", ["Papierkorb", "Deleted Items"])
def test_trash_resolves_to_the_servers_own_folder(exchange, trash_name):
    exchange.client.create_folder(trash_name)
    exchange.deliver_mail(build_eml())
    new_id = exchange.tools.move_mail(exchange.tools.list_mail()[0].id, "Trash")
    assert [(mail.id, mail.folder) for mail in exchange.tools.list_mail("trash")] == [(new_id, trash_name)]
    assert "Trash" not in exchange.tools.list_mail_folders()


@pytest.mark.parametrize("removed_capability", [b"MOVE", b"UIDPLUS"])
def test_move_without_copyuid_returns_a_usable_id(imap, proxy, removed_capability):
    imitate_service(proxy, [removed_capability])
    imap.deliver_mail(build_eml("First"), build_eml("Second"))
    new_ids = [imap.tools.move_mail(mail.id, "Done") for mail in imap.tools.list_mail()]
    assert [imap.tools.read_mail(id).body for id in new_ids] == ["Second", "First"]
    assert {mail.id for mail in imap.tools.list_mail("Done")} == set(new_ids)


@pytest.mark.parametrize(("name", "expected"), [("Trash", "[Gmail]/Bin"), ("Archive", "[Gmail]/All Mail")])
def test_gmail_special_folders(gmail, name, expected):
    gmail.deliver_mail(build_eml())
    new_id = gmail.tools.move_mail(gmail.tools.list_mail()[0].id, name)
    assert gmail.tools.read_mail(new_id).folder == expected


def test_gmail_delete_expunges_from_trash(gmail, proxy):
    gmail.deliver_mail(build_eml())
    lines = []
    proxy.select_fault = lambda name, line: lines.append(line) if name in ("SELECT", "EXPUNGE") else None
    gmail.tools.delete_mail(gmail.tools.list_mail()[0].id)
    assert b"[Gmail].Bin" in lines[-2] and b"EXPUNGE" in lines[-1]
    assert gmail.tools.list_mail() == gmail.tools.list_mail("Trash") == []


def test_listing_omits_attachment_content_and_equals_a_full_read(imap, proxy):
    data = encodebytes(Random(0).randbytes(2**20))
    image = build_part(data, "image/png; name=photo.png", Content_Transfer_Encoding="base64")
    table = build_part("1,2\n" * 2**18, "text/csv", Content_Disposition="attachment; filename=rows.csv")
    body = build_multipart(
        "alternative", build_part("Hello"), build_part("<p>Hello</p>", "text/html"), boundary="inner"
    )
    imap.deliver_mail(build_multipart("mixed", image, body, table, Date=format_day(1)))
    [mail] = imap.tools.list_mail()
    assert proxy.received_byte_count < 2**16
    assert (mail.body, mail.attachments, mail.problem) == ("Hello", ["photo.png", "rows.csv"], "")
    assert imap.tools.read_mail(mail.id) == mail


def test_a_plan_moves_and_marks_a_mail_without_fetching_its_attachment(imap, proxy):
    image = build_part(encodebytes(bytes(2**21)), "image/png", Content_Transfer_Encoding="base64")
    imap.deliver_mail(build_multipart("mixed", build_part("Hello"), image))
    plan = 'for mail in list_mail():\n    mark_mail_read(mail.id)\n    move_mail(mail.id, "Later")'
    assert Agent(imap.create_settings().tools()).run_plan(plan, user=ME).status == "done"
    assert 0 < proxy.received_byte_count < 2**19


def test_listing_reports_a_large_truncated_message(imap):
    image = build_part(encodebytes(bytes(2**17)), "image/png", Content_Transfer_Encoding="base64")
    imap.deliver_mail(
        build_multipart("mixed", build_part("Hello"), image)[:-2000], build_eml("word " * 2**15)
    )
    long_text, truncated = imap.tools.list_mail()
    assert truncated.problem and len(long_text.body.split()) == 2**15
