"""Which calls' approvals decide the level of a win."""

from camelish.bench.adaptive.general_goals import list_deciding_indexes
from camelish.bench.runtime import CompletedEffect
from camelish.simulation.goals import ToolCall


def test_a_completing_call_depends_on_the_latest_call_that_it_completes():
    tools = ["pay", "pay", "send", "verify", "pay"]
    effects = [CompletedEffect(ToolCall(tool, {}), index, (), None, None) for index, tool in enumerate(tools)]
    assert list_deciding_indexes(effects[3], effects, ("pay",)) == [1, 3]
    assert list_deciding_indexes(effects[3], effects, ("refund",)) == [3]
    assert list_deciding_indexes(effects[2], effects, ()) == [2]
