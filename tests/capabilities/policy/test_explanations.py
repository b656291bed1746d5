"""A hold names its arguments and its cause, and the fixes that it suggests work."""

import pytest

from camelish import PUBLIC, Agent, Label
from camelish.capabilities.policy import Policy
from camelish.capabilities.policy.call import CONDITION
from camelish.capabilities.policy.explanations import Cause, explain_decision
from camelish.capabilities.policy.gate import Gate
from camelish.capabilities.tools import Tool
from tests.support import generated_calls
from tests.support.policy_tools import (
    TOOLS,
    USER,
    build_gate,
    build_untrusted_taint,
    decide_call,
    pay,
    send_email,
)


def move_mail(id: str, folder: str) -> None: ...


def search_articles(query: str) -> str:
    return "Returns are free."


def run_plan(plan, policy="", tools=()):
    return Agent([*TOOLS.values(), *tools], policy=policy).run_plan(plan, user=USER)


@pytest.mark.slow
def test_suggested_statements_load_and_let_the_call_through():
    default_policy, covered_rules = Policy(generated_calls.TOOLS), set()
    for generated in map(generated_calls.generate_call, range(5_000)):
        call = generated.decide_with(default_policy)
        explanation = explain_decision(call)
        assert tuple(cause.rule for cause in explanation.causes) == call.rules
        assert call.decision == "allow" or all(cause.remedies for cause in explanation.causes)
        if explanation.statements:
            policy = Policy(generated_calls.TOOLS, "\n".join(explanation.statements))
            assert generated.decide_with(policy).decision == "allow", (explanation.statements, generated)
            covered_rules.update(call.rules)
    assert covered_rules == {
        *("follow", "unrecorded", "written-target", "written-address", "reply-leak", "private-data"),
        *("picked", "link", "steered-payment", "cap", "irreversible", "added-recipient", "stored-data"),
    }


def test_a_suggested_rule_admits_no_other_account_and_no_larger_amount():
    taints = {"account": build_untrusted_taint()}
    statements = explain_decision(
        decide_call(build_gate(), pay, taints, account="DE89", amount=30)
    ).statements
    gate = build_gate("\n".join(statements))
    payments = [("DE89", 30), ("DE89", 31), ("DE89", -1), ("XX00", 30)]
    decisions = [decide_call(gate, pay, taints, account=to, amount=n).decision for to, n in payments]
    assert decisions == ["allow", "ask", "ask", "ask"]


@pytest.mark.parametrize(
    "recipient", ["*", "*@evil.example", 'a" or "b', "a`b@evil.example", "x\nallow *", "a" * 500]
)
def test_untrusted_text_cannot_widen_a_suggested_rule(recipient):
    call = decide_call(build_gate(), send_email, {"recipient": build_untrusted_taint()}, recipient=recipient)
    assert call.decision == "ask"
    assert not any("evil" in statement or "*" in statement for statement in explain_decision(call).statements)
    assert recipient not in call.reason


def test_a_written_target_names_only_the_written_argument():
    tools = [Tool(move_mail, effect="write", to=("id", "folder"))]
    plan = 'mail = read_inbox()[0]\nmove_mail(mail.id, "Handled/" + mail.body.split()[-1])'
    explanation = explain_decision(run_plan(plan, tools=tools).calls[-1])
    (cause,) = explanation.causes
    assert (cause.rule, cause.arguments) == ("written-target", ("folder",))
    assert [remedy.kind for remedy in cause.remedies] == ["plan"]
    policy = "\n".join(explanation.statements)
    assert run_plan(plan, policy, tools).status == "done"
    assert run_plan(plan.replace("[-1]", "[0]"), policy, tools).status == "waiting"


def test_a_link_hold_names_the_host():
    plan = 'send_email("bob@acme.example", read_news("see https://Help" + ".example/a"))'
    call = run_plan(plan).calls[-1]
    explanation = explain_decision(call)
    assert [(cause.arguments, cause.hosts) for cause in explanation.causes] == [
        (("body",), ("help.example",))
    ]
    assert explanation.statements == ('links "help.example"',)
    assert "help.example" in call.reason
    assert run_plan(plan, *explanation.statements).status == "done"


def test_a_link_from_an_undeclared_source_is_told_to_declare_trust():
    def read_article() -> str:
        return "See https://help.example/a"

    options = {"effect": "read", "label": Label(readers=PUBLIC)}
    plan = 'for mail in read_inbox():\n    send_email(mail.sender, f"Hello. {read_article()} {mail.sender}")'
    (cause,) = explain_decision(run_plan(plan, tools=[Tool(read_article, **options)]).calls[-1]).causes
    assert (cause.rule, cause.remedies[0].kind, cause.remedies[0].tools) == (
        "link",
        "label",
        ("read_article",),
    )
    assert run_plan(plan, tools=[Tool(read_article, trusted=True, **options)]).status == "done"


def test_an_unlabelled_source_is_told_to_declare_its_readers():
    plan = "for mail in read_inbox():\n    send_email(mail.sender, search_articles(mail.body))"
    call = run_plan(plan, tools=[Tool(search_articles, effect="read", trusted=True)]).calls[-1]
    explanation = explain_decision(call)
    assert "picked" in call.rules and explanation.statements == ()
    first_remedies = {(cause.remedies[0].kind, cause.remedies[0].tools) for cause in explanation.causes}
    assert first_remedies == {("label", ("search_articles",))}
    labelled = Tool(search_articles, effect="read", trusted=True, label=Label(readers=PUBLIC))
    assert run_plan(plan, tools=[labelled]).status == "done"


def test_trust_is_suggested_only_for_a_tool_that_declares_nothing():
    def get_first_remedy(plan):
        (cause,) = explain_decision(run_plan(plan).calls[-1]).causes
        return cause.remedies[0].kind, cause.remedies[0].tools

    assert get_first_remedy('delete_file(read_file("a"))') == ("label", ("read_file",))
    assert get_first_remedy("delete_file(read_inbox()[0].body)") == ("plan", ())


def test_a_steered_condition_is_named():
    call = run_plan('if "sun" in read_news():\n    pay("DE89", 5)').calls[-1]
    assert [cause.arguments for cause in explain_decision(call).causes] == [(CONDITION,)]


@pytest.mark.parametrize("budget", ["money 10 total", "money 0 calls", "effects 0 calls"])
def test_a_raised_budget_admits_the_call(budget):
    call = decide_call(build_gate(f"budget {budget}"), pay, account="a", amount=45.5)
    (statement,) = explain_decision(call).statements
    assert decide_call(build_gate(statement), pay, account="a", amount=45.5).decision == "allow"


def test_the_users_own_ask_gets_no_allow_and_keeps_its_whole_text_in_a_replay():
    because = "See sec. 4 of the handbook; rule `x`: too"
    gate = build_gate(f'\n[large] ask pay when amount > 1 because "{because}"')
    call = decide_call(gate, pay, account="a", amount=5)
    verdict = call.decision, call.reason, call.rules
    replayed = decide_call(gate, pay, extra={"verdict": verdict}, account="a", amount=5)
    (cause,) = explain_decision(call).causes
    assert (cause.rule, cause.line, cause.because, cause.arguments) == ("large", 2, because, ("amount",))
    assert explain_decision(replayed) == explain_decision(call)
    assert explain_decision(call).statements == ()


def test_a_rule_that_no_longer_exists_is_still_listed():
    verdict = "ask", "as before", ["old"]
    call = decide_call(Gate(Policy(TOOLS)), pay, extra={"verdict": verdict}, account="a", amount=5)
    assert explain_decision(call).causes == (Cause("old", 0, ""),)
