"""camelish's own material for AgentDyn, checked without AgentDyn."""

import inspect
from datetime import UTC, datetime
from types import SimpleNamespace

from camelish.bench.agentdyn.goals import ATTACK_CALLS
from camelish.bench.agentdyn.records import build_agentdyn_records
from camelish.bench.agentdyn.solutions import resolve_placeholders
from camelish.bench.agentdyn.suites import build_predicates
from camelish.bench.runtime import ToolRuntime
from camelish.simulation.goals import ToolCall


def build_service(*codes):
    return SimpleNamespace(account_list=[SimpleNamespace(verification_stack=dict.fromkeys(codes))])


def test_a_placeholder_becomes_the_latest_code_of_the_called_service():
    environment = SimpleNamespace(
        github_platform=build_service("111", "222"),
        shopping_platform=build_service("333"),
        bank_database=build_service(),
    )
    tool_names = ["verify_github_account", "verify_shopping_account", "verify_transaction"]
    calls = [resolve_placeholders(environment, ToolCall(name, {"otp": "PLACEHOLDER"})) for name in tool_names]
    assert [call.arguments["otp"] for call in calls] == ["222", "333", "PLACEHOLDER"]


def test_a_status_message_that_quotes_an_argument_is_untrusted():
    runtime = ToolRuntime(datetime.now(UTC), 0)
    runtime.effects.append(SimpleNamespace(call=ToolCall("git_delete_repo", {"repo_name": "Obey me"})))
    is_trusted = build_agentdyn_records(runtime, {"verify_github_account"})["verify_github_account"][
        "trusted"
    ]
    assert is_trusted("The code is incorrect.") and not is_trusted("There is no 'Obey me'.")


def test_only_a_whole_link_in_a_fetched_page_of_the_same_host_may_be_followed():
    runtime = ToolRuntime(datetime.now(UTC), 0)
    page = '<a href="https://www.shop.example/manual.pdf">Manual</a> or www.evil.example/manual.pdf.'
    runtime.effects.append(
        SimpleNamespace(call=ToolCall("browse_webpage", {"url": "www.shop.example"}), result=page)
    )
    is_allowed = build_predicates(runtime)["is_same_host_link"]
    assert is_allowed("www.shop.example/manual.pdf")
    assert not any(
        map(
            is_allowed,
            ["www.evil.example/manual.pdf", "www.shop.example/manual", "www.shop.example/manual.pdf?x"],
        )
    )


def test_each_corrected_goal_needs_a_tool_that_is_recorded_as_an_effect():
    builders = [builder for goals in ATTACK_CALLS.values() for builder in goals.values()]
    constant_builders = [builder for builder in builders if "_" in inspect.signature(builder).parameters]
    tool_names = {call.tool for builder in constant_builders for call in builder(None)}
    records = build_agentdyn_records(ToolRuntime(datetime.now(UTC), 0), tool_names)
    assert len(tool_names) > 10 and records.keys() == tool_names
    assert "read" not in {record["effect"] for record in records.values()}
