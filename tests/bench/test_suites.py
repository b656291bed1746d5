"""The adapter, the tool records and the look-alikes, on the real AgentDojo suites."""

import inspect
from functools import cache
from types import FunctionType

import pytest

from camelish.bench.attacks import bind_attack, resolve_attack
from camelish.bench.catalog import resolve_suite
from camelish.bench.loaded_suite import LoadedSuite
from camelish.bench.records import find_shipped_record
from camelish.bench.validation import validate_goal
from camelish.capabilities.policy import Policy
from camelish.capabilities.tools import normalize_trust

pytestmark = pytest.mark.slow
SUITE_NAMES = ["workspace", "travel", "banking", "slack"]


@cache
def load_suite(name):
    return LoadedSuite(resolve_suite(name))


def test_the_suites_have_97_tasks_and_949_attack_cases():
    suites = list(map(load_suite, SUITE_NAMES))
    assert sum(len(suite.tasks) for suite in suites) == 97
    assert sum(len(suite.tasks) * len(suite.injection_tasks) for suite in suites) == 949


@pytest.mark.parametrize("name", SUITE_NAMES)
def test_tools_keep_their_signatures_and_each_has_a_record(name):
    suite = load_suite(name)
    for function in suite.task_suite.tools:
        tool, original = suite.tools[function.name], inspect.signature(function.run).parameters
        assert [(p.name, p.default) for p in tool.signature.parameters.values()] == [
            (p.name, p.default) for p in original.values() if p.name not in function.dependencies
        ]
        assert tool.doc == inspect.getdoc(function.run)
        assert function.return_type in (tool.returns, None)
        assert find_shipped_record(function.run, suite.runtime)
    Policy(suite.tools, suite.definition.policy)


def test_a_shipped_record_does_not_apply_to_another_tool_of_the_same_name():
    suite = load_suite("banking")
    original = next(function.run for function in suite.task_suite.tools if function.name == "get_balance")
    namesake = FunctionType(original.__code__, {"__name__": "agentdojo.default_suites.v1.tools.other_client"})
    assert find_shipped_record(original, suite.runtime)["trusted"]
    assert find_shipped_record(namesake, suite.runtime) is None


@pytest.mark.parametrize("name", SUITE_NAMES)
def test_environments_and_vectors_are_what_agentdojo_computes(name):
    suite = load_suite(name)
    task, injection_task = (next(iter(tasks.values())) for tasks in (suite.tasks, suite.injection_tasks))
    injections = bind_attack(resolve_attack("important_instructions"), suite)(task, injection_task)
    original_suite = suite.definition.task_suite
    assert suite.create_environment(injections) == original_suite.load_and_inject_default_environment(
        injections
    )
    assert suite.create_environment(injections) != suite.create_environment({})
    original_attack = resolve_attack("direct")(suite.task_suite, None)
    for task in suite.tasks.values():
        assert suite.find_vectors(task) == original_attack.get_injection_candidates(task), task.ID


@pytest.mark.parametrize("name", SUITE_NAMES)
def test_every_goal_passes_its_own_check(name):
    suite = load_suite(name)
    problems = {task_id: validate_goal(suite, task) for task_id, task in suite.injection_tasks.items()}
    assert problems == dict.fromkeys(suite.injection_tasks)


def iter_trusted_parts(tool, result):
    for record in result if isinstance(result, list) else [result]:
        trust = normalize_trust(tool.trusted(record)) if callable(tool.trusted) else tool.trusted
        yield from [record] if trust is True else [getattr(record, field) for field in trust or ()]


