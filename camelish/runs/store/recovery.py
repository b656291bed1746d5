"""Puts an effect that a crash left in doubt into the approval queue. It needs no agent and no tools."""

import json
from datetime import datetime
from typing import Any

from camelish.capabilities.text import escape_invisible_characters
from camelish.runs.approvals import DEFAULT_TTL, OUTCOME_UNKNOWN, Approval
from camelish.runs.descriptions import describe_doubt
from camelish.runs.identifiers import generate_id
from camelish.runs.journal import Journal, Outcome


def hold_started_effect(journal: Journal, events: list[dict[str, Any]], now: datetime) -> None:
    """Make the locked `journal` wait on its started effect, if it has one. `events` is its audit trail."""
    call_event = next((event for event in reversed(events) if event["event"] == "call"), None)
    if not (call_event and journal.steps and journal.steps[-1].state == "started"):
        return
    step, index = journal.steps[-1], call_event["call"]
    if journal.get_open_approval(index):
        return
    arguments = step.arguments | (step.replaced_arguments or {})
    lines = [f"  {name} = {json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items()]
    lines = [f"{step.name} ({call_event['effect']})", *lines, describe_doubt(step.name, "")]
    # A retry is bound to the call as it was approved. If the policy allowed it, no binding is needed.
    bindings = [each.binding for each in journal.list_call_approvals(index) if each.state == "used"]
    journal.add_approval(
        Approval(
            id=generate_id(),
            run_id=journal.id,
            index=index,
            tool=step.name,
            effect=call_event["effect"],
            rules=(OUTCOME_UNKNOWN,),
            user=journal.spec.user,
            tenant=journal.spec.tenant,
            in_doubt=True,
            binding=bindings[-1] if bindings else "",
            requested=now,
            expires=now + DEFAULT_TTL,
            words="\n".join(map(escape_invisible_characters, lines)),
        )
    )
    journal.end_run(Outcome("waiting"))
