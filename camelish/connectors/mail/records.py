"""The records and errors of the mail tools, and the labels of those records."""

from datetime import datetime
from operator import not_

from pydantic import BaseModel, Field

from camelish.capabilities.errors import CamelishError, RetryableError
from camelish.capabilities.labels import Label
from camelish.capabilities.trust_notes import add_trust_note


class MailError(CamelishError):
    """The mailbox or the mail server could not do what was asked."""


class MailNotFound(MailError):
    """There is no such mail, attachment or folder."""


class MailUnavailable(MailError, RetryableError):
    """The server cannot be used just now, and nothing was sent or changed."""


class Mail(BaseModel):
    id: str
    sender: str = Field(default="", description="bare address; empty if there is no valid one")
    sender_name: str = ""
    to: list[str] = Field(default_factory=list)
    cc: list[str] = Field(default_factory=list)
    reply_to: list[str] = Field(default_factory=list, description="empty unless it differs from sender")
    subject: str = ""
    is_reply: bool = Field(default=False, exclude_if=not_, repr=False)
    date: datetime | None = Field(default=None, description="with time zone")
    body: str = Field(default="", description="the text that a person sees")
    hidden_text: str = Field(default="", description="text that a person does not see")
    has_hidden_text: bool = False
    attachments: list[str] = Field(default_factory=list, description="file names")
    folder: str = "INBOX"
    draft: bool = False
    # Omitted when false, so that the model prompt for a mail in an older journal matches its stored reply.
    unread: bool = Field(default=False, exclude_if=not_, repr=False)
    sent: bool = Field(default=False, exclude_if=not_, repr=False, description="in the user's Sent folder")
    verified: bool = Field(default=False, description="from a trusted sender, as the user's server confirms")
    problem: str = Field(default="", description="why it could not be read in full, if so")
    _is_composed: bool = False


class MailThread(BaseModel):
    sender: str
    earlier: list[Mail]


class Attachment(BaseModel):
    filename: str
    sender: str
    readers: list[str]
    content_type: str
    size: int
    text: str
    hidden_text: str = ""
    problem: str = Field(default="", description="why some or all of the text is missing, if so")
    _steerers: frozenset[str] = frozenset()


def mark_composed(mail: Mail) -> None:
    """Record that a plan wrote `mail`."""
    mail._is_composed = True


def copy_steerers(mail: Mail, attachment: Attachment) -> None:
    attachment._steerers = get_mail_label(mail).steerers


def get_readers(mail: Mail) -> list[str]:
    """Return the addresses that have already received `mail`. A draft has none."""
    if mail.draft:
        return []
    # A Reply-To address must not become a reader by also appearing under Cc.
    reply_addresses = {address.lower() for address in mail.reply_to}
    copied = [address for address in (*mail.to, *mail.cc) if address.lower() not in reply_addresses]
    return [mail.sender, *copied] if mail.sender else copied


def get_mail_label(mail: Mail) -> Label:
    """Untrusted text could have selected the private data in a draft, or in a mail that a plan wrote."""
    steerers = "(an earlier plan)" if mail.draft or mail._is_composed else ()
    return Label(() if mail.verified else _get_author(mail.sender), get_readers(mail), steerers)


def get_thread_label(thread: MailThread) -> Label:
    senders = [thread.sender, *(mail.sender for mail in thread.earlier)]
    # Anyone can forge the mail whose References header selected the earlier ones.
    steerers = [_get_author(thread.sender)] if thread.earlier else []
    return Label(set(map(_get_author, senders)), [thread.sender] if thread.sender else [], steerers)


TRUSTED_FIELDS = ("id", "sender", "date", "has_hidden_text", "unread")


@add_trust_note(f"{', '.join(TRUSTED_FIELDS)}; to and cc if sent; all if verified")
def get_trusted_fields(mail: Mail, own_address: str | None = None) -> bool | tuple[str, ...]:
    """Trust the recipients only of a mail that is in the Sent folder and is from `own_address`."""
    is_own_mail = mail.sent and own_address is not None and mail.sender.lower() == own_address.lower()
    recipient_fields = ("to", "cc") if is_own_mail else ()
    return mail.verified or (*TRUSTED_FIELDS, *recipient_fields)


def get_attachment_label(attachment: Attachment) -> Label:
    return Label(_get_author(attachment.sender), attachment.readers, attachment._steerers)


def _get_author(sender: str) -> str:
    return sender or "(unknown sender)"
