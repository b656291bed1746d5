"""The feed of new mail, for a watcher that runs a plan once for each."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from camelish.connectors.feeds import FeedItem, ReplyLimit
from camelish.connectors.mail.backend import INBOX, Arrival, Backend
from camelish.connectors.mail.local.backend import LocalBackend
from camelish.connectors.mail.outgoing import list_references
from camelish.connectors.mail.skip_rules import IncomingMail
from camelish.connectors.mail.watch_settings import WatchSettings

_FOLDER_SEPARATOR = "//"  # a resolved path never contains it
_REPLIES_SUFFIX = _FOLDER_SEPARATOR + "#replies"
_REPLY_TOOLS = frozenset({"reply", "reply_all", "send_mail"})
_AUTOMATION_RULES = frozenset({"draft", "bounce", "automated", "suppressed"})


@dataclass(frozen=True)
class MailFeed:
    source: str
    """`mailbox:PATH` or `imap:USERNAME@HOST`."""
    backend: Backend
    address: str | None
    settings: WatchSettings
    tool: str = "read_mail"
    is_replies_only: bool = False
    """Whether mail without an In-Reply-To or References header is left out."""

    @property
    def name(self) -> str:
        return self.source + self._folder_suffix

    @property
    def _folder_suffix(self) -> str:
        folder = self.settings.folder
        suffix = "" if folder.upper() == INBOX else _FOLDER_SEPARATOR + folder.casefold()
        return suffix + _REPLIES_SUFFIX if self.is_replies_only else suffix

    def poll(self, cursor: str | None) -> tuple[list[tuple[str, dict[str, Any]]], str]:
        """Return the key and arguments of each new mail that no rule skips, and the next cursor."""
        items, next_cursor = self.poll_items(cursor)
        return [(item.key, item.arguments) for item in items if item.skip_reason is None], next_cursor

    def poll_items(self, cursor: str | None) -> tuple[list[FeedItem], str]:
        arrivals, next_cursor = self.backend.list_arrivals(self.settings.folder, cursor)
        if self.is_replies_only:  # an unreadable mail may be a reply, so its skip is recorded
            arrivals = (each for each in arrivals if not each.message.raw or list_references(each.message))
        return [self._create_item(arrival) for arrival in arrivals], next_cursor

    def is_renamed_from(self, name: str, cursor: str) -> bool:
        if not isinstance(self.backend, LocalBackend) or not name.startswith("mailbox:"):
            return False
        old_path, separator, old_folder = name.removeprefix("mailbox:").partition(_FOLDER_SEPARATOR)
        return separator + old_folder == self._folder_suffix and self.backend.is_renamed_from(
            Path(old_path), self.settings.folder, cursor
        )

    def _create_item(self, arrival: Arrival) -> FeedItem:
        mail, settings = IncomingMail(arrival.message, self.address), self.settings
        rules = mail.list_matching_rules()
        window = timedelta(hours=settings.reply_window_hours)
        # A forged copy that is marked as automated must not share the key of the original.
        suffix = "-auto" if _AUTOMATION_RULES.intersection(rules) else ""
        return FeedItem(
            key=arrival.key + suffix,
            arguments={"id": arrival.message.id},
            skip_reason=next((rule for rule in rules if rule in settings.skip), arrival.skip_reason),
            aliases=(*arrival.aliases, *(alias + suffix for alias in arrival.aliases if suffix)),
            reply_limit=ReplyLimit(mail.correspondent, settings.max_replies, window, _REPLY_TOOLS),
        )
