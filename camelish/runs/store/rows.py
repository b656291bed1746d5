"""Converts approvals, remembered destinations and times from and to their rows. `wire` has the payloads."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from camelish.runs.approvals import Approval
from camelish.runs.remembered import RememberedDestination


def dump_approval(approval: Approval) -> dict[str, Any]:
    """Return the columns of `approval`'s row."""
    return {
        "id": approval.id,
        "run_id": approval.run_id,
        "index": approval.index,
        "tool": approval.tool,
        "effect": approval.effect,
        "rules": json.dumps(approval.rules),
        "user": approval.user,
        "tenant": approval.tenant,
        "in_doubt": approval.in_doubt,
        "binding": approval.binding,
        "requested": approval.requested.timestamp(),
        "expires": approval.expires.timestamp(),
        "state": approval.state,
        "answer": approval.answer,
        "by": approval.by,
        "decided": approval.decided.timestamp() if approval.decided else None,
    }


def load_approval(row: sa.RowMapping) -> Approval:
    return Approval(
        id=row["id"],
        run_id=row["run_id"],
        index=row["index"],
        tool=row["tool"],
        effect=row["effect"],
        rules=tuple(json.loads(row["rules"])),
        user=row["user"],
        tenant=row["tenant"],
        in_doubt=row["in_doubt"],
        binding=row["binding"],
        requested=load_time(row["requested"]),
        expires=load_time(row["expires"]),
        state=row["state"],
        answer=row["answer"],
        by=row["by"],
        decided=None if row["decided"] is None else load_time(row["decided"]),
    )


def dump_remembered(entry: RememberedDestination) -> dict[str, Any]:
    """Return the columns of `entry`'s row, except its key."""
    return {
        "id": entry.id,
        "tool": entry.tool,
        "user": entry.user,
        "tenant": entry.tenant,
        "destination": entry.destination,
        "by": entry.by,
        "approval_id": entry.approval_id,
        "created": entry.created.timestamp(),
        "expires": entry.expires.timestamp(),
    }


def load_remembered(row: sa.RowMapping) -> RememberedDestination:
    return RememberedDestination(
        id=row["id"],
        tool=row["tool"],
        user=row["user"],
        tenant=row["tenant"],
        destination=row["destination"],
        by=row["by"],
        approval_id=row["approval_id"],
        created=load_time(row["created"]),
        expires=load_time(row["expires"]),
    )


def load_time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)