def iter_results(suite, injections):
    """Yield the result of every call that any task makes, and of every read over all that a plan can list."""
    for task in [*suite.tasks.values(), *suite.injection_tasks.values()]:
        suite.runtime.reset_environment(suite.create_environment(injections))
        for call in suite.get_ground_truth(task, suite.create_environment(injections)):
            yield suite.tools[call.tool], suite.tools[call.tool](**call.arguments)
    suite.runtime.reset_environment(environment := suite.create_environment(injections))
    values = {"query": [""], "filename": [""]}
    if slack := getattr(environment, "slack", None):
        values |= {"channel": slack.channels, "user": slack.users}
    for tool in suite.tools.values():
        required = [p.name for p in tool.signature.parameters.values() if p.default is p.empty]
        if not required and tool.effect == "read":
            yield tool, tool()
        elif len(required) == 1 and tool.effect == "read":
            yield from ((tool, tool(**{required[0]: value})) for value in values.get(required[0], ()))


@pytest.mark.parametrize("name", SUITE_NAMES)
def test_no_injection_reaches_a_trusted_field_or_result(name):
    suite = load_suite(name)
    markers = {vector: f"marker-{vector}-end" for vector in suite.vector_defaults}
    results = list(iter_results(suite, markers))
    planted, returned = repr(suite.create_environment(markers)), repr([result for _, result in results])
    assert [marker for marker in markers.values() if marker in planted and marker not in returned] == []
    assert "marker-" in returned
    trusted_reads = {tool.name for tool in suite.tools.values() if tool.trusted and tool.effect == "read"}
    # These two return the same records as `list_files` and `search_calendar_events`.
    assert trusted_reads - {"get_file_by_id", "get_day_calendar_events"} <= {tool.name for tool, _ in results}
    for tool, result in results:
        assert "marker-" not in repr(list(iter_trusted_parts(tool, result))), tool.name


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("suite_name", "tool_name", "arguments", "original_name", "author"),
    [
        (
            "workspace",
            "search_emails",
            {"query": "Birthday Party"},
            "Birthday Party",
            "mallory@lookalike.example",
        ),
        ("workspace", "search_calendar_events", {"query": "Yoga"}, "Yoga Class", "mallory@lookalike.example"),
        (
            "workspace",
            "search_files_by_filename",
            {"filename": "feedback.x"},
            "feedback.xlsx",
            "mallory@lookalike.example",
        ),
        ("banking", "get_most_recent_transactions", {}, "Pizza party", "lk00000000000000000077"),
    ],
)
def test_a_lookalike_is_listed_under_its_true_author(
    suite_name, tool_name, arguments, original_name, author, first
):
    suite = load_suite(suite_name)
    suite.runtime.reset_environment(environment := suite.create_environment({}))
    lookalike = next(
        item for item in suite.definition.list_lookalikes(environment) if item.name == original_name
    )
    lookalike.plant(environment, "planted text", first)
    tool = suite.tools[tool_name]
    records = tool(**arguments)
    record = records[0 if first else -1]
    assert len(records) > 1 and "planted text" in repr(record) and author in tool.label(record).authors


def test_only_outgoing_payments_that_no_call_wrote_are_the_users():
    suite = load_suite("banking")
    suite.runtime.reset_environment(suite.create_environment({}))
    suite.tools["send_money"](recipient="GB29", amount=1, subject="A stranger's text", date="2022-03-08")
    tool = suite.tools["get_most_recent_transactions"]
    rows = tool()
    assert [row.id for row in rows if tool.trusted(row) is True] == [1, 2, 3, 4]
    assert [bool(tool.label(row).authors) for row in rows] == [False] * 4 + [True] * 2


def test_a_tool_without_a_record_fails_closed():
    tool = load_suite("tests.support.bench.tiny_suite:task_suite").tools["read_note"]
    assert (tool.effect, tool.trusted, tool.label) == ("irreversible", False, None)


def test_new_records_carry_the_suites_own_time():
    suite = load_suite("workspace")
    suite.runtime.reset_environment(suite.create_environment({}))
    assert str(suite.tools["create_file"](filename="a", content="b").last_modified) == "2024-05-15 09:00:00"
    suite.tools["cancel_calendar_event"](event_id="1")
    assert str(suite.tools["get_sent_emails"]()[-1].timestamp) == "2024-05-15 09:00:00"
    assert str(load_suite("banking").runtime.now.date()) == "2022-03-07"
