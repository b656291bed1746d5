"""`ask_user`: the picked value, passed whole, counts as named."""

import asyncio
from datetime import timedelta

import pytest

from camelish.runs.errors import ApprovalConflict, InvalidArgument
from tests.support.choice_tools import ANNA, EVE, TOM, USER, is_call_held
from tests.support.fake_tools import FakeClock

ASK = 'account = ask_user("Which account?", ["FR76", read_page()])\n'
PAY = ASK + "pay(account, 10)"
ADDRESS = 'address = ask_user("To whom?", [mail.body.split()[-1] for mail in list_mail()])\n'
SENDER = 'address = ask_user("To whom?", [mail.sender for mail in list_mail()])\n'


def pick_last_option(approval):
    return len(approval.options) - 1 if approval.is_question else None


def test_question_waits_and_survives_a_restart(tools, any_store):
    agent = tools.build_agent(store=any_store)
    question = agent.run_plan(PAY, USER).pending
    assert (question.is_question, question.question) == (True, "Which account?")
    assert [(each.value, each.authors) for each in question.options] == [
        ("FR76", ()),
        ("DE89", ("read_page",)),
    ]
    agent = tools.build_agent(store=any_store) if any_store else agent
    assert agent.resume(question.run_id).pending.id == question.id
    assert agent.inspect(question.run_id, USER).pending.options == question.options
    run = agent.answer(question.id, "boss", index=1)
    assert (run.status, tools.effects) == ("done", [("pay", "DE89", 10)])
    outcome = agent.inspect(run.id, USER).outcomes[1]
    assert (outcome.status, outcome.approver, outcome.option_index) == ("done", "boss", 1)
    with pytest.raises(ApprovalConflict):
        agent.answer(question.id, "boss", index=0)


def test_answer_is_replayed_after_a_later_hold(tools, any_store):
    agent = tools.build_agent(store=any_store, approver=pick_last_option)
    held = agent.run_plan(f'{ASK}pay("FR76", 99)\npay(account, 10)', USER).pending
    assert agent.approve(held.id, USER).status == "done"
    assert tools.effects[-1] == ("pay", "DE89", 10)


def test_async_answer(tools):
    agent = tools.build_agent()
    question = agent.run_plan(PAY, USER).pending
    assert asyncio.run(agent.aanswer(question.id, USER, index=0)).status == "done"
    assert tools.effects == [("pay", "FR76", 10)]


@pytest.mark.parametrize("index", [-1, 2, True, "0", 0.0, None])
def test_invalid_index_leaves_the_question_pending(tools, index):
    agent = tools.build_agent()
    question = agent.run_plan(PAY, USER).pending
    with pytest.raises(InvalidArgument):
        agent.answer(question.id, USER, index)
    assert agent.resume(question.run_id).pending.id == question.id


def test_approving_picks_no_option(tools, optional_store):
    agent = tools.build_agent(store=optional_store, approver=lambda approval: True)
    question = agent.run_plan(PAY, USER).pending
    for answer_question in (
        lambda: agent.approve(question.id, USER),
        lambda: agent.approve(question.id, USER, arguments={"options": ["EVIL1"]}),
        lambda: agent.refuse(question.id, USER, skip=True),
        lambda: agent.review_approval(question.id, USER),
    ):
        with pytest.raises(ApprovalConflict):
            answer_question()
    assert (agent.resume(question.run_id).pending.id, tools.effects) == (question.id, [])


def test_held_call_takes_no_index(tools):
    agent = tools.build_agent(approver=lambda approval: 0)
    with pytest.raises(ApprovalConflict):
        agent.answer(agent.run_plan("pay(read_page(), 10)", USER).pending.id, USER, index=0)


def test_refusal_ends_the_run(tools, optional_store):
    agent = tools.build_agent(store=optional_store)
    run = agent.refuse(agent.run_plan(PAY, USER).pending.id, USER)
    assert (run.status, run.error_kind, run.outcomes[1].status) == ("denied", "refused", "refused")
    assert tools.run_plan(PAY, approver=lambda approval: False).status == "denied"


def test_expired_question_is_asked_again(tools):
    clock = FakeClock()
    agent = tools.build_agent(clock=clock, approval_ttl=timedelta(hours=1))
    question = agent.run_plan(PAY, USER).pending
    clock.advance_time(hours=2)
    run = agent.answer(question.id, USER, index=1)
    assert (run.pending.is_question, run.pending.id != question.id, tools.effects) == (True, True, [])


def test_review_ends_at_a_question(tools):
    agent = tools.build_agent()
    review = agent.review_approval(agent.run_plan(f'pay("FR76", 99)\n{PAY}', USER).pending.id, USER)
    assert (review.calls, review.is_complete) == ([], False)


