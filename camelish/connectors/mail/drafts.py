"""Checks a stored draft, and turns it into the message to send."""

from dataclasses import replace
from email.message import EmailMessage

from camelish.capabilities.addresses import parse_identity
from camelish.capabilities.signatures import Caller
from camelish.capabilities.text import find_links
from camelish.connectors.mail.authentication import SenderTrust
from camelish.connectors.mail.headers import Headers
from camelish.connectors.mail.mime import decode_payload, parse_headers, parse_message
from camelish.connectors.mail.outgoing import copy_content, parse_recipients
from camelish.connectors.mail.parse import StoredMessage, get_size_problem, read_message
from camelish.connectors.mail.records import Mail, MailError, get_readers

_COPIED_HEADERS = ("mime-version", "content-", "in-reply-to", "references", "reply-to", "importance")


def get_draft_recipients(draft: StoredMessage) -> list[list[str]]:
    """Return the To, Cc and Bcc addresses of `draft`. Raise `MailError` if it cannot be sent."""
    if not draft.is_stored_as_draft:
        raise MailError("the mail is not a draft", 'take the id from draft_mail or list_mail("Drafts")')
    if problem := draft.problem or get_size_problem(len(draft.raw)):
        raise MailError(f"the draft cannot be sent: {problem}")
    headers = Headers(parse_headers(draft.raw))
    # `parse_recipients` raises for the text of an unusable address, so that no recipient is dropped.
    return [
        parse_recipients(
            [address or text for text, address in headers.get_mailboxes(name) if address or text]
        )
        for name in ("to", "cc", "bcc")
    ]


def find_draft_links(stored: StoredMessage, draft: Mail) -> list[str]:
    """Return the links in the text of `draft`, and in the source of its HTML parts, such as an image's."""
    parts = [part for part in parse_message(stored.raw).walk() if part.get_content_type() == "text/html"]
    # Without its zero bytes, a URL in UTF-16 or UTF-32 is ASCII too.
    sources = [decode_payload(part).replace(b"\0", b"").decode(errors="replace") for part in parts]
    return find_links("\n".join([draft.subject, draft.body, draft.hidden_text, *sources]))


def can_delete_draft(draft: Mail, recipients: list[str], own_address: str | None, caller: Caller) -> bool:
    """Whether the call that sent `draft` to `recipients` may also delete it.

    A send to the user needs no approval, so it deletes only the account's own draft, in an unsteered call.
    """
    if set(map(parse_identity, recipients)) != {parse_identity(caller.user or "")}:
        return True
    is_steered = caller.label is not None and bool(caller.label.authors or caller.label.steerers)
    return not is_steered and draft.sender.lower() in ("", (own_address or "").lower())


def check_draft_move(stored: StoredMessage, folder: str, own_address: str | None) -> None:
    """Raise `MailError` if a move to `folder` would make the recipients of an unsent draft its readers.

    A sender other than `own_address` can be an alias, so only a delivery header shows that it was sent.
    """
    if not stored.is_stored_as_draft:
        return
    moved = read_message(replace(stored, folder=folder, has_drafts_flag=False), SenderTrust())
    own_names = {"", (own_address or "").lower()}
    was_delivered = stored.has_delivery_header or "return-path" in Headers(parse_headers(stored.raw))
    if was_delivered and moved.sender.lower() not in own_names:
        return
    if not {*own_names, moved.sender.lower()}.issuperset(map(str.lower, get_readers(moved))):
        raise MailError(
            "a draft without the draft flag cannot be moved out of Drafts",
            "delete it, or move it in a mail client",
        )


def build_draft_message(draft: StoredMessage, template: EmailMessage) -> EmailMessage:
    """Return the content of `draft`, with its attachments, under the other headers of `template`."""
    message = copy_content(draft)
    for name in set(map(str.lower, message.keys())):
        if not name.startswith(_COPIED_HEADERS) or name == "content-length":
            del message[name]
    for name, value in template.raw_items():
        if not name.lower().startswith(_COPIED_HEADERS):
            message.set_raw(name, value)
    return message
