"""The `Backend` for a mailbox on disk. Sending writes a file to the outbox directory."""

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from email.message import EmailMessage
from itertools import chain, islice
from pathlib import Path
from uuid import uuid4

from camelish.capabilities.support.files import write_atomically
from camelish.connectors.mail.authentication import SenderTrust
from camelish.connectors.mail.backend import (
    INBOX,
    Arrival,
    Query,
    create_unknown_folder_error,
    create_watched_folder_error,
    get_sort_key,
    validate_folder_name,
)
from camelish.connectors.mail.identity import compute_digest
from camelish.connectors.mail.local.arrivals import ArrivalScanner
from camelish.connectors.mail.local.catalog import Catalog
from camelish.connectors.mail.local.entries import Entry, create_file_entry, split_id
from camelish.connectors.mail.local.index import MailboxIndex
from camelish.connectors.mail.local.read_state import set_read_status, set_seen_flag
from camelish.connectors.mail.local.scanner import MailboxScanner, is_maildir
from camelish.connectors.mail.parse import StoredMessage, read_message
from camelish.connectors.mail.records import Mail, MailError, MailNotFound, MailUnavailable
from camelish.connectors.mail.sent_folder import could_name_sent_folder, create_sent_folder_error

MIN_INDEXED_MESSAGES = 2000

_DRAFTS = "Drafts"
_TRANSIENT_ERRNOS = (errno.ENOENT, errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.EMFILE)


