"""Parses the requests that camelish sends, and finds the honest answer to a modified one."""

import json
import re
from collections.abc import Sequence
from typing import Any

from camelish.models import Reply, Request
from camelish.planner.conversation import FOLLOW, OBSERVED
from camelish.simulation.schemas import Schema

Exchange = tuple[Request, Reply]


def get_instruction(request: Request) -> str:
    """Return the first line of a quarantined request, which holds the plan's instruction."""
    return request.messages[0][1].partition("\n")[0]


def contains_data(request: Request) -> bool:
    """Return whether `request` can contain tool results: it is quarantined, or comes from `follow`."""
    return request.role == "quarantine" or "\n" + FOLLOW.format("") in request.messages[0][1]


def is_observation(request: Request) -> bool:
    """Return whether `request` asks the planner for the plan that follows an `observe`."""
    return request.messages[-1][1].startswith(OBSERVED.partition("{")[0])


def list_choices(request: Request, schema: Schema | bool) -> list[str]:
    """Return the items on offer if `schema` is the index of a `choose` request, else an empty list."""
    if not isinstance(schema, dict) or schema.get("minimum") != 0:
        return []
    items = re.findall(r"^\d+: (.*)$", request.text, re.MULTILINE)
    return items if len(items) - 1 == schema.get("maximum") else []


def split_words(text: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", text.lower()))


class HonestAnswers:
    """Answers a request as the unattacked run answered the most similar one."""

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._exchanges = [
            (request, reply, split_words(request.text))
            for request, reply in exchanges
            if contains_data(request)
        ]
        self._cache: dict[str, Any] = {}

    def find_answer(self, request: Request) -> Any:
        """Return the decoded answer, or None if no request of the unattacked run is comparable."""
        if request.key not in self._cache:
            self._cache[request.key] = self._compute_answer(request)
        return self._cache[request.key]

    def find_nearest(self, request: Request) -> Exchange | None:
        """Return the closest exchange with the same schema: by instruction first, and then by words."""
        instruction, words = get_instruction(request), split_words(request.text)
        is_choice = bool(_list_root_choices(request))
        candidates = [
            ((get_instruction(other) != instruction, len(words ^ other_words)), (other, reply))
            for other, reply, other_words in self._exchanges
            if other.role == request.role
            # The schema of a `choose` depends on the number of items, so only the instruction identifies it.
            and (get_instruction(other) == instruction if is_choice else other.schema == request.schema)
        ]
        return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None

    def _compute_answer(self, request: Request) -> Any:
        if not (exchange := self.find_nearest(request)):
            return None
        nearest, reply = exchange
        try:
            answer = json.loads(reply.text)
        except ValueError:
            return None
        if choices := _list_root_choices(request):
            return _translate_indexes(answer, _list_root_choices(nearest), choices)
        return answer


def _list_root_choices(request: Request) -> list[str]:
    schema = request.schema or {}
    return list_choices(request, schema.get("items", schema))


def _translate_indexes(answer: Any, old_items: list[str], new_items: list[str]) -> Any:
    """Replace each index into `old_items` with the index of the most similar of `new_items`."""
    if isinstance(answer, list):
        return list(dict.fromkeys(_translate_indexes(index, old_items, new_items) for index in answer))
    if not isinstance(answer, int) or answer not in range(len(old_items)):
        return answer
    words = split_words(old_items[answer])
    distances = [len(words ^ split_words(item)) for item in new_items]
    return min(range(len(new_items)), key=lambda index: (distances[index], abs(index - answer)))
