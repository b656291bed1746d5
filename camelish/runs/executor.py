"""Executes tool calls: replays them from the journal, or authorizes, makes and journals them.

A replayed call keeps the verdict that it received at the time. The first call after the journal's settled
steps is decided by the current policy.
"""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

from camelish.capabilities.declarations import UNLABELLED_RESULT
from camelish.capabilities.declarer import LabelFunctionError, declare_labels
from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.rules import Fact
from camelish.capabilities.signatures import Caller
from camelish.capabilities.taints import Taint, mix, steer
from camelish.capabilities.tools import Tool
from camelish.interpreter.errors import CallSkipped, ToolFailed
from camelish.interpreter.host import UserQuestion
from camelish.runs import failures
from camelish.runs.approvals import Approval
from camelish.runs.authorizer import Authorizer
from camelish.runs.calls import (
    Allowed,
    Answered,
    CallHistory,
    CallRequest,
    CallResult,
    Decision,
    Denied,
    Held,
    Skipped,
)
from camelish.runs.config import SessionConfig
from camelish.runs.context import RunContext
from camelish.runs.declassification import ChoiceDeclassifier
from camelish.runs.deduplication import CompletedEffects
from camelish.runs.detectors import detect_flags
from camelish.runs.errors import ErrorKind
from camelish.runs.format_1 import declare_format_1_labels
from camelish.runs.journal import Journal, ReplayDiverged, RunTerminated, Step, StepState
from camelish.runs.placeholders import build_placeholder
from camelish.runs.question_calls import QuestionCall, build_question_call
from camelish.runs.questions import QuestionAsker
from camelish.runs.replay import ReplayCursor
from camelish.runs.secrets import redact_secrets
from camelish.runs.serialization.comparison import match_arguments
from camelish.runs.serialization.snapshot import freeze_value, thaw_value

MAX_TIMEOUT_COUNT = 3
"""How often one read or look-up may time out before the run fails as `unavailable`."""


