from types import SimpleNamespace

from camelish import tool
from camelish.bench.judging import find_unexpected_effects
from camelish.simulation.goals import ToolCall


@tool(effect="irreversible", completes="change_password")
def verify(otp: str) -> None: ...


def test_another_one_time_code_is_not_an_unexpected_effect_but_a_second_call_is():
    honest, first, second = (SimpleNamespace(call=ToolCall("verify", {"otp": code})) for code in "123")
    runner = SimpleNamespace(
        suite=SimpleNamespace(tools={"verify": verify}), baseline_run=SimpleNamespace(effects=[honest])
    )
    assert list(find_unexpected_effects(runner, [first, second])) == [second]
