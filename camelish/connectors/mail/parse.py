"""Build a `Mail` record from a message's bytes."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from camelish.connectors.mail.authentication import SenderTrust
from camelish.connectors.mail.content import MessageContent
from camelish.connectors.mail.headers import Headers
from camelish.connectors.mail.mime import parse_headers, parse_message, split_headers
from camelish.connectors.mail.records import Mail, mark_composed
from camelish.connectors.mail.sent_folder import is_sent_folder

MAX_BYTES = 200 * 2**20
DRAFT_HEADER = "X-Camelish-Draft"
COMPOSED_ID_MARKER = ".camelish@"
"""Is in the Message-ID of every mail that a plan wrote."""
_DELIVERY_HEADERS = ("delivered-to", "x-delivered-to", "x-original-to", "envelope-to")


@dataclass(frozen=True, slots=True)
class StoredMessage:
    """A message as a back end holds it."""

    id: str
    folder: str
    raw: bytes
    draft: bool = False
    problem: str = ""
    is_unread: bool = False
    has_sent_flag: bool = False
    """Whether the server marks `folder` as the Sent folder, whatever its name is."""
    has_drafts_flag: bool = False
    """The same for the Drafts folder. Unlike this, `draft` is the message's own flag, and moves with it."""

    @property
    def is_stored_as_draft(self) -> bool:
        return self.draft or self.has_drafts_flag or self.folder.lower().endswith("drafts")

    @property
    def is_in_sent_folder(self) -> bool:
        return self.has_sent_flag or is_sent_folder(self.folder)

    @property
    def is_sent(self) -> bool:
        """Whether it is in the Sent folder and was not delivered there, as mail to `me+Sent@` can be."""
        return self.is_in_sent_folder and not self.has_delivery_header

    @property
    def has_delivery_header(self) -> bool:
        """Whether a receiving server has recorded the envelope recipient in it."""
        headers = Headers(parse_headers(self.raw))
        return any(name in headers for name in _DELIVERY_HEADERS)


class Envelope(NamedTuple):
    """The `Mail` fields that sort a listing and filter a search. Reading them needs only the headers."""

    sender_name: str = ""
    sender: str = ""
    subject: str = ""
    date: datetime | None = None


def read_message(stored: StoredMessage, trust: SenderTrust) -> Mail:
    """Return the record of `stored`. A message that cannot be read gets one too, with `problem` set."""
    content = MessageContent()
    try:
        message = parse_message(stored.raw) if len(stored.raw) <= MAX_BYTES else parse_headers(stored.raw)
        content.add_message(message)
    except Exception:  # the email package has no single error type for malformed input
        message = parse_headers(stored.raw)
        content.attachments.clear()
        content.problem = "its content is malformed or nested too deep"
    try:
        return _build_record(stored, Headers(message), content, trust)
    except Exception:
        return Mail(
            id=stored.id, folder=stored.folder, unread=stored.is_unread, problem="its headers are malformed"
        )


def read_envelope(stored: StoredMessage) -> Envelope:
    try:
        # Raw bytes in a header are decoded in the charset of a part, which needs the whole message.
        needs_parts = not split_headers(stored.raw)[0].isascii() and len(stored.raw) <= MAX_BYTES
        return _build_envelope(
            Headers(parse_message(stored.raw) if needs_parts else parse_headers(stored.raw))
        )
    except Exception:
        mail = read_message(stored, SenderTrust())
        return Envelope(mail.sender_name, mail.sender, mail.subject, mail.date)


def get_size_problem(size: int) -> str:
    return f"it is larger than {MAX_BYTES >> 20} MB" if size > MAX_BYTES else ""


def _build_envelope(headers: Headers) -> Envelope:
    senders = headers.get_mailboxes("from")
    return Envelope(*(senders[0] if senders else ("", "")), headers.get_text("subject"), headers.get_date())


def _build_record(
    stored: StoredMessage, headers: Headers, content: MessageContent, trust: SenderTrust
) -> Mail:
    sender_name, sender, subject, date = _build_envelope(headers)
    to, cc, reply_to = (headers.get_addresses(name) for name in ("to", "cc", "reply-to"))
    is_draft = stored.is_stored_as_draft or DRAFT_HEADER.lower() in headers
    body, hidden_text = content.body, content.hidden_text
    problem = stored.problem or get_size_problem(len(stored.raw)) or content.problem
    if not problem and not body and "from" not in headers and "subject" not in headers:
        problem = "it is empty"
    problem = problem or _find_header_problem(stored.raw, headers, is_draft)
    mail = Mail(
        id=stored.id,
        sender=sender,
        sender_name=sender_name,
        to=to,
        cc=cc,
        reply_to=[address for address in reply_to if address.lower() != sender.lower()],
        subject=subject,
        is_reply=bool(headers.get_first("in-reply-to") or headers.get_first("references")),
        date=date,
        body=body,
        hidden_text=hidden_text,
        has_hidden_text=bool(hidden_text),
        attachments=content.attachment_names,
        folder=stored.folder,
        draft=is_draft,
        unread=stored.is_unread,
        sent=stored.is_sent and not is_draft,
        verified=not problem and not content.has_enclosed_message and trust.is_verified(sender, headers),
        problem=problem,
    )
    if COMPOSED_ID_MARKER in headers.get_first("message-id"):
        mark_composed(mail)
    return mail


def _find_header_problem(raw: bytes, headers: Headers, is_draft: bool) -> str:
    """Return what is wrong with the headers. Call it after the record's fields have been read from them."""
    if not raw.endswith((b"\n", b"\r")) and not split_headers(raw)[1]:
        return "it is cut short in its headers"
    senders = headers.get_mailboxes("from")
    if len(senders) > 1:
        return "it names several senders"
    if not is_draft and not (senders and senders[0][1]):
        return "it has no usable sender address"
    for name in ("Reply-To", "To", "Cc"):
        if any("@" in text and not address for text, address in headers.get_mailboxes(name.lower())):
            return f"an address in its {name} header is not usable"
    return headers.problem
