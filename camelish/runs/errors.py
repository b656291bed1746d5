"""The reasons for which a run ends, and the errors that `Agent` and `Store` raise."""

from enum import StrEnum
from typing import Literal

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.text import escape_invisible_characters

Status = Literal["running", "done", "waiting", "denied", "failed"]


class ErrorKind(StrEnum):
    """Why a run was denied or failed. Each member equals the string that is stored and shown."""

    POLICY = "policy"
    """A `deny` rule matched a call."""
    REFUSED = "refused"
    """An approver refused a call."""
    SKIPPED = "skipped"
    """The plan used the result of a call that an approver skipped."""
    STOPPED = "stopped"
    """The stop switch blocked an effect."""
    LOOKUP = "lookup"
    """A tool's `to`, `carries` or `refers_to` function raised."""
    REJECTED = "rejected"
    """The plan failed the static check."""
    PLAN = "plan"
    """The plan raised an error and did not catch it."""
    LIMIT = "limit"
    """The plan exceeded one of its `Limits`."""
    COST = "cost"
    """The models' cost reached `budget model N dollars`, or is unknown under that budget."""
    MODEL = "model"
    """A model is misconfigured or unavailable."""
    UNAVAILABLE = "unavailable"
    """A tool kept failing transiently, or a read kept timing out."""
    STORE = "store"
    """The journal could not be written."""
    INTERRUPTED = "interrupted"
    """The run was cancelled, or received Ctrl-C."""
    DIVERGED = "diverged"
    """The replay differs from the journal."""


TRANSIENT_ERROR_KINDS = frozenset(
    {ErrorKind.LOOKUP, ErrorKind.MODEL, ErrorKind.UNAVAILABLE, ErrorKind.STORE, ErrorKind.INTERRUPTED}
)
"""The causes that may clear without intervention. Watchers and workers resume these runs with backoff."""

RESUMABLE_ERROR_KINDS = TRANSIENT_ERROR_KINDS | {ErrorKind.STOPPED, ErrorKind.DIVERGED, ErrorKind.COST}
"""The causes that are external to the run, so that `Agent.resume` continues it."""


class RunNotFound(CamelishError):
    """The store has no run with the given id."""

    @classmethod
    def for_id(cls, run_id: str) -> RunNotFound:
        escaped_id = escape_invisible_characters(run_id)
        return cls(f"there is no run {escaped_id}", "`camelish runs` lists the stored runs")


class ApprovalNotFound(CamelishError):
    """The store has no approval with the given id."""

    @classmethod
    def for_id(cls, approval_id: str) -> ApprovalNotFound:
        escaped_id = escape_invisible_characters(approval_id)
        return cls(f"there is no approval {escaped_id}", "`camelish approvals` lists them")


class RememberedNotFound(CamelishError):
    """The store has no remembered destination with the given id."""

    @classmethod
    def for_id(cls, remembered_id: str) -> RememberedNotFound:
        return cls(
            f"there is no remembered destination {escape_invisible_characters(remembered_id)}",
            "`camelish approvals remembered` lists them",
        )


class RunConflict(CamelishError):
    """The run's owner or state does not permit the operation."""


class ApprovalConflict(CamelishError):
    """The approval is already answered or void, or does not accept this kind of answer."""


class InvalidArgument(CamelishError):
    """An argument of `Agent` or `Store` has an invalid type or value."""


class EditDenied(InvalidArgument):
    """A `deny` rule matches the call as an approver edited it."""


class StoreError(CamelishError):
    """The database could not be read or written."""


class SecretUnavailable(StoreError):
    """A stored payload refers to an environment variable that is unset or has another value here."""