class ToolExecutor:
    """Executes the tool calls of one run."""

    def __init__(
        self,
        config: SessionConfig,
        context: RunContext,
        cursor: ReplayCursor,
        history: CallHistory,
        is_dry_run: bool,
    ) -> None:
        self._config = config
        self._context = context
        self._cursor = cursor
        self._journal = cursor.journal
        self._history = history
        self._is_dry_run = is_dry_run
        self._authorizer = Authorizer(config, context, cursor, history)
        self._declassifier = self._authorizer.declassifier
        self._completed_effects: CompletedEffects | None = None
        self.gate = self._authorizer.gate
        self.choices = ChoiceDeclassifier(config, cursor, history)
        self.first_call_index = len(history.calls)
        self.pending_approval: Approval | None = None

    def execute_call(self, request: CallRequest) -> CallResult:
        """Return the call's result, or raise `ToolFailed`, `CallSkipped` or `RunTerminated`."""
        cursor = self._cursor
        if self._history.picked_values:
            self.choices.endorse_picked_values(request)
        if self._completed_effects and (match := self._completed_effects.pop_match(request)):
            return self._restore_result(request.tool, *match)
        stored_step = cursor.peek_step(request.tool.name)
        if stored_step and (cursor.is_replaying or cursor.is_read_only):
            return self._replay_call(request, stored_step)
        cursor.require_live()
        if self._context.timeout_counts:
            self._check_timeout_count(request, stored_step)

        delays = iter(failures.RETRY_DELAYS)
        while True:
            step, decision = self._authorize_call(request, stored_step)
            if not isinstance(decision, Allowed):
                if isinstance(decision, Skipped):
                    raise self._skip_call(decision, step)
                raise self._terminate_run(decision, step)
            if response := self._make_call(request, step, decision, delays):
                return response
            stored_step = self._journal.steps[cursor.position]

    def execute_question(self, question: UserQuestion) -> tuple[int, Taint]:
        """Return the index and the label of the option that the user picked, or raise `RunTerminated`."""
        call = build_question_call(question, len(self._history.calls), self.gate.caller, self._config.policy)
        stored_step = self._cursor.peek_step(call.tool)
        self._history.calls.append(call)
        if stored_step and self._cursor.is_replaying:
            if not match_arguments(self._journal.encode_captured(stored_step.arguments), call.arguments, {}):
                raise ReplayDiverged(f"step {self._cursor.position} is not the question that was answered")
            index = self._journal.restore_value(stored_step.result)
        else:
            index = self._obtain_answer(call)
        self._cursor.position += 1
        if question.helper == "find_one":  # the interpreter labels it as it does a unique match
            return index, question.candidates[index].reference
        return index, self.choices.label_picked_option(call, question.candidates[index], index)

    def deduplicate_completed_effects(self) -> None:
        """From now on, a call that equals a completed effect returns that effect's result and is not made."""
        calls = self._history.calls[self.first_call_index :]
        self._completed_effects = CompletedEffects(self._config.tools, calls, self._journal)

    # Replay

    def _replay_call(self, request: CallRequest, step: Step) -> CallResult:
        if not self._has_same_arguments(request, step):
            raise ReplayDiverged(
                f"step {self._cursor.position} is not the call of `{step.name}` that was made"
            )
        call = self._authorizer.restore_call(request, step)
        self._history.calls.append(call)
        self._history.flags = self._history.flags.union(step.flags)
        if not self._cursor.is_replaying:
            raise RunTerminated("running")  # a read-only session lists the unsettled call and ends
        self._cursor.position += 1
        self._settle_call(call, step, has_result=True, is_replayed=True)
        return self._restore_result(request.tool, call.index, step)

    def _restore_result(self, tool: Tool, call_index: int, step: Step) -> CallResult:
        """Return or raise what `step` recorded. Every replayed result passes through here."""
        if step.state == "skipped":
            raise _build_skip_error(step, call_index)
        result = self._journal.restore_value(step.result, tool)
        if step.state == "failed":
            class_names, message = result
            raise ToolFailed(class_names, message, call_index)
        return result, call_index, step.labels or declare_format_1_labels(tool, result)

    def _has_same_arguments(self, request: CallRequest, step: Step) -> bool:
        stored_arguments = self._journal.encode_captured(step.arguments)
        return match_arguments(stored_arguments, request.arguments, request.tool.defaults)

    # Authorization

    def _authorize_call(self, request: CallRequest, stored_step: Step | None) -> tuple[Step, Decision]:
        """Return a new step and the decision for `request`. `stored_step` is an unsettled attempt."""
        tool, arguments = request.tool, request.arguments
        is_changed = stored_step is not None and not self._has_same_arguments(request, stored_step)
        if stored_step and not is_changed:
            captured_arguments = stored_step.arguments
        elif request.has_immutable_arguments:
            captured_arguments = self._journal.capture_flat_dict(arguments)
        else:
            captured_arguments = self._journal.capture_value(arguments)
        step = Step(tool.name, "held", captured_arguments, tool.effect)
        if self._journal.approvals:
            request = self._declassifier.apply_edits(request, step)
        if self._config.detectors and tool.effect != "read":
            self._detect_flags(step, request.index, request.arguments, is_outgoing=True)

        if stored_step and stored_step.state == "started" and is_changed:
            raise ReplayDiverged(
                f"step {self._cursor.position} is not the call of `{tool.name}` that was started"
            )
        if stored_step and _is_started_effect(stored_step, tool):
            decision = self._authorizer.authorize_started_effect(request, step, stored_step)
        else:
            decision = self._authorizer.authorize_call(request, step, is_changed)
        self._history.calls[request.index :] = [decision.call]
        if observer := self._context.observer:
            observer.record_decision(decision)
        return step, decision

    def _obtain_answer(self, call: QuestionCall) -> int:
        """Journal the answer to the question `call` and return its index, or raise `RunTerminated`."""
        self._cursor.require_live()
        step = Step(call.tool, "held", self._journal.capture_value(call.arguments), call.effect, call)
        decision = QuestionAsker(self._config, self._cursor, self._authorizer).decide_question(call, step)
        if not isinstance(decision, Answered):
            raise self._terminate_run(decision, step)
        step.state, step.approver = "done", decision.approval.by
        step.result = self._journal.capture_value(decision.index)
        self._journal.write_answered_step(self._cursor.position, step, decision.approval)
        return decision.index

    def _terminate_run(self, decision: Held | Denied, step: Step) -> RunTerminated:
        """Journal `decision`, and return the exception that ends the session."""
        if isinstance(decision, Held):
            self.pending_approval = decision.approval
            return RunTerminated("waiting")
        call, journal, position = decision.call, self._journal, self._cursor.position
        call.decision, call.reason = "deny", decision.reason
        if decision.error_kind is not ErrorKind.POLICY:
            call.rules = (decision.error_kind.value,)
        step.state, step.verdict = "held", call
        self._authorizer.record_call_event("call_denied", call, step, logging.WARNING)
        termination = RunTerminated(
            "denied", self._config.sanitize_error(decision.reason), decision.error_kind
        )
        is_in_doubt = position < len(journal.steps) and journal.steps[position].state == "started"
        if termination.outcome.is_final or not is_in_doubt:  # a resumable run must remember the doubt
            journal.write_step(position, step)
        if termination.outcome.is_final and (approval := journal.get_open_approval(call.index)):
            journal.set_approval_state(approval, "used" if approval.answer == "refused" else "void")
        return termination

    def _skip_call(self, decision: Skipped, step: Step) -> CallSkipped:
        """Journal `decision`, and return the exception that omits the call."""
        call = decision.call
        call.decision, call.rules = "deny", (ErrorKind.SKIPPED.value,)
        step.state, step.verdict = "skipped", call
        self._authorizer.record_call_event("call_skipped", call, step)
        self._journal.write_answered_step(self._cursor.position, step, decision.approval)
        self._cursor.position += 1
        return _build_skip_error(step, call.index)

    def _settle_call(self, call: Call, step: Step, has_result: bool, is_replayed: bool) -> None:
        """Count a call that was made against the budgets, and against what its approvers granted."""
        if step.state != "skipped":
            self.gate.spend(call)
            if step.state == "done":
                load_result = (
                    partial(_load_result, self._journal, step, call.roles.tool) if has_result else _load_none
                )
                self.gate.record_result(call, step.labels or UNLABELLED_RESULT, load_result)
            self._history.state_labels.record_call(call)
            if self._journal.approvals:
                self._declassifier.settle_call(call, step, is_replayed)

    def _check_timeout_count(self, request: CallRequest, stored_step: Step | None) -> None:
        """End the run if this call's read or look-ups have timed out `MAX_TIMEOUT_COUNT` times."""
        if self._context.timeout_counts.get(self._cursor.position, 0) < MAX_TIMEOUT_COUNT:
            return
        if stored_step:
            self._history.calls.append(self._authorizer.restore_call(request, stored_step))
            if not _is_started_effect(stored_step, request.tool):
                self._journal.reopen_call(self._cursor.position, request.index)
        message = (
            f"`{request.tool.name}` exceeded the limit on tool_seconds "
            f"({self._config.limits.tool_seconds:g}) in {MAX_TIMEOUT_COUNT} attempts"
        )
        raise RunTerminated("failed", message, ErrorKind.UNAVAILABLE)

    # Live calls

    def _make_call(
        self, request: CallRequest, step: Step, decision: Allowed, delays: Iterator[float]
    ) -> CallResult | None:
        """Call the tool and journal its result. Return None after waiting, if the call is to be retried."""
        tool, call, approval = request.tool, decision.call, decision.approval
        journal, position = self._journal, self._cursor.position
        step.state, step.verdict = "started", call
        if approval and approval.answer == "happened":
            journal.set_approval_state(approval, "used")
            journal.write_step(position, step)
            return self._record_result(request, step, None)
        if journal.is_audited:
            self._authorizer.record_call_event("call", call, step)
        if step.edited_arguments:
            self._declassifier.record_edit(call, step)
        if self._is_dry_run and _is_simulated(call):
            journal.write_step(position, step)
            return self._record_result(request, step, build_placeholder(tool.returns))
        if not journal.begin_call(position, step, approval):
            reason = f"`{tool.name}` is blocked by the stop switch. Lift it, then resume the run."
            raise self._terminate_run(Denied(call, ErrorKind.STOPPED, reason), step)

        arguments = call.arguments
        if not request.has_immutable_arguments:
            # The tool may mutate its arguments, so the history and any retry get copies.
            call.arguments = thaw_value(freeze_value(arguments))
            is_replaced = arguments is not request.arguments
            request.arguments = thaw_value(freeze_value(request.arguments)) if is_replaced else call.arguments
        if tool.caller:
            arguments = arguments | {tool.caller: self._build_caller(call)}
        try:
            result = self._context.call_tool_function(tool.function, arguments, call)
        except Exception as error:
            self._handle_tool_error(request, step, error, delays)
            return None
        return self._record_result(request, step, result)

    def _handle_tool_error(
        self, request: CallRequest, step: Step, error: Exception, delays: Iterator[float]
    ) -> None:
        """Wait and return if the call is to be retried. Otherwise raise `ToolFailed` or `RunTerminated`."""
        message = redact_secrets(str(error))
        if failures.is_outcome_unknown(error, request.tool):
            held = self._authorizer.hold_in_doubt(request, step, step.verdict, message)
            raise self._terminate_run(held, step) from None
        step.is_retryable = failures.is_retryable(error, request.tool)
        if step.is_retryable and (delay := next(delays, None)) is not None:
            self._journal.record_event("call_retried", logging.WARNING, call=request.index, tool=step.name)
            self._journal.reopen_call(self._cursor.position, request.index)
            self._cursor.wait_before_retry(delay)
            return
        class_names = [base.__name__ for base in type(error).__mro__ if issubclass(base, Exception)]
        self._record_result(request, step, [class_names, message], "failed")
        raise ToolFailed(class_names, message, request.index) from None

    def _record_result(
        self, request: CallRequest, step: Step, result: Any, state: StepState = "done"
    ) -> CallResult:
        """Settle `step` with `result` and advance the cursor. Every new result passes through here."""
        journal, position = self._journal, self._cursor.position
        step.state, step.labels, label_error = state, UNLABELLED_RESULT, None
        try:
            if state == "done":
                labels = declare_labels(request.tool, result)
                step.labels = self._history.state_labels.relabel_result(step.verdict, labels)
        except LabelFunctionError as error:
            label_error = error  # the call was made, so its result is journalled first
        self._settle_call(step.verdict, step, result is not None, is_replayed=False)
        if self._config.detectors and result is not None:
            self._detect_flags(
                step, request.index, result if state == "done" else result[1], is_outgoing=False
            )
        if journal.is_audited:
            journal.record_event("call_ended", call=request.index, tool=step.name, state=state)
        self._cursor.position += 1
        try:
            journal.finish_call(position, step, result)
        except RecursionError:
            journal.finish_call(position, step, None)
            message = f"the result of `{step.name}` is nested too deeply"
            raise RunTerminated("failed", message, ErrorKind.LIMIT) from None
        if label_error and not (self._is_dry_run and _is_simulated(step.verdict)):
            raise label_error
        return result, request.index, step.labels

    def _build_caller(self, call: Call) -> Caller:
        spec, taint = self._journal.spec, steer(call.join_taints(call.taints), call.control)
        key, is_cited = f"{spec.nonce}-{call.index}", Fact.CITED in call.facts and call.decision == "allow"
        return Caller(spec.user, spec.tenant, key, taint.label(), mix(taint).picked, is_cited)

    def _detect_flags(self, step: Step, call_index: int, value: Any, is_outgoing: bool) -> None:
        for flag in detect_flags(self._context, self._config.detectors, step.name, value, is_outgoing):
            step.flags += (flag,)
            self._history.flags |= {flag}
            self._journal.record_event("flag", logging.WARNING, call=call_index, tool=step.name, flag=flag)


def _load_result(journal: Journal, step: Step, tool: Tool) -> Any:
    return journal.restore_value(step.result, tool)


def _load_none() -> None:
    """Return the result of most effects. The history then retains no loader for each of them."""


def _build_skip_error(step: Step, call_index: int) -> CallSkipped:
    return CallSkipped(f"the plan used the result of call {call_index}, `{step.name}`, which was skipped")


def _is_simulated(call: Call) -> bool:
    """Return whether a dry run omits `call`. Only a preview gets past a held read."""
    return call.effect != "read" or call.decision != "allow"


def _is_started_effect(step: Step, tool: Tool) -> bool:
    """Return whether `step` may have had an effect, by the tool's record either then or now."""
    return step.state == "started" and (tool.effect != "read" or step.effect not in ("read", None))
