"""Computes the facts about a call. The default policy decides from these alone.

To add a fact, name it in `rules.Fact`, compute it here, and add it to the executable specification in
tests/capabilities/policy/specification.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from camelish.capabilities.addresses import AddressPatterns, get_match_keys, is_url, parse_identity
from camelish.capabilities.policy.call import CARRIED, CONDITION, Call
from camelish.capabilities.policy.destinations import AUDIENCE, Destinations, can_all_read
from camelish.capabilities.policy.rules import Fact
from camelish.capabilities.taints import CLEAN, Taint, steer
from camelish.capabilities.values import collect_leaves, collect_texts, to_decimal

_READABLE = (Fact.READER, Fact.AUTHORIZED)
_intern_facts: Callable[[tuple[Fact, ...]], frozenset[Fact]] = lru_cache(maxsize=1024)(frozenset)
"""Equal facts share one set, so a call retains no copy and a cached verdict is found by identity."""


@dataclass(frozen=True, slots=True)
class RunContext:
    """What the facts depend on, apart from the call."""

    user: str | None
    """The user's canonical identity."""
    insiders: AddressPatterns | None
    find_untrusted_links: Callable[[Any, Taint], list[str]]


def compute_call_facts(
    call: Call, audience: Any, is_listed: bool, followed: bool, context: RunContext
) -> frozenset[Fact]:
    """Return the facts that hold for `call`, and set its `destinations`, `blame` and `untrusted_links`.

    `is_listed` is as in `Audience`. The gate adds the facts that depend on earlier calls.
    """
    roles, destinations = call.roles, Destinations(call, audience, context.user)
    call.destinations = tuple(destinations.identities)
    # A clean value is public and trusted, so only the other values can affect a fact.
    taints = {name: taint for name, taint in call.taints.items() if taint is not CLEAN}
    if call.carried is not CLEAN:
        taints[CARRIED] = call.carried
    if call.control is not CLEAN:
        taints[CONDITION] = call.control

    facts = [*roles.constant_facts]
    if followed:
        facts.append(Fact.FOLLOWED)
    if call.flags:
        facts.append(Fact.FLAGGED)
    if call.amount is not None and _is_within_cap(call.amount, roles.tool.cap):
        facts.append(Fact.CAPPED)
    _add_destination_facts(facts, call, taints, destinations, is_listed, context)
    if taints:
        _add_label_facts(facts, call, taints, destinations, context)
    else:
        facts += _READABLE
    if context.insiders and call.effect == "send" and Fact.WRITTEN not in facts:
        _add_insider_facts(facts, call, taints, destinations, context)
    return _intern_facts(tuple(facts))


def _add_label_facts(
    facts: list[Fact], call: Call, taints: dict[str, Taint], destinations: Destinations, context: RunContext
) -> None:
    """Add the facts that say what steered the call, and whether its recipients may read it."""
    roles, recipients, unreadable = call.roles, destinations.recipients, []
    is_steered, is_readable, previous_readers = False, True, None
    for name, taint in taints.items():
        if not is_steered and (name in roles.deciding or name == CONDITION):
            is_steered = bool(taint.influence)
        if taint.readers is not previous_readers:  # the values of one record share their readers
            is_readable, previous_readers = can_all_read(recipients, taint.readers), taint.readers
        if not is_readable:
            unreadable.append(name)
        if name in roles.payload or name in destinations.data_arguments:
            _add_payload_facts(facts, call, name, taint, recipients, is_readable, context)
    if is_steered:
        facts.append(Fact.STEERED)
    if unreadable:
        if roles.tool.audience and Fact.PRIVATE not in facts and _could_reach_strangers(call, recipients):
            facts.append(Fact.CLAIMED)
        call.blame = {Fact.READER: unreadable, Fact.AUTHORIZED: unreadable, **call.blame}
    else:
        facts += _READABLE


def _is_insider(identity: str, context: RunContext) -> bool:
    if context.insiders is None or is_url(identity) or parse_identity(identity) is None:
        return False
    return context.insiders.matches_any(get_match_keys(identity))


def _could_reach_strangers(call: Call, recipients: list[str] | None) -> bool:
    """Whether the audience look-up returned anyone whom the plan's own arguments to it do not spell out."""
    arguments = [call.arguments[name] for name in call.roles.to if not call.taints[name].influence]
    return recipients is None or not {text.lower() for text in collect_texts(arguments)}.issuperset(
        recipients
    )


