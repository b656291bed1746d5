from decimal import Decimal

import pytest

from camelish.models import Price, load_model
from camelish.models.prices import format_cost
from tests.support.models import PLAN_REQUEST
from tests.support.servers.provider import build_anthropic_message, build_chat_completion

SONNET = "anthropic:claude-sonnet-4-5"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prices", "expected_microdollars"),
    [
        ({}, 10 * 3 + 30 * Decimal("3.75") + 60 * Decimal("0.3") + 7 * 15),
        ({SONNET: Price(input=2, output=10)}, 100 * 2 + 7 * 10),
        ({SONNET: Price(input=2, output=10, cached=0, cache_write=4)}, 10 * 2 + 30 * 4 + 7 * 10),
    ],
)
@pytest.mark.parametrize("stop_reason", ["end_turn", "max_tokens"])
def test_each_kind_of_token_has_its_rate(server, prices, expected_microdollars, stop_reason):
    server.responses = [build_anthropic_message("plan", stop_reason)]
    assert load_model(SONNET, prices).complete(PLAN_REQUEST).cost * 1_000_000 == expected_microdollars


@pytest.mark.slow
def test_models_with_a_list_price():
    priced = [SONNET, "openai:gpt-5", "azure:gpt-5", "gemini:gemini-2.5-flash", "vertex:gemini-2.5-flash"]
    priced.append("bedrock:eu.anthropic.claude-sonnet-4-5-20250929-v1:0")
    unpriced = ["azure:my-deployment", "anthropic:unreleased", "http://127.0.0.1:1/v1#gpt-5"]
    assert [name for name in priced + unpriced if load_model(name).is_priced] == priced


def test_cost_is_unknown_without_token_counts_unless_the_model_is_free(server):
    name = f"{server.url}/v1#local"
    server.responses = [build_chat_completion("plan") | {"usage": None}]
    assert load_model(name, {name: Price(input=1, output=1)}).complete(PLAN_REQUEST).cost is None
    assert load_model(name, {name: Price(input=0, output=0)}).complete(PLAN_REQUEST).cost == 0


@pytest.mark.parametrize("rate", [-1, "nan", "inf", "$3"])
def test_invalid_rate_is_rejected(rate):
    with pytest.raises(ValueError, match="input"):
        Price(input=rate, output=1)


def test_small_cost_is_not_rounded_to_zero():
    costs = map(Decimal, ["0", "0.0000123", "0.25", "1234.5"])
    assert list(map(format_cost, costs)) == ["$0.00", "$0.000012", "$0.2500", "$1,234.50"]
