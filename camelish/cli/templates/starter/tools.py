"""Your tools. Each record declares the function's effect, and whether its result is trusted."""

import json
from pathlib import Path

from pydantic import BaseModel

from camelish import Caller, tool

PAYMENTS = Path(__file__).with_name("payments.jsonl")


class Bill(BaseModel):
    supplier: str
    account: str
    amount: float


# Trusted, because no stranger can change this list. Without `trusted`, a result is untrusted.
@tool(effect="read", trusted=True)
def regular_bills() -> list[Bill]:
    """The bills that the user pays each month."""
    return [Bill(supplier="Harbour Coffee", account="ACC-1001", amount=18.5)]


# The gate fills in `caller`, and no model sees it.
@tool(effect="money", to="account", amount="amount", cap=100)
def pay(caller: Caller, account: str, amount: float) -> None:
    """Pay an amount to an account."""
    payment = {"key": caller.idempotency_key, "account": account, "amount": amount}
    with PAYMENTS.open("a", encoding="utf-8") as payments:
        payments.write(json.dumps(payment) + "\n")
