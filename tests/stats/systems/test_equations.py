import direct_sur
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_matches, cases, table

from mcstudy.stats import sur


def draw(seed, n=40, leading=()):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(*leading, n, 4))
    X[..., 0] = 1
    errors = rng.normal(size=(*leading, n, 3)) + rng.normal(size=(*leading, n, 1))
    return X, X[..., 1:] * [1.0, 0.5, 0.3] + errors


@pytest.mark.parametrize("case", cases("sur", "sur"))
def test_equals_systemfit(case):
    params, frame = case["params"], table(case)
    method = {"OLS": "ols", "SUR": "fgls"}[params["method"]]
    fit = sur(params["equations"], frame, method, divisor=params["divisor"])
    assert [name.replace("(", "").replace(")", "") for name in fit.names] == [
        name.replace("(", "").replace(")", "") for name in case["expected"]["columns"]
    ]
    for field in case["expected"].keys() - {"columns"}:
        assert_matches(case, field, getattr(fit, field))
    responses = [formula.split()[0] for formula in params["equations"].values()]
    assert_allclose(fit.predict(frame) + fit.residuals, frame[responses], rtol=1e-10)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("significance", "rounds"), [(0.1, 1), (0.02, 9), (1e-12, 1), (0.999, 2)])
def test_significance_search_equals_the_direct_formulas(seed, significance, rounds):
    X, Y = draw(seed)
    fit, want = (
        sur(X, Y, significance=significance, rounds=rounds),
        direct_sur.fit(X, Y, significance, rounds),
    )
    assert_array_equal(fit.free, want.free.ravel())
    assert_allclose(fit.coef, want.coef.ravel(), rtol=1e-9)
    assert_allclose(fit.vcov, want.vcov, rtol=1e-9, atol=1e-14)
    assert_allclose(fit.resid_cov, want.sigma, rtol=1e-9)
    assert_allclose([fit.aic, fit.sic], [want.aic, want.sic], rtol=1e-12)


@pytest.mark.parametrize("method", ["fgls", "ols"])
@pytest.mark.parametrize("intercepts", [[0, 0, 0], [5, 5, 5], [5, 0, 5]])
@pytest.mark.parametrize("n", [40, 1100])
def test_a_search_ends_with_the_fit_of_what_it_kept(method, intercepts, n):
    X, Y = draw(8, n)
    Y += intercepts
    fit = sur(X, Y, method, significance=0.01, rounds=4)
    stacked = scipy.linalg.block_diag(X, X, X)[:, fit.free]
    precision = np.linalg.inv(fit.resid_cov_used) if method == "fgls" else np.eye(3)
    weighted = scipy.sparse.kron(precision, scipy.sparse.eye(n)) @ stacked
    assert not fit.free.all()
    assert_allclose(fit.coef[fit.free], np.linalg.solve(weighted.T @ stacked, weighted.T @ Y.T.ravel()))
    assert_allclose(fit.residuals, Y - fit.predict(X), atol=1e-12)
    assert_allclose(fit.resid_cov, fit.residuals.T @ fit.residuals / n)


def test_restrictions_equal_gls_on_the_stacked_system():
    X, Y = draw(1)
    free = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]], bool)
    stacked, y = scipy.linalg.block_diag(*(X[:, own] for own in free)), Y.T.ravel()
    residuals = (y - stacked @ np.linalg.lstsq(stacked, y)[0]).reshape(3, 40)
    df = 40 - free.sum(axis=1)
    weights = np.kron(np.linalg.inv(residuals @ residuals.T / np.sqrt(np.outer(df, df))), np.eye(40))
    vcov = np.linalg.inv(stacked.T @ weights @ stacked)
    coef, se = vcov @ stacked.T @ weights @ y, np.sqrt(np.diag(vcov))
    masked, listed = (
        sur(X, Y, free=free, divisor="geomean"),
        sur([X[:, own] for own in free], Y, divisor="geomean"),
    )
    assert not masked.coef[~masked.free].any() and not masked.se[~masked.free].any()
    for fit in (masked, listed):
        assert_allclose(fit.coef[fit.free], coef, rtol=1e-10)
        assert_allclose(fit.p_value[fit.free], 2 * scipy.stats.t.sf(np.abs(coef / se), 38), rtol=1e-9)
        assert_allclose(fit.interval(0.9)[1][fit.free], coef + scipy.stats.t.ppf(0.95, 38) * se, rtol=1e-9)
    assert_allclose(listed.predict([X[:, own] for own in free]), masked.predict(X), atol=1e-12)


def test_timestamps_lose_no_digits():
    X, Y = (np.round(each * 1024) / 1024 for each in draw(2))
    late = X + np.array([0, 1e9, 1e9, 1e9])
    near, far = (sur([x[:, [0, j]] for j in (1, 2, 3)], Y) for x in (X, late))
    assert_allclose(far.coef[1::2], near.coef[1::2], rtol=1e-11)
    assert_allclose(far.se[1::2], near.se[1::2], rtol=1e-11)


