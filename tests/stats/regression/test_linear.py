import dataclasses

import mpmath
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_matches, cases, table

from mcstudy.stats import wls
from mcstudy.stats.regression import linear, status
from mcstudy.stats.regression.core import least_squares


def data(n, p, leading=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1, (*leading, n, p))
    X[..., 0] = 1
    return X, X.sum(-1) + rng.normal(size=(*leading, n)), rng.uniform(0.2, 2, (*leading, n))


def direct(X, y, w):
    """Coefficients, (X'WX)⁻¹, residuals and leverages by the textbook formulas."""
    bread = np.linalg.inv(X.T * w @ X)
    coef = bread @ (X.T * w @ y)
    return coef, bread, y - X @ coef, w * np.einsum("ij,jk,ik->i", X, bread, X)


@pytest.mark.parametrize("case", cases("linear", "lm"))
def test_matches_r(case):
    params, expected, frame = case["params"], case["expected"], table(case)
    level = params["level"]

    def fitted_with(**options):
        return wls(params["formula"], frame, params.get("weights"), missing="drop", **options)

    fit = fitted_with()
    got = {
        "t": lambda: fit.statistic,
        "ci_lower": lambda: fit.interval(level)[0],
        "ci_upper": lambda: fit.interval(level)[1],
        "mse_unweighted": lambda: np.mean(fit.residuals**2),
        "loo_mse_unweighted": lambda: np.mean(fit.loo_residuals**2),
        "fitted_head": lambda: fit.fitted[:8],
        "hat_head": lambda: fit.leverage[:8],
        "n_clusters": lambda: fitted_with(cluster=params["cluster"]).df + 1,
    }
    if "newdata" in params:
        new = pd.DataFrame(params["newdata"])
        mean = fit.predict_interval(new, level)
        single = fit.predict_interval(new, level, "prediction", params.get("weights"))
        got |= {"pred": lambda: fit.predict(new), "pred_se": lambda: mean.se}
        got |= {"pred_ci_lower": lambda: mean.lower, "pred_ci_upper": lambda: mean.upper}
        got |= {"pred_pi_lower": lambda: single.lower, "pred_pi_upper": lambda: single.upper}
    spelled = [name.replace("[T.", "").replace("]", "") for name in fit.names]
    assert spelled == [name.strip("()") for name in np.atleast_1d(expected["columns"])]
    for field in expected.keys() - {"columns"}:
        if field.startswith("se_"):
            value = fitted_with(
                cov=field[3:].upper(), cluster=params["cluster"] if "cr" in field else None
            ).se
        else:
            value = got[field]() if field in got else getattr(fit, field)
        assert_matches(case, field, value)