def _is_within_cap(amount: Decimal, cap: float | None) -> bool:
    return amount >= 0 and (cap is None or amount <= to_decimal(cap))


def _add_destination_facts(
    facts: list[Fact],
    call: Call,
    taints: dict[str, Taint],
    destinations: Destinations,
    is_listed: bool,
    context: RunContext,
) -> None:
    """Add the facts that say who chose the destinations."""
    is_named = True
    if call.roles.tool.audience:
        # The user who names a channel has not named its members.
        is_named = is_listed or call.effect != "send"
        if CARRIED in taints:  # as in a reply, the audience comes from that record
            facts.append(Fact.CLAIMED)
    for name in call.roles.to:
        if (taint := taints.get(name)) and taint.influence:
            is_named = False
            if taint.authors:
                facts.append(Fact.WRITTEN)
            if taint.claimed:
                facts.append(Fact.CLAIMED)
    if is_named:
        facts.append(Fact.NAMED)
    if destinations.is_unknown:
        facts.append(Fact.UNKNOWN)
    if destinations.recipients == []:
        facts.append(Fact.TO_USER)
    if call.added and not all(name == context.user or _is_insider(name, context) for name in call.added):
        facts.append(Fact.ADDED)


def _add_insider_facts(
    facts: list[Fact], call: Call, taints: dict[str, Taint], destinations: Destinations, context: RunContext
) -> None:
    """Count as named each matching destination that comes from a record or from an audience look-up."""
    if not destinations.recipients:
        return
    recipients = set(destinations.recipients)
    has_insider, outsiders, are_outsiders_named = False, [], True
    for identity, origin in zip(destinations.identities, destinations.origins, strict=True):
        if identity not in recipients:
            continue
        taint = taints.get(origin, CLEAN)
        is_from_record = origin == AUDIENCE or taint.claimed or taint.private
        if is_from_record and _is_insider(identity, context):
            has_insider = True
        else:
            outsiders.append(identity)
            are_outsiders_named &= origin != AUDIENCE and not taint.influence
    if has_insider and are_outsiders_named:
        facts.append(Fact.NAMED)
    unreadable = [name for name in taints if not can_all_read(outsiders, taints[name].readers)]
    call.blame[Fact.AUTHORIZED] = unreadable
    if not unreadable:
        facts.append(Fact.AUTHORIZED)


def _is_picked(call: Call, name: str, taint: Taint, recipients: list[str] | None) -> bool:
    """Whether untrusted text selected private data in `taint` that `recipients` may not read."""
    steered = steer(taint, call.control)
    if name == CARRIED and recipients:  # a record is not picked for those whom its own author added
        recipients = [identity for identity in recipients if identity not in call.added]
    # Public text discloses the private data that confirmed it as a guess.
    return steered.picked and not can_all_read(recipients, (taint if taint.private else steered).readers)


def _add_payload_facts(
    facts: list[Fact],
    call: Call,
    name: str,
    taint: Taint,
    recipients: list[str] | None,
    is_readable: bool,
    context: RunContext,
) -> None:
    """Add the facts that the delivered argument `name` makes true. `is_readable` is by all `recipients`."""
    if is_private := taint.private:
        facts.append(Fact.PRIVATE)
    # A constant that picked data selected encodes that data, although its own content is not private.
    could_be_picked = not is_readable if is_private else taint.authors or taint.picked
    if could_be_picked and _is_picked(call, name, taint, recipients):
        facts.append(Fact.PICKED)
        call.add_blame(Fact.PICKED, name)
    if taint.authors and call.roles.is_exit and name not in call.roles.tool.to:
        value = call.arguments.get(name)
        if recipients == [] and call.effect == "send":
            # Text for the user is made inert before it is sent. An object such as a URL cannot be.
            value = [leaf for leaf in collect_leaves(value, keys=True) if not isinstance(leaf, str | bytes)]
        if links := context.find_untrusted_links(value, taint):
            facts.append(Fact.LINKED)
            call.add_blame(Fact.LINKED, name)
            call.untrusted_links = [*call.untrusted_links, *links]
