"""The kinds of mailbox on disk."""

import mailbox
from codecs import BOM_UTF8

import pytest

from camelish.connectors.mail import MailboxSettings, MailError, parse
from tests.support.mail_samples import build_eml, format_day, get_tools, write_messages

FROM_LINE = b"From ann@one.example Mon Mar  2 10:00:00 2026\n"


def open_mailbox(path, **options):
    return get_tools(MailboxSettings(path=path, **options))


def build_mbox(*messages):
    return b"".join(FROM_LINE + raw + b"\n\n" for raw in messages)


ENCODINGS = {
    "plain": lambda raw: raw,
    "bom": lambda raw: BOM_UTF8 + raw,
    "crlf": lambda raw: raw.replace(b"\n", b"\r\n"),
    "cr": lambda raw: raw.replace(b"\n", b"\r"),
    "blank lines": lambda raw: b"\n\n" + raw + b"\n\n",
    "utf-16": lambda raw: raw.decode().encode("utf-16"),
}


@pytest.mark.parametrize(
    "save", [*ENCODINGS.values(), lambda raw: BOM_UTF8 + FROM_LINE + raw], ids=[*ENCODINGS, "from line"]
)
def test_an_eml_file_however_it_was_saved(tmp_path, save):
    (tmp_path / "A.EML").write_bytes(save(build_eml("Café\nopen")))
    for path in (tmp_path, tmp_path / "A.EML"):
        [mail] = open_mailbox(path).list_mail()
        assert (mail.sender, mail.subject, mail.body, mail.problem) == (
            "ann@one.example",
            "Hi",
            "Café\nopen",
            "",
        )


@pytest.mark.parametrize("encoding", ["plain", "bom", "crlf", "blank lines"])
def test_an_mbox_however_it_was_saved(tmp_path, encoding):
    body = ">From here\n>>From there\n\nFrom now on\nNote: unquoted"
    (tmp_path / "Inbox").write_bytes(
        ENCODINGS[encoding](
            build_mbox(build_eml(body, Date=format_day(1)), build_eml("Two", Date=format_day(2)))
        )
    )
    bodies = [mail.body for mail in open_mailbox(tmp_path / "Inbox").list_mail()]
    assert bodies == ["Two", "From here\n>From there\n\nFrom now on\nNote: unquoted"]


@pytest.mark.parametrize("encoding", ["cr", "utf-16"])
def test_an_mbox_that_cannot_be_split_is_refused(tmp_path, encoding):
    (tmp_path / "Inbox").write_bytes(ENCODINGS[encoding](build_mbox(build_eml(), build_eml())))
    with pytest.raises(MailError, match="save it as UTF-8"):
        open_mailbox(tmp_path / "Inbox").list_mail()


@pytest.mark.parametrize(
    "line",
    [
        "From - Mon Mar 02 10:00:00 2026",
        "From 17@xxx Mon Mar 02 10:00:00 +0000 2026",
        "From a@b.example",
        "From ",
    ],
)
def test_mbox_separators(tmp_path, line):
    (tmp_path / "box").write_bytes(
        build_mbox(build_eml(), build_eml()).replace(FROM_LINE, line.encode() + b"\n")
    )
    assert [mail.body for mail in open_mailbox(tmp_path / "box").list_mail()] == ["Hello", "Hello"]


def test_an_mbox_id_survives_changes_to_the_file(tmp_path):
    path = tmp_path / "box.mbox"
    path.write_bytes(build_mbox(build_eml("One", Date=format_day(1)), build_eml("Two", Date=format_day(2))))
    tools = open_mailbox(path)
    second = tools.list_mail()[0]
    path.write_bytes(build_mbox(build_eml("Two", Date=format_day(2), Status="RO")))
    assert tools.read_mail(second.id) == second.model_copy(update={"unread": False})
    with pytest.raises(MailError, match="cannot be moved, marked or deleted"):
        tools.delete_mail(second.id)


def test_a_maildir_with_subfolders(tmp_path):
    box = mailbox.Maildir(tmp_path / "mail")
    key = box.add(build_eml("Top", Date=format_day(2)))
    box.add_folder("Clients.Acme").add(build_eml("Below", Date=format_day(1)))
    (tmp_path / "mail/tmp/half-written").write_bytes(build_eml())
    (tmp_path / "mail/dovecot-uidlist").write_text("3 V1")
    tools = open_mailbox(tmp_path / "mail")
    top, below = tools.list_mail()
    assert (top.folder, below.folder) == ("INBOX", "Clients/Acme")
    (tmp_path / "mail/new" / key).rename(tmp_path / "mail/cur" / f"{key}:2,S")
    assert tools.read_mail(top.id) == top.model_copy(update={"unread": False})


