"""Remembered destinations: those that an approver accepted for one tool and one user, until they expire."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, Protocol

from camelish.runs.serialization.display import to_plain_json

DEFAULT_DURATION = timedelta(days=30)
MAX_DURATION = timedelta(days=366)
WRITTEN_DESTINATION_RULES = frozenset({"written-address", "written-target"})
"""The default rules that hold a call only because of who wrote its destination."""


@dataclass(frozen=True)
class RememberedDestination:
    """A destination that an approver accepted for later calls of one tool, for one user."""

    id: str
    tool: str
    user: str | None
    tenant: str | None
    destination: str
    """A mail address in lower case, or else the tool's destination arguments as JSON."""
    by: str
    approval_id: str
    created: datetime
    expires: datetime

    @property
    def key(self) -> str:
        return compute_key(self.tool, self.user, self.tenant, self.destination)

    def to_json(self) -> dict[str, Any]:
        return dict(to_plain_json(vars(self)))

    def get_event_fields(self) -> dict[str, Any]:
        """Return the fields of an audit event, which omit the destination itself."""
        scope = {"tool": self.tool, "user": self.user, "tenant": self.tenant}
        return {"remembered": self.id, **scope, "expires": self.expires.isoformat()}


class RememberedStore(Protocol):
    """`RunStore.answer_approval` adds the entries. A new entry replaces one that has the same key."""

    def list_destinations(
        self, now: datetime, keys: Collection[str] | None = None
    ) -> list[RememberedDestination]:
        """Return the entries that expire after `now`, oldest first: all, or those that have `keys`."""

    def revoke_destination(self, remembered_id: str, by: str) -> None:
        """Delete an entry. Raise `RememberedNotFound`."""


def compute_key(tool_name: str, user: str | None, tenant: str | None, destination: str) -> str:
    return sha256(json.dumps([tool_name, user, tenant, destination]).encode()).hexdigest()
