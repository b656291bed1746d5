import pytest

from camelish.models import load_model
from tests.support.models import PLAN_REQUEST, extract_value
from tests.support.servers.provider import build_anthropic_message

pytestmark = pytest.mark.slow


def test_system_prompt_is_marked_for_caching(server):
    server.responses = [build_anthropic_message("x")]
    load_model("anthropic:m").complete(PLAN_REQUEST)
    body = server.bodies[0]
    assert body["system"] == [
        {"type": "text", "text": "system prompt", "cache_control": {"type": "ephemeral"}}
    ]
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
    assert body["cache_control"] == {"type": "ephemeral"}


def test_value_that_failed_schema_enforcement_is_discarded(server):
    server.responses = [
        build_anthropic_message('{"answer": 1}', "schema_enforcement_failed"),
        build_anthropic_message('{"answer": 2}'),
    ]
    assert extract_value(load_model("anthropic:m"), int) == 2
