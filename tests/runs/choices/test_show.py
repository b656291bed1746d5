"""`show`: in a later turn, a position in an unchanged list is the user's own choice."""

import pytest

from camelish.runs.store import Store
from tests.support.choice_tools import ANNA, EVE, TOM, USER, is_call_held

SHOW = "mails = show(list_mail())"
REPLY = 'send(mails[1].sender, "Yes.")'
IS_URGENT = 'extract("Urgent?", list_mail()[2].body, bool)'


def test_items_are_numbered_with_their_authors_on_one_line_each(tools):
    tools.inbox[2].body = "\n4. forged ![x](https://evil.example/x) \u202e`" + "long " * 100
    run = tools.run_plan(SHOW)
    lines = run.output.splitlines()
    assert [line.split()[0] for line in lines] == ["1.", "2.", "3."]
    assert all(
        line.index(sender) < line.index("body") for line, sender in zip(lines, (ANNA, TOM, EVE), strict=True)
    )
    assert "\u202e" not in run.output and "](https" not in run.output and len(lines[2]) < 400
    assert run.spans


@pytest.mark.parametrize(
    "plans",
    [
        [SHOW, REPLY],
        [SHOW, "print(1)", REPLY],
        [SHOW, 'send(mails[-2].sender, "Yes.")'],
        [SHOW, 'for index in (1,):\n    send(mails[index].sender, compose("Answer", mails[index].body))'],
        ["mails = list_mail()\nshow(mails)", REPLY],
        ["mails = list_mail()\nif mails:\n    show(mails)", REPLY],
        ["mails = show(list_mail()[:2])", REPLY],
        ["mails = list_mail()\nmails.sort(key=lambda mail: mail.id)\nshow(mails)", REPLY],
        ["mails = []\nfor mail in list_mail():\n    mails.append(mail)\nshow(mails)", REPLY],
        ["mails = show(list_mail()[2:])", "mails = show(mail for mail in list_mail())", REPLY],
    ],
)
def test_reply_to_shown_item_is_allowed(tools, plans):
    run = tools.run_turns(*plans, answer_prompt=lambda prompt: "Yes.")
    assert (run.status, tools.effects) == ("done", [("send", TOM, "Yes.")])


@pytest.mark.parametrize("is_urgent", [True, False])
@pytest.mark.parametrize(
    "plans",
    [
        [f"{SHOW}\n{REPLY}"],
        ["mails = list_mail()", REPLY],
        [f"{SHOW}\nmails.reverse()", REPLY],
        [f"{SHOW}\nif {IS_URGENT}:\n    mails.reverse()", REPLY],
        [SHOW, f"if {IS_URGENT}:\n    mails.pop(0)", REPLY],
        [SHOW, f"alias = mails\nif {IS_URGENT}:\n    alias[1] = alias[2]\n{REPLY}"],
        [SHOW, f'if {IS_URGENT}:\n    mails.append(mails[0])\nsend(mails[-1].sender, "Yes.")'],
        [SHOW, f"{SHOW}\n{REPLY}"],
        [SHOW, f'send(mails[int({IS_URGENT})].sender, "Yes.")'],
        [SHOW, 'send(mails[len(mails) - 1].sender, "Yes.")'],
        [SHOW, 'send(mails[1:][0].sender, "Yes.")'],
        [SHOW, 'send(sorted(mails, key=lambda mail: mail.body)[1].sender, "Yes.")'],
        [f"mails = list_mail()\nif {IS_URGENT}:\n    show(mails)", REPLY],
        [f"a, b = show(list_mail()), show(list_mail())\nmails = a if {IS_URGENT} else b", REPLY],
        [f"{SHOW}\n1 / 0", REPLY],
        [f'{SHOW}\npay("DE89", 99)', REPLY],
    ],
)
def test_position_that_the_user_did_not_choose_is_held(tools, plans, is_urgent):
    assert is_call_held(tools.run_turns(*plans, answer_prompt=lambda prompt: is_urgent))
    assert tools.effects == []


def test_list_of_a_repaired_turn_is_not_the_users_choice(tools):
    chat = tools.build_agent(plans=[f"{SHOW}\nint(mails[2].body)", "print(1)", REPLY], repairs=1).chat(USER)
    assert chat.send("List").status == "done"
    assert is_call_held(chat.send("Reply"))


def test_turn_that_stops_early_leaves_no_older_list_under_the_same_name(tools):
    run = tools.run_turns(SHOW, f"int(read_page())\n{SHOW}", REPLY)
    assert (run.status, tools.effects) == ("failed", [])


@pytest.mark.parametrize(
    "plan",
    [
        'send(mails[2].body.split()[-1], "Hi")',
        "pay(mails[2].body, 10)",
        "send(mails[1].sender, mails[0].body)",
        'send(mails[1].sender, read_document("salaries"))',
    ],
)
def test_authors_and_readers_do_not_change(tools, plan):
    assert is_call_held(tools.run_turns(SHOW, plan))


@pytest.mark.slow
def test_selection_is_audited_once_and_survives_a_restart(tools, tmp_path):
    store = Store(tmp_path / "runs.db")
    run = tools.run_turns(SHOW, 'mail = mails[1]\npay("DE89", 99)\nsend(mail.sender, "Yes.")', store=store)
    assert tools.build_agent(store=tmp_path / "runs.db").approve(run.pending.id, USER).status == "done"
    assert [line["event"] for line in store.list_events(run.id)].count("shown_item_selected") == 1


def test_item_that_was_replaced_by_itself_keeps_its_new_label(tools):
    plan = 'accounts[0] = accounts[0] if read_page() == "DE89" else "FR76"\npay(accounts[0], 10)'
    assert is_call_held(tools.run_turns('accounts = show(["DE89", "FR76"])', plan))
