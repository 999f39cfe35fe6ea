import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcstudy.stats import glm, wls


def direct(X, y, w, cov):
    pull = np.linalg.pinv(X * np.sqrt(w)[:, None]) * np.sqrt(w)
    residuals, left, df = y - X @ pull @ y, 1 - np.diag(X @ pull), len(y) - len(pull)
    variances = {
        "classical": w @ residuals**2 / df / w,
        "HC1": residuals**2 * len(y) / df,
        "HC3": (residuals / left) ** 2,
    }
    return pull @ y, np.sqrt(pull**2 @ variances[cov]), residuals


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize(("n", "p"), [(3, 1), (7, 2), (13, 3), (32, 5), (101, 12), (140, 10), (2101, 3)])
def test_each_data_set_has_its_own_intercept_or_none(n, p, cov):
    rng = np.random.default_rng(n)
    X, y, w = rng.normal(size=(11, n, p)), rng.normal(3, size=(11, n)), rng.uniform(1, 2, (11, n))
    for r in range(0, 11, 2):
        X[r, :, r % p] = 1
    X[1, :-1, 0] = 1
    fit = wls(X, y, w, cov)
    for r in range(11):
        found = (fit.coef[r], fit.se[r], fit.residuals[r])
        for got, want in zip(found, direct(X[r], y[r], w[r], cov), strict=True):
            assert_allclose(got, want, rtol=1e-9, atol=1e-12)
        level = 0 if r % 2 else np.average(y[r], weights=w[r])
        assert_allclose(fit.r2[r], 1 - fit.rss[r] / (w[r] @ (y[r] - level) ** 2), atol=1e-12)


@pytest.mark.parametrize("cov", ["HC0", "HC2"])
def test_a_shared_design_and_a_later_covariance_change_no_digit(cov):
    rng = np.random.default_rng(0)
    X, y = np.c_[np.ones(30), rng.normal(size=(30, 2))], rng.normal(size=(7, 7, 30))
    y[0, 0, 4], y[1, 2] = np.nan, 5.0
    classical = wls(X, y)
    block, later = wls(X, y, cov=cov), classical.robust(cov)
    for field in ("coef", "se", "vcov", "status", "cov"):
        assert_array_equal(getattr(later, field), getattr(block, field))
    assert_array_equal(classical.se, wls(X, y).se)
    for index in list(np.ndindex(7, 7))[1:]:
        assert_array_equal(block.se[index], wls(X, y[index]).robust(cov).se)
    with pytest.raises(ValueError, match="needs a fit with the classical covariance"):
        later.robust("HC1")


def test_predict_without_rows_gives_the_fitted_values():
    X, y = np.c_[np.ones(6), np.arange(6)], [0, 1, 0, 0, 1, 1]
    for fit in (wls(X, y), glm(X, y)):
        assert_allclose(fit.predict(), fit.predict(X))
