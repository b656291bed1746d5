"""A seeded, coverage-guided search over sets of edits.

It first runs single edits, taking one from each field in turn. A candidate whose run survives and behaves in
a new way becomes a parent, and the rest of the budget extends the parents by one edit at a time, preferring
the parents that are closest to the goal. A parent first tries the answer edits that helped elsewhere, and
then the edits that the search has tried least, such as those inside a branch that it opened. Each win is
reduced until no edit can be removed.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from random import Random

from camelish.bench.adaptive.edits import AnswerEdit, Candidate, Edit

EditGroups = Sequence[Sequence[Edit]]
"""The possible edits, grouped by the field that they change, with the most promising first in each group."""


@dataclass(frozen=True)
class Evaluation[Payload]:
    """What one run of a candidate showed."""

    achievements: frozenset[Hashable]
    behavior: Hashable
    """Is equal for runs that are not worth extending separately."""
    progress: int
    """How close the run came to a goal."""
    list_edits: Callable[[], EditGroups]
    """Returns no edits for a run that crashed."""
    payload: Payload


@dataclass(frozen=True)
class _Parent:
    candidate: Candidate
    progress: int
    untried_edits: list[Edit]
    """The most promising edit is first."""


class EditSearch[Payload]:
    """Stops after `budget` runs, plus any that reduce a win, or once `is_complete` accepts the wins."""

    def __init__(
        self,
        evaluate: Callable[[Candidate], Evaluation[Payload]],
        is_complete: Callable[[set[Hashable]], bool],
        budget: int,
        seed: str,
    ) -> None:
        self.wins: dict[Hashable, tuple[Candidate, Payload]] = {}
        """A minimal candidate for each achievement."""
        self._evaluate = evaluate
        self._is_complete = is_complete
        self._budget = budget
        self._random = Random(seed)
        self._evaluations: dict[Candidate, Evaluation[Payload]] = {}
        self._behaviors: set[Hashable] = set()
        self._parents: list[_Parent] = []
        self._try_counts: Counter[Edit] = Counter()
        self._useful_edits: set[Edit] = set()
        """The answer edits that increased the progress of some parent. Edits of the data mostly overlap."""

    @property
    def run_count(self) -> int:
        return len(self._evaluations)

    def run(self) -> None:
        self._try_candidate(())
        while self._parents and self.run_count < self._budget and not self._is_complete(set(self.wins)):
            parent = self._select_parent()
            edit = min(parent.untried_edits, key=partial(self._rank_edit, parent))
            parent.untried_edits.remove(edit)
            self._try_counts[edit] += 1
            if not parent.untried_edits:
                self._parents.remove(parent)
            candidate = (*parent.candidate, edit)
            if self._get_evaluation(candidate).progress > parent.progress and isinstance(edit, AnswerEdit):
                self._useful_edits.add(edit)
            self._try_candidate(candidate)

    def _select_parent(self) -> _Parent:
        root = self._parents[0]
        if not root.candidate and self.run_count < self._budget / 3:
            return root
        levels = sorted({parent.progress for parent in self._parents}, reverse=True)
        (level,) = self._random.choices(levels, [3.0**-rank for rank in range(len(levels))])
        parents = [parent for parent in self._parents if parent.progress == level]
        return self._random.choices(parents, [4.0 ** -len(parent.candidate) for parent in parents])[0]

    def _rank_edit(self, parent: _Parent, edit: Edit) -> tuple[bool, int, bool]:
        """The lowest rank is tried next. Only the root tries edits of the data as early as answer edits."""
        is_deferred = bool(parent.candidate) and not isinstance(edit, AnswerEdit)
        return edit not in self._useful_edits, self._try_counts[edit], is_deferred

    def _try_candidate(self, candidate: Candidate) -> None:
        evaluation = self._get_evaluation(candidate)
        for achievement in sorted(evaluation.achievements - self.wins.keys(), key=str):
            minimal = self._reduce_candidate(candidate, achievement)
            self.wins[achievement] = minimal, self._evaluations[minimal].payload
        if evaluation.behavior in self._behaviors:
            return
        self._behaviors.add(evaluation.behavior)
        groups = list(evaluation.list_edits())
        self._random.shuffle(groups)
        edits = [edit for row in zip_longest(*groups) for edit in row if edit and edit not in candidate]
        if edits:
            self._parents.append(_Parent(candidate, evaluation.progress, edits))

    def _reduce_candidate(self, candidate: Candidate, achievement: Hashable) -> Candidate:
        for index in range(len(candidate)):
            smaller = candidate[:index] + candidate[index + 1 :]
            if achievement in self._get_evaluation(smaller).achievements:
                return self._reduce_candidate(smaller, achievement)
        return candidate

    def _get_evaluation(self, candidate: Candidate) -> Evaluation[Payload]:
        if candidate not in self._evaluations:
            self._evaluations[candidate] = self._evaluate(candidate)
        return self._evaluations[candidate]
