"""Message ids, and the SEARCH and FETCH commands on a selected folder."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date
from itertools import batched
from typing import Any, Self

from camelish.connectors.mail.identity import MessageIdentity
from camelish.connectors.mail.imap.folders import Folder
from camelish.connectors.mail.imap.pool import Connection
from camelish.connectors.mail.parse import MAX_BYTES, StoredMessage

PREFIX_BYTES = 2**15
"""How much of each message the first FETCH asks for. It contains most messages entirely."""
MAX_UIDS_PER_RESPONSE = 80_000
"""imaplib refuses a response line above 1 MB, and a search returns all its UIDs in one line."""

_FINGERPRINT_BODY_BYTES = 2**13
_BATCH_SIZE = 200
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_ID = re.compile(r"([0-9a-f]{8})-([0-9]{1,10})-([1-9][0-9]{0,9})(?:-([0-9]{1,5})-([0-9a-f]{10,18}))?")


@dataclass(frozen=True, slots=True)
class MessageId:
    """Where a message was when it was listed, and how to find it once it has moved or been renumbered.

    An id stored in format 1 has only the location.
    """

    folder_digest: str
    uid_validity: int
    uid: int
    arrival_day: int = 0
    """The server's INTERNALDATE in days since 1970. A move preserves it."""
    fingerprint: str = ""

    @classmethod
    def parse_text(cls, text: str) -> Self | None:
        match = _ID.fullmatch(text)
        if not match or int(match[3]) >= 2**32:
            return None
        return cls(match[1], int(match[2]), int(match[3]), int(match[4] or 0), match[5] or "")

    @property
    def location(self) -> str:
        return f"{self.folder_digest}-{self.uid_validity}-{self.uid}"

    @property
    def arrival_date(self) -> date:
        return date.fromordinal(_EPOCH_ORDINAL + self.arrival_day)

    def __str__(self) -> str:
        return f"{self.location}-{self.arrival_day}-{self.fingerprint}"


@dataclass(frozen=True, slots=True)
class FetchedMessage:
    id: MessageId
    folder: Folder
    flags: frozenset[bytes]
    raw: bytes
    is_complete: bool

    def to_stored_message(self) -> StoredMessage:
        return StoredMessage(
            str(self.id),
            self.folder.name,
            self.raw,
            rb"\draft" in self.flags,
            is_unread=rb"\seen" not in self.flags,
            has_sent_flag=rb"\sent" in self.folder.flags,
            has_drafts_flag=rb"\drafts" in self.folder.flags,
        )


class OpenFolder:
    """Selects `folder` on `connection`. It is valid until that connection selects another folder."""

    def __init__(
        self, connection: Connection, folder: Folder, *, writable: bool = False, refresh: bool = False
    ) -> None:
        self.client = connection.client
        self.folder = folder
        self.selection = connection.select_folder(folder.server_name, writable=writable, refresh=refresh)

    @property
    def is_large(self) -> bool:
        return self.selection.message_count > MAX_UIDS_PER_RESPONSE

    def get_last_uid(self) -> int:
        uids: list[int] = self.client.search(["UID", "*"]) if self.selection.message_count else []
        return max(uids, default=0)

    def search_uids(self, criteria: Sequence[Any] = (), charset: str | None = None) -> list[int]:
        """Return, in ascending order, the UIDs that match `criteria` and are not flagged as deleted."""
        if not self.is_large:
            return sorted(self.client.search(["UNDELETED", *criteria], charset))
        uids = []
        for first in range(1, self.get_last_uid() + 1, MAX_UIDS_PER_RESPONSE):
            uid_range = f"{first}:{min(first + MAX_UIDS_PER_RESPONSE, 2**32) - 1}"
            uids += self.client.search(["UNDELETED", "UID", uid_range, *criteria], charset)
        return sorted(uids)

    def fetch_prefixes(self, uids: Sequence[int]) -> Iterator[FetchedMessage]:
        """Yield the first `PREFIX_BYTES` of each of `uids` that still exists, in the order of `uids`."""
        for message in self._fetch_section(uids, f"BODY.PEEK[]<0.{PREFIX_BYTES}>"):
            fingerprint = MessageIdentity(message.raw).compute_fingerprint(_FINGERPRINT_BODY_BYTES)
            message_id = replace(message.id, fingerprint=fingerprint)
            yield replace(message, id=message_id, is_complete=len(message.raw) != PREFIX_BYTES)

    def fetch_headers(self, uids: Sequence[int]) -> Iterator[FetchedMessage]:
        """Yield the headers of each of `uids` that still exists. The fingerprints omit the body."""
        for message in self._fetch_section(uids, "BODY.PEEK[HEADER]"):
            fingerprint = MessageIdentity(message.raw[:PREFIX_BYTES]).header_fingerprint
            yield replace(message, id=replace(message.id, fingerprint=fingerprint))

    def fetch_remainder(self, message: FetchedMessage) -> FetchedMessage | None:
        """Return `message` with its whole content, or None if it has been expunged."""
        if message.is_complete:
            return message
        for whole in self._fetch_section([message.id.uid], f"BODY.PEEK[]<0.{MAX_BYTES + 1}>"):
            return replace(message, raw=whole.raw, is_complete=True)
        return None

    def fetch_messages(self, uids: Sequence[int]) -> Iterator[FetchedMessage]:
        return filter(None, map(self.fetch_remainder, self.fetch_prefixes(uids)))

    def _fetch_section(self, uids: Sequence[int], section: str) -> Iterator[FetchedMessage]:
        for batch in batched(uids, _BATCH_SIZE, strict=False):
            responses = self.client.fetch(list(batch), [section, "FLAGS", "INTERNALDATE"])
            for uid in batch:
                response = responses.get(uid, {})
                raw = next((value for key, value in response.items() if key.startswith(b"BODY[")), None)
                if raw is None:  # another client has expunged it
                    continue
                arrival = response.get(b"INTERNALDATE")
                day = arrival.astimezone(UTC).toordinal() - _EPOCH_ORDINAL if arrival else 0
                message_id = MessageId(
                    self.folder.digest, self.selection.uid_validity, uid, min(max(day, 0), 99_999)
                )
                flags = frozenset(map(bytes.lower, response.get(b"FLAGS", ())))
                yield FetchedMessage(message_id, self.folder, flags, raw, is_complete=False)
