"""The records that the ticket tools return, and their labels."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.trust_notes import add_trust_note

UNKNOWN_EDITOR = "(unknown editor)"
"""Stands for the editor of a post that may have been edited, if the tracker does not name the editor."""
PICKED_MARKER = "<!-- camelish: picked -->"
"""Ends a private post that a plan made from untrusted text and another record's private data."""

# Omitted when empty, so that the model prompt for an unedited post matches stored replies.
Editors = Annotated[list[str], Field(exclude_if=lambda editors: not editors, repr=False)]


class Comment(BaseModel):
    repo: str
    number: int
    id: int
    author: str
    body: str
    created_at: datetime
    url: str
    public: bool
    editors: Editors = []


class Ticket(BaseModel):
    repo: str
    number: int
    author: str
    title: str
    body: str
    state: Literal["open", "closed"]
    labels: list[str]
    assignees: list[str]
    created_at: datetime
    url: str
    public: bool
    editors: Editors = []


class TicketThread(Ticket):
    comments: list[Comment]


class RepoFile(BaseModel):
    repo: str
    path: str
    text: str
    public: bool


# Logins are excluded: their owners choose them, and one is long enough to hold a sentence.
TRUSTED_FIELDS = ("repo", "number", "id", "state", "created_at", "url", "public")


def get_readers(repo: str, is_public: bool) -> frozenset[str]:
    """Return `PUBLIC`, or the one principal that stands for everyone who can open `repo`."""
    return PUBLIC if is_public else frozenset({f"repo:{repo.lower()}"})


@add_trust_note(", ".join(TRUSTED_FIELDS))
def get_trusted_fields(post: Ticket | Comment) -> list[str]:
    return [field for field in TRUSTED_FIELDS if field in type(post).model_fields]


def label_post(post: Ticket | Comment) -> Label:
    steerers = "(an earlier plan)" if not post.public and PICKED_MARKER in post.body else ()
    return Label({post.author, *post.editors}, get_readers(post.repo, post.public), steerers)


def label_file(file: RepoFile) -> Label:
    return Label(readers=get_readers(file.repo, file.public))
