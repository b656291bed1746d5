"""The only module that lowers a label or lifts a hold without an approval of that very call.

| A person | Changes | Audit event of each use |
|---|---|---|
| edits an argument | The value has no authors or steerers. Its readers and sources remain. | `call_edited` |
| remembers a destination | The default hold on who wrote it is lifted. No label changes. | `hold_lifted` |
| accepts a reviewed call | That exact call passes once, if no new rule holds it. | `hold_lifted` |
| raises a budget | The run's limit rises, from the next call on. | `budget_raised` |
| picks an option of `ask_user` | What ordered the options no longer steers it. | `option_picked` |
| | Passed whole as a destination, it has no authors or steerers. | `picked_value_used` |
| selects an item of an earlier `show` | What ordered the list no longer steers it. | `shown_item_selected` |

None of them overrides a `deny` rule.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from camelish.capabilities.labels import Origin
from camelish.capabilities.policy.budgets import Quantity
from camelish.capabilities.policy.call import ArgumentRoles, Call
from camelish.capabilities.policy.gate import Gate
from camelish.capabilities.taints import Taint, build_taint
from camelish.capabilities.values import collect_leaves
from camelish.interpreter.host import Candidate
from camelish.runs import remembered
from camelish.runs.approvals import AcceptedCall, Approval
from camelish.runs.calls import CallHistory, CallRequest, PickedValue
from camelish.runs.config import SessionConfig
from camelish.runs.errors import StoreError
from camelish.runs.journal import Journal, Step
from camelish.runs.replay import ReplayCursor
from camelish.runs.written_destinations import list_exact_destinations, list_written_arguments

EDITED_RULE = "edited"
REMEMBERED_RULE = "remembered"


class Declassifier:
    """Applies the terms of one run's approvals, and the remembered destinations of its user."""

    def __init__(self, config: SessionConfig, journal: Journal, gate: Gate) -> None:
        self._config = config
        self._journal = journal
        self._gate = gate
        self._unused_calls: dict[str, dict[str, tuple[AcceptedCall, Approval]]] = {}
        """The accepted calls that have not been made, by binding and then by id."""
        self._bindings_by_id: dict[str, str] = {}
        self._raised_budgets: dict[str, Quantity] = {}

    # Edits

    def apply_edits(self, request: CallRequest, step: Step) -> CallRequest:
        """Return `request` with every edit that was made to this call, and record them on `step`.

        An edit outlives its approval, so that no later approval or rule lets the replaced value through.
        """
        edits: dict[str, Any] = {}
        for approval in self._journal.list_call_approvals(request.index):
            if approval.terms and approval.terms.arguments and approval.tool == request.tool.name:
                edits |= self._journal.restore_value(approval.terms.arguments, request.tool)
        if not edits:
            return request
        step.edited_arguments, step.replaced_arguments = tuple(edits), self._journal.capture_value(edits)
        request.has_immutable_arguments = False
        return build_edited_request(request, edits)

    def hold_edited_call(self, call: Call, step: Step) -> None:
        """Hold an edited call that the lower labels would allow, so that it stays bound to an approval."""
        if step.edited_arguments and call.decision == "allow":
            call.decision, call.rules, call.inert = "ask", (EDITED_RULE,), False
            call.reason = f"`{call.tool}` needs an approval, because an approver edited its arguments."

    # Holds

    def lift_hold(self, call: Call, step: Step, binding: str) -> bool:
        """Return whether an earlier answer covers the held `call`. If so, record it on `step`."""
        if step.edited_arguments:
            return False
        return self._use_accepted_call(call, step, binding) or self._use_remembered_destinations(call, step)

    def _use_accepted_call(self, call: Call, step: Step, binding: str) -> bool:
        for accepted_id, (accepted, approval) in self._unused_calls.get(binding, {}).items():
            is_same_hold = accepted.effect == call.effect and set(call.rules) <= set(accepted.rules)
            if is_same_hold and self._config.clock() < approval.expires:
                step.accepted_id, step.approver = accepted_id, approval.by
                self._record_use("hold_lifted", call, rules=list(call.rules), approval=approval.id)
                return True
        return False

    def _use_remembered_destinations(self, call: Call, step: Step) -> bool:
        # A rule that has a line is the user's own, whatever its name.
        if any(rule.line for rule in call.matched_rules):
            return False
        if not remembered.WRITTEN_DESTINATION_RULES.issuperset(call.rules):
            return False
        entries = self._find_remembered(call)
        if not entries:
            return False
        step.remembered_ids = tuple(entry.id for entry in entries)
        self._record_use("hold_lifted", call, rules=list(call.rules), remembered=list(step.remembered_ids))
        approvers = ", ".join(sorted({entry.by for entry in entries}))
        call.decision, call.rules = "allow", (REMEMBERED_RULE,)
        call.reason = f"`{call.tool}` is allowed, because {approvers} remembered its destination."
        return True

    def _find_remembered(self, call: Call) -> Sequence[remembered.RememberedDestination]:
        """Return an entry for every written destination of `call`, or none if one is missing."""
        destinations = list_exact_destinations(call, list_written_arguments(call))
        spec = self._journal.spec
        keys = {remembered.compute_key(call.tool, spec.user, spec.tenant, each) for each in destinations}
        try:
            entries = self._config.remembered.list_destinations(self._config.clock(), keys)
        except StoreError:  # the call is held instead, and journalling that reports the failure
            return []
        return entries if len(entries) == len(keys) else []

    # Settled calls

    def settle_call(self, call: Call, step: Step, is_replayed: bool) -> None:
        """Consume the acceptance that `step` used, and put the terms of the call's approvals into force."""
        if step.accepted_id in self._bindings_by_id:
            self._unused_calls[self._bindings_by_id[step.accepted_id]].pop(step.accepted_id, None)
        for approval in self._journal.list_call_approvals(call.index):
            if approval.terms is None or approval.answer != "approved":
                continue
            for accepted in approval.terms.accepted_calls:
                accepted_id = f"{approval.id}/{accepted.index}"
                self._bindings_by_id[accepted_id] = accepted.binding
                self._unused_calls.setdefault(accepted.binding, {})[accepted_id] = accepted, approval
            if budgets := approval.terms.budgets:
                self._raised_budgets |= budgets
                self._gate.budgets.limits = self._config.policy.compute_raised_budgets(self._raised_budgets)
                if not is_replayed:
                    limits = {key: str(limit) for key, limit in budgets.items()}
                    self._record_use("budget_raised", call, approval=approval.id, limits=limits)

    def record_edit(self, call: Call, step: Step) -> None:
        """Audit that the edited `call` is about to be made."""
        self._record_use("call_edited", call, edited=list(step.edited_arguments), approver=step.approver)

    def _record_use(self, event: str, call: Call, **fields: Any) -> None:
        self._journal.record_event(event, call=call.index, tool=call.tool, **fields)