def test_a_maildir_that_lost_its_empty_directories(tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new/1.host").write_bytes(build_eml())
    assert [mail.folder for mail in open_mailbox(tmp_path).list_mail()] == ["INBOX"]


def test_other_files_are_skipped_and_broken_mail_is_flagged(tmp_path):
    path = write_messages(tmp_path / "mail", build_eml(Date=format_day(1)), b"", bytes(range(256)))
    for name in (".DS_Store", "._0.eml", "Thumbs.db", "notes.txt"):
        (path / name).write_bytes(b"\0\1")
    (path / "loop").symlink_to(path)
    assert [bool(mail.problem) for mail in open_mailbox(path).list_mail()] == [False, True, True]


def test_mail_files_without_a_suffix_are_found(tmp_path):
    (tmp_path / "1.").write_bytes(build_eml())
    (tmp_path / "Inbox").write_bytes(build_mbox(build_eml(), build_eml()))
    (tmp_path / "README").write_text("From here on: notes")
    assert [mail.body for mail in open_mailbox(tmp_path).list_mail()] == ["Hello"] * 3


def test_an_outbox_inside_the_mailbox_is_not_read(tmp_path):
    tools = open_mailbox(write_messages(tmp_path, build_eml()), outbox=tmp_path / "out")
    tools.send_mail("bo@two.example", "s", "b")
    assert (len(tools.list_mail()), len(list(tmp_path.glob("out/*.eml")))) == (1, 1)


def test_reading_one_mail_parses_one_and_changes_nothing(tmp_path, monkeypatch):
    path = tmp_path / "box.mbox"
    path.write_bytes(build_mbox(*(build_eml(str(n)) for n in range(20))))
    before = path.stat().st_mtime_ns, path.read_bytes()
    expected, calls, original_parse = open_mailbox(path).list_mail()[7], [], parse.parse_message
    monkeypatch.setattr(parse, "parse_message", lambda raw: calls.append(raw) or original_parse(raw))
    assert open_mailbox(path).read_mail(expected.id) == expected
    assert len(calls) == 1
    assert (path.stat().st_mtime_ns, path.read_bytes()) == before


def test_a_move_never_overwrites(tmp_path):
    write_messages(tmp_path / "Archive", build_eml("Old"))
    tools = open_mailbox(write_messages(tmp_path, build_eml("New")))
    tools.move_mail(tools.list_mail("INBOX")[0].id, "archive")
    assert {mail.body for mail in tools.list_mail("Archive")} == {"Old", "New"}


def test_a_wrong_path_is_named(tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\0")
    write_messages(tmp_path / "outlook").joinpath("a.msg").write_bytes(b"\0")
    for name, expected_message in [
        ("absent", "No such file"),
        ("photo.png", "not a mailbox"),
        ("outlook", "no mail"),
    ]:
        with pytest.raises(MailError, match=f"{name}.*{expected_message}"):
            open_mailbox(tmp_path / name).list_mail()


def test_the_feed_of_an_mbox(tmp_path):
    path = tmp_path / "box.mbox"
    path.write_bytes(build_mbox(build_eml("One")))
    settings = MailboxSettings(path=path, settle_seconds=0)
    _, cursor = settings.feed().poll(None)
    path.write_bytes(build_mbox(build_eml("One"), build_eml("Two")))
    [(_, arguments)], _ = settings.feed().poll(cursor)
    assert get_tools(settings).read_mail(**arguments).body == "Two"


@pytest.mark.parametrize("query", [{}, {"query": "odd"}, {"sender": "ann"}, {"subject": "é"}])
def test_a_page_is_a_slice_of_the_whole_listing(tmp_path, query):
    mails = [
        build_eml(
            ["even", "odd"][n % 2],
            Date=format_day(1 + n * 7 % 5) if n % 4 else None,
            Subject="é" if n % 3 else "e",
        )
        for n in range(20)
    ]
    tools = get_tools(MailboxSettings(path=write_messages(tmp_path / "box", *mails)))
    whole = tools.search_mail(**query)
    assert len(whole) >= 10
    for offset, limit in [(0, 3), (4, 5), (8, None), (0, 0), (10**30, 10**30)]:
        assert tools.search_mail(**query, offset=offset, limit=limit) == whole[offset:][:limit]


def test_a_listing_sees_a_file_that_was_rewritten(tmp_path):
    box = write_messages(
        tmp_path / "box", build_eml("a", Date=format_day(2)), build_eml("b", Date=format_day(1))
    )
    tools = get_tools(MailboxSettings(path=box))
    assert tools.list_mail(limit=1)[0].body == "a"
    (box / "1.eml").write_bytes(build_eml("newer", Date=format_day(3)))
    assert tools.list_mail(limit=1)[0].body == "newer"
