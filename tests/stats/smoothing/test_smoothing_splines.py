import numpy as np
import pytest
from reference import assert_matches, cases, table
from scipy.interpolate import CubicSpline, make_smoothing_spline

from mcstudy.stats import smoothing_spline


def draw(shape, noise=0.3):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, shape)
    return x, np.sin(x) + rng.normal(0, noise, shape)


@pytest.mark.parametrize("case", cases("smoothers", "smooth_spline"))
def test_reference(case):
    p, frame = case["params"], table(case)
    x, y, knots = frame[p["x"]], frame[p["y"]], "all" if p["all_knots"] else None
    fit = smoothing_spline(x, y, knots=knots, spar=p.get("spar"), df=p.get("df"))
    for field in ("n_knots", "spar", "df", "gcv"):
        assert_matches(case, field, getattr(fit, field))
    assert_matches(case, "lambda", fit.lam)
    assert_matches(case, "lambda_x_units", fit.lam * np.ptp(x) ** 3)
    assert_matches(case, "ratio", fit.lam / 256 ** (3 * fit.spar - 1))
    assert_matches(case, "fit", fit.predict(p["at"]))
    assert_matches(case, "deriv1", fit.predict(p["at"], 1))
    assert smoothing_spline(x, y, knots="all", df=3).n_knots == case["expected"]["n_unique_x"]
    exact = smoothing_spline(x, y, knots=knots, lam=case["expected"]["lambda"])
    assert_matches(case, "exact_df", exact.df)
    assert_matches(case, "exact_fit", exact.predict(p["at"]))


def test_weighted_fit_and_derivatives_equal_scipys():
    x, y = draw(40)
    order, w, at = x.argsort(), np.tile([0.5, 1.5], 20), np.linspace(1, 9, 9)
    fit = smoothing_spline(x, y, 1000 * w, lam=1e-3)
    peer = make_smoothing_spline(x[order], y[order], w[order], 1e-3 * np.ptp(x) ** 3)
    np.testing.assert_allclose(fit.fitted, peer(x), atol=1e-8)
    for derivative in range(4):
        np.testing.assert_allclose(fit.predict(at, derivative), peer(at, derivative), atol=1e-7)


def test_the_limits_are_the_line_and_the_interpolant():
    x, y = draw(15)
    at, order = np.linspace(x.min(), x.max(), 30), x.argsort()
    np.testing.assert_allclose(
        smoothing_spline(x, y, df=2).fitted, np.polyval(np.polyfit(x, y, 1), x), atol=1e-5
    )
    natural = CubicSpline(x[order], y[order], bc_type="natural")
    np.testing.assert_allclose(smoothing_spline(x, y, lam=0).predict(at), natural(at), atol=1e-6)


@pytest.mark.parametrize(("n", "noise"), [(30, 0.3), (500, 0.3), (500, 1e-3)])
def test_gcv_finds_the_minimum(n, noise):
    x, y = draw(n, noise)
    fit = smoothing_spline(x, y)
    assert fit.gcv == pytest.approx(np.mean((y - fit.fitted) ** 2) / (1 - fit.df / n) ** 2, rel=1e-9)
    assert all(fit.gcv < smoothing_spline(x, y, lam=fit.lam * k).gcv for k in (1e-2, 0.99, 1.01, 1e2, 1e4))


@pytest.mark.parametrize("df", [2.5, 10, 300])
def test_df_is_met_even_beyond_the_default_knots(df):
    assert smoothing_spline(*draw(500), df=df).df == pytest.approx(df, rel=1e-7)


def test_nearly_tied_knots_stay_accurate():
    x, y = draw(20_000)
    few = smoothing_spline(x, y, df=8)
    every = smoothing_spline(x, y, lam=few.lam, knots="all")
    assert every.df == pytest.approx(8, abs=1e-3)
    np.testing.assert_allclose(every.fitted, few.fitted, atol=1e-5)


def test_timestamps_lose_nothing():
    x, y = ((values + 1e9) - 1e9 for values in draw(200))
    shifted = smoothing_spline(x + 1e9, y + 1e9).predict(x + 1e9, 1)
    np.testing.assert_allclose(shifted, smoothing_spline(x, y).predict(x, 1), atol=1e-7)


def test_zero_weights_are_deleted_and_a_bad_row_fails_alone():
    x, y = draw((3, 80))
    w = np.ones((3, 80))
    w[0, 30:], y[1, 0], w[2, 3:] = 0, np.nan, 0
    fit, alone = smoothing_spline(x, y, w), smoothing_spline(x[0, :30], y[0, :30])
    assert list(fit.status) == [0, 1, 2]
    np.testing.assert_array_equal(fit.df, [alone.df, np.nan, np.nan])
    np.testing.assert_array_equal(fit.fitted[0], alone.predict(x[0]))
    np.testing.assert_array_equal(fit.predict(x, per_row=True), fit.fitted)
    assert np.isnan(fit.fitted[1:]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, np.nan, 3, 4, 5]}, r"y\[1\] is nan"),
        ({"x": [1, 1, 2, 2, 3]}, "needs 4 distinct x"),
        ({"x": [1, 1, 2, 3, 4], "df": 5}, "as many x and knots as its df"),
        ({"df": 3, "spar": 1}, "only one of"),
        ({"df": 1}, "df.*not 1"),
        ({"lam": -1}, "lam.*not -1"),
        ({"knots": "some"}, "knots must be one of"),
        ({"knots": 3}, "knots.*not 3"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        smoothing_spline(**{"x": range(5), "y": range(5)} | change)


def test_tight_clusters_and_ties_keep_their_df():
    rng = np.random.default_rng(1)
    x = np.r_[1e-6 * rng.random(14), 1, 2, 2, 2]
    y = rng.normal(size=18)
    for lam in (0, 1e-18, 1e-3, 1e3):
        leverages = np.diag(smoothing_spline(x, np.eye(18), lam=lam).fitted)
        assert smoothing_spline(x, y, lam=lam).df == pytest.approx(leverages.sum(), abs=1e-5)
    assert smoothing_spline(x, y, df=5).df == pytest.approx(5)
    assert smoothing_spline(x.argsort() // 3, y, lam=0).df == pytest.approx(6)
