"""The gate against the executable specification, on generated calls."""

from collections import Counter

import pytest

from camelish.capabilities.policy import Policy, list_default_rule_names
from tests.capabilities.policy.specification import find_holds
from tests.support.generated_calls import INSIDERS_STATEMENT, TOOLS, generate_call


@pytest.mark.parametrize("has_insiders", [False, True])
@pytest.mark.slow
def test_the_gate_decides_as_specified(has_insiders):
    policy, rule_counts = Policy(TOOLS, INSIDERS_STATEMENT if has_insiders else ""), Counter()
    for seed in range(15_000):
        generated = generate_call(seed, has_insiders)
        call, holds = generated.decide_with(policy), find_holds(generated.model)
        if holds:
            assert (call.decision, set(call.rules)) == ("ask", holds), (seed, generated)
        else:
            assert call.decision == "allow", (seed, generated, call.rules)
        rule_counts.update(call.rules)
    assert set(list_default_rule_names()) - set(rule_counts) == (set() if has_insiders else {"to-insiders"})


@pytest.mark.slow
def test_the_rule_index_changes_no_decision():
    template = """
        [a] allow send when {}call.destination in ["*@acme.example", "client.example"]
        [b] deny send, money when {}call.destination in "eve@notacme.example" and call is steered
        [c] ask effects when {}authors of call in "evil.example" and call is followed
        [d] allow send_mail when {}cc in "ann@client.example" despite picked
        [e] allow money when {}readers of call.payload in "*@client.example"
    """
    indexed, unindexed = (Policy(TOOLS, template.replace("{}", prefix)) for prefix in ("", "not not "))
    rule_names = set()
    for generated in map(generate_call, range(5_000)):
        call, reference = generated.decide_with(indexed), generated.decide_with(unindexed)
        assert (call.decision, call.rules) == (reference.decision, reference.rules), generated
        rule_names.update(call.rules)
    assert rule_names >= set("abcde")
