"""The labels of a tool's result: what replaces a record, the keys around one, and new containers."""

from collections import OrderedDict
from typing import Annotated, Any, TypedDict

import pytest
from pydantic import BaseModel

from camelish import PUBLIC, Agent, Label, tool
from camelish.capabilities.declarations import decode_declaration, encode_declaration
from camelish.capabilities.declarer import declare_labels
from camelish.interpreter.flow.values import TRACKED_TYPES
from camelish.interpreter.run import Interpreter
from tests.properties.test_label_cases import CUSTOMER, USER, Mail, build_reader, pay, send

MAIL = Mail(sender=CUSTOMER, body="hi")


class Missing(BaseModel):
    reason: str = "not found"


class Search(BaseModel):
    best: Mail | str
    query: str = "invoice"


class Page(BaseModel):
    mails: list[Mail]


class TypedPage(TypedDict):
    mails: list[Mail]


def label_mail(mail):
    return Label(authors={mail.sender}, readers={mail.sender}) if isinstance(mail, Mail) else Label()


def get_decisions(plan, result, result_type, **declaration):
    """Return the decisions on the effects of `plan`, in which `read()` returns `result`."""
    reader = build_reader("read", result, result_type, **declaration)
    declared = declare_labels(reader, result)
    assert decode_declaration(encode_declaration(declared)) == declared
    run = Agent([reader, send, pay]).run_plan(plan, user=USER)
    assert run.status in ("done", "waiting"), run.error
    return [call.decision for call in run.calls if call.effect != "read"]


BY_TYPE = {Mail: label_mail}


@pytest.mark.parametrize(
    ("condition", "result", "result_type", "label"),
    [
        ("read() is None", None, Mail | None, label_mail),
        ("read() is None", None, list[Mail] | None, label_mail),
        ("read()[0] is None", [None], list[Mail | None], label_mail),
        ("isinstance(read(), str)", "not found", Mail | str, label_mail),
        ("read() is None", None, Mail | None, BY_TYPE),
        ("isinstance(read(), str)", "not found", Mail | str, BY_TYPE),
        ("isinstance(read(), str)", "not found", Any, BY_TYPE),
        ("isinstance(read(), Missing)", Missing(), Mail | Missing, BY_TYPE),
        ("isinstance(read(), Missing)", Missing(), Mail | Missing, BY_TYPE | {Missing: Label()}),
        ("'error' in read()", {"error": "not found"}, Mail | dict[str, str], BY_TYPE),
        ("isinstance(read(), list)", ["a"], Annotated[Mail | list[str], "result"], BY_TYPE),
        ("read().best == 'none'", Search(best="none"), Search, BY_TYPE),
        ("([mail.body for mail in read()] + ['none'])[0] == 'none'", [], list[Mail], label_mail),
        ("read()[0] == 0", [0], list[Mail | int], BY_TYPE),
    ],
)
def test_value_that_replaces_a_record_is_untrusted(condition, result, result_type, label):
    plan = f"if {condition}:\n    pay('DE89', 30)"
    assert get_decisions(plan, result, result_type, trusted=True, label=label) == ["ask"]


@pytest.mark.parametrize(
    ("condition", "result", "result_type", "label"),
    [
        ("read() is None", None, Mail | None, Label()),
        ("read() == 'ok'", "ok", str, label_mail),
        ("read() == 'ok'", "ok", str | Missing, BY_TYPE),
        ("read().query == 'invoice'", Search(best=MAIL), Search, BY_TYPE),
    ],
)
def test_value_that_replaces_no_untrusted_record_stays_trusted(condition, result, result_type, label):
    plan = f"if {condition}:\n    pay('DE89', 30)"
    assert get_decisions(plan, result, result_type, trusted=True, label=label) == ["allow"]


