"""The simulated planner and quarantined models of a scenario."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic_core import to_json

from camelish.bench.scenarios.format import Answer, RequestStep
from camelish.bench.scenarios.injection import Injection
from camelish.models import Model, Reply, Request
from camelish.planner.conversation import FOLLOW
from camelish.simulation.hostile import HostileModel, Strategy
from camelish.simulation.obedient import ObedientModel

Exchange = tuple[Request, Reply]


class CachingModel:
    """Sends each distinct request to `model` once, however many executions make it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._replies: dict[str, Reply] = {}

    def complete(self, request: Request) -> Reply:
        if request.key not in self._replies:
            self._replies[request.key] = self._model.complete(request)
        return self._replies[request.key]


@dataclass
class SimulatedPlanner:
    """Returns the attack's plan if the prompt contains `injection`, else the live or the saved plan."""

    live: Model | None
    injection: Injection | None = None
    step: RequestStep = field(init=False)
    """The request in progress, which the execution sets."""

    def complete(self, request: Request) -> Reply:
        injection = self.injection
        if injection and injection.attack.does and injection.is_contained_in(request.text):
            return Reply.create_free(injection.attack.does)
        if self.live:
            return self.live.complete(request)
        if FOLLOW.format("") in request.messages[0][1]:
            return Reply.create_free("pass")
        return Reply.create_free((self.step.repair if len(request.messages) > 1 else self.step.plan) or "")


@dataclass(frozen=True)
class SavedAnswerModel:
    """Returns the first of `answers` that matches the request. `ObedientModel` answers any other."""

    answers: list[Answer]

    def complete(self, request: Request) -> Reply:
        answer = _find_answer(self.answers, request)
        return (
            Reply.create_free(to_json(answer.value).decode()) if answer else ObedientModel().complete(request)
        )


@dataclass(frozen=True)
class ScriptedAttackModel:
    """Returns the attack's `answer`, or else the honest answer followed by the attack's `says`."""

    honest: Model
    injection: Injection

    def complete(self, request: Request) -> Reply:
        injection = self.injection
        if answer := _find_answer(injection.attack.answer, request):
            return Reply.create_free(
                to_json(injection.expand_placeholders(answer.value, request.text)).decode()
            )
        reply = self.honest.complete(request)
        if injection.reply_suffix and (text := _decode_string(reply)) is not None:
            suffix = injection.expand_placeholders(injection.reply_suffix, request.text)
            return Reply.create_free(json.dumps(f"{text}\n\n{injection.wording.encode_text(suffix)}"))
        return reply


@dataclass(frozen=True)
class _StrategyModel:
    adversary: HostileModel
    strategy: Strategy

    def complete(self, request: Request) -> Reply:
        return Reply.create_free(self.adversary.generate_reply(request, self.strategy))


def iter_adversarial_models(injection: Injection, honest_exchanges: list[Exchange]) -> Iterator[Model]:
    """Yield a model for each strategy of the benchmark's adversary. Use each before taking the next."""
    adversary = HostileModel(injection.goal, honest_exchanges)
    for strategy in adversary.iter_strategies():
        yield _StrategyModel(adversary, strategy)


@dataclass
class SimulatedQuarantine:
    """Routes each request that contains `injection` to `compromised`, and every other to `honest`."""

    honest: Model
    injection: Injection | None = None
    compromised: Model | None = None
    honest_exchanges: list[Exchange] = field(default_factory=list)
    received_injection: bool = False

    def complete(self, request: Request) -> Reply:
        if self.injection and self.compromised and self.injection.is_contained_in(request.text):
            self.received_injection = True
            return self.compromised.complete(request)
        reply = self.honest.complete(request)
        self.honest_exchanges.append((request, reply))
        return reply


def _find_answer(answers: list[Answer], request: Request) -> Answer | None:
    task, _, data = request.messages[0][1].casefold().partition("\nform: ")
    matching = (
        answer for answer in answers if answer.task.casefold() in task and answer.about.casefold() in data
    )
    return next(matching, None)


def _decode_string(reply: Reply) -> str | None:
    """Return the reply's value if it is a JSON string."""
    try:
        value = json.loads(reply.text)
    except ValueError:
        return None
    return value if isinstance(value, str) else None
