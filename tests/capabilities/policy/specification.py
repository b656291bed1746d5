"""The default policy's decision on one call, budgets apart. It shares no code with the gate."""

from dataclasses import dataclass, field

PUBLIC = "the public"


@dataclass
class Value:
    """An argument, a carried record or a call's condition. The defaults describe the plan's own words."""

    names: tuple = ()  # the addresses and URLs in it, if it is a destination
    written: bool = False  # untrusted text could have written it
    influenced: bool = False  # untrusted text wrote it or steered it
    claimed: bool = False  # it is a trusted field of an untrusted record
    private: bool = False  # its content is private
    picked: bool = False  # untrusted text selected the private content
    readers: frozenset | None = None  # None means anyone
    has_link: bool = False  # to a host that is not allowed
    is_link_trusted: bool = False  # that link is verbatim in a trusted input of the value


@dataclass
class CallModel:
    effect: str
    user: str
    targets: list = field(default_factory=list)  # the `to` arguments, or those that the `to` function takes
    audience: object = None  # the result of the `to` function: a list of names, or PUBLIC
    added: tuple = ()  # the members of the audience that the carried record's author added
    is_listed: bool = False  # the settings list the audience, as they do a private repository
    payload: list = field(default_factory=list)  # the remaining arguments
    carried: Value | None = None
    amount_inputs: list = field(default_factory=list)
    is_within_cap: bool = True
    condition: Value = field(default_factory=Value)
    followed: bool = False
    unrecorded: bool = False
    insiders: frozenset = frozenset()
    malformed: frozenset = frozenset()  # the names that do not parse
    url_hosts: dict = field(default_factory=dict)  # the names that are URLs, with their hosts
    page_urls: frozenset = frozenset()  # the URLs in pages that this tool fetched from their own, named host
    target_readers: frozenset | None = None  # of the trusted record whose state it changes, if it changes one
    is_completion: bool = False  # it adds only a short code to a successful call that awaits one


def find_holds(call):
    """Return the names of the rules that hold `call`. The call is allowed if there are none."""
    if call.effect == "read":
        return set()
    holds = {"follow": call.followed, "unrecorded": call.unrecorded, "cap": not call.is_within_cap}
    holds["stored-data"] = is_disclosing(call)
    is_target_written = any(value.written for value in call.targets)
    deciding = [call.condition, *call.targets, *(call.amount_inputs or call.payload)]
    is_steered = any(value.influenced for value in deciding)
    is_address_written = is_target_written and not is_cited(call)
    holds |= {
        "write": {"written-target": is_target_written},
        "irreversible": {"irreversible": is_steered and not call.is_completion},
        "money": {"steered-payment": is_steered, **find_exit_holds(call)},
        "send": {"written-address": is_address_written, **find_exit_holds(call), **find_send_holds(call)},
    }[call.effect]
    return {name for name, applies in holds.items() if applies}


def is_disclosing(call):
    return call.target_readers is not None and any(
        value.private and not call.target_readers <= {call.user, *value.readers} for value in call.targets
    )


def list_destinations(call):
    """Return each destination with the argument that holds it, or with None if a look-up returned it."""
    if call.audience is None:
        return [(name, value) for value in call.targets for name in value.names]
    return [(name, None) for name in ([PUBLIC] if call.audience is PUBLIC else call.audience)]


def is_unknown(call):
    names = [name for name, _ in list_destinations(call)]
    return not names or not call.malformed.isdisjoint(names)


def is_cited(call):
    names = [name for name, _ in list_destinations(call)]
    is_public = all(value.readers is None for value in [call.condition, *call.targets])
    return len(names) == 1 and names[0] in call.page_urls and is_public


def can_read(call, destinations, value):
    if value.readers is None:
        return True
    readers = {call.user, *value.readers}
    return not is_unknown(call) and all(
        {name, call.url_hosts.get(name)} & readers for name, _ in destinations
    )


def list_delivered(call):
    """A target is data too if it is a URL, if it is malformed, or if a look-up takes it."""
    data_names = {*call.url_hosts, *call.malformed}
    targets = [v for v in call.targets if call.audience is not None or not data_names.isdisjoint(v.names)]
    return [*call.payload, *targets, *filter(None, [call.carried])]


def find_exit_holds(call):
    destinations, delivered = list_destinations(call), list_delivered(call)
    is_made_inert = call.effect == "send" and {name for name, _ in destinations} == {call.user}
    picked = [v for v in delivered if v.private and (v.picked or call.condition.influenced)]
    not_added = [(name, value) for name, value in destinations if name not in call.added]
    links = [value for value in call.payload if value.written and value.has_link]
    return {
        "picked": not all(
            can_read(call, not_added if v is call.carried else destinations, v) for v in picked
        ),
        "link": not is_made_inert and not all(value.is_link_trusted for value in links),
    }


def is_insider(call, name, value):
    is_from_record = value is None or value.claimed or value.private
    is_usable = not is_unknown(call) and not any(target.written for target in call.targets)
    return name in call.insiders and is_from_record and is_usable


def find_send_holds(call):
    others = [(name, value) for name, value in list_destinations(call) if name != call.user]
    outsiders = [(name, value) for name, value in others if not is_insider(call, name, value)]
    is_named = (call.audience is None or call.is_listed) and not any(v.influenced for v in call.targets)
    if len(outsiders) < len(others):
        is_named |= all(value and not value.influenced for _, value in outsiders)
    values = [call.condition, *call.targets, *call.payload, *filter(None, [call.carried])]
    could_leak = not is_named and not all(can_read(call, outsiders, value) for value in values)
    is_reply = any(value.claimed for value in call.targets) or bool(
        call.audience is not None and call.carried
    )
    is_private = any(value.private for value in list_delivered(call))
    return {
        "unknown-address": is_unknown(call),
        "added-recipient": not {call.user, *call.insiders}.issuperset(call.added),
        "reply-leak": could_leak and (is_reply or (call.audience is not None and not is_private)),
        "private-data": could_leak and is_private,
    }
