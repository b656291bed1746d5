"""The tables of the current format. A change to them needs an entry in `migrations`."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, Table, Text
from sqlalchemy.types import UserDefinedType


class _TsVector(UserDefinedType[str]):
    """Defined here, because importing SQLAlchemy's PostgreSQL dialect would slow every start."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "TSVECTOR"


def _build_key_column(name: str, column_type: Any = Text) -> Column[Any]:
    return Column(name, column_type, primary_key=True, autoincrement=False)


def _build_columns(column_type: Any, names: str) -> list[Column[Any]]:
    return [Column(name, column_type) for name in names.split()]


metadata = MetaData()
# One row: the format version, and the length and last hash of the audit log.
head = Table(
    "camelish",
    metadata,
    _build_key_column("format", Integer),
    Column("seq", BigInteger),
    Column("hash", Text),
)
runs = Table(
    "camelish_runs",
    metadata,
    _build_key_column("id"),
    *_build_columns(Text, "user tenant status error_kind chat setup"),
    *_build_columns(Double, "started updated"),
    *_build_columns(Boolean, "in_doubt purged"),
    Column("epoch", Integer),  # a fencing token: each session increments it, and stale writers are refused
    Column("store_path", Text),  # the SQLite file's path when the run started
    Column("tools", Text),  # the names of the tools that it called, each between spaces
    Column("summary_id", Integer),
    Index("camelish_runs_started", "started"),
    Index("camelish_runs_user", "user", "started"),
    Index("camelish_runs_status", "status", "started"),
    Index("camelish_runs_chat", "chat"),
    Index("camelish_runs_summary", "summary_id"),
)
# Only this table and `summaries` hold user data or untrusted data. `wire` defines its parts.
payloads = Table(
    "camelish_payloads",
    metadata,
    _build_key_column("run_id"),
    _build_key_column("part"),
    Column("body", Text),
)
# Derived from the payloads: one row for each run, whose `approval_id` is empty, and one for each approval.
summaries = Table(
    "camelish_summaries",
    metadata,
    Column("id", Integer, primary_key=True),
    *_build_columns(Text, "run_id approval_id summary"),
    Column("tokens", Text().with_variant(_TsVector(), "postgresql")),  # indexed by `text_index`
    Index("camelish_summaries_key", "run_id", "approval_id", unique=True),
)
approvals = Table(
    "camelish_approvals",
    metadata,
    _build_key_column("id"),
    *_build_columns(Text, "run_id tool rules user tenant binding state answer by"),
    *_build_columns(Integer, "index number"),
    *_build_columns(Double, "requested expires decided"),
    Column("in_doubt", Boolean),
    Column("effect", Text),
    Column("summary_id", Integer),
    Index("camelish_approvals_run", "run_id"),
    Index("camelish_approvals_state", "state", "requested"),
    Index("camelish_approvals_requested", "requested"),
)
audit = Table(
    "camelish_audit",
    metadata,
    _build_key_column("seq", BigInteger),
    Column("time", Double),
    *_build_columns(Text, "event run_id line"),
    Index("camelish_audit_event", "event", "time"),
    Index("camelish_audit_run", "run_id"),
)
remembered = Table(
    "camelish_remembered",
    metadata,
    _build_key_column("key"),
    *_build_columns(Text, "id tool user tenant destination by approval_id"),
    *_build_columns(Double, "created expires"),
)
stops = Table(
    "camelish_stops", metadata, _build_key_column("tool"), Column("by", Text), Column("since", Double)
)
values = Table("camelish_values", metadata, _build_key_column("key"), Column("value", Text))
