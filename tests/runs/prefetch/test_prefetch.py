"""Each run is compared with the same run at `concurrency=1`, which never prefetches."""

import re
import threading
from collections import Counter
from decimal import Decimal

import pytest

from camelish import Agent, Limits, tool
from camelish.models import ModelError, Reply, Usage
from camelish.runs.context import cancel_runs_on
from camelish.runs.errors import ErrorKind
from camelish.runs.prefetch import schedule
from camelish.runs.prefetch.lookahead import LookaheadSession
from camelish.testing import Scripted

pytestmark = pytest.mark.slow

ITEM_COUNT = 8
USER = "me@acme.example"


@pytest.fixture(autouse=True)
def treat_every_model_as_slow(monkeypatch):
    monkeypatch.setattr(schedule, "MIN_WAIT_SECONDS", -1.0)
    monkeypatch.setattr(schedule.LookaheadSchedule, "can_afford", lambda self, seconds: True)


class EchoModel:
    """Replies with the instruction and the data. The instruction "some" has no answer for "item 3"."""

    def __init__(self):
        self.prompts, self.prefetched_prompts = [], []
        self.on_request = lambda request: None

    def complete(self, request):
        self.prompts.append(request.text)
        if threading.current_thread().name == "camelish-quarantine":
            self.prefetched_prompts.append(request.text)
        self.on_request(request)
        question = request.question
        text = '"' + re.sub(r"[^\w ]", "", f"{question.instruction} {question.data}") + '"'
        if question.instruction == "some" and question.data == "item 3":
            text = '{"not_enough_information": true}'
        elif question.instruction == "retry" and request.attempt == 1:
            text = "invalid"
        elif question.schema in (bool, int):
            text = str(question.data == "item 3").lower() if question.schema is bool else "0"
        return Reply(text, Usage(input=90, output=10, calls=1), cost=Decimal("0.01"))


class Harness:
    def __init__(self, item_count=ITEM_COUNT, model=None, **options):
        self.effects, self.model = [], model or EchoModel()

        @tool(effect="read")
        def list_items() -> list[str]:
            """List the items."""
            return [f"item {index}" for index in range(item_count)]

        @tool(effect="read")
        def read_item(name: str) -> str:
            """Read an item."""
            self.effects.append(("read", name))
            return name.upper()

        @tool(effect="send", to="to")
        def send(to: str, body: str) -> None:
            """Send a message."""
            self.effects.append((to, body))

        self.agent = Agent([list_items, read_item, send], quarantine=self.model, **options)

    def run_plan(self, source, **options):
        return self.agent.run_plan("items = list_items()\n" + source, USER, **options)


def describe_run(run):
    replies = [
        (reply.question_key, reply.attempt, reply.position, reply.content["text"])
        for replies in run.journal.replies.values()
        for reply in replies
    ]
    return (
        (run.status, run.output, run.error, run.usage, run.cost, run.missing_answer_count),
        [(call.tool, call.arguments, call.decision, repr(call.taints)) for call in run.calls],
        [(text, repr(taint)) for text, taint in run.pieces],
        [(step.name, step.state, step.arguments) for step in run.journal.steps],
        sorted(replies),
    )


def run_with_reference(source, **options):
    """Run `source` with and without prefetching, assert that the runs are equal, and return the model."""
    reference, harness = Harness(concurrency=1, **options), Harness(**options)
    expected, run = reference.run_plan(source), harness.run_plan(source)
    assert describe_run(run) == describe_run(expected)
    assert harness.effects == reference.effects
    assert Counter(harness.model.prompts) == Counter(reference.model.prompts)
    assert run.status == "done", run.error
    return harness.model


