"""The feed of new tickets for `camelish watch`, and what it shares with the feed of comments."""

import json
from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta
from typing import Any

from camelish.connectors.feeds import FeedItem
from camelish.connectors.tickets.api import ResponseCache
from camelish.connectors.tickets.rows import Row, get_author
from camelish.connectors.tickets.tracker import Tracker

# A post can appear in the list after a newer one, so each poll looks back this far.
LOOKBACK_TIME = timedelta(minutes=5)
LOOKBACK_TICKETS = 100


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class RepositoryFeed(ABC):
    """Polls each configured repository. The cursor is a JSON object with a position per repository."""

    kind: str
    tool: str

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._account_login = ""
        self._page_caches: dict[str, tuple[Row, ResponseCache]] = {}  # by repository, for its last query
        self.name = f"{self.kind}:{tracker.api.root_url}"

    @abstractmethod
    def _poll_repo(self, repo: str, position: Row | None) -> tuple[list[FeedItem], Row | None]:
        """Return the items that are new since `position`, oldest first, and the next position."""

    def poll(self, cursor: str | None) -> tuple[list[tuple[str, dict[str, Any]]], str]:
        """Return the items since `cursor`, or the backlog if it is None, and the next cursor."""
        items, next_cursor = self.poll_items(cursor)
        return [(item.key, item.arguments) for item in items if item.skip_reason is None], next_cursor

    def poll_items(self, cursor: str | None) -> tuple[list[FeedItem], str]:
        """Like `poll`, but also return each skipped item with its reason."""
        self._account_login = self._account_login or self._tracker.fetch_account_login().lower()
        positions = json.loads(cursor or "{}")
        items = []
        for repo in self._tracker.config.repos:
            repo_items, positions[repo.lower()] = self._poll_repo(repo, positions.get(repo.lower()))
            items += repo_items
        return items, json.dumps(positions, sort_keys=True)

    def _get_page_cache(self, repo: str, query: Row) -> ResponseCache:
        if repo not in self._page_caches or self._page_caches[repo][0] != query:
            self._page_caches[repo] = query, {}
        return self._page_caches[repo][1]

    def _get_author_skip_reason(self, post: Row) -> str | None:
        login = get_author(post).lower()
        if login == self._account_login:
            return "own-account"
        return "bot" if login == "gitea-actions" or (post.get("user") or {}).get("type") == "Bot" else None


class TicketFeed(RepositoryFeed):
    """Returns new open tickets, oldest first, except those of bots and of the token's own account.

    A position has `since`, the update time to list from, and `seen`, the most recent ticket numbers.
    """

    kind = "tickets"
    tool = "read_ticket"

    def _poll_repo(self, repo: str, position: Row | None) -> tuple[list[FeedItem], Row | None]:
        # Closed tickets are included, or one closed between two pages would shift another out of the list.
        query = {"state": "all", "since": position["since"]} if position else {"state": "open"}
        seen_numbers = set(position["seen"] if position else ())
        min_number = max(seen_numbers, default=0) - LOOKBACK_TICKETS
        issues = [
            row
            for row in self._tracker.iter_issues(repo, query, self._get_page_cache(repo, query))
            if row["number"] > min_number and row["number"] not in seen_numbers
        ]
        if not issues:
            return [], position
        seen_numbers.update(row["number"] for row in issues)
        times = [datetime.fromisoformat(row["created_at"]) - LOOKBACK_TIME for row in issues]
        if position:
            times.append(datetime.fromisoformat(position["since"]))
        min_number = max(seen_numbers) - LOOKBACK_TICKETS
        next_position = {
            "since": format_time(max(times)),
            "seen": sorted(number for number in seen_numbers if number > min_number),
        }
        issues.sort(key=lambda row: row["number"])
        return [self._create_item(repo, issue) for issue in issues], next_position

    def _create_item(self, repo: str, issue: Row) -> FeedItem:
        skip_reason = self._get_author_skip_reason(issue) or (None if issue["state"] == "open" else "closed")
        number = issue["number"]
        return FeedItem(f"{repo.lower()}#{number}", {"repo": repo, "number": number}, skip_reason)
