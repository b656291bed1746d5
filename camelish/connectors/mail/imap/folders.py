"""Resolves the folder names that a plan uses to the folders of an IMAP server."""

from dataclasses import dataclass

from imapclient import IMAPClient

from camelish.connectors.mail.backend import INBOX, create_unknown_folder_error, validate_folder_name
from camelish.connectors.mail.identity import compute_digest
from camelish.connectors.mail.sent_folder import could_name_sent_folder, create_sent_folder_error

GMAIL_CAPABILITY = "X-GM-EXT-1"

# Each special-use flag of RFC 6154, with the names that servers without the flags give that folder.
_SPECIAL_USES = {
    rb"\trash": ("trash", "deleted items", "deleted messages"),
    rb"\junk": ("junk", "spam", "junk email", "junk e-mail"),
    rb"\sent": ("sent", "sent items", "sent messages"),
    rb"\drafts": ("drafts",),
    rb"\archive": ("archive",),
}
_UNSELECTABLE_FLAGS = frozenset({rb"\noselect", rb"\nonexistent"})


@dataclass(frozen=True, slots=True)
class Folder:
    name: str
    """The name that plans see, with `/` between levels."""
    server_name: str
    flags: frozenset[bytes] = frozenset()

    @property
    def digest(self) -> str:
        return compute_digest(self.server_name)[:8]


INBOX_FOLDER = Folder(INBOX, INBOX)


def list_folders(client: IMAPClient) -> list[Folder]:
    """Return the selectable folders, the inbox first."""
    folders = [
        Folder(name.replace((delimiter or b"/").decode(), "/"), name, frozenset(map(bytes.lower, flags)))
        for flags, delimiter, name in client.list_folders()
        if name.upper() != INBOX
    ]
    selectable = [folder for folder in folders if not folder.flags & _UNSELECTABLE_FLAGS]
    return [INBOX_FOLDER, *sorted(selectable, key=lambda folder: folder.name)]


def find_folder(client: IMAPClient, name: str) -> Folder | None:
    """Return the folder that `name` means, in any letter case.

    Trash, Junk, Sent, Drafts and Archive mean the folder with that special use, whatever its name is.
    """
    if name.upper() == INBOX:
        return INBOX_FOLDER
    folders, flag = list_folders(client), b"\\" + name.lower().encode(errors="replace")
    by_flag = {folder_flag: folder for folder in reversed(folders) for folder_flag in folder.flags}
    if flag in _SPECIAL_USES and flag in by_flag:
        return by_flag[flag]
    if exact_match := next((folder for folder in folders if folder.name == name), None):
        return exact_match
    by_name = {folder.name.casefold(): folder for folder in folders}
    for candidate in _SPECIAL_USES.get(flag, (name.casefold(),)):
        if folder := by_name.get(candidate) or by_name.get(f"inbox/{candidate}"):
            return folder
    if flag == rb"\archive" and client.has_capability(GMAIL_CAPABILITY):
        return by_flag.get(rb"\all")  # Gmail archives a message by leaving it only in All Mail
    return by_flag.get(rb"\junk") if flag == rb"\spam" else None


def find_or_create_folder(client: IMAPClient, name: str) -> Folder:
    if folder := find_folder(client, name):
        return folder
    validate_folder_name(name)
    personal = client.namespace().personal if client.has_capability("NAMESPACE") else None
    prefix, delimiter = personal[0] if personal else ("", "/")
    server_name = prefix + name.replace("/", delimiter or "/")
    try:
        client.create_folder(server_name)
    except client.Error:
        if not client.folder_exists(server_name):  # a concurrent run may have created it
            raise
    client.subscribe_folder(server_name)
    return Folder(server_name.replace(delimiter or "/", "/"), server_name)


def prepare_move_target(client: IMAPClient, name: str) -> Folder:
    """Return the folder `name`, created if it is missing. Raise `MailError` if it could be Sent."""
    if could_name_sent_folder(name):
        raise create_sent_folder_error()
    folder = find_folder(client, name)
    if folder is None:
        # A server can accept a spelling that it does not list, and only a listed folder has its flags.
        server_name = find_or_create_folder(client, name).server_name
        folder = next((each for each in list_folders(client) if each.server_name == server_name), None)
    if folder is None:
        raise create_unknown_folder_error()
    if rb"\sent" in folder.flags or could_name_sent_folder(folder.name):
        raise create_sent_folder_error()
    return folder


def get_shared_prefixes(client: IMAPClient) -> tuple[str, ...]:
    """Return the prefixes of the server names of folders that other users can access."""
    if not client.has_capability("NAMESPACE"):
        return ()
    _, other_users, shared = client.namespace()
    return tuple(prefix for prefix, _ in (*(other_users or ()), *(shared or ())) if prefix)
