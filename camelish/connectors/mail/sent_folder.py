"""Recognizes the Sent folder by name. Its recipients are trusted, so no tool may move mail into it."""

import re

from camelish.connectors.mail.records import MailError

_SENT_FOLDER = re.compile(r"(?:INBOX/|\[[\w ]+\]/)?Sent(?: Items| Mail| Messages)?", re.IGNORECASE)


def is_sent_folder(name: str) -> bool:
    return _SENT_FOLDER.fullmatch(name) is not None


def could_name_sent_folder(name: str) -> bool:
    """Whether a server or a file system could resolve `name` to the Sent folder, or to a directory in it.

    A dot can separate levels, `cur` and `new` belong to a Maildir, and Windows ignores trailing spaces.
    """
    levels = [level.strip() for level in re.split(r"[/.]", name)]
    levels = [level for level in levels if level.lower() not in ("", "cur", "new")]
    return is_sent_folder("/".join(levels))


def create_sent_folder_error() -> MailError:
    return MailError(
        "mail cannot be moved into the Sent folder", "move it to another folder, such as Archive"
    )
