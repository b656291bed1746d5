"""The `Backend` for an IMAP account and its SMTP server."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from email.message import EmailMessage

from imapclient.imapclient import literal

from camelish.capabilities.errors import OutcomeUnknown
from camelish.connectors.mail.account import Account
from camelish.connectors.mail.authentication import SenderTrust
from camelish.connectors.mail.backend import (
    INBOX,
    Arrival,
    Query,
    create_unknown_folder_error,
    create_watched_folder_error,
)
from camelish.connectors.mail.imap.arrivals import ArrivalScanner
from camelish.connectors.mail.imap.folders import (
    GMAIL_CAPABILITY,
    Folder,
    find_folder,
    find_or_create_folder,
    get_shared_prefixes,
    list_folders,
    prepare_move_target,
)
from camelish.connectors.mail.imap.locator import MessageLocator
from camelish.connectors.mail.imap.messages import FetchedMessage, OpenFolder
from camelish.connectors.mail.imap.pool import Connection, ConnectionPool
from camelish.connectors.mail.imap.search import search_folder
from camelish.connectors.mail.mime import split_headers
from camelish.connectors.mail.parse import StoredMessage
from camelish.connectors.mail.records import Mail, MailError, MailUnavailable
from camelish.connectors.mail.smtp import submit_message

logger = logging.getLogger("camelish.connectors.mail")

_SAVE_ATTEMPTS = 3
_SAVE_RETRY_SECONDS = 10
_RECENT_DRAFT_COUNT = 20
_DUPLICATE_WINDOW = timedelta(days=4)
_HOSTS_THAT_SAVE_SENT_MAIL = ("smtp.gmail.com", "smtp.office365.com", "smtp-mail.outlook.com")


@dataclass(frozen=True)
class ImapOptions:
    page_size: int
    max_search_results: int
    save_sent: bool


class ImapBackend:
    def __init__(self, imap: Account, smtp: Account, trust: SenderTrust, options: ImapOptions) -> None:
        self.page_size: int | None = options.page_size
        self.scope = (
            f"By default the latest {options.page_size} in INBOX; raise `limit` or page with `offset` for "
            "more. search_mail returns every match in the folder."
        )
        self._pool = ConnectionPool(imap)
        self._smtp_account = smtp
        self._trust = trust
        self._options = options
        self._locator = MessageLocator()
        self._scanner = ArrivalScanner()

    def find_mail(self, query: Query) -> list[Mail]:
        with self._pool.acquire_connection("search") as connection:
            folder = find_folder(connection.client, INBOX if query.folder is None else query.folder)
            if folder is None:
                raise create_unknown_folder_error()
            open_folder = OpenFolder(connection, folder, refresh=True)
            return search_folder(open_folder, query, self._trust, self._options.max_search_results)

    def load_message(self, id: str) -> StoredMessage:
        with self._pool.acquire_connection("read the mail") as connection:
            prefix = self._locator.locate_message(connection, id)
            if message := OpenFolder(connection, prefix.folder).fetch_remainder(prefix):
                return message.to_stored_message()
            raise _create_concurrent_move_error()

    def load_headers(self, id: str) -> StoredMessage:
        with self._pool.acquire_connection("read the mail") as connection:
            prefix = self._locator.locate_message(connection, id)
        has_all_headers = prefix.is_complete or split_headers(prefix.raw)[1]
        return prefix.to_stored_message() if has_all_headers else self.load_message(id)

    def find_by_message_id(self, message_ids: list[str], folder: str) -> list[StoredMessage]:
        messages: list[FetchedMessage] = []
        with self._pool.acquire_connection("read the thread") as connection:
            folders = (find_folder(connection.client, name) for name in (folder, INBOX, "Sent", "Archive"))
            for found in dict.fromkeys(filter(None, folders)):
                open_folder = OpenFolder(connection, found, refresh=True)
                criteria: list[object] = ["OR"] * (len(message_ids) - 1)
                for id in message_ids:
                    criteria += ["HEADER", "Message-ID", literal(id.encode())]
                # A search matches substrings, but not across the angle brackets of `message_ids`.
                messages += open_folder.fetch_messages(open_folder.search_uids(criteria))
        return [message.to_stored_message() for message in messages]

    def list_folders(self) -> list[str]:
        with self._pool.acquire_connection("list the folders") as connection:
            return [folder.name for folder in list_folders(connection.client)]

    def move_message(self, id: str, folder: str) -> str:
        with self._pool.acquire_connection("move the mail") as connection:
            client = connection.client
            message = self._locator.locate_message(connection, id)
            target = prepare_move_target(client, folder)
            if target.server_name == message.folder.server_name:
                return str(message.id)
            if target.server_name.startswith(get_shared_prefixes(client)):
                raise MailError("mail cannot be moved to a folder that others can read", "forward it instead")
            return str(self._move_message(connection, message, target).id)

    def set_read_state(self, id: str, is_read: bool) -> None:
        with self._pool.acquire_connection("mark the mail") as connection:
            message = self._locator.locate_message(connection, id)
            _select_for_writing(connection, message)
            change_flags = connection.client.add_flags if is_read else connection.client.remove_flags
            change_flags([message.id.uid], [rb"\Seen"], silent=True)

    def delete_message(self, id: str) -> None:
        with self._pool.acquire_connection("delete the mail") as connection:
            _require_uidplus(connection)
            message = self._locator.locate_message(connection, id)
            if connection.client.has_capability(GMAIL_CAPABILITY) and rb"\trash" not in message.folder.flags:
                # On Gmail, expunging from any other folder only removes a label.
                message = self._move_message(connection, message, _get_gmail_trash(connection))
            _select_for_writing(connection, message)
            connection.has_unrepeatable_effect = True
            _expunge_message(connection, message.id.uid)

    def send_message(self, message: EmailMessage, recipients: list[str]) -> None:
        submit_message(self._smtp_account, message, recipients)
        if self._options.save_sent and self._smtp_account.host.lower() not in _HOSTS_THAT_SAVE_SENT_MAIL:
            self._save_sent_copy(message)

    def save_draft(self, message: EmailMessage) -> str:
        self._append_once(message, "Drafts", rb"\Draft")
        with self._pool.acquire_connection("find the saved draft") as connection:
            folder = OpenFolder(connection, find_or_create_folder(connection.client, "Drafts"), refresh=True)
            # Some servers index a header later, so the newest messages are the fallback for a search.
            uids = _search_message_id(folder, message) or folder.search_uids()[-_RECENT_DRAFT_COUNT:]
            for draft in folder.fetch_prefixes(uids):
                if str(message["Message-ID"]).encode() in draft.raw:
                    return str(draft.id)
            raise MailError("the draft was saved, but the server does not list it", "list the Drafts folder")

    def list_arrivals(self, folder: str, cursor: str | None) -> tuple[Iterable[Arrival], str]:
        with self._pool.acquire_connection("list new mail") as connection:
            watched_folder = find_folder(connection.client, folder)
            if watched_folder is None:
                raise create_watched_folder_error(folder)
            return self._scanner.list_arrivals(OpenFolder(connection, watched_folder, refresh=True), cursor)

    def _move_message(
        self, connection: Connection, message: FetchedMessage, target: Folder
    ) -> FetchedMessage:
        """Move `message` and return it at its new location. A retry of MOVE finds it already in `target`."""
        client, uid = connection.client, message.id.uid
        _select_for_writing(connection, message)
        if client.has_capability("MOVE"):
            client.move([uid], target.server_name)
        else:
            _require_uidplus(connection)
            connection.has_unrepeatable_effect = True
            client.copy([uid], target.server_name)
            try:
                _expunge_message(connection, uid)
            except client.Error:
                raise OutcomeUnknown(
                    "the mail was copied, but the original may not have been removed"
                ) from None
            connection.has_unrepeatable_effect = False
        # COPYUID is optional, so the new UID is found by fingerprint.
        if moved := self._locator.search_folder(OpenFolder(connection, target, refresh=True), message.id):
            return moved
        raise _create_concurrent_move_error()

    def _save_sent_copy(self, message: EmailMessage) -> None:
        """Retry briefly, and only log a failure, because raising would cause the mail to be sent again."""
        deadline = time.monotonic() + _SAVE_RETRY_SECONDS
        for attempt in range(1, _SAVE_ATTEMPTS + 1):
            try:
                return self._append_once(message, "Sent", rb"\Seen")
            except MailError as error:
                if attempt == _SAVE_ATTEMPTS or time.monotonic() > deadline:
                    logger.warning("a mail was sent, but no copy was saved in Sent: %s", error.message)
                    break

    def _append_once(self, message: EmailMessage, folder_name: str, flag: bytes) -> None:
        """Save `message` in `folder_name`, unless the server or an earlier attempt has saved it there."""
        with self._pool.acquire_connection(f"save the mail in {folder_name}") as connection:
            folder = find_or_create_folder(connection.client, folder_name)
            if not _search_message_id(OpenFolder(connection, folder), message):
                connection.client.append(folder.server_name, message.as_bytes(), [flag])


def _search_message_id(folder: OpenFolder, message: EmailMessage) -> list[int]:
    message_id = literal(str(message["Message-ID"]).encode())
    return folder.search_uids(["SINCE", date.today() - _DUPLICATE_WINDOW, "HEADER", "Message-ID", message_id])


def _select_for_writing(connection: Connection, message: FetchedMessage) -> None:
    """Select the folder of `message`, and check that its UID still names it."""
    folder = OpenFolder(connection, message.folder, writable=True)
    is_same_folder = folder.selection.uid_validity == message.id.uid_validity
    if not is_same_folder or not folder.client.search(["UID", message.id.uid]):
        raise _create_concurrent_move_error()


def _expunge_message(connection: Connection, uid: int) -> None:
    connection.client.delete_messages([uid], silent=True)
    connection.client.uid_expunge([uid])


def _require_uidplus(connection: Connection) -> None:
    if not connection.client.has_capability("UIDPLUS"):
        raise MailError("this IMAP server cannot remove one mail safely, as it lacks the UIDPLUS extension")


def _get_gmail_trash(connection: Connection) -> Folder:
    trash = find_folder(connection.client, "Trash")
    if trash is None or rb"\trash" not in trash.flags:
        raise MailError(
            "Gmail deletes mail only from Trash, which is hidden", "enable Show in IMAP for Trash"
        )
    return trash


def _create_concurrent_move_error() -> MailUnavailable:
    return MailUnavailable("another client moved the mail during the call")
