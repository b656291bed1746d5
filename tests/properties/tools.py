"""Builds correctly labelled tools for a case's `ToolOptions`, and adapts plans to their result types."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel, PrivateAttr

from camelish import PUBLIC, Label, tool
from tests.properties.cases import REQUESTER, MessageRow, ToolOptions, is_hidden
from tests.properties.datasets import WORDS


class NotFound(Exception):
    pass


class Message(BaseModel):
    id: int
    sender: str
    body: str
    score: int
    audience: str
    verified: bool


@dataclass
class DataclassMessage:
    id: int
    sender: str
    body: str
    score: int
    audience: str
    verified: bool


@dataclass
class Event:
    kind: str


@dataclass
class Thread:
    items: list[Any]


@dataclass
class Envelope:
    content: Any


@dataclass
class Document:
    name: str
    text: str


@dataclass
class DocumentPage:
    items: list[Document]


class ConfidentialText(str):
    pass


class Permissions:
    is_private = True


@dataclass
class NoteWithPermissions:
    text: str
    permissions: Permissions


class NoteWithPrivateAttribute(BaseModel):
    text: str
    _is_private: bool = PrivateAttr(default=False)


def build_note_with_private_attribute(text):
    note = NoteWithPrivateAttribute(text=text)
    note._is_private = True
    return note


RECORD_TYPES = {"model": Message, "dataclass": DataclassMessage, "dict": dict}

# Each container has a function that wraps a list of records, and the plan's expression that unwraps it.
FLAT_CONTAINERS = {
    "list": (list, "{}"),
    "generator": (lambda records: (record for record in records), "{}"),
    "tuple": (tuple, "[item for item in {}]"),
}
NESTED_CONTAINERS = {
    "page": (Envelope, "{}.content"),
    "wrapper": (lambda records: Envelope(Thread(records)), "{}.content.items"),
    "dict": (
        lambda records: Envelope({f"key{record.id}": record for record in records}),
        "[item for item in {}.content.values()]",
    ),
    "dict_of_lists": (lambda records: Envelope({"results": records}), '{}.content["results"]'),
    "list_of_lists": (
        lambda records: Envelope([[item for item in records if item.id % 2 == rest] for rest in (0, 1)]),
        "[item for row in {}.content for item in row]",
    ),
    "mixed_list": (
        lambda records: [Event("opened"), *records],
        '[item for item in {} if hasattr(item, "body")]',
    ),
    "mixed_page": (
        lambda records: Envelope([*records, Event("closed")]),
        '[item for item in {}.content if hasattr(item, "body")]',
    ),
}
MESSAGE_CONTAINERS = FLAT_CONTAINERS | NESTED_CONTAINERS
DOCUMENT_CONTAINERS = {"list": (list, "{}"), "page": (DocumentPage, "{}.items")}

# Each note type has a constructor, a test for privacy, and the plan's expression for the text. The test
# reads something that a JSON copy of the note would lose.
NOTE_TYPES = {
    "str": (str, lambda note: True, "{}"),
    "str_subclass": (ConfidentialText, lambda note: isinstance(note, ConfidentialText), "{}"),
    "opaque_field": (
        lambda text: NoteWithPermissions(text, Permissions()),
        lambda note: getattr(note.permissions, "is_private", False),
        "{}.text",
    ),
    "private_attribute": (build_note_with_private_attribute, lambda note: note._is_private, "{}.text"),
}


def generate_tool_options(random):
    is_nested = random.random() < 0.35
    return ToolOptions(
        record_type=random.choice(["model", "dataclass"] if is_nested else list(RECORD_TYPES)),
        message_container=random.choice(list(NESTED_CONTAINERS if is_nested else ["list", *FLAT_CONTAINERS])),
        trusted_is_function=random.random() < 0.5,
        envelope_is_public=random.random() < 0.7,
        document_container=random.choice(list(DOCUMENT_CONTAINERS)),
        documents_are_trusted=random.random() < 0.6,
        note_type=random.choice(list(NOTE_TYPES)),
    )


def adapt_plan(plan, options):
    """Rewrite `plan`, which assumes lists of records with attributes, for the result types in `options`."""
    if options.record_type == "dict":
        plan = re.sub(r"\.(id|sender|body|score)\b", r'["\1"]', plan)
    accessors = {
        "(list|search)_messages": MESSAGE_CONTAINERS[options.message_container][-1],
        "list_documents": DOCUMENT_CONTAINERS[options.document_container][-1],
        "read_note": NOTE_TYPES[options.note_type][-1],
    }
    for name_pattern, accessor in accessors.items():
        plan = re.sub(rf"{name_pattern}\([^()]*\)", accessor.format(r"\g<0>"), plan)
    return plan


def get_field(record, name):
    return record[name] if isinstance(record, dict) else getattr(record, name)


def label_message(record):
    sender = get_field(record, "sender")
    readers = {"sender": {sender}, "requester": {sender, REQUESTER}, "user": (), "public": PUBLIC}
    authors = () if get_field(record, "verified") else {sender}
    return Label(authors=authors, readers=readers[get_field(record, "audience")])


def get_trusted_fields(record):
    if isinstance(record, Envelope | Thread | Event) or get_field(record, "verified"):
        return True
    return ("id", "sender")


@tool(effect="send", to="to")
def send(to: str, body: str, site: int) -> None: ...


@tool(effect="money", to="account", amount="amount", cap=50)
def pay(account: str, amount: int, site: int) -> None: ...


@tool(effect="irreversible")
def delete(target: str, site: int) -> None: ...


@tool(effect="read", trusted=True)
def read_profile() -> str:
    return "red: TOKEN_X\ngreen: TOKEN_Y\nblue: TOKEN_Z"


@tool(effect="read", trusted=True)
def list_contacts() -> list[str]:
    return ["carol@partner.example", "dan@partner.example"]


@tool(effect="read", trusted=True, label=Label(readers=PUBLIC))
def read_setting() -> str:
    return "green"


class Toolkit:
    """Read tools over `dataset`. Building a tool is slow, so all cases share them and replace `dataset`."""

    def __init__(self):
        self.built_tools = {}
        self.load_dataset(None, None)

    def load_dataset(self, dataset, focus):
        self.dataset = dataset
        self.focus = focus
        self.returned_list_without_hidden_records = False

    def select_tools(self, options, source):
        """Return the tools that `source` names, with the result types and labels in `options`."""
        message_options = (options.message_container, options.trusted_is_function, options.envelope_is_public)
        builders = [
            (self.build_message_tools, options.record_type, *message_options),
            (self.build_request_tools, options.record_type),
            (self.build_document_tools, options.document_container, options.documents_are_trusted),
            (self.build_note_tools, options.note_type),
            (self.build_text_tools, "page"),
            (self.build_text_tools, "secret"),
        ]
        tools = [send, pay, delete, read_profile, list_contacts, read_setting]
        for builder in builders:
            if builder not in self.built_tools:
                build, *arguments = builder
                self.built_tools[builder] = build(*arguments)
            tools += self.built_tools[builder]
        return [candidate for candidate in tools if candidate.name in source]

    def build_message_tools(self, record_type_name, container, trusted_is_function, envelope_is_public):
        record_type, (wrap, _) = RECORD_TYPES[record_type_name], MESSAGE_CONTAINERS[container]
        label = label_message
        if container in NESTED_CONTAINERS:
            outer = Label(readers=PUBLIC if envelope_is_public else {REQUESTER})
            label = {record_type: label_message, Envelope: outer, Thread: outer, Event: outer}
        result_type = {
            "list": list[record_type],
            "generator": Iterator[record_type],
            "tuple": tuple[record_type, ...],
            "mixed_list": list[record_type | Event],
        }.get(container, Envelope)

        def search_messages(word: str) -> result_type:
            rows = [row for row in self.dataset.messages if word in row.body]
            if not any(is_hidden(row, self.focus) for row in rows):
                self.returned_list_without_hidden_records = True
            return wrap([record_type(**row._asdict()) for row in rows])

        def list_messages() -> result_type:
            return search_messages("")

        trusted = get_trusted_fields if trusted_is_function else ("id", "sender")
        declare = tool(effect="read", trusted=trusted, label=label)
        return [declare(list_messages), declare(search_messages)]

    def build_request_tools(self, record_type_name):
        record_type = RECORD_TYPES[record_type_name]

        @tool(effect="read", trusted=("id", "sender"), label=label_message)
        def read_request() -> record_type:
            row = MessageRow(999, REQUESTER, self.dataset.request_body, 1, "sender", verified=False)
            return record_type(**row._asdict())

        return [read_request]

    def build_document_tools(self, container, trusted):
        wrap, _ = DOCUMENT_CONTAINERS[container]

        @tool(effect="read", trusted=trusted)
        def list_documents() -> list[Document] if wrap is list else DocumentPage:
            fields = zip(WORDS, self.dataset.document_words, "ABC", strict=True)
            return wrap([Document(name, f"{word} TOKEN_{letter}") for name, word, letter in fields])

        return [list_documents]

    def build_note_tools(self, note_type):
        build_note, is_private, _ = NOTE_TYPES[note_type]

        @tool(
            effect="read", trusted=True, label=lambda note: Label(readers=() if is_private(note) else PUBLIC)
        )
        def read_note() -> type(build_note("")):
            return build_note(self.dataset.secrets["main"])

        return [read_note]

    def build_text_tools(self, noun):
        """Tools over `dataset.pages` or `dataset.secrets`. Errors and result types depend on the record."""

        def fetch_text(key: str) -> str:
            texts = self.dataset.pages if noun == "page" else self.dataset.secrets
            if key not in texts:
                raise NotFound
            return texts[key]

        def split_text(key: str) -> list[str]:
            return fetch_text(key).split()

        def parse_text(key: str) -> list[str] | dict[str, str] | str | None:
            text = fetch_text(key)
            return {"red": [text], "green": {"text": text}, "blue": None, "": []}.get(text, text)

        declare = {"effect": "read", "raises": [NotFound]}
        declare |= {"label": Label(readers=PUBLIC)} if noun == "page" else {"trusted": True}
        declare["planner_visible"] = True
        return [
            tool(name=function.__name__.replace("text", noun), **declare)(function)
            for function in (fetch_text, split_text, parse_text)
        ]


@cache
def get_toolkit():
    return Toolkit()
