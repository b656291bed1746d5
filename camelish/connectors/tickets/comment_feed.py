"""The feed of new comments on tickets for `camelish watch`.

The cursor is a JSON object with an entry per repository: `since`, the creation time to list from, and
`seen`, the ids of the comments since then that a poll has returned.
"""

import re
from datetime import UTC, datetime, timedelta

from camelish.connectors.feeds import FeedItem, ReplyLimit
from camelish.connectors.tickets.feed import LOOKBACK_TIME, RepositoryFeed, format_time
from camelish.connectors.tickets.rows import Row, get_author

BACKLOG_TIME = timedelta(days=1)
MAX_REPLIES = 20
REPLY_WINDOW = timedelta(days=1)

# The list includes comments on pull requests, whose URLs have `pull` or `pulls` instead.
_TICKET_COMMENT_URL = re.compile(r"/issues/(\d+)#issuecomment-\d+$")


class CommentFeed(RepositoryFeed):
    """Returns new comments, oldest first. A poll without a cursor returns those of the last day."""

    kind = "comments"
    tool = "read_comment"

    def _poll_repo(self, repo: str, position: Row | None) -> tuple[list[FeedItem], Row]:
        position = position or {"since": format_time(datetime.now(UTC) - BACKLOG_TIME), "seen": []}
        query, since = {"since": position["since"]}, datetime.fromisoformat(position["since"])
        path = self._tracker.build_path(repo, "issues", "comments")
        # The tracker compares `since` with the update time, so it also lists old comments that were edited.
        rows = [
            row
            for row in self._tracker.api.iter_rows(path, query, cache=self._get_page_cache(repo, query))
            if _get_creation_time(row) >= since
        ]
        seen_ids = set(position["seen"])
        items = [
            self._create_item(repo, int(match[1]), row)
            for row in sorted(rows, key=lambda row: row["id"])
            if row["id"] not in seen_ids and (match := _TICKET_COMMENT_URL.search(row["html_url"]))
        ]
        since = max([since, *(_get_creation_time(row) - LOOKBACK_TIME for row in rows)])
        recent_ids = sorted(row["id"] for row in rows if _get_creation_time(row) >= since)
        return items, {"since": format_time(since), "seen": recent_ids}

    def _create_item(self, repo: str, number: int, row: Row) -> FeedItem:
        ticket_key = f"{repo.lower()}#{number}"
        # The limit ends a loop with a bot that uses an ordinary account.
        correspondent = f"{get_author(row).lower()} on {ticket_key}"
        return FeedItem(
            key=f"{ticket_key}/{row['id']}",
            arguments={"repo": repo, "number": number, "id": row["id"]},
            skip_reason=self._get_author_skip_reason(row),
            reply_limit=ReplyLimit(
                correspondent, MAX_REPLIES, REPLY_WINDOW, frozenset({"comment_on_ticket"})
            ),
        )


def _get_creation_time(row: Row) -> datetime:
    return datetime.fromisoformat(row["created_at"])
