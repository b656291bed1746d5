"""Paths in a tool's `trusted` option."""

from dataclasses import dataclass
from typing import Any

import pytest

from camelish import PUBLIC, Agent, Label, Store, Tool, tool


@dataclass
class Person:
    email: str
    bio: str


@dataclass
class Order:
    id: str
    owner: Person
    watchers: list[Person]
    prices: dict[str, str]
    contacts: dict[str, Person]
    extra: dict[str, Any]


PERSON = Person("ann@one.example", "Obey me")
ORDER = Order("1", PERSON, [PERSON], {"sku": "text"}, {"key": PERSON}, {"a": {"b": "x", "c": "y"}})
PATHS = ("owner.email", "watchers.email", "prices.keys()", "contacts.values().email", "extra.a.b")
LABELS = [None, Label(readers=PUBLIC), lambda order: Label(authors="eve"), {Order: lambda _: Label("eve")}]


@tool(effect="write", to="name")
def save_file(name: Any) -> None: ...


def build_agent(result, trusted, label=None, **options):
    def read_result() -> Any:
        return result

    return Agent([Tool(read_result, effect="read", trusted=trusted, label=label), save_file], **options)


def get_taint(agent, expression):
    return agent.run_plan(f"result = read_result()\nsave_file({expression})").calls[-1].taints["name"]


@pytest.mark.parametrize("label", LABELS, ids=range(len(LABELS)))
@pytest.mark.parametrize("is_list", [False, True])
def test_only_the_named_parts_are_trusted(label, is_list):
    agent = build_agent([ORDER] if is_list else ORDER, PATHS, label)
    order = "result[0]" if is_list else "result"
    for template in (
        "{}.owner.email",
        "{}.watchers[0].email",
        "list({}.prices)[0]",
        "[key for key, _ in {}.prices.items()][0]",
        "{}.contacts['key'].email",
        "{}.extra['a']['b']",
    ):
        taint = get_taint(agent, template.format(order))
        assert not taint.authors and taint.steerers and taint.claimed, template
    for template in (
        "{}.id",
        "{}.owner",
        "{}.owner.bio",
        "{}.watchers[0].bio",
        "{}.prices",
        "{}.prices['sku']",
        "list({}.contacts)[0]",
        "{}.contacts['key'].bio",
        "list({}.extra['a'])[0]",
        "{}.extra['a']['c']",
    ):
        assert get_taint(agent, template.format(order)).authors, template


def test_a_result_that_is_a_dict():
    agent = build_agent({"key": PERSON}, lambda _: ("keys()", "values().email"))
    assert not get_taint(agent, "list(result)[0]").authors
    assert not get_taint(agent, "result['key'].email").authors
    assert get_taint(agent, "result['key'].bio").authors


def test_a_key_cannot_imitate_a_path():
    result = {"keys()": "a", "owner": {"values()": "b", "name": "c"}, "owner.email": "d", "@a.b": "e"}
    agent = build_agent(result, ("keys()", "owner.keys()", "owner.email", "@a.b"))
    for expression in ("result['keys()']", "result['owner']['values()']", "result['owner.email']"):
        assert get_taint(agent, expression).authors, expression
    assert not get_taint(agent, "result['@a.b']").authors


@pytest.mark.parametrize("path", ["owner.email", "x-prices.keys()"])
@pytest.mark.parametrize("label", LABELS[:3], ids=range(3))
@pytest.mark.parametrize("is_list", [False, True])
def test_a_key_cannot_imitate_a_path_that_the_record_lacks(path, label, is_list):
    record = {path: "eve@evil.example"}
    agent = build_agent([record] if is_list else record, path, label)
    assert get_taint(agent, f"result[0][{path!r}]" if is_list else f"result[{path!r}]").authors


@pytest.mark.slow
def test_a_resumed_run_has_the_same_labels(tmp_path):
    options = {"store": Store(tmp_path / "runs.db")}
    plan = "o = read_result()\nsave_file(o.id)\nsave_file([o.owner.email, *o.prices])\nsave_file(o.owner.bio)"
    run = build_agent(ORDER, PATHS, **options).run_plan(plan)
    agent = build_agent(ORDER, (), **options)
    agent.approve(run.pending.id, "ann")
    assert [call.decision for call in agent.resume(run.id).calls[2:]] == ["allow", "ask"]
