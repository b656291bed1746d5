"""Rules as data, the facts that they test, and the verdict that they produce."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from camelish.capabilities.policy.syntax import Condition

PROTECTED_HOLDS = ("follow", "picked")
"""The default rules that an `allow` overrides only if it names them after `despite`."""


class Fact(StrEnum):
    """A boolean property of a call, by its spelling in a policy. facts.py computes them."""

    FOLLOWED = "call is followed"
    FLAGGED = "call is flagged"
    COMPLETING = "call is completing"
    DECLASSIFYING = "call is declassifying"
    DISCLOSING = "call is disclosing"
    STEERED = "call is steered"
    UNRECORDED = "call is unrecorded"
    NAMED = "call.destination is named"
    WRITTEN = "call.destination is written"
    CITED = "call.destination is cited"
    ADDED = "call.destination is added"
    CLAIMED = "call.destination is claimed"
    TO_USER = "call.destination is user"
    READER = "call.destination is reader"
    AUTHORIZED = "call.destination is authorized"
    UNKNOWN = "call.destination is unknown"
    PRIVATE = "call.payload is private"
    PICKED = "call.payload is picked"
    LINKED = "call.payload is linked"
    CAPPED = "call.amount is capped"


class Rule(NamedTuple):
    """One rule of the user's policy or the default policy, or one exceeded budget."""

    name: str
    decision: str
    line: int = 0
    """The line in the user's policy, or 0 if the rule is not the user's."""
    because: str = ""
    despite: tuple[str, ...] = ()
    accepted: str = ""
    """The user's reason for accepting the rule's audit findings."""
    condition: Condition | None = None
    arguments: tuple[str, ...] = ()
    """The arguments that `condition` names."""
    facts: frozenset[Fact] = frozenset()
    """The facts that `condition` tests."""
    raised_budget: str = ""
    """For an exceeded budget, a `budget` statement that admits the call."""


NEEDS_APPROVAL = Rule("needs-approval", "ask", because="the tool's own definition requires approval")
"""Has the precedence of a user's `ask` rule, so no `allow` overrides it."""
NO_RULE = Rule("no-rule", "ask", because="no rule matches the call")


class Verdict:
    """A decision and the rules that made it."""

    __slots__ = ("decision", "names", "rules")

    def __init__(self, decision: str, rules: Iterable[Rule]) -> None:
        self.decision = decision
        self.rules = list(rules) or [NO_RULE]
        self.names = tuple([rule.name for rule in self.rules])
