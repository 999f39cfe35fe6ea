import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, cholesky, cholesky_inverse, cholesky_solve


@pytest.mark.parametrize("size", [3, 6, 21])
def test_an_aliased_column_is_passed_over_and_the_margin_is_left_alone(size):
    X = np.random.default_rng(0).normal(size=(40, size + 1))
    X[:, 1] = 3 * X[:, 0]
    gram, kept = X.T @ X, np.delete(np.arange(size), 1)
    want = np.zeros((size, size))
    want[np.ix_(kept, kept)] = np.linalg.inv(gram[np.ix_(kept, kept)])
    factor, vector, inverse = gram.copy(), gram[size].copy(), np.empty((size, size))
    assert cholesky(factor, size, GRAM_TOLERANCE) == size - 1
    cholesky_solve(factor, size, vector)
    cholesky_inverse(factor, size, inverse)
    assert_allclose(inverse, want, atol=1e-13)
    assert_allclose(vector, [*(want @ gram[size, :size]), gram[size, size]], atol=1e-12)
    assert (factor[size] == gram[size]).all()
