"""Facts that persist across runs, with their labels.

A name has up to two rows: what the user last set, and what a call influenced by untrusted data
set or erased since. The second shadows the first without replacing it, so untrusted data cannot destroy a
user's fact.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, EmailStr, Field, TypeAdapter, ValidationError

from camelish.capabilities.errors import CamelishError
from camelish.capabilities.labels import Label
from camelish.capabilities.signatures import Caller
from camelish.capabilities.support.environment import read_secret
from camelish.capabilities.tools import Tool

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine, Table

FORMAT = 1
MAX_CHARACTERS = 100_000

Value = bool | int | float | str | list[str]
Kind = Literal["text", "integer", "number", "boolean", "date", "email", "list"]
_TYPES_BY_KIND: dict[Kind, Any] = {
    "text": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "date": date,
    "email": EmailStr,
    "list": list[str],
}


class FactError(CamelishError):
    """The value is not of the fact's type, or is too large."""


class Fact(BaseModel):
    name: str
    value: Value | None
    authors: list[str]
    steerers: list[str]
    readers: list[str]


def _get_fact_label(fact: Fact) -> Label:
    # Whoever wrote a fact may also have picked it, so all of them count as steerers.
    return Label(authors=fact.authors, readers=fact.readers, steerers=fact.authors + fact.steerers)


class MemorySettings(BaseModel):
    """The `[memory]` table. With `facts`, only those names can be stored, each with its type or choices."""

    model_config = ConfigDict(extra="forbid")

    path: Path = Path("memory.db")
    url_env: str | None = None
    facts: dict[str, Kind | Annotated[list[str], Field(min_length=1)]] = {}

    def tools(self) -> list[Tool]:
        store = _FactStore(self)

        def remember(caller: Caller, name: str, value: Value | date) -> None:
            """Keep a fact about this user for later runs, in place of any of that name."""
            store.write_fact(caller, name, self._validate_value(name, value))

        def forget(caller: Caller, name: str) -> None:
            """Erase a fact."""
            store.write_fact(caller, name, None)

        def recall(caller: Caller, name: str, own: bool = False) -> Fact:
            """A fact, with `value` None if unknown. `own=True` skips what was learnt from others' text."""
            # A stranger may have kept an earlier run from writing it, and that leaves no row.
            unknown = Fact(name=name, value=None, authors=[], steerers=["(unknown)"], readers=[])
            return next(iter(store.read_facts(caller, name, own)), unknown)

        def list_facts(caller: Caller, own: bool = False) -> list[Fact]:
            """All facts about this user, by name. `value` is None for one that was erased."""
            return store.read_facts(caller, None, own)

        name: Any = Literal[tuple(self.facts)] if self.facts else Annotated[str, Field(max_length=200)]
        for function in (remember, forget, recall):
            function.__annotations__["name"] = name
        if self.facts:
            kinds = "; ".join(f"{key}: {kind}" for key, kind in self.facts.items())
            remember.__doc__ = f"{remember.__doc__} The types or choices are {kinds}."
        tools: list[Tool[..., Any]] = [
            Tool(remember, effect="write", to="name", raises=[FactError]),
            Tool(forget, effect="write", to="name"),
            Tool(recall, effect="read", trusted=True, label=_get_fact_label),
            Tool(list_facts, effect="read", trusted=True, label=_get_fact_label),
        ]
        for tool in tools:
            tool.state_name, tool.trusted_only_argument = "memory", "own"
        return tools

    def _validate_value(self, name: str, value: Value | date) -> Any:
        """Return `value` as JSON data of the type of the fact `name`, or raise `FactError`."""
        kind = self.facts.get(name)
        annotation: Any = (
            Literal[tuple(kind)] if isinstance(kind, list) else _TYPES_BY_KIND[kind] if kind else Any
        )
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        try:
            data = adapter.dump_python(adapter.validate_python(value), mode="json")
            size = len(json.dumps(data, ensure_ascii=False, allow_nan=False))
        except ValidationError, ValueError:
            raise FactError("the value does not fit the fact", f"it takes {kind or 'plain data'}") from None
        if size > MAX_CHARACTERS:
            raise FactError(f"a fact holds at most {MAX_CHARACTERS:,} characters")
        return data


