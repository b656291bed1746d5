"""Extract the text of a mail's attachments."""

from email.message import Message

from camelish.connectors.formats.files import detect_format
from camelish.connectors.formats.result import ExtractedText
from camelish.connectors.mail.content import MessageContent, extract_part_text, format_summary
from camelish.connectors.mail.headers import Headers
from camelish.connectors.mail.mime import (
    MESSAGE_TYPES,
    decode_payload,
    get_enclosed_message,
    get_part_problem,
    parse_message,
)
from camelish.connectors.mail.records import Attachment, Mail, copy_steerers, get_readers

MAX_MAIL_DEPTH = 10
"""How many levels of mail attached to mail are read."""


def extract_attachments(mail: Mail, raw: bytes) -> list[Attachment]:
    """Return a record for each of `mail.attachments`, in order, then for the attachments of attached mail."""
    if not mail.attachments:
        return []
    content = MessageContent()
    content.add_message(parse_message(raw))
    records = []
    pending = [("", content, 0)]
    for prefix, content, depth in pending:  # grows while it is iterated, so the order is breadth-first
        for name, (_, part) in zip(content.attachment_names, content.attachments, strict=True):
            size, extracted, enclosed = _extract_attachment(part, name, depth)
            if enclosed is not None:
                pending.append((f"{prefix}{name}/", enclosed, depth + 1))
            record = Attachment(
                filename=prefix + name,
                sender=mail.sender,
                readers=get_readers(mail),
                content_type=part.get_content_type(),
                size=size,
                text=extracted.text,
                hidden_text=extracted.hidden_text,
                problem=get_part_problem(part) or extracted.problem,
            )
            copy_steerers(mail, record)
            records.append(record)
    return records


def _extract_attachment(
    part: Message, name: str, depth: int
) -> tuple[int, ExtractedText, MessageContent | None]:
    """Return the size of `part`, its text and, if it is a mail, its content."""
    data, media_type = b"", part.get_content_type()
    try:
        data = decode_payload(part)
        if media_type not in MESSAGE_TYPES and not name.lower().endswith(".eml"):
            return len(data), extract_part_text(part, detect_format(data, name, media_type), data), None
        if depth >= MAX_MAIL_DEPTH:
            return (
                len(data),
                ExtractedText(problem=f"it is attached more than {MAX_MAIL_DEPTH} mails deep"),
                None,
            )
        message = get_enclosed_message(part)
        headers = Headers(message)
        content = MessageContent([format_summary(headers)])
        content.add_message(message)
    except Exception:  # the email package has no single error type for malformed input
        return len(data), ExtractedText(problem="it is damaged"), None
    return (
        len(data),
        ExtractedText(content.body, content.hidden_text, content.problem or headers.problem),
        content,
    )
