"""A container that catches up with the sweep logs gets what it would have got from each sweep at once."""

from random import Random

import pytest

from camelish.capabilities.taints import CLEAN, as_condition, combine
from camelish.interpreter.flow.sweeps import Sweeps
from camelish.interpreter.flow.values import Labels, build_list
from camelish.interpreter.mutations import DICT_CHANGE, LIST_GROWTH
from tests.capabilities.test_taint_caches import list_taints
from tests.interpreter.differential import summarize_taint


@pytest.mark.parametrize("seed", range(5))
def test_container_gets_the_sweeps_of_its_family_since_it_was_synced(seed):
    rng, pool, sweeps = Random(seed), list_taints(), Sweeps()
    # The first taints are those of single records, which no earlier sweep makes redundant.
    conditions = [*pool[2:38], *rng.sample([taint for taint in pool if taint.is_maximal], 3)]
    list_sweeps, condition = [], conditions[0]
    for time in range(120):
        condition = rng.choice(conditions) if rng.random() < 0.8 else condition
        mutation = rng.choice([LIST_GROWTH, LIST_GROWTH, DICT_CHANGE])
        sweeps.record_sweep((mutation,), time, condition)
        list_sweeps.append(condition if mutation is LIST_GROWTH else CLEAN)

        since = rng.randint(max(0, time - 8), time + 1)
        labels, expected = Labels([], since), CLEAN
        sweeps.apply_pending(build_list(since, ()), labels, time + 1)
        for swept in list_sweeps[since:]:
            expected = combine(expected, swept)
        assert summarize_taint(as_condition(labels.order)) == summarize_taint(as_condition(expected))
        assert labels.synced == time + 1
