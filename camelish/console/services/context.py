"""The state that the console's services share."""

from collections.abc import Callable
from dataclasses import dataclass

from camelish.agent import Agent
from camelish.console.access import AccessScope
from camelish.console.authentication import Principal
from camelish.console.jobs import JobPool
from camelish.runs.store import Store
from camelish.runs.store.summaries import Summary


@dataclass(frozen=True)
class ServiceContext:
    agent: Agent
    """Starts the new runs."""
    get_agent: Callable[[str], Agent]
    """Returns the agent of a stored run, or raises `CamelishError` if it cannot be rebuilt."""
    store: Store
    jobs: JobPool

    def get_access_scope(self, principal: Principal) -> AccessScope:
        return AccessScope(self.store, principal)


@dataclass(frozen=True)
class ResultPage[T]:
    rows: list[tuple[T, Summary | None]]
    """Each item with its summary, which a purged run lacks."""
    total: int
    is_total_exact: bool
