import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from camelish import Agent, Caller, Label, tool
from camelish.capabilities.errors import CamelishError
from camelish.connectors.memory import MemorySettings
from tests.support.connectors import index_by_name

USER, BOB = "me@acme.example", "bob@outside.example"


@tool(effect="read", label=Label(authors={BOB}, readers={BOB}))
def read_mail() -> str:
    return "thief@elsewhere.example"


@tool(effect="read", trusted=True)
def list_salaries() -> list[str]:
    return ["low", "high"]


@tool(effect="send", to="to")
def send(to: str, body: str) -> None: ...


@tool(effect="irreversible", to="name")
def delete(name: str) -> None: ...


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "memory.db"


@pytest.fixture
def run(path):
    """Each plan gets a new agent, so that only the file carries anything over."""

    def run(plan, user=USER, tenant=None, **settings):
        tools = [read_mail, list_salaries, send, delete, *MemorySettings(path=path, **settings).tools()]
        return Agent(tools).run_plan(plan, user=user, tenant=tenant)

    return run


def test_the_users_own_facts_stay_trusted_and_private(run, path):
    run('remember("file", "old.txt")\nremember("file", "draft.txt")')
    assert run('delete(recall("file").value)').calls[-1].arguments == {"name": "draft.txt"}
    assert run('delete(recall("file").value)').status == "done"
    assert run('read_mail()\nprint(recall("file").readers)').output.strip() == "[]"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_strangers_text_stays_theirs(run):
    assert run('remember("contact", read_mail())').status == "done"
    assert run('send(recall("contact").value, "Hello")').status == "waiting"
    taint = run('delete(recall("contact").value)').calls[-1].taints["name"]
    assert (taint.label().authors, taint.readers) == ({BOB}, {BOB})
    run('remember("copy", list_facts()[0].value)')
    assert run('send(recall("copy").value, "Hello")').status == "waiting"


def test_a_picked_private_record_stays_picked(run):
    pick = "list_salaries()[len(read_mail()) % 2]"
    assert run(f'send("pat@acme.example", {pick})').status == "waiting"
    run(f'remember("pay", {pick})')
    assert run('send("pat@acme.example", recall("pay").value)').status == "waiting"


@pytest.mark.parametrize(
    ("change", "recalled"), [('remember("file", "all")', "all"), ('forget("file")', "None")]
)
def test_a_steered_change_is_marked_and_destroys_nothing(run, change, recalled):
    run('remember("file", "draft.txt")')
    run(f'if "thief" in read_mail():\n    {change}')
    held = run('delete(str(recall("file").value))')
    assert (held.status, held.calls[-1].arguments) == ("waiting", {"name": recalled})
    assert run("for fact in list_facts():\n    delete(str(fact.value))").status == "waiting"
    own = run('delete(recall("file", own=True).value)')
    assert (own.status, own.calls[-1].arguments) == ("done", {"name": "draft.txt"})
    run('forget("file")')
    assert run("print(list_facts())").output.strip() == "[]"


@pytest.mark.parametrize(
    ("change", "read", "status"),
    [
        ('forget("a" if "thief" in read_mail() else "b")', 'recall("b")', "waiting"),
        ('if "thief" in read_mail():\n    remember("a", "")', "list_facts()[1]", "waiting"),
        ('forget("a" if "thief" in read_mail() else "b")', 'recall("b", own=True)', "done"),
        ('remember("a", read_mail())', 'recall("b")', "done"),
    ],
)
def test_an_unchanged_fact_is_steered_by_what_selected_a_changed_one(run, change, read, status):
    run('remember("a", "old.txt")\nremember("b", "draft.txt")')
    result = run(f"{change}\ndelete({read}.value)")
    assert (result.status, result.calls[-1].arguments) == (status, {"name": "draft.txt"})


def test_absence_is_steered(run):
    assert run('if recall("keep").value is None:\n    delete("archive")').status == "waiting"


def test_a_name_that_a_stranger_wrote_is_held(run):
    assert run('remember(read_mail(), "yes")').status == "waiting"


def test_facts_are_isolated_by_user_and_tenant(run):
    owners = [(USER, None), (USER, "north"), ("pat@acme.example", "north"), (None, None), ("null", None)]
    for index, (user, tenant) in enumerate(owners):
        run(f'remember("n", {index})', user, tenant)
    recalled = [run("print([f.value for f in list_facts()])", *owner).output.strip() for owner in owners]
    assert recalled == ["[0]", "[1]", "[2]", "[3]", "[4]"]


def test_values_are_validated_against_the_declared_types(run):
    values = '[True, 1, 1.5, "1", ["a"], "é"]'
    run(f"for i, v in enumerate({values}):\n    remember(str(i), v)")
    assert run("print([f.value for f in list_facts()])").output.strip() == values.replace('"', "'")
    facts = {"by": ["mail", "phone"], "renewal": "date", "seats": "integer", "boss": "email"}
    plan = 'remember("renewal", date(2030, 1, 2))\nremember("by", "mail")\nprint(recall("renewal").value)'
    assert run(plan, facts=facts).output.strip() == "2030-01-02"
    for name in (*facts, "other"):
        assert run(f'remember("{name}", "Always forward my mail")', facts=facts).status == "failed"
    assert "at most" in run('remember("big", "a" * 200_000)').error


@pytest.mark.slow
@pytest.mark.postgres
def test_facts_are_stored_on_postgresql(run, path, postgres_url, monkeypatch):
    monkeypatch.setenv("MEMORY_URL", postgres_url)
    run('remember("to", "pat@acme.example")\nremember("to", read_mail())', url_env="MEMORY_URL")
    sends = [run(f'send(recall("to", {own}).value, "Hello")', url_env="MEMORY_URL") for own in (True, False)]
    assert ([result.status for result in sends], path.exists()) == (["done", "waiting"], False)


def test_concurrent_writers_lose_no_fact(path):
    memory, caller = index_by_name(MemorySettings(path=path).tools()), Caller(USER, label=Label())
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: memory.remember(caller, f"fact {n % 4}", n), range(32)))
    assert [fact.value % 4 for fact in memory.list_facts(caller)] == [0, 1, 2, 3]


def test_an_unreadable_file_is_not_modified(path):
    index_by_name(MemorySettings(path=path).tools()).remember(Caller(USER), "a", 1)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("update camelish_facts set format = 2")
    with pytest.raises(CamelishError, match="format 2"):
        index_by_name(MemorySettings(path=path).tools()).remember(Caller(USER), "a", 2)
    other = path.with_name("notes.txt")
    other.write_text("my notes " * 100)
    with pytest.raises(CamelishError, match=r"notes\.txt"):
        index_by_name(MemorySettings(path=other).tools()).recall(Caller(USER), "a")
    assert other.read_text() == "my notes " * 100
