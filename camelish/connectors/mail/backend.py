"""The interface between the mail tools and a mail store."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from email.message import EmailMessage
from functools import cached_property
from typing import Protocol

from camelish.connectors.mail.headers import fold_text
from camelish.connectors.mail.parse import Envelope, StoredMessage
from camelish.connectors.mail.records import Mail, MailError, MailNotFound

INBOX = "INBOX"
UNREADABLE = "unreadable"
"""The skip reason of a message that is empty or cannot be loaded."""


@dataclass(frozen=True)
class Query:
    """Conditions that must all hold. `text` is words or "quoted phrases", in any order and letter case."""

    text: str = ""
    sender: str = ""
    subject: str = ""
    since: date | None = None
    before: date | None = None
    folder: str | None = None
    limit: int | None = None
    offset: int = 0
    unread: bool = False
    """Whether to match only unread mail."""

    @cached_property
    def terms(self) -> list[str]:
        return [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', self.text)]

    @property
    def has_envelope_conditions(self) -> bool:
        return bool(self.sender or self.subject or self.since or self.before)

    def matches_envelope(self, mail: Mail | Envelope) -> bool:
        """Return whether `mail` satisfies `sender`, `subject`, `since` and `before`."""
        if self.sender and fold_text(self.sender) not in fold_text(format_sender(mail)):
            return False
        if self.subject and fold_text(self.subject) not in fold_text(mail.subject):
            return False
        if self.since and not (mail.date and mail.date.date() >= self.since):
            return False
        return not self.before or bool(mail.date and mail.date.date() < self.before)

    def matches_mail(self, mail: Mail) -> bool:
        """Return whether `mail` satisfies `unread` and the envelope conditions, and has all of `terms`."""
        if (self.unread and not mail.unread) or not self.matches_envelope(mail):
            return False
        text = build_search_text(mail) if self.terms else ""
        return all(fold_text(term) in text for term in self.terms)


def format_sender(mail: Mail | Envelope) -> str:
    return f"{mail.sender_name} <{mail.sender}>"


def get_sort_key(mail: Mail | Envelope) -> float:
    """Order by date, newest first, with undated mail last."""
    return -mail.date.timestamp() if mail.date else float("inf")


def build_search_text(mail: Mail) -> str:
    """Return the case-folded text of the fields of `mail` that a query's terms are matched against."""
    fields = [mail.sender_name, mail.sender, *mail.to, *mail.cc, mail.subject, mail.body, *mail.attachments]
    return fold_text(" ".join(" ".join(fields).split()))


@dataclass(frozen=True, slots=True)
class Arrival:
    """A message that is new in the watched folder. `message` may hold only the headers."""

    key: str
    message: StoredMessage
    aliases: tuple[str, ...] = ()
    skip_reason: str | None = None


class Backend(Protocol):
    scope: str
    """Tells the planner which mail `list_mail()` returns by default."""
    page_size: int | None
    """The `limit` of `list_mail` when the call gives none."""

    def find_mail(self, query: Query) -> list[Mail]:
        """Return the mail that matches `query`, newest first."""

    def load_message(self, id: str) -> StoredMessage:
        """Return the message `id`, even if it has moved. Raise `MailNotFound` if it no longer exists."""

    def load_headers(self, id: str) -> StoredMessage:
        """As `load_message`, but the result can lack the end of its body."""

    def find_by_message_id(self, message_ids: list[str], folder: str) -> list[StoredMessage]:
        """Return at least the messages with one of `message_ids` in `folder`, INBOX, Sent and Archive."""

    def list_folders(self) -> list[str]: ...

    def move_message(self, id: str, folder: str) -> str:
        """Move the message `id` to `folder`, and return the id that a listing of `folder` gives it."""

    def set_read_state(self, id: str, is_read: bool) -> None: ...

    def delete_message(self, id: str) -> None: ...

    def send_message(self, message: EmailMessage, recipients: list[str]) -> None: ...

    def save_draft(self, message: EmailMessage) -> str:
        """Save `message` as a draft, and return its id."""

    def list_arrivals(self, folder: str, cursor: str | None) -> tuple[Iterable[Arrival], str]:
        """Return the messages that are new in `folder` since `cursor`, oldest first, and the next cursor."""


def create_unknown_id_error() -> MailNotFound:
    return MailNotFound("there is no mail with that id", "take the id from list_mail or search_mail")


def create_unknown_folder_error() -> MailNotFound:
    return MailNotFound("there is no folder of that name", "list_mail_folders gives the names")


def create_watched_folder_error(folder: str) -> MailNotFound:
    return MailNotFound(f"the watched folder `{folder}` does not exist", "check `watch.folder`")


def validate_folder_name(folder: str) -> None:
    """Raise `MailError` if `folder` could name a path outside the mailbox or contains a wildcard."""
    levels = folder.split("/")
    if not folder.isprintable() or not all(re.fullmatch(r"[^.~#\\:*%][^\\:*%]*", level) for level in levels):
        raise MailError("that is not a valid folder name", "use a name such as Archive or Clients/Acme")
