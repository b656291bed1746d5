"""A question for the user as a run lists it: a call of `ask_user` or `find_one`, with its options."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

from camelish.answer import inert
from camelish.capabilities.policy import Policy
from camelish.capabilities.policy.call import ArgumentRoles, Call
from camelish.capabilities.policy.explanations import describe_authorship
from camelish.capabilities.signatures import Caller
from camelish.capabilities.taints import CLEAN, join
from camelish.capabilities.text import escape_invisible_characters
from camelish.capabilities.tools import Tool
from camelish.interpreter.host import Candidate, UserQuestion
from camelish.runs.options import QUESTION_RULE, Option


@dataclass(slots=True, repr=False, eq=False)
class QuestionCall(Call):
    """No policy decides it. Its arguments are `question` and `options`."""

    options: tuple[Option, ...] = ()


def build_question_call(question: UserQuestion, index: int, caller: Caller, policy: Policy) -> QuestionCall:
    candidates = question.candidates
    call = QuestionCall(
        index=index,
        line=question.line,
        tool=question.helper,
        effect="read",
        arguments={"question": question.text, "options": [each.value for each in candidates]},
        taints={
            "question": question.taint,
            "options": reduce(join, (each.taint for each in candidates), CLEAN),
        },
        control=question.control,
        caller=caller,
        flags=frozenset(),
        roles=_get_roles(question.helper),
        known_tools=policy.tools,
        rules=(QUESTION_RULE,),
        options=tuple(_build_option(*pair, policy.allows_host) for pair in enumerate(candidates)),
    )
    action = f"pick one of {len(candidates)} options" if len(candidates) > 1 else "confirm the only option"
    call.reason = f"`{question.helper}` waits for the user to {action}."
    return call


def describe_question(call: QuestionCall) -> str:
    """Return the question, and a line for each option with its index and its authors."""
    question = escape_invisible_characters(" ".join(call.arguments["question"].split()))
    lines = [f"  [{option.index}] ({option.authorship}) {option.text}" for option in call.options]
    return "\n".join([question, *lines])


def _build_option(index: int, candidate: Candidate, allows_host: Callable[[str], bool]) -> Option:
    text, taint = candidate.text, candidate.taint
    if inert(text, allows_host) != text:  # a code span is inert, and keeps every character of the value
        text = f"`{text}`"
    origins = taint.influence if taint.claimed and not taint.authors else taint.authors
    authors = sorted({name for origin in origins for name in origin.names or (origin.tool,)})
    return Option(index, text, tuple(authors), describe_authorship(taint), candidate.value)


@cache
def _get_roles(helper: str) -> ArgumentRoles:
    def ask_question(question: str, options: list[Any]) -> None:
        """The signature under which a question is listed among a run's calls."""

    return ArgumentRoles(Tool(ask_question, effect="read", name=helper))
