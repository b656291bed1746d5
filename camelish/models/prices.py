"""The cost of a model's reply in US dollars, from a declared price or from the table in `genai-prices`."""

from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from camelish.models.protocol import Usage

type Rate = Annotated[Decimal, Field(ge=0, allow_inf_nan=False)]

TOKENS_PER_RATE = 1_000_000
TABLE_PROVIDER_IDS = {
    "anthropic": "anthropic",
    "azure": "azure",
    "bedrock": "aws",
    "gemini": "google",
    "openai": "openai",
    "vertex": "google",
}


class Price(BaseModel):
    """US dollars per million tokens. The rates for reading and writing the cache default to `input`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: Rate
    output: Rate
    cached: Rate | None = None
    cache_write: Rate | None = None

    def compute_cost(self, usage: Usage, cache_write_tokens: int = 0) -> Decimal:
        uncached_tokens = max(usage.input - usage.cached - cache_write_tokens, 0)
        total = (
            uncached_tokens * self.input
            + usage.cached * (self.input if self.cached is None else self.cached)
            + cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + usage.output * self.output
        )
        return total / TOKENS_PER_RATE


def compute_list_cost(provider: str, model: str, usage: Usage, cache_write_tokens: int = 0) -> Decimal | None:
    """Return the cost of one request at the list price, or None if the table cannot price it."""
    if provider not in TABLE_PROVIDER_IDS:
        return None
    import genai_prices  # slow to import

    try:
        counts = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cached,
            cache_write_tokens=cache_write_tokens,
        )
        return genai_prices.calc_price(counts, model, provider_id=TABLE_PROVIDER_IDS[provider]).total_price
    except LookupError, ValueError:  # an unknown model, or token counts that contradict each other
        return None


def format_cost(cost: Decimal) -> str:
    """Return `cost` with a dollar sign, and with enough decimals that a nonzero cost never reads as zero."""
    decimal_count = 2 if cost >= 1 or not cost else max(4, 1 - cost.adjusted())
    return f"${cost:,.{decimal_count}f}"