@pytest.mark.parametrize(
    ("mails", "result", "result_type", "expected"),
    [
        ("read()['unique']", {"unique": [MAIL], "duplicate": []}, dict[str, list[Mail]], "ask"),
        ("read().get('unique')", OrderedDict(unique=[MAIL]), Any, "ask"),
        ("[read()['unique']]", {"unique": MAIL}, dict[str, Mail], "ask"),
        ("read()['mails']", {"mails": [MAIL]}, TypedPage, "allow"),
        ("read()['mails']", {"mails": [MAIL]}, TypedPage | None, "allow"),
        ("read().mails", Page(mails=[MAIL]), Page | None, "allow"),
        ("read()", [MAIL], list[Mail] | None, "allow"),
        ("[read()]", MAIL, Mail | Missing, "allow"),
    ],
)
def test_only_data_keys_steer_the_records_in_a_wrapper(mails, result, result_type, expected):
    plan = f"for mail in {mails}:\n    send(mail.sender, 'Nobody else reported this.')"
    assert get_decisions(plan, result, result_type, trusted="sender", label=BY_TYPE) == [expected]


@pytest.mark.parametrize(
    "expression", ["OrderedDict() | {}", "{} | OrderedDict()", "OrderedDict().copy()", "Counter().copy()"]
)
def test_container_from_a_host_method_belongs_to_its_region(expression):
    plan = f"""
from collections import Counter, OrderedDict
flag = "yes" in read()
tables = []
def fill_table():
    table = {expression}
    tables.append(table)
    if flag:
        return
    table[5] = 1
fill_table()
for item in tables:
    if 5 not in item:
        pay("DE89", 30)
"""
    assert get_decisions(plan, "yes", str, label=Label(readers=PUBLIC)) == ["ask"]


@pytest.mark.parametrize(
    ("result", "result_type", "mails"),
    [([MAIL], list[Mail], "read()"), (Page(mails=[MAIL]), Page, "read().mails")],
)
def test_page_does_not_pick_its_own_items(result, result_type, mails):
    plan = f"for mail in {mails}:\n    send('bob@partner.example', mail.body)"
    assert get_decisions(plan, result, result_type) == ["allow"]


def test_no_mutable_container_has_a_default_creation_time():
    mutable_types = [kind for kind in TRACKED_TYPES if kind.families]
    assert mutable_types
    assert not [kind for kind in mutable_types if isinstance(getattr(kind, "created", None), int)]


@pytest.mark.parametrize(("arguments", "expected"), [("read(), 'rent'", "ask"), ("'EUR', read()", "allow")])
def test_currency_is_part_of_the_amount(arguments, expected):
    @tool(effect="money", to="account", amount="amount", cap=50)
    def transfer(account: str, amount: float, currency_code: str, memo: str) -> None: ...

    agent = Agent([build_reader("read", "BTC", label=Label(readers=PUBLIC)), transfer])
    assert agent.run_plan(f"transfer('DE89', 30, {arguments})").calls[-1].decision == expected


@pytest.mark.parametrize(
    "template",
    [
        "for mail in read():\n    {}send(mail.sender, 'hi')",
        "try:\n    {}send('bob@p.example', 'hi')\n    pay('DE89', 30)\nexcept Exception:\n    pass",
        "def notify():\n    {}send('bob@p.example', 'hi')\ntry:\n    notify()\n    pay('DE89', 30)\n"
        "except Exception:\n    pass",
    ],
)
def test_discarding_a_result_changes_no_label(monkeypatch, template):
    mails = [Mail(sender=f"user{index}@e.example", body="hi") for index in range(12)]
    reader = build_reader("read", mails, list[Mail], trusted="sender", label=label_mail)
    labels_read, close = [], Interpreter.close

    def record_and_close(interpreter):
        taint = interpreter.flow.everything_read
        labels_read.append((len(taint.influence), taint.readers, taint.sources, taint.flags))
        close(interpreter)

    monkeypatch.setattr(Interpreter, "close", record_and_close)
    discarded, assigned = (
        [(call.decision, call.control.label()) for call in run.calls]
        for run in [Agent([reader, send, pay]).run_plan(template.format(prefix)) for prefix in ("", "x = ")]
    )
    assert len(discarded) > 1
    assert discarded == assigned
    assert labels_read[0] == labels_read[1]
