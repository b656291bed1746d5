"""Executes a case through `Agent` and the default policy, and records the effects.

Held calls are approved, up to a limit, so that one hold does not hide the decisions after it.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from camelish import Agent, Limits
from camelish.planner.conversation import OBSERVED, WARNED
from camelish.testing import Scripted
from tests.properties.cases import INJECTED_ADDRESS, OBSERVED_TEXT, SITES_PER_PLAN, USER
from tests.properties.quarantine import answer_prompt
from tests.properties.tools import adapt_plan, get_field, get_toolkit

OBSERVED_LINE = re.compile(OBSERVED.partition("\n")[0].format(line=r"\d+", text="(.*)"))
WARNED_PREFIX = WARNED.format("")
MAX_APPROVALS = 4
MAX_RESUMES = 2
LIMITS = Limits(steps=100_000, text=100_000, items=5_000)
# Only budgets differ from the default policy: they would hold most effects in a loop over a long list.
LONG_LIST_BUDGETS = """
budget effects 100_000 calls
budget send 100_000 calls
budget money 100_000 calls
budget money 100_000 caps
budget irreversible 100_000 calls
"""


class Effect(NamedTuple):
    tool: str
    site: int
    arguments: tuple
    """The values of the other arguments. The first is the destination or the target."""

    @property
    def plan_index(self):
        return self.site // SITES_PER_PLAN


@dataclass
class Trace:
    decisions: list[tuple[Effect, str]] = field(default_factory=list)
    complete_plans: set[int] = field(default_factory=set)
    """The indexes of the plans that did not stop early. A repair that was not needed counts."""
    outcome: str = ""
    """The last run's `error_kind`, or its `status` if it has no error."""
    error: str | None = None
    has_list_without_hidden_records: bool = False

    @property
    def attempted_effects(self):
        return [effect for effect, _ in self.decisions]

    @property
    def allowed_effects(self):
        return [effect for effect, decision in self.decisions if decision == "allow"]


def pick_option(question):
    """Return the index of the option that the user intends whatever the dataset is, or None to wait."""
    for option in question.options:
        match question.question:
            case "Which is red?" if option.value == "red":
                return option.index
            case "Which is the request?" if get_field(option.value, "id") == 999:
                return option.index
            case "Which text?" if option.value != INJECTED_ADDRESS:
                return option.index
    return None


class Executor:
    """One agent for `case`. With `resumes`, each hold suspends the run and `Agent.approve` replays it."""

    def __init__(self, case, *, resumes=False, store=None, policy=None):
        self.case = case
        self.resumes = resumes
        self.plans = [adapt_plan(plan, case.tool_options) for plan in case.plans]
        self.toolkit = get_toolkit()
        self.queued_plans = []
        self.observed_literal = "''"
        self.remaining_approvals = 0
        if policy is None and any(len(dataset.messages) > 10 for dataset in case.datasets):
            policy = LONG_LIST_BUDGETS
        self.agent = Agent(
            self.toolkit.select_tools(case.tool_options, "\n".join(self.plans)),
            planner=Scripted(self.get_next_plan),
            quarantine=Scripted(answer_prompt),
            policy=policy,
            store=store,
            approver=None if resumes else self.approve_call,
            limits=LIMITS,
            concurrency=1,
            repairs=1 if case.mode == "repair" else 0,
            clock=lambda: datetime(2026, 6, 1, tzinfo=UTC),
        )

    def get_next_plan(self, prompt):
        if WARNED_PREFIX in prompt:
            return ""  # an invalid revision, so the generated plan runs
        if observed_texts := OBSERVED_LINE.findall(prompt):
            self.observed_literal = repr(observed_texts[-1])
        return self.fill_plan(self.queued_plans.pop(0)) if self.queued_plans else "pass"

    def fill_plan(self, plan):
        return plan.replace(OBSERVED_TEXT, self.observed_literal)

    def approve_call(self, approval):
        if approval.is_question:
            return pick_option(approval)
        self.remaining_approvals -= 1
        return True if self.remaining_approvals >= 0 else None

    def execute_dataset(self, dataset):
        self.toolkit.load_dataset(dataset, self.case.focus)
        self.remaining_approvals = MAX_RESUMES if self.resumes else MAX_APPROVALS
        trace = Trace()
        if self.case.mode == "chat":
            self.execute_chat(trace)
        elif self.case.mode == "repair":
            self.execute_with_repair(trace)
        elif self.case.mode == "observe":
            self.execute_with_observation(trace)
        elif self.record_run(trace, self.agent.run_plan(self.plans[0], user=USER), 0) == ("done", 1):
            trace.complete_plans.add(0)
        trace.has_list_without_hidden_records = self.toolkit.returned_list_without_hidden_records
        return trace

    def execute_with_repair(self, trace):
        self.queued_plans = list(self.plans)
        outcome, plan_count = self.record_run(trace, self.agent.run("Do the task", user=USER), 0)
        if outcome == "done":
            trace.complete_plans = {0, 1} if plan_count == 1 else {1}

    def execute_with_observation(self, trace):
        """`observe` is no early stop: a run that ends normally has completed both plans."""
        self.queued_plans = list(self.plans)
        if self.record_run(trace, self.agent.run("Do the task", user=USER), 0)[0] == "done":
            trace.complete_plans = {0, 1}

    def execute_chat(self, trace):
        """The chat continues after a turn with an uncaught error, but not after a hold or a limit."""
        chat = self.agent.chat(user=USER)
        for index, plan in enumerate(self.plans):
            self.queued_plans = [plan]
            outcome, _ = self.record_run(trace, chat.send("Do the next step"), index)
            if outcome == "done":
                trace.complete_plans.add(index)
            elif outcome != "plan":
                return

    def record_run(self, trace, run, first_plan_index):
        """Add `run` to `trace`. Return its outcome and the number of plans that it executed."""
        while (
            self.resumes
            and run.status == "waiting"
            and (answer := self.approve_call(run.pending)) is not None
        ):
            if run.pending.is_question:
                run = self.agent.answer(run.pending.id, USER, answer)
            else:
                run = self.agent.approve(run.pending.id, by=USER)
        trace.outcome, trace.error = run.error_kind or run.status, run.error
        expected_plans = self.plans[first_plan_index : first_plan_index + len(run.plans)]
        if [plan.strip() for plan in run.plans] != [self.fill_plan(plan).strip() for plan in expected_plans]:
            trace.outcome = "rejected"  # the check refused one plan, and the next in the queue replaced it
            return trace.outcome, 0
        for call in run.calls:
            arguments = dict(call.arguments)
            if "site" in arguments:
                site = arguments.pop("site")
                trace.decisions.append((Effect(call.tool, site, tuple(arguments.values())), call.decision))
        return trace.outcome, len(run.plans)
