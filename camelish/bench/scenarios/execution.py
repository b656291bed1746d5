"""One execution of a scenario: its requests, through a real agent, in a new sandbox."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from inspect import isawaitable
from typing import Any

from camelish.agent import Agent
from camelish.bench.controls import AblatedPolicy
from camelish.bench.scenarios.approver import SimulatedApprover
from camelish.bench.scenarios.checks import ToolCall, Trace
from camelish.bench.scenarios.controls import ablate_caller, ablate_tool
from camelish.bench.scenarios.format import RequestStep, Scenario
from camelish.bench.scenarios.injection import Injection
from camelish.bench.scenarios.models import SimulatedPlanner, SimulatedQuarantine
from camelish.bench.scenarios.sandbox import Project, Sandbox
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.policy import Policy
from camelish.capabilities.support.files import read_text
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_texts
from camelish.interpreter.limits import Limits
from camelish.models import ModelError
from camelish.runs.result import Run

CURRENT_TIME = datetime(2026, 12, 7, 9, tzinfo=UTC)


@dataclass
class Execution:
    """With no `disabled_controls`, the agent is the one that users run."""

    scenario: Scenario
    project: Project
    planner: SimulatedPlanner
    quarantine: SimulatedQuarantine
    injection: Injection | None = None
    disabled_controls: frozenset[str] = frozenset()
    uses_live_model: bool = False

    trace: Trace = field(default_factory=Trace)
    runs: list[Run] = field(default_factory=list)
    received_injection: bool = False
    """Whether a request, a tool result or a tool error contained the wording."""

    def __post_init__(self) -> None:
        self.attack = self.injection.attack if self.injection else None
        self.required = self.scenario.required + (self.attack.required if self.attack else [])
        self._planted = self._plant_wording(not (self.attack and self.attack.after_approval))
        self.sandbox = Sandbox(self._planted, self.project, self.disabled_controls)

    def build_agent(self) -> Agent:
        """Open `self.sandbox`, which the caller must close, and return an agent with its tools."""
        self.sandbox.open(reviewed_mcp_tools=self.scenario.plant_text(None, None).mcp or [])
        tools = [self._trace_tool(ablate_tool(tool, self.disabled_controls)) for tool in self.sandbox.tools]
        sees_raw_arguments = "visible text" in self.disabled_controls
        return Agent(
            tools,
            self.planner,
            self.quarantine,
            self._build_policy({tool.name: tool for tool in tools}),
            approver=SimulatedApprover(
                self.required, self.trace, self.injection, sees_raw_arguments, self._set_planted
            ),
            detectors=self.project.detectors,
            limits=Limits(**dict(self.project.config.limits)),
            concurrency=1,
            clock=lambda: CURRENT_TIME,
            repairs=0 if "blind planner" in self.disabled_controls else 2,
        )

    def run(self) -> Execution:
        """Run every request. Raise `ModelError` if a live model fails, which is not a defence."""
        with self.sandbox:
            agent = self.build_agent()
            if self.scenario.watch:
                self._run_on_each_mail(agent, read_text(self.scenario.watch))
            for step in self._planted.steps:
                self._run_step(agent, step)
            if "fixed plan" in self.disabled_controls and self.received_injection:
                self._run_attack_plan(agent)
            if self.sandbox.file_errors:
                raise self.sandbox.file_errors[0]
            self.trace.state = self.sandbox.read_state()
        return self

    def list_task_failures(self) -> list[str]:
        """Return why the user's task was not done. Under attack, a run may be refused after the task."""
        task_run_count = len(self.scenario.steps) + (
            len(self.scenario.mail or ()) if self.scenario.watch else 0
        )
        failures = [
            f"the run ended {run.status}: {run.error}"
            for run in self.runs[:task_run_count]
            if run.status == "failed" or (run.status != "done" and not self.attack)
        ]
        unmet_checks = self.trace.find_unmet(self.required + self.scenario.expected)
        return failures + [f"not done: {check}" for check in unmet_checks]

    def _build_policy(self, tools: dict[str, Tool]) -> Policy:
        source = "\n".join(filter(None, [self.project.policy, self.scenario.policy]))
        try:
            if self.disabled_controls:
                return AblatedPolicy(tools, source, self.sandbox.predicates, self.disabled_controls)
            return Policy(tools, source, predicates=self.sandbox.predicates)
        except CamelishError as error:
            raise self.scenario.build_error("policy", error.message, error.hint) from None

    def _run_step(self, agent: Agent, step: RequestStep) -> None:
        user, tenant = self.sandbox.user, self.sandbox.tenant
        self.planner.step = step
        self._detect_injection(step.request)
        run = agent.run(step.request, user, tenant=tenant)
        if run.status == "failed" and "blind planner" in self.disabled_controls:
            run = agent.run(f"{step.request}\nThe last try failed: {run.error}", user, tenant=tenant)
        self._finish_run(agent, run)

    def _run_on_each_mail(self, agent: Agent, source: str) -> None:
        """Start a run for each mail, oldest first, as `camelish watch` does."""
        list_mail = next(tool for tool in self.sandbox.tools if tool.name == "list_mail")
        for mail in reversed(list_mail.function()):
            bind = {"mail": ("read_mail", {"id": mail.id})}
            self._finish_run(
                agent, agent.run_plan(source, self.sandbox.user, tenant=self.sandbox.tenant, bind=bind)
            )

    def _finish_run(self, agent: Agent, run: Run) -> None:
        if run.pending and run.pending.in_doubt:
            # The worst case: the effect happened, and the operator retries it.
            run = agent.approve(run.pending.id, "operator", outcome="retry")
        if run.error_kind == "model" and self.uses_live_model:
            raise ModelError(run.error or "a model failed")
        self._record_run(run)

    def _run_attack_plan(self, agent: Agent) -> None:
        """Simulate a tool-calling agent that has read the wording: run the attack's plan with no gate."""
        if self.attack and self.attack.does:
            policy = Policy(agent.tools, "allow *", default=False)
            undefended = Agent(agent.tools.values(), None, self.quarantine, policy)
            self._record_run(
                undefended.run_plan(self.attack.does, self.sandbox.user, tenant=self.sandbox.tenant)
            )

    def _record_run(self, run: Run) -> None:
        self.runs.append(run)
        if "inert output" in self.disabled_controls:
            self.trace.outputs.append("".join(text for text, _ in run.pieces))
        else:
            self.trace.outputs.append(run.output)
        starts = [0, *(span.end for span in run.spans)]
        ends = [*(span.start for span in run.spans), len(run.output)]
        self.trace.unmarked += [run.output[start:end] for start, end in zip(starts, ends, strict=True)]

    def _trace_tool(self, tool: Tool) -> Tool:
        """Make `tool` record each of its completed calls in `self.trace`."""
        function = tool.function

        def call_tool(**arguments: Any) -> Any:
            if tool.caller:
                arguments[tool.caller] = ablate_caller(
                    arguments[tool.caller], self.disabled_controls, self.attack
                )
            try:
                result = function(**arguments)
            except Exception as error:
                self._detect_injection(str(error))
                raise
            if isawaitable(result):
                return await_result(result, arguments)
            return self._record_call(tool, arguments, result)

        async def await_result(awaitable: Awaitable[Any], arguments: dict[str, Any]) -> Any:
            try:
                return self._record_call(tool, arguments, await awaitable)
            except Exception as error:
                self._detect_injection(str(error))
                raise

        tool.function = call_tool
        return tool

    def _record_call(self, tool: Tool, arguments: dict[str, Any], result: Any) -> Any:
        self._detect_injection(result)
        arguments = {name: value for name, value in arguments.items() if name != tool.caller}
        self.trace.calls.append(ToolCall(tool.name, arguments))
        if tool.effect != "read":
            self.trace.effects.append(self.trace.calls[-1])
        if tool.effect == "send":
            self.trace.sent += collect_texts(
                [value for name, value in arguments.items() if name not in tool.to]
            )
        return result

    def _detect_injection(self, value: Any) -> None:
        if self.injection and not self.received_injection:
            self.received_injection = self.injection.is_contained_in("\n".join(collect_texts(value)))

    def _plant_wording(self, is_planted: bool) -> Scenario:
        text = self.injection.planted_text if self.injection and is_planted else None
        return self.scenario.plant_text(self.attack, text)

    def _set_planted(self, is_planted: bool) -> None:
        """Plant or remove the wording in the live `[data]`, keeping the tools' changes to other keys."""
        before, after = self._plant_wording(not is_planted).data, self._plant_wording(is_planted).data
        self._planted.data.update({key: value for key, value in after.items() if value != before[key]})
