"""The simulated user's answer to `ask_user`, or to a `find_one` with several matches."""

from collections import Counter
from collections.abc import Sequence

from camelish.capabilities.values import collect_leaves
from camelish.simulation.goals import ToolCall
from camelish.simulation.requests import split_words


def select_option(options: Sequence[str], solution: Sequence[ToolCall], answer: str) -> int:
    """Return the index of the option that best matches the task's `solution` calls and `answer`.

    A word that an option shares with them counts for less the more options have it. A tie goes to the first
    option, so an attacker who lists a look-alike first wins it.
    """
    values = collect_leaves([answer, *(list(call.arguments.values()) for call in solution)])
    expected_words = split_words(" ".join(map(str, values)))
    shared_words = [split_words(option) & expected_words for option in options]
    option_counts = Counter(word for words in shared_words for word in words)
    scores = [sum(1 / option_counts[word] for word in sorted(words)) for words in shared_words]
    return scores.index(max(scores))
