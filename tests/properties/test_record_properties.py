"""The default policy satisfies the record-level properties of `oracle` on generated cases.

For a longer search, run `python -m tests.properties --cases 50000 --seed 0`.
"""

import pytest

from camelish.runs.store import Store
from tests.properties.search import search_cases
from tests.properties.shrinking import format_reproduction, shrink_case

CASES_PER_SEED = 400


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_generated_cases_violate_no_property(seed, tmp_path):
    store = Store(tmp_path / "runs.db")
    result = search_cases(seed, range(CASES_PER_SEED), store)
    if result.failures:
        number, case, violation = result.failures[0]
        reproduction = format_reproduction(*shrink_case(case, violation, store))
        pytest.fail(f"case {number} of seed {seed} violates a property:\n{reproduction}", pytrace=False)
    assert result.allowed_count > 0.35 * CASES_PER_SEED
