import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from mcstudy.stats import bootstrap, wls

COVARIANCES = ["classical", "HC0", "HC1", "HC2", "HC3"]


def regressions():
    rng = np.random.default_rng(5)
    X = np.concatenate([np.ones((3, 25, 1)), rng.normal(size=(3, 25, 2))], axis=-1)
    return X, rng.normal(size=(3, 25)), rng.uniform(0.5, 2, (3, 25))


@pytest.mark.parametrize("cov", COVARIANCES)
def test_the_estimate_s_standard_errors_match_statsmodels(cov):
    X, y, w = regressions()
    w[1, :4] = 0
    found = bootstrap((X, y, w), "wls", 9, 1, scheme="wild", studentize=cov)
    for r, kept in enumerate(w > 0):
        fit = sm.WLS(y[r, kept], X[r, kept], w[r, kept]).fit(cov_type=cov.replace("classical", "nonrobust"))
        assert_allclose([found.estimate[r], found.estimate_se[r]], [fit.params, fit.bse], rtol=1e-10)


@pytest.mark.parametrize("cov", COVARIANCES)
def test_they_are_those_of_wls_with_an_aliased_column_or_a_leverage_near_one(cov):
    X, y, w = regressions()
    X[0, :, 2], X[1, 0, 1] = 2 * X[0, :, 1], 1e4
    found, fit = bootstrap((X, y, w), "wls", 9, 1, scheme="wild", studentize=cov), wls(X, y, w, cov)
    assert np.isnan(fit.se).sum() == 1
    assert_allclose([found.estimate, found.estimate_se], [fit.coef, fit.se], rtol=1e-7)


def test_a_fit_without_degrees_of_freedom_has_no_standard_error():
    X, y, _ = regressions()
    assert np.isnan(bootstrap((X[:, :3], y[:, :3]), "wls", 9, 1, studentize="HC0").estimate_se).all()
