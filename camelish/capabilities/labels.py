"""The label that a tool declares for its result, and the identity of a record in a run."""

from collections.abc import Iterable
from typing import Any

PUBLIC = frozenset({"*"})
"""As `readers`: anyone may read the value."""
NOBODY: frozenset[str] = frozenset()

Readers = frozenset[str] | None
"""Who may read a value, apart from the user. None means anyone."""


def _normalize_names(names: Any) -> frozenset[str]:
    if isinstance(names, str):
        return frozenset([names.lower()])
    return frozenset([str(name).lower() for name in names])


class Label:
    """The authors, readers and steerers of a tool's result. By default only the user may read it.

    Names are addresses, logins or any other identity, and are case-insensitive. Every author or
    steerer named here is untrusted, even under the user's own address.
    """

    __slots__ = ("authors", "readers", "steerers")

    def __init__(
        self, authors: Iterable[str] = (), readers: Iterable[str] = (), steerers: Iterable[str] = ()
    ) -> None:
        self.authors = _normalize_names(authors) if authors else NOBODY
        self.steerers = _normalize_names(steerers) if steerers else NOBODY
        # Compared by identity, so that a reader whose name is "*" does not make the value public.
        if readers is PUBLIC or not readers:
            self.readers = PUBLIC if readers else NOBODY
        else:
            self.readers = self.authors if readers == authors else _normalize_names(readers)

    @property
    def public(self) -> bool:
        """Whether `readers` is `PUBLIC`."""
        return self.readers is PUBLIC

    def _get_key(self) -> tuple[object, ...]:
        return self.authors, self.steerers, self.readers, self.public

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Label) and self._get_key() == other._get_key()

    def __hash__(self) -> int:
        return hash(self._get_key())

    def __repr__(self) -> str:
        readers = "PUBLIC" if self.public else sorted(self.readers)
        return f"Label(authors={sorted(self.authors)}, readers={readers}, steerers={sorted(self.steerers)})"


class Audience(list[str]):
    """The result of a built-in tool's `to` function, with what the policy needs to know of its members."""

    def __init__(
        self,
        members: Iterable[str],
        added: Iterable[str] = (),
        is_listed: bool = False,
        links: Iterable[str] = (),
    ) -> None:
        super().__init__(members)
        self.added = list(added)
        """The members that the carried record's author added besides themselves, as by Cc or Reply-To."""
        self.is_listed = is_listed
        """Whether the settings list this private audience, so that to name it is to name its members."""
        self.links = list(links)
        """The links that the members receive in a carried record that a plan could have written."""


class Origin:
    """An untrusted record in the result of the tool call with index `call`.

    `path` has the field names and positions that lead from the result to the record. `item` is the first
    position in it, or None. `names` is empty if the tool does not name the record's authors.
    """

    __slots__ = ("_path", "call", "item", "names", "tool")

    def __init__(
        self,
        tool: str,
        call: int,
        item: int | None,
        names: frozenset[str],
        path: tuple[str | int, ...] | int = (),
    ) -> None:
        """A `path` that is one position may be given as that `int`, which saves a tuple for each row."""
        self.tool = tool
        self.call = call
        self.item = item
        self.names = names
        self._path = path

    @property
    def path(self) -> tuple[str | int, ...]:
        return (self._path,) if isinstance(self._path, int) else self._path

    def __repr__(self) -> str:
        return f"Origin({self.tool!r}, call={self.call}, item={self.item}, names={sorted(self.names)})"


class TrustedOrigin(Origin):
    """A trusted record. It appears only in exact provenance, never among a taint's authors or steerers."""

    __slots__ = ()


OTHERS = "(others)"
"""The name that stands for unknown authors."""
MANY = Origin("", -1, None, frozenset({OTHERS}))
"""Replaces all the origins of a taint that has too many to list."""

Origins = tuple[Origin, ...]
