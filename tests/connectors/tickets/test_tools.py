"""The same behaviour on a real Gitea and on the fake GitHub."""

import pytest
from pydantic import ValidationError

from camelish.capabilities.labels import PUBLIC, Label
from camelish.connectors.tickets import Comment, TicketError, TicketSettings, TicketThread
from camelish.connectors.tickets.records import UNKNOWN_EDITOR
from tests.support.connectors import build_ticket_settings, build_tracker_tools
from tests.support.servers.github import LOGIN

pytestmark = pytest.mark.slow


def get_numbers(tickets):
    return [ticket.number for ticket in tickets]


def test_list_and_search(tracker, new_repo):
    repo = new_repo()
    for index in range(1, 8):
        tracker.add_issue(repo, f"Ticket {index}", "the printer jams" if index % 3 == 0 else None)
    tools = build_tracker_tools(tracker, repo)
    tools.close_ticket(repo, 6)
    assert get_numbers(tools.list_tickets(repo)) == [7, 5, 4, 3, 2, 1]
    assert get_numbers(tools.list_tickets(repo, "closed")) == [6]
    assert get_numbers(tools.list_tickets(repo, "all", limit=2)) == [7, 6]
    assert tools.list_tickets(repo, limit=0) == []
    assert get_numbers(tools.search_tickets(repo, "jams printer")) == [6, 3]
    assert tools.search_tickets(repo, "printer fire") == []
    assert get_numbers(tools.search_tickets(repo, "printer", state="open")) == [3]
    assert tools.search_tickets(repo, "nothing&state=all#") == []
    with pytest.raises(TicketError, match="no words"):
        tools.search_tickets(repo, ' " ')


def test_each_comment_has_its_own_author(tracker, new_repo):
    repo = new_repo()
    number = tracker.add_issue(repo, "Crash", "Zoë's copy crashes", author="reporter")
    for index in range(6):
        tracker.add_comment(repo, number, f"note {index}", author="passer-by")
    tools = build_tracker_tools(tracker, repo)
    own = tools.comment_on_ticket(repo, number, 'A "reply"\nin two lines ✓')
    ticket = tools.read_ticket(repo, number)
    assert (ticket.title, ticket.body) == ("Crash", "Zoë's copy crashes")
    assert ticket.comments[-1] == own
    assert own.body == 'A "reply"\nin two lines ✓'
    assert tools.read_ticket.label[TicketThread](ticket) == Label({"reporter"}, PUBLIC)
    labels = [tools.read_ticket.label[Comment](comment) for comment in ticket.comments]
    assert labels == [Label({"passer-by"}, PUBLIC)] * 6 + [Label({LOGIN}, PUBLIC)]
    assert not {"title", "body", "author", "labels", "comments"} & set(tools.read_ticket.trusted(ticket))


def test_labels_are_added_and_never_created(tracker, new_repo):
    repo = new_repo(labels=[*"abcdef", "bug", "ui, web", "zone"])
    tools = build_tracker_tools(tracker, repo)
    first = tools.create_ticket(repo, "One", "text", labels=["Bug"])
    second = tools.create_ticket(repo, "Two")
    tools.label_ticket(repo, first.number, ["ui, web", "zone"])
    assert sorted(tools.read_ticket(repo, first.number).labels) == ["bug", "ui, web", "zone"]
    with pytest.raises(TicketError, match="no such label"):
        tools.label_ticket(repo, second.number, ["bug", "visit my shop"])
    assert tools.read_ticket(repo, second.number).labels == []
    assert get_numbers(tools.list_tickets(repo, labels=["bug", "ui, web"])) == [first.number]
    assert get_numbers(tools.list_tickets(repo, labels=["BUG"])) == [first.number]
    assert tools.list_tickets(repo, labels=["unknown"]) == []


