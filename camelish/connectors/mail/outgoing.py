"""Build the messages that the tools send. No argument text can become a header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from email.header import Header
from email.message import EmailMessage
from email.parser import BytesParser
from email.policy import SMTP
from email.utils import format_datetime
from uuid import uuid4

from camelish.capabilities.addresses import parse_mail_address
from camelish.capabilities.labels import Audience
from camelish.connectors.mail.headers import Headers, is_address, to_single_line
from camelish.connectors.mail.identity import compute_digest, strip_status_headers
from camelish.connectors.mail.mime import parse_headers
from camelish.connectors.mail.parse import COMPOSED_ID_MARKER, StoredMessage, get_size_problem
from camelish.connectors.mail.records import MailError

Addresses = str | list[str] | None

# Seven bits pass through any server. Headers that are set raw are already folded.
_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")
# Re-encoding a stored message's 8-bit parts would need their charsets to be right. Without `utf8`,
# the email package rewrites each header that is not ASCII, and fails on some.
_VERBATIM_POLICY = _POLICY.clone(cte_type="8bit", utf8=True)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")


def parse_recipients(addresses: Addresses) -> list[str]:
    """Return exactly the addresses that the gate checked. Raise `MailError` for any ambiguous one."""
    listed = [addresses] if isinstance(addresses, str) and addresses else addresses or []
    plain = [text if is_address(text) else parse_mail_address(text.strip(" ")) or "" for text in listed]
    if not all(map(is_address, plain)):
        raise MailError(
            "a recipient is not a plain address", "write name@host.example, and give several as a list"
        )
    return plain


def compose_message(
    sender: str,
    key: str,
    subject: str,
    body: str,
    to: Sequence[str],
    cc: Sequence[str] = (),
    bcc: Sequence[str] = (),
) -> EmailMessage:
    message = EmailMessage(_POLICY)
    message["From"] = sender
    for name, addresses in (("To", to), ("Cc", cc), ("Bcc", bcc)):
        if addresses:
            message.set_raw(name, ",\n ".join(addresses))
    subject = to_single_line(subject).encode(errors="replace").decode()
    # Text that looks like an encoded word is itself encoded, so that no reader decodes it.
    plain = subject.isascii() and subject.isprintable() and "=?" not in subject and len(subject) < 900
    message.set_raw("Subject", subject if plain else Header(subject, "utf-8", header_name="Subject").encode())
    message["Date"] = format_datetime(datetime.now(UTC))
    digest, domain = compute_digest(key or uuid4().hex), sender.rpartition("@")[2]
    message.set_raw("Message-ID", f"<{digest}{COMPOSED_ID_MARKER}{domain}>")
    message.set_content(body.encode(errors="replace").decode())
    return message


def add_subject_prefix(prefix: str, subject: str) -> str:
    return subject if subject.lower().startswith(prefix.lower()) else f"{prefix} {subject}"


def get_reply_recipients(original: StoredMessage, own_address: str | None) -> list[str]:
    """Return every Reply-To address of `original`, or else its sender, excluding `own_address`.

    A reply to a mail in the Sent folder goes to that mail's recipients. The From line alone does not
    show that the account sent a mail, since anyone can forge it.
    """
    headers = Headers(parse_headers(original.raw))
    if original.is_in_sent_folder:
        return _exclude_addresses(headers.get_addresses("to"), [own_address])
    return _exclude_addresses(headers.get_addresses("reply-to") or _list_senders(headers), [own_address])


def get_copied_recipients(original: StoredMessage, own_address: str | None) -> list[str]:
    """Return the To and Cc addresses of `original` that a reply to all adds to a reply."""
    headers = Headers(parse_headers(original.raw))
    addresses = [*headers.get_addresses("to"), *headers.get_addresses("cc")]
    return _exclude_addresses(addresses, [own_address, *get_reply_recipients(original, own_address)])


def build_reply_audience(original: StoredMessage, own_address: str | None, recipients: list[str]) -> Audience:
    """Count all of `recipients` but the sender of `original` as added, unless the account sent it."""
    senders = _list_senders(Headers(parse_headers(original.raw)))
    if original.is_sent and not _exclude_addresses(senders, [own_address]):
        return Audience(recipients)
    return Audience(recipients, added=_exclude_addresses(recipients, senders))


def _list_senders(headers: Headers) -> list[str]:
    return [address for _, address in headers.get_mailboxes("from")[:1] if address]


def _exclude_addresses(addresses: list[str], excluded: Sequence[str | None]) -> list[str]:
    """Return `addresses` without duplicates and without `excluded`, in any letter case."""
    seen, remaining = {address.lower() for address in excluded if address}, []
    for address in addresses:
        if address.lower() not in seen:
            seen.add(address.lower())
            remaining.append(address)
    return remaining


def set_thread_headers(message: EmailMessage, original: StoredMessage) -> None:
    """Set the headers that make `message` a reply to `original`."""
    headers = Headers(parse_headers(original.raw))
    parent = _parse_message_ids(headers.get_first("message-id"))[:1]
    ancestors = _parse_message_ids(headers.get_first("references") or headers.get_first("in-reply-to"))
    if parent:
        message.set_raw("In-Reply-To", parent[0])
    if references := ancestors[:1] + ancestors[1:][-18:] + parent:
        message.set_raw("References", "\n ".join(references))


def get_message_id(message: StoredMessage) -> str:
    """Return the Message-ID of `message` in angle brackets, or "" if it has none."""
    header = Headers(parse_headers(message.raw)).get_first("message-id")
    return next(iter(_parse_message_ids(header)), "")


def list_references(message: StoredMessage) -> list[str]:
    """Return the Message-IDs of the mails that `message` replies to, oldest first."""
    headers = Headers(parse_headers(message.raw))
    ids = [id for name in ("references", "in-reply-to") for id in _parse_message_ids(headers.get_first(name))]
    return list(dict.fromkeys(ids))


def _parse_message_ids(value: str) -> list[str]:
    """Return the ids in `value`. Some clients omit the angle brackets, or fold a line inside them."""
    if "<" in value:
        return _MESSAGE_ID.findall("".join(value.split()))
    return [f"<{word}>" for word in re.split(r"[\s,]+", value) if _MESSAGE_ID.fullmatch(f"<{word}>")]


class _OpaqueMessage(EmailMessage):
    """Serialized byte for byte, ignoring its MIME headers, so that a malformed mail can be forwarded."""

    def get_content_type(self) -> str:
        return "text/plain"


def copy_content(original: StoredMessage) -> EmailMessage:
    """Return a message that has the headers of `original`, and its body byte for byte."""
    message = BytesParser(_OpaqueMessage).parsebytes(original.raw, headersonly=True)
    message.policy = _VERBATIM_POLICY
    return message


def enclose_message(message: EmailMessage, original: StoredMessage) -> None:
    """Attach `original` to `message`, with its attachments and without its Bcc and status headers."""
    if problem := original.problem or get_size_problem(len(original.raw)):
        raise MailError(f"the mail cannot be forwarded: {problem}")
    enclosed = copy_content(replace(original, raw=strip_status_headers(original.raw)))
    del enclosed["Bcc"]
    message.make_mixed()
    part = EmailMessage(_POLICY)
    part["Content-Type"] = "message/rfc822"
    part["Content-Disposition"] = "inline"
    part["Content-Transfer-Encoding"] = "7bit" if original.raw.isascii() else "8bit"
    part.set_payload([enclosed])
    message.attach(part)
    message.policy = _VERBATIM_POLICY
