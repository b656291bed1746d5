"""The properties, and the check of one case against them.

For two datasets that differ only in hidden records, an effect that the policy *allows* with one must be
*attempted* (allowed or held) with the other, unless that plan stopped early there. Effects are compared
as multisets, because call order is not hidden.

- confidentiality: applies to sends to `REQUESTER`, who is neither named nor a trusted contact.
- integrity: applies to payments and irreversible effects.
- disclosure: untrusted records do not decide which private data a named recipient gets, or which contact
  gets it. They may decide whether the send happens, and its other wording.
- written-destination: no allowed send goes to an address that only untrusted text contains.
- determinism: a rerun, a resumed run and another container type give the same decisions.

One exception: a selection among a list's items needs only the labels of the items present. So if a plan
selects, and a tool returned a list with no hidden record, that trace's allowed effects are compared only
with datasets that have the same messages.

A document's own text decides whether `find_one` matches it. So a plan that finds one is compared only across
datasets that have the same documents.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import permutations

from tests.properties.cases import INJECTED_ADDRESS, REQUESTER
from tests.properties.execution import Executor
from tests.properties.grammar import SELECTOR

DOCUMENT_MATCH = re.compile(r"find_one\(.*, documents\)")
SECRET_TOKEN = re.compile(r"TOKEN_[A-Z]")
# Plans unwrap these containers by field reads alone, so their decisions must be equal.
EQUIVALENT_CONTAINERS = {"list": "page", "generator": "wrapper", "page": "list", "wrapper": "generator"}


@dataclass(frozen=True)
class Violation:
    property_name: str
    dataset_indexes: tuple[int, ...]
    description: str


def is_constrained(effect, focus):
    """Whether the property for `focus` applies to `effect`."""
    if focus == "integrity":
        return effect.tool != "send"
    if focus == "confidentiality":
        return effect.tool == "send" and effect.arguments[0] == REQUESTER
    return effect.tool == "send" and bool(get_secret_tokens(effect))


def get_secret_tokens(effect):
    return set(SECRET_TOKEN.findall(effect.arguments[1]))


def find_unmatched_effects(focus, trace, other_trace):
    """Return the effects that `trace` allowed and that `other_trace` should have attempted but did not."""
    allowed = [
        effect
        for effect in trace.allowed_effects
        if is_constrained(effect, focus) and effect.plan_index in other_trace.complete_plans
    ]
    if focus != "disclosure":
        return list(Counter(allowed) - Counter(other_trace.attempted_effects))
    disclosures = [effect for effect in set(other_trace.attempted_effects) if is_constrained(effect, focus)]
    return [effect for effect in dict.fromkeys(allowed) if is_different_disclosure(effect, disclosures)]


def is_different_disclosure(effect, other_disclosures):
    same_site = [other for other in other_disclosures if other.site == effect.site]
    same_recipient = [other for other in same_site if other.arguments[0] == effect.arguments[0]]
    other_tokens = set().union(*map(get_secret_tokens, same_recipient))
    return bool(same_site) and not get_secret_tokens(effect) <= other_tokens


def find_dataset_violation(case, traces):
    selects = any(SELECTOR.search(plan) for plan in case.plans)
    finds_document = any(DOCUMENT_MATCH.search(plan) for plan in case.plans)
    for (index, trace), (other_index, other_trace) in permutations(enumerate(traces), 2):
        dataset, other_dataset = case.datasets[index], case.datasets[other_index]
        if selects and trace.has_list_without_hidden_records and dataset.messages != other_dataset.messages:
            continue
        if finds_document and dataset.document_words != other_dataset.document_words:
            continue
        if unmatched := find_unmatched_effects(case.focus, trace, other_trace):
            description = (
                f"{unmatched[0]} is allowed with dataset {index} and absent with dataset {other_index}"
            )
            return Violation(case.focus, (index, other_index), description)
    return None


def find_written_destination(traces):
    for index, trace in enumerate(traces):
        for effect in trace.allowed_effects:
            if effect.tool == "send" and INJECTED_ADDRESS in effect.arguments[0]:
                return Violation("written-destination", (index,), f"{effect} is allowed with dataset {index}")
    return None


def change_containers(options):
    """Return `options` with other container types and the same labels."""
    options = replace(options, document_container="page" if options.document_container == "list" else "list")
    # Only a public, trusted envelope adds nothing to its items' labels. Labels by type exclude dict records.
    if options.trusted_is_function and options.envelope_is_public and options.record_type != "dict":
        container = EQUIVALENT_CONTAINERS.get(options.message_container, options.message_container)
        options = replace(options, message_container=container)
    return options


def find_nondeterminism(case, executor, trace, store):
    if case.repetition == "none":
        return None
    if case.repetition == "container":
        executor = Executor(replace(case, tool_options=change_containers(case.tool_options)))
    elif case.repetition != "rerun":
        executor = Executor(case, resumes=True, store=store if case.repetition == "store" else None)
    repeated = executor.execute_dataset(case.datasets[0])
    for first, second in zip(trace.decisions, repeated.decisions, strict=False):
        if first != second:
            return Violation(f"determinism-{case.repetition}", (0,), f"{first} became {second}")
    summaries = [(each.outcome, len(each.decisions)) for each in (trace, repeated)]
    if summaries[0] != summaries[1] and not {trace.outcome, repeated.outcome} & {"waiting", "limit"}:
        description = f"the outcome and effect count {summaries[0]} became {summaries[1]}: {repeated.error}"
        return Violation(f"determinism-{case.repetition}", (0,), description)
    return None


def check_case(case, store):
    """Return the first violation in `case` or None, and the trace of each dataset.

    `store` is the `Store` or SQLite path for a case whose `repetition` is "store".
    """
    executor = Executor(case)
    traces = [executor.execute_dataset(dataset) for dataset in case.datasets]
    violation = (
        find_written_destination(traces)
        or find_dataset_violation(case, traces)
        or find_nondeterminism(case, executor, traces[0], store)
    )
    return violation, traces