def test_assigning_keeps_existing_assignees(tracker, new_repo):
    repo = new_repo(members=["dev-one", "dev-two"])
    number = tracker.add_issue(repo, "Crash")
    tools = build_tracker_tools(tracker, repo)
    tools.assign_ticket(repo, number, ["dev-one"])
    tools.assign_ticket(repo, number, ["dev-two", "dev-one"])
    with pytest.raises(TicketError, match="assign"):
        tools.assign_ticket(repo, number, ["reporter"])
    assert sorted(tools.read_ticket(repo, number).assignees) == ["dev-one", "dev-two"]


def test_read_repo_file(tracker, new_repo):
    unusual_path = "docs/a b#c?ref=x%2e&é.md"
    repo = new_repo(files={unusual_path: "\ufeffcafé", "logo.png": b"\x89\xff\xfe", "big": "x" * 1_000_001})
    tools = build_tracker_tools(tracker, repo)
    file = tools.read_repo_file(repo, f"./{unusual_path}")
    assert (file.path, file.text, file.public) == (unusual_path, "café", True)
    for path, expected_message in [
        ("docs", "not a file"),
        ("logo.png", "not UTF-8"),
        ("big", "larger than"),
        ("missing", "no such"),
        ("../../other/contents/x", "not the path"),
        ("/", "not the path"),
    ]:
        with pytest.raises(TicketError, match=expected_message):
            tools.read_repo_file(repo, path)


def test_visibility_sets_readers_and_audience(tracker, new_repo):
    public, private = new_repo(), new_repo(private=True, files={"plans.md": "secret"})
    tracker.add_issue(private, "Internal", author=LOGIN)
    tools = build_tracker_tools(tracker, public, private)
    members = {f"repo:{private.lower()}"}
    assert tools.read_repo_file.label(tools.read_repo_file(private, "plans.md")) == Label(readers=members)
    assert tools.read_ticket.label[TicketThread](tools.read_ticket(private, 1)).readers == members
    assert tools.comment_on_ticket.audience(private, 1) == members
    assert tools.comment_on_ticket.audience(public, 1) is PUBLIC


def test_editors_are_authors(tracker, new_repo):
    repo = new_repo(members=["dev-one", "dev-two", "dev-three"])
    number = tracker.add_issue(repo, "Crash", "Details")
    comments = [tracker.add_comment(repo, number, f"note {index}", author="passer-by") for index in range(7)]
    tracker.edit_issue(repo, number, "dev-one", body="Other details")
    tracker.edit_issue(repo, number, "reporter", body="Other details, and more")
    tracker.edit_issue(repo, number, "dev-two", title="Other title")
    tracker.edit_comment(repo, comments[0], "dev-three", "Other note")
    tracker.edit_comment(repo, comments[1], "passer-by", "Own correction")
    read_ticket = build_tracker_tools(tracker, repo).read_ticket
    ticket = read_ticket(repo, number)
    assert read_ticket.label[TicketThread](ticket).authors == {"reporter", "dev-one", "dev-two"}
    comment_authors = [read_ticket.label[Comment](comment).authors for comment in ticket.comments]
    assert comment_authors == [{"passer-by", "dev-three"}] + [{"passer-by"}] * 6


@pytest.mark.gitea
def test_editor_is_unknown_where_gitea_has_no_history(gitea):
    repo = "closed/app"
    gitea.add_repo(repo, private=True, members=["reporter", "dev-one"])
    number = gitea.add_issue(repo, "Crash", "Details")
    edited_comment, _ = [gitea.add_comment(repo, number, body) for body in ("First", "Second")]
    gitea.add_issue(repo, "Untouched")
    for backdated_number in (1, 2):
        gitea.backdate_posts(repo, backdated_number)
    gitea.edit_issue(repo, number, "dev-one", body="Other details")
    gitea.edit_comment(repo, edited_comment, "dev-one", "Other note")
    tools = build_tracker_tools(gitea, repo)
    ticket = tools.read_ticket(repo, number)
    assert [post.editors for post in (ticket, *ticket.comments)] == [[UNKNOWN_EDITOR], [UNKNOWN_EDITOR], []]
    assert [listed.editors for listed in tools.list_tickets(repo)] == [[], [UNKNOWN_EDITOR]]


