"""Parses the text of a policy into its syntax tree."""

from functools import cache
from importlib.util import cache_from_source
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from camelish.capabilities.errors import CamelishError, did_you_mean
from camelish.capabilities.policy.syntax import (
    And,
    BudgetStatement,
    Comparison,
    Condition,
    ListStatement,
    MembershipTest,
    Not,
    Or,
    PolicySyntax,
    PolicySyntaxError,
    PredicateCall,
    RuleStatement,
    StateTest,
    Subject,
)

MAX_POLICY_LENGTH = 5_000_000
MAX_CONDITION_DEPTH = 100

type _Node = Any  # a lark tree, whose children grammar.lark defines
_TERMINAL_DESCRIPTIONS = {
    "_NEWLINE": "the end of the line",
    "STRING": "quoted text",
    "TARGET": "a tool or an effect",
}


def parse_policy(text: str) -> PolicySyntax:
    """Parse `text`, or raise `PolicySyntaxError`. Names are not resolved here."""
    if len(text) > MAX_POLICY_LENGTH:
        raise CamelishError(f"the policy is longer than {MAX_POLICY_LENGTH:,} characters")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n") + "\n"
    try:
        nodes: list[_Node] = _get_parser().parse(text).children
    except UnexpectedInput as error:
        raise _convert_parse_error(error, text) from None
    policy = PolicySyntax([], [], [], [], [])
    for node in nodes:
        match node.data:
            case "rule":
                policy.rules.append(_build_rule(node, text))
            case "list":
                policy.lists.append(ListStatement(node.children[0], _build_values(node.children[1])))
            case "budget":
                policy.budgets.append(BudgetStatement(*node.children))
            case "links":
                policy.links += _build_values(node.children[0])
            case "insiders":
                policy.insiders += _build_values(node.children[0])
    return policy


@cache
def _get_parser() -> Lark:
    # Building the tables takes a tenth of a command's time. The cache is a pickle, so it is kept beside this
    # module's bytecode, where only someone who could change the code can write.
    cache_path = f"{cache_from_source(__file__)}.lark"
    return Lark.open(
        "grammar.lark", rel_to=__file__, parser="lalr", propagate_positions=True, cache=cache_path
    )


def _convert_parse_error(error: UnexpectedInput, text: str) -> PolicySyntaxError:
    words = text[error.pos_in_stream :].partition("\n")[0].split()
    word = words[0] if words else ""
    terminals = getattr(error, "accepts", None) or getattr(error, "allowed", None) or ()
    patterns = {name: _get_parser().get_terminal(name).pattern for name in terminals if name != "$END"}
    keywords = sorted(pattern.value for pattern in patterns.values() if pattern.type == "str")
    descriptions = sorted(
        _TERMINAL_DESCRIPTIONS.get(name, f"a {name.lower()}")
        for name, pattern in patterns.items()
        if pattern.type != "str"
    )
    if word.startswith(tuple("“”‘’„«")):
        hint = "quoted text needs straight quotes"
    elif word.startswith("```"):
        hint = "remove the Markdown fence"
    elif len(text.split()) == 1 and set(text) & set("./\\"):
        hint = "if this names a file, pass it as a `Path`: a string is read as the rules themselves"
    else:
        expected = ", ".join([*(f"`{keyword}`" for keyword in keywords), *descriptions])
        hint = did_you_mean(word.lower(), keywords) or f"expected {expected}"
    position = Token("", "", line=error.line, column=error.column)
    return PolicySyntaxError(
        position, f"unexpected `{word[:40]}`" if word else "the line ends too soon", hint
    )


def _build_rule(node: _Node, text: str) -> RuleStatement:
    label, decision, targets, condition, despite, because, accepted = node.children
    # Accepting a rule's findings must not change the name that stored runs and expectations know it by.
    end = text.rindex("accepted", 0, accepted.start_pos) if accepted else node.meta.end_pos
    return RuleStatement(
        name=label[1:-1] if label else " ".join(text[node.meta.start_pos : end].split()),
        line=node.meta.line,
        decision=str(decision.children[0]),
        targets=tuple(targets.children),
        condition=_build_condition(condition, depth=1) if condition else None,
        despite=tuple(despite.children) if despite else (),
        because=because[1:-1] if because else "",
        accepted=_strip_quotes(accepted) if accepted else None,
    )


def _build_condition(node: Tree[Any], depth: int) -> Condition:
    if depth > MAX_CONDITION_DEPTH:
        position = Token("", "", line=node.meta.line, column=node.meta.column)
        message = f"the condition is nested more than {MAX_CONDITION_DEPTH} levels deep"
        raise PolicySyntaxError(position, message, "use a list, or several rules")
    children: list[_Node] = node.children
    match node.data:
        case "conjunction":
            return And(tuple(_build_condition(child, depth + 1) for child in children))
        case "disjunction":
            return Or(tuple(_build_condition(child, depth + 1) for child in children))
        case "negated":
            return Not(_build_condition(children[0], depth + 1))
        case "predicate":
            return PredicateCall(children[0], tuple(map(_build_subject, children[1:])))
    subject, operator, operand = children
    test = _build_test(node.data, _build_subject(subject), operator, operand)
    return Not(test) if operator in ("not", "!=") else test


def _build_test(kind: str, subject: Subject, operator: Token | None, operand: _Node) -> Condition:
    """Return the positive form of a test."""
    match kind:
        case "membership":
            return MembershipTest(subject, _build_values(operand))
        case "state":
            return StateTest(subject, operand)
        case "comparison":
            return Comparison(subject, "==" if operator == "!=" else str(operator), _strip_quotes(operand))
    return Comparison(subject, str(kind), _strip_quotes(operand))


def _build_subject(node: _Node) -> Subject:
    aspect, root, *path = node.children
    return Subject(aspect, root, tuple(path))


def _build_values(node: _Node) -> tuple[Token, ...]:
    return tuple(map(_strip_quotes, node.children))


def _strip_quotes(token: Token) -> Token:
    return token.update(value=token[1:-1]) if token.type == "STRING" else token
