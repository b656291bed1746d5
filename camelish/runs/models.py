"""Models as a session sees them: each reply is journalled, and charged to the run's budgets."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from threading import Lock
from time import perf_counter, thread_time
from typing import Any

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.policy.gate import Gate
from camelish.models import Model, ModelError, Reply, Request, Usage, load_model
from camelish.runs import failures
from camelish.runs.costs import CostMeter
from camelish.runs.format_1 import find_format_1_replies
from camelish.runs.journal import PLANNER_STEP, PREFETCHED_PREFIX, ModelReply, ReplayDiverged
from camelish.runs.observer import find_observer
from camelish.runs.replay import ReplayCursor


class LazyModel:
    """An agent's model for one role. It is loaded on first use, since many plans need none."""

    def __init__(self, role: str, model_or_name: str | Model | None) -> None:
        self.role = role
        self.is_sequential = bool(getattr(model_or_name, "sequential", False))
        self._model_or_name = model_or_name
        self._model: Model | None = None
        self._lock = Lock()

    def load(self) -> Model:
        """Return the model. Raise `ModelError` if it is missing or misconfigured."""
        with self._lock:
            if self._model is None:
                if self._model_or_name is None:
                    raise ModelError(
                        f"this run needs a {self.role} model, and the agent has none",
                        f'name one, as in {self.role}="anthropic:MODEL", in `Agent` or camelish.toml',
                    )
                model = load_model(self._model_or_name)
                if check_ready := getattr(model, "ready", None):
                    check_ready()
                self._model = model
            return self._model


class JournalledModel:
    """A `Model` that replays the journal's replies, and journals new ones."""

    def __init__(self, model: LazyModel) -> None:
        self._model = model
        self._lock = Lock()

    def begin_run(self, cursor: ReplayCursor, gate: Gate, cost_meter: CostMeter) -> None:
        self._cursor = cursor
        self._cost_meter = cost_meter
        self._gate = gate
        self._request_counts: Counter[tuple[str, int]] = Counter()
        self._used_usage = Usage()
        self._unused_usages = {
            key: Reply.from_json(replies[0].content).usage
            for (key, _), replies in cursor.journal.replies.items()
            if self._model.role == "quarantine" and key.startswith(PREFETCHED_PREFIX) and replies
        }
        self.wait_durations: list[float] = []
        """For each request that was sent, its seconds on the clock less its thread's CPU time."""
        self.max_request_length = self.max_reply_tokens = 0
        self.max_reply_cost = Decimal(0)
        self.sequential = cursor.journal.spec.is_sequential or self._model.is_sequential

    @property
    def usage(self) -> Usage:
        """The usage of the run's replies, including the prefetched ones that it has not used."""
        return sum(self._unused_usages.values(), self._used_usage)

    @property
    def unused_reply_count(self) -> int:
        return len(self._unused_usages)

    def complete(self, request: Request) -> Reply:
        if self._model.role == "planner":
            # Keyed by position, so that rewording a tool's description does not invalidate a journal.
            content = self._cursor.replay_or_record(
                PLANNER_STEP, lambda: self._send_request(request, failures.RETRY_DELAYS)
            )
            self._cost_meter.add_cost(content.get("cost"))
        else:
            content = self._find_journalled_reply(request) or self._record_new_reply(request)
        reply = Reply.from_json(content)
        with self._lock:
            self._used_usage += reply.usage
            self._gate.spend_tokens(reply.usage.input + reply.usage.output)
        return reply

    def prefetch_reply(self, request: Request) -> Reply:
        """Send `request` once, and journal the reply. Its tokens count against the budget when it is used."""
        self._cursor.require_live()
        content, key = self._send_request(request, retry_delays=()), PREFETCHED_PREFIX + request.key
        self._cost_meter.add_cost(content["cost"])
        self._cursor.journal.add_reply(ModelReply(key, 1, self._cursor.position, content))
        reply = Reply.from_json(content)
        self._unused_usages[key] = reply.usage
        return reply

    def _find_journalled_reply(self, request: Request) -> dict[str, Any] | None:
        journal, key = self._cursor.journal, (request.question_key, request.attempt)
        with self._lock:
            occurrence = self._request_counts[key]
            self._request_counts[key] += 1
            contents = [reply.content for reply in journal.replies.get(key, ())]
        if journal.format_1_replies:
            was_asked = self._cursor.position < len(journal.steps)
            contents = find_format_1_replies(journal.format_1_replies, request, was_asked) + contents
        if occurrence and contents and not journal.spec.is_sequential:
            return contents[0] | {"usage": {}}  # the run's original model was sent no duplicates
        return contents[occurrence] if occurrence < len(contents) else None

    def _record_new_reply(self, request: Request) -> dict[str, Any]:
        cursor = self._cursor
        if cursor.is_replaying:
            raise ReplayDiverged("the quarantined model is asked a new question")
        cursor.require_live()
        if prefetched := cursor.journal.get_prefetched_reply(request.key):
            reply = replace(
                prefetched,
                question_key=request.question_key,
                attempt=request.attempt,
                position=cursor.position,
            )
            cursor.journal.use_prefetched_reply(prefetched, reply)
            self._unused_usages.pop(prefetched.question_key, None)
            return reply.content
        content = self._send_request(request, failures.RETRY_DELAYS)
        self._cost_meter.add_cost(content["cost"])
        cursor.journal.add_reply(ModelReply(request.question_key, request.attempt, cursor.position, content))
        return content

    def _send_request(self, request: Request, retry_delays: Iterable[float]) -> dict[str, Any]:
        """Return the reply as JSON, with its cost, so that a later change of price does not alter it."""
        self._cursor.journal.copy_deferred_results()
        model = self._model.load()
        self._cost_meter.authorize_request(self._model.role, model)
        start, cpu_start = perf_counter(), thread_time()
        reply = self._complete_with_retries(model, request, iter(retry_delays))
        wait_seconds = perf_counter() - start - (thread_time() - cpu_start)
        with self._lock:
            self.wait_durations.append(wait_seconds)
            self.max_request_length = max(self.max_request_length, len(request.text))
            self.max_reply_tokens = max(self.max_reply_tokens, reply.usage.input + reply.usage.output)
            self.max_reply_cost = max(self.max_reply_cost, reply.cost or Decimal(0))
        return reply.to_json() | {"cost": self._cost_meter.serialize_cost(self._model.role, reply)}

    def _complete_with_retries(self, model: Model, request: Request, delays: Iterator[float]) -> Reply:
        """Outages are retried, except a `ModelError`: the model has retried."""
        while True:
            try:
                if observer := find_observer():
                    send = partial(model.complete, request)
                    return observer.observe_model_request(self._model.role, model, send)
                return model.complete(request)
            except CamelishError:
                raise
            except Exception as error:
                if not failures.is_transient(error) or (delay := next(delays, None)) is None:
                    # The message of `error` may quote the prompt.
                    raise ModelError(
                        f"the {self._model.role} model failed with {type(error).__name__}"
                    ) from error
            self._cursor.wait_before_retry(delay)
