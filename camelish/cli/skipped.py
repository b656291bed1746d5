"""`camelish watch --skipped`: list the items that got no run."""

from collections import Counter
from typing import TYPE_CHECKING

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.text import escape_invisible_characters
from camelish.cli import common

if TYPE_CHECKING:
    from camelish.capabilities.tools import Tool
    from camelish.config import Config
    from camelish.workflows import Feed, SkippedItem

_MAX_ROWS = 50
_MAX_DESCRIPTION_LENGTH = 80


def show_skipped_items(config: Config, feeds: list[Feed], watcher_name: str, as_json: bool) -> None:
    """Print every skipped item as JSON, or a table of the latest."""
    from camelish.workflows.state import WatcherState

    store = config.open_store()
    rows = [
        (feed, item)
        for feed in feeds
        for item in WatcherState(store, feed, watcher_name, is_read_only=True).list_skipped()
    ]
    rows.sort(key=lambda row: row[1].time)
    if as_json:
        common.emit({"skipped": [item.to_json() | {"source": feed.name} for feed, item in rows]})
        return
    if not rows:
        common.say("Nothing is skipped.")
        return
    connectors = (config.mailbox, config.imap, config.tickets)
    tools = {tool.name: tool for connector in connectors if connector for tool in connector.tools()}
    common.print_table(
        ["id", "reason", "skipped", "item"],
        (
            [
                item.id,
                item.reason,
                f"{item.time.astimezone():%Y-%m-%d %H:%M}",
                _describe_item(tools[feed.tool], item),
            ]
            for feed, item in rows[-_MAX_ROWS:]
        ),
        has_ids=True,
    )
    counts = ", ".join(
        f"{count:,} {reason}" for reason, count in Counter(item.reason for _, item in rows).items()
    )
    if len(rows) > _MAX_ROWS:
        common.say(f"These are the latest {_MAX_ROWS} of {len(rows):,}. --json lists them all.")
    common.say(f"Skipped: {counts}. To run some: camelish watch PLAN --run-skipped ID|REASON")


def _describe_item(read_tool: Tool, item: SkippedItem) -> str:
    """Read the item from its source, because the store holds none of its text."""
    if item.arguments is None:
        return ""
    try:
        record = read_tool(**item.arguments)
    except CamelishError:
        return "(cannot be read)"
    match read_tool.name:
        case "read_mail":
            text = f"{record.sender}: {record.subject}"
        case "read_comment":
            text = f"{item.key}: a comment by {record.author}"
        case _:
            text = f"{item.key}: {record.title}"
    return escape_invisible_characters(text[:_MAX_DESCRIPTION_LENGTH])
