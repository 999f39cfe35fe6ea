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


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_a_fit_does_not_depend_on_its_neighbours(cov, shared):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3) if shared else (21, 30, 3)), rng.normal(size=(21, 30))
    X[..., 1], y[0, 4] = 1, np.nan
    whole = wls(X, y, cov=cov)
    for rows in (slice(3, 14), slice(5, 6)):
        part = wls(X if shared else X[rows], y[rows], cov=cov)
        for field in ("coef", "se", "residuals", "vcov"):
            assert_array_equal(getattr(part, field), getattr(whole, field)[rows])


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize("intercept", [None, 0, -1])
@pytest.mark.parametrize(("n", "p"), [(7, 2), (8, 1), (9, 2), (30, 3), (64, 9), (1101, 14)])
def test_a_shared_design_gives_each_response_its_own_fit(n, p, intercept, cov):
    rng = np.random.default_rng(n)
    X, y, w = rng.normal(1, size=(n, p)), rng.normal(3, size=(11, n)), rng.uniform(1, 2, n)
    if intercept is not None:
        X[:, intercept] = 1
    for fit in [wls(X, y, w, cov)] + ([] if cov == "classical" else [wls(X, y, w).robust(cov)]):
        for r in range(11):
            coef, se, residuals = direct(X, y[r], w, cov)
            assert_allclose([fit.coef[r], fit.se[r]], [coef, se], rtol=1e-9)
            assert_allclose([fit.residuals[r], fit.fitted[r]], [residuals, X @ coef], atol=1e-11)
            level = 0 if intercept is None else np.average(y[r], weights=w)
            assert_allclose(fit.r2[r], 1 - w @ residuals**2 / (w @ (y[r] - level) ** 2), atol=1e-12)
        assert_allclose(np.diagonal(fit.vcov, 0, 1, 2), fit.se**2, rtol=1e-10)
        assert_allclose(fit.predict(X), fit.fitted, atol=1e-11)


@pytest.mark.parametrize("cov", ["HC0", "HC2"])
@pytest.mark.parametrize("last", ["plain", "aliased", "leverage 1"])
def test_awkward_responses_and_shared_designs_equal_single_fits(cov, last):
    rng = np.random.default_rng(0)
    x, y, w = 1e9 + rng.normal(size=30), rng.normal(size=(3, 7, 30)), np.arange(30) % 5
    column = {"plain": rng.normal(size=30), "aliased": 2 * x, "leverage 1": np.arange(30) == 1}[last]
    X = np.c_[np.ones(30), x, column]
    y[0, 0, 4], y[1, 2], y[1, 3, 0], y[2, 1] = np.nan, 0.0, 1e30, y[2, 1] + 1e9
    classical = wls(X, y, w)
    block, later = wls(X, y, w, cov), classical.robust(cov)
    assert later.cov == cov
    for field in ("coef", "se", "vcov", "status"):
        assert_allclose(getattr(later, field), getattr(block, field), rtol=1e-11 * (last == "leverage 1"))
    assert_array_equal(classical.se, wls(X, y, w).se)
    assert block.status[0, 0] == 1 and np.isnan(block.se[0, 0]).all()
    for index in list(np.ndindex(3, 7))[1:]:
        single = wls(X[None].copy(), y[index], w, cov)
        for field in ("coef", "se", "rss", "status"):
            assert_allclose(getattr(block, field)[index], getattr(single, field)[0], rtol=1e-11)
    with pytest.raises(ValueError, match="needs a fit with the classical covariance"):
        later.robust("HC1")


@pytest.mark.parametrize("weight", [0.0, 1e-40, 1e-70])
@pytest.mark.parametrize("way", ["alone", "stacked", "shared", "aliased"])
def test_an_absurd_response_without_weight_has_the_line_s_fitted_value(way, weight):
    rng, absurd = np.random.default_rng(0), [0, 10]
    X, y, w = np.c_[np.ones(21), rng.normal(size=21)], rng.normal(5, size=21), rng.uniform(1, 2, 21)
    y[absurd], w[absurd] = 1e30, weight
    line = X @ np.linalg.solve(X.T * w @ X, X.T * w @ y)
    design = {"stacked": np.stack([X] * 9), "aliased": X[:, [0, 1, 1]]}.get(way, X)
    fit = wls(design, np.stack([y] * 9) if way == "shared" else y, w)
    assert_allclose(fit.fitted - line, 0, atol=1e-13)
    assert_allclose(fit.residuals / (y - line), 1, rtol=1e-10)


def test_the_covariance_of_a_shared_design_outlives_its_array():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 2))
    fit = wls(X, rng.normal(size=(9, 20)), cov="HC3")
    X[:] = 0
    assert_allclose(np.diagonal(fit.vcov, 0, 1, 2), fit.se**2)


def test_predict_without_rows_gives_the_fitted_values():
    X, y = np.c_[np.ones(6), np.arange(6)], [0, 1, 0, 0, 1, 1]
    for fit in (wls(X, y), glm(X, y)):
        assert_allclose(fit.predict(), fit.predict(X))


def test_a_design_too_long_for_the_cache():
    rng, n = np.random.default_rng(0), 450_003
    X, y, w = np.c_[np.ones(n), rng.normal(size=(n, 2))], rng.normal(size=n), rng.uniform(1, 2, n)
    fit, coef = wls(X, y, w), np.linalg.solve(X.T * w @ X, X.T * w @ y)
    assert_allclose(fit.coef, coef, atol=1e-13)
    assert_allclose([fit.fitted, fit.residuals], [X @ coef, y - X @ coef], atol=1e-12)
    counts = glm(X, y > 0, "poisson")
    assert_allclose((counts.residuals @ X) / n, 0, atol=1e-10)
    assert_allclose(counts.vcov, np.linalg.inv(X.T * np.exp(X @ counts.coef) @ X), rtol=1e-8)


def test_a_block_in_which_only_the_clusters_vary():
    rng = np.random.default_rng(0)
    X, y, labels = rng.normal(size=(20, 2)), rng.normal(size=20), rng.integers(5, size=(16, 20))
    block = wls(X, y, cluster=labels)
    assert_allclose(block.coef, np.tile(np.linalg.lstsq(X, y)[0], (16, 1)))
    assert_allclose(block.se, [wls(X, y, cluster=each).se for each in labels])


def test_a_later_covariance_outlives_the_design_and_the_weights():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(20, 2)), rng.normal(size=(9, 20)), rng.uniform(1, 2, 20)
    fit, expected = wls(X, y, w).robust("HC3"), direct(X, y[8], w, "HC3")[1]
    X[:], w[:] = 2.0, 3.0
    assert_allclose(np.diag(fit.vcov[8]), expected**2)
