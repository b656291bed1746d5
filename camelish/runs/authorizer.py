"""Decides whether a call may be made: look-ups, the policy's gate, then an approval if the gate asks for one.

An approval is bound to a hash of the call's arguments, its audience and the content that it refers to. All
three are looked up again after every answer, so a call is made only as the approver saw it.
"""

import logging
from collections.abc import Callable
from typing import Any

from camelish.answer import inert
from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.explanations import describe_causes
from camelish.capabilities.policy.gate import Gate
from camelish.capabilities.policy.rules import Fact
from camelish.capabilities.text import find_links
from camelish.capabilities.values import replace_instances
from camelish.runs.approvals import OUTCOME_UNKNOWN, Approval
from camelish.runs.calls import Allowed, CallHistory, CallRequest, Decision, Denied, Held, Skipped
from camelish.runs.config import SessionConfig
from camelish.runs.context import RunContext
from camelish.runs.declassification import Declassifier, build_edited_request
from camelish.runs.descriptions import describe_call, mark_in_doubt
from camelish.runs.errors import ErrorKind
from camelish.runs.identifiers import generate_id
from camelish.runs.journal import ReplayDiverged, Step
from camelish.runs.lookups import LookupRunner
from camelish.runs.replay import ReplayCursor
from camelish.runs.serialization.codec import compute_digest, encode_value
from camelish.runs.serialization.comparison import remove_module_names

_MAX_APPROVER_REQUESTS = 3  # for one call whose content changes after each answer


