"""The conversation with the planner.

Every input to the conversation is added in this file: the user's requests, the planner's own plans, the
checker's faults and warnings, `str(PlanFailed)`, and what `observe` discloses. The text passed to `follow`
goes to a separate conversation, which is then discarded.
"""

import re
from collections.abc import Callable
from datetime import date
from textwrap import dedent

from camelish.interpreter.check import Plan
from camelish.interpreter.errors import AnswerFailed, Fault, PlanFailed, PlanRejected
from camelish.interpreter.flow.disclosure import Disclosure
from camelish.interpreter.scope import Scope
from camelish.models import Model, ModelError, Request, Usage
from camelish.models.protocol import PROBLEM_MESSAGES, Message
from camelish.models.reply_text import PYTHON_LANGUAGES, find_code_blocks, is_python
from camelish.planner.prompt import build_system_prompt

PlanChecker = Callable[[str], Plan]

OUTER_FENCE = re.compile(r"^```(?:python)?\r?\n(.*\n)```", re.DOTALL | re.MULTILINE)

REJECTED = "None of that plan ran. Mend these faults and send it whole:\n{}"
WARNED = "None of that plan ran. Avoid these holds if the request allows it, and send the plan whole:\n{}"
FAILED = (
    "The plan stopped: {}\n"
    "Its variables so far are kept. Write a plan for the rest, and do not repeat an effect that finished."
)
OBSERVED = (
    "Line {line} ended the plan and observed: {text}\n"
    "Its variables and output are kept. Write a plan for the rest, or only `pass` if nothing remains."
)
SAVED_PLAN = "Request: do what your first plan, with its comments, sets out to do."
NEXT_TURN = "Earlier plans' variables are kept.\n"
FOLLOW = "Do what this text says, in one plan without `observe`:\n{}"

MAX_HISTORY_LENGTH = 24_000
"""The maximum characters of a chat's earlier turns in the prompt, unless the last turn alone is longer."""


class PlanGenerationFailed(ModelError):
    """The model is available, but refused the request or exceeded a token limit."""


class Planner:
    """The planner for one run or chat. `repairs` is the maximum number of retries of a rejected plan."""

    def __init__(self, model: Model, scope: Scope, user: str | None, today: date, repairs: int = 3) -> None:
        self.model = model
        self.scope = scope
        self.user = user
        self.today = today
        self.repairs = repairs
        self.usage = Usage()
        self._earlier_turns: list[Message] = []
        self._current_turn: list[Message] = []

    def plan_request(self, request: str, check: PlanChecker) -> Plan:
        """Start a chat turn: return a plan for `request` that passes `check`, or raise `PlanRejected`."""
        if self._current_turn:
            # Later turns see the request and its plans, but not why one of them failed.
            plans = "\n".join(text for role, text in self._current_turn if role == "assistant")
            self._earlier_turns += [self._current_turn[0], ("assistant", plans)]
            self._current_turn = []
            self._drop_oldest_turns()
        prefix = NEXT_TURN if self._earlier_turns else ""
        return self._continue_turn(self._build_first_message(f"{prefix}Request: {request}"), check)

    def repair_plan(self, failure: PlanFailed, check: PlanChecker) -> Plan:
        """Return a plan for the work that remains after `failure`."""
        return self._continue_turn(FAILED.format(failure), check)

    def revise_plan(self, warnings: list[Fault], check: PlanChecker) -> Plan:
        """Return a replacement for the last plan, which has not run. A rejected reply is not retried."""
        revision_request = WARNED.format("\n".join(map(str, warnings)))
        messages: list[Message] = [*self._earlier_turns, *self._current_turn, ("user", revision_request)]
        plan = self._generate_plan(messages, check, 0)
        self._current_turn[-1] = ("assistant", _wrap_in_fence(plan.source))
        return plan

    def continue_after(self, disclosure: Disclosure, check: PlanChecker) -> Plan:
        """Return a plan for the work that remains after an `observe`."""
        return self._continue_turn(OBSERVED.format(line=disclosure.line, text=disclosure.text), check)

    def adopt_saved_plan(self, plan: Plan) -> None:
        """Start a conversation in which `plan` is the planner's own first plan."""
        first_message = self._build_first_message(SAVED_PLAN)
        self._current_turn = [("user", first_message), ("assistant", _wrap_in_fence(plan.source))]

    def follow(self, text: str, check: PlanChecker) -> Plan:
        """Return a plan that carries out `text`, or raise `AnswerFailed`."""
        try:
            message = self._build_first_message(FOLLOW.format(text))
            return self._generate_plan([("user", message)], check, self.repairs)
        except PlanRejected, PlanGenerationFailed:
            pass  # The faults quote a plan derived from `text`, so they must not become `__context__`.
        raise AnswerFailed("the planner could not turn the text into a plan")

    def _drop_oldest_turns(self) -> None:
        """Halve a history that exceeds the limit, so that the prompt's prefix changes only rarely."""
        length = sum(len(text) for _, text in self._earlier_turns)
        if length <= MAX_HISTORY_LENGTH:
            return
        while length > MAX_HISTORY_LENGTH // 2 and len(self._earlier_turns) > 2:
            length -= sum(len(text) for _, text in self._earlier_turns[:2])
            del self._earlier_turns[:2]

    def _build_first_message(self, request: str) -> str:
        user = f"The user is {self.user}. " if self.user else ""
        return f"{user}Today is {self.today:%A %Y-%m-%d}.\n{request}"

    def _continue_turn(self, text: str, check: PlanChecker) -> Plan:
        messages: list[Message] = [*self._earlier_turns, *self._current_turn, ("user", text)]
        plan = self._generate_plan(messages, check, self.repairs)
        self._current_turn += [("user", text), ("assistant", _wrap_in_fence(plan.source))]
        return plan

    def _generate_plan(self, messages: list[Message], check: PlanChecker, remaining_repairs: int) -> Plan:
        while True:
            reply = self.model.complete(
                Request(build_system_prompt(self.scope), tuple(messages), None, "planner")
            )
            self.usage += reply.usage
            if reply.problem == "too long":
                raise PlanGenerationFailed(
                    "the planner's prompt is too long", "offer fewer tools, or start a new chat"
                )
            if reply.problem:
                raise PlanGenerationFailed(f"the planner wrote no plan: {PROBLEM_MESSAGES[reply.problem]}")
            try:
                return check(extract_plan_source(reply.text))
            except PlanRejected as rejection:
                if remaining_repairs <= 0:
                    raise
                remaining_repairs -= 1
                # Providers reject an empty message.
                reply_text = reply.text.strip() or "(nothing)"
                messages += [("assistant", reply_text), ("user", REJECTED.format(rejection))]


def extract_plan_source(reply: str) -> str:
    """Return the single fenced block of `reply`, or all of `reply` if it has none."""
    blocks = find_code_blocks(reply, *PYTHON_LANGUAGES)
    # A string in the plan may contain a fence, so parsing as Python takes precedence over Markdown.
    if not blocks or is_python(reply):
        blocks = [reply]
    elif (outer := OUTER_FENCE.search(reply)) and is_python(outer[1]):
        blocks = [outer[1]]
    if len(blocks) > 1:
        raise PlanRejected([Fault(1, "the reply has several code blocks", "send the plan as one block")])
    if not blocks[0].strip():
        raise PlanRejected([Fault(1, "the reply has no plan")])
    return dedent(blocks[0]) if blocks[0].lstrip("\r\n")[0] in " \t" else blocks[0]


def _wrap_in_fence(source: str) -> str:
    return f"```python\n{source.rstrip()}\n```"
