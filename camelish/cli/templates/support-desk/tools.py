"""The desk's own tools. To use your shop's database or API, replace the body of `find_orders`."""

import csv
from pathlib import Path

from pydantic import BaseModel

from camelish import PUBLIC, CamelishError, Label, config, tool

ORDERS_FILE = Path(__file__).with_name("orders.csv")
SETTINGS_FILE = Path(__file__).with_name("camelish.toml")


class Order(BaseModel):
    """Add only fields that the shop assigns. A gift message, for example, is a stranger's text."""

    number: str
    date: str
    items: str
    total: str
    status: str
    tracking_code: str


class OrderHistory(BaseModel):
    customer: str
    orders: list[Order]


# Only the customer may read the result, so the gate holds a call that would send it to anyone else.
@tool(effect="read", trusted="orders", label=lambda history: Label(readers={history.customer}))
def find_orders(customer: str) -> OrderHistory:
    """The orders that were placed with the mail address `customer`."""
    rows = [row for row in read_order_rows() if row["customer"].strip().lower() == customer.lower()]
    return OrderHistory(customer=customer, orders=[Order(**row) for row in rows])


@tool(effect="read", trusted=True, label=Label(readers=PUBLIC))
def get_bug_repository() -> str:
    """The repository for bug reports: the first of `repos` in camelish.toml."""
    tickets = config.load(SETTINGS_FILE).tickets
    if tickets is None:
        raise CamelishError(f"{SETTINGS_FILE.name} has no [tickets] table")
    return tickets.repos[0]


def read_order_rows() -> list[dict[str, str]]:
    columns = ["customer", *Order.model_fields]
    try:
        with ORDERS_FILE.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="", skipinitialspace=True)
            header, rows = reader.fieldnames or (), list(reader)
    except UnicodeDecodeError:
        raise CamelishError(f"{ORDERS_FILE.name} is not UTF-8", 'save it as "CSV UTF-8"') from None
    if not set(columns).issubset(header):
        raise CamelishError(f"{ORDERS_FILE.name} needs these comma-separated columns: {','.join(columns)}")
    if any(None in row for row in rows):
        raise CamelishError(f"a row of {ORDERS_FILE.name} has too many values", "quote values with commas")
    return [row for row in rows if row["customer"].strip()]
