"""`extract`, `extract_each`, `choose`, `compose` and `find_one`: the questions for the quarantined model."""

from collections.abc import Iterable
from typing import Any

from camelish.interpreter.errors import AnswerFailed, NotEnoughInformation
from camelish.interpreter.library.conversion import export_value
from camelish.interpreter.library.runtime import QuestionKind, Runtime
from camelish.interpreter.library.schemas import require_schema


def _ask_questions(
    runtime: Runtime, kind: QuestionKind, instruction: Any, inputs: list[Any], schema: Any
) -> list[Any]:
    if not isinstance(instruction, str):
        raise TypeError("the instruction must be a string, and comes first")
    runtime.charge_limit("model_calls", len(inputs))
    inputs = [export_value(runtime, data, is_outgoing=True) for data in inputs]
    return runtime.ask_model(kind, instruction, inputs, require_schema(schema)) if inputs else []


def _ask_question(runtime: Runtime, kind: QuestionKind, instruction: Any, data: Any, schema: Any) -> Any:
    [answer] = _ask_questions(runtime, kind, instruction, [data], schema)
    if isinstance(answer, AnswerFailed):
        raise answer
    return answer


def extract(runtime: Runtime, /, instruction: Any, data: Any, schema: Any = str) -> Any:
    return _ask_question(runtime, "extract", instruction, data, schema)


def compose(runtime: Runtime, /, instruction: Any, data: Any = "") -> Any:
    return _ask_question(runtime, "compose", instruction, data, str)


def extract_each(
    runtime: Runtime,
    /,
    instruction: Any,
    items: Iterable[Any],
    schema: Any = str,
    default: Any = None,
    tolerate: Any = False,
) -> list[Any]:
    """Return an answer for each of `items`, or a copy of `default` where an item lacks the information.

    Any other failure of the model raises `AnswerFailed`, unless `tolerate` is true.
    """
    answers = _ask_questions(runtime, "extract", instruction, list(items), schema)
    failures = [a for a in answers if isinstance(a, AnswerFailed) and not isinstance(a, NotEnoughInformation)]
    if failures and not tolerate:
        raise AnswerFailed(f"{len(failures)} of {len(answers)} items got no valid answer: {failures[0]}")
    return [export_value(runtime, default) if isinstance(a, AnswerFailed) else a for a in answers]


def choose_indices(runtime: Runtime, /, instruction: Any, items: list[Any], many: Any = False) -> Any:
    """Return the index of the chosen item, or with `many` a list of indices."""
    try:
        if not items:
            raise NotEnoughInformation("there is nothing to choose from")
        return _ask_question(runtime, "choose", instruction, items, list[int] if many else int)
    except NotEnoughInformation:
        if many:
            return []
        raise


def choose(runtime: Runtime, /, instruction: Any, items: Iterable[Any], many: Any = False) -> Any:
    candidates = list(items)
    chosen = choose_indices(runtime, instruction, candidates, many)
    return [candidates[index] for index in chosen] if many else candidates[chosen]


def judge_items(runtime: Runtime, /, instruction: Any, items: list[Any]) -> list[int]:
    """Return the indexes of the items that match `instruction`, and of those that the model failed on.

    Raise `AnswerFailed` if no item matches. It is `NotEnoughInformation` if every item was judged.
    """
    answers = _ask_questions(runtime, "match", instruction, items, bool)
    indexes = [
        index
        for index, answer in enumerate(answers)
        if answer is not False and not isinstance(answer, NotEnoughInformation)
    ]
    if not indexes:
        raise NotEnoughInformation("no item matches")
    if not any(answer is True for answer in answers):
        raise AnswerFailed(f"no item matches, and {len(indexes)} got no valid answer: {answers[indexes[0]]}")
    return indexes
