"""The cost of a run's model requests, and the budget that caps it."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from threading import Lock
from typing import Any

from camelish.capabilities.policy.budgets import Quantity
from camelish.models import Model, Reply
from camelish.models.prices import format_cost
from camelish.runs.errors import ErrorKind
from camelish.runs.journal import Journal, ModelReply, RunTerminated

_DELETED_REPLY_KEY = "deleted"  # no question has this key, so such a reply is never replayed


def retain_costs(journal: Journal, contents: Iterable[Mapping[str, Any]], position: int) -> None:
    """Journal the cost of each reply in `contents`, which a retry is about to delete. It was still paid."""
    for content in contents:
        if (cost := content.get("cost")) is not None and Decimal(cost):
            journal.add_reply(
                ModelReply(_DELETED_REPLY_KEY, 1, position, Reply("").to_json() | {"cost": cost})
            )


class CostMeter:
    """Sums one run's costs in US dollars. Only new requests are checked against `limit`, never a replay."""

    def __init__(self, journal: Journal, limit: Quantity | None) -> None:
        self.total: Decimal | None = None if journal.format_1_replies else Decimal(0)
        """None once any reply's cost is unknown."""
        self._limit = limit
        self._lock = Lock()
        # These are counted at once: they replay concurrently, so a new request could otherwise precede them.
        for replies in journal.replies.values():
            for reply in replies:
                self.add_cost(reply.content.get("cost"))

    def add_cost(self, journalled_cost: str | None) -> None:
        with self._lock:
            if journalled_cost is None or self.total is None:
                self.total = None
            else:
                self.total += Decimal(journalled_cost)

    def authorize_request(self, role: str, model: Model) -> None:
        """Raise `RunTerminated` if there is a limit, and the run has reached it or cannot be held to it."""
        if self._limit is None:
            return
        if not getattr(model, "is_priced", True):
            raise self._create_error(f"the {role} model has no price: set one in [prices], or with `price=`")
        if (total := self.total) is None:
            raise self._create_error("the cost of its earlier requests is unknown")
        if total >= self._limit:
            raise self._create_error(f"it has cost {format_cost(total)}: raise the budget, then resume it")

    def serialize_cost(self, role: str, reply: Reply) -> str | None:
        """Return the cost to journal. Raise `RunTerminated` if there is a limit and `reply` has no cost."""
        if reply.cost is not None:
            return str(reply.cost)
        if self._limit is not None:
            raise self._create_error(f"the {role} model did not report the cost of its reply")
        return None

    def _create_error(self, cause: str) -> RunTerminated:
        message = f"the run has `budget model {self._limit} dollars`, and {cause}"
        return RunTerminated("failed", message, ErrorKind.COST)