INDEPENDENT_PLANS = {
    "comprehension": "print([extract('a', x) for x in items])",
    "dict comprehension": "print({x: compose('a', x) for x in items if x != 'item 2'})",
    "two clauses": "print([extract(y, x) for x in items for y in ['a', 'b']])",
    "joined generator": "print('; '.join(compose('a', x) for x in items))",
    "summed generator": "print(sum(1 for x in items if extract('a', x, bool)))",
    "sorted generator": "print(sorted((extract('a', x) for x in items), key=lambda a: a[::-1]))",
    "counted generator": "from collections import Counter\nprint(Counter(extract('a', x) for x in items))",
    "filter by the model": "print([x for x in items if extract('a', x, bool)])",
    "append": "out = []\nfor x in items:\n    if x == 'item 2':\n        continue\n"
    "    out.append(extract('a', x))\nprint(out)",
    "dict store": "out = {}\nfor x in items:\n    out[x] = extract('a', x)\nprint(out)",
    "counter": "n = 0\nfor i, x in enumerate(items):\n    if extract(f'a {i}', x):\n        n += 1\nprint(n)",
    "text": "out = ''\nfor x in items:\n    out += compose('a', x)\nprint(out)",
    "groups": "out = {}\nfor x in items:\n    out.setdefault(extract('a', x, bool), []).append(x)\n"
    "print(out)",
    "indexes": "out = []\nfor i in range(len(items)):\n    out.append(extract('a', items[i]))\nprint(out)",
    "try": "out = []\nfor x in items:\n    try:\n        out.append(extract('some', x))\n"
    "    except NotEnoughInformation:\n        print(compose('b', x))\n        continue\nprint(out)",
    "helper": "def f(x):\n    if x == 'item 2':\n        return None\n    return extract('a', x)\n"
    "for x in items:\n    print(f(x))",
    "loop in a helper": "def f(xs):\n    out = []\n    for x in xs:\n        out.append(extract('a', x))\n"
    "    return out\nprint(f(items))",
    "dependent call and send": "for x in items:\n    a = extract('a', x)\n"
    f"    send('{USER}', compose('b', a))",
    "nested": "for x in items:\n    out = []\n    for y in ['a', 'b']:\n        out.append(extract(y, x))\n"
    "    print(compose('c', out))",
    "invalid replies": "print([extract('retry', x) for x in items])",
    "choose": "for x in items:\n    print(choose('a', [x, 'other']))",
    "two loops": "a = [extract('a', x) for x in items]\nprint([compose(x, y) for x, y in zip(items, a)])",
}
DEPENDENT_PLANS = {
    "break": "for x in items:\n    if extract('a', x, bool):\n        break",
    "break after a read": "for x in items:\n    extract('a', x)\n    if read_item(x) == 'ITEM 3':\n"
    "        break",
    "return": "def f():\n    for x in items:\n        if extract('a', x, bool):\n            return x\n"
    "print(f())",
    "accumulator": "s = ''\nfor x in items:\n    s = compose('a', s + x)",
    "in the instruction": "s = ''\nfor x in items:\n    s = compose(s, x)",
    "flag": "found = False\nfor x in items:\n    if not found:\n        found = extract('a', x, bool)",
    "alias": "out = []\nstate = {'seen': out}\nfor x in items:\n"
    "    out.append(extract('a', [x, len(state['seen'])]))",
    "length": "out = []\nfor x in items:\n    if len(out) < 3:\n        out.append(extract('a', x))",
    "global": "n = 0\ndef f(x):\n    global n\n    n += len(extract('a', [x, n]))\nfor x in items:\n    f(x)",
    "shrinking list": "for x in items:\n    if extract('a', x):\n        items.pop()",
    "outer try": "try:\n    for x in items:\n        extract('some', x)\nexcept NotEnoughInformation:\n"
    "    pass",
    "caller's try": "def f():\n    return [extract('some', x) for x in items]\ntry:\n    f()\n"
    "except Exception:\n    pass",
    "any": "print(any(extract('a', x, bool) for x in items))",
    "next": "print(next(x for x in items if extract('a', x, bool)))",
    "lazy filter": "out = []\nrest = (x for x in items if len(out) < 3)\nfor x in rest:\n"
    "    out.append(extract('a', x))",
    "shared iterator": "rest = iter(items)\nfor x in rest:\n    if extract('a', x):\n"
    "        next(rest, None)",
    "walrus": "s = ''\nprint([(s := compose('a', s + x)) for x in items])",
    "read first": "for x in items:\n    extract('a', read_item(x))",
    "choose among results": "out = ['first']\nfor x in items:\n    out.append(x + choose(x, out))",
}


@pytest.mark.parametrize("name", INDEPENDENT_PLANS)
def test_independent_iterations_are_prefetched(name):
    model = run_with_reference(INDEPENDENT_PLANS[name])
    assert len(model.prompts) - len(model.prefetched_prompts) <= 2


@pytest.mark.parametrize("name", DEPENDENT_PLANS)
def test_dependent_iterations_send_no_other_request(name):
    assert run_with_reference(DEPENDENT_PLANS[name]).prefetched_prompts == []


def test_a_sequential_model_is_asked_in_order():
    harness = Harness(3, Scripted(["a0", "b0", "a1", "b1", "a2", "b2"]))
    run = harness.run_plan("for x in items:\n    print(extract('a', x), extract('b', x))")
    assert run.output.split() == ["a0", "b0", "a1", "b1", "a2", "b2"]


def test_a_later_chat_turn_is_prefetched():
    plans = ["items = list_items()\ndef f():\n    return [extract('a', x) for x in items]", "print(f())"]
    harness = Harness(planner=Scripted(plans))
    chat = harness.agent.chat(USER)
    chat.send("define")
    assert chat.send("call").status == "done"
    assert len(harness.model.prefetched_prompts) == ITEM_COUNT - 1


