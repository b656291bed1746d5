"""Mail: one set of tools, over local files or over IMAP and SMTP."""

from camelish.connectors.mail.records import Attachment, Mail, MailError, MailNotFound, MailThread
from camelish.connectors.mail.settings import ImapSettings, MailboxSettings

__all__ = ["Attachment", "ImapSettings", "Mail", "MailError", "MailNotFound", "MailThread", "MailboxSettings"]