class Authorizer:
    """Authorizes the calls of one run. It journals approvals and held steps, and never calls a tool."""

    def __init__(
        self,
        config: SessionConfig,
        context: RunContext,
        cursor: ReplayCursor,
        history: CallHistory,
    ) -> None:
        self._config = config
        self._context = context
        self._cursor = cursor
        self._journal = cursor.journal
        self._history = history
        self.gate = Gate(
            config.policy, self._journal.spec.user, self._journal.spec.tenant, history.result_links
        )
        self._lookups = LookupRunner(context, cursor, self.gate.caller)
        self.declassifier = Declassifier(config, self._journal, self.gate)

    def authorize_call(self, request: CallRequest, step: Step, is_changed: bool = False) -> Decision:
        """Decide `request` under the current policy, and record its look-ups and approver on `step`.

        `is_changed` means that the journal holds this call with other arguments.
        """
        approval = self._journal.get_open_approval(request.index) if self._journal.approvals else None
        call = None
        if not (request.tool.audience or request.tool.carries or request.tool.get_target_label):
            call = self._check_policy(request, {})
            if call.decision == "allow" and not (
                call.inert or approval or is_changed or step.edited_arguments
            ):
                return Allowed(call)

        request_count = 0
        while True:
            try:
                lookups = self._lookups.fetch_gate_inputs(request.tool, request.arguments)
                call = call or self._check_policy(request, lookups)
                self._replace_arguments(request, call, step)
                self.declassifier.hold_edited_call(call, step)
                bindings = (
                    self._compute_bindings(request, call, step, lookups) if call.decision == "ask" else []
                )
            except Exception as error:
                cause = self._config.sanitize_error(error)
                reason = f"`{step.name}` could not look up whom or what the call reaches: {cause}"
                return Denied(self._check_policy(request, {}), ErrorKind.LOOKUP, reason)
            step.lookups = self._journal.capture_value(lookups) if lookups else None
            if decision := self._decide_without_asking(call, step, approval, bindings, is_changed):
                return decision
            approval = self.hold_call(call, step, lookups, bindings[0])
            if request_count == _MAX_APPROVER_REQUESTS or not self._ask_approver(approval):
                return Held(call, approval)
            call, request_count = None, request_count + 1

    def authorize_started_effect(self, request: CallRequest, step: Step, started_step: Step) -> Decision:
        """Decide an effect that the journal has as `started_step`. Only a person's answer lets it proceed."""
        approval = self._journal.get_open_approval(request.index)
        step.approver, step.accepted_id = started_step.approver, started_step.accepted_id
        step.remembered_ids = started_step.remembered_ids
        if approval and approval.answer == "retry":
            return self.authorize_call(request, step)
        call = self.restore_call(request, started_step)
        if approval is None or approval.state == "pending":
            has_timed_out = self._cursor.position in self._context.timeout_counts
            return self.hold_in_doubt(request, started_step, call, "a timeout" if has_timed_out else "")
        step.replaced_arguments, step.lookups = started_step.replaced_arguments, started_step.lookups
        if approval.answer == "refused":
            return Denied(call, ErrorKind.REFUSED, f"{OUTCOME_UNKNOWN}, and {approval.by} ended the run")
        return Allowed(call, approval)

    def hold_in_doubt(self, request: CallRequest, step: Step, call: Call, error_message: str) -> Held:
        """Hold an effect whose outcome is unknown. The approver callback is not asked."""
        mark_in_doubt(call, self._config.sanitize_error(error_message))
        approval = self._journal.get_open_approval(call.index)
        if approval is None:
            lookups = self._journal.restore_value(step.lookups) or {}
            try:
                binding = self._compute_bindings(request, call, step, lookups)[0]
            except Exception:
                binding = ""  # matches no call, so a retry that needs an approval requests a new one
            approval = self._request_approval(call, lookups, binding, in_doubt=True)
        approval.call = call
        return Held(call, approval)

    def restore_call(self, request: CallRequest, step: Step) -> Call:
        """Return the call with the verdict that `step` recorded. No rule is evaluated."""
        verdict = step.verdict.decision, step.verdict.reason, tuple(step.verdict.rules)
        replacements = step.replaced_arguments and self._journal.restore_value(
            step.replaced_arguments, request.tool
        )
        if step.edited_arguments:
            request = build_edited_request(
                request, {name: replacements[name] for name in step.edited_arguments}
            )
        call = self._check_policy(
            request, (self._journal.restore_value(step.lookups) or {}) | {"verdict": verdict}
        )
        if replacements:
            call.arguments = call.arguments | replacements
        return call

    def record_call_event(self, event: str, call: Call, step: Step, level: int = logging.INFO) -> None:
        self._journal.record_event(
            event,
            level,
            call=call.index,
            tool=call.tool,
            effect=call.effect,
            decision=call.decision,
            rules=list(call.rules),
            sources=call.sources,
            approver=step.approver,
            arguments=compute_digest(encode_value(call.arguments), self._journal.hash_key),
        )

    def _check_policy(self, request: CallRequest, gate_inputs: dict[str, Any]) -> Call:
        return self.gate.check(
            request.tool,
            request.arguments,
            request.taints,
            request.control,
            request.line,
            request.followed,
            request.index,
            self._history.flags,
            **gate_inputs,
        )

    def _decide_without_asking(
        self, call: Call, step: Step, approval: Approval | None, bindings: list[str], is_changed: bool
    ) -> Decision | None:
        """Return the decision that the policy and `approval` imply, if any. Void a stale `approval`."""
        if approval and approval.answer == "refused":
            return Denied(call, ErrorKind.REFUSED, _describe_refusal(call, approval))
        if approval and approval.answer == "skipped" and not is_changed:
            call.reason = _describe_refusal(call, approval)
            return Skipped(call, approval)
        if call.decision == "deny":
            return Denied(call, ErrorKind.POLICY, call.reason)
        if is_changed and call.decision == "allow":
            raise ReplayDiverged(
                f"step {self._cursor.position} is not the call of `{step.name}` that was held"
            )
        if approval and not self._is_approval_valid(approval, call, bindings):
            self._journal.set_approval_state(approval, "void")
            approval = None
        if call.decision == "allow" or (approval and approval.answer in ("approved", "retry")):
            if approval and not approval.in_doubt:
                step.approver = approval.by
            return Allowed(call, approval)
        if not self.declassifier.lift_hold(call, step, bindings[0]):
            return None
        if approval:
            self._journal.set_approval_state(approval, "void")
        return Allowed(call)

    def _is_approval_valid(self, approval: Approval, call: Call, bindings: list[str]) -> bool:
        if call.decision == "allow":
            return approval.in_doubt  # it is needed only to permit the retry
        return (
            approval.binding in bindings
            and approval.answer != "skipped"
            and approval.effect in (call.effect, None)
            and self._config.clock() < approval.expires
        )

    def _compute_bindings(
        self, request: CallRequest, call: Call, step: Step, lookups: dict[str, Any]
    ) -> list[str]:
        """Return the call's binding, then its format-1 binding, which names the modules of classes."""
        # The journalled arguments are hashed, because the tool may have gained an optional parameter since.
        arguments = self._journal.encode_captured(step.arguments)
        if step.replaced_arguments:
            arguments = arguments | self._journal.encode_captured(step.replaced_arguments)
        destinations = encode_value(sorted(set(call.destinations)))
        content = self._lookups.fetch_referenced_content(request.tool, call.arguments)
        bound = [[call.tool, arguments, destinations, encode_value(lookups.get("carried"))], content]
        return [compute_digest(form, self._journal.hash_key) for form in (remove_module_names(bound), bound)]

    def _replace_arguments(self, request: CallRequest, call: Call, step: Step) -> None:
        """Record the edits on `step`, and make untrusted links inert in a send to the user."""
        replacements = {name: request.arguments[name] for name in step.edited_arguments}
        allows_host = self._config.policy.allows_host
        if call.effect == "send" and Fact.TO_USER in call.facts:
            for name, value in call.arguments.items():
                if call.taints[name].authors and name not in request.tool.to:
                    inert_value = replace_instances(
                        value, str | bytes, lambda text: _make_inert(text, allows_host)
                    )
                    if inert_value is not value:
                        replacements[name] = inert_value
        step.replaced_arguments = self._journal.capture_value(replacements) if replacements else None
        call.arguments = call.arguments | replacements

    def hold_call(self, call: Call, step: Step, lookups: dict[str, Any], binding: str) -> Approval:
        """Journal `step` as held, and return its pending approval."""
        step.verdict, step.approver, step.accepted_id, step.remembered_ids = call, None, None, ()
        approval = self._journal.get_open_approval(call.index)
        if approval is None:
            self.record_call_event("call_held", call, step, logging.WARNING)
            approval = self._request_approval(call, lookups, binding, in_doubt=False)
        self._journal.write_step(self._cursor.position, step)
        approval.call, approval.words = call, describe_call(call, lookups.get("audience"))
        return approval

    def _request_approval(
        self, call: Call, lookups: dict[str, Any], binding: str, in_doubt: bool
    ) -> Approval:
        now = self._config.clock()
        approval = Approval(
            id=generate_id(),
            run_id=self._journal.id,
            index=call.index,
            tool=call.tool,
            effect=call.effect,
            rules=call.rules,
            user=self._journal.spec.user,
            tenant=self._journal.spec.tenant,
            in_doubt=in_doubt,
            binding=binding,
            requested=now,
            expires=now + self._config.approval_ttl,
            words=describe_call(call, lookups.get("audience")),
        )
        self._journal.add_approval(approval)
        return approval

    def call_approver(self, approval: Approval) -> tuple[Any, str]:
        """Return the approver callback's result and its name. The result is None if it is unset or fails."""
        approver = self._config.approver
        if approver is None:
            return None, ""
        try:
            answer = self._context.resolve_awaitable(approver(approval))
        except Exception as error:
            error_name = type(error).__name__
            self._journal.record_event(
                "approver_failed", logging.ERROR, approval=approval.id, error=error_name
            )
            return None, ""
        return answer, str(getattr(approver, "name", None) or getattr(approver, "__name__", "approver"))

    def _ask_approver(self, approval: Approval) -> bool:
        """Return whether the approver callback answered with a boolean."""
        answer, by = self.call_approver(approval)
        if not isinstance(answer, bool):
            return False
        self._journal.answer_approval(approval, "approved" if answer else "refused", by, self._config.clock())
        self._cursor.require_live()
        return approval.terms is None  # otherwise someone else answered first, and they resume the run


def _describe_refusal(call: Call, approval: Approval) -> str:
    summary = f"{'Skipped' if approval.answer == 'skipped' else 'Refused'} by {approval.by}."
    return f"{summary} {describe_causes(call, 'was held')}" if call.decision == "ask" else summary


def _make_inert(content: str | bytes, allows_host: Callable[[str], bool]) -> str | bytes:
    if isinstance(content, str):
        return inert(content, allows_host)
    try:
        text = content.decode()
    except UnicodeDecodeError:
        return content  # an edit would corrupt a binary file
    return inert(text, allows_host).encode() if find_links(text) else content
