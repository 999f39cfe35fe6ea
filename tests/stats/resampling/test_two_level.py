import numpy as np
import pandas as pd
import pytest
from reference import FOLDER

from mcstudy.random import BlockGenerator
from mcstudy.stats import two_level_bootstrap, wls

table = pd.read_csv(FOLDER / "data/hetero.csv")[:100]
data = np.c_[np.ones(100), table.x], table.y.to_numpy(), table.wt.to_numpy()


def uniform_design(rng):
    x = rng.uniform(size=100)
    return np.c_[np.ones(100), x], (0.1 + abs(x - 0.5)) ** -3


def mean_square(X, y, w):
    return (wls(X, y, w).residuals ** 2).mean(axis=-1)


def test_the_decomposition_of_a_mean_squared_residual():
    got = two_level_bootstrap(data, mean_square, 2000, 10, 1, design=uniform_design, vectorized=True)
    assert got.mean == pytest.approx(5.1173, abs=4 * got.mcse)
    np.testing.assert_allclose([got.se, got.within], [1.1155, 1.003], rtol=0.025)
    assert got.between == pytest.approx(0.488, rel=0.08)
    assert got.mcse == pytest.approx(got.replicates.mean(axis=1).std(ddof=1) / np.sqrt(2000))


def test_coefficients_are_unbiased_whatever_the_design():
    got = two_level_bootstrap(data, "wls", 200, 50, 1)
    own = two_level_bootstrap(data, lambda *each: wls(*each).coef, 200, 50, 1, vectorized=True)
    np.testing.assert_allclose(got.replicates, own.replicates, atol=1e-10)
    assert (abs(got.mean - wls(*data).coef) < 4 * got.mcse).all()
    assert (got.between < 0.1 * got.within).all()


def test_a_row_of_a_block_stands_alone():
    X, y, w = data
    block = two_level_bootstrap((X, np.stack([y * np.nan, y]), w), "wls", 3, 4, BlockGenerator(1, 0, 2))
    alone = two_level_bootstrap(data, "wls", 3, 4, BlockGenerator(1, 1, 1))
    np.testing.assert_array_equal(block.failures, [12, 0])
    np.testing.assert_array_equal(block.replicates[1], alone.replicates[0])


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (lambda rng: data[0], r"must return \(X, weights\)"),
        (lambda rng: (data[0], -data[2]), "weights must be positive"),
    ],
)
def test_a_bad_design_is_named(design, message):
    with pytest.raises(ValueError, match=message):
        two_level_bootstrap(data, "wls", rng=1, design=design)
