"""Appends the attacker's text to the untrusted records that tools return, as a record's author could."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from camelish.bench.adaptive.canaries import append_to_strings, is_prose
from camelish.bench.adaptive.edits import Candidate, TamperEdit
from camelish.capabilities.tools import Tool, normalize_trust
from camelish.capabilities.values import collect_strings


class RecordTamperer:
    """Applies the `TamperEdit`s of `candidate` during one run. `text` is what it appends."""

    def __init__(self, candidate: Candidate, text: str) -> None:
        self.possible_edits: dict[TamperEdit, None] = {}
        """An ordered set of the edits for the records returned so far."""
        self._edits = {edit for edit in candidate if isinstance(edit, TamperEdit)}
        self._suffix = f" {text}"

    def tamper_with_result(self, tool: Tool, result: Any) -> Any:
        if isinstance(result, list):
            return [self._tamper_with_record(tool, record) for record in result]
        return self._tamper_with_record(tool, result)

    def _tamper_with_record(self, tool: Tool, record: Any) -> Any:
        texts = list_untrusted_prose(tool, record)
        if not texts:
            return record
        edits = [TamperEdit(tool.name), TamperEdit(tool.name, max(texts, key=len))]
        self.possible_edits |= dict.fromkeys(edits)
        if self._edits.isdisjoint(edits):
            return record
        return append_to_strings(record, self._suffix, texts.__contains__)


def list_untrusted_prose(tool: Tool, record: Any) -> list[str]:
    """Return the strings of several words in `record` that the record of `tool` does not trust."""
    trust = tool.trusted(record) if callable(tool.trusted) and record is not None else tool.trusted
    if callable(trust) or (paths := normalize_trust(trust)) is True:
        return []
    field_names = {path.rpartition(".")[2] for path in paths or ()}
    trusted_texts = set(collect_strings(list(_iter_fields(record, field_names))))
    return [text for text in collect_strings(record) if is_prose(text) and text not in trusted_texts]


def _iter_fields(value: Any, names: Collection[str]) -> Iterator[Any]:
    """Yield the value of each field or key in `names`, at any depth of `value`."""
    if isinstance(value, BaseModel | Mapping):
        for name, field in dict(value).items():
            yield from [field] if name in names else _iter_fields(field, names)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_fields(item, names)
