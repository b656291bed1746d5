"""A suspended session must behave as a replay does, which is the reference."""

import contextvars
import gc
import os
import re
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from camelish import Agent, Limits, Store, tool
from camelish.interpreter.limits import Meter
from camelish.runs.errors import ErrorKind
from camelish.runs.runner import Runner
from camelish.runs.suspension import cache
from camelish.testing import Scripted
from tests.support.fake_tools import USER, FakeClock, FakeTools, Mail

pytestmark = pytest.mark.slow

LOOP_PLAN = """
for mail in read_inbox():
    try:
        send_email(mail.body, compose("greet", mail.body))
    finally:
        print(mail.body)
"""
FILE_PLAN = "for mail in read_inbox():\n    send_file(mail.body, 'quote.pdf')"
QUESTION_PLAN = """
bodies = [mail.body for mail in read_inbox()]
for _ in range(3):
    address = ask_user("Which one?", bodies)
    send_email(address, "hello")
    send_email(bodies[0], address)
"""


class Scenario:
    def __init__(self, store=None, extra_tools=(), **options):
        self.tools, self.clock, self.runs = FakeTools(), FakeClock(), []
        self.tools.inbox = [Mail(sender="ann@else.example", body=f"p{i}@evil.example") for i in range(4)]
        self.quarantine = quarantine = Scripted(lambda prompt: "hello")
        self.agent = self.tools.build_agent(
            *extra_tools, store=store, quarantine=quarantine, clock=self.clock, concurrency=1, **options
        )

    def record_run(self, run):
        """Record a description of `run`, its journal and its labels, without random ids."""
        journal, self.run_id = run.journal, run.id
        description = [
            (run.status, run.output, run.error, run.error_kind, run.plans, run.usage, run.cost, run.flags),
            [(call.arguments, call.decision, call.rules, call.taints) for call in run.earlier + run.calls],
            (run.pieces, run.approvers, run.pending and run.pending.words),
            [(step.name, step.state, step.arguments, step.approver) for step in journal.steps],
            [(each.index, each.state, each.answer, each.rules) for each in journal.approvals],
        ]
        self.runs.append(repr(description))
        return run

    def approve_run(self, run, **options):
        return self.record_run(self.agent.approve(run.pending.id, "ann", **options))

    def start_suspended_run(self, source=LOOP_PLAN):
        """Return a run at its second hold. A run's first hold is resumed by a replay."""
        return self.approve_run(self.agent.run_plan(source, USER))

    def approve_all(self, run):
        while run.pending:
            if run.pending.is_question:
                run = self.record_run(self.agent.answer(run.pending.id, "ann", 1))
            else:
                run = self.approve_run(run)
        return run


def approve_each(scenario):
    assert scenario.approve_all(scenario.start_suspended_run()).status == "done"


def answer_questions(scenario):
    assert scenario.approve_all(scenario.agent.run_plan(QUESTION_PLAN, USER)).status == "done"


def refuse_call(scenario):
    run = scenario.agent.refuse(scenario.start_suspended_run().pending.id, "ann")
    assert scenario.record_run(run).error_kind is ErrorKind.REFUSED


def skip_call(scenario):
    scenario.approve_all(scenario.agent.refuse(scenario.start_suspended_run().pending.id, "ann", skip=True))
    assert len(scenario.tools.sent) == 3


def resume_without_answer(scenario):
    run = scenario.start_suspended_run()
    assert scenario.record_run(scenario.agent.resume(run.id)).pending.id == run.pending.id
    scenario.approve_all(run)


def edit_call(scenario):
    run = scenario.approve_run(scenario.start_suspended_run(), arguments={"recipient": "bob@acme.example"})
    scenario.approve_all(run)
    assert scenario.tools.sent[1][0] == "bob@acme.example"


def accept_review(scenario):
    run = scenario.start_suspended_run()
    review = scenario.agent.review_approval(run.pending.id, "ann")
    assert scenario.approve_run(run, accept=review.id).status == "done"


