"""A study slices a vectorized step's result by replication, and stacks a plain step's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcstudy.stats import best_subsets, stepwise
from mcstudy.study.values import check_block, own_copy, stack, take

T, X, NOISE = np.random.default_rng(0).normal(size=(3, 5, 30))
BLOCK = {"t": 2000 + T, "x": X, "y": T * X * np.arange(5)[:, None] / 4 + NOISE}
ROWS = [take(BLOCK, r) for r in range(5)]


@pytest.mark.parametrize("formula", ["y ~ t * x", "y ~ t + x", "y ~ 1"])
def test_a_row_of_a_stepwise_block_has_its_own_path(formula):
    block = stepwise(formula, BLOCK, direction="backward")
    check_block(block, 5)
    for r, row in enumerate(ROWS):
        sliced, alone = own_copy(take(block, r)), stepwise(formula, row, direction="backward")
        assert sliced.terms == alone.terms
        assert_allclose(sliced.path.rss, alone.path.rss)


@pytest.mark.parametrize("formula", ["y ~ t * x", "y ~ t + x", "y ~ 1"])
def test_subsets_are_sliced_and_stacked(formula):
    block, alone = best_subsets(formula, BLOCK), [best_subsets(formula, row) for row in ROWS]
    expected = [each.best("AIC").coef for each in alone]
    check_block(block, 5)
    assert_allclose([own_copy(take(block, r)).best("AIC").coef for r in range(5)], expected)
    assert_allclose(stack(alone).best("AIC").coef, expected)


def test_stepwise_fits_are_stacked():
    alone = [stepwise("y ~ t * x", row, direction="backward") for row in ROWS]
    assert_allclose(stack(alone).predict(ROWS[0]), [fit.predict(ROWS[0]) for fit in alone])
