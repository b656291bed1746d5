"""The changes to a tool record, a plan or a policy that address one cause of a hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from camelish.capabilities.addresses import get_link_host, is_url
from camelish.capabilities.labels import Label
from camelish.capabilities.policy.call import CARRIED, CONDITION, Call
from camelish.capabilities.policy.completions import MAX_CODE_LENGTH
from camelish.capabilities.policy.rules import Rule
from camelish.capabilities.tools import Tool


@dataclass(frozen=True)
class Remedy:
    kind: Literal["label", "plan", "rule"]
    """What to change: a tool's record, the plan, or a statement of the policy."""
    text: str
    """An imperative clause."""
    tools: tuple[str, ...] = ()
    """For the kind `label`, the tools whose records to change."""


def format_names(names: Iterable[str]) -> str:
    """Return `names` in backquotes, joined by "and"."""
    return " and ".join(f"`{name}`" for name in names)


def list_link_hosts(call: Call) -> list[str | None]:
    """Return the distinct hosts of the call's untrusted links. None stands for a link with no clear host."""
    return list(dict.fromkeys(map(get_link_host, call.untrusted_links)))


def suggest_remedies(call: Call, rule: Rule, arguments: Sequence[str]) -> tuple[Remedy, ...]:
    """Return the alternatives for `rule`, narrowest first. `arguments` are those that made it match."""
    if rule.line:
        return (Remedy("rule", f"change line {rule.line} of the policy"),)
    subject = format_names(name for name in arguments if name not in (CONDITION, CARRIED))
    match rule.name:
        case "written-address" | "written-target":
            return (*_suggest_trust(call, arguments), _suggest_unwritten_target(call, subject))
        case "irreversible" if completed_tools := call.roles.tool.completes:
            names = " or ".join(f"`{name}`" for name in completed_tools)
            text = (
                f"make the call once after a successful call of {names} in the same run, "
                f"and add nothing but a code of at most {MAX_CODE_LENGTH} characters"
            )
            return (Remedy("plan", text),)
        case "steered-payment" | "irreversible":
            return (*_suggest_trust(call, arguments), _suggest_constant_call(subject, CONDITION in arguments))
        case "picked":
            return (*_suggest_readers(call, arguments), _suggest_unpicked_data(call))
        case "reply-leak" | "private-data":
            return (*_suggest_readers(call, arguments), _suggest_named_recipient(call))
        case "link":
            plan = Remedy("plan", f"leave the link out of {subject}, or write it in the request")
            return (*_suggest_link_trust(call, arguments), plan)
    return _suggest_record_or_argument(call, rule, subject)


def _suggest_record_or_argument(call: Call, rule: Rule, subject: str) -> tuple[Remedy, ...]:
    tool = call.roles.tool
    match rule.name:
        case "unknown-address" if not (tool.to or tool.audience):
            return (Remedy("label", f"declare the destination of `{tool.name}` with `to=`", (tool.name,)),)
        case "unknown-address":
            return (Remedy("plan", f"give {subject or 'the call'} well-formed destinations, one per string"),)
        case "added-recipient":
            return (
                Remedy("plan", "send to the sender alone, or name the recipients' addresses in the request"),
                Remedy("rule", "if the added recipients may see the user's data, list them under `insiders`"),
            )
        case "cap":
            bounds = "0 or more" if tool.cap is None else f"from 0 to {tool.cap}"
            return (Remedy("plan", f"keep the amount {bounds}"),)
        case "follow":
            return (Remedy("plan", "make the call outside `follow`"),)
        case "stored-data":
            return (Remedy("plan", f"select the whole of {subject} from the plan's constants"),)
        case "unrecorded":
            return (Remedy("label", f"give `{tool.name}` a record", (tool.name,)),)
    return ()


def _suggest_unwritten_target(call: Call, subject: str) -> Remedy:
    text = f"select the whole of {subject} from the plan's constants or a record's field"
    if call.effect == "send" and any(map(is_url, call.destinations)):
        text += ", or verbatim from a public page of the same named host, without reading private data"
    return Remedy("plan", text)


def _suggest_unpicked_data(call: Call) -> Remedy:
    if any(origin.call == call.index for origin in call.carried.steerers):  # its own label has steerers
        return Remedy("plan", "send the text itself instead of the stored record")
    return Remedy("plan", "name the record in the request, and send it without reading untrusted text")


def _suggest_named_recipient(call: Call) -> Remedy:
    text = "name the recipient's address in the request"
    if call.roles.tool.audience:  # a looked-up audience is not named
        text += ", and send with a tool that takes that address"
    return Remedy("plan", text)


def _suggest_constant_call(subject: str, is_conditional: bool) -> Remedy:
    changes = [f"give {subject} in the request"] if subject else []
    if is_conditional:
        changes.append("make the call without a condition on untrusted text")
    return Remedy("plan", " and ".join(changes))


def _list_source_tools(call: Call, names: Iterable[str]) -> list[Tool]:
    return [call.known_tools[name] for name in sorted(set(names)) if name in call.known_tools]


def _suggest_readers(call: Call, arguments: Sequence[str]) -> list[Remedy]:
    """Suggest a label for the sources that are private only because they declare none."""
    sources = _list_source_tools(call, call.join_taints(arguments).sources)
    names = tuple(tool.name for tool in sources if tool.label is None)
    if not names:
        return []
    text = (
        f"if the recipient may read what {format_names(names)} returns, declare that with "
        "`label=Label(readers=...)` (a result without a label is private)"
    )
    return [Remedy("label", text, names)]


def _suggest_trust(call: Call, arguments: Sequence[str]) -> list[Remedy]:
    """Suggest `trusted` if every untrusted source is untrusted only because it declares nothing."""
    origin_tools = {origin.tool for origin in call.join_taints(arguments).influence}
    sources = _list_source_tools(call, origin_tools)
    names = tuple(tool.name for tool in sources if tool.label is None and tool.trusted is False)
    if not names or len(names) < len(origin_tools):
        return []
    text = f"if no stranger can write what {format_names(names)} returns, declare that with `trusted=True`"
    return [Remedy("label", text, names)]


def _suggest_link_trust(call: Call, arguments: Sequence[str]) -> list[Remedy]:
    """Suggest `trusted` for the sources that wrote `arguments`, name no author and declare no trust."""
    sources = _list_source_tools(call, (origin.tool for origin in call.join_taints(arguments).authors))
    names = tuple(tool.name for tool in sources if tool.trusted is False and _names_no_author(tool))
    if not names:
        return []
    text = (
        f"if the link is in what {format_names(names)} returns and no stranger can write that, "
        "declare it with `trusted=True`"
    )
    return [Remedy("label", text, names)]


def _names_no_author(tool: Tool) -> bool:
    return tool.label is None or (isinstance(tool.label, Label) and not tool.label.authors)