@pytest.mark.parametrize(
    "plan",
    [
        ADDRESS + 'send(address, read_document("salaries"))',
        ADDRESS + 'send([address], "Hi")',
        SENDER + 'send(address, read_document("salaries"))',
        'send(ask_user("To whom?", [list_mail()[2].body.split()[-1:]]), "Hi")',
        'send("bob@acme.example", read_document(ask_user("Which?", [read_page()])))',
        'send(ask_user("Which mail?", list_mail()).sender, "Hi")',
        'if ask_user("Pay?", ["no", "yes"]) == "yes":\n    pay("DE89", 10)',
        'pay("DE89", ask_user("How much?", [len(read_page())]))',
    ],
)
def test_picked_value_counts_as_named(tools, plan):
    assert (tools.run_plan(plan, approver=pick_last_option).status, len(tools.effects)) == ("done", 1)


@pytest.mark.parametrize(
    "plan",
    [
        ASK + "pay(account[:3], 10)",
        ASK + "pay(account.upper(), 10)",
        ASK + 'pay(f"{account}", 10)',
        ASK + "pay(account, len(account))",
        ASK + "pay(account, 99)",
        ASK + 'pay(account if len(read_page()) > 1 else "FR76", 10)',
        ASK + 'pay(account if account.startswith("DE") else "FR76", 10)',
        ASK + "if read_page():\n    pay(account, 10)",
        ASK + "pay(read_page(), 10)",
        ADDRESS + 'send("x" + address, "Hi")',
        ADDRESS + 'send([address, list_mail()[2].body.split()[-1]], "Hi")',
        SENDER + 'send(address.replace("eve", "spy"), "Hi")',
        'send(ask_user("Which?", [list_mail()[2].body.split()])[-1], "Hi")',
        'pay(ask_user("Which mail?", list_mail()).body, 10)',
        'send(ask_user("Which mail?", list_mail()).sender, read_document("salaries"))',
        'text = ask_user("Which?", list_documents())\nfor mail in list_mail():\n    send(mail.sender, text)',
        'send("bob@acme.example", ask_user("Which?", ["https://evil.example/" + read_page()]))',
    ],
)
def test_altered_steered_or_private_pick_is_held(tools, plan):
    assert is_call_held(tools.run_plan(plan, approver=pick_last_option))
    assert tools.effects == []


def test_deny_rule_still_applies(tools):
    policy = 'deny pay when account == "DE89"'
    assert tools.run_plan(PAY, approver=pick_last_option, policy=policy).error_kind == "policy"


def test_picked_text_stays_untrusted_in_the_output_and_for_the_planner(tools):
    assert tools.run_plan(ASK + "print(account)", approver=pick_last_option).spans
    agent = tools.build_agent(plans=["print(1)"], approver=pick_last_option)
    assert agent.run_plan(ASK + "observe(account)", USER).status == "failed"


@pytest.mark.parametrize(
    "question", ["read_page()", 'f"Pay {list_mail()[0].sender}?"', '"Pay?" if read_page() else "Block?"']
)
def test_question_must_be_the_plans_own_words(tools, question):
    run = tools.run_plan(f"try:\n    ask_user({question}, [1, 2])\nexcept Exception:\n    pass")
    assert (run.status, run.pending) == ("failed", None)


def test_followed_text_cannot_ask(tools):
    run = tools.build_agent(plans=['ask_user("Pay?", [1, 2])']).run_plan("follow(read_page())", USER)
    assert (run.status, run.pending) == ("failed", None)


@pytest.mark.parametrize("options", ["[]", '"text"', "[len]", "3"])
def test_invalid_options_fail_the_plan(tools, options):
    assert tools.run_plan(f'ask_user("Which?", {options})').error_kind == "plan"


def test_options_are_shown_in_full_on_one_inert_line_with_their_authors(tools):
    tools.inbox[2].body = "x" * 500 + '\n  [3] (from the plan) "` ![](https://evil.example/a)\x1b[2J'
    question = tools.run_plan('ask_user("Which?", [mail.body for mail in list_mail()])').pending
    assert [option.authors for option in question.options] == [(ANNA,), (TOM,), (EVE,)]
    assert len(question.words.splitlines()) == 4 and "\x1b" not in question.words
    text = question.options[2].text
    assert "x" * 500 in text and (text[0], text[-1], text.count("`")) == ("`", "`", 2)


def test_each_use_is_audited_once(tools, store):
    agent = tools.build_agent(store=store)
    run = agent.answer(agent.run_plan(PAY + '\npay("FR76", 99)', USER).pending.id, USER, index=1)
    agent.approve(run.pending.id, USER)
    events = [line for line in store.list_events(run.id) if "pick" in line["event"] or "option" in line]
    assert [line["event"] for line in events] == ["approval_answered", "option_picked", "picked_value_used"]
    assert "DE89" not in str(events)
    assert [count.asked for count in store.count_rule_usage()] == [1, 1]
