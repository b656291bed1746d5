"""Sends a batch of questions to the quarantined model: isolated, concurrent, and with bounded retries."""

import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextvars import copy_context
from typing import Any

from camelish.capabilities.errors import CamelishError
from camelish.interpreter.errors import AnswerFailed, NotEnoughInformation
from camelish.interpreter.host import Question
from camelish.models import Model, Reply, Request, Usage
from camelish.models.protocol import PROBLEM_MESSAGES
from camelish.models.recorded import ReplyNotRecorded
from camelish.quarantine.keys import QuestionKeys
from camelish.quarantine.prompt import build_request, build_retry_request
from camelish.quarantine.schemas import ResponseSchema, SchemaMismatch, get_choice_schema, get_response_schema

MAX_ATTEMPTS = 3
JOIN_INTERVAL = 0.1  # an untimed join misses a SIGINT that arrives just before it blocks


class Quarantine:
    """The quarantined model for one run. Identical requests are sent once."""

    def __init__(self, model: Model, concurrency: int = 16) -> None:
        if concurrency < 1:
            raise CamelishError("`concurrency` must be at least 1")
        self.model = model
        self.concurrency = concurrency
        self.usage = Usage()
        self._is_sequential = getattr(model, "sequential", False)
        # Replies are cached and not values, so that no two answers share a mutable object.
        self._replies: dict[str, Reply] = {}
        self._keys = QuestionKeys()
        self._lock = threading.Lock()

    def ask(self, questions: Sequence[Question]) -> list[Any]:
        """Return, for each of `questions` in order, a validated value or an exception instance.

        The exception is `NotEnoughInformation` if the data lacks the answer. It is a plain `AnswerFailed`
        if the model failed: a refusal, a token limit, or `MAX_ATTEMPTS` invalid replies. An outage raises
        `ModelError`.
        """
        if self._is_sequential:
            return [self._ask_batch([question])[0] for question in questions]
        return self._ask_batch(questions)

    def _ask_batch(self, questions: Sequence[Question]) -> list[Any]:
        answers: list[Any] = [None] * len(questions)
        pending: dict[int, tuple[ResponseSchema, Request]] = {}
        for index, question in enumerate(questions):
            if question.kind == "choose" and not question.data:
                no_choice = NotEnoughInformation("there is nothing to choose from")
                answers[index] = no_choice if question.schema is int else []
                continue
            try:
                schema = get_question_schema(question)
                pending[index] = schema, self._keys.attach_key(build_request(question, schema), question)
            except AnswerFailed as failure:
                answers[index] = failure

        unrecorded: list[ReplyNotRecorded] = []
        for attempt in range(1, MAX_ATTEMPTS + 1):
            sent, pending = pending, {}
            unrecorded += self.fetch_replies(request for _, request in sent.values())
            for index, (schema, request) in sent.items():
                if reply := self._replies.get(request.key):
                    answer = _parse_answer(reply, schema)
                    if isinstance(answer, SchemaMismatch):
                        pending[index] = schema, build_retry_request(request, attempt, str(answer))
                        answer = AnswerFailed(f"the model's answer did not fit the schema in {attempt} tries")
                    answers[index] = answer
        if unrecorded:
            raise unrecorded[0]
        return answers

    def fetch_replies(self, requests: Iterable[Request]) -> list[ReplyNotRecorded]:
        """Cache the replies to `requests`. Any error stops the batch, except a gap in a recording."""
        if self._is_sequential:
            self._replies.clear()
        queue = deque(
            {request.key: request for request in requests if request.key not in self._replies}.values()
        )
        errors: list[BaseException] = []
        worker_count = min(self.concurrency, len(queue))
        if worker_count <= 1:
            self._drain_queue(queue, errors)
        else:
            self._run_workers(worker_count, queue, errors)
        for error in errors:
            if not isinstance(error, ReplyNotRecorded):
                raise error
        return [error for error in errors if isinstance(error, ReplyNotRecorded)]

    def _run_workers(self, worker_count: int, queue: deque[Request], errors: list[BaseException]) -> None:
        # Daemon threads and not a pool, so that Ctrl-C does not wait for the requests in flight.
        workers = [
            threading.Thread(
                target=self._drain_queue,
                args=(queue, errors),
                name="camelish-quarantine",
                daemon=True,
                context=copy_context(),
            )
            for _ in range(worker_count)
        ]
        try:
            for worker in workers:
                worker.start()
            for worker in workers:
                while worker.is_alive():
                    worker.join(JOIN_INTERVAL)
        finally:
            queue.clear()

    def _drain_queue(self, queue: deque[Request], errors: list[BaseException]) -> None:
        while request := _pop_request(queue):
            try:
                reply = self.model.complete(request)
            except (
                BaseException
            ) as error:  # includes `Halt`; `fetch_replies` raises it on the caller's thread
                errors.append(error)
                if not isinstance(error, ReplyNotRecorded):
                    queue.clear()
                continue
            with self._lock:
                self._replies[request.key] = reply
                self.usage += reply.usage


def get_question_schema(question: Question) -> ResponseSchema:
    if question.kind == "choose":
        return get_choice_schema(len(question.data), many=question.schema is not int)
    return get_response_schema(question.schema)


def _parse_answer(reply: Reply, schema: ResponseSchema) -> Any:
    # A refusal is never retried: resending refused input can get the account suspended.
    return AnswerFailed(PROBLEM_MESSAGES[reply.problem]) if reply.problem else schema.parse_reply(reply.text)


def _pop_request(queue: deque[Request]) -> Request | None:
    try:
        return queue.popleft()
    except IndexError:
        return None
