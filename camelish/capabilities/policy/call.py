"""One tool call at the gate, and the role of each of its arguments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from camelish.capabilities.policy.rules import Fact, Rule
from camelish.capabilities.signatures import Caller
from camelish.capabilities.taints import CLEAN, Taint, join
from camelish.capabilities.tools import Tool

CONDITION = "call.condition"
"""A pseudo-argument: the conditions that the call runs under."""
CARRIED = "call.carried"
"""A pseudo-argument: a stored record that the call sends by reference, such as a forwarded mail."""


class ArgumentRoles:
    """The names of a tool's arguments, grouped by what the policy uses them for."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.all = tuple(tool.signature.parameters)
        self.to = tool.get_lookup_arguments(tool.audience) or tool.to
        """Hold the destinations, or determine the audience."""
        self.amount = (tool.amount,) if tool.amount else tool.get_lookup_arguments(tool.amount_function)
        """Hold the amount, or determine it."""
        self.selecting = tool.get_lookup_arguments(tool.carries)
        """Select the carried record."""
        self.deciding = self.all
        """Make the call count as steered if untrusted text influenced one."""
        if tool.effect == "money" and self.to and self.amount:
            currencies = (name for name in self.all if "currency" in name.lower())  # the amount's unit
            self.deciding = tuple(dict.fromkeys([*self.to, *self.amount, *currencies]))
        self.payload = (*(name for name in self.all if name not in self._get_routing_arguments()), CARRIED)
        """Are delivered to the destinations."""
        self.is_exit = tool.effect in ("send", "money")
        """Whether the payload leaves the user's control."""
        self.has_amount = bool(tool.amount or tool.amount_function)
        facts = {Fact.UNRECORDED: tool.unrecorded, Fact.CAPPED: not self.has_amount}
        self.constant_facts = tuple(fact for fact, is_true in facts.items() if is_true)
        """The facts that hold for every call of the tool."""

    def _get_routing_arguments(self) -> tuple[str, ...]:
        if self.tool.effect == "money":
            if self.tool.amount_function:
                return self.to
            return (*self.to, *self.amount) if self.to and self.amount else self.all
        # Any argument of a look-up could be the message itself, as an event with its attendees is.
        return () if self.tool.audience else self.to


@dataclass(slots=True, repr=False, eq=False)
class Call:
    """A tool call and the gate's decision on it. `Gate.check` fills in the fields that have defaults."""

    index: int
    """The call's position in its run or chat, from 0."""
    line: int
    """The line of the plan that made the call."""
    tool: str
    effect: str
    arguments: dict[str, Any]
    """The validated arguments by name, including defaults."""
    taints: dict[str, Taint]
    control: Taint
    """The taint of the conditions that the call runs under."""
    caller: Caller
    flags: frozenset[str]
    roles: ArgumentRoles
    known_tools: Mapping[str, Tool]
    """All the policy's tools. An explanation reads the records of the call's sources."""

    carried: Taint = CLEAN
    destinations: tuple[str, ...] = ()
    """In canonical form where they parse. `("*",)` is the public."""
    added: frozenset[str] = frozenset()
    """The destinations that the carried record's author added besides themselves."""
    principals: frozenset[str] = frozenset()
    """The destinations of a send as its budget counts them: a URL counts as its host."""
    amount: Decimal | None = None
    has_invalid_amount: bool = False
    """Whether an amount was given that is not a finite number."""
    size: int = 0
    """The bytes of text in a send."""
    costs: Sequence[tuple[str, int | Decimal]] = ()
    """What the call adds to each budget."""
    facts: frozenset[Fact] = frozenset()
    blame: dict[Fact, list[str]] = field(default_factory=dict)
    """The arguments that falsify `READER` or `AUTHORIZED`, or that make `PICKED` or `LINKED` true."""
    untrusted_links: Sequence[str] = ()
    """The links that make `LINKED` true."""

    decision: str = "ask"
    """"allow", "ask" or "deny"."""
    rules: tuple[str, ...] = ()
    """The names of the rules that made the decision."""
    matched_rules: Sequence[Rule] = ()
    inert: bool = False
    """Whether this is an allowed send to the user, whose untrusted links must be made inert first."""
    parsed_subjects: dict[str, Any] = field(default_factory=dict)
    """A cache that the rules share while they are evaluated."""
    lazy_reason: str | Callable[[Call], str] = ""
    """`reason`, or the function that formats it."""

    @property
    def reason(self) -> str:
        """The decision in prose and, for a hold or a denial, what would let the call through."""
        return self.lazy_reason if isinstance(self.lazy_reason, str) else self.lazy_reason(self)

    @reason.setter
    def reason(self, reason: str) -> None:
        self.lazy_reason = reason

    @property
    def sources(self) -> list[str]:
        """The tools whose results reached the arguments or the conditions, sorted."""
        return sorted(self.join_taints([*self.taints, CONDITION]).sources)

    def add_blame(self, fact: Fact, name: str) -> None:
        """Record that the argument `name` makes `fact` true."""
        self.blame.setdefault(fact, []).append(name)

    def get_taint(self, name: str) -> Taint:
        """Return the taint of an argument, of `CONDITION` or of `CARRIED`."""
        if name == CONDITION:
            return self.control
        return self.carried if name == CARRIED else self.taints[name]

    def join_taints(self, names: Iterable[str]) -> Taint:
        """Return the join of `get_taint` over `names`."""
        total = CLEAN
        for name in names:
            total = join(total, self.get_taint(name))
        return total

    def __repr__(self) -> str:
        return f"<call {self.index}: {self.decision} {self.tool} by {', '.join(self.rules)}>"
