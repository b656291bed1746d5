"""The mail tools, shared by every back end. The planner reads their docstrings."""

import logging
from datetime import date
from email.message import EmailMessage
from functools import partial
from typing import Any

from pydantic import NonNegativeInt

from camelish.capabilities.addresses import parse_mail_address
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.labels import Audience, Label
from camelish.capabilities.signatures import Caller
from camelish.capabilities.tools import Tool
from camelish.connectors.mail.attachments import extract_attachments
from camelish.connectors.mail.authentication import SenderTrust
from camelish.connectors.mail.backend import Backend, Query
from camelish.connectors.mail.drafts import (
    build_draft_message,
    can_delete_draft,
    check_draft_move,
    find_draft_links,
    get_draft_recipients,
)
from camelish.connectors.mail.headers import Headers
from camelish.connectors.mail.identity import compute_digest, strip_status_headers
from camelish.connectors.mail.mime import parse_headers
from camelish.connectors.mail.outgoing import (
    Addresses,
    add_subject_prefix,
    build_reply_audience,
    compose_message,
    enclose_message,
    get_copied_recipients,
    get_reply_recipients,
    parse_recipients,
    set_thread_headers,
)
from camelish.connectors.mail.parse import DRAFT_HEADER, StoredMessage, read_message
from camelish.connectors.mail.records import (
    Attachment,
    Mail,
    MailError,
    MailNotFound,
    MailThread,
    get_attachment_label,
    get_mail_label,
    get_thread_label,
    get_trusted_fields,
)
from camelish.connectors.mail.threads import load_thread

logger = logging.getLogger("camelish.connectors.mail")

_PLACEHOLDER_SENDER = "unknown@camelish.invalid"
_STATE_READERS = ("list_mail", "search_mail", "read_mail", "read_mail_thread", "read_attachments")
_STATE_WRITERS = ("mark_mail_read", "move_mail", "delete_mail")


