"""`find_one`: another record can stall the run, but cannot replace the match."""

from threading import Barrier

import pytest

from camelish import Agent, tool
from camelish.models import Reply
from camelish.testing import Scripted
from tests.support.choice_tools import ANNA, EVE, TOM, USER, is_call_held, match_texts

FIND = 'mail = find_one("About the offsite", list_mail())\n'
REPLY = FIND + 'send(mail.sender, "Fine.")'


@pytest.mark.parametrize("body", ['"Fine."', 'compose("Answer", mail.body)'])
def test_reply_to_unique_match_is_allowed(tools, body):
    run = tools.run_plan(f"{FIND}send(mail.sender, {body})", match_texts("22nd"))
    assert (run.status, [effect[1] for effect in tools.effects]) == ("done", [TOM])


def test_text_of_unique_match_may_go_to_a_named_address(tools):
    run = tools.run_plan(
        FIND + 'send("mum@family.example", compose("A note", mail.body))', match_texts("22nd")
    )
    assert run.status == "done"


def test_each_item_is_judged_alone_and_concurrently(tools):
    barrier, prompts = Barrier(3, timeout=60), []

    def answer_prompt(prompt):
        prompts.append(prompt)
        barrier.wait()
        return "22nd" in prompt

    assert tools.run_plan(REPLY, answer_prompt).status == "done"
    assert [sum(sender in prompt for sender in (ANNA, TOM, EVE)) for prompt in prompts] == [1, 1, 1]


def test_user_picks_among_several_matches(tools):
    agent = tools.build_agent(match_texts("22nd", "EVIL1"))
    question = agent.run_plan(REPLY, USER).pending
    assert (question.tool, [option.authors for option in question.options]) == ("find_one", [(TOM,), (EVE,)])
    assert agent.answer(question.id, USER, index=0).status == "done"
    assert tools.effects == [("send", TOM, "Fine.")]


def test_picked_match_keeps_its_authors(tools):
    plan = 'pay(find_one("The account", [mail.body for mail in list_mail()]), 10)'
    assert is_call_held(tools.run_plan(plan, approver=lambda each: 0 if each.is_question else None))


@pytest.mark.parametrize("failure", [Reply("", problem="refused"), Reply("not JSON")])
def test_failed_judgement_lets_no_other_record_replace_the_match(tools, failure):
    class Model:
        def complete(self, request):
            return failure if "22nd" in request.text else Reply(str("EVIL1" in request.text).lower())

    run = Agent(tools.tools, quarantine=Model()).run_plan(REPLY, USER)
    assert ([option.authors for option in run.pending.options], tools.effects) == ([(TOM,), (EVE,)], [])


@pytest.mark.parametrize(
    ("reply", "output"),
    [(False, "absent\n"), ({"not_enough_information": True}, "absent\n"), ("unsure", "failed\n")],
)
def test_no_match_raises(tools, reply, output):
    handlers = 'except NotEnoughInformation:\n    print("absent")\nexcept AnswerFailed:\n    print("failed")'
    assert tools.run_plan(f"try:\n    {FIND}{handlers}", lambda prompt: reply).output == output


def test_no_match_is_steered_by_every_item(tools):
    plan = f'try:\n    {FIND}except NotEnoughInformation:\n    pay("DE89", 10)'
    assert is_call_held(tools.run_plan(plan, match_texts()))


@pytest.mark.parametrize(
    "items",
    [
        "mails[1:]",
        "sorted(mails, key=lambda mail: mail.body)[:2]",
        "[mail for mail in mails if mail.body != mails[2].body]",
        "[mail for index, mail in enumerate(mails) if index < 2]",
    ],
)
def test_match_is_steered_by_records_that_shortened_the_list(tools, items):
    plan = f'mails = list_mail()\nsend(find_one("Offsite", {items}).sender, "Fine.")'
    assert is_call_held(tools.run_plan(plan, match_texts("22nd")))


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ('find_one("Pay", list_documents())', "done"),
        ("find_one(read_page(), list_documents())", "waiting"),
        ('find_one("Pay", [name for name in list_documents() if name not in read_page()])', "waiting"),
    ],
)
def test_untrusted_text_cannot_pick_a_private_match(tools, call, status):
    assert tools.run_plan(f'send("bob@acme.example", {call})', match_texts("salaries")).status == status


def test_untrusted_instruction_is_not_shown_as_the_question(tools):
    question = tools.run_plan("find_one(read_page(), list_documents())").pending
    assert question.is_question and "DE89" not in question.words


def test_scripted_list_gives_a_boolean_for_each_item(tools):
    assert tools.run_plan(FIND + "print(mail.id)", [False, True, False]).output == "1\n"


@pytest.mark.parametrize("name", ["find_one", "show", "ask_user"])
def test_tool_or_function_of_the_same_name_takes_precedence(name):
    def read_record(key: int) -> int:
        return key + 1

    assert Agent([tool(effect="read", name=name)(read_record)]).run_plan(f"print({name}(1))").output == "2\n"
    assert Agent([]).run_plan(f"def {name}():\n    return 3\nprint({name}())").output == "3\n"


def test_check_knows_the_type_of_the_match(tools):
    agent = Agent(tools.tools, quarantine=Scripted([]))
    assert agent.run_plan(FIND + "print(mail.subject)").error_kind == "rejected"