def timestamp_products(spread, n=60):
    rng = np.random.default_rng(1)
    near, z, shock, noise = np.round(rng.normal(size=(4, n)) * 64) / 64
    g = np.arange(n) % 2.0
    columns = {"near": spread * near, "t": 1.7e9 + spread * near, "g": g, "z": z}
    return pd.DataFrame({**columns, "u": near * (1 + g) + shock, "v": z + shock + noise})


def stacked_gls(Xs, Y):
    E = np.column_stack([y - x @ np.linalg.lstsq(x, y)[0] for x, y in zip(Xs, Y.T, strict=True)])
    stacked, weights = scipy.linalg.block_diag(*Xs), np.kron(np.linalg.inv(E.T @ E / len(E)), np.eye(len(E)))
    vcov = np.linalg.inv(stacked.T @ weights @ stacked)
    return vcov @ stacked.T @ weights @ Y.T.ravel(), vcov


@pytest.mark.parametrize(
    ("spread", "formulas", "rtol"), [(1, True, 1e-11), (300, True, 1e-11), (300, False, 1e-7)]
)
def test_products_with_timestamps_are_fitted(spread, formulas, rtol):
    """R's lm fits the matrix at a spread of 300, and finds it collinear at 1."""
    frame = timestamp_products(spread)
    one, Y = np.ones(len(frame)), frame[["u", "v"]].to_numpy()
    near, far = ([np.c_[one, t, frame.g, t * frame.g], np.c_[one, frame.z]] for t in (frame.near, frame.t))
    coef, vcov = stacked_gls(near, Y)
    back = np.eye(6)
    back[0, 1] = back[2, 3] = -1.7e9
    fit = sur(["u ~ t * g", "v ~ z"], frame) if formulas else sur(far, Y)
    assert_allclose(fit.coef, back @ coef, rtol=rtol)
    assert_allclose(fit.vcov, back @ vcov @ back.T, rtol=100 * rtol)
    means = (scipy.linalg.block_diag(*near) @ coef).reshape(2, -1).T
    assert_allclose(fit.predict(frame if formulas else far), means, atol=rtol)
    assert_allclose(fit.residuals, Y - means, atol=rtol)


def test_restrictions_on_timestamp_products_keep_their_origin():
    frame, formulas = timestamp_products(300), ["u ~ t * g", "v ~ z"]
    fit, without = sur(formulas, frame, free=[1, 1, 0, 1, 1, 1]), sur(["u ~ t + t:g", "v ~ z"], frame)
    assert_allclose(fit.coef[fit.free], without.coef, rtol=1e-7)
    with pytest.raises(ValueError, match=r"'t:g' is zero or collinear.*timestamp, first subtract"):
        sur(formulas, timestamp_products(1), significance=0.1)


def test_a_column_that_differs_by_rounding_alone_is_collinear():
    X, Y = draw(9)
    t = 1.7e9 + 1e-3 * X[:, 1]
    with pytest.raises(ValueError, match="'x2' is zero or collinear"):
        sur(np.c_[X[:, 0], t, t / 3], Y)


def test_shared_regressors_equal_gls_on_the_stacked_system():
    X, Y = draw(10)
    fit, (coef, vcov) = sur(X, Y), stacked_gls([X] * 3, Y)
    assert_allclose(fit.coef, coef, rtol=1e-10)
    assert_allclose(fit.vcov, vcov, rtol=1e-9)


def test_a_block_equals_its_rows_and_marks_bad_ones():
    X, Y = draw(3, leading=(5,))
    X[1, 3, 1], X[2, :, 2], Y[3, :, 0] = np.inf, 4.0, Y[3, :, 1]
    block = sur(X, Y, significance=0.1)
    assert_array_equal(block.status, [0, 1, 2, 3, 0])
    assert (
        np.isnan(block.coef[1:4]).all()
        and np.isnan(block.p_value[1:4]).all()
        and np.isnan(block.aic[1:4]).all()
    )
    for row in (0, 4):
        alone = sur(X[row], Y[row], significance=0.1)
        for field in ("coef", "vcov", "free", "residuals", "loglik"):
            assert_array_equal(getattr(block, field)[row], getattr(alone, field))
    assert_array_equal(sur([X[0], X[[0, 4]], X[0]], Y[0]).coef[0], sur([X[0]] * 3, Y[0]).coef)


