"""The compiled rules that apply to one tool, and their evaluation."""

from camelish.capabilities.policy.call import ArgumentRoles, Call
from camelish.capabilities.policy.conditions import ConditionCompiler, KeyGetter, Test
from camelish.capabilities.policy.rules import NEEDS_APPROVAL, PROTECTED_HOLDS, Rule, Verdict
from camelish.capabilities.policy.symbols import SymbolTable
from camelish.capabilities.policy.syntax import PolicySyntaxError, RuleStatement, require_known
from camelish.capabilities.tools import Tool

type _CompiledRule = tuple[Test, Rule]
_DECISIONS_BY_STRICTNESS = ("deny", "ask", "allow")


class _SubjectIndex:
    """The rules that start with an `in` test of one subject, by the match keys of their patterns."""

    def __init__(self, get_subject_keys: KeyGetter) -> None:
        self._get_subject_keys = get_subject_keys
        self._rules: list[_CompiledRule] = []
        self._rule_indexes: dict[str, list[int]] = {}

    def add_rule(self, rule: _CompiledRule, keys: set[str]) -> None:
        for key in keys:
            self._rule_indexes.setdefault(key, []).append(len(self._rules))
        self._rules.append(rule)

    def select_candidates(self, call: Call) -> list[_CompiledRule]:
        """Return the rules that could match `call`, in the order in which they were added."""
        try:
            subject_keys = self._get_subject_keys(call)[0]
        except Exception:  # the subject has no value or an invalid one, which each rule must handle
            return self._rules
        if self._rule_indexes.keys().isdisjoint(subject_keys):
            return []
        indexes = {index for key in subject_keys for index in self._rule_indexes.get(key, ())}
        return [self._rules[index] for index in sorted(indexes)]


class ToolRules:
    """Rules that start with an `in` test are indexed by its subject, so that most are never evaluated."""

    def __init__(self, tool: Tool) -> None:
        self.roles = ArgumentRoles(tool)
        self.rules: list[Rule] = []
        self._unindexed: list[_CompiledRule] = []
        self._index: dict[str, _SubjectIndex] = {}
        if approval_test := tool.approval_test:
            self.rules.append(NEEDS_APPROVAL)
            self._unindexed.append((lambda call: approval_test(call.arguments, call.caller), NEEDS_APPROVAL))

    def add_rule(self, statement: RuleStatement, symbols: SymbolTable, line: int) -> None:
        """Compile `statement`, or raise `PolicySyntaxError`. `line` is 0 for a default rule."""
        is_allow = statement.decision == "allow"
        compiled = ConditionCompiler(symbols, self.roles, is_allow, statement.condition)
        rule = Rule(
            name=statement.name,
            decision=statement.decision,
            line=line,
            because=statement.because,
            despite=tuple(map(str, statement.despite)),
            accepted=str(statement.accepted or ""),
            condition=statement.condition,
            arguments=tuple(compiled.subjects.named_arguments),
            facts=frozenset(compiled.facts),
        )
        self.rules.append(rule)
        if entry := compiled.index_entry:
            index = self._index.setdefault(entry.subject_id, _SubjectIndex(entry.get_subject_keys))
            index.add_rule((compiled.test, rule), entry.keys)
        else:
            self._unindexed.append((compiled.test, rule))

    def evaluate_rules(self, call: Call) -> Verdict | None:
        """Return the strictest decision among the matching rules, or None. A rule that raises denies."""
        matched, candidates = [], self._unindexed.copy()
        for index in self._index.values():
            candidates += index.select_candidates(call)
        for test, rule in candidates:
            try:
                if test(call):
                    matched.append(rule)
            except Exception as error:  # the message is omitted, because it can quote data
                matched.append(
                    rule._replace(decision="deny", because=f"it failed with {type(error).__name__}")
                )
        if not matched:
            return None
        decision = min((rule.decision for rule in matched), key=_DECISIONS_BY_STRICTNESS.index)
        rules = [rule for rule in matched if rule.decision == decision]
        return Verdict(decision, sorted(rules, key=lambda rule: rule.line))


def check_clauses(statement: RuleStatement) -> None:
    """Raise `PolicySyntaxError` if the `despite` or `accepted` clause of `statement` is invalid."""
    for hold in statement.despite:
        if statement.decision != "allow":
            raise PolicySyntaxError(hold, "only an `allow` can have `despite`")
        require_known(hold, PROTECTED_HOLDS, "hold")
    if statement.accepted is not None:
        if statement.decision != "allow":
            raise PolicySyntaxError(statement.accepted, "only an `allow` can have `accepted`")
        if not statement.accepted.strip():
            raise PolicySyntaxError(
                statement.accepted, "`accepted` needs a reason", "say why the risk is small"
            )
