"""The gate, which decides every tool call from its labels and the run's budgets."""

from collections.abc import Callable, Iterable
from typing import Any

from camelish.capabilities.addresses import get_principal, parse_identity
from camelish.capabilities.declarations import Declaration
from camelish.capabilities.labels import Label, Origin
from camelish.capabilities.policy import Policy
from camelish.capabilities.policy.budgets import Budgets
from camelish.capabilities.policy.call import CARRIED, Call
from camelish.capabilities.policy.completions import Completions
from camelish.capabilities.policy.explanations import format_reason
from camelish.capabilities.policy.facts import RunContext, compute_call_facts
from camelish.capabilities.policy.links import LinkChecker
from camelish.capabilities.policy.result_links import ResultLinks
from camelish.capabilities.policy.rules import Fact, Rule, Verdict
from camelish.capabilities.policy.stored_state import compute_state_facts
from camelish.capabilities.signatures import Caller
from camelish.capabilities.taints import CLEAN, Taint, build_taint, steer
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import collect_texts, to_decimal


class Gate:
    """Decides the calls of one run, and tracks its budgets."""

    def __init__(
        self,
        policy: Policy,
        user: str | None = None,
        tenant: str | None = None,
        result_links: ResultLinks | None = None,
    ) -> None:
        """The runs of a chat share `result_links`, as they share their variables."""
        self.policy = policy
        self.caller = Caller(user, tenant)
        self.budgets = Budgets(policy.budgets)
        self._completions = Completions()
        self._result_links = result_links or ResultLinks()
        self._links = LinkChecker(policy.allows_host, self._result_links)
        identity = parse_identity(user) if user else None
        self._context = RunContext(identity, policy.insiders, self._links.find_untrusted_links)

    def check(
        self,
        tool: Tool,
        arguments: dict[str, Any],
        taints: dict[str, Taint],
        control: Taint,
        line: int,
        followed: bool,
        index: int,
        flags: frozenset[str] = frozenset(),
        *,
        audience: Any = None,
        added: Iterable[str] = (),
        is_listed: bool = False,
        carried: Label | None = None,
        carried_links: Iterable[str] = (),
        target: Label | None = None,
        verdict: tuple[str, str, Iterable[str]] | None = None,
    ) -> Call:
        """Decide a call without counting it against the budgets.

        `audience` and `carried` are the results of the tool's `to` and `carries` functions, and `added`,
        `is_listed` and `carried_links` come from an `Audience`. `target` is the result of `get_target_label`.
        A replay passes the journalled decision, reason and rule names as `verdict`, and no rule is evaluated.
        """
        policy = self.policy
        table = policy.tables[tool.name]
        call = Call(
            index,
            line,
            tool.name,
            tool.effect,
            arguments,
            taints,
            control,
            self.caller,
            flags,
            table.roles,
            policy.tools,
        )
        if carried is not None:
            call.carried = _build_carried_taint(call, carried)
        if table.roles.has_amount:
            _read_amount(call)
        if added:
            call.added = frozenset(parse_identity(name) or name for name in added)
        call.facts = compute_call_facts(call, audience, is_listed, followed, self._context)
        if tool.completes and self._completions.is_completing(call):
            call.facts |= {Fact.COMPLETING}
        if Fact.WRITTEN in call.facts and self._result_links.is_cited_url(call):
            call.facts |= {Fact.CITED}
        if carried_links:
            self._check_carried_links(call, carried_links)
        if target is not None:
            call.facts |= compute_state_facts(call, target)
        if is_send := tool.effect == "send":
            call.size = _count_bytes(arguments)
            call.principals = frozenset(map(get_principal, call.destinations))
        if tool.effect != "read":
            call.costs = self.budgets.compute_costs(call)
        if verdict:
            call.decision, call.reason, call.rules = verdict[0], verdict[1], tuple(verdict[2])
            call.matched_rules = self._find_journalled_rules(call)
        else:
            result = policy.decide(call, table)
            if (exceeded := self.budgets.find_exceeded(call)) or call.has_invalid_amount:
                result = self._apply_budgets(call, result, exceeded)
            call.decision, call.rules, call.matched_rules = result.decision, result.names, result.rules
            call.lazy_reason = format_reason
        call.inert = is_send and Fact.TO_USER in call.facts and call.decision == "allow"
        return call

    def spend(self, call: Call) -> None:
        """Count a call that is made against the budgets."""
        self.budgets.record_call(call)
        if call.roles.tool.completes:
            self._completions.consume_call(call)

    def record_result(self, call: Call, declaration: Declaration, load_result: Callable[[], Any]) -> None:
        """Record that `call` succeeded. `load_result` returns its result, which has `declaration`."""
        if call.tool in self.policy.completed_tools:
            self._completions.add_call(call, declaration, load_result)
        self._result_links.add_result(call, declaration, load_result)

    def spend_tokens(self, tokens: int) -> None:
        """Count a model's tokens against the budgets."""
        self.budgets.usage["model tokens"] += tokens

    def trust_links(self, literals: Iterable[str]) -> None:
        """Trust the links in the string literals of the user's plan, wherever they appear later."""
        self._links.add_literals(literals)

    def _check_carried_links(self, call: Call, carried_links: Iterable[str]) -> None:
        """A carried record is sent unchanged, so its links cannot be made inert for the user."""
        if links := self._links.find_untrusted_links(list(carried_links), call.carried):
            call.facts |= {Fact.LINKED}
            call.add_blame(Fact.LINKED, CARRIED)
            call.untrusted_links = [*call.untrusted_links, *links]

    def _apply_budgets(self, call: Call, verdict: Verdict, exceeded: list[Rule]) -> Verdict:
        if call.effect == "read" or verdict.decision == "deny":
            return verdict
        if exceeded:
            return Verdict("ask", exceeded if verdict.decision == "allow" else verdict.rules + exceeded)
        if call.has_invalid_amount and verdict.decision == "allow" and "money total" in self.budgets.limits:
            return Verdict("ask", [Rule("budget money total", "ask", because="the amount is not a number")])
        return verdict

    def _find_journalled_rules(self, call: Call) -> list[Rule]:
        """Return the current rules that have the names in `call.rules`, for explanations."""
        rules = self.policy.list_rules(call.roles.tool)
        if call.decision == "ask":
            rules += self.budgets.find_exceeded(call)
        return [rule for rule in rules if rule.name in call.rules]


def _build_carried_taint(call: Call, label: Label) -> Taint:
    """Taint the carried record as if a tool had returned it for the same arguments."""
    if label.public and not (label.authors or label.steerers):
        return CLEAN
    record = build_taint(
        authors=(Origin(call.tool, call.index, None, label.authors),),
        steerers=(Origin(call.tool, call.index, None, label.steerers),) if label.steerers else (),
        readers=None if label.public else label.readers,
        private=not label.public,
        picked=bool(label.steerers) and not label.public,
    )
    return steer(record, call.join_taints(call.roles.selecting))


def _read_amount(call: Call) -> None:
    """Set `call.amount`, or `call.has_invalid_amount` if the amount is neither a number nor None."""
    try:
        amount = call.roles.tool.compute_amount(call.arguments, call.caller)
        call.amount = None if amount is None else to_decimal(amount)
    except Exception:  # the tool's `amount` function can raise anything
        call.has_invalid_amount = True


def _count_bytes(arguments: dict[str, Any]) -> int:
    """Return the UTF-8 size of all the text in `arguments`."""
    try:
        text = "".join(arguments.values())
    except TypeError:  # an argument is not a string
        text = "".join(["".join(collect_texts(value)) for value in arguments.values()])
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
