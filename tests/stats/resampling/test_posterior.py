import numpy as np
import pandas as pd
import pytest
import scipy.stats
from reference import FOLDER

from mcstudy.random import BlockGenerator
from mcstudy.stats import wls, wls_posterior

table = pd.read_csv(FOLDER / "data/hetero.csv")[:100]
X, y, w = np.c_[np.ones(100), table.x], table.y.to_numpy(), table.wt.to_numpy()


def test_the_posterior_of_the_heteroscedastic_table():
    prior = {"prior_sd": 5, "prior_shape": 1, "prior_rate": 0.1}
    got = wls_posterior("y ~ x", table, "wt", 400_000, 1, **prior)
    draws, sd = np.c_[got.coef, got.sigma2], np.array([0.4046, 0.7958, 11.552])
    assert (abs(draws.mean(axis=0) - [2.1982, -5.3912, 80.027]) < 0.008 * sd).all()
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.006)
    assert got.labels == ("Intercept", "x")


def test_a_strong_prior_matches_integration_over_the_variance():
    mean, sd, data = np.array([1.0, -2.0]), np.array([0.3, 2.0]), (X[:12], y[:12], w[:12])
    grid = np.geomspace(1, 1e4, 500)
    prior_part = X[:12] * sd**2 @ X[:12].T
    marginal = [
        scipy.stats.multivariate_normal(X[:12] @ mean, prior_part + np.diag(s / w[:12])) for s in grid
    ]
    mass = np.array([each.pdf(y[:12]) for each in marginal]) * grid**-2.0 * np.exp(-30 / grid)
    given = [
        mean + sd**2 * (X[:12].T @ np.linalg.solve(each.cov, y[:12] - X[:12] @ mean)) for each in marginal
    ]
    got = wls_posterior(*data, 200_000, 1, prior_mean=mean, prior_sd=sd, prior_shape=2, prior_rate=30)
    np.testing.assert_allclose(got.coef.mean(axis=0), np.average(given, 0, mass), atol=0.01)
    assert got.sigma2.mean() == pytest.approx(np.average(grid, 0, mass), rel=0.006)


@pytest.mark.parametrize(
    "design", [X, X + np.array([0, 1e9]), np.c_[X, X[:, 1]]], ids=["plain", "timestamps", "aliased"]
)
def test_a_flat_prior_gives_the_classical_intervals(design):
    data = design[:8], y[:8], w[:8]
    fit, got = wls(*data), wls_posterior(*data, 40_000, 1)
    t = scipy.stats.t(6).cdf
    assert scipy.stats.kstest((got.coef[::4, 1] - fit.coef[1]) / fit.se[1], t).pvalue > 1e-3
    assert scipy.stats.kstest(fit.rss / got.sigma2[::4], scipy.stats.chi2(6).cdf).pvalue > 1e-3
    new = fit.predict_interval(design[50:52], kind="prediction", weights=w[50:52])
    drawn = got.predict(design[50:52], w[50:52], rng=2)[::4]
    assert (scipy.stats.kstest((drawn - new.estimate) / new.se, t).pvalue > 1e-3).all()


@pytest.mark.parametrize("method", ["normal", "normal_gamma"])
def test_the_approximations_have_their_distributions(method):
    fit, got = wls(X, y, w), wls_posterior(X, y, w, 200_000, 1, method=method)
    np.testing.assert_allclose(np.cov(got.coef.T), fit.vcov, rtol=0.015)
    np.testing.assert_allclose(got.coef.mean(axis=0), fit.coef, atol=0.008)
    ratio = (
        scipy.stats.lognorm(np.sqrt(2 / 98)) if method == "normal" else scipy.stats.gamma(49, scale=1 / 49)
    )
    assert scipy.stats.kstest(got.sigma2 / fit.sigma2, ratio.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(got.sigma2, (got.coef[:, 1] - fit.coef[1]) ** 2)[0, 1]) < 0.01


@pytest.mark.parametrize("options", [{"prior_sd": 5}, {"method": "normal"}, {"method": "normal_gamma"}])
def test_a_row_of_a_block_stands_alone(options):
    responses = np.stack([y, y * np.nan, 2 * y])
    block = wls_posterior(X, responses, w, 5, BlockGenerator(1, 0, 3), **options)
    alone = wls_posterior(X, 2 * y, w, 5, BlockGenerator(1, 2, 1), **options)
    np.testing.assert_array_equal(block.status, [0, 1, 0])
    np.testing.assert_array_equal(block.coef[2], alone.coef[0])
    assert np.isnan(block.predict(X, w, BlockGenerator(2, 0, 3))).all(axis=(1, 2)).tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior_sd": 0}, "prior_sd must be positive"),
        ({"prior_sd": [1, 2, 3]}, "or 2 numbers"),
        ({"prior_mean": 1}, "needs a prior_sd"),
        ({"prior_rate": -1}, "prior_rate must be finite, 0 or more"),
        ({"method": "normal", "prior_sd": 5}, "does not take prior_sd"),
        ({"weights": np.arange(100) < 2}, "more rows than coefficients"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        wls_posterior(X, y, rng=1, **options)


def test_weighted_predictions_need_weights():
    posterior = wls_posterior("y ~ x", table, "wt", 10, 1)
    np.testing.assert_array_equal(posterior.predict(table, "wt", 1), posterior.predict(table[["x"]], w, 1))
    with pytest.raises(ValueError, match="need the new rows' weights"):
        posterior.predict(table, rng=1)