def test_frames_give_names_and_are_matched_by_them():
    X, Y = draw(4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    fit = sur(frame, pd.DataFrame(Y, columns=list("uvw")))
    assert fit.table().loc["v_c", "coef"] == pytest.approx(np.linalg.lstsq(X, Y)[0][2, 1])
    assert_allclose(fit.predict(frame[list("dcba")]), Y - fit.residuals, atol=1e-12)
    assert_allclose(fit.predict(frame.assign(other="text")), Y - fit.residuals, atol=1e-12)
    with pytest.raises(ValueError, match="no column 'd'"):
        fit.predict(frame.rename(columns={"d": "e"}))
    with pytest.raises(ValueError, match=r"X\[2\] has a different index"):
        sur([frame, X, frame[::-1]], Y)


X, Y = draw(5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.c_[X, X[:, 1] - X[:, 2]]}, "equation 'y0', 'x4' is zero or collinear"),
        ({"X": [X, np.c_[X[:, :2], np.full(40, 3)], X]}, "equation 'y1', 'x2' is zero or collinear"),
        ({"X": X[:4], "Y": Y[:4]}, "4 free coefficients, and needs more rows"),
        ({"X": X[:6], "Y": Y[:6]}, "singular"),
        ({"Y": np.c_[Y, 1 - Y.sum(axis=1)]}, "singular"),
        ({"Y": np.c_[Y, X @ [0.1, 0.2, 0.3, 0.7]]}, "singular"),
        ({"X": [X, np.where(X > 2, np.nan, X), X]}, r"X\[1\] must be finite"),
        ({"X": [X, X]}, "lists 2 matrices"),
        ({"X": X[1:]}, "Y's 40 rows"),
        ({"Y": Y[:, 0]}, "a column for each equation"),
        ({"free": np.ones((4, 3))}, "free has shape"),
        ({"method": "3sls"}, "method must be one of"),
        ({"significance": 0.1, "rounds": -1}, "rounds must be"),
        ({"X": {"a": "y ~ x"}, "Y": pd.DataFrame({"y": [1, 2, np.nan, 4], "x": [1, 3, 2, 5]})}, "y"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sur(**{"X": X, "Y": Y, **arguments})


@pytest.mark.parametrize("n", [41, 1301])
def test_ill_conditioned_regressors_give_the_fit_of_a_good_basis(n):
    X, Y = draw(6, n)
    mixing = np.array([[1, 3, 0, 5], [0, 1, 1, 1], [0, 0, 1e-5, 0], [0, 0, 0, 1e-4]])
    plain, mixed = sur([X, X[:, :2], X[:, 1:]], Y), sur([X @ mixing, X[:, :2], X[:, 1:]], Y)
    back = scipy.linalg.block_diag(np.linalg.inv(mixing), np.eye(5))
    assert_allclose(mixed.coef, back @ plain.coef, rtol=1e-8)
    assert_allclose(mixed.se, np.sqrt(np.diag(back @ plain.vcov @ back.T)), rtol=1e-8)
    assert_allclose(mixed.residuals, plain.residuals, atol=1e-9)
    assert_allclose(plain.residuals, Y - plain.predict([X, X[:, :2], X[:, 1:]]), atol=1e-12)
    assert_allclose(plain.resid_cov, plain.residuals.T @ plain.residuals / n)


def test_longley_equals_r():
    (case,) = (each.values[0] for each in cases("linear", "lm") if each.id == "longley")
    frame = table(case)
    fit = sur(case["params"]["formula"], frame, divisor="geomean")
    assert_matches(case, "coef", fit.coef)
    assert_matches(case, "se", fit.se)


def test_collinearity_is_found_behind_ill_conditioned_columns():
    for seed in range(20):
        X, Y = draw(seed)
        near = X[:, 1] + 1e-4 * X[:, 2]
        with pytest.raises(ValueError, match="'x2' is zero or collinear"):
            sur(np.c_[X[:, 1], near, 1e4 * (near - X[:, 1])], Y)


def test_a_block_may_share_some_matrices():
    rng = np.random.default_rng(3)
    first, second, Y = rng.normal(size=(9, 51, 3)), rng.normal(size=(51, 2)), rng.normal(size=(9, 51, 2))
    assert_array_equal(sur([first, second], Y).coef[-1], sur([first[-1], second], Y[-1]).coef)


@pytest.mark.parametrize("noise", [1, 0.05, 1e-3, 1e-6])
def test_the_first_steps_covariance_is_accurate_however_close_the_fit(noise):
    X, errors = draw(7, 1500)
    Xs = [X[:, :2], X[:, 1:], X[:, 2:]]
    Y = np.column_stack([x.sum(axis=1) for x in Xs]) + noise * errors
    E = np.column_stack([y - x @ np.linalg.lstsq(x, y)[0] for x, y in zip(Xs, Y.T, strict=True)])
    assert_allclose(sur(Xs, Y).resid_cov_used, E.T @ E / 1500, rtol=1e-12 + 1e-14 / noise)
