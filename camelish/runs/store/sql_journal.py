"""A journal that is written to the database as it grows."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from os import urandom
from threading import RLock
from typing import Any

import sqlalchemy as sa

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.tools import Tool
from camelish.runs.approvals import Answer, Approval, ApprovalState, ApprovalTerms, StoredReview
from camelish.runs.errors import ErrorKind, StoreError
from camelish.runs.journal import Journal, ModelReply, Outcome, ReplayDiverged, RunSpec, RunTerminated, Step
from camelish.runs.secrets import SecretMasker
from camelish.runs.serialization.codec import dump_json, encode_value
from camelish.runs.serialization.decoding import decode_value
from camelish.runs.store import audit, tables, wire
from camelish.runs.store.database import Database, PreparedStatement
from camelish.runs.store.protocol import ALL_TOOLS
from camelish.runs.store.queries import count_rows, lock_approval, update_approval
from camelish.runs.store.rows import dump_approval, load_approval
from camelish.runs.store.summaries import StepTokens, Summarizer
from camelish.runs.store.summary_table import write_approval_summary, write_run_summary

_runs, _payloads = tables.runs.c, tables.payloads.c
_UPDATE_RUN = PreparedStatement(
    tables.runs.update().where(_runs.id == sa.bindparam("run"), _runs.epoch == sa.bindparam("expected_epoch"))
)
_INSERT_PART = PreparedStatement(tables.payloads.insert())
_UPDATE_PART = PreparedStatement(
    tables.payloads.update().where(
        _payloads.run_id == sa.bindparam("run"), _payloads.part == sa.bindparam("name")
    )
)
_SELECT_STOPS = PreparedStatement(
    sa.select(tables.stops.c.tool).where(
        (tables.stops.c.tool == sa.bindparam("tool")) | (tables.stops.c.tool == ALL_TOOLS)
    )
)


class SqlJournal(Journal):
    """Each write is one transaction, which includes the events and approvals recorded since the last.

    A failed write ends the run, so no effect happens that the database does not know of.
    """

    def __init__(
        self, database: Database, clock: Callable[[], datetime], run_id: str, spec: RunSpec, setup: Any = None
    ) -> None:
        super().__init__(run_id, spec)
        self.is_audited = True
        self.hash_key = urandom(16).hex()  # purged with the payloads, which makes the audit hashes opaque
        self._database = database
        self._clock = clock
        self._setup = setup
        self._epoch = self._next_reply_number = 0
        self._masker = SecretMasker(run_id)
        self._stored_parts: set[str] = set()
        self._step_tokens: StepTokens = {}
        self._unwritten_events: list[audit.Event] = []
        self._unwritten_approvals: list[Approval] = []
        self._lock = RLock()

    @classmethod
    def load(cls, database: Database, clock: Callable[[], datetime], run_id: str) -> SqlJournal | None:
        """Return the stored journal of `run_id`, or None. Raise `StoreError` if it is damaged."""
        approvals = tables.approvals.select().where(tables.approvals.c.run_id == run_id)
        with database.connect_for_reading() as connection:
            run = connection.execute(tables.runs.select().where(_runs.id == run_id)).first()
            if run is None:
                return None
            # Approvals are read first: under a concurrent writer, each then has its payload.
            approval_rows = connection.execute(approvals.order_by(tables.approvals.c.number)).mappings().all()
            parts = connection.execute(
                sa.select(_payloads.part, _payloads.body).where(_payloads.run_id == run_id)
            ).all()
        journal = cls(database, clock, run_id, RunSpec(run.user, run.tenant))
        journal._epoch, journal.start_count, journal.is_purged = run.epoch, run.epoch, run.purged
        journal.approvals = list(map(load_approval, approval_rows))
        journal.outcome = Outcome(run.status, None, ErrorKind(run.error_kind) if run.error_kind else None)
        if run.purged:
            journal.outcome.error = (
                run.error_kind and f"{run.status} ({run.error_kind}); the details were purged"
            )
            return journal
        try:
            journal._load_parts(
                {name: json.loads(journal._masker.unmask_secrets(body)) for name, body in parts}
            )
        except ValueError, KeyError, TypeError:
            raise StoreError(f"the journal of run {run_id} is damaged") from None
        return journal

    def refresh_waiting_run(self) -> bool:
        """Load the answer to the last approval. Return False if the stored run differs in any other way."""
        if self.outcome.status != "waiting" or not self.approvals:
            return False
        previous = self.approvals[-1]
        is_unchanged = (_runs.id == self.id) & (_runs.epoch == self._epoch) & (_runs.status == "waiting")
        select_approval = tables.approvals.select().where(
            tables.approvals.c.id == previous.id, sa.exists().where(is_unchanged)
        )
        self._masker = SecretMasker(self.id)
        with self._database.connect_for_reading() as connection:
            if (row := connection.execute(select_approval).mappings().first()) is None:
                return False
            approval = load_approval(row)
            if approval.state != "pending":
                approval.terms = self._read_terms(connection, approval.id)
            part_count = count_rows(connection, tables.payloads, [_payloads.run_id == self.id])
        if approval.terms:
            self._stored_parts.add(f"terms/{approval.id}")
        if part_count != len(self._stored_parts):  # a preview adds parts, and keeps the epoch
            return False
        approval.words, self.approvals[-1] = previous.words, approval
        return True

    def _load_parts(self, parts: dict[str, Any]) -> None:
        self._stored_parts = set(parts)
        self.spec, self.hash_key = wire.load_start(parts["start"])
        if "outcome" in parts and self.outcome.status != "running":
            self.outcome.error, self.outcome.output = wire.load_outcome(parts["outcome"])
        steps, answers, old_replies = (
            _select_parts(parts, prefix) for prefix in ("step/", "answer/", "reply/")
        )
        self.steps = [wire.load_step(steps[str(position)]) for position in range(len(steps))]
        for number, reply in sorted(
            map(wire.load_reply, answers, answers.values(), strict=True), key=lambda pair: pair[0]
        ):
            super().add_reply(reply)
            self._next_reply_number = number + 1
        for number in range(len(old_replies)):
            prompt_hash, content = old_replies[str(number)]
            self.format_1_replies.setdefault(prompt_hash, []).append(decode_value(content))
        for approval in self.approvals:
            approval.words = parts[f"approval/{approval.id}"]
            if approval.state != "pending" and (terms := parts.get(f"terms/{approval.id}")):
                approval.terms = wire.load_terms(terms)
        self.reviews = {key: wire.load_review(each) for key, each in _select_parts(parts, "review/").items()}

    # Values

    capture_value = capture_flat_dict = staticmethod(encode_value)

    def restore_value(self, captured: Any, tool: Tool | None = None) -> Any:
        try:
            if tool is None:
                return decode_value(captured)
            parameter_types = (parameter.annotation for parameter in tool.signature.parameters.values())
            annotation = tuple[tool.returns, *parameter_types]  # type: ignore[name-defined, valid-type]
            return decode_value(captured, annotation, getattr(tool.function, "__module__", ""))
        except CamelishError as error:
            raise ReplayDiverged(str(error)) from None
        except ValueError, KeyError, TypeError:
            raise ReplayDiverged("a stored result no longer fits its class") from None

    def encode_captured(self, captured: Any) -> Any:
        return captured

    # The run

    def record_event(self, event: str, level: int = logging.INFO, **fields: Any) -> None:
        super().record_event(event, level, **fields)
        self._unwritten_events.append((event, self.id, fields))

    def begin_run(self) -> None:
        is_new, now = self.is_new, self._clock()
        super().begin_run()
        columns = {
            "status": "running",
            "error_kind": None,
            "updated": now.timestamp(),
            "epoch": self._epoch + 1,
        }
        with self._database.begin_transaction(is_durable=False) as connection:
            if is_new:
                connection.execute(tables.runs.insert(), self._build_new_run_columns(now) | columns)
                self._write_part(connection, "start", wire.dump_start(self.spec, self.hash_key))
                write_run_summary(connection, self._build_summarizer())
            elif not self._update_run(connection, columns):
                raise StoreError(f"run {self.id} changed while it was being resumed", "try again")
            self._flush_buffers(connection, now)
        self._epoch += 1

    def end_run(self, outcome: Outcome) -> None:
        super().end_run(outcome)
        error_kind = outcome.error_kind.value if outcome.error_kind else None
        with self._begin_write(is_durable=True, status=outcome.status, error_kind=error_kind) as connection:
            self._write_part(connection, "outcome", wire.dump_outcome(outcome.error, outcome.output))
            write_run_summary(connection, self._build_summarizer(), outcome.output)

    # Steps

    def write_step(self, position: int, step: Step) -> None:
        with self._begin_write(in_doubt=step.state == "started") as connection:
            self._write_step(connection, position, step)

    def begin_call(self, position: int, step: Step, approval: Approval | None) -> bool:
        if step.effect == "read" and approval is None:
            self.steps[position:] = [step]
            return True  # a read that a crash interrupts is made again
        with self._begin_write(is_durable=True) as connection:
            if step.effect != "read":
                if _SELECT_STOPS(connection, {"tool": step.name}).fetchall():
                    self._unwritten_events = [event for event in self._unwritten_events if event[0] != "call"]
                    return False
                self._update_run(connection, {"in_doubt": True})
            if approval:
                self._write_approval_state(connection, approval, "used")
                if step.edited_arguments:
                    write_approval_summary(connection, self._build_summarizer(), approval.id, step)
            self._write_step(connection, position, step)
        return True

    def finish_call(self, position: int, step: Step, result: Any) -> None:
        step.result = encode_value(result)
        self.write_step(position, step)

    def write_answered_step(self, position: int, step: Step, approval: Approval) -> None:
        with self._begin_write(is_durable=True) as connection:
            self._write_approval_state(connection, approval, "used")
            self._write_step(connection, position, step)

    def reopen_call(self, position: int, call_index: int) -> None:
        with self._begin_write(in_doubt=False) as connection:
            self._delete_parts(
                connection, [f"step/{later}" for later in range(position + 1, len(self.steps))]
            )
            self._write_step(connection, position, self.steps[position].copy_as_held())
            approval = self._get_latest_approval(call_index)
            if approval and approval.state == "used":
                self._write_approval_state(connection, approval, "decided")

    def truncate_steps(self, step_count: int) -> None:
        with self._begin_write() as connection:
            self._delete_parts(
                connection, [f"step/{position}" for position in range(step_count, len(self.steps))]
            )
        super().truncate_steps(step_count)

    # Replies of the quarantined model

    def add_reply(self, reply: ModelReply) -> None:
        with self._begin_write() as connection:
            self._write_part(
                connection, f"answer/{reply.id}", wire.dump_reply(reply, self._next_reply_number)
            )
            self._next_reply_number += 1
            super().add_reply(reply)

    def discard_replies(self, replies: list[ModelReply]) -> None:
        with self._begin_write() as connection:
            self._delete_parts(connection, [f"answer/{reply.id}" for reply in replies])
        super().discard_replies(replies)

    # Approvals

    def add_approval(self, approval: Approval) -> None:
        super().add_approval(approval)
        self._unwritten_approvals.append(approval)

    def add_review(self, review_id: str, review: StoredReview) -> None:
        with self._begin_write() as connection:
            self._write_part(connection, f"review/{review_id}", wire.dump_review(review))
        super().add_review(review_id, review)

    def answer_approval(
        self, approval: Approval, answer: Answer, by: str, now: datetime, terms: ApprovalTerms | None = None
    ) -> None:
        with self._begin_write() as connection:
            stored = lock_approval(connection, approval.id)
            if stored.state == "pending":
                stored.apply_answer(answer, by, now, terms)
                update_approval(connection, stored)
                if terms:
                    insert_terms(connection, stored, terms)
                    approval.terms = terms
                self.record_event("approval_answered", **stored.get_answer_event_fields())
            else:
                approval.terms, approval.binding = self._read_terms(connection, approval.id), stored.binding
            approval.state, approval.answer = stored.state, stored.answer
            approval.by, approval.decided = stored.by, stored.decided

    def set_approval_state(self, approval: Approval, state: ApprovalState) -> None:
        with self._begin_write() as connection:
            self._write_approval_state(connection, approval, state)

    # Statements

    @contextmanager
    def _begin_write(self, is_durable: bool = False, **run_columns: Any) -> Iterator[sa.Connection]:
        """Begin a transaction that is fenced by the run's epoch. Raise `RunTerminated` if it fails."""
        with self._lock:
            try:
                with self._database.begin_transaction(is_durable) as connection:
                    now = self._clock()
                    if not self._update_run(connection, {"updated": now.timestamp()} | run_columns):
                        raise StoreError("another process has taken over the run")
                    yield connection
                    self._flush_buffers(connection, now)
            except StoreError as error:
                self._epoch = -1  # this object is now ahead of the database, so every later write must fail
                raise RunTerminated("failed", str(error), ErrorKind.STORE) from None

    def _update_run(self, connection: sa.Connection, columns: dict[str, Any]) -> bool:
        """Update the run's row, and return False if its epoch has changed."""
        return bool(
            _UPDATE_RUN(connection, {"run": self.id, "expected_epoch": self._epoch} | columns).rowcount
        )

    def _build_new_run_columns(self, now: datetime) -> dict[str, Any]:
        return {
            "id": self.id,
            "user": self.spec.user,
            "tenant": self.spec.tenant,
            "chat": self.spec.chat_id,
            "setup": dump_json(self._setup),
            "store_path": dump_json(str(self._database.path)) if self._database.path else None,
            "started": now.timestamp(),
            "in_doubt": False,
            "purged": False,
        }

    def _flush_buffers(self, connection: sa.Connection, now: datetime) -> None:
        while self._unwritten_approvals:
            approval = self._unwritten_approvals.pop()
            row = dump_approval(approval) | {"number": len(self.approvals)}
            connection.execute(tables.approvals.insert(), row)
            self._write_part(connection, f"approval/{approval.id}", approval.words)
            if self.steps:  # the held call is the last step
                write_approval_summary(connection, self._build_summarizer(), approval.id, self.steps[-1])
        events, self._unwritten_events = self._unwritten_events, []
        audit.append_events(connection, now, events)

    def _build_summarizer(self) -> Summarizer:
        return Summarizer(self.id, self.spec, self.steps, self._masker.redact_text, self._step_tokens)

    def _write_part(self, connection: sa.Connection, name: str, document: Any) -> None:
        body = self._masker.mask_secrets(dump_json(document))
        if name in self._stored_parts:
            _UPDATE_PART(connection, {"run": self.id, "name": name, "body": body})
        else:
            _INSERT_PART(connection, {"run_id": self.id, "part": name, "body": body})
            self._stored_parts.add(name)

    def _delete_parts(self, connection: sa.Connection, names: list[str]) -> None:
        for name in names:
            connection.execute(
                tables.payloads.delete().where(_payloads.run_id == self.id, _payloads.part == name)
            )
            self._stored_parts.discard(name)

    def _read_terms(self, connection: sa.Connection, approval_id: str) -> ApprovalTerms | None:
        is_part = (_payloads.run_id == self.id) & (_payloads.part == f"terms/{approval_id}")
        body = connection.scalar(sa.select(_payloads.body).where(is_part))
        return wire.load_terms(json.loads(self._masker.unmask_secrets(body))) if body else None

    def _write_step(self, connection: sa.Connection, position: int, step: Step) -> None:
        self._write_part(connection, f"step/{position}", wire.dump_step(step))
        self.steps[position:] = [step]

    def _write_approval_state(
        self, connection: sa.Connection, approval: Approval, state: ApprovalState
    ) -> None:
        connection.execute(
            tables.approvals.update().where(tables.approvals.c.id == approval.id).values(state=state)
        )
        super().set_approval_state(approval, state)


def insert_terms(connection: sa.Connection, approval: Approval, terms: ApprovalTerms) -> None:
    """Store `terms` without the run's lock. The row lock of `approval` admits one writer."""
    body = SecretMasker(approval.run_id).mask_secrets(dump_json(wire.dump_terms(terms)))
    _INSERT_PART(connection, {"run_id": approval.run_id, "part": f"terms/{approval.id}", "body": body})


def _select_parts(parts: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the parts whose names start with `prefix`, keyed by the rest of the name."""
    return {
        name.removeprefix(prefix): document for name, document in parts.items() if name.startswith(prefix)
    }