class ChoiceDeclassifier:
    """Lowers the labels of what the user selected. A replayed use is not audited again."""

    def __init__(self, config: SessionConfig, cursor: ReplayCursor, history: CallHistory) -> None:
        self._config = config
        self._cursor = cursor
        self._picked_values = history.picked_values

    def label_shown_item(self, taint: Taint, index: int, line: int) -> Taint:
        """Return the label of a shown item whose own label is `taint`."""
        self._record_use("shown_item_selected", line=line, item=index)
        return taint

    def label_picked_option(self, call: Call, candidate: Candidate, index: int) -> Taint:
        """Return the label of the option at `index`, which answered the question `call`."""
        self._record_use("option_picked", call=call.index, tool=call.tool, option=index)
        if not candidate.is_atomic:
            return candidate.reference
        if not candidate.taint.influence:
            return candidate.taint
        taint = _build_picked_taint(candidate.taint, call, index)
        self._picked_values[taint] = PickedValue(collect_leaves(candidate.value), candidate.taint, call.index)
        return taint

    def endorse_picked_values(self, request: CallRequest) -> None:
        """Endorse, in `request.taints`, each picked value that is passed whole to route or decide the call.

        As a message's content, a stranger's text keeps its authors, so that its links are still checked.
        """
        deciding_names = _list_deciding_arguments(self._config.policy.tables[request.tool.name].roles)
        for name, taint in request.taints.items():
            if (picked := self._picked_values.get(taint)) is None:
                continue
            request.taints[name] = picked.taint
            is_whole = collect_leaves(request.arguments[name]) == picked.leaves
            if is_whole and (name in deciding_names or not picked.taint.authors):
                request.taints[name] = _endorse_taint(picked.taint)
                fields = {"call": request.index, "tool": request.tool.name, "argument": name}
                self._record_use("picked_value_used", **fields, question=picked.question_index)

    def _record_use(self, event: str, **fields: Any) -> None:
        # A use that a journalled step follows was audited with that step, even if the step is still held.
        if not self._cursor.is_read_only and self._cursor.position >= len(self._cursor.journal.steps):
            self._cursor.journal.record_event(event, **fields)


def _build_picked_taint(original: Taint, call: Call, index: int) -> Taint:
    """Return a taint that is as untrusted as `original`, and whose identity marks the picked value.

    Its origins are new, so any other untrusted data that steers or joins the value yields another taint. A
    computation starts from `original`, as that of a trusted field starts from its record.
    """
    author, steerer = (
        Origin(call.tool, call.index, index, frozenset(names))
        for names in (original.label().authors, original.label().steerers)
    )
    authors = (author,) if original.authors else ()
    record = original.record or original
    return Taint(
        authors,
        (author, steerer),
        original.readers,
        original.sources,
        original.flags,
        original.provenance,
        record=record,
    )


def _list_deciding_arguments(roles: ArgumentRoles) -> tuple[str, ...]:
    if roles.tool.effect in ("send", "write"):
        return (*roles.to, *roles.selecting, *roles.amount)
    return roles.deciding


def build_edited_request(request: CallRequest, edits: dict[str, Any]) -> CallRequest:
    """Return a copy of `request` with `edits`. Its other arguments and its condition keep their labels."""
    taints = request.taints | {name: _endorse_taint(request.taints[name]) for name in edits}
    return replace(request, arguments=request.arguments | edits, taints=taints)


def _endorse_taint(taint: Taint) -> Taint:
    """An edited or picked value may be a private text, so only the integrity of `taint` is raised."""
    return build_taint(readers=taint.readers, sources=taint.sources, private=taint.private)