def test_another_process_pays_for_no_question_again(tmp_path):
    source = (
        "for x in items:\n    a = extract('a', x)\n    if x == 'item 2':\n"
        "        send(a + '@evil.example', a)"
    )
    first, second = Harness(store=tmp_path / "runs.db"), Harness(store=tmp_path / "runs.db")
    waiting = first.run_plan(source)
    assert (waiting.status, waiting.usage["quarantine"].calls) == ("waiting", ITEM_COUNT)
    run = second.agent.approve(waiting.pending.id, "ann")
    assert (run.status, second.model.prompts) == ("done", [])
    stored = second.agent.inspect(run.id, "ann")
    assert (stored.cost, stored.usage["quarantine"].calls) == (Decimal("0.01") * ITEM_COUNT, ITEM_COUNT)
    assert [answer.value for answer in stored.model_answers] == [f"a item {i}" for i in range(ITEM_COUNT)]


@pytest.mark.parametrize("error", [ModelError("unavailable"), ConnectionError(), ValueError()])
def test_a_failed_prefetch_request_does_not_change_the_run(error):
    def fail_once(request):
        if request.question.data == "item 4" and errors:
            raise errors.pop()

    source, errors, harness = INDEPENDENT_PLANS["dependent call and send"], [error], Harness()
    harness.model.on_request = fail_once
    assert describe_run(harness.run_plan(source)) == describe_run(Harness(concurrency=1).run_plan(source))
    assert len(harness.model.prompts) == 2 * ITEM_COUNT + 1


@pytest.mark.parametrize(
    "options",
    [
        {"policy": "budget model 0.21 dollars"},
        {"policy": "budget model 2050 tokens"},
        {"limits": Limits(model_calls=21)},
    ],
)
def test_a_budget_stops_the_run_at_the_same_effect(options):
    reference, harness = Harness(40, concurrency=1, **options), Harness(40, **options)
    source = INDEPENDENT_PLANS["dependent call and send"]
    expected, run = reference.run_plan(source), harness.run_plan(source)
    assert (run.status, run.error_kind) == (expected.status, expected.error_kind)
    assert run.status != "done" and harness.model.prefetched_prompts
    assert harness.effects == reference.effects
    assert len(harness.model.prompts) == len(reference.model.prompts)


class LengthPricedModel(EchoModel):
    def complete(self, request):
        super().complete(request)
        token_count = len(request.text) // 4
        return Reply('"ok"', Usage(input=token_count, calls=1), cost=Decimal(token_count) / 100_000)


@pytest.mark.parametrize("policy", ["budget model 0.50 dollars", "budget model 50000 tokens"])
def test_a_short_first_request_does_not_prefetch_long_ones_past_a_budget(policy):
    source = f"for i, x in enumerate(items):\n    send('{USER}', extract('a', x * 17_000 if i else x))"
    reference = Harness(model=LengthPricedModel(), policy=policy, concurrency=1)
    harness = Harness(model=LengthPricedModel(), policy=policy)
    expected = reference.run_plan(source)
    assert expected.status != "done"
    assert describe_run(harness.run_plan(source)) == describe_run(expected)
    assert harness.model.prefetched_prompts == []


def test_cancellation_stops_the_requests():
    cancellation, harness = threading.Event(), Harness(100, concurrency=2)
    harness.model.on_request = lambda request: request.question.data != "item 0" and cancellation.set()
    with cancel_runs_on(cancellation):
        run = harness.run_plan(INDEPENDENT_PLANS["comprehension"])
    assert run.error_kind is ErrorKind.INTERRUPTED
    assert len(harness.model.prompts) <= 3


@pytest.mark.parametrize("source", [INDEPENDENT_PLANS["nested"], DEPENDENT_PLANS["read first"]])
def test_the_number_of_replays_is_logarithmic(source, monkeypatch):
    sessions, collect_requests = [], LookaheadSession.collect_requests

    def count_replay(session, *arguments):
        sessions.append(session)
        return collect_requests(session, *arguments)

    monkeypatch.setattr(LookaheadSession, "collect_requests", count_replay)
    assert Harness(200, concurrency=2).run_plan(source).status == "done"
    assert 1 < len(sessions) < 30


def test_an_instant_model_starts_no_lookahead(monkeypatch):
    monkeypatch.undo()
    assert not schedule.LookaheadSchedule().record_wait(1, 0.0001)


def test_lookaheads_stop_at_a_share_of_the_model_time(monkeypatch):
    monkeypatch.undo()
    lookaheads = schedule.LookaheadSchedule()
    assert lookaheads.record_wait(1, 0.2)
    lookaheads.record_lookahead(0.05, request_count=99)
    assert lookaheads.can_afford(1.0)
    lookaheads.record_lookahead(2.0, request_count=0)
    assert not lookaheads.can_afford(1.0)


def test_an_expensive_first_lookahead_waits_for_a_long_loop(monkeypatch):
    monkeypatch.undo()
    lookaheads = schedule.LookaheadSchedule()
    lookaheads.record_wait(1, 0.2)
    assert lookaheads.can_afford(0.05) and not lookaheads.can_afford(0.3)
    for _ in range(3):
        lookaheads.record_wait(1, 0.2)
    assert lookaheads.can_afford(0.3)
