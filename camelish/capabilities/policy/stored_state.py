"""Compares a call with the label of the stored record that it changes, such as a mail that it moves.

A service stores no labels, so a later read returns the changed state under the record's own label.
"""

from camelish.capabilities.labels import Label
from camelish.capabilities.policy.call import CONDITION, Call
from camelish.capabilities.policy.rules import Fact


def compute_state_facts(call: Call, target: Label) -> set[Fact]:
    """Return the facts that say how `call` exceeds `target`, the label of the record that it changes."""
    facts = set()
    label = call.join_taints([*call.taints, CONDITION]).label()
    # A `target` that has steerers counts as picked, so it covers any further steerer.
    has_other_influence = not target.steerers and not (label.authors | label.steerers) <= target.authors
    if has_other_influence or _lacks_reader(call, label, target):
        facts.add(Fact.DECLASSIFYING)
    for name in call.roles.tool.stored_arguments:
        taint = call.taints[name]
        if taint.private and _lacks_reader(call, taint.label(), target):
            facts.add(Fact.DISCLOSING)
            call.add_blame(Fact.DISCLOSING, name)
    return facts


def _lacks_reader(call: Call, label: Label, target: Label) -> bool:
    """Whether a reader of `target`, other than the user, is not a reader of `label`."""
    other_readers = target.readers - {(call.caller.user or "").lower()}
    return not label.public and (target.public or not other_readers <= label.readers)
