import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.stats import norm

import mcstudy

X, GRID = np.linspace(-5, 5, 101), np.linspace(-5, 5, 201)


def bumps(x):
    return norm.pdf(x[:, None], [-3, -2, -0.5, 0.8, 2, 4]) @ [3.5, -4.5, 2, 4.5, -3, 4]


def spline_matrix(knots, degree):
    t = np.r_[[-5] * degree, np.linspace(-5, 5, knots + 2), [5] * degree]
    return BSpline.design_matrix(GRID, t, degree) @ np.linalg.pinv(
        BSpline.design_matrix(X, t, degree).toarray()
    )


def kernel_matrix(degree):
    roots = np.sqrt(norm.pdf(X, GRID[:, None], 0.4))
    designs = (X - GRID[:, None])[..., None] ** np.arange(degree + 1)
    return np.linalg.pinv(designs * roots[..., None])[:, 0] * roots


def summary_of(folder, **settings):
    return mcstudy.run("smoothers", replications=300, jobs=1, out=folder / "r", **settings).summary()


@pytest.fixture(scope="module")
def on_bumps(tmp_path_factory):
    return summary_of(tmp_path_factory.mktemp("bumps"), curve="bumps", n=101, noise=0.8, knots=[5, 25])


@pytest.fixture(scope="module")
def on_expit(tmp_path_factory):
    return summary_of(tmp_path_factory.mktemp("expit"), curve="expit", n=500, noise=0.03, knots=5)


@pytest.mark.parametrize(
    ("cell", "smoother"),
    [
        ("method == 'b_spline' and knots == 5", spline_matrix(5, 3)),
        ("method == 'b_spline' and knots == 25", spline_matrix(25, 3)),
        ("method == 'broken_line' and knots == 5", spline_matrix(5, 1)),
        ("method == 'nadaraya_watson'", kernel_matrix(0)),
        ("method == 'local_polynomial'", kernel_matrix(1)),
        ("method == 'binned'", kernel_matrix(1)),
    ],
)
def test_linear_smoothers_have_their_exact_bias_and_error(on_bumps, cell, smoother):
    bias = smoother @ bumps(X) - bumps(GRID)
    ise = np.trapezoid(bias**2 + 0.8**2 * (smoother**2).sum(axis=1), GRID)
    rows = on_bumps.query(cell)
    for measure, want in [("bias", bias[::25]), ("mean_ise", [ise])]:
        got = rows[rows.measure == measure]
        assert len(got) == len(want)
        assert (abs(got.value - want) < 4 * got.mcse).all()


# Means of 3,000 replications in R, with KernSmooth::dpill, smooth.spline and lm(y ~ bs(x, df = 8)).
@pytest.mark.parametrize(
    ("method", "measure", "want"),
    [
        ("plug_in", "mean_bandwidth", 0.073725),
        ("spline_gcv", "mean_ise", 3.7510e-05),
        ("spline_gcv", "mean_chosen_df", 9.9479),
        ("spline", "mean_ise", 3.3088e-05),
        ("b_spline", "mean_ise", 3.3872e-05),
    ],
)
def test_random_design_agrees_with_r(on_expit, method, measure, want):
    (got,) = on_expit[(on_expit.method == method) & (on_expit.measure == measure)].itertuples()
    assert abs(got.value - want) < 4 * got.mcse


def test_no_method_fails(on_bumps, on_expit):
    for summary in (on_bumps, on_expit):
        errors = summary[summary.measure == "mean_ise"]
        assert errors.method.nunique() == 13
        assert (errors["count"] == 300).all()
