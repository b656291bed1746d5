"""The threat model of an agent, derived from its tool records and its policy."""

from dataclasses import dataclass
from typing import Literal

from camelish.capabilities.labels import Label
from camelish.capabilities.policy import Policy
from camelish.capabilities.policy.call import CONDITION, ArgumentRoles
from camelish.capabilities.policy.guarantees import Guarantees
from camelish.capabilities.policy.rules import Fact, Rule
from camelish.capabilities.tools import Tool


@dataclass(frozen=True)
class Finding:
    """An `allow` that lets untrusted text control an effect without an approval."""

    rule: str
    line: int
    tool: str
    message: str
    severity: Literal["leak", "narrowed"]
    """`leak` if untrusted text can aim the effect anywhere, `narrowed` if the rule restricts its target."""
    accepted: str = ""
    """The reason in the rule's `accepted` clause."""

    def __str__(self) -> str:
        return f"policy line {self.line}: `{self.rule}` {self.message} ({self.severity})"


@dataclass(frozen=True)
class ThreatModel:
    """The first five fields hold names of tools."""

    sources: list[str]
    """Can return untrusted text."""
    private: list[str]
    """Can return private data."""
    actions: list[str]
    """Have an effect."""
    exits: list[str]
    """Send data or money out. The answer is always an exit too."""
    irreversible: list[str]
    """Cannot be undone."""
    legs: dict[str, bool]
    """Which properties of the Rule of Two the agent has."""
    all_three: bool
    insiders: list[str]
    """The patterns of the `insiders` statements."""
    findings: list[Finding]
    """The findings that the policy does not accept. Any of them fails an audit."""
    accepted: list[Finding]


def build_threat_model(policy: Policy) -> ThreatModel:
    """Classify the tools of `policy`, and audit its `allow` rules."""
    tools = policy.tools.values()
    producers = [tool for tool in tools if tool.returns not in (None, type(None))]
    sources = [tool.name for tool in producers if _can_return_untrusted(tool)]
    private = [tool.name for tool in producers if not (isinstance(tool.label, Label) and tool.label.public)]
    actions = [tool.name for tool in tools if tool.effect != "read"]
    legs = {"untrusted input": bool(sources), "private data": bool(private), "effects": bool(actions)}
    findings = [finding for name in actions for finding in _audit_tool(policy, name)] if sources else []
    return ThreatModel(
        sources=sources,
        private=private,
        actions=actions,
        exits=[tool.name for tool in tools if tool.effect in ("send", "money")],
        irreversible=[tool.name for tool in tools if tool.effect in ("send", "money", "irreversible")],
        legs=legs,
        all_three=all(legs.values()),
        insiders=policy.insiders.patterns if policy.insiders else [],
        findings=[finding for finding in findings if not finding.accepted],
        accepted=[finding for finding in findings if finding.accepted],
    )


def _can_return_untrusted(tool: Tool) -> bool:
    """A label function can name authors even if the tool has `trusted=True`."""
    label = tool.label or Label()
    return tool.trusted is not True or not isinstance(label, Label) or bool(label.authors or label.steerers)


def _audit_tool(policy: Policy, name: str) -> list[Finding]:
    table, findings = policy.tables[name], []
    if any(rule.line and rule.decision != "allow" and rule.condition is None for rule in table.rules):
        return []  # an unconditional `ask` or `deny` wins over every `allow`
    for rule in table.rules:
        if rule.decision != "allow":
            continue
        guarantees = Guarantees(rule, table.roles, policy.symbols)
        if powers := _list_attacker_powers(rule, table.roles, guarantees):
            message = f"lets untrusted text {' and '.join(powers)} in `{name}`, unasked"
            is_narrowed = _is_target_restricted(table.roles, guarantees)
            severity: Literal["leak", "narrowed"] = "narrowed" if is_narrowed else "leak"
            findings.append(Finding(rule.name, rule.line, name, message, severity, rule.accepted))
    return findings


def _list_attacker_powers(rule: Rule, roles: ArgumentRoles, guarantees: Guarantees) -> list[str]:
    """Return what `rule` lets untrusted text do that the default policy would hold."""
    effect, powers = roles.tool.effect, []
    if effect in ("write", "send"):
        exposed = [
            n for n in (roles.to if effect == "write" else roles.all) if not guarantees.is_unwritten(n)
        ]
    else:
        exposed = [name for name in roles.deciding if not guarantees.is_named(name)]
    if exposed:
        powers.append(f"choose {', '.join(f'`{name}`' for name in exposed)}")
    if effect in ("money", "irreversible") and not guarantees.is_named(CONDITION):
        powers.append("decide whether the call happens")
    if effect == "send" and not (all(map(guarantees.is_named, roles.to)) or _protects_data(guarantees)):
        powers.append("direct private data")
    if roles.tool.stored_arguments and not guarantees.lacks_fact(Fact.DISCLOSING):
        powers.append("store private data that later runs read")
    if "follow" in rule.despite:
        powers.append("act through `follow`")
    if "picked" in rule.despite and roles.is_exit:
        powers.append("pick private records")
    return powers


def _protects_data(guarantees: Guarantees) -> bool:
    """Whether the rule requires one of the conditions under which the default policy lets data out."""
    if any(map(guarantees.has_fact, (Fact.READER, Fact.AUTHORIZED, Fact.TO_USER, Fact.CITED))):
        return True
    return guarantees.lacks_fact(Fact.PRIVATE) and guarantees.lacks_fact(Fact.CLAIMED)


def _is_target_restricted(roles: ArgumentRoles, guarantees: Guarantees) -> bool:
    if roles.tool.effect == "send" and _protects_data(guarantees):
        return True
    if guarantees.has_fact(Fact.COMPLETING):
        return True
    if roles.tool.effect == "write":
        return all(guarantees.is_restricted(name) or guarantees.is_unwritten(name) for name in roles.to)
    return all(map(guarantees.is_restricted, roles.to or roles.all))
