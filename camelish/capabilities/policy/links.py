"""Finds the links in a call's payload that nothing trusted vouches for."""

from collections.abc import Callable, Iterable
from typing import Any

from camelish.capabilities.addresses import get_link_host
from camelish.capabilities.policy.result_links import ResultLinks
from camelish.capabilities.taints import Taint
from camelish.capabilities.text import find_links
from camelish.capabilities.values import collect_texts


class LinkChecker:
    """Knows the links of one run's plans. `allows_host` tests a host against the `links` statements."""

    def __init__(self, allows_host: Callable[[str | None], bool], result_links: ResultLinks) -> None:
        self._allows_host = allows_host
        self._result_links = result_links
        self._plan_links: set[str] = set()
        self._unscanned_literals: list[str] = []  # scanned only once a call delivers a link

    def add_literals(self, literals: Iterable[str]) -> None:
        self._unscanned_literals += literals

    def find_untrusted_links(self, value: Any, taint: Taint) -> list[str]:
        """Return the links in `value` that no plan, `links` statement or trusted input vouches for."""
        links = find_links(value if type(value) is str else "\n".join(collect_texts(value)))
        if not links:
            return links
        while self._unscanned_literals:
            self._plan_links.update(find_links(self._unscanned_literals.pop()))
        return [
            link
            for link in links
            if link not in self._plan_links
            and not self._allows_host(get_link_host(link))
            and not self._result_links.is_trusted_link(link, taint)
        ]
