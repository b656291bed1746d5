import traceback
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from camelish import Caller, tool
from camelish.interpreter.check import check
from camelish.interpreter.errors import AnswerFailed, PlanFailed, PlanRejected
from camelish.interpreter.scope import Scope
from camelish.models import ModelError, Reply
from camelish.planner import Planner
from camelish.planner.conversation import PlanGenerationFailed, extract_plan_source
from camelish.testing import Scripted


class State(Enum):
    OPEN = "open"


@dataclass
class Line:
    price: float


class Order(BaseModel):
    id: str = Field(description="The unique identifier of the order")
    total: int = Field(description="In cents.")
    state: State
    lines: list[Line]
    parent: Order | None = None


@tool(effect="read", trusted=("total", "id"), raises=[KeyError])
def find_orders(caller: Caller, state: State = State.OPEN, *, by: Literal["id", "day"] = "id") -> list[Order]:
    """The user's orders,
    newest first.

    :param state: The state of the orders.
    :param by: What to sort
        on.
    """


@tool(effect="money", to="account", amount="amount", cap=50)
def refund(account: Annotated[str, Field(description="An IBAN")], amount: float) -> Order | None: ...


SCOPE = Scope({t.name: t for t in (find_orders, refund)})


def check_plan(source):
    return check(source, SCOPE)


def build_planner(replies, user="me@acme.example", today=date(2026, 5, 1), **options):
    model = Scripted(replies)
    return Planner(model, SCOPE, user, today, **options), model.prompts


def test_the_prompt_is_generated_from_the_tools():
    planner, prompts = build_planner(["print(1)"])
    planner.plan_request("Refund it", check_plan)
    lines = prompts[0].splitlines()
    for line in (
        "Order: id: str, total: int (In cents), state: State, lines: list[Line], parent: Order|None",
        "Line: price: float",
        "State(Enum): OPEN='open'",
        "find_orders(state: State = State.OPEN, *, by: Literal['id', 'day'] = 'id') -> list[Order] "
        "[read; trusted id, total; raises KeyError] The user's orders, newest first. by: What to sort on.",
        "refund(account: str (An IBAN), amount: float) -> Order|None [money to account; cap 50]",
    ):
        assert lines.count(line) == 1
    assert lines[-2:] == ["The user is me@acme.example. Today is Friday 2026-05-01.", "Request: Refund it"]


def test_trusted_fields_that_all_tools_agree_on_appear_once():
    model = Scripted(["print(1)"])
    Planner(model, Scope({"find_orders": find_orders}), None, date(2026, 5, 1)).plan_request("go", check_plan)
    assert "parent: Order|None [trusted id, total]" in model.prompts[0]
    assert model.prompts[0].count("trusted id, total") == 1


def test_system_prompt_is_the_same_for_every_user_and_day():
    system_prompts = set()

    class RecordingModel:
        def complete(self, request):
            system_prompts.add(request.system)
            return Reply("print(1)")

    Planner(RecordingModel(), SCOPE, "a@acme.example", date(2026, 5, 1)).plan_request("one", check_plan)
    Planner(RecordingModel(), SCOPE, None, date(2026, 6, 2)).plan_request("two", check_plan)
    [system] = system_prompts
    assert system.index("extract_each(") < system.index("find_orders(")


@pytest.mark.parametrize(
    "reply",
    [
        "print(1)",
        "  print(1)\n",
        "```python\nprint(1)\n```",
        "```\nprint(1)\n```",
        "Here it is:\r\n```Python\r\nprint(1)\r\n```\r\nIt prints:\r\n```\r\n1\r\n```",
        "1. The plan:\n   ```py\n   print(1)\n   ```",
        "```python\nprint(1)",
    ],
)
def test_the_source_is_a_fenced_block_or_the_bare_reply(reply):
    assert extract_plan_source(reply).strip() == "print(1)"


def test_a_fence_in_a_string_is_part_of_the_plan():
    source = 'print("""\n```python\nrefund("x", 1)\n```\n""")\n'
    assert extract_plan_source(source) == extract_plan_source(f"````python\n{source}````") == source
    assert extract_plan_source(f"```python\n{source}```") == source


@pytest.mark.parametrize("reply", ["", "```python\n```", "```python\nx = 1\n```\nor\n```python\nx = 2\n```"])
def test_reply_without_exactly_one_plan_is_repaired(reply):
    planner, _ = build_planner([reply, "print(1)"])
    assert planner.plan_request("go", check_plan).source == "print(1)"


def test_repairs_are_bounded_and_report_all_faults():
    planner, prompts = build_planner(lambda _: "import os\nrefnud('x', 1)", repairs=2)
    with pytest.raises(PlanRejected):
        planner.plan_request("go", check_plan)
    assert len(prompts) == planner.usage.calls == 3
    assert "line 1:" in prompts[1] and "line 2:" in prompts[1]


def test_repair_prompt_omits_an_untrusted_error_message():
    planner, prompts = build_planner(["x = 1", "x = 2", "x = 3"])
    planner.plan_request("first", check_plan)
    planner.repair_plan(PlanFailed("KeyError", 1, "find_orders", "canary", is_clean=False), check_plan)
    assert "KeyError on line 1, in `find_orders`" in prompts[1] and "canary" not in prompts[1]
    planner.plan_request("second", check_plan)
    assert all(part in prompts[2] for part in ("first", "x = 1", "x = 2", "second"))
    assert "KeyError on line" not in prompts[2]


def test_follow_is_isolated_from_the_outer_conversation():
    planner, prompts = build_planner(["outer_name = 1", "inner_name = nope", "inner_name = 1", "print(1)"])
    planner.plan_request("outer request", check_plan)
    planner.follow("inner text", check_plan)
    planner.repair_plan(PlanFailed("ValueError", 1, None, "", is_clean=False), check_plan)
    assert "inner text" in prompts[1]
    assert not any(word in prompts[2] for word in ("outer request", "outer_name"))
    assert not any(word in prompts[3] for word in ("inner text", "inner_name"))
    assert planner.usage.calls == 4


def test_a_failed_follow_quotes_nothing():
    planner, _ = build_planner(lambda _: "canary()")
    with pytest.raises(AnswerFailed) as caught:
        planner.follow("text", check_plan)
    assert caught.value.__context__ is None
    assert "canary" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("problem", ["refused", "too long", "truncated"])
def test_a_partial_or_refused_plan_is_never_run(problem):
    class FailingModel:
        def complete(self, request):
            return Reply("print(1)", problem=problem)

    planner = Planner(FailingModel(), SCOPE, None, date(2026, 5, 1))
    with pytest.raises(PlanGenerationFailed):
        planner.plan_request("go", check_plan)
    with pytest.raises(AnswerFailed):
        planner.follow("text", check_plan)


def test_outage_in_follow_raises_model_error():
    planner, _ = build_planner([])
    with pytest.raises(ModelError):
        planner.follow("text", check_plan)
