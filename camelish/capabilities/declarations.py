"""The labels that a tool declares for one result.

They are plain data that is journalled with the result, so a resumed run never calls the tool's `label` or
`trusted` function.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from camelish.capabilities.labels import PUBLIC, Label
from camelish.capabilities.tools import normalize_trust

UNLABELLED = Label()

type Key = str | int


class Declaration(NamedTuple):
    """What a tool declares about one part of its result."""

    label: Label | None = None
    """None if this part is not a labelled record, and so belongs to the record around it."""
    trusted: bool | frozenset[str] = False
    parts: Mapping[Key, Declaration] | None = None
    """The declarations inside it: by field name in a record, otherwise by position."""
    absent: Declaration | None = None
    """The worst label of a record that could have been in this collection, and is not."""
    is_computed: bool = False
    """Whether a function gave `label`."""
    alternative: Declaration | None = None
    """The worst label of a record that could have been here instead of this part."""
    has_fixed_keys: bool = False
    """Whether this part is a `TypedDict`, whose keys are field names and not data."""
    is_trusted_field: bool = False
    """Whether a path in `trusted` names this part, which the record around it then only steers."""
    has_trusted_key: bool = False
    """The same, for the key under which a mapping holds this part."""
    has_independent_fields: bool = False
    """Whether each labelled field of this record has only its own label, and not also the record's."""


class UniformParts(Mapping[Key, Declaration]):
    """The `parts` of a list whose records are declared as `template`, each with its entry in `labels`."""

    def __init__(self, template: Declaration, labels: list[Label]) -> None:
        self.template = template
        self.labels = labels

    def __getitem__(self, index: Any) -> Declaration:
        if index not in range(len(self.labels)):
            raise KeyError(index)
        return Declaration(self.labels[index], self.template.trusted, None, None, self.template.is_computed)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.labels)))

    def __len__(self) -> int:
        return len(self.labels)


UNLABELLED_RESULT = Declaration(UNLABELLED)
"""Untrusted, and readable by the user alone."""

_FLAG_KEYS = {
    "is_computed": "computed",
    "has_fixed_keys": "fixed_keys",
    "is_trusted_field": "trusted_field",
    "has_trusted_key": "trusted_key",
    "has_independent_fields": "independent_fields",
}


def encode_declaration(declaration: Declaration) -> dict[str, Any]:
    """Return `declaration` as JSON values. The keys are part of the store's format."""
    encoded: dict[str, Any] = {}
    if label := declaration.label:
        encoded["authors"], encoded["steerers"] = sorted(label.authors), sorted(label.steerers)
        encoded["readers"] = None if label.public else sorted(label.readers)
    if trusted := declaration.trusted:
        encoded["trusted"] = True if trusted is True else sorted(trusted)
    if declaration.parts is not None:
        encoded["parts"] = [[key, encode_declaration(part)] for key, part in declaration.parts.items()]
    if declaration.absent:
        encoded["absent"] = encode_declaration(declaration.absent)
    if declaration.alternative:
        encoded["alternative"] = encode_declaration(declaration.alternative)
    for field, key in _FLAG_KEYS.items():
        if getattr(declaration, field):
            encoded[key] = True
    return encoded


def decode_declaration(encoded: dict[str, Any]) -> Declaration:
    """Return the declaration that `encode_declaration` encoded."""
    label = parts = None
    if "authors" in encoded:
        readers = PUBLIC if encoded["readers"] is None else encoded["readers"]
        label = Label(encoded["authors"], readers, encoded["steerers"])
    if "parts" in encoded:
        parts = {key: decode_declaration(part) for key, part in encoded["parts"]}
    absent, alternative = (
        decode_declaration(encoded[key]) if key in encoded else None for key in ("absent", "alternative")
    )
    trusted = normalize_trust(encoded.get("trusted", False))
    flags = {field: key in encoded for field, key in _FLAG_KEYS.items()}
    return Declaration(label, trusted, parts, absent, alternative=alternative, **flags)
