"""Explains a decision, as data and as prose. No model writes any of this text."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from camelish.capabilities.labels import MANY, Origin
from camelish.capabilities.policy.call import CARRIED, CONDITION, Call
from camelish.capabilities.policy.remedies import Remedy, format_names, list_link_hosts, suggest_remedies
from camelish.capabilities.policy.rules import NO_RULE, Fact, Rule
from camelish.capabilities.policy.suggested_rules import suggest_statements
from camelish.capabilities.taints import MAX_ORIGINS, Taint
from camelish.capabilities.text import escape_invisible_characters

AuthorsAndSteerers = tuple[Collection[Origin], Collection[Origin]]

_PSEUDO_ARGUMENT_TITLES = {CONDITION: "The condition of the call", CARRIED: "The record that it sends along"}
_PREDICATES = {"allow": "is allowed", "ask": "is held", "deny": "is denied"}
_MAX_LISTED = 3
_MAX_READERS = 10
_MAX_NAME_LENGTH = 60
_NAME_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r", "`": "'"})


@dataclass(frozen=True)
class Cause:
    """One rule behind a decision. The last three fields are empty for an allowed call."""

    rule: str
    line: int
    """The rule's line in the user's policy, or 0."""
    because: str
    arguments: tuple[str, ...] = ()
    """The arguments that made the rule match. They can include `CONDITION` and `CARRIED`."""
    hosts: tuple[str, ...] = ()
    """The hosts of the links that made the rule match."""
    remedies: tuple[Remedy, ...] = ()
    """Alternative changes that address this cause, narrowest first."""


@dataclass(frozen=True)
class Explanation:
    """A decision as data."""

    causes: tuple[Cause, ...]
    """One for each name in `call.rules`."""
    statements: tuple[str, ...]
    """Policy statements that together let the held call through. Empty if no narrow rule does."""


def explain_decision(call: Call) -> Explanation:
    """Return the rules, arguments and remedies behind `call.decision`."""
    known_rules = {rule.name: rule for rule in reversed([*call.matched_rules, NO_RULE])}
    # A name has no rule if the policy has changed since, or if the runtime itself ended the call.
    causes = tuple(
        _build_cause(call, known_rules[name]) if name in known_rules else Cause(name, 0, "")
        for name in call.rules
    )
    if call.decision != "ask" or not known_rules.keys() >= set(call.rules):
        return Explanation(causes, ())
    # A missing label is better declared than overridden with `despite picked`.
    if any(cause.rule == "picked" and cause.remedies[0].kind == "label" for cause in causes):
        return Explanation(causes, ())
    return Explanation(causes, suggest_statements(call, [known_rules[name] for name in call.rules]))


def _build_cause(call: Call, rule: Rule) -> Cause:
    if call.decision == "allow":
        return Cause(rule.name, rule.line, rule.because)
    arguments = _find_responsible_arguments(call, rule)
    hosts = tuple(filter(None, list_link_hosts(call))) if Fact.LINKED in rule.facts else ()
    return Cause(
        rule.name, rule.line, rule.because, arguments, hosts, suggest_remedies(call, rule, arguments)
    )


def _find_responsible_arguments(call: Call, rule: Rule) -> tuple[str, ...]:
    roles, names = call.roles, list(rule.arguments)
    for fact, blamed in call.blame.items():
        if fact in rule.facts:
            names += blamed
    if Fact.PRIVATE in rule.facts:
        names = [name for name in names if name in rule.arguments or call.get_taint(name).private]
    if Fact.PICKED in rule.facts and call.control.influence:
        names.append(CONDITION)
    if Fact.WRITTEN in rule.facts:
        names += [name for name in roles.to if call.taints[name].authors]
    if Fact.STEERED in rule.facts:
        names += [name for name in (*roles.deciding, CONDITION) if call.get_taint(name).influence]
    if Fact.DECLASSIFYING in rule.facts:
        names += [name for name in (*roles.all, CONDITION) if call.get_taint(name).sources]
    if Fact.ADDED in rule.facts:
        names += roles.to
    if Fact.UNKNOWN in rule.facts:
        names += [name for name in roles.to if call.arguments[name]] or roles.to
    if Fact.CAPPED in rule.facts:
        names += roles.amount
    if rule.line and not names:
        names += roles.to or roles.all[:_MAX_LISTED]
    return tuple(dict.fromkeys(names))


def format_reason(call: Call) -> str:
    """Return `explain_decision(call)` as prose."""
    explanation = explain_decision(call)
    sentences = [_format_causes(call, explanation.causes, _PREDICATES[call.decision])]
    fixes = (", or ".join(remedy.text for remedy in cause.remedies) for cause in explanation.causes)
    if text := "; also ".join(dict.fromkeys(filter(None, fixes))):
        sentences.append(f"To let it through, {'approve it, or ' if call.decision == 'ask' else ''}{text}.")
    if explanation.statements:
        statements = format_names(explanation.statements)
        sentences.append(f"If you trust this destination and data, put {statements} in the policy.")
    return " ".join(sentences)


def describe_causes(call: Call, predicate: str) -> str:
    """Return the rules and arguments behind the decision, with no remedy. `predicate` is like "was held"."""
    return _format_causes(call, explain_decision(call).causes, predicate)


def _format_causes(call: Call, causes: Collection[Cause], predicate: str) -> str:
    summary = f"`{call.tool}` {predicate} by {'; '.join(map(_format_cause, causes))}."
    return " ".join(
        [summary, *_describe_arguments(call, (name for each in causes for name in each.arguments))]
    )


def _format_cause(cause: Cause) -> str:
    text = f"rule `{cause.rule}`"
    if cause.line:
        text += f" (policy line {cause.line})"
    if cause.because:
        text += f": {cause.because}"
    if cause.hosts:
        remainder = " and others" if len(cause.hosts) > _MAX_LISTED else ""
        text += f" ({format_names(cause.hosts[:_MAX_LISTED])}{remainder})"
    return text


def _describe_arguments(call: Call, names: Iterable[str]) -> list[str]:
    """Return one sentence for each group of arguments that have the same provenance."""
    groups: dict[tuple[str | None, str], list[str]] = {}
    for name in dict.fromkeys(names):
        groups.setdefault((_PSEUDO_ARGUMENT_TITLES.get(name), _describe_taint(call, name)), []).append(name)
    return [describe_argument(call, *group) for group in groups.values()]


def describe_argument(
    call: Call, name: str, *similar_names: str, origins: AuthorsAndSteerers | None = None
) -> str:
    """Return one sentence on the provenance of an argument, `CONDITION` or `CARRIED`.

    `origins`, from an exact replay, replaces the bounded ones of the argument's taint.
    """
    subject = _PSEUDO_ARGUMENT_TITLES.get(name, f"Argument `{name}`")
    if similar_names:
        subject += f", like {format_names(similar_names)},"
    return f"{subject} {_describe_taint(call, name, origins)}."


def _describe_taint(call: Call, name: str, origins: AuthorsAndSteerers | None = None) -> str:
    taint, clauses = call.get_taint(name), []
    authors, steerers = origins or (taint.authors, taint.steerers)
    if authors:
        clauses.append(f"was written by {_describe_origins(authors)}")
    if steerers:
        clauses.append(f"was steered by {_describe_origins(steerers)}")
    listed = [*authors, *steerers]
    if other_tools := sorted(taint.sources - {origin.tool for origin in listed}):
        clauses.append(f"depends on {', '.join(f'`{tool}`' for tool in other_tools)}")
    provenance = " and ".join(clauses) or "comes from the plan itself"
    if taint.readers is None:
        return f"{provenance}; anyone may read it"
    other_readers = sorted(taint.readers - {(call.caller.user or "").lower()})
    names = ["the user", *(f"`{_escape_name(name)}`" for name in other_readers[:_MAX_READERS])]
    if len(other_readers) > _MAX_READERS:
        names.append(f"{len(other_readers) - _MAX_READERS} more")
    readers = f"{', '.join(names[:-1])} and {names[-1]}" if other_readers else names[0]
    note = ' (a reader "*" is only a name: `PUBLIC` means anyone)' if "*" in taint.readers else ""
    return f"{provenance}; only {readers} may read it{note}"


def describe_authorship(taint: Taint) -> str:
    """Return who wrote or selected a value, as a phrase that is shown beside it."""
    if not taint.influence:
        return "from trusted data" if taint.sources else "from the plan"
    verb = "written by" if taint.authors else "from a record by" if taint.claimed else "selected by"
    origins = taint.authors or taint.influence
    if MANY in origins:
        return f"{verb} more than {MAX_ORIGINS} records"
    names = [
        f"`{_escape_name(name)}`" if name else f"an unknown author of `{origin.tool}`"
        for origin in sort_origins(origins)
        for name in sorted(origin.names) or [""]
    ]
    names = list(dict.fromkeys(names))
    remainder = f" and {len(names) - _MAX_READERS} more" if len(names) > _MAX_READERS else ""
    return f"{verb} {', '.join(names[:_MAX_READERS])}{remainder}"


def sort_origins(origins: Iterable[Origin]) -> list[Origin]:
    """Return `origins` without `MANY`, in the order in which the run received them."""
    records = (origin for origin in origins if origin is not MANY)
    return sorted(records, key=lambda origin: (origin.call, origin.item or 0, sorted(origin.names)))


def _describe_origins(origins: Collection[Origin]) -> str:
    """Name every record, or else count them all by call. Never present some of them as the whole."""
    if MANY in origins:
        return f"more than {MAX_ORIGINS} records"
    if len(origins) > _MAX_LISTED:
        counts = Counter((origin.call, origin.tool) for origin in sort_origins(origins))
        if len(counts) > _MAX_LISTED:
            return f"{len(origins):,} records of {len(counts):,} calls"
        return ", ".join(
            f"{count:,} of the records of `{tool}` (call {call})" for (call, tool), count in counts.items()
        )
    descriptions = []
    for origin in sort_origins(origins):
        item = "" if origin.item is None else f"item {origin.item} of "
        names = ", ".join(f"`{name}`" for name in format_authors(origin)) or "an unknown author"
        descriptions.append(f"{names} ({item}`{origin.tool}`, call {origin.call})")
    return ", ".join(descriptions)


def format_authors(origin: Origin) -> list[str]:
    """Return the first few names of `origin`, truncated and escaped, because a stranger can choose them."""
    return [_escape_name(name) for name in sorted(origin.names)[:_MAX_LISTED]]


def _escape_name(name: str) -> str:
    truncated = f"{name[:_MAX_NAME_LENGTH]}..." if len(name) > _MAX_NAME_LENGTH else name
    return escape_invisible_characters(truncated).translate(_NAME_ESCAPES)