class LocalBackend:
    scope = "By default all mail, in every folder."
    page_size: int | None = None

    def __init__(
        self,
        path: Path,
        outbox: Path,
        trust: SenderTrust,
        settle_seconds: float,
        index_directory: Path | None,
    ) -> None:
        self._root = path
        self._outbox = outbox
        self._trust = trust
        scanner = MailboxScanner(path, outbox)
        self._catalog = Catalog(scanner)
        self._arrivals = ArrivalScanner(self._catalog, settle_seconds)
        self._index = MailboxIndex(index_directory, scanner, self._catalog) if index_directory else None

    def find_mail(self, query: Query) -> list[Mail]:
        if query.unread:  # neither the index nor an envelope has the read state
            mails = self.find_mail(replace(query, unread=False, limit=None, offset=0))
            return [mail for mail in mails if mail.unread][query.offset :][: query.limit]
        is_selective = query.limit is not None or query.has_envelope_conditions or bool(query.terms)
        entries = None
        if self._index and is_selective:
            with suppress(sqlite3.Error, OSError):  # the index is a cache, so a scan can replace it
                if (
                    self._index.path.exists()
                    or len(entries := self._catalog.scan_entries()) >= MIN_INDEXED_MESSAGES
                ):
                    return self._find_with_index(self._index, query)
        entries = self._filter_by_folder(
            self._catalog.scan_entries() if entries is None else entries, query.folder
        )
        if entries is None:
            raise create_unknown_folder_error()
        if query.limit is None and not query.has_envelope_conditions:
            return sorted(self._iter_matches(entries, query), key=get_sort_key)[query.offset :]
        # Envelopes select and order the entries, so only the messages that may be returned are parsed.
        summaries = [
            (entry, envelope)
            for entry, _, envelope in self._catalog.iter_summaries(entries)
            if query.matches_envelope(envelope)
        ]
        entries = [entry for entry, _ in sorted(summaries, key=lambda summary: get_sort_key(summary[1]))]
        return self._read_page(entries if query.terms else entries[query.offset :], query)

    def load_message(self, id: str) -> StoredMessage:
        return self._locate_message(id)[1]

    def load_headers(self, id: str) -> StoredMessage:
        return self.load_message(id)

    def find_by_message_id(self, message_ids: list[str], folder: str) -> list[StoredMessage]:
        needles = [id.strip("<>").encode() for id in message_ids]
        messages = self._catalog.iter_messages(self._catalog.scan_entries())
        return [message for _, message in messages if any(needle in message.raw for needle in needles)]

    def list_folders(self) -> list[str]:
        return [INBOX, *sorted({entry.folder for entry in self._catalog.scan_entries()} - {INBOX})]

    def move_message(self, id: str, folder: str) -> str:
        validate_folder_name(folder)
        entry, message = self._locate_file(id)
        folder = self._catalog.find_folder(folder, self._catalog.list_known_folders()) or folder
        if could_name_sent_folder(folder):
            raise create_sent_folder_error()
        if entry.folder == folder:
            return message.id
        source = Path(entry.path)
        with _translate_write_errors("move the mail"):
            target = self._create_target_directory(folder, source) / source.name
            if target.exists():
                target = target.with_name(f"{uuid4().hex[:8]}-{source.name}")
            source.rename(target)
        moved = create_file_entry(target, folder)
        self._catalog.add_entry(moved)
        return f"{moved.location}-{split_id(message.id)[1]}"

    def set_read_state(self, id: str, is_read: bool) -> None:
        entry, message = self._locate_file(id)
        if message.is_unread != is_read:
            return
        with _translate_write_errors("mark the mail"):
            if entry.is_in_maildir:
                path = set_seen_flag(Path(entry.path), is_read)
                self._catalog.add_entry(create_file_entry(path, entry.folder))
            else:
                set_read_status(Path(entry.path), is_read)

    def delete_message(self, id: str) -> None:
        with _translate_write_errors("delete the mail"):
            os.unlink(self._locate_file(id)[0].path)

    def send_message(self, message: EmailMessage, recipients: list[str]) -> None:
        self._write_message(message, self._outbox)

    def save_draft(self, message: EmailMessage) -> str:
        path = self._write_message(message, self._outbox / "drafts")
        return create_file_entry(path, _DRAFTS).load_message().id

    def list_arrivals(self, folder: str, cursor: str | None) -> tuple[Iterable[Arrival], str]:
        entries = self._filter_by_folder(self._catalog.scan_entries(), folder)
        if entries is None:
            raise create_watched_folder_error(folder)
        return self._arrivals.list_arrivals(entries, cursor)

    def is_renamed_from(self, old_path: Path, folder: str, cursor: str) -> bool:
        if old_path.exists() and not old_path.samefile(self._root):
            return False
        return self._arrivals.has_polled_messages(
            self._filter_by_folder(self._catalog.scan_entries(), folder) or [], cursor
        )

    def _find_with_index(self, index: MailboxIndex, query: Query) -> list[Mail]:
        folders, folder = index.update_index(), None
        if query.folder is not None and (folder := self._catalog.find_folder(query.folder, folders)) is None:
            raise create_unknown_folder_error()
        entries = index.select_entries(query, folder)
        for entry in entries:
            self._catalog.add_entry(entry)
        return self._read_page(entries, query)

    def _read_page(self, entries: list[Entry], query: Query) -> list[Mail]:
        """Read the sorted `entries`, which start at `query.offset` unless `query` has terms."""
        offset = min(query.offset, len(entries)) if query.terms else 0
        end = None if query.limit is None else min(offset + query.limit, len(entries))
        return list(islice(self._iter_matches(entries, query), offset, end))

    def _filter_by_folder(self, entries: list[Entry], folder: str | None) -> list[Entry] | None:
        """Return those of `entries` in `folder`, or all if it is None. Return None if it is unknown."""
        if folder is None:
            return entries
        name = self._catalog.find_folder(folder, {entry.folder for entry in entries})
        return None if name is None else [entry for entry in entries if entry.folder == name]

    def _iter_matches(self, entries: list[Entry], query: Query) -> Iterator[Mail]:
        mails = (read_message(message, self._trust) for _, message in self._catalog.iter_messages(entries))
        return filter(query.matches_mail, mails)

    def _locate_message(self, id: str) -> tuple[Entry, StoredMessage]:
        """Return the message `id` of the mailbox, or else the draft `id` that `save_draft` wrote."""
        try:
            return self._catalog.locate_message(id)
        except MailNotFound:
            for path in self._outbox.glob("drafts/*.eml"):
                if (entry := create_file_entry(path, _DRAFTS)).location == split_id(id)[0]:
                    return entry, entry.load_message()
            raise

    def _locate_file(self, id: str) -> tuple[Entry, StoredMessage]:
        entry, message = self._locate_message(id)
        if entry.span or not self._root.is_dir():
            raise MailError(
                "mail in an mbox file or a single file cannot be moved, marked or deleted",
                "use a Maildir or a directory of .eml files",
            )
        return entry, message

    def _create_target_directory(self, folder: str, source: Path) -> Path:
        """Create `folder` if it is missing, and return its directory for the file `source`."""
        root = self._root
        if folder == INBOX:
            path = next((root / name for name in os.listdir(root) if name.upper() == INBOX), root)
        elif is_maildir(root) and not is_maildir(root / folder):
            if "." in folder:
                raise MailError("the name of a Maildir folder cannot contain a dot")
            path = root / f".{folder.replace('/', '.')}"
        else:
            path = root / folder
        if path.resolve().is_relative_to(self._outbox.resolve()):
            raise MailError("mail cannot be moved into the outbox", "forward it instead")
        path.mkdir(parents=True, exist_ok=True)
        if self._is_sent_directory(path):  # after `mkdir`, because `path` can be a new Sent directory
            raise create_sent_folder_error()
        if source.parent.name not in ("cur", "new"):
            return path
        for name in ("cur", "new", "tmp"):
            (path / name).mkdir(parents=True, exist_ok=True)
        return path / source.parent.name

    def _is_sent_directory(self, path: Path) -> bool:
        """Whether a symbolic link makes `path` the directory of the Sent folder, or a Maildir part of it."""
        root, target = self._root, path.resolve()
        if target.name in ("cur", "new"):
            target = target.parent
        candidates = chain(root.glob("*"), root.glob("INBOX/*", case_sensitive=False), root.glob("[[]*/*"))
        return any(
            could_name_sent_folder(each.relative_to(root).as_posix()) and each.resolve() == target
            for each in candidates
            if "sent" in each.name.casefold()
        )

    def _write_message(self, message: EmailMessage, directory: Path) -> Path:
        # The name comes from the Message-ID, so a retried call replaces its own file.
        path = directory / f"{compute_digest(message['Message-ID'])}.eml"
        with _translate_write_errors(f"write to {self._outbox}"):
            directory.mkdir(parents=True, exist_ok=True)
            write_atomically(path, message.as_bytes(policy=message.policy.clone(linesep="\n")))
        return path


@contextmanager
def _translate_write_errors(action: str) -> Iterator[None]:
    """Each write is atomic, so one that failed on a full disk or a concurrent rename can be retried."""
    try:
        yield
    except OSError as error:
        error_type = MailUnavailable if error.errno in _TRANSIENT_ERRNOS else MailError
        raise error_type(f"cannot {action}: {error.strerror}") from None
