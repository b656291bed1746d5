"""The text that an approver reads about a held call or an effect in doubt."""

import json
from typing import Any

from camelish.capabilities.labels import PUBLIC
from camelish.capabilities.policy import explanations
from camelish.capabilities.policy.call import CARRIED, CONDITION, Call
from camelish.capabilities.text import escape_invisible_characters
from camelish.runs.approvals import OUTCOME_UNKNOWN
from camelish.runs.question_calls import QuestionCall, describe_question
from camelish.runs.serialization.display import to_plain_json


def describe_call(call: Call, audience: Any) -> str:
    """Return each argument of `call` in full, its authors, `audience`, and the reason for the hold."""
    if isinstance(call, QuestionCall):
        return describe_question(call)
    user_clause = f", for {_quote_value(call.caller.user)}" if call.caller.user else ""
    lines = [f"{call.tool} ({call.effect}), on line {call.line}{user_clause}"]
    for name, value in call.arguments.items():
        lines += [f"  {name} = {_quote_value(value)}", f"    {explanations.describe_argument(call, name)}"]
    if audience is not None:
        lines.append(f"It reaches {'everyone' if audience is PUBLIC else _quote_value(audience)}.")
    for name in (CARRIED, CONDITION):
        if call.join_taints([name]).influence:
            sentence = explanations.describe_argument(call, name)
            if sentence not in call.reason:
                lines.append(sentence)
    return "\n".join([*lines, escape_invisible_characters(call.reason)])


def mark_in_doubt(call: Call, error_message: str = "") -> None:
    """Replace the decision of `call` with a hold for an unknown outcome."""
    call.decision, call.rules = "ask", (OUTCOME_UNKNOWN,)
    call.reason = describe_doubt(call.tool, error_message)


def describe_doubt(tool_name: str, error_message: str) -> str:
    cause = f" It ended with {_quote_value(error_message)}." if error_message else ""
    return f"{OUTCOME_UNKNOWN}: `{tool_name}` was started, and it may or may not have happened.{cause}"


def _quote_value(value: Any) -> str:
    """Return `value` as one line of JSON, so that it cannot forge a line of the description."""
    return escape_invisible_characters(json.dumps(to_plain_json(value), ensure_ascii=False))
