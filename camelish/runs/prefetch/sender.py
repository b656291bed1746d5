"""Sends prefetch requests within the run's budgets."""

from collections.abc import Mapping
from math import ceil
from threading import Lock

from camelish.capabilities.policy.budgets import Quantity
from camelish.models import ModelError, Reply, Request
from camelish.runs.journal import RunTerminated
from camelish.runs.models import JournalledModel

_BUDGET_DIVISOR = 4
"""Unused replies may take this fraction of a remaining budget. The rest is for the run's nearer requests."""


class PrefetchStopped(ModelError):
    """A request failed, or the budgets allow no more. The run itself sends the remaining requests."""


class PrefetchSender:
    """A `Model` for the requests of one prefetch. It journals each reply as prefetched."""

    def __init__(
        self, model: JournalledModel, remaining_budgets: Mapping[str, Quantity], failed_keys: set[str]
    ) -> None:
        """`remaining_budgets` may have "calls", "tokens" and "dollars". A failure adds to `failed_keys`."""
        self._model = model
        self._remaining_budgets = remaining_budgets
        self._failed_keys = failed_keys
        self._unused_count = model.unused_reply_count
        self._lock = Lock()
        self.sent_count = self._sent_length = 0

    def complete(self, request: Request) -> Reply:
        self._reserve_budgets(request)
        try:
            return self._model.prefetch_reply(request)
        except (Exception, RunTerminated) as error:
            self._failed_keys.add(request.key)
            raise PrefetchStopped(f"a prefetch request failed with {type(error).__name__}") from None

    def _reserve_budgets(self, request: Request) -> None:
        """Count `request` against the budgets, or raise `PrefetchStopped`.

        Its estimate is the most expensive reply so far, scaled up if it is longer than any request so far.
        """
        model = self._model
        with self._lock:
            sent_count, sent_length = self.sent_count + 1, self._sent_length + len(request.text)
            scaled_count = self._unused_count + max(sent_count, ceil(sent_length / model.max_request_length))
            estimates: dict[str, Quantity] = {
                "calls": self._unused_count + sent_count,
                "tokens": scaled_count * model.max_reply_tokens,
                "dollars": scaled_count * model.max_reply_cost,
            }
            for unit, remaining in self._remaining_budgets.items():
                if estimates[unit] * _BUDGET_DIVISOR > remaining:
                    raise PrefetchStopped(f"the budget of model {unit} allows no further prefetch request")
            self.sent_count, self._sent_length = sent_count, sent_length
