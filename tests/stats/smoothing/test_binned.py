import numpy as np
import pytest
from reference import assert_matches, cases, table

from mcstudy.stats import kernel_smooth, locpoly


@pytest.mark.parametrize("case", cases("smoothers", "locpoly_binned"))
def test_reference(case):
    p, frame = case["params"], table(case)
    fit = locpoly(
        frame[p["x"]], frame[p["y"]], p["h"], p["degree"], derivative=p["drv"], gridsize=p["gridsize"]
    )
    assert_matches(case, "grid", fit.grid[:: p["keep_every"]])
    assert_matches(case, "fit", fit.values[:: p["keep_every"]])


@pytest.mark.parametrize("degree", range(4))
def test_data_on_the_grid_give_the_exact_fit(degree):
    rng = np.random.default_rng(0)
    x = 1e9 + np.r_[0, 50, rng.integers(0, 51, 200)]
    y, w = rng.normal(size=202), rng.exponential(size=202)
    fit = locpoly(x, y, [13, 1e6], degree, w, derivative=degree, gridsize=51)
    want = kernel_smooth(x, y, fit.grid, [13, 1e6], degree=degree, weights=w, derivative=degree)
    np.testing.assert_allclose(fit.values, want, rtol=1e-8)


def test_gaps_are_bridged_and_lines_continued():
    x = np.r_[0:5, 95:101]
    fit = locpoly(x, 2 * x + 1, 1.0, gridsize=101)
    np.testing.assert_allclose(fit.values, 2 * fit.grid + 1)
    np.testing.assert_allclose(fit.predict([-3, 40.5, 110]), [-5, 82, 221])


def test_rows_keep_their_own_grid_bandwidth_and_fate():
    x, y = np.random.default_rng(1).random((2, 4, 50))
    w, h = np.ones((4, 50)), np.array([[0.1, 0.2], [0.1, 0.2], [0.1, 0.2], [1e-9, 1e-9]])
    w[0, x[0].argmax()], y[1, 0], w[2, 1:] = 0, np.nan, 0
    fit = locpoly(x, y, h, weights=w, per_row=True)
    alone = locpoly(x[0][w[0] > 0], y[0][w[0] > 0], 0.2)
    assert list(fit.status) == [0, 1, 2, 3]
    assert np.isnan(fit.values[1:]).all()
    np.testing.assert_allclose(fit.values[0, 1], alone.values)
    np.testing.assert_allclose(fit.predict(x, per_row=True)[0, 1], alone.predict(x[0]))
    assert fit.predict(0.5).shape == (4, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, np.inf, 3]}, r"x\[1\] is inf"),
        ({"bandwidth": 0}, "bandwidth is 0"),
        ({"bandwidth": 1e-4}, "too small for a grid"),
        ({"degree": 3}, "needs 4 distinct x"),
        ({"degree": 1, "derivative": 2}, "degree.*from 2 to 3"),
        ({"gridsize": 10**9}, "gridsize"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        locpoly(**{"x": [1, 2, 3], "y": [1, 2, 3], "bandwidth": 1} | change)
