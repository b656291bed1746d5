"""Finds the earlier mails of a thread, by the Message-IDs that a reply refers to."""

from camelish.connectors.mail.authentication import SenderTrust
from camelish.connectors.mail.backend import Backend
from camelish.connectors.mail.outgoing import get_message_id, list_references
from camelish.connectors.mail.parse import read_message
from camelish.connectors.mail.records import Mail, MailThread, get_readers

MAX_REFERENCES = 50


def load_thread(backend: Backend, id: str, trust: SenderTrust) -> MailThread:
    """Return the mails that the mail `id` refers to and that its sender sent or received.

    The sender writes the References header, so without that filter it could name anyone's mail.
    """
    stored = backend.load_message(id)
    sender = read_message(stored, trust).sender
    references = list_references(stored)[-MAX_REFERENCES:]
    mails: dict[str, Mail] = {}
    for message in backend.find_by_message_id(references, stored.folder) if references else ():
        mail = read_message(message, trust)
        if message.id != stored.id and sender.lower() in map(str.lower, get_readers(mail)):
            mails.setdefault(get_message_id(message), mail)
    return MailThread(sender=sender, earlier=[mails[key] for key in references if key in mails])