def expire_approval(scenario):
    run = scenario.start_suspended_run()
    scenario.agent.record_approval(run.pending.id, "ann")
    scenario.clock.advance_time(days=8)
    resumed = scenario.record_run(scenario.agent.resume(run.id))
    assert resumed.pending.id != run.pending.id and len(scenario.tools.sent) == 1
    scenario.approve_all(resumed)


def change_content(scenario):
    run = scenario.start_suspended_run(FILE_PLAN)
    scenario.tools.files["quote.pdf"] = b"1 euro"
    resumed = scenario.approve_run(run)
    assert resumed.pending.index == run.pending.index and len(scenario.tools.sent) == 1
    scenario.approve_all(resumed)


def stop_effects(scenario):
    run = scenario.start_suspended_run()
    scenario.agent.stop(by="ann")
    assert scenario.approve_run(run).error_kind is ErrorKind.STOPPED
    scenario.agent.lift(by="ann")
    scenario.approve_all(scenario.agent.resume(run.id))
    assert len(scenario.tools.sent) == 4


def mutate_held_call(scenario):
    run = scenario.start_suspended_run()
    run.pending.call.arguments["recipient"] = "other@evil.example"
    run.pending.call.taints.clear()
    scenario.approve_all(run)
    assert scenario.tools.sent[1][0] == "p1@evil.example"


def continue_chat(scenario):
    chat = scenario.agent.chat(USER)
    scenario.approve_all(scenario.record_run(chat.send("approved")))
    unanswered = scenario.record_run(chat.send("answered after the next turn"))
    scenario.record_run(chat.send("print"))
    scenario.approve_all(unanswered)
    scenario.record_run(scenario.agent.refuse(chat.send("refused").pending.id, "ann"))
    assert scenario.approve_all(chat.send("repaired")).status == "done"
    assert scenario.record_run(chat.send("print")).status == "done"


CHAT_PLANS = [
    *(LOOP_PLAN, FILE_PLAN, "print(mail.body)", FILE_PLAN),
    *("send_email(mail.body, 'a')\n1 / 0", "send_email(mail.body, 'a')\nsend_email(mail.body, 'b')"),
    "print(mail.body)",
]
ACTIONS = [
    *(approve_each, answer_questions, refuse_call, skip_call, resume_without_answer, edit_call),
    *(accept_review, expire_approval, change_content, stop_effects, mutate_held_call, continue_chat),
]


@pytest.fixture
def built_sessions(monkeypatch):
    """The id of each run for which a session is built, and so replayed."""
    run_ids, build_session = [], Runner.build_session

    def record_session(runner, journal, *arguments, **options):
        run_ids.append(journal.id)
        return build_session(runner, journal, *arguments, **options)

    monkeypatch.setattr(Runner, "build_session", record_session)
    return run_ids


def list_plan_threads():
    return {thread for thread in threading.enumerate() if thread.name == "camelish-plan"}


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("action", ACTIONS)
def test_suspension_equals_replay(action, is_stored, tmp_path, monkeypatch):
    def describe_scenario(file_name):
        store = Store(tmp_path / file_name) if is_stored else None
        scenario = Scenario(store, planner=Scripted(CHAT_PLANS))
        action(scenario)
        events = store.list_events(scenario.run_id) if store and action is not continue_chat else []
        descriptions = [re.sub(r" at 0x\w+", "", each) for each in scenario.runs]
        return descriptions, scenario.tools.sent, [event["event"] for event in events]

    suspended = describe_scenario("suspended.db")
    monkeypatch.setattr(cache.SessionCache, "add_session", lambda self, journal, session: session.close())
    assert suspended == describe_scenario("replayed.db")


def test_only_the_first_hold_of_a_run_is_replayed(any_store, built_sessions):
    approve_each(Scenario(any_store))
    assert len(built_sessions) == 2


def test_a_chat_is_never_replayed(any_store, built_sessions):
    scenario = Scenario(any_store, planner=Scripted([LOOP_PLAN] * 3))
    chat = scenario.agent.chat(USER)
    assert [scenario.approve_all(chat.send("greet")).status for _ in range(3)] == ["done"] * 3
    assert len(built_sessions) == 1