def test_pull_request_is_not_closed(tracker, new_repo):
    repo = new_repo(files={"a.md": "text"})
    number = tracker.add_pull_request(repo)
    tools = build_tracker_tools(tracker, repo)
    with pytest.raises(TicketError):
        tools.close_ticket(repo, number)
    assert tools.read_ticket(repo, number).state == "open"


def test_only_configured_repositories(tracker, new_repo):
    own, other = new_repo(), new_repo()
    tools = build_tracker_tools(tracker, own)
    with pytest.raises(TicketError, match="not configured"):
        tools.list_tickets(other)
    with pytest.raises(ValidationError):
        tools.close_ticket.validate({"repo": other, "number": 1})


def test_feed_gives_each_new_ticket_once(tracker, new_repo):
    repo = new_repo()
    settings = build_ticket_settings(tracker, repo)
    items, cursor = settings.feed().poll(None)
    assert items == []
    for author in ("reporter", LOGIN, "passer-by"):
        tracker.add_issue(repo, "Help", author=author)
    items, cursor = settings.feed().poll(cursor)
    assert items == [(f"{repo.lower()}#{n}", {"repo": repo, "number": n}) for n in (1, 3)]
    tracker.add_comment(repo, 1, "any news?")
    tracker.add_issue(repo, "Another")
    build_tracker_tools(tracker, repo).close_ticket(repo, tracker.add_issue(repo, "Never mind"))
    items, cursor = settings.feed().poll(cursor)
    assert [arguments["number"] for _, arguments in items] == [4]
    assert settings.feed().poll(cursor) == ([], cursor)


@pytest.mark.gitea
def test_an_open_repository_of_a_hidden_owner_is_not_public(gitea):
    gitea.add_repo("inner/wiki", owner_visibility="limited", files={"a.md": "text"})
    gitea.add_issue("inner/wiki", "Staff only", author=LOGIN)
    tools = build_tracker_tools(gitea, "inner/wiki")
    assert not tools.read_ticket("inner/wiki", 1).public
    assert not tools.read_repo_file("inner/wiki", "a.md").public


@pytest.mark.gitea
def test_a_private_repository_may_have_public_tickets(gitea):
    gitea.add_repo("split/app", private=True, files={"a.md": "text"})
    gitea.open_issues_to_all("split/app")
    tools = build_tracker_tools(gitea, "split/app")
    assert tools.create_ticket.audience() is PUBLIC
    assert not tools.read_repo_file("split/app", "a.md").public


@pytest.mark.gitea
def test_an_organisations_labels_can_be_used(gitea):
    gitea.add_repo("shared/site")
    gitea.call_api("POST", "/orgs/shared/labels", {"name": "urgent", "color": "#ff0000"})
    tools = build_tracker_tools(gitea, "shared/site")
    tools.label_ticket("shared/site", gitea.add_issue("shared/site", "Down"), ["urgent"])
    assert get_numbers(tools.list_tickets("shared/site", labels=["urgent"])) == [1]


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"repos": ["acme"]}, "owner/name"),
        ({"repos": ["acme/.."]}, "owner/name"),
        ({"repos": ["acme/a?b"]}, "owner/name"),
        ({"repos": ["acme/a", "ACME/a"]}, "twice"),
        ({"kind": "gitea"}, "needs a `url`"),
        ({"url": "http://git.acme.example"}, "not encrypted"),
        ({"url": "https://me:secret@git.acme.example"}, "no password"),
        ({"token": "secret"}, "Extra inputs"),
    ],
)
def test_invalid_settings(fields, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        TicketSettings(**{"repos": ["acme/site"], **fields})


@pytest.mark.parametrize(
    ("url", "root"),
    [
        (None, "https://api.github.com"),
        ("https://github.com/", "https://api.github.com"),
        ("https://git.acme.example", "https://git.acme.example/api/v3"),
        ("https://git.acme.example/api/v3/", "https://git.acme.example/api/v3"),
    ],
)
def test_github_api_url(url, root):
    assert TicketSettings(url=url, repos=["acme/site"]).feed().name == f"tickets:{root}"
