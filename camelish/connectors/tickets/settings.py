"""The `[tickets]` table. The HTTP client is imported only when tools or a feed are built."""

from typing import TYPE_CHECKING

from camelish.capabilities.tools import Tool
from camelish.connectors.tickets.config import TrackerConfig

if TYPE_CHECKING:
    from camelish.connectors.tickets.comment_feed import CommentFeed
    from camelish.connectors.tickets.feed import TicketFeed
    from camelish.connectors.tickets.tracker import Tracker


class TicketSettings(TrackerConfig):
    """Builds the tools and the feed for the repositories in `repos`."""

    def tools(self) -> list[Tool]:
        """Return the ticket tools. No request is made until one is called."""
        from camelish.connectors.tickets.tools import build_ticket_tools

        return build_ticket_tools(self._create_tracker())

    def feed(self) -> TicketFeed:
        """Return the feed of new tickets, for a `Watcher`."""
        from camelish.connectors.tickets.feed import TicketFeed

        return TicketFeed(self._create_tracker())

    def comment_feed(self) -> CommentFeed:
        """Return the feed of new comments on tickets, for a `Watcher`."""
        from camelish.connectors.tickets.comment_feed import CommentFeed

        return CommentFeed(self._create_tracker())

    def check_repository(self, repo: str) -> str:
        """Read one ticket of `repo`, and return its visibility. Raise `CamelishError` on any failure."""
        tracker = self._create_tracker()
        tracker.list_tickets(repo, "open", [], 1)
        return "public" if tracker.is_public(repo) else "private"

    def _create_tracker(self) -> Tracker:
        from camelish.connectors.tickets.gitea import Gitea
        from camelish.connectors.tickets.github import GitHub

        return Gitea(self) if self.kind == "gitea" else GitHub(self)
