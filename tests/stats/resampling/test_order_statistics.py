import numpy as np
import pytest

from mcstudy.stats.resampling.order_statistics import order_statistics


@pytest.mark.parametrize("n", [1, 2, 256, 257, 999])
@pytest.mark.parametrize("ascending", [True, False])
def test_they_are_the_values_that_a_sort_puts_at_those_ranks(n, ascending):
    rng = np.random.default_rng(n)
    values = rng.normal(size=(6, 20, n))
    values[1], values[2], values[3] = values[1].round(), np.sort(values[2]), 7.0
    values[4] = rng.choice([-np.inf, 0, 1, np.inf, np.nan], (20, n))
    values[5, :10] = np.nan
    ranks = rng.integers(1, n + 1, (6, 20, 9))
    if ascending:
        ranks.sort()
    before, ordered = values.copy(), np.sort(values)
    np.testing.assert_array_equal(order_statistics(values, ranks), np.take_along_axis(ordered, ranks - 1, -1))
    np.testing.assert_array_equal(order_statistics(values, ranks[0, 0]), ordered[..., ranks[0, 0] - 1])
    np.testing.assert_array_equal(values, before)