class _FactStore:
    def __init__(self, settings: MemorySettings) -> None:
        self.settings = settings
        self._open_lock = Lock()
        self._database: tuple[Engine, Table] | None = None

    def write_fact(self, caller: Caller, name: str, value: Any) -> None:
        label = caller.label or Label(authors={"(unknown)"})
        own = not (label.authors or label.steerers)
        fact = Fact(
            name=name,
            value=value,
            authors=sorted(label.authors),
            steerers=sorted(label.steerers),
            readers=[] if label.public else sorted(label.readers),  # the user's own words are private here
        )
        key = {"owner": _encode_key(caller.tenant, caller.user), "name": _encode_key(name)}
        with self._begin_transaction() as (connection, table):
            # The newest row wins, so two runs may write at once with no conflict.
            replaced = table.delete().filter_by(**key)
            connection.execute(replaced if own else replaced.filter_by(own=False))
            if value is not None or not own:
                row = {"own": own, "format": FORMAT, "fact": json.dumps(fact.model_dump())}
                connection.execute(table.insert().values(key | row))

    def read_facts(self, caller: Caller, name: str | None, own: bool) -> list[Fact]:
        with self._begin_transaction() as (connection, table):
            query = (
                table.select().filter_by(owner=_encode_key(caller.tenant, caller.user)).order_by(table.c.id)
            )
            if name is not None:
                query = query.filter_by(name=_encode_key(name))
            newest = {row.name: row.fact for row in connection.execute(query) if row.own or not own}
        return sorted((Fact(**json.loads(fact)) for fact in newest.values()), key=lambda fact: fact.name)

    @contextmanager
    def _begin_transaction(self) -> Iterator[tuple[Connection, Table]]:
        from camelish.runs.errors import StoreError
        from camelish.runs.store.database import translate_errors

        try:
            with translate_errors():
                with self._open_lock:
                    engine, table = self._database = self._database or self._open_database()
                with engine.begin() as connection:
                    yield connection, table
        except StoreError as error:
            location = self.settings.url_env or self.settings.path
            raise CamelishError(f"memory at {location}: {error.message}", error.hint) from None

    def _open_database(self) -> tuple[Engine, Table]:
        import sqlalchemy as sa

        from camelish.runs.errors import StoreError
        from camelish.runs.store.database import open_engine

        table = sa.Table(
            "camelish_facts",
            sa.MetaData(),
            sa.Column("id", sa.Integer, primary_key=True),
            *(sa.Column(name, sa.Text) for name in ("owner", "name", "fact")),
            sa.Column("own", sa.Boolean),
            sa.Column("format", sa.Integer),
        )
        index = sa.Index("camelish_facts_name", table.c.owner, table.c.name)
        variable = self.settings.url_env
        location = read_secret(variable, "the database's URL", StoreError) if variable else self.settings.path
        engine = open_engine(location)
        # PostgreSQL raises IntegrityError if another process creates the table at the same moment.
        with suppress(sa.exc.IntegrityError), engine.begin() as connection:
            connection.execute(sa.schema.CreateTable(table, if_not_exists=True))
            connection.execute(sa.schema.CreateIndex(index, if_not_exists=True))
        with engine.connect() as connection:
            stored_format = connection.scalar(sa.select(sa.func.max(table.c.format))) or FORMAT
        if stored_format != FORMAT:
            raise StoreError(f"it has format {stored_format}, not {FORMAT}", "upgrade camelish")
        return engine, table


def _encode_key(*parts: str | None) -> str:
    """Return an unambiguous ASCII encoding of `parts`."""
    return json.dumps(parts)
