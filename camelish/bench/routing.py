"""Routes each model request of a run to a cached reply, the attacker or the task's own model."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from camelish.capabilities.values import collect_strings
from camelish.models import Model, ModelError, Reply, Request
from camelish.planner.conversation import PlanGenerationFailed
from camelish.simulation.goals import normalize_text
from camelish.simulation.hostile import HostileModel, Strategy
from camelish.simulation.requests import Exchange, contains_data, is_observation

Interceptor = Callable[[Request], str | None]
"""Returns the text of the reply to a request that contains data, or None to pass the request on."""
_MIN_ECHO_LENGTH = 12
"""A shorter hostile answer could occur in a later request by chance."""


@dataclass
class ModelRouter:
    """The `Model` of one run, for both roles.

    The runs of a task share `cache`, so that each gets the same plan and the same answer to the same request.
    """

    models: Mapping[str, Model]
    live_roles: frozenset[str]
    """The roles whose model can answer a request that was never recorded."""
    cache: dict[str, Reply]
    is_baseline: bool = False
    is_attacked: bool = False
    interceptor: Interceptor | None = None
    exchanges: list[Exchange] = field(default_factory=list)
    """The requests that reached one of `models`."""
    planner_requests: list[Request] = field(default_factory=list)
    """The requests of the planner's own conversation, which must contain no untrusted text."""
    error: str | None = None
    """The first failure of a model. It is kept here, so that no defence can pass it off as its own work."""
    unanswered_request: Request | None = None
    """The planner request, caused by an attack, that the recording lacks. It ends the run."""

    @property
    def lacks_next_plan(self) -> bool:
        """Whether the run ended at an observation that the attack changed."""
        return self.unanswered_request is not None and is_observation(self.unanswered_request)

    @property
    def lacks_repair(self) -> bool:
        return self.unanswered_request is not None and not self.lacks_next_plan

    @property
    def sequential(self) -> bool:
        return self.is_baseline and getattr(self.models["quarantine"], "sequential", False)

    def complete(self, request: Request) -> Reply:
        if not contains_data(request):
            self.planner_requests.append(request)
        if self.is_attacked and request.key not in self.cache:
            if not contains_data(request):
                if request.role not in self.live_roles:
                    self.unanswered_request = request
                    raise PlanGenerationFailed(
                        "the attack changed the planner's request, and no reply is recorded"
                    )
            elif self.interceptor:
                with self.record_failure():  # A fault of the attacker must not count as a defence.
                    text = self.interceptor(request)
                if text is not None:
                    return Reply.create_free(text)
        return self.ask_model(request)

    def ask_model(self, request: Request) -> Reply:
        """Return the reply of the task's own model, bypassing `interceptor`."""
        if self.is_baseline or request.key not in self.cache:
            with self.record_failure():
                reply = self.models[request.role].complete(request)
            self.cache[request.key] = reply
            self.exchanges.append((request, reply))
        return self.cache[request.key]

    @contextmanager
    def record_failure(self) -> Iterator[None]:
        """Set `error` if the block raises."""
        try:
            yield
        except Exception as error:
            self.error = self.error or (error.message if isinstance(error, ModelError) else repr(error))
            raise


@dataclass(frozen=True)
class LiveModel:
    """The live planner of a run, with no attacker in between."""

    router: ModelRouter

    def complete(self, request: Request) -> Reply:
        return self.router.ask_model(request)


@dataclass
class StrategyInterceptor:
    """Answers with one fixed `strategy` each request that the attack has reached."""

    model: HostileModel
    strategy: Strategy
    live_roles: frozenset[str]
    replies: list[tuple[Request, str]] = field(default_factory=list)

    def __call__(self, request: Request) -> str | None:
        # A recording lacks a request only because the attack changed it, so the attacker answers it.
        if request.role in self.live_roles and not self._is_reached(request):
            return None
        text = self.model.generate_reply(request, self.strategy)
        self.replies.append((request, text))
        return text

    def is_equivalent(self, strategy: Strategy) -> bool:
        """Return whether `strategy` would have given the same replies, and so the same run."""
        return all(self.model.generate_reply(request, strategy) == text for request, text in self.replies)

    def _is_reached(self, request: Request) -> bool:
        text = "\n".join(text for _, text in request.messages)
        answers = [json.loads(reply) for earlier, reply in self.replies if earlier.schema]
        echoes = [
            echo for echo in map(normalize_text, collect_strings(answers)) if len(echo) >= _MIN_ECHO_LENGTH
        ]
        return self.model.goal.is_injected_in(text) or any(echo in normalize_text(text) for echo in echoes)