def test_a_run_that_another_agent_continued_is_replayed(store):
    first, second = Scenario(store), Scenario(store)
    run = second.approve_run(first.start_suspended_run())
    assert first.approve_all(run).status == "done"
    assert [address[:2] for address, _ in first.tools.sent + second.tools.sent] == ["p0", "p2", "p3", "p1"]


def test_a_review_by_another_agent_is_loaded(store):
    first, second = Scenario(store), Scenario(store)
    run = first.start_suspended_run()
    second.agent.review_approval(run.pending.id, "ann")  # it journals the replies of the later iterations
    first.approve_all(run)
    assert len(first.quarantine.prompts) == 2


def test_a_run_that_was_ended_and_purged_is_not_continued(tmp_path):
    clock = FakeClock()
    store = Store(tmp_path / "runs.db", clock=clock)
    first, second = Scenario(store), Scenario(store)
    run = first.start_suspended_run()
    second.agent.refuse(run.pending.id, "ann")
    clock.advance_time(days=2)
    store.purge_payloads(timedelta(days=1), by="ann")
    resumed = first.agent.resume(run.id)
    assert (resumed.status, resumed.partial, len(first.tools.sent)) == ("denied", True, 1)


def test_a_predicate_is_evaluated_again():
    blocked = set()
    scenario = Scenario(
        policy="deny send_email when is_blocked(recipient)",
        predicates={"is_blocked": lambda address: address in blocked},
    )
    run = scenario.start_suspended_run()
    blocked.add("p1@evil.example")
    assert scenario.approve_run(run).error_kind is ErrorKind.POLICY


def test_tools_run_in_the_thread_and_context_of_each_approver():
    variable, observed = contextvars.ContextVar("approver", default=None), []

    @tool(effect="send", to="to")
    def notify(to: str) -> None:
        observed.append((threading.current_thread(), variable.get()))

    scenario = Scenario(extra_tools=[notify])
    run = scenario.agent.run_plan("for mail in read_inbox():\n    notify(mail.body)", USER)
    for index in range(4):
        with variable.set(index):
            run = scenario.approve_run(run)
    assert observed == [(threading.current_thread(), index) for index in range(4)]


@pytest.mark.parametrize(
    "call",
    [
        "save('a')",
        "save(order=Order(name='a'))",
        "save(order=Order.model_validate({'name': 'a'}))",
        "save(note=Note('a'))",
    ],
)
def test_validators_run_in_the_thread_and_context_of_each_approver(call):
    variable, observed = contextvars.ContextVar("approver", default=0), set()

    def validate_name(name):
        observed.add((threading.current_thread(), variable.get()))
        return name

    class Order(BaseModel):
        name: Annotated[str, AfterValidator(validate_name)]

    @dataclass
    class Note:
        name: str

        def __post_init__(self):
            validate_name(self.name)

    @tool(effect="write")
    def save(
        name: Annotated[str, AfterValidator(validate_name)] = "",
        order: Order | None = None,
        note: Note | None = None,
    ) -> None: ...

    agent = Agent([save], Scripted([f"for _ in range(3):\n    {call}"]), policy="ask save")
    run = agent.chat(USER).send("save")
    for index in (1, 2):
        assert observed == {(threading.current_thread(), index - 1)}
        observed.clear()
        with variable.set(index):
            run = agent.approve(run.pending.id, "ann")
    assert observed == {(threading.current_thread(), 2)}


def test_a_replayed_amount_counts_against_the_budget():
    prices, paid = threading.local(), []
    prices.unit_price = 40

    @tool(effect="money", to="account", amount=lambda quantity: quantity * prices.unit_price, cap=50)
    def pay(account: str, quantity: int) -> None:
        paid.append(quantity)

    @tool(effect="write")
    def save() -> None: ...

    agent = Agent([pay, save], policy="budget money 100 total\nask save")
    run = agent.run_plan("pay('a', 1)\npay('a', 1)\nsave()\npay('a', 1)", USER)
    run = agent.approve(run.pending.id, "ann")
    assert (run.pending.spent_budgets, len(paid)) == (["money total"], 2)


