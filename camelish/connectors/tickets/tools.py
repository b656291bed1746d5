"""The ticket tools. Their docstrings are part of the planner's prompt.

Labelling, assigning and closing are sends, because everyone who can open the ticket sees them.
"""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from camelish.capabilities.labels import PUBLIC, Audience
from camelish.capabilities.signatures import Caller
from camelish.capabilities.tools import Tool
from camelish.connectors.tickets.errors import TicketError
from camelish.connectors.tickets.records import (
    PICKED_MARKER,
    Comment,
    RepoFile,
    Ticket,
    TicketThread,
    get_readers,
    get_trusted_fields,
    label_file,
    label_post,
)
from camelish.connectors.tickets.tracker import Tracker
from camelish.connectors.tickets.triggers import disable_triggers

State = Literal["open", "closed", "all"]

UNKNOWN_CALLER = Caller()


def build_ticket_tools(tracker: Tracker) -> list[Tool]:
    return [*_build_read_tools(tracker), *_build_send_tools(tracker)]


def _build_read_tools(tracker: Tracker) -> list[Tool]:
    def list_tickets(
        repo: str, state: State = "open", labels: list[str] | None = None, limit: NonNegativeInt | None = None
    ) -> list[Ticket]:
        """A repository's tickets that have all of `labels`, newest first, without their comments."""
        return tracker.list_tickets(repo, state, labels or [], limit)

    def search_tickets(
        repo: str, text: str, state: State = "all", limit: NonNegativeInt | None = None
    ) -> list[Ticket]:
        """The tickets that hold the words in `text`. There are no search operators."""
        return tracker.search_tickets(repo, text, state, limit)

    def read_ticket(repo: str, number: PositiveInt) -> TicketThread:
        """One ticket with its comments, oldest first."""
        return tracker.read_thread(repo, number)

    def read_comment(repo: str, number: PositiveInt, id: PositiveInt) -> Comment:
        """One comment of a ticket."""
        for comment in tracker.read_thread(repo, number).comments:
            if comment.id == id:
                return comment
        raise TicketError("the ticket has no comment with that id")

    def read_repo_file(repo: str, path: str, ref: str | None = None) -> RepoFile:
        """A text file of a repository. `ref` is a branch, tag or commit, if not the default branch."""
        return tracker.read_file(repo, path, ref)

    return [
        _build_tool(tracker, list_tickets, effect="read", **_get_label_options(Ticket)),
        _build_tool(tracker, search_tickets, effect="read", **_get_label_options(Ticket)),
        _build_tool(tracker, read_ticket, effect="read", **_get_label_options(TicketThread, Comment)),
        _build_tool(tracker, read_comment, effect="read", **_get_label_options(Comment)),
        _build_tool(tracker, read_repo_file, effect="read", label=label_file, trusted=("repo", "public")),
    ]


def _build_send_tools(tracker: Tracker) -> list[Tool]:
    def comment_on_ticket(
        repo: str, number: PositiveInt, body: str, caller: Caller = UNKNOWN_CALLER
    ) -> Comment:
        """Add a comment in Markdown. All who can open the ticket see it."""
        return tracker.add_comment(repo, number, _prepare_body(tracker, repo, body, caller))

    def label_ticket(repo: str, number: PositiveInt, labels: list[str]) -> None:
        """Add labels that the repository already has. The ticket keeps its others."""
        tracker.add_labels(repo, number, labels)

    def assign_ticket(repo: str, number: PositiveInt, assignees: list[str]) -> None:
        """Add assignees, by login. The ticket keeps its others."""
        tracker.add_assignees(repo, number, assignees)

    def close_ticket(repo: str, number: PositiveInt) -> None:
        """Close a ticket."""
        tracker.close_ticket(repo, number)

    def create_ticket(
        repo: str,
        title: str,
        body: str = "",
        labels: list[str] | None = None,
        caller: Caller = UNKNOWN_CALLER,
    ) -> Ticket:
        """Open a new ticket. All who can open the repository see it."""
        return tracker.create_ticket(
            repo, _sanitize_text(title, caller), _prepare_body(tracker, repo, body, caller), labels or []
        )

    # The gate treats an audience function's parameters as destinations, and asks if a stranger wrote one.
    def get_repo_audience(repo: str) -> frozenset[str]:
        return get_readers(repo, tracker.is_public(repo))

    def get_new_ticket_audience(repo: str) -> frozenset[str] | Audience:
        readers = get_repo_audience(repo)
        return readers if readers is PUBLIC else Audience(readers, is_listed=True)

    # With one repository, `repo` has only one valid value, so whatever steered it chose nothing.
    def get_only_repo_audience() -> frozenset[str] | Audience:
        return get_new_ticket_audience(tracker.config.repos[0])

    def get_ticket_audience(repo: str, number: int) -> frozenset[str]:
        return get_repo_audience(repo)

    def get_assignment_audience(repo: str, number: int, assignees: list[str]) -> frozenset[str]:
        return get_repo_audience(repo)

    def get_visibility(repo: str) -> str:
        return "public" if tracker.is_public(repo) else "private"

    options: dict[str, Any] = {"effect": "send", "refers_to": get_visibility}
    create_tool = _build_tool(
        tracker,
        create_ticket,
        to=get_new_ticket_audience if len(tracker.config.repos) > 1 else get_only_repo_audience,
        **options,
        **_get_label_options(Ticket),
    )
    create_tool.counter_fields = ("number",)
    return [
        _build_tool(
            tracker, comment_on_ticket, to=get_ticket_audience, **options, **_get_label_options(Comment)
        ),
        _build_tool(tracker, label_ticket, to=get_ticket_audience, **options),
        _build_tool(tracker, assign_ticket, to=get_assignment_audience, **options),
        _build_tool(tracker, close_ticket, to=get_ticket_audience, **options),
        create_tool,
    ]


def _build_tool(tracker: Tracker, function: Callable[..., Any], **options: Any) -> Tool:
    function.__annotations__["repo"] = Literal[tuple(tracker.config.repos)]
    return Tool(function, raises=[TicketError], **options)


def _get_label_options(*post_types: type[Ticket | Comment]) -> dict[str, Any]:
    """Each tool reads one repository, whose posts all have the same readers."""
    labellers = dict.fromkeys(post_types, label_post)
    return {"label": labellers, "trusted": get_trusted_fields, "same_readers": True}


def _prepare_body(tracker: Tracker, repo: str, body: str, caller: Caller) -> str:
    """Sanitize `body`, and add `PICKED_MARKER` if a later read needs it for the post's label."""
    text = _sanitize_text(body, caller)
    return f"{text}\n\n{PICKED_MARKER}" if caller.picked and not tracker.is_public(repo) else text


def _sanitize_text(text: str, caller: Caller) -> str:
    """Disable the mentions and commands in `text`, unless no untrusted record wrote any argument."""
    is_trusted = caller.label is not None and not caller.label.authors
    return text if is_trusted else disable_triggers(text)
