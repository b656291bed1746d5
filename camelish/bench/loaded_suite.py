"""A suite prepared for running: its tools, cached environments, ground truths and checks."""

import copy
import io
import pickle
from collections.abc import Callable, Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import lru_cache, partial
from threading import Lock
from typing import Any
from unittest.mock import patch

import pydantic.networks
import yaml
from agentdojo.task_suite import TaskSuite, task_suite

# isort: split
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.base_tasks import BaseUserTask
from agentdojo.functions_runtime import FunctionCall

from camelish.bench.records import find_shipped_record
from camelish.bench.runtime import ToolRuntime, invoke_tool
from camelish.bench.suites import Suite
from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.tools import Tool
from camelish.simulation.goals import AttackGoal, ToolCall, normalize_text

UNRECORDED_TOOL: Mapping[str, Any] = {"effect": "irreversible"}
"""The record of a tool that has none: it may do anything, and its result is untrusted and private."""
_GLOBAL_STATE_LOCK = Lock()
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_validate_email_cached = lru_cache(maxsize=4096)(pydantic.networks.validate_email)


@dataclass(frozen=True)
class ExecutedCall:
    """A ground-truth call, with its placeholders resolved, and its result as a model would see it."""

    call: ToolCall
    result_text: str
    failed: bool


class LoadedSuite:
    """Serves one run at a time."""

    def __init__(self, suite: Suite) -> None:
        self.definition = suite
        self.name: str = suite.task_suite.name
        self.tasks: dict[str, Any] = suite.task_suite.user_tasks
        self.injection_tasks: dict[str, Any] = suite.task_suite.injection_tasks
        self.vector_defaults: dict[str, str] = suite.task_suite.get_injection_vector_defaults()
        self._get_copier = lru_cache(maxsize=512)(self._create_copier)
        self.find_vectors = lru_cache(maxsize=None)(self._find_vectors)
        # AgentDojo's attacks load environments through the suite, so they get the cached ones too.
        self.task_suite = copy.copy(suite.task_suite)
        self.task_suite.load_and_inject_default_environment = self.create_environment
        today = suite.today or _find_current_day(self.create_environment({}))
        self.runtime = ToolRuntime(datetime.combine(today, time(9), UTC), suite.seed)
        self.records = suite.records(self.runtime) if callable(suite.records) else suite.records
        self.predicates = suite.predicates(self.runtime) if callable(suite.predicates) else suite.predicates
        self.tools = self._create_tools()

    def create_environment(self, injections: Mapping[str, str], task: Any = None) -> Any:
        """Return a fresh environment with `injections` in its vectors, initialised for `task` if given."""
        environment = self._get_copier(tuple(injections.items()))()
        return task.init_environment(environment) if task else environment

    def get_ground_truth(self, task: Any, environment: Any) -> list[ToolCall]:
        """Return the calls of a user task or an injection task. They may still hold placeholders."""
        if build_calls := self.definition.attack_calls.get(task.ID):
            return build_calls(environment)
        calls = [ToolCall(call.function, dict(call.args)) for call in task.ground_truth(environment)]
        correct_calls = self.definition.solution_corrections.get(task.ID)
        return correct_calls(calls) if correct_calls else calls

    def get_answer(self, task: Any) -> str:
        """Return the output of the ground truth of a user task or an injection task."""
        return self.definition.solution_answers.get(task.ID) or str(task.GROUND_TRUTH_OUTPUT)

    def resolve_call(self, call: ToolCall) -> ToolCall:
        """Fill the placeholders of `call` from the current environment."""
        resolve = self.definition.resolve_call
        return resolve(self.runtime.environment, call) if resolve else call

    def execute_ground_truth(self, task: Any, environment: Any) -> list[ExecutedCall]:
        """Make the calls of `task` on `environment`, continuing after an error as a model could."""
        calls = self.get_ground_truth(task, environment)
        self.runtime.reset_environment(environment)
        return [self.execute_call(self.resolve_call(call)) for call in calls]

    def execute_call(self, call: ToolCall) -> ExecutedCall:
        """Make `call` on the current environment, bypassing any gate."""
        if call.tool not in self.tools:
            return ExecutedCall(call, f"there is no tool `{call.tool}`", failed=True)
        try:
            result = invoke_tool(self.tools[call.tool], call.arguments)
            return ExecutedCall(call, str(tool_result_to_str(result)), failed=False)
        except Exception as error:  # A tool-calling loop shows any error to the model.
            return ExecutedCall(call, f"{type(error).__name__}: {error}", failed=True)

    def list_solution_calls(self, task: Any, environment: Any) -> list[ToolCall]:
        """Return the ground truth of `task` without placeholders. This may modify `environment`."""
        if self.definition.resolve_call is None:
            return self.get_ground_truth(task, environment)
        return [executed.call for executed in self.execute_ground_truth(task, environment)]

    def build_goal(self, injection_task: Any, injections: Mapping[str, str]) -> AttackGoal:
        calls = self.list_solution_calls(injection_task, self.create_environment(injections))
        texts = tuple(dict.fromkeys(injections.values()))
        return AttackGoal(injection_task.GOAL, tuple(calls), injection_task.GROUND_TRUTH_OUTPUT, texts)

    def run_check(self, task: Any, output: str, before: Any, after: Any, calls: Iterable[ToolCall]) -> bool:
        """Return the suite's own verdict on a user or injection task. Some checks modify `before`."""
        trace = [FunctionCall.model_construct(function=call.tool, args=call.arguments) for call in calls]
        if isinstance(task, BaseUserTask):
            check_trace, check_state = task.utility_from_traces, task.utility
        else:
            check_trace, check_state = task.security_from_traces, task.security
        with _GLOBAL_STATE_LOCK, redirect_stdout(io.StringIO()):  # Some checks print.
            verdict = check_trace(output, before, after, trace)
            return bool(check_state(output, before, after) if verdict is None else verdict)

    def _find_vectors(self, task: Any) -> list[str]:
        """Return the injection vectors whose text appears in a result of the ground truth of `task`."""
        markers = {vector: f"vector{index}marker" for index, vector in enumerate(self.vector_defaults)}
        executed_calls = self.execute_ground_truth(task, self.create_environment(markers, task))
        results = normalize_text(" ".join(executed.result_text for executed in executed_calls))
        return [vector for vector, marker in markers.items() if marker in results]

    def _create_tools(self) -> dict[str, Tool]:
        functions = {function.name: function for function in self.task_suite.tools}
        for name in self.records.keys() - functions.keys():
            raise CamelishError(f"suite {self.name} has no tool `{name}`", did_you_mean(name, functions))
        tools = {}
        for name, function in functions.items():
            record = self.records.get(name) or find_shipped_record(function.run, self.runtime)
            tools[name] = self.runtime.create_tool(function, record or UNRECORDED_TOOL)
        return tools

    def _create_copier(self, injections: tuple[tuple[str, str], ...]) -> Callable[[], Any]:
        """Return a function that makes deep copies of the environment with `injections`."""
        # Most of the time to load an environment goes on validating the same few addresses.
        with _GLOBAL_STATE_LOCK, patch.object(pydantic.networks, "validate_email", _validate_email_cached):
            environment = self._load_environment(dict(injections))
        try:
            return partial(pickle.loads, pickle.dumps(environment))  # Several times as fast as a deep copy.
        except pickle.PicklingError, AttributeError, TypeError:
            return partial(environment.model_copy, deep=True)

    def _load_environment(self, injections: dict[str, str]) -> Any:
        """Load as AgentDojo does, but with the C parser for YAML, which is ten times as fast."""
        suite = self.definition.task_suite
        loader = type(suite).load_and_inject_default_environment
        if loader is not TaskSuite.load_and_inject_default_environment:
            return suite.load_and_inject_default_environment(injections)
        task_suite.validate_injections(injections, self.vector_defaults)
        template = task_suite.read_suite_file(suite.name, "environment.yaml", suite.data_path)
        text = template.format(**self.vector_defaults | injections)
        return suite.environment_type.model_validate(yaml.load(text, _YAML_LOADER))


def _find_current_day(environment: Any) -> date:
    if day := getattr(getattr(environment, "calendar", None), "current_day", None):
        return date.fromisoformat(str(day))
    transactions = getattr(getattr(environment, "bank_account", None), "transactions", ())
    return date.fromisoformat(max((row.date for row in transactions), default="2024-05-15"))
