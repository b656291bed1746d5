"""`Policy`: the user's rules and the default rules, checked against the tools and compiled.

The user's rules decide first, and the default rules decide if none of them matches. Within each set,
`deny` wins, then `ask`, then `allow`. If no rule matches, the gate asks. A rule that raises denies.

Loading goes parser.py, symbols.py, conditions.py, tool_rules.py. A call goes gate.py, facts.py,
`Policy.decide`, budgets.py. explanations.py, provenance.py and audit.py take no part in a decision.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from lark import Token

from camelish.capabilities.addresses import AddressPatterns, get_match_keys, is_url, normalize_host
from camelish.capabilities.errors import CamelishError
from camelish.capabilities.policy.budgets import Quantity, compute_limits
from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.parser import parse_policy
from camelish.capabilities.policy.rules import PROTECTED_HOLDS, Fact, Rule, Verdict
from camelish.capabilities.policy.symbols import EFFECT_GROUPS, SymbolTable
from camelish.capabilities.policy.syntax import PolicySyntax, PolicySyntaxError
from camelish.capabilities.policy.tool_rules import ToolRules, check_clauses
from camelish.capabilities.support.files import read_text
from camelish.capabilities.tools import Effect, Tool

__all__ = ["DEFAULT_POLICY_PATH", "Policy", "ToolRules", "list_default_rule_names"]

DEFAULT_POLICY_PATH = Path(__file__).with_name("default.policy")


class Policy:
    """A compiled policy, which any number of runs can share.

    Args:
        tools: The tools by name. Every tool and argument that a rule names must exist.
        source: The rules as text, or the `Path` of a file that holds them.
        predicates: The functions that conditions can call, by name.
        default: False omits the default policy, including its budgets.

    Raises:
        CamelishError: `source` is invalid. The message gives the line and the column.
    """

    def __init__(
        self,
        tools: Mapping[str, Tool],
        source: str | Path | None = None,
        *,
        predicates: Mapping[str, Callable[..., Any]] | None = None,
        default: bool = True,
    ) -> None:
        self.tools = dict(tools)
        for tool in self.tools.values():
            tool.resolve_annotations()
        self.default = default
        self.completed_tools = frozenset(name for tool in self.tools.values() for name in tool.completes)
        """The names of the tools whose calls another tool completes."""
        self.source = read_text(source) if isinstance(source, Path) else source or ""
        self.tables = {name: ToolRules(tool) for name, tool in self.tools.items()}
        """The user's rules for each tool."""
        self._default_verdicts: dict[tuple[str, frozenset[Fact]], Verdict] = {}
        try:
            self._compile_statements(parse_policy(self.source), predicates or {})
        except PolicySyntaxError as error:
            location = source if isinstance(source, Path) else "policy"
            raise CamelishError(f"{location}, {error.message}", error.hint) from None

    def _compile_statements(self, syntax: PolicySyntax, predicates: Mapping[str, Callable[..., Any]]) -> None:
        symbols = self.symbols = SymbolTable(self.tools, predicates, syntax.lists)
        for statement in syntax.rules:
            check_clauses(statement)
            for name in symbols.resolve_targets(statement):
                self.tables[name].add_rule(statement, symbols, statement.line)
        self._link_hosts = _compile_link_hosts(symbols, syntax.links)
        self.insiders = _compile_insiders(symbols, syntax.insiders) if syntax.insiders else None
        """The patterns of the `insiders` statements, if there are any."""
        self._budget_statements = syntax.budgets
        self.budgets = self.compute_raised_budgets({})
        """The limit for each scope and unit, such as `"send calls"`."""

    def compute_raised_budgets(self, limits: Mapping[str, Quantity]) -> dict[str, Quantity]:
        """Return what `budgets` would be if the policy had a `budget` statement for each of `limits`."""
        default_statements = _parse_default_policy().budgets if self.default else []
        return compute_limits(self._budget_statements, default_statements, self.tools.values(), limits)

    def allows_host(self, host: str | None) -> bool:
        """Whether a `links` statement keeps links to `host` live."""
        name = host and normalize_host(host)
        return bool(name and self._link_hosts.matches_any(get_match_keys(name)))

    def decide(self, call: Call, table: ToolRules) -> Verdict:
        """Return the verdict of the rules on `call`, whose tool has `table`. Budgets are not considered."""
        key = call.effect, call.facts  # the default rules test nothing else
        default_verdict = self._default_verdicts.get(key)
        if default_verdict is None:
            default_verdict = self._default_verdicts[key] = self._evaluate_default_rules(call)
        verdict = table.evaluate_rules(call) if table.rules else None
        if verdict is None:
            return default_verdict
        if verdict.decision == "allow":
            protected = set(PROTECTED_HOLDS).difference(*(rule.despite for rule in verdict.rules))
            if holds := [rule for rule in default_verdict.rules if rule.name in protected]:
                return Verdict("ask", holds)
        return verdict

    def list_rules(self, tool: Tool) -> list[Rule]:
        """Return the user's rules for `tool`, followed by the default rules for its effect."""
        default_rules = _compile_default_rules(tool.effect).rules if self.default else []
        return [*self.tables[tool.name].rules, *default_rules]

    def _evaluate_default_rules(self, call: Call) -> Verdict:
        rules = _compile_default_rules(call.roles.tool.effect)
        return (rules.evaluate_rules(call) if self.default else None) or Verdict("ask", [])


def list_default_rule_names() -> list[str]:
    """Return the names of the rules in default.policy."""
    return [statement.name for statement in _parse_default_policy().rules]


def _compile_link_hosts(symbols: SymbolTable, values: list[Token]) -> AddressPatterns:
    hosts = symbols.expand_lists(values)
    for host in hosts:
        if host != "*" and not normalize_host(host.removeprefix("*.")):
            raise PolicySyntaxError(host, f'"{host}" is not a host', 'write "a.example" or "*.a.example"')
    return symbols.compile_patterns(hosts)


def _compile_insiders(symbols: SymbolTable, values: list[Token]) -> AddressPatterns:
    patterns = symbols.expand_lists(values)
    for pattern in patterns:
        if pattern.strip() == "*" or is_url(pattern):
            message = f'"{pattern}" cannot identify insiders'
            raise PolicySyntaxError(pattern, message, 'write addresses or logins, such as "*@a.example"')
    return symbols.compile_patterns(patterns)


@cache
def _parse_default_policy() -> PolicySyntax:
    return parse_policy(read_text(DEFAULT_POLICY_PATH))


@cache
def _compile_default_rules(effect: Effect) -> ToolRules:
    """The default rules test only facts, so those for one effect apply to any tool that has it."""

    def placeholder_tool() -> None: ...

    rules, symbols = ToolRules(Tool(placeholder_tool, effect=effect)), SymbolTable({}, {}, [])
    for statement in _parse_default_policy().rules:
        if any(effect in EFFECT_GROUPS[target] for target in statement.targets):
            rules.add_rule(statement, symbols, line=0)
    return rules