class MailTools:
    def __init__(self, backend: Backend, address: str | None, trust: SenderTrust) -> None:
        self._backend = backend
        self._address = address
        self._trust = trust

    def build_tools(self) -> list[Tool]:
        mail_record: dict[str, Any] = {
            "effect": "read",
            "label": get_mail_label,
            "trusted": partial(get_trusted_fields, own_address=self._address),
        }
        by_id: dict[str, Any] = {"raises": [MailError], "refers_to": self._compute_content_digest}
        list_tool = Tool(self.list_mail, **mail_record)
        list_tool.doc += f" {self._backend.scope}"
        tools: list[Tool[..., Any]] = [
            list_tool,
            Tool(self.search_mail, **mail_record),
            Tool(self.read_mail, **mail_record, raises=[MailNotFound]),
            Tool(self.read_mail_thread, effect="read", label=get_thread_label, raises=[MailNotFound]),
            Tool(self.read_attachments, effect="read", label=get_attachment_label, raises=[MailNotFound]),
            Tool(self.list_mail_folders, effect="read"),
            Tool(self.send_mail, effect="send", to=("to", "cc", "bcc"), raises=[MailError]),
            Tool(self.reply, effect="send", to=self._get_reply_audience, carries=self._get_label, **by_id),
            Tool(self.reply_all, effect="send", to=self._get_full_audience, carries=self._get_label, **by_id),
            Tool(self.forward, effect="send", to="to", carries=self._get_label, **by_id),
            Tool(self.draft_mail, effect="write", to=("to", "cc"), trusted=True),
            Tool(
                self.send_draft,
                effect="send",
                to=self._get_draft_audience,
                carries=self._get_draft_label,
                **by_id,
            ),
            Tool(self.mark_mail_read, effect="write", to="id", raises=[MailNotFound]),
            Tool(self.move_mail, effect="write", to=("id", "folder"), trusted=True, raises=[MailNotFound]),
            Tool(self.delete_mail, effect="irreversible", to="id", **by_id),
        ]
        for tool in tools:
            if tool.name in (*_STATE_READERS, *_STATE_WRITERS):
                tool.state_name = "mail"
            if tool.name in _STATE_WRITERS:
                tool.get_target_label = self._get_state_label
                tool.stored_arguments = ("folder",) if tool.name == "move_mail" else ()
        return tools

    def list_mail(
        self, folder: str | None = None, limit: NonNegativeInt | None = None, offset: NonNegativeInt = 0
    ) -> list[Mail]:
        """The user's mail, newest first."""
        page_size = self._backend.page_size if limit is None else limit
        return self._backend.find_mail(Query(folder=folder, limit=page_size, offset=offset))

    def search_mail(
        self,
        query: str = "",
        sender: str = "",
        subject: str = "",
        since: date | None = None,
        before: date | None = None,
        folder: str | None = None,
        limit: NonNegativeInt | None = None,
        offset: NonNegativeInt = 0,
        unread: bool = False,
    ) -> list[Mail]:
        """As list_mail, but only mail that has every word of `query` and matches the rest. No operators."""
        return self._backend.find_mail(
            Query(query, sender, subject, since, before, folder, limit, offset, unread)
        )

    def read_mail(self, id: str) -> Mail:
        """One mail."""
        return read_message(self._backend.load_message(id), self._trust)

    def read_mail_thread(self, id: str) -> MailThread:
        """The earlier mails, oldest first, that a mail replies to and that its sender has seen."""
        return load_thread(self._backend, id, self._trust)

    def read_attachments(self, id: str) -> list[Attachment]:
        """A mail's attachments, with their text."""
        stored = self._backend.load_message(id)
        return extract_attachments(read_message(stored, self._trust), stored.raw)

    def list_mail_folders(self) -> list[str]:
        """The names of the mail folders."""
        return self._backend.list_folders()

    def send_mail(
        self,
        to: str | list[str],
        subject: str,
        body: str,
        cc: Addresses = None,
        bcc: Addresses = None,
        *,
        caller: Caller = Caller(),  # noqa: B008
    ) -> None:
        """Send a new mail, in plain text, to bare addresses."""
        address_lists = parse_recipients(to), parse_recipients(cc), parse_recipients(bcc)
        message = self._compose_message(caller, subject, body, *address_lists)
        self._send_message(message, [address for addresses in address_lists for address in addresses])

    def reply(self, id: str, body: str, *, caller: Caller = Caller()) -> None:  # noqa: B008
        """Answer a mail's sender, in its thread. Skip a mail whose `sender` is empty."""
        self._send_reply(caller, self._backend.load_message(id), body, [])

    def reply_all(self, id: str, body: str, *, caller: Caller = Caller()) -> None:  # noqa: B008
        """As reply, but also to the mail's other recipients."""
        stored = self._backend.load_message(id)
        self._send_reply(caller, stored, body, get_copied_recipients(stored, self._get_address(caller)))

    def forward(
        self,
        id: str,
        to: str | list[str],
        note: str = "",
        *,
        caller: Caller = Caller(),  # noqa: B008
    ) -> None:
        """Send a mail on, with its attachments."""
        stored, addresses = self._backend.load_message(id), parse_recipients(to)
        subject = add_subject_prefix("Fwd:", read_message(stored, self._trust).subject)
        message = self._compose_message(caller, subject, note, addresses)
        enclose_message(message, stored)
        self._send_message(message, addresses)

    def draft_mail(
        self,
        to: str | list[str],
        subject: str,
        body: str,
        cc: Addresses = None,
        in_reply_to: str | None = None,
        *,
        caller: Caller = Caller(),  # noqa: B008
    ) -> str:
        """Save a draft for the user to send, and return its id. `in_reply_to` is a mail's id."""
        address_lists = parse_recipients(to), parse_recipients(cc)
        message = self._compose_message(caller, subject, body, *address_lists)
        message[DRAFT_HEADER] = "yes"
        if in_reply_to:
            set_thread_headers(message, self._backend.load_message(in_reply_to))
        return self._backend.save_draft(message)

    def send_draft(self, id: str, *, caller: Caller = Caller()) -> None:  # noqa: B008
        """Send an existing draft as it is, and delete it from Drafts."""
        stored = self._backend.load_message(id)
        address_lists, draft = get_draft_recipients(stored), read_message(stored, self._trust)
        template = self._compose_message(caller, draft.subject, "", *address_lists)
        recipients = [address for addresses in address_lists for address in addresses]
        self._send_message(build_draft_message(stored, template), recipients)
        if not can_delete_draft(draft, recipients, self._get_address(caller), caller):
            return
        try:
            self._backend.delete_message(id)
        except CamelishError as error:  # raising would cause the mail to be sent again
            logger.warning("a draft was sent, but it was not deleted: %s", error.message)

    def mark_mail_read(self, id: str, read: bool = True) -> None:
        """Mark a mail as read or unread. No other tool changes that."""
        self._backend.set_read_state(id, read)

    def move_mail(self, id: str, folder: str, *, caller: Caller = Caller()) -> str:  # noqa: B008
        """Move a mail to a folder, such as Archive or Trash, made if need be. Returns its new id."""
        check_draft_move(self._backend.load_headers(id), folder, self._get_address(caller))
        return self._backend.move_message(id, folder)

    def delete_mail(self, id: str) -> None:
        """Delete a mail for good."""
        self._backend.delete_message(id)

    def _send_reply(self, caller: Caller, original: StoredMessage, body: str, cc: list[str]) -> None:
        to = get_reply_recipients(original, self._address)
        if not (to or cc):
            raise MailError("the mail has no valid address to reply to")
        subject = add_subject_prefix("Re:", read_message(original, self._trust).subject)
        message = self._compose_message(caller, subject, body, to, cc)
        set_thread_headers(message, original)
        self._send_message(message, [*to, *cc], "auto-replied")

    def _send_message(
        self, message: EmailMessage, addresses: list[str], auto_submitted: str = "auto-generated"
    ) -> None:
        if not addresses:
            raise MailError("the mail has no recipient")
        message["Auto-Submitted"] = auto_submitted  # RFC 3834: auto-responders must not answer it
        self._backend.send_message(message, list(dict.fromkeys(addresses)))

    def _compose_message(
        self, caller: Caller, subject: str, body: str, *address_lists: list[str]
    ) -> EmailMessage:
        sender = self._get_address(caller)
        message = compose_message(
            sender or _PLACEHOLDER_SENDER, caller.idempotency_key, subject, body, *address_lists
        )
        if not sender:  # only an outbox file can lack one, and the mail client that opens it fills it in
            del message["From"]
        return message

    def _get_address(self, caller: Caller) -> str | None:
        return self._address or parse_mail_address(caller.user or "")

    def _get_reply_audience(self, id: str, caller: Caller = Caller()) -> Audience:  # noqa: B008
        stored = self._backend.load_message(id)
        recipients = get_reply_recipients(stored, self._address)
        return build_reply_audience(stored, self._get_address(caller), recipients)

    def _get_full_audience(self, id: str, caller: Caller = Caller()) -> Audience:  # noqa: B008
        stored, address = self._backend.load_message(id), self._get_address(caller)
        recipients = [*get_reply_recipients(stored, self._address), *get_copied_recipients(stored, address)]
        return build_reply_audience(stored, address, recipients)

    def _get_draft_audience(self, id: str) -> Audience:
        stored = self._backend.load_message(id)
        draft = read_message(stored, self._trust)
        recipients = [address for addresses in get_draft_recipients(stored) for address in addresses]
        return Audience(recipients, links=find_draft_links(stored, draft))

    def _get_draft_label(self, id: str) -> Label:
        """A plan can write a draft or move a mail to Drafts, so any text could have selected its content."""
        return Label(authors="(draft)", steerers="(draft)")

    def _get_label(self, id: str) -> Label:
        return get_mail_label(self.read_mail(id))

    def _get_state_label(self, id: str) -> Label:
        """Return the weakest label with which a read could return the folder or the read state of `id`."""
        try:
            stored = self._backend.load_headers(id)
        except MailNotFound:
            return Label(steerers="(missing)")  # covers any call, which then raises this error itself
        mail = read_message(stored, self._trust)
        # The missing content can only revoke `verified`, which would add an author.
        mail.verified = self._trust.is_verified(mail.sender, Headers(parse_headers(stored.raw)))
        if mail.sender.lower() not in ("", (self._address or "").lower()):
            mail.draft = False  # a received mail regains its readers when it is moved out of Drafts
        return get_mail_label(mail)

    def _compute_content_digest(self, id: str) -> str:
        return compute_digest(strip_status_headers(self._backend.load_message(id).raw))
