import numpy as np
import pytest

from mcstudy.stats.arrays import as_floats
from mcstudy.stats.smoothing.ordering import stable_order

RNG = np.random.default_rng(0)
VALUES = {
    "both signs": RNG.normal(size=(3, 1025)),
    "ties": RNG.integers(-5, 5, (2, 512)),
    "signed zeros": RNG.choice([0.0, -0.0], (4, 200)),
    "timestamps": 1.7e9 + RNG.random((1, 5000)),
    "a few ulps apart": RNG.integers(1, 300, (2, 1000)) * (1 + 2.0**-52 * RNG.integers(9, size=(2, 1000))),
    "an outlier first": np.r_[1e30, RNG.random(3000)][None],
    "differences that overflow": RNG.uniform(-1, 1, (4, 150)) * 1.7e308,
    "long rows with ties": RNG.standard_cauchy((2, 3000)).round(1),
    "two tight clusters": RNG.integers(2, size=(1, 4000)) + 1e-9 * RNG.random(4000),
    "short rows": RNG.random((200, 1)),
}


@pytest.mark.parametrize("name", VALUES)
def test_the_order_is_numpys_stable_one(name):
    x = as_floats("x", VALUES[name])
    np.testing.assert_array_equal(stable_order(x), x.argsort(kind="stable"))


@pytest.mark.parametrize("n", [200, 2000])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_row_keeps_every_index_and_leaves_its_neighbour_alone(bad, n):
    x = RNG.random((3, n))
    x[0, 0] = x[1, 77] = bad
    order = stable_order(as_floats("x", x))
    assert (np.sort(order) == np.arange(n)).all()
    np.testing.assert_array_equal(order[2], x[2].argsort())
