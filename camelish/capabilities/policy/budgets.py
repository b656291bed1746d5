"""Budgets: the limits that a policy sets for each run, and one run's usage of them."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

from camelish.capabilities.policy.call import Call
from camelish.capabilities.policy.rules import Rule
from camelish.capabilities.policy.syntax import BudgetStatement, PolicySyntaxError, require_known
from camelish.capabilities.tools import Tool
from camelish.capabilities.values import to_decimal

type Quantity = int | Decimal

_UNITS = {
    "effects": ["calls"],
    "write": ["calls"],
    "send": ["calls", "destinations", "bytes"],
    "money": ["calls", "total", "caps"],
    "irreversible": ["calls"],
    "model": ["tokens", "dollars"],
}
# A call costs no tokens, but every effect is held once they are over their limit.
_FIXED_COSTS = {scope: (("effects calls", 1), (f"{scope} calls", 1), ("model tokens", 0)) for scope in _UNITS}
_KEYS_BY_RULE_NAME = {
    f"budget {scope} {unit}": f"{scope} {unit}" for scope, units in _UNITS.items() for unit in units
}
_NO_USAGE: dict[str, Quantity] = {f"{scope} {unit}": 0 for scope, units in _UNITS.items() for unit in units}
_UNLIMITED = Decimal("Infinity")
_CAP_IF_UNSET = 1000
# Raising a budget of calls raises these defaults in proportion. Nothing raises `money total`.
_DEPENDENT_BUDGETS = {
    "effects calls": ["write calls"],
    "write calls": ["effects calls"],
    "send calls": ["effects calls", "send destinations", "send bytes"],
    "money calls": ["effects calls"],
    "irreversible calls": ["effects calls"],
}


def compute_limits(
    statements: list[BudgetStatement],
    default_statements: list[BudgetStatement],
    tools: Iterable[Tool],
    overrides: Mapping[str, Quantity],
) -> dict[str, Quantity]:
    """Return the limit for each scope and unit, such as `"send calls"`.

    The user's `statements` win over the defaults, and `overrides` replace those statements.
    """
    caps = [_CAP_IF_UNSET if tool.cap is None else tool.cap for tool in tools if tool.effect == "money"]
    highest_cap = to_decimal(max(caps, default=_CAP_IF_UNSET))
    explicit, defaults = _read_limits(statements, highest_cap), _read_limits(default_statements, highest_cap)
    explicit |= overrides
    limits = dict(defaults)
    for key in explicit.keys() & defaults.keys():
        for dependent in _DEPENDENT_BUDGETS.get(key, ()):
            limits[dependent] = max(
                limits[dependent], int(defaults[dependent] * explicit[key] / defaults[key])
            )
    return limits | explicit


def list_spent_budgets(rule_names: Iterable[str]) -> list[str]:
    """Return the budgets, such as `"send calls"`, whose rules are among `rule_names`."""
    return [_KEYS_BY_RULE_NAME[name] for name in rule_names if name in _KEYS_BY_RULE_NAME]


def _read_limits(statements: list[BudgetStatement], highest_cap: Decimal) -> dict[str, Quantity]:
    limits: dict[str, Quantity] = {}
    for statement in statements:
        scope = require_known(statement.scope, _UNITS, "budget")
        unit = require_known(statement.unit, _UNITS[scope], f"unit for `{scope}`:")
        key, limit = f"{scope} {unit}", to_decimal(statement.limit)
        if unit == "caps":
            key, limit = "money total", limit * highest_cap
        if key in limits:
            raise PolicySyntaxError(statement.limit, f"the budget of {key} is set twice")
        if limit < 0:
            raise PolicySyntaxError(statement.limit, f"the budget of {key} is negative")
        limits[key] = int(limit) if limit == int(limit) else limit
    return limits


class Budgets:
    """One run's usage. A budget that is not in `limits` is unlimited."""

    def __init__(self, limits: dict[str, Quantity]) -> None:
        self.limits = limits
        self.usage = _NO_USAGE.copy()
        self._principals: set[str] = set()

    def compute_costs(self, call: Call) -> tuple[tuple[str, Quantity], ...]:
        """Return what the effect `call` adds to each budget that applies to it."""
        costs: tuple[tuple[str, Quantity], ...] = _FIXED_COSTS[call.effect]
        if call.effect == "send":
            new_principal_count = len(call.principals - self._principals)
            costs += ("send bytes", call.size), ("send destinations", new_principal_count)
        if call.amount:
            costs += (("money total", abs(call.amount)),)
        return costs

    def find_exceeded(self, call: Call) -> list[Rule]:
        """Return an `ask` rule for each budget that `call.costs` would exceed."""
        limits, usage, exceeded = self.limits, self.usage, []
        for key, cost in call.costs:
            if usage[key] + cost > limits.get(key, _UNLIMITED):
                exceeded.append(self._build_rule(key, usage[key] + cost))
        return exceeded

    def record_call(self, call: Call) -> None:
        """Count a call that is made, whether a rule allowed it or a person approved it."""
        usage = self.usage
        for key, cost in call.costs:
            usage[key] += cost
        self._principals |= call.principals

    def _build_rule(self, key: str, required: Quantity) -> Rule:
        scope, unit = key.split()
        raised_limit = Decimal(max(required, 2 * self.limits[key]))
        return Rule(
            f"budget {key}",
            "ask",
            because=f"the run's limit is {self.limits[key]}",
            raised_budget=f"budget {scope} {raised_limit:f} {unit}",
        )
