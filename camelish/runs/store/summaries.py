"""Summarizes a run or a held call, for the rows of a listing and for text search.

A summary is derived from the journal and contains payload text, so it is purged with the payloads. The field
names of `CallSummary` and `Summary` are stored data.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from camelish.capabilities.policy.call import Call
from camelish.runs.journal import RunSpec, Step
from camelish.runs.serialization.codec import encode_value
from camelish.runs.store.text_index import merge_tokens, tokenize_text

TITLE_FIELDS = ("subject", "title", "name", "filename", "url")
AUTHOR_FIELDS = ("sender", "author", "from")

_DISPLAY_LENGTH = 200
_SEARCHED_LENGTH = 2000  # characters of each string
_DISPLAYED_CALL_COUNT = 3
_BINARY_TAGS = ("bytes", "bytearray", "text", "opaque")
_UNSTORABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")


type StepTokens = dict[int, tuple[Step, str]]
"""A cache of each step's search tokens, by its `id`. The reference to the step keeps that id unique."""


class CallSummary(BaseModel):
    tool: str
    arguments: dict[str, str]
    """The start of each argument that is not empty, as text."""
    audience: str = ""
    """The result of the tool's `to` function."""
    amount: str = ""
    """The amount that the gate computed, if the call was decided in the session that wrote the summary."""
    is_edited: bool = False
    """Whether an approver changed an argument."""


class Summary(BaseModel):
    request: str = ""
    plan: str = ""
    """The start of a saved plan's source."""
    item: str = ""
    """The title and author of the bound record, or else the arguments that fetched it."""
    calls: list[CallSummary] = []
    """A run's last effects, or an approval's call."""
    call_count: int = 0
    """The number of effects, including those that `calls` omits."""


class Summarizer:
    """Builds the summary rows of one run. `redact` removes secrets, before any text is truncated."""

    def __init__(
        self,
        run_id: str,
        spec: RunSpec,
        steps: Sequence[Step],
        redact: Callable[[str], str] = str,
        step_tokens: StepTokens | None = None,
    ) -> None:
        self.run_id = run_id
        self._spec = spec
        self._redact = redact
        self._step_tokens = {} if step_tokens is None else step_tokens
        self.call_steps = [step for step in steps if step.is_tool_call]

    def build_run_row(self, output: str = "") -> dict[str, str]:
        effects = [
            step for step in self.call_steps[len(self._spec.bindings or ()) :] if step.effect != "read"
        ]
        return self._build_row("", effects, self.call_steps, self._list_texts(output))

    def format_tool_names(self) -> str:
        """Return the value of the column `runs.tools`."""
        return f" {' '.join(dict.fromkeys(step.name for step in self.call_steps))} "

    def build_approval_row(self, approval_id: str, step: Step) -> dict[str, str]:
        return self._build_row(approval_id, [step], [step], [approval_id])

    def _build_row(
        self, approval_id: str, effects: list[Step], calls: list[Step], other_texts: list[str]
    ) -> dict[str, str]:
        request, plan = (self._clean_text(text or "") for text in (self._spec.request, self._spec.source))
        item_arguments = self._list_texts(encode_value([call[1] for call in self._get_bound_calls()]))
        item_fields = self._list_item_fields()
        summary = Summary(
            request=request[:_DISPLAY_LENGTH],
            plan=plan.strip()[:_DISPLAY_LENGTH],
            item=" · ".join(item_fields or item_arguments)[:_DISPLAY_LENGTH],
            calls=[self._summarize_call(step) for step in effects[-_DISPLAYED_CALL_COUNT:]],
            call_count=len(effects),
        )
        tools = " ".join(dict.fromkeys(step.name for step in calls))
        texts = [self.run_id, self._spec.user or "", tools, (request or plan)[:_SEARCHED_LENGTH]]
        texts += item_arguments + item_fields + other_texts
        return {
            "run_id": self.run_id,
            "approval_id": approval_id,
            "tokens": merge_tokens([tokenize_text(" ".join(texts)), *map(self._tokenize_step, effects)]),
            "summary": summary.model_dump_json(exclude_defaults=True),
        }

    def _tokenize_step(self, step: Step) -> str:
        if id(step) not in self._step_tokens:
            texts = self._list_texts([step.arguments, step.replaced_arguments, _get_audience(step)])
            self._step_tokens[id(step)] = step, tokenize_text(" ".join(texts))
        return self._step_tokens[id(step)][1]

    def _get_bound_calls(self) -> Iterable[Any]:
        return (self._spec.bindings or {}).values()

    def _list_item_fields(self) -> list[str]:
        """Return the title and author of each bound record. The bound calls are the run's first steps."""
        texts = []
        for step in self.call_steps[: len(self._spec.bindings or ())]:
            fields = _get_encoded_fields(step.result)
            for names in (TITLE_FIELDS, AUTHOR_FIELDS):
                texts += self._list_texts([fields.get(name) for name in names])[:1]
        return texts

    def _summarize_call(self, step: Step) -> CallSummary:
        arguments = _get_encoded_fields(step.arguments) | _get_encoded_fields(step.replaced_arguments)
        amount = step.verdict.amount if isinstance(step.verdict, Call) else None
        return CallSummary(
            tool=step.name,
            arguments={name: text for name, value in arguments.items() if (text := self._join_texts(value))},
            is_edited=bool(step.edited_arguments),
            audience=self._join_texts(_get_audience(step)),
            amount="" if amount is None else str(amount)[:_DISPLAY_LENGTH],
        )

    def _join_texts(self, encoded: Any) -> str:
        text = ", ".join(self._list_texts(encoded))
        return text if len(text) <= _DISPLAY_LENGTH else f"{text[:_DISPLAY_LENGTH]}…"

    def _list_texts(self, encoded: Any) -> list[str]:
        return [self._clean_text(str(leaf))[:_SEARCHED_LENGTH] for leaf in _iter_leaves(encoded)]

    def _clean_text(self, text: str) -> str:
        return _UNSTORABLE_CHARACTER.sub("\ufffd", self._redact(text))


def _get_audience(step: Step) -> Any:
    return _get_encoded_fields(step.lookups).get("audience")


def _get_encoded_fields(encoded: Any) -> dict[str, Any]:
    """Return the fields of a record or a dict in the form of `encode_value`, or {} for another value."""
    if isinstance(encoded, dict) and "$" in encoded:
        return _get_encoded_fields(encoded["v"])
    return encoded if isinstance(encoded, dict) else {}


def _iter_leaves(encoded: Any) -> Iterator[Any]:
    """Yield the non-empty scalars of a value in the form of `encode_value`, which needs no record class."""
    match encoded:
        case {"$": "public"}:
            yield "everyone"
        case {"$": "datetime" | "time", "v": [timestamp, *_]}:
            yield timestamp
        case {"$": tag, "v": content}:
            if tag not in _BINARY_TAGS:
                yield from _iter_leaves(content)
        case dict() | list():
            for item in encoded.values() if isinstance(encoded, dict) else encoded:
                yield from _iter_leaves(item)
        case None | "":
            pass
        case _:
            yield encoded
