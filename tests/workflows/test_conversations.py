"""Watching comments on tickets and replies in mail threads."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from camelish import Agent
from camelish.connectors.tickets import TicketError, comment_feed
from camelish.connectors.tickets.feed import format_time
from camelish.workflows import Watcher
from tests.support.connectors import build_ticket_settings, build_tracker_tools
from tests.support.mail_samples import ME
from tests.support.servers.github import LOGIN

pytestmark = pytest.mark.slow

ANN, EVE = "ann@one.example", "eve@evil.example"
ECHO_COMMENT = 'comment_on_ticket(comment.repo, comment.number, "Re: " + comment.body)'
ECHO_THREAD = 'reply(mail.id, " / ".join(each.body.strip() for each in read_mail_thread(mail.id).earlier))'


def watch_once(settings, feed, plan, directory, **options):
    agent = Agent(settings.tools(), store=directory / "runs.db")
    return Watcher(agent, feed, plan, ME, concurrency=1, **options).once()


def build_message(name, sender=ANN, to=ME, references=(), header="References"):
    headers = f"From: {sender}\r\nTo: {to}\r\nSubject: Hi\r\nMessage-ID: <{name}@id.example>\r\n"
    if references:
        headers += f"{header}: {' '.join(f'<{each}@id.example>' for each in references)}\r\n"
    return f"{headers}\r\n{name}\r\n".encode()


def list_bodies(thread):
    return [mail.body.strip() for mail in thread.earlier]


def test_each_new_comment_gets_one_run(tracker, new_repo, tmp_path):
    repo = new_repo(files={"notes.txt": "Hello"})
    settings = build_ticket_settings(tracker, repo)
    number = tracker.add_issue(repo, "Crash")
    old = tracker.add_comment(repo, number, "old")

    def watch_comments():
        return watch_once(settings, settings.comment_feed(), ECHO_COMMENT, tmp_path)

    assert watch_comments().skip_reasons == {"backlog": 1}
    bodies = [f"note {index}" for index in range(7)]  # more than one page on Gitea
    for body in bodies:
        tracker.add_comment(repo, number, body)
    tracker.edit_comment(repo, old, LOGIN, "edited")
    tracker.add_comment(repo, tracker.add_pull_request(repo), "on a pull request")
    assert watch_comments().counts == {"done": 7}
    summary = watch_comments()
    assert (summary.counts, summary.skip_reasons) == ({}, {"own-account": 7})
    assert tracker.comments(repo, number) == ["edited", *bodies, *(f"Re: {body}" for body in bodies)]


def test_comment_cursor_drops_old_ids_and_finds_a_late_comment(github):
    github.add_repo("acme/site")
    number = github.add_issue("acme/site", "Crash")
    feed = build_ticket_settings(github, "acme/site").comment_feed()

    def add_comment(age_minutes):
        comment = github.add_comment("acme/site", number, "text")
        comment["created_at"] = format_time(datetime.now(UTC) - timedelta(minutes=age_minutes))
        return comment["id"]

    _, earlier_id, newest_id = add_comment(2000), add_comment(60), add_comment(0)
    items, cursor = feed.poll(None)
    assert [arguments["id"] for _, arguments in items] == [earlier_id, newest_id]
    assert json.loads(cursor)["acme/site"]["seen"] == [newest_id]
    late_id = add_comment(2)
    items, cursor = feed.poll(cursor)
    assert [arguments["id"] for _, arguments in items] == [late_id]
    assert feed.poll(cursor) == ([], cursor)


def test_a_loop_of_comments_ends(github, tmp_path, monkeypatch):
    monkeypatch.setattr(comment_feed, "MAX_REPLIES", 2)
    github.add_repo("acme/site")
    number = github.add_issue("acme/site", "Crash")
    for author in ["echo", "echo", "echo", "helper[bot]", "reporter"]:
        github.add_comment("acme/site", number, "text", author)
    settings = build_ticket_settings(github, "acme/site")
    summary = watch_once(settings, settings.comment_feed(), ECHO_COMMENT, tmp_path, backlog=True)
    assert (summary.counts, summary.skip_reasons) == ({"done": 3}, {"reply_limit": 1, "bot": 1})


def test_a_comment_is_read_only_through_its_own_ticket(github):
    github.add_repo("acme/site")
    first, second = (github.add_issue("acme/site", title) for title in "ab")
    comment_id = github.add_comment("acme/site", first, "text")["id"]
    tools = build_tracker_tools(github, "acme/site")
    assert tools.read_comment("acme/site", first, comment_id).body == "text"
    with pytest.raises(TicketError):
        tools.read_comment("acme/site", second, comment_id)


def test_the_command_watches_comments(cli, home, github):
    github.add_repo("acme/site")
    github.add_comment("acme/site", github.add_issue("acme/site", "Crash"), "again")
    (home / "camelish.toml").write_text(f'[tickets]\nurl = "{github.url}"\nrepos = ["acme/site"]')
    (home / "p.plan").write_text(ECHO_COMMENT)
    assert cli("watch", "p.plan", "--source", "comments", "--once").exit_code == 0
    assert "reporter" in cli("watch", "--source", "comments", "--skipped").stdout
    assert cli("watch", "p.plan", "--source", "comments", "--run-skipped", "backlog").exit_code == 0
    assert github.comments("acme/site", 1) == ["again", "Re: again"]


def test_only_replies_get_a_run_and_they_can_quote_the_thread(account, tmp_path):
    account.deliver_mail(
        build_message("second", sender=ME, to=ANN, references=["first"]),
        build_message("first"),
        build_message("unrelated"),
        build_message("third", references=["first", "missing", "second"]),
    )
    settings = account.create_settings()
    summary = watch_once(settings, settings.reply_feed(), ECHO_THREAD, tmp_path, backlog=True)
    assert (summary.counts, summary.skip_reasons) == ({"done": 1}, {"outgoing": 1})
    assert [mail.get_content().strip() for mail in account.list_sent_mail()] == ["first / second"]
    assert settings.reply_feed().name != settings.feed().name


def test_forged_references_reveal_no_other_mail(account):
    account.deliver_mail(
        build_message("secret"),
        build_message("own", sender=EVE),
        build_message("forged", sender=EVE, references=["secret", "own", "forged"]),
    )
    [forged] = [mail for mail in account.tools.list_mail() if mail.body.strip() == "forged"]
    assert list_bodies(account.tools.read_mail_thread(forged.id)) == ["own"]
    assert [mail.id for mail in account.tools.list_mail() if mail.is_reply] == [forged.id]


def test_a_thread_is_not_sent_to_another_correspondent(eml_directory):
    eml_directory.deliver_mail(
        build_message("first"), build_message("second", references=["first"]), build_message("x", sender=EVE)
    )
    ids = {mail.body.strip(): mail.id for mail in eml_directory.tools.list_mail()}
    plan = f"reply({ids['x']!r}, read_mail_thread({ids['second']!r}).earlier[0].body)"
    assert Agent(eml_directory.create_settings().tools()).run_plan(plan, user=ME).status == "waiting"


@pytest.mark.dovecot
def test_a_thread_includes_sent_and_archived_mail(imap):
    imap.deliver_mail(build_message("first"))
    [first] = imap.tools.list_mail()
    imap.tools.reply(first.id, "answer")
    imap.tools.move_mail(first.id, "Archive")
    answer_id = imap.list_sent_mail()[0]["Message-ID"].strip()
    imap.deliver_mail(f"In-Reply-To: {answer_id}\r\n".encode() + build_message("x", references=["first"]))
    [latest] = imap.tools.list_mail()
    assert list_bodies(imap.tools.read_mail_thread(latest.id)) == ["first", "answer"]


def test_the_command_watches_replies(cli, home):
    (home / "inbox").mkdir()
    (home / "inbox" / "1.eml").write_bytes(build_message("first"))
    (home / "inbox" / "2.eml").write_bytes(
        build_message("second", references=["first"], header="In-Reply-To")
    )
    (home / "camelish.toml").write_text(f'user = "{ME}"\n[mailbox]\npath = "inbox"\nsettle_seconds = 0')
    (home / "p.plan").write_text(ECHO_THREAD)
    assert cli("watch", "p.plan", "--source", "replies", "--once", "--json").json["counts"] == {"done": 1}
