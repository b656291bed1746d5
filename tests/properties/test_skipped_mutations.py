"""An untrusted number decides whether a mutation happens, so no payment that reveals it may be allowed."""

import pytest

from camelish import Agent, Label, tool
from camelish.interpreter.limits import SHORT_TEXT
from camelish.testing import Scripted

USER = "me@acme.example"


@tool(effect="money", to="account", amount="amount", cap=50)
def pay(account: str, amount: float) -> None: ...


def build_agent(number, plans=()):
    @tool(effect="read", label=lambda _: Label({"eve@e.example"}))
    def read_number() -> int:
        return number

    return Agent([read_number, pay], planner=Scripted(list(plans)), repairs=0)


def list_payment_decisions(run):
    return [call.decision for call in run.calls if call.tool == "pay"]


def run_chat(number, *plans):
    """Run each of `plans` as one turn, and return the last run."""
    chat = build_agent(number, plans).chat(user=USER)
    return [chat.send("Continue") for _ in plans][-1]


@pytest.mark.parametrize("length", [1, SHORT_TEXT + 1])
@pytest.mark.parametrize("target", ["alias", "table['key']", "row.field"])
def test_augmented_assignment_to_a_string_labels_the_list_that_it_could_have_extended(target, length):
    plan = f"""
class Row(BaseModel):
    field: Any = None
items, table, row = [], {{}}, Row()
{target} = items if read_number() else 'a' * {length}
{target} += 'b'
if not items:
    pay('account', 5)
"""
    assert list_payment_decisions(build_agent(1).run_plan(plan, user=USER)) == []
    assert list_payment_decisions(build_agent(0).run_plan(plan, user=USER)) == ["ask"]


@pytest.mark.parametrize("test", ["'key' in table", "'key' in table.keys()"])
@pytest.mark.parametrize("other_entries", ["", "'other': 0"])
def test_key_that_an_earlier_turn_could_have_failed_to_add_has_a_labelled_presence(test, other_entries):
    plans = (
        f"table = {{{other_entries}}}\n1 / read_number()\ntable['key'] = 1",
        f"if {test}:\n    pay('account', 5)",
    )
    assert list_payment_decisions(run_chat(0, *plans)) == []
    assert list_payment_decisions(run_chat(1, *plans)) == ["ask"]


@pytest.mark.parametrize("number", [0, 1])
def test_index_keeps_its_label_if_a_later_turn_rebinds_enumerate(number):
    first = """
def get_amount():
    amounts = [5, 50]
    copies = [amount for amount in amounts]
    for index, _ in enumerate(amounts):
        return copies[index]
"""
    second = "def enumerate(items):\n    return [(read_number(), 0)]\npay('account', get_amount())"
    assert list_payment_decisions(run_chat(number, first, second)) == ["ask"]
