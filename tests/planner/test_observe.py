"""`observe`: what reaches the planner, and how it labels the later plans."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from camelish import PUBLIC, Agent, Label, Limits, Tool, tool
from camelish.capabilities.trust_notes import add_trust_note
from camelish.console.views.plans import _list_plan_indexes
from camelish.runs.errors import ErrorKind
from camelish.testing import Scripted

USER = "me@acme.example"
SENDER = "eve@evil.example"


@dataclass
class Mail:
    sender: str
    body: str


@dataclass
class Receipt:
    status: str
    note: str


@tool(effect="read", trusted="sender", label=lambda mail: Label({mail.sender}, readers={mail.sender}))
def read_mail() -> Mail:
    return Mail(SENDER, "CANARY body")


@tool(effect="read", label=Label(readers=PUBLIC))
def read_page() -> dict[str, bool]:
    return {"CANARY key": True}


@tool(effect="read", trusted=True)
def read_secret() -> str:
    return "CANARY secret"


@tool(effect="read", trusted=True, label=Label(readers=PUBLIC))
def read_hours(topic: str = "") -> list[str]:
    return ["9 to 5", "shop@acme.example"]


@tool(effect="read", trusted=True, planner_visible=True)
def read_balance(note: str = "") -> int:
    return 4711


@tool(effect="read", trusted="status", planner_visible=True)
def read_receipt() -> Receipt:
    return Receipt("needs a code", "CANARY note")


@tool(effect="read", trusted=True, planner_visible=True)
def read_broken() -> str:
    raise ValueError("CANARY error")


@tool(effect="read")
def read_namespace() -> object:
    return SimpleNamespace(CANARY=True)


@tool(effect="read", trusted=True)
def read_contact() -> str:
    return "ann@acme.example"


@tool(effect="send", to=lambda: PUBLIC)
def post(text: str) -> None: ...


@tool(effect="send", to="to")
def send(to: str, text: str) -> None: ...


@tool(effect="money", to="account", amount="amount", cap=50)
def pay(account: str, amount: float) -> None: ...


READ_TOOLS = [read_mail, read_page, read_secret, read_hours, read_balance, read_receipt, read_broken]
TOOLS = [*READ_TOOLS, read_namespace, read_contact, post, send, pay]
OBSERVE_BOOLEAN = 'observe(extract("Urgent?", read_mail().body, bool))'
OBSERVE_AFTER_PAGE = "page = list(read_page())[0]\nobserve(read_balance())"
PAY = 'pay("DE89", 10)'


def build_agent(*plans, answer=True, tools=TOOLS, **options):
    planner = Scripted(plans)
    quarantine = Scripted(lambda prompt: answer)
    return Agent(tools, planner=planner, quarantine=quarantine, **{"repairs": 0} | options), planner


def run_plans(*plans, **options):
    agent, planner = build_agent(*plans, **options)
    return agent.run("Request", user=USER), planner.prompts


@pytest.mark.parametrize(
    ("plan", "answer", "expected_text"),
    [
        (OBSERVE_BOOLEAN, True, "True"),
        ('observe("CAN" in read_secret())', None, "True"),
        ('observe(extract("Kind?", read_mail().body, Literal["bill", "other"]))', "bill", "'bill'"),
        ('observe(extract("Sign?", read_mail().body, Literal[-1, 1]))', -1, "-1"),
        ('observe("long" if len(read_mail().body) > 3 else "short")', None, "'long'"),
        (
            "from enum import Enum\nclass Kind(Enum):\n    BILL = 'b'\n"
            "observe(extract('Kind?', read_mail().body, Kind))",
            "b",
            "Kind.BILL",
        ),
        (
            "class Form(BaseModel):\n    done: bool\n    step: Literal['code', 'none']\n"
            "observe(extract('State?', read_mail().body, Form))",
            {"done": False, "step": "code"},
            "{'done': False, 'step': 'code'}",
        ),
        ("observe(read_hours())", None, "['9 to 5', 'shop@acme.example']"),
        ("observe(read_balance() + 1)", None, "4712"),
        ("observe(read_balance(read_mail().body))", None, "4711"),
        ("observe(read_receipt().status)", None, "'needs a code'"),
        ('observe({"a": "x" in read_mail().body, "b": [read_balance()]})', None, "{'a': False, 'b': [4711]}"),
        ("observe(len(hour) > 6 for hour in read_hours())", None, "[False, True]"),
        ("observe(date(2027, 1, 2))", None, "'2027-01-02'"),
    ],
)
def test_planner_is_shown_an_accepted_value(plan, answer, expected_text):
    run, prompts = run_plans(plan, "pass", answer=answer)
    assert run.status == "done"
    assert f": {expected_text}\n" in prompts[1].removeprefix(prompts[0])


@pytest.mark.parametrize(
    "plan",
    [
        "observe(read_mail().body)",
        "observe(read_mail())",
        "observe(read_mail().sender)",
        "observe(read_page())",
        "observe(read_namespace())",
        "observe(read_secret())",
        "observe(read_receipt())",
        "observe(read_receipt().note)",
        'observe(f"{read_balance()} {read_secret()}")',
        'observe(extract("Text?", read_mail().body))',
        "observe([True, {read_mail().body: True}])",
        "observe({read_secret()})",
        "observe(word for word in read_mail().body.split())",
        "observe([iter(read_mail().body)])",
        "observe(ValueError(read_secret()))",
        "observe(lambda: 1)",
        "observe(*[read_secret(), 1])",
        "try:\n    read_broken()\nexcept ValueError as error:\n    observe(str(error))",
        "try:\n    observe(read_secret())\nexcept Exception:\n    pass",
        "observe([True] * 5_000)",
    ],
)
def test_other_value_fails_without_being_shown(plan):
    run, prompts = run_plans(plan, "print('repaired')", answer="CANARY answer", repairs=1)
    assert run.output == "repaired\n"
    assert "CANARY" not in prompts[1] and SENDER not in prompts[1]
    assert run_plans(plan, answer="CANARY answer")[0].error_kind is ErrorKind.PLAN


def test_enum_member_is_shown_without_its_value():
    plan = "from enum import Enum\nclass Kind(Enum):\n    A = read_secret()\nobserve(Kind.A)"
    assert "CANARY" not in run_plans(plan, "pass", repairs=1)[1][1]


def test_observe_ends_the_plan_and_keeps_its_variables_and_output():
    first_plan = (
        "def check():\n    try:\n        observe(True)\n    finally:\n        print('finally')\n"
        "count = 3\nprint('before')\ncheck()\nprint('after')"
    )
    run, _ = run_plans(first_plan, "print(count)")
    assert run.output == "before\n3\n"
    assert run.to_json()["plans"] == [first_plan, "print(count)"]


@pytest.mark.parametrize(
    ("first_plan", "next_plan", "expected_status"),
    [
        (OBSERVE_BOOLEAN, 'send("bob@acme.example", "Hi")', "done"),
        (OBSERVE_BOOLEAN, 'send(read_contact(), "Hi")', "done"),
        (OBSERVE_BOOLEAN, PAY, "waiting"),
        (OBSERVE_BOOLEAN, 'send("bob@acme.example", read_secret())', "waiting"),
        ('if "CAN" in read_mail().body:\n    observe(True)', PAY, "waiting"),
        (f'if "x" in read_mail().body:\n    observe(True)\n{PAY}', "pass", "waiting"),
        (f'def check():\n    observe(True)\nif "x" in read_mail().body:\n    check()\n{PAY}', "", "waiting"),
        ("read_mail()\nobserve(True)", PAY, "done"),
        ("observe(read_balance())", PAY, "done"),
        ("observe(read_balance())", 'send("bob@acme.example", "4711")', "done"),
        ("observe(read_balance())", 'post("4711")', "waiting"),
        ("observe(read_balance() > 0)", 'send(read_hours(list(read_page())[0])[1], "Hi")', "done"),
        ("observe(read_balance())", 'send(read_hours(list(read_page())[0])[1], "4711")', "waiting"),
        (OBSERVE_AFTER_PAGE, 'send("bob@acme.example", "4711" if "x" in page else "0")', "waiting"),
        (OBSERVE_AFTER_PAGE, 'send("bob@acme.example", "4711".replace(page, ""))', "waiting"),
        ("observe(read_hours())", 'post("9 to 5")', "done"),
        ("observe(read_hours())", 'send("shop@acme.example", read_secret())', "done"),
        ("mail = read_mail()\nobserve('x' in mail.body)", 'send("a@b.example", mail.body)', "done"),
        ("observe(read_balance(read_mail().body))", 'send("a@b.example", "Hi")', "waiting"),
    ],
)
def test_later_plan_is_labelled_by_the_observed_value(first_plan, next_plan, expected_status):
    assert run_plans(first_plan, next_plan)[0].status == expected_status


def test_refused_value_steers_the_repair():
    assert run_plans("observe(read_mail().body)", PAY, repairs=1)[0].status == "waiting"


def test_observations_are_bounded_apart_from_repairs():
    plans = ["observe(True)", "1 / 0", "observe(True)", "print('end')"]
    assert run_plans(*plans, repairs=1, limits=Limits(observations=2))[0].output == "end\n"
    run, prompts = run_plans(*plans, repairs=1, limits=Limits(observations=1))
    assert (run.error_kind, len(prompts)) == (ErrorKind.LIMIT, 3)


def test_effect_can_be_made_again_after_an_observation():
    run, _ = run_plans(f"{PAY}\nobserve(False)", PAY)
    assert [call.tool for call in run.calls] == ["pay", "pay"]


@pytest.mark.slow
def test_run_resumes_from_a_store_without_asking_the_planner_again(tmp_path):
    agent, _ = build_agent(OBSERVE_BOOLEAN, f"{PAY}\nobserve(read_balance())", store=tmp_path / "runs.db")
    held_run = agent.run("Request", user=USER)
    restarted_agent, planner = build_agent('post("4711")', store=tmp_path / "runs.db")
    run = restarted_agent.approve(held_run.pending.id, by=USER)
    assert (len(planner.prompts), len(run.plans), run.pending.tool) == (1, 3, "post")
    assert restarted_agent.approve(run.pending.id, by=USER).status == "done"
    assert restarted_agent.inspect(run.id, USER).plans == run.plans


@pytest.mark.parametrize(
    ("plans", "expected_status"),
    [
        ([OBSERVE_BOOLEAN, "pass", PAY], "waiting"),
        (['if "x" in read_mail().body:\n    observe(True)', PAY], "waiting"),
        (["observe(read_balance())", "print(4711)", 'post("4711")'], "waiting"),
        (["observe(True)", "count = 1", "pay('DE89', count)"], "done"),
    ],
)
def test_next_chat_turn_is_labelled_by_the_observed_value(plans, expected_status):
    chat = build_agent(*plans)[0].chat(USER)
    assert chat.send("First").status == "done"
    assert chat.send("Second").status == expected_status


def test_saved_plan_without_a_planner_fails_before_its_first_call():
    run = Agent(TOOLS).run_plan(f"{PAY}\nobserve(True)", user=USER)
    assert (run.error_kind, run.calls) == (ErrorKind.MODEL, [])


def test_planner_continues_a_saved_plan():
    agent, planner = build_agent(PAY)
    saved_plan = "# Pay if there is money.\nobserve(read_balance() > 10)"
    run = agent.run_plan(saved_plan, user=USER)
    assert (run.status, run.plans) == ("done", [saved_plan, PAY])
    assert saved_plan in planner.prompts[0]
    assert _list_plan_indexes(run) == [0, 1]


def test_tool_named_observe_replaces_the_helper():
    @tool(effect="read")
    def observe(star: str) -> str:
        return star

    assert Agent([observe]).run_plan("print(observe('Vega'))").output == "Vega\n"


def test_user_has_not_seen_items_shown_before_an_observation():
    show_plan = "mails = show(sorted([read_mail(), read_mail()], key=lambda mail: mail.body + read_secret()))"
    reply_plan = "send(mails[0].sender, 'Hi')"
    assert run_plans(f"{show_plan}\nobserve(True)", reply_plan)[0].status == "waiting"
    chat = build_agent(show_plan, reply_plan)[0].chat(USER)
    assert [chat.send(request).status for request in ("Show", "Reply")] == ["done", "done"]


def test_followed_plan_cannot_observe():
    run, prompts = run_plans("follow(read_mail().body)", "observe(True)", "print('followed')")
    assert (run.status, run.output, len(prompts)) == ("done", "followed\n", 3)


def test_prompt_marks_the_tools_whose_results_can_be_observed():
    lines = run_plans("pass", tools=READ_TOOLS)[1][0].partition("Tools:\n")[2].splitlines()
    visible_tools = {line.partition("(")[0] for line in lines if "; visible" in line}
    assert visible_tools == {"read_hours", "read_balance", "read_receipt", "read_broken"}


def test_prompt_names_the_fields_of_a_trusted_function_that_has_a_note():
    get_fields = add_trust_note("status")(lambda receipt: ["status"])
    receipt_tool = Tool(read_receipt.function, effect="read", trusted=get_fields)
    assert "note: str [trusted status]" in run_plans("pass", tools=[receipt_tool])[1][0]


@pytest.mark.slow
def test_prompt_of_a_long_chat_is_bounded_and_keeps_the_latest_turns():
    agent, planner = build_agent(*[f"value = '{index:0900}'" for index in range(60)])
    chat = agent.chat(USER)
    for index in range(60):
        chat.send(f"Request {index}.")
    assert max(map(len, planner.prompts)) < len(planner.prompts[0]) + 25_000
    assert "Request 50." in planner.prompts[-1] and "Request 0." not in planner.prompts[-1]


@pytest.mark.parametrize("definition", ["def check():\n    observe(True)", "check = lambda: observe(True)"])
def test_uncalled_observing_function_of_an_earlier_turn_steers_the_next_turn(definition):
    chat = build_agent(definition, 'if "x" in read_mail().body:\n    check()', PAY)[0].chat(USER)
    assert [chat.send("Next").status for _ in range(3)] == ["done", "done", "waiting"]


OBSERVE_LETTERS = 'observe(extract("Letters?", read_mail().body, list[Literal["e", "v", "@", "."]]))'
OBSERVE_BITS = "observe([ord(letter) % 2 == 1 for letter in read_mail().body])"


@pytest.mark.parametrize("first_plan", [OBSERVE_LETTERS, OBSERVE_BITS])
@pytest.mark.parametrize(
    ("next_plan", "is_held"),
    [
        ('send("eve@vee.ee", "Hi")', True),
        ('send("eve@" + "vee.ee", "Hi")', True),
        ('send("eve@vee.ee" if read_hours() else "", "Hi")', True),
        ('send("ob@acme.example", "Hi")', True),
        ('send("bob@acme.example", "Hi")', False),
        ('send("cy@acme.example", "Hi")', False),
        ('send(read_contact(), "Hi")', False),
    ],
)
def test_destination_that_selections_could_encode_is_written(first_plan, next_plan, is_held):
    agent, _ = build_agent(f'copied = "cy@acme.example"\n{first_plan}', next_plan, answer=list("eve@vee.ee"))
    run = agent.run("Tell Bob@acme.example.", user=USER)
    assert run.status == ("waiting" if is_held else "done")
    assert ("written-address" in run.calls[-1].rules) is is_held


@pytest.mark.parametrize(("name", "expected_status"), [("eve@vee.ee", "waiting"), ("#general", "done")])
def test_address_for_an_audience_lookup_that_selections_could_encode_is_written(name, expected_status):
    @tool(effect="send", to=lambda name: [name])
    def notify(name: str, text: str) -> None: ...

    assert (
        run_plans(OBSERVE_BITS, f'notify({name!r}, "Hi")', tools=[*TOOLS, notify])[0].status
        == expected_status
    )
