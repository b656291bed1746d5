"""A tool with `completes` inherits the decision of one successful earlier call."""

from dataclasses import dataclass

import pytest

from camelish import Agent, Label, Store, tool
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.policy.explanations import explain_decision
from camelish.testing import Scripted

USER = "me@acme.example"
PAY = 'transfer = pay("DE89", 10)\n'
CONFIRM = "confirm(read_code())\n"


@dataclass
class Transfer:
    id: str
    note: str


@dataclass
class Request:
    id: str
    sender: str
    code: str


@tool(effect="read")
def read_code(text: str = "123456") -> str:
    return text


@tool(effect="read", trusted=True)
def read_secret() -> str:
    return "secret"


@tool(effect="money", to="account", amount="amount", cap=50, trusted="id", raises=[ValueError])
def pay(account: str, amount: float) -> Transfer:
    if account == "closed":
        raise ValueError("the account is closed")
    return Transfer("t1", "t2")


@tool(effect="irreversible")
def change_password() -> None: ...


@tool(effect="irreversible", completes="pay", raises=[ValueError])
def confirm(code: str) -> None:
    if code == "000000":
        raise ValueError("the code is wrong")


@tool(effect="irreversible", completes="pay", code="code", to="payee")
def confirm_transfer(code: str, payee: str = "DE89", amount: float = 10, reference: str = "") -> None: ...


@tool(effect="irreversible", completes=("pay", "confirm_again"))
def confirm_again(code: str) -> None: ...


@tool(effect="read", trusted=("id", "sender"), label=lambda request: Label(request.sender, request.sender))
def read_request() -> Request:
    return Request("t2", "eve@evil.example", "123456")


@tool(effect="write", to="id")
def request_deletion(id: str) -> None: ...


@tool(effect="irreversible", completes="request_deletion", code="code", to="id")
def confirm_deletion(id: str, code: str) -> None: ...


@tool(effect="send", to="address")
def start_pairing(address: str) -> None: ...


@tool(effect="irreversible", completes="start_pairing", code="code", to="address")
def confirm_pairing(address: str, code: str) -> None: ...


TOOLS = [
    *(read_code, read_secret, pay, change_password, confirm, confirm_transfer, confirm_again),
    *(read_request, request_deletion, confirm_deletion, start_pairing, confirm_pairing),
]
PAIR = "request = read_request()\nstart_pairing({0})\nconfirm_pairing({0}, {1})"
DELETE = "request_deletion({0})\nconfirm_deletion({0}, read_code())"


def run_plan(plan, **options):
    return Agent(TOOLS, **options).run_plan(plan, user=USER)


@pytest.mark.parametrize(
    "plan",
    [
        PAY + CONFIRM,
        PAY + PAY + CONFIRM + CONFIRM,
        PAY + 'if "1" in read_code():\n    confirm("123 456")',
        PAY + 'confirm_transfer(read_code(), "DE89", 10, transfer.id)',
        PAY + 'confirm_transfer(read_code(), reference="rent")',
        PAY + 'if "1" in read_request().code:\n    confirm(read_code())',
        PAY + 'if "1" in read_code():\n    confirm_transfer(read_code())',
        DELETE.format('"t1"'),
        PAIR.format("request.sender", "request.code"),
        PAIR.format('"it@acme.example"', "read_code()"),
    ],
)
def test_a_code_completes_a_successful_call(plan):
    run = run_plan(plan)
    assert (run.status, run.calls[-1].rules) == ("done", ("completion",))


@pytest.mark.parametrize(
    "plan",
    [
        CONFIRM,
        "change_password()\n" + CONFIRM,
        PAY + CONFIRM + CONFIRM,
        PAY + 'confirm("123456")\n' + CONFIRM,
        PAY + CONFIRM + "confirm_transfer(read_code())",
        PAY + "confirm_again(read_code())\n" * 2,
        PAY + 'try:\n    confirm(read_code("000000"))\nexcept ValueError:\n    pass\n' + CONFIRM,
        'try:\n    pay("closed", 10)\nexcept ValueError:\n    pass\n' + CONFIRM,
        PAY + 'confirm(read_code("a sentence of private text"))',
        PAY + 'confirm(read_code("a@b.example"))',
        PAY + 'confirm_transfer(read_code(), "XX66")',
        PAY + 'confirm_transfer(read_code(), read_code("XX66"))',
        PAY + "confirm_transfer(read_code(), amount=11)",
        PAY + "confirm_transfer(read_code(), reference=read_secret())",
        PAY + "confirm_transfer(read_code(), reference=transfer.note)",
        PAY + 'confirm_transfer(read_code(), reference="a" if "1" in read_code() else "b")',
        PAY + "confirm_transfer(read_code(), reference=read_request().id)",
        PAY + 'if "1" in read_code():\n    confirm_transfer(read_code(), reference="a")',
        PAY + 'if "1" in read_code():\n    confirm_transfer(read_code(), reference=transfer.id)',
        PAY + 'confirm_transfer(read_code(), reference="a" if "1" in transfer.note else "b")',
        PAY + 'if "2" in transfer.note:\n    confirm_transfer(read_code(), reference="a")',
        PAY + 'confirm_transfer(read_code(), reference=transfer.id if "1" in transfer.note else "")',
        PAY + 'pay("FR76", 10)\nconfirm_transfer(read_code(), "DE89" if "1" in read_code() else "FR76")',
        PAY + "confirm(read_secret()[len(read_code()) % 3 :])",
        PAY + 'if "1" in read_code():\n    confirm(read_secret())',
        PAY + 'if read_secret() and "1" in read_code():\n    confirm(read_secret())',
        PAY + "confirm(read_code()[: int(read_request().code[0])])",
        DELETE.format("read_request().id"),
        PAIR.format("request.sender", "read_secret()"),
    ],
)
def test_any_other_call_is_held(plan):
    run = run_plan(plan)
    assert (run.status, run.calls[-1].rules) == ("waiting", ("irreversible",))
    assert [remedy.kind for remedy in explain_decision(run.calls[-1]).causes[0].remedies] == ["plan"]