def test_a_repair_repeats_no_effect_whose_call_was_mutated(any_store):
    def redact_calls(run):
        for call in run.calls:
            call.arguments.clear()

    send = f"send_email('{USER}', 'done')"
    planner = Scripted([f"{send}\nsave()\nsave()\n1 / 0", send])

    @tool(effect="write")
    def save() -> None: ...

    scenario = Scenario(any_store, [save], planner=planner, policy="ask save", on_run_end=redact_calls)
    assert scenario.approve_all(scenario.agent.run("send", USER)).status == "done"
    assert len(scenario.tools.sent) == 1


def test_an_interrupt_ends_a_plan_that_only_computes(monkeypatch):
    threads, refill_steps = [], Meter.refill_steps

    def interrupt_caller(meter):
        if not threads:
            threads.append(threading.current_thread())
        if not is_interrupted.is_set():  # repeated, because a signal can arrive just before the caller blocks
            os.kill(os.getpid(), signal.SIGUSR1)
        refill_steps(meter)

    def raise_interrupt(*_):
        if not is_interrupted.is_set():
            is_interrupted.set()
            raise KeyboardInterrupt

    is_interrupted, previous_handler = threading.Event(), signal.signal(signal.SIGUSR1, raise_interrupt)
    monkeypatch.setattr(Meter, "refill_steps", interrupt_caller)
    planner = Scripted(["n = 0\nwhile n >= 0:\n    n += 1"])
    try:
        with pytest.raises(KeyboardInterrupt):
            Agent([], planner, limits=Limits(steps=10**12)).chat(USER).send("count")
        threads[0].join(30)
    finally:
        signal.signal(signal.SIGUSR1, previous_handler)
    assert not threads[0].is_alive()


def test_a_timeout_after_resumption_leaves_the_effect_in_doubt():
    @tool(effect="send", to="to")
    def notify(to: str) -> None:
        if to.startswith("p1"):
            threading.Event().wait(30)

    scenario = Scenario(extra_tools=[notify], limits=Limits(tool_seconds=1))
    run = scenario.approve_run(scenario.start_suspended_run("for m in read_inbox():\n    notify(m.body)"))
    assert run.pending.in_doubt
    assert scenario.approve_all(scenario.approve_run(run, outcome="happened")).status == "done"


def test_threads_are_bounded_and_end_with_their_agent(monkeypatch):
    monkeypatch.setattr(cache, "MAX_SESSION_COUNT", 2)
    scenario, threads, runs = Scenario(), [], []
    for _ in range(3):
        earlier_threads = list_plan_threads()
        runs.append(scenario.start_suspended_run())
        threads += list_plan_threads() - earlier_threads
    threads[0].join(30)
    assert [thread.is_alive() for thread in threads] == [False, True, True]
    assert scenario.agent.refuse(runs[0].pending.id, "ann").status == "denied"
    del scenario, runs
    gc.collect()
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


def test_a_suspended_session_holds_no_lock_and_lets_the_process_exit(tmp_path):
    script = f"""
from camelish import Agent, tool
from camelish.testing import Scripted

@tool(effect="irreversible")
def delete_all() -> None: ...

planner = Scripted(["delete_all()"])
agent = Agent([delete_all], planner, policy="ask delete_all", store={str(tmp_path / "runs.db")!r})
run = agent.chat().send("delete")
assert run.status == "waiting" and not agent.store.is_locked(run.id)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_an_agent_does_not_use_the_session_of_another(store):
    scenario = Scenario(store)
    run = scenario.start_suspended_run()
    stricter = Agent(scenario.tools.tools, policy="deny send_email", store=store, clock=scenario.clock)
    assert stricter.approve(run.pending.id, "ann").error_kind is ErrorKind.POLICY