@pytest.mark.parametrize(
    ("n", "p"), [(3, 1), (8, 2), (9, 3), (33, 4), (64, 5), (521, 9), (1033, 9), (1047, 14), (90, 37)]
)
def test_every_covariance_equals_its_formula(n, p):
    X, y, w = data(n, p)
    coef, bread, e, h = direct(X, y, w)
    labels = np.arange(n) % (n // 2 + 1)
    scores = np.array([(X.T * w * e)[:, labels == g].sum(1) for g in set(labels)])
    G, squares = len(scores), (w * e) ** 2
    meats = {
        "classical": X.T * w @ X * (w @ e**2) / (n - p),
        "HC0": X.T * squares @ X,
        "HC1": X.T * squares @ X * n / (n - p),
        "HC2": X.T * (squares / (1 - h)) @ X,
        "HC3": X.T * (squares / (1 - h) ** 2) @ X,
        "CR0": scores.T @ scores,
        "CR1": scores.T @ scores * G / (G - 1) * (n - 1) / (n - p),
    }
    for cov, meat in meats.items():
        fit, vcov = wls(X, y, w, cov, cluster=labels if "CR" in cov else None), bread @ meat @ bread
        assert_allclose(fit.coef, coef, rtol=1e-9)
        assert_allclose(fit.vcov, vcov, atol=1e-9 * vcov.max())
        assert_allclose(fit.se, np.sqrt(np.diag(vcov)), rtol=1e-9)
    assert_allclose(fit.leverage, h, rtol=1e-9)
    assert_allclose(fit.residuals, e, atol=1e-9)


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3", "CR1"])
@pytest.mark.parametrize("junk", [-1e25, 1e200])
def test_zero_weights_delete_rows_whatever_they_hold(cov, junk):
    x, y = np.arange(1.0, 11), np.sin(np.arange(10.0))
    w, labels = np.array([0, 1, 2, 1, 3, 0, 1, 1, 2, 1.0]), np.array([9, 0, 0, 1, 1, 1, 2, 2, 3, 3])
    x[0], y[5] = 1e30, junk
    X, kept = np.c_[np.ones(10), x], w > 0
    fit = wls(X, y, w, cov, cluster=labels if cov == "CR1" else None)
    deleted = wls(X[kept], y[kept], w[kept], cov, cluster=labels[kept] if cov == "CR1" else None)
    assert (fit.n, fit.df_resid) == (8, 6)
    for field in ("coef", "se", "df", "aic", "press", "r2"):
        assert_allclose(getattr(fit, field), getattr(deleted, field), rtol=1e-11)


@pytest.mark.parametrize("cov", ["HC2", "HC3"])
@pytest.mark.parametrize("scale", [1e-100, 1000, 1e100])
def test_the_scale_of_weights_does_not_matter(cov, scale):
    X, y, w = data(25, 3)
    fit, scaled = wls(X, y, w, cov), wls(X, y, scale * w, cov)
    assert_allclose([scaled.coef, scaled.se], [fit.coef, fit.se], rtol=1e-11)


@pytest.mark.parametrize("n", [12, 1500])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_timestamps_lose_no_digits(n, order):
    X, y, w = data(n, 2)
    shift = np.array([0, 1e9])
    late = X + shift
    early, fit = wls(late - shift, y, w, "HC3"), wls(late[:, order], y + 0.0, w, "HC3")
    slope = order.index(1)
    assert_allclose([fit.coef[slope], fit.se[slope]], [early.coef[1], early.se[1]], rtol=1e-12)
    assert_allclose(fit.predict_interval(late[:, order]), early.predict_interval(late - shift), atol=1e-12)
    assert_allclose([fit.r2, fit.press], [early.r2, early.press], rtol=1e-12)


@pytest.mark.parametrize("degree", [2, 4, 8])
def test_polynomials_are_as_accurate_as_their_conditioning_allows(degree):
    x = np.linspace(0.5, 2, 40)
    X, y = np.vander(x, degree + 1, increasing=True), np.cos(7 * x)
    with mpmath.workdps(60):
        exact = np.array(mpmath.qr_solve(mpmath.matrix(X), mpmath.matrix(y))[0].tolist(), float)[:, 0]
    assert_allclose(wls(X, y).coef, exact, rtol=1e-14 * np.linalg.cond(X))


def test_later_columns_are_aliased_and_rounding_is_no_signal():
    X, y, _ = data(30, 2)
    dummy, time = np.arange(30) % 2, 1e9 + X[:, 1] / 10
    almost_constant = np.where(dummy, 0.3, 0.1 + 0.2)
    fit = wls(np.c_[X[:, 0], time, 0 * y, 0.1 * time, almost_constant, dummy, 1 - dummy], y)
    assert_array_equal(np.isnan(fit.coef), [0, 0, 1, 1, 1, 0, 1])
    assert_array_equal(np.isnan(fit.se), np.isnan(fit.coef))
    assert_allclose(fit.fitted, wls(np.c_[X[:, 0], time - 1e9, dummy], y).fitted, rtol=1e-12)
    trap = wls(np.c_[dummy, 1 - dummy, X[:, 0]], y)
    assert_allclose(trap.coef, [y[1::2].mean(), y[::2].mean(), np.nan])
    assert trap.r2 == pytest.approx(np.corrcoef(dummy, y)[0, 1] ** 2)


def test_a_column_of_nearly_all_ones_is_not_an_intercept():
    X, y, w = data(200, 3)
    X[1, 0] = 0
    assert_allclose(wls(X, y, w).coef, direct(X, y, w)[0], rtol=1e-10)


def test_more_columns_than_rows():
    X, y, _ = data(4, 7)
    with pytest.warns(RuntimeWarning, match="no degrees of freedom"):
        fit = wls(X, y)
    assert_allclose(fit.coef, [*np.linalg.solve(X[:, :4], y), np.nan, np.nan, np.nan])
    assert np.isnan(fit.se).all()


def test_a_row_of_leverage_one_spoils_only_its_own_coefficient():
    X, y, _ = data(20, 2)
    with pytest.warns(RuntimeWarning, match="leverage 1"):
        fit = wls(np.c_[X, np.arange(20) == 0], y, cov="HC3")
    assert_allclose(fit.se, [*wls(X[1:], y[1:], cov="HC3").se, np.nan])
    assert np.isnan(fit.press)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_a_block_equals_its_rows_and_a_bad_row_fails_alone(cov):
    X, y, w = data(21, 3, (2, 4))
    X[0, 1, 5, 2], y[0, 2, 0], w[1, 0, 3], w[1, 1], X[1, 2, :, 2] = np.nan, np.inf, -1, 0, 0
    block = wls(X, y, w, cov)
    assert_array_equal(block.status, [[0, 1, 1, 0], [1, status.NO_ROWS, 0, 0]])
    fields = ("coef", "se", "fitted", "vcov", "p_value", "leverage", "press", "aic", "r2", "f")
    for index in np.ndindex(2, 4):
        if block.status[index]:
            assert all(np.isnan(getattr(block, field)[index]).all() for field in fields)
        else:
            single = wls(X[index], y[index], w[index], cov)
            for field in fields:
                assert_allclose(getattr(block, field)[index], getattr(single, field), rtol=1e-12)


def test_a_shared_design_broadcasts_and_every_array_has_the_leading_axis():
    X, y, w = data(15, 2, (5,))
    block = wls(X[0], y, w[0], "HC1")
    arrays = {k: v for k, v in vars(block).items() if isinstance(v, np.ndarray)}
    sliced, single = (
        dataclasses.replace(block, **{k: v[3] for k, v in arrays.items()}),
        wls(X[0], y[3], w[0], "HC1"),
    )
    assert {len(array) for array in arrays.values()} == {5}
    assert str(sliced) == str(single)
    assert_allclose(block.predict(X[1])[3], single.predict(X[1]))


def test_threads_do_not_change_a_result(monkeypatch):
    X, y, w = data(500, 10, (300,))
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(wls(X, y, w, "HC2").se)
    assert_array_equal(*results)


def test_incomplete_rows_can_be_dropped():
    X, y, w = data(20, 3, (2,))
    X[0, 3, 1] = y[0, 7] = w[1, 2] = np.nan
    block = wls(X, y, w, "HC3", missing="drop")
    for r, gaps in enumerate([[3, 7], [2]]):
        complete = wls(*(np.delete(array[r], gaps, axis=0) for array in (X, y, w)), "HC3")
        assert_array_equal(wls(X[r], y[r], w[r], "HC3", missing="drop").se, complete.se)
        assert_allclose(
            [block.se[r, 1], block.press[r], block.n[r]], [complete.se[1], complete.press, 20 - len(gaps)]
        )
        assert np.isnan(block.residuals[r, gaps]).all()


def test_cluster_labels_may_be_text_large_or_differ_by_row():
    X, y, _ = data(24, 2, (2,))
    labels = np.array([np.arange(24) // 4, np.arange(24) % 3])
    want = [wls(X[r], y[r], cluster=labels[r]).se for r in range(2)]
    for spelled in (labels, labels * 10**17 - 5, labels / 7, np.char.add("g", labels.astype(str))):
        assert_allclose(wls(X, y, cluster=spelled).se, want, rtol=1e-12)
    with pytest.warns(RuntimeWarning, match="no degrees of freedom"):
        assert np.isnan(wls(X[0], y[0], cluster=np.zeros(24)).se).all()


def test_any_kind_of_array_gives_the_same_fit_without_a_compile():
    X, y, w = (np.round(8 * array) for array in data(20, 3))
    want = wls(X, y, w).coef
    for convert in (
        np.int32,
        np.float32,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, 0)[::2],
        np.ndarray.tolist,
    ):
        assert_array_equal(wls(*map(convert, (X, y, w))).coef, want)
    named = wls(pd.DataFrame(X, columns=list("abc")), pd.Series(y), pd.Series(w))
    assert_array_equal(named.coef, want)
    assert_allclose(named.predict(pd.DataFrame(X[:, ::-1], columns=list("cba"))), named.fitted)
    assert len(linear._fit_rows.signatures) == 1


def test_fisher_information_is_the_curvature_of_the_log_likelihood():
    X, y, w = data(30, 2)
    fit = wls(X, y, w)

    def loglik(theta):
        return (np.log(w / 2 / np.pi) - theta[2] - w * (y - X @ theta[:2]) ** 2 / np.exp(theta[2])).sum() / 2

    top, steps = np.r_[fit.coef, np.log(fit.rss / 30)], 1e-4 * np.eye(3)
    curvature = [[loglik(top + a - b) - loglik(top + a + b) for b in steps] for a in steps]
    assert fit.loglik == pytest.approx(loglik(top))
    assert_allclose(fit.fisher_information, np.array(curvature) / 2e-8, rtol=1e-3, atol=0.01)


def test_intervals_cover_at_their_level():
    rng, reps = np.random.default_rng(1), 20_000
    X, _, w = data(9, 2)
    y = X @ [1, 2] + rng.normal(size=(reps, 9)) / np.sqrt(w)
    fit = wls(X[:8], y[:, :8], w[:8])
    mean, new = fit.predict_interval(X[8:], 0.9), fit.predict_interval(X[8:], 0.9, "prediction", w[8])
    for (lower, upper), target in [
        (fit.interval(0.9), [1, 2]),
        (mean[2:], X[8] @ [1, 2]),
        (new[2:], y[:, 8:]),
    ]:
        assert_allclose(((lower < target) & (target < upper)).mean(0), 0.9, atol=4 * np.sqrt(0.09 / reps))


def test_the_kernel_serves_compiled_code():
    X, y, w = data(20, 3)
    coef, se = numba.njit(lambda X, y, w: least_squares(X, y, w)[:2])(X, y, w)
    assert_array_equal([coef, se], [wls(X, y, w).coef, wls(X, y, w).se])


def test_leverage_notices_a_changed_design():
    X, y, _ = data(20, 3)
    fit = wls(X, y)
    X[:, 1] *= 2
    with pytest.raises(ValueError, match="changed since the fit"):
        _ = fit.leverage


X, Y, W = data(6, 2)


def spoiled(array, value):
    return np.where(np.arange(array.size).reshape(array.shape) == 3, value, array)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wls(spoiled(X, np.nan), Y), r"X\[1, 1\] is nan"),
        (lambda: wls(pd.DataFrame(spoiled(X, np.nan), columns=["a", "age"]), Y), r"age\[1\] is nan"),
        (lambda: wls(X, spoiled(Y, np.inf), spoiled(W, 0)), r"y\[3\] is inf"),
        (lambda: wls(X, Y, spoiled(W, -2)), r"weights\[3\] is -2"),
        (lambda: wls(X, Y, spoiled(W, np.inf)), r"weights\[3\] is inf"),
        (lambda: wls(X, Y, 0 * W), "no row has a positive weight"),
        (lambda: wls(X * 1e200, Y), "rescale"),
        (lambda: wls(X * 1e-200, Y), "rescale"),
        (lambda: wls(X, Y[:5]), "X has 6 rows, but y has 5"),
        (lambda: wls(X, Y[:, None]), "column vector"),
        (lambda: wls(X[:, 1], Y), "X needs at least 2 axes"),
        (lambda: wls(X[:0], Y[:0]), "0 rows"),
        (lambda: wls(np.ones((1, 5001)), [1]), "1 to 5000 columns"),
        (lambda: wls(X, Y, cov="HC9"), "cov must be one of .* not 'HC9'"),
        (lambda: wls(X, Y, cov="CR1"), "needs cluster"),
        (lambda: wls(X, Y, cov="HC1", cluster=W), "cannot use cluster"),
        (lambda: wls(X, Y, cluster=spoiled(W, np.nan)), r"cluster\[3\] is nan"),
        (lambda: wls(X, Y, missing="omit"), "missing must be one of"),
        (lambda: wls(X, Y * np.nan, missing="drop"), "no row is complete"),
        (lambda: wls(pd.DataFrame(X), pd.Series(Y)[::-1]), "different index"),
        (lambda: wls(X, pd.Series(Y), pd.Series(W)[::-1]), "weights has a different index"),
        (lambda: wls("y ~ X", {"y": pd.Series(Y), "X": pd.Series(W)[::-1]}), "X has a different index"),
        (lambda: wls(X, Y).interval(95), "level must lie between 0 and 1, not 95"),
        (lambda: wls(X, Y).predict(X[:, :1]), "rows of 2 columns"),
        (lambda: wls(X, Y, W).predict_interval(X, kind="prediction"), "new rows' weights"),
        (lambda: wls(X, [Y, Y]).table(), "block of shape"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
