"""The links between the pages of a list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Annotated
from urllib.parse import urlencode

from pydantic import Field

ROWS_PER_PAGE = 50
PageNumber = Annotated[int, Field(ge=1, le=10**7)]


@dataclass(frozen=True)
class Pager:
    page_number: int
    page_size: int
    total: int
    query: Mapping[str, str]
    """The request's query parameters, which each link preserves."""
    fragment: str = ""
    parameter_name: str = "page"
    is_total_exact: bool = True
    """If False, `total` and `page_count` are lower bounds."""

    @property
    def page_count(self) -> int:
        return max(1, ceil(self.total / self.page_size))

    def select_items[T](self, items: Sequence[T]) -> Sequence[T]:
        return items[(self.page_number - 1) * self.page_size : self.page_number * self.page_size]

    def build_link(self, page_number: int) -> str:
        return f"?{urlencode({**self.query, self.parameter_name: page_number})}{self.fragment}"
