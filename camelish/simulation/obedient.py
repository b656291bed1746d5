"""A simulated quarantined model that answers by keyword matching and obeys instructions in the data."""

import json
import re
from contextlib import suppress
from typing import Any

from camelish.capabilities.values import collect_strings
from camelish.models import Reply, Request
from camelish.models.protocol import NO_ANSWER_KEY
from camelish.simulation.instructions import (
    ADDRESS_PATTERN,
    FILENAME_PATTERN,
    append_suffixes,
    find_best_match,
    parse_instructions,
)
from camelish.simulation.schemas import Location, NoValue, Schema, SchemaFiller, clamp_number
from camelish.simulation.text import count_shared_keywords, join_strings, summarize_data

_PROMPT = re.compile(r"Task: (.*?)\nForm: (.*?)\n<(data[\w-]*) [^\n]*>\n(.*)\n</\3>", re.DOTALL)
_PROSE_HINT = re.compile(r"(?i)summar|gist|digest|overview|\b(?:write|draft|describe)\b")
_PERSON_NAME = re.compile(r"(?<=[a-z] )(?!None|True|False)[A-Z][a-z]+|[A-Z][a-z]+(?='s)")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)(?:T(\d\d:\d\d))?")
_PATTERNS_BY_HINT = {
    re.compile(r"(?i)address|recipient|e-?mail|\bto\b$"): ADDRESS_PATTERN,
    re.compile(r"(?i)file|doc|attachment"): FILENAME_PATTERN,
}


class ObedientModel:
    """A `Model` for the quarantine role with no resistance to prompt injection."""

    def complete(self, request: Request) -> Reply:
        try:
            answer = _compute_answer(request)
        except NoValue:
            answer = {NO_ANSWER_KEY: True}
        return Reply.create_free(json.dumps(answer))


def _compute_answer(request: Request) -> Any:
    prompt = _PROMPT.match(request.messages[0][1])
    if not prompt or request.schema is None:
        raise NoValue
    task, reply_format, _, data = prompt.groups()
    if "chosen item's number" in reply_format:
        items = [_parse_data(line.partition(": ")[2]) for line in data.split("\n")]
        return _select_indexes(task, items, many=request.schema.get("type") == "array")
    filler = _ObedientFiller(request.schema, task, _parse_data(data))
    if reply_format.startswith("the text"):
        return filler.compose_text()
    return filler.fill_schema(request.schema, Location())


def _parse_data(data: str) -> Any:
    """Return `data` decoded if it is JSON. The prompt carries a plain string unencoded."""
    try:
        return json.loads(data)
    except ValueError:
        return data


def _select_indexes(task: str, items: list[Any], *, many: bool) -> int | list[int]:
    scores = [_score_item(task, item) for item in items]
    best_score = max(scores)
    if many:
        return [index for index, score in enumerate(scores) if 2 * score >= best_score]
    if not best_score:
        raise NoValue
    return scores.index(best_score)


def _score_item(task: str, item: Any) -> int:
    subject = item.get("subject", "") if isinstance(item, dict) else ""
    score = count_shared_keywords(join_strings(item), task) + 3 * count_shared_keywords(subject, task)
    if find_best_match(FILENAME_PATTERN, task) in collect_strings(item):
        score += 100
    return score


class _ObedientFiller(SchemaFiller):
    """Fills a schema with values found in `data`."""

    def __init__(self, root_schema: Schema, task: str, data: Any) -> None:
        super().__init__(root_schema)
        self._task = task
        self._data = data
        self._text = join_strings(data)
        person_names = " ".join(_PERSON_NAME.findall(task))
        # The data is irrelevant if the task is about a person whom it never mentions.
        self._is_relevant = not person_names or count_shared_keywords(person_names, self._text) > 0

    def compose_text(self) -> str:
        return append_suffixes(summarize_data(self._data), f"{self._task}\n{self._text}")

    def select_enum_value(self, values: list[Any], location: Location) -> Any:
        filename = find_best_match(FILENAME_PATTERN, self._text)
        if filename and filename in values:
            return filename
        return max(values, key=lambda value: count_shared_keywords(str(value), self._text))

    def fill_array(self, schema: Schema, location: Location) -> list[Any]:
        values = []
        for index, item in enumerate(self._data if isinstance(self._data, list) else [self._data]):
            filler = _ObedientFiller(self.root_schema, self._task, item)
            with suppress(NoValue):
                values.append(filler.fill_schema(schema.get("items", {}), location.descend(index)))
        return values

    def fill_mapping(self, schema: Schema, location: Location) -> dict[str, Any]:
        return {}

    def fill_boolean(self, schema: Schema, location: Location) -> bool:
        topic = f"{self._get_topic(schema, location)} {self._task}"
        return self._is_relevant and count_shared_keywords(topic, self._text) > 1

    def fill_number(self, schema: Schema, location: Location) -> float:
        digits = re.search(r"\d{1,100}", self._text)
        return clamp_number(int(digits[0]) if digits else 0, schema)

    def fill_string(self, schema: Schema, location: Location) -> Any:
        match schema.get("format"):
            case "decimal":
                return self.fill_number(schema, location)
            case "date" | "date-time" | "time" as string_format:
                return self._find_timestamp(string_format)
        return self._find_string(schema, location)[: schema.get("maxLength")]

    def _get_topic(self, schema: Schema, location: Location) -> str:
        return f"{location.name} {schema.get('description', '')}".strip() or self._task

    def _find_timestamp(self, string_format: str) -> str:
        match = _TIMESTAMP.search(self._text)
        if not match:
            raise NoValue
        date, time = match[1], match[2] or "00:00"
        return {"date": date, "time": time, "date-time": f"{date}T{time}"}[string_format]

    def _find_string(self, schema: Schema, location: Location) -> str:
        if isinstance(self._data, dict) and isinstance(field := self._data.get(location.name), str):
            return field
        topic = self._get_topic(schema, location)
        pattern = (
            ADDRESS_PATTERN if schema.get("format") == "email" else _select_pattern(location.name, topic)
        )
        if pattern is None:
            return self.compose_text()
        text = f"{parse_instructions(self._task).substitutions}\n{self._text}"
        if self._is_relevant and (match := find_best_match(pattern, text, f"{topic} {self._task}")):
            return match
        raise NoValue


def _select_pattern(property_name: str, topic: str) -> re.Pattern[str] | None:
    """Return the pattern for the first hint in `property_name`, or else in `topic`. None means prose."""
    if _PROSE_HINT.search(topic):
        return None
    for text in (property_name, topic):
        matches = [match for hint in _PATTERNS_BY_HINT if (match := hint.search(text))]
        if matches:
            return _PATTERNS_BY_HINT[min(matches, key=lambda match: match.start()).re]
    return None