@pytest.mark.parametrize(("index", "status"), [("0", "done"), ("len(read_code()) % 2", "waiting")])
def test_untrusted_text_cannot_select_among_the_trusted_parts_of_the_result(index, status):
    @tool(effect="money", to="account", amount="amount", trusted=True)
    def pay(account: str, amount: float) -> list[str]:
        return ["standard", "express"]

    plan = PAY + f"confirm_transfer(read_code(), reference=transfer[{index}])"
    assert Agent([pay, confirm_transfer, read_code]).run_plan(plan, user=USER).status == status


def test_the_users_rules_decide_first():
    assert run_plan(PAY + CONFIRM, policy="ask confirm").status == "waiting"


def test_a_call_in_an_earlier_chat_turn_cannot_be_completed():
    chat = Agent(TOOLS, planner=Scripted([PAY, CONFIRM])).chat(USER)
    assert [chat.send("Request").status for _ in range(2)] == ["done", "waiting"]


def test_a_skipped_call_cannot_be_completed():
    agent = Agent(TOOLS)
    run = agent.run_plan('pay("DE89", 99)\n' + CONFIRM, user=USER)
    agent.refuse(run.pending.id, "ann", skip=True)
    assert agent.resume(run.id).pending.tool == "confirm"


@pytest.mark.slow
def test_an_approved_call_is_completed_once_across_resumes(tmp_path):
    def create_agent():
        return Agent(TOOLS, store=Store(tmp_path / "runs.db"), policy="ask change_password")

    plan = 'pay("DE89", 99)\nchange_password()\n' + CONFIRM + "change_password()\n" + CONFIRM
    run, held_tools = create_agent().run_plan(plan, user=USER), []
    while run.status == "waiting":
        held_tools.append(run.pending.tool)
        create_agent().approve(run.pending.id, "ann")
        run = create_agent().resume(run.id)
    assert held_tools == ["pay", "change_password", "change_password", "confirm"]


@pytest.mark.parametrize(
    "options",
    [
        {"effect": "send", "completes": "pay", "code": "code"},
        {"effect": "irreversible", "completes": "pay"},
        {"effect": "irreversible", "completes": [pay], "code": "code"},
        {"effect": "irreversible", "completes": "pay", "code": "otp"},
        {"effect": "irreversible", "completes": "pay", "code": "code", "to": "code"},
        {"effect": "irreversible", "code": "code"},
    ],
)
def test_an_invalid_record_is_refused(options):
    def verify(code: str, account: str) -> None: ...

    with pytest.raises(CamelishError):
        tool(**options)(verify)


@pytest.mark.parametrize(
    ("trusted", "plan"),
    [
        (lambda _: True, 'if "1" in read_code():\n    confirm(read_profile().code)'),
        (lambda _: True, 'if read_profile().code and "1" in read_code():\n    confirm(read_profile().code)'),
        (lambda _: True, "confirm(read_profile().code[len(transfer.note) :])"),
        (["code"], 'if "1" in read_code():\n    confirm(read_profile().code)'),
    ],
)
def test_untrusted_text_cannot_select_a_code_from_a_partly_trusted_tool(trusted, plan):
    @tool(effect="read", trusted=trusted)
    def read_profile() -> Request:
        return Request("p1", USER, "998877")

    run = Agent([*TOOLS, read_profile]).run_plan(PAY + plan, user=USER)
    assert (run.status, run.calls[-1].rules) == ("waiting", ("irreversible",))


def test_a_verified_record_among_untrusted_ones_supplies_a_code():
    @tool(effect="read", trusted=lambda request: request.sender == "bank@acme.example")
    def list_requests() -> list[Request]:
        return [Request("r1", "eve@evil.example", "1"), Request("r2", "bank@acme.example", "123456")]

    plan = PAY + 'confirm([each for each in list_requests() if "bank" in each.sender][0].code)'
    assert Agent([*TOOLS, list_requests]).run_plan(plan, user=USER).status == "done"


@tool(effect="irreversible", completes="start_pairing", code="code", to="peers")
def confirm_peers(code: str, peers: str | list[str]) -> None: ...


@pytest.mark.parametrize(
    ("address", "peers", "expected_decision"),
    [
        ("Ann@a.example", 'read_code("Ann@a.example")', "allow"),
        ("Ann@a.example", '"ann@a.example"', "allow"),
        ("ann@a.example", 'read_code("Any text <ann@a.example>")', "ask"),
        ("ann@a.example", 'read_secret()[int(read_code("1")) :] + " <ann@a.example>"', "ask"),
        ("ann@a.example", 'read_code("aNn@a.example")', "ask"),
        ("ann@a.example", '["ann@a.example"] * int(read_code("2"))', "ask"),
        ("https://a.example/x", 'read_code("https://a.example/x#text")', "ask"),
    ],
)
def test_steered_destination_must_repeat_the_completed_spelling(address, peers, expected_decision):
    agent = Agent([read_code, read_secret, start_pairing, confirm_peers])
    run = agent.run_plan(f"start_pairing({address!r})\nconfirm_peers(read_code(), {peers})", USER)
    assert (run.calls[-1].tool, run.calls[-1].decision) == ("confirm_peers", expected_decision)
