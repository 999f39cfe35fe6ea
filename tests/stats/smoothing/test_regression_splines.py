import numpy as np
import pytest
from reference import assert_matches, cases, table
from scipy.interpolate import BSpline

from mcstudy.stats import bspline_basis, piecewise_linear, regression_spline


@pytest.mark.parametrize("case", cases("smoothers", "bspline"))
def test_reference(case):
    p, frame = case["params"], table(case)
    x, shape = frame[p["x"]], (p.get("knots"), p.get("df"), p["degree"])
    fit = regression_spline(x, frame[p["y"]], *shape)
    assert_matches(case, "interior_knots", fit.knots)
    assert_matches(case, "boundary_knots", fit.boundary)
    assert_matches(case, "coef", fit.coef)
    assert_matches(case, "rss", fit.rss)
    assert_matches(case, "fit", fit.predict(p["at"]))
    assert_matches(
        case, "basis", bspline_basis(p["at"], fit.knots, degree=p["degree"], boundary=fit.boundary)
    )
    np.testing.assert_allclose(fit.coef[0] + bspline_basis(x, *shape) @ fit.coef[1:], fit.fitted, atol=1e-10)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_repeated_knots_weights_and_extrapolation_equal_scipys(degree):
    rng = np.random.default_rng(0)
    x, y, w = rng.uniform(-1, 11, 300), rng.normal(size=300), rng.exponential(size=300)
    x[:3], knots = (0, 5, 10), [7, 2, 5, 5]
    t = np.r_[[0] * (degree + 1), sorted(knots), [10] * (degree + 1)]
    design = BSpline.design_matrix(x, t, degree, extrapolate=True).toarray()
    basis = bspline_basis(x, knots, degree=degree, intercept=True, boundary=(0, 10))
    np.testing.assert_allclose(basis, design, atol=1e-13)
    coef, (rss,) = np.linalg.lstsq(design * np.sqrt(w)[:, None], y * np.sqrt(w))[:2]
    fit = regression_spline(x, y, knots, degree=degree, weights=w, boundary=(0, 10))
    assert fit.rss == pytest.approx(rss)
    for derivative in range(degree + 1):
        np.testing.assert_allclose(
            fit.predict(x, derivative), BSpline(t, coef, degree)(x, derivative), atol=1e-9
        )


def test_a_broken_line_on_timestamps():
    x = np.arange(31.0)
    y = 1e9 + 2 * x - 5 * np.maximum(x - 10, 0) + 4 * np.maximum(x - 20, 0)
    for fit in (piecewise_linear(1e9 + x, y, segments=3), piecewise_linear(1e9 + x, y, [1e9 + 10, 1e9 + 20])):
        np.testing.assert_allclose(fit.slopes, [2, -3, 1], rtol=1e-12)
    with pytest.raises(ValueError, match="either knots or segments"):
        piecewise_linear(x, y)


def test_zero_weights_are_deleted_and_a_bad_row_fails_alone():
    x, y = np.random.default_rng(1).random((2, 4, 80))
    w = np.ones((4, 80))
    w[0, 30:], x[1, 0], w[2, 6:], x[3, :70] = 0, np.nan, 0, 0
    fit, alone = regression_spline(x, y, df=6, weights=w), regression_spline(x[0, :30], y[0, :30], df=6)
    assert list(fit.status) == [0, 1, 2, 4]
    np.testing.assert_allclose(fit.coef[0], alone.coef)
    assert np.isnan(fit.fitted[1:]).all()
    assert np.isnan(fit.rss[1:]).all()
    assert list(np.isnan(bspline_basis(x, df=6)).all(axis=(1, 2))) == [False, True, False, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [-1] * 20}, r"weights\[0\] is -1"),
        ({"knots": [5], "df": 5}, "not both"),
        ({"knots": [30]}, "strictly between 0 and 19"),
        ({"knots": [np.nan]}, r"knots\[0\] is nan"),
        ({"knots": [5.1, 5.2, 5.3, 5.4, 5.5]}, "use fewer knots"),
        ({"df": 20}, "use fewer knots"),
        ({"df": 2}, "df.*from 3"),
        ({"degree": 0}, "degree.*not 0"),
        ({"boundary": (3, 1)}, "ascending order"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        regression_spline(**{"x": range(20), "y": range(20)} | change)


def test_quantile_knots_on_the_boundary_are_blamed_on_ties():
    x = np.r_[np.zeros(20), np.arange(10)]
    with pytest.raises(ValueError, match="ties in x"):
        regression_spline(x, x, df=5)
