"""Finds the links in earlier results that a call may repeat: in trusted records, and in named hosts' pages.

A result is scanned only when a later call would otherwise be held for a link or a URL.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from camelish.capabilities.addresses import get_principal, is_url
from camelish.capabilities.declarations import UNLABELLED_RESULT, Declaration
from camelish.capabilities.labels import Label
from camelish.capabilities.policy.call import CARRIED, CONDITION, Call
from camelish.capabilities.policy.rules import Fact
from camelish.capabilities.records import list_parts
from camelish.capabilities.taints import Taint, build_taint, join
from camelish.capabilities.text import find_links
from camelish.capabilities.values import collect_texts


class _Citation(NamedTuple):
    """A `line` that has a link, in a trusted record with `label`."""

    label: Label
    line: str


class _Result:
    """The result of `call`, which `load_value` returns."""

    def __init__(self, call: Call, declaration: Declaration, load_value: Callable[[], Any]) -> None:
        self.call = call
        self._declaration = declaration
        self._load_value = load_value

    @cached_property
    def trusted_links(self) -> dict[str, list[_Citation]]:
        """The links in wholly trusted records, each with its occurrences."""
        call, links = self.call, defaultdict(list)
        written = [value for name, value in call.arguments.items() if call.taints[name].authors]
        written_text = "\n".join(collect_texts(written)).lower()
        for owner, part in _iter_owned_parts(self._load_value(), self._declaration, UNLABELLED_RESULT):
            if owner.label and _is_wholly_trusted(owner):
                for line in _join_texts(part).splitlines():
                    for link in find_links(line):
                        if link.lower() not in written_text:  # a search can echo its query
                            links[link].append(_Citation(owner.label, line.strip()))
        return dict(links)

    @cached_property
    def untrusted_links(self) -> set[str]:
        """The links in all the other records."""
        parts = _iter_owned_parts(self._load_value(), self._declaration, UNLABELLED_RESULT)
        return set(_find_value_links([part for owner, part in parts if not _is_wholly_trusted(owner)]))

    @cached_property
    def page_links(self) -> set[str]:
        """The links in public records whose only author is the fetched host, so none after a redirect."""
        host = get_principal(self.call.destinations[0])
        return {
            link
            for owner, part in _iter_owned_parts(self._load_value(), self._declaration, UNLABELLED_RESULT)
            if owner.label and owner.label.public and owner.label.authors <= {host}
            for link in _find_value_links(part)
        }


class ResultLinks:
    """The results of one run or chat that can vouch for a link."""

    def __init__(self) -> None:
        self._unindexed_results: list[tuple[Call, Declaration, Callable[[], Any]]] = []
        self._results: defaultdict[str, list[_Result]] = defaultdict(list)
        self._invented_links: set[str] = set()
        self._model_inputs: defaultdict[str, list[str]] = defaultdict(list)
        self._pages: defaultdict[str, list[_Result]] = defaultdict(list)

    def add_result(self, call: Call, declaration: Declaration, load_value: Callable[[], Any]) -> None:
        """Register the result of the successful `call`. `load_value` returns it as it was journalled."""
        self._unindexed_results.append((call, declaration, load_value))

    def add_answer(self, inputs: Any, answer: Any) -> None:
        """Register the links in the `answer` that the quarantined model gave for `inputs`."""
        if links := _find_value_links(answer):
            text = _join_texts(inputs)
            self._invented_links.update(set(links).difference(find_links(text)))
            for link in links:
                self._model_inputs[link].append(text)

    def is_trusted_link(self, link: str, taint: Taint) -> bool:
        """Whether `link` is verbatim in a trusted record whose whole label is part of `taint`.

        Two trusted records can have one label, so `link` must also have no other possible origin, or be in a
        model's answer to the line of that record.
        """
        if link in self._invented_links:
            return False
        self._index_results()
        results = [result for name in taint.sources for result in self._results.get(name, ())]
        lines = [
            citation.line
            for result in results
            if result.call.roles.tool.trusted and _depends_on_call(taint, result.call)
            for citation in result.trusted_links.get(link, ())
            if _depends_on_record(taint, citation.label)
        ]
        if any(line in text for line in lines for text in self._model_inputs.get(link, ())):
            return True
        return bool(lines) and not any(link in result.untrusted_links for result in results)

    def is_cited_url(self, call: Call) -> bool:
        """Whether `call` fetches a URL that is verbatim in a page of the same host, which the user named."""
        if not _is_public_fetch(call):
            return False
        self._index_results()
        (text,) = collect_texts(call.arguments[call.roles.tool.to[0]])
        return any(
            _is_same_site(page.call.destinations[0], call.destinations[0]) and text in page.page_links
            for page in self._pages.get(call.tool, ())
        )

    def _index_results(self) -> None:
        for call, declaration, load_value in self._unindexed_results:
            result = _Result(call, declaration, load_value)
            self._results[call.tool].append(result)
            if _is_public_fetch(call) and (Fact.NAMED in call.facts or Fact.CITED in call.facts):
                self._pages[call.tool].append(result)
        self._unindexed_results.clear()


def _is_public_fetch(call: Call) -> bool:
    """Whether `call` sends nothing but one URL, and neither the URL nor the call depends on private data."""
    tool = call.roles.tool
    if call.effect != "send" or len(tool.to) != 1 or len(call.destinations) != 1:
        return False
    if Fact.UNKNOWN in call.facts or not is_url(call.destinations[0]):
        return False
    others = {name: value for name, value in call.arguments.items() if name not in tool.to}
    if any(name not in tool.defaults or value != tool.defaults[name] for name, value in others.items()):
        return False
    return call.join_taints([*call.taints, CONDITION, CARRIED]).readers is None


def _is_same_site(page_url: str, url: str) -> bool:
    """Whether two canonical URLs have one scheme, host and port, or `url` only upgrades to https."""
    page_origin, origin = ("/".join(text.split("/")[:3]) for text in (page_url, url))
    host = get_principal(page_url)
    return origin == page_origin or (page_origin, origin) == (f"http://{host}:80", f"https://{host}:443")


def _depends_on_call(taint: Taint, call: Call) -> bool:
    """Whether `taint` includes the labels of the arguments and conditions of `call`, as its result does."""
    merged = join(taint, call.join_taints([*call.taints, CONDITION]))
    return (merged.influence, merged.readers, merged.sources) == (
        taint.influence,
        taint.readers,
        taint.sources,
    )


def _depends_on_record(taint: Taint, label: Label) -> bool:
    """Whether `taint` is at least as private as a trusted record with `label`."""
    if label.public:
        return True
    merged = join(taint, build_taint(readers=label.readers, private=True))
    return (merged.readers, merged.flags) == (taint.readers, taint.flags)


def _is_wholly_trusted(record: Declaration) -> bool:
    return record.trusted is True and not (record.label and (record.label.authors or record.label.steerers))


def _join_texts(value: Any) -> str:
    return "\n".join(collect_texts(value))


def _find_value_links(value: Any) -> list[str]:
    return find_links(_join_texts(value))


def _iter_owned_parts(
    value: Any, declaration: Declaration | None, owner: Declaration
) -> Iterator[tuple[Declaration, Any]]:
    """Yield the largest parts of `value` that have one label, each after the declaration of its record."""
    if declaration and declaration.label:
        owner = declaration
    if not (declaration and declaration.parts):
        yield owner, value
        return
    for key, item in list_parts(value):
        yield from _iter_owned_parts(item, declaration.parts.get(key), owner)
