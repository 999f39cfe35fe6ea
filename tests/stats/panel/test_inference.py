import numpy as np
import pytest
import scipy.stats
from direct_net import demeaned, differences, draw, output
from numpy.testing import assert_allclose

from mcstudy.stats import Training, panel_net

X, y, units, P = draw(4, n=90, groups=6)


@pytest.mark.parametrize("jacobian", ["full", "top"])
def test_a_network_penalised_to_zero_has_the_within_estimators_errors(jacobian):
    fit = panel_net(X, y, units, hidden=3, parametric=P, penalty=1e9, training=Training(ols_every=1), rng=0)
    p, outcome = demeaned(P, units), demeaned(y, units)
    coef, (rss,), *_ = np.linalg.lstsq(p, outcome)
    se = np.sqrt(np.diag(np.linalg.inv(p.T @ p)) * rss / (90 - 6 - 2))
    classical = fit.summary("classical", jacobian)
    assert_allclose(classical.se, se, rtol=1e-6)
    assert_allclose(classical.p_value, 2 * scipy.stats.t.sf(np.abs(coef / se), 82), rtol=1e-4)
    assert classical.within_r2 == pytest.approx(1 - rss / (outcome @ outcome))
    shifts = np.array([np.linalg.lstsq(p[units != u], outcome[units != u])[0] - coef for u in set(units)])
    jackknife = fit.summary(jacobian=jacobian)
    assert_allclose(jackknife.vcov, 5 / 6 * shifts.T @ shifts, rtol=1e-5)
    assert_allclose(jackknife.interval(0.9)[0], coef - scipy.stats.t.ppf(0.95, 5) * jackknife.se, rtol=1e-6)
    assert "90 rows, 6 units, 2.0 effective weights" in str(jackknife)


@pytest.mark.parametrize("hidden", [[1], [3, 2]])
def test_covariances_equal_their_formulas(hidden):
    fit = panel_net(X, y, units, hidden=hidden, parametric=P, activation="tanh", penalty=0.004, rng=0)
    J = demeaned(differences(lambda w: output(w, [X], [hidden], P, "tanh"), fit.weights), units)
    linear, r = np.arange(2) + J.shape[1] - hidden[-1] - 2, fit.residuals
    A = J.T @ J + 90 * 0.004 * np.diag(~np.isin(np.arange(J.shape[1]), linear))
    inverse, scales = np.linalg.inv(A), P.std(0, ddof=1)
    leverage, kept = np.diag(J @ inverse @ J.T), 1 - 1 / np.equal.outer(units, units).sum(1)
    df = 84 - leverage.sum()
    by_row = (J @ inverse)[:, linear] * (r / np.sqrt(kept) / (1 - leverage / kept))[:, None]
    rows = np.equal.outer(np.unique(units), units)
    by_unit = np.array([np.linalg.solve(A - J[u].T @ J[u], J[u].T @ r[u])[linear] for u in rows])
    variances = {
        "classical": np.diag(inverse)[linear] * (r @ r) * 82 / df**2,
        "robust": (by_row**2).sum(0),
        "cluster": 5 / 6 * (by_unit**2).sum(0),
    }
    for cov, variance in variances.items():
        assert_allclose(fit.summary(cov).se, np.sqrt(variance) / scales, rtol=1e-5)
    assert 2 < fit.summary().edf == pytest.approx(leverage.sum())
    assert fit.summary(jacobian="top").edf >= leverage.sum()


def test_twin_nodes_count_as_one():
    """Without a penalty they make A singular."""
    options = {"parametric": P, "activation": "tanh", "training": Training(max_epochs=0)}
    one = panel_net(X, y, units, hidden=1, rng=0, **options)
    *hidden, first, second, top = one.weights
    start = [*np.repeat(hidden, 2), first, second, top / 2, top / 2]
    twins = panel_net(X, y, units, hidden=2, start=start, **options)
    for cov in ("classical", "robust", "cluster"):
        assert_allclose(twins.summary(cov).vcov, one.summary(cov).vcov, rtol=1e-7)
    assert twins.summary().edf == pytest.approx(len(one.weights))


def test_intervals_cover_in_an_overfitted_network():
    """About 100 effective weights on 680 rows, where uncorrected sandwiches cover about 90%."""
    rng, count = np.random.default_rng(5), 400
    units, t = np.divmod(np.arange(680), 34)
    X, beta = rng.normal(size=(count, 680, 20)), np.array([0.5, -0.005, 1, 1])
    P = np.dstack(np.broadcast_arrays(t, t**2, *rng.normal(size=(2, count, 680))))
    y = 3 * np.tanh(X[..., 0] * X[..., 1]) + P @ beta + units + 5 * rng.normal(size=(count, 680))
    options = {"activation": "tanh", "penalty": 0.1, "training": Training(tolerance=1e-5), "rng": rng}
    fit = panel_net(X, y, units, hidden=(5, 3), parametric=P, **options)
    for cov, jacobian in (("classical", "full"), ("robust", "full"), ("cluster", "full"), ("cluster", "top")):
        summary = fit.summary(cov, jacobian)
        lower, upper = summary.interval()
        covered = ((lower < beta) & (beta < upper)).mean(axis=1)
        assert summary.edf.mean() > 80
        assert covered.mean() == pytest.approx(0.95, abs=4 * covered.std() / np.sqrt(count))


def test_impossible_inference_is_refused():
    options = {"parametric": P, "activation": "tanh", "training": Training(max_epochs=5), "rng": 0}
    with pytest.raises(ValueError, match="leave none of 90 rows for inference"):
        panel_net(X, y, units, hidden=30, **options).summary()
    with pytest.raises(ValueError, match="two or more units"):
        panel_net(X, y, hidden=2, **options).summary("cluster")
    with pytest.raises(ValueError, match="use jacobian='top'"):
        panel_net(X, y, hidden=600, **options).summary()
