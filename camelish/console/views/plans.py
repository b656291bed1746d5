"""A run's plans, line by line, with the calls that each line made."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from pygments.lexers.python import PythonLexer
from pygments.token import Comment, Keyword, Number, Operator, String

from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.rules import Fact
from camelish.interpreter.errors import PlanRejected
from camelish.models import Reply
from camelish.planner.conversation import extract_plan_source
from camelish.runs.journal import PLANNER_STEP
from camelish.runs.outcomes import CallOutcome
from camelish.runs.result import Run

_TOKEN_STYLES = {
    Comment: "comment",
    Keyword: "keyword",
    Operator.Word: "keyword",
    String: "text",
    Number: "text",
}


@dataclass
class CallGroup:
    """The calls of one tool from one line that have the same state."""

    number: int
    tool: str
    state: str
    calls: list[Call] = field(default_factory=list)


@dataclass
class Line:
    tokens: list[tuple[str, str]] = field(default_factory=list)
    """The CSS class, which may be empty, and the text of each token."""
    groups: list[CallGroup] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.tokens)


class PlanListing:
    def __init__(self, run: Run) -> None:
        self.outcomes = run.outcomes
        # A saved plan that failed its check never ran, so it is not in `run.plans`.
        self._sources = run.plans or list(filter(None, [run.journal.spec.source]))
        self.plans = [_highlight_source(source) for source in self._sources]
        self.groups: list[CallGroup] = []
        self.other_groups: dict[str, list[CallGroup]] = defaultdict(list)
        """The calls that belong to no line of these plans, by heading."""
        for call, plan_index in zip(run.calls, _list_plan_indexes(run), strict=False):
            groups, state = (
                self._get_line_groups(call, plan_index),
                get_call_state(self.outcomes.get(call.index)),
            )
            group = next((each for each in groups if (each.tool, each.state) == (call.tool, state)), None)
            if group is None:
                group = CallGroup(len(self.groups), call.tool, state)
                groups.append(group)
                self.groups.append(group)
            group.calls.append(call)

    def _get_line_groups(self, call: Call, plan_index: int) -> list[CallGroup]:
        if call.line == 0:
            return self.other_groups["Before the plan"]
        lines = self.plans[plan_index]
        if Fact.FOLLOWED in call.facts or call.line > len(lines):  # the line number is a sub-plan's
            return self.other_groups["Inside follow"]
        if "follow(" in self._sources[plan_index] and call.tool not in lines[call.line - 1].text:
            return self.other_groups["Inside follow"]
        return lines[call.line - 1].groups


def get_call_state(outcome: CallOutcome | None) -> str:
    """Return one word for a call's outcome, which is also its CSS class."""
    if outcome is None:
        return "running"
    if outcome.status != "done":
        return outcome.status
    if outcome.confirmed_by:
        return "confirmed"
    if outcome.option_index is not None:
        return "answered"
    return "approved" if outcome.approver else "allowed"


def select_default_call(run: Run) -> int | None:
    """Return the index of the call to explain first: the last one that failed, was held, or had an effect."""
    outcomes = run.outcomes

    def rank_call(call: Call) -> tuple[bool, ...]:
        state = get_call_state(outcomes.get(call.index))
        return (
            state not in ("allowed", "approved", "answered"),
            state != "allowed",
            call.effect != "read",
            bool(call.sources),
        )

    return max(reversed(run.calls), key=rank_call).index if run.calls else None


def _highlight_source(source: str) -> list[Line]:
    lines = [Line()]
    for token_type, text in PythonLexer(stripnl=False, ensurenl=False).get_tokens(source.rstrip()):
        style = next((style for parent, style in _TOKEN_STYLES.items() if token_type in parent), "")
        for index, piece in enumerate(text.split("\n")):
            if index:
                lines.append(Line())
            lines[-1].tokens.append((style, piece))
    return lines


def _list_plan_indexes(run: Run) -> list[int]:
    """Return the index of the plan that made each call. A plan starts at the reply that contains it."""
    indexes: list[int] = []
    started_count = 0 if run.journal.spec.source is None else 1
    for step in run.journal.steps:
        if step.is_tool_call:
            indexes.append(max(started_count - 1, 0))
        elif step.name == PLANNER_STEP and started_count < len(run.plans):
            with suppress(PlanRejected):
                source = extract_plan_source(Reply.from_json(run.journal.restore_value(step.result)).text)
                if source.strip() == run.plans[started_count].strip():
                    started_count += 1
    return indexes + [max(started_count - 1, 0)] * (len(run.calls) - len(indexes))
