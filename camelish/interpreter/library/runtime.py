"""The services that library functions need from a running plan."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Any, Literal

from camelish.interpreter.limits import Meter

QuestionKind = Literal["extract", "compose", "choose", "match"]


class Runtime(Meter, ABC):
    """The run's limits, its journalled clock and its quarantined model."""

    __slots__ = ()

    @abstractmethod
    def read_clock(self) -> datetime:
        """Return the current time, with its zone."""

    @abstractmethod
    def ask_model(self, kind: QuestionKind, instruction: str, inputs: list[Any], schema: Any) -> list[Any]:
        """Ask one isolated question for each of `inputs`. An `AnswerFailed` stands for a missing answer."""
