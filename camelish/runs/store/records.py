"""The filters and results of queries on a store. None of them holds a payload."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from camelish.runs.errors import ErrorKind, Status


@dataclass(frozen=True)
class RunRecord:
    """The metadata of a run."""

    id: str
    user: str | None
    tenant: str | None
    status: Status
    error_kind: ErrorKind | None
    started: datetime
    updated: datetime
    purged: bool
    note: Literal["outcome unknown", "interrupted"] | None
    """Set for an effect in doubt, and for a running run whose process has died."""


class SearchResult[T](NamedTuple):
    """One page of matches, and the number of matches on all pages."""

    items: list[T]
    total: int
    is_total_exact: bool = True
    """If False, `total` is a lower bound, which exceeds the end of this page."""


@dataclass(frozen=True)
class Stop:
    tool: str | None
    """None stands for every tool."""
    by: str
    since: datetime


@dataclass(frozen=True)
class RunScope:
    """The runs that one reader may see: those of `user`, and any in the included groups."""

    user: str | None
    includes_held: bool = False
    """Whether it has every run that has requested an approval, or has an effect in doubt."""
    includes_stopped: bool = False
    """Whether it has every run that the stop switch is blocking."""


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """Selects the runs that meet every condition. A field that is None matches all runs."""

    ids: Collection[str] | None = None
    users: Collection[str | None] | None = None
    """None as a member matches the runs that have no user. The same holds for `tenants`."""
    tenants: Collection[str | None] | None = None
    status: str | None = None
    error_kind: str | None = None
    is_purged: bool | None = None
    is_in_doubt: bool | None = None
    """Whether an effect was started and has no result, which includes an effect in progress."""
    scope: RunScope | None = None
    text: str | None = None
    """Words that must each start a word of the run's summary. A purged run matches no word."""
    tool: str | None = None
    """A tool that the run called, or was prevented from calling."""
    since: datetime | None = None
    before: datetime | None = None
    """With `since`, the half-open range of the start time."""
    updated_since: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class ApprovalFilter:
    """Selects the approvals that meet every condition. A field that is None matches all approvals."""

    ids: Collection[str] | None = None
    run_id: str | None = None
    users: Collection[str | None] | None = None
    tenants: Collection[str | None] | None = None
    is_pending: bool | None = None
    is_void: bool | None = None
    answer: str | None = None
    text: str | None = None
    """Words that must each start a word of the call's summary."""
    tool: str | None = None
    since: datetime | None = None
    before: datetime | None = None
    """With `since`, the half-open range of the request time."""
