import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_matches, cases, table
from scipy import optimize, special

import mcstudy
from mcstudy.stats import glm
from mcstudy.stats.regression import status
from mcstudy.stats.regression.links import PROBIT
from mcstudy.stats.regression.newton import maximum_likelihood

MODELS = [("binomial", "logit"), ("binomial", "probit"), ("binomial", "cloglog"), ("poisson", "log")]
MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda e: -np.expm1(-np.exp(e)),
    "log": np.exp,
}


def data(link, n=200, p=3, leading=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(*leading, n, p))
    X[..., 0] = 1
    mean = MEANS[link](X.sum(-1) / p - 0.3)
    return X, (rng.poisson(mean) if link == "log" else rng.binomial(1, mean)).astype(float)


@pytest.mark.parametrize("case", cases("glm", "glm"))
def test_matches_r(case):
    params, frame = case["params"], table(case)
    response, options = params.get("response"), {}
    if params["form"] == "counts":
        response, options = params["successes"], {"trials": params["trials"]}
    elif params["form"] == "proportion":
        response, options = "I({successes} / {trials})".format(**params), {"weights": params["trials"]}
    fit = glm(f"{response} ~ {params['rhs']}", frame, params["family"], params["link"], **options)
    assert fit.status == 0 and fit.converged and not fit.separated
    for field in case["expected"].keys() - {"columns"}:
        assert_matches(case, field, fit.fitted[:8] if field == "fitted_head" else getattr(fit, field))


@pytest.mark.parametrize(("family", "link"), MODELS)
@pytest.mark.parametrize(("n", "p"), [(37, 2), (1100, 7)])
def test_offsets_weights_and_sandwiches_equal_direct_formulas(family, link, n, p):
    (X, y), rng, mean = data(link, n, p), np.random.default_rng(1), MEANS[link]
    w, offset = rng.integers(0, 4, n), rng.normal(0, 0.3, n)

    def pieces(design, coef):
        eta = design @ coef + offset
        mu, slope = mean(eta), (mean(eta + 1e-5) - mean(eta - 1e-5)) / 2e-5
        variance = mu if link == "log" else mu * (1 - mu)
        loglik = y * eta - mu - special.gammaln(y + 1) if link == "log" else np.log(np.where(y, mu, 1 - mu))
        return w * (y - mu) * slope / variance, w * slope**2 / variance, w @ loglik, slope

    def solve(design):
        return optimize.root(lambda b: pieces(design, b)[0] @ design, np.zeros(design.shape[1]), tol=1e-12).x

    coef = solve(X)
    score, weight, loglik, slope = pieces(X, coef)
    bread = np.linalg.inv(X.T * weight @ X)
    leverage = weight * np.einsum("ij,jk,ik->i", X, bread, X)
    fit, robust = (glm(X, y, family, link, w, offset=offset, cov=cov) for cov in ("classical", "HC3"))
    assert_allclose(fit.coef, coef, atol=1e-8)
    assert_allclose(fit.vcov, bread, atol=1e-9)
    assert_allclose(fit.fisher_information @ bread, np.eye(p), atol=1e-7)
    assert_allclose(fit.leverage, leverage, rtol=1e-6)
    assert_allclose(fit.pearson_residuals[w > 0], score[w > 0] / np.sqrt(weight[w > 0]), rtol=1e-6)
    assert_allclose(robust.vcov, bread @ (X.T * (score / (1 - leverage)) ** 2 @ X) @ bread, atol=1e-8)
    assert fit.loglik == pytest.approx(loglik) and fit.n == np.count_nonzero(w)
    null = pieces(X[:, :1], solve(X[:, :1]))[2]
    assert fit.null_deviance - fit.deviance == pytest.approx(2 * (loglik - null))
    predicted, se = fit.predict_interval(X, offset=offset), np.sqrt(np.einsum("ij,jk,ik->i", X, bread, X))
    assert_allclose([predicted.estimate, predicted.se], [fit.fitted, se * slope], rtol=1e-6)
    assert_allclose(predicted.upper, mean(fit.linear_predictor + 1.959964 * se), rtol=1e-6)


@pytest.mark.parametrize(("family", "link"), MODELS)
def test_an_awkward_basis_gives_the_same_fit(family, link):
    X, y = data(link)
    X = np.round(X * 1024) / 1024
    plain = glm(X, y, family, link)
    one, a, b = X.T
    for columns in (
        [one, a + 1e9, b],
        [a + 1e9, one, b],
        [one, a, a + b / 2**17],
        [one, a, 2 * a, b],
        [a, 1 - a, one, b],
    ):
        fit = glm(np.array(columns).T, y, family, link)
        assert (fit.status, fit.rank, np.isnan(fit.coef).sum()) == (0, 3, len(columns) - 3)
        assert_allclose(fit.predict_interval(np.array(columns).T), plain.predict_interval(X), rtol=1e-8)
        assert_allclose(fit.coef[-1] / fit.se[-1], plain.statistic[-1], rtol=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("far", [1e3, 1e7])
def test_a_far_outlier_that_agrees_with_the_fit_is_not_separation(link, far):
    X, y = data(link)
    fit, without = glm(np.r_[[[1, far, 0]], X], np.r_[1, y], link=link), glm(X, y, link=link)
    assert fit.status == 0
    assert_allclose([fit.coef, fit.se], [without.coef, without.se], rtol=1e-7)


def test_poisson_counts_of_any_size():
    x, rng = np.linspace(0, 1, 50), np.random.default_rng(0)
    X, y = np.c_[np.ones(50), x], rng.poisson(np.exp(30 * x - 5))
    fit = glm(X, y, "poisson")
    assert fit.status == 0 and np.abs((fit.coef - [-5, 30]) / fit.se).max() < 4
    tiny = glm(X, y * 1e-20, "quasipoisson")
    assert_allclose(tiny.coef, fit.coef + np.array([np.log(1e-20), 0]), rtol=1e-9)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_is_flagged_exactly_when_the_classes_do_not_overlap(link):
    rng = np.random.default_rng(2)
    x = np.round(rng.normal(size=(3000, 9)), 1)
    y = rng.random(x.shape) < special.expit(2 * x)
    (low0, high0), (low1, high1) = (
        (x.min(1, where=k, initial=9), x.max(1, where=k, initial=-9)) for k in (~y, y)
    )
    with pytest.warns(RuntimeWarning, match="separated"):
        fit = glm(np.stack([np.ones_like(x), x], -1), y, link=link)
    assert_array_equal(fit.status, np.where((high0 <= low1) | (high1 <= low0), status.SEPARATED, 0))
    assert np.isfinite([fit.coef, fit.se]).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("empty", [0, 2])
def test_a_group_without_events_is_flagged_and_leaves_the_others_right(family, empty):
    group = np.repeat([0, 1, 2], 10)
    y = np.where(group == empty, 0, np.arange(30) % 10 < 3)
    with pytest.warns(RuntimeWarning, match="separated"):
        fit = glm("y ~ C(group)", {"y": y, "group": group}, family)
    assert fit.separated and not fit.converged and fit.rank == 3
    assert_allclose(fit.fitted, np.where(group == empty, 0, 0.3), atol=1e-8)


def test_caveats_warn():
    X, y = data("logit")
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert glm(X, y, max_iterations=2).status == status.NOT_CONVERGED
    with pytest.warns(RuntimeWarning, match="whole counts"):
        glm(X, 0.2 + y / 2)
    assert glm(X, 0.2 + y / 2, "quasibinomial").status == 0


@pytest.mark.filterwarnings("error")
def test_a_block_equals_its_rows_and_a_bad_row_fails_alone():
    X, y = data("logit", 60, leading=(6,))
    X[1, 3, 1], y[2, 0], y[3], y[4, 9] = np.nan, 2, X[3, :, 1] > 0, np.nan
    with pytest.warns(RuntimeWarning, match=r"separated.*in 1 of 6 fits"):
        block = glm(X, y, "quasibinomial", cov="HC0")
    assert_array_equal(block.status, [0, 1, 1, status.SEPARATED, 1, 0])
    for field in ("coef", "se", "fitted", "deviance", "null_deviance", "p_value", "dispersion", "leverage"):
        assert np.isnan(getattr(block, field)[[1, 2, 4]]).all()
        alone = glm(X[5], y[5], "quasibinomial", cov="HC0")
        assert_allclose(getattr(block, field)[5], getattr(alone, field), rtol=1e-14)
    dropped = glm(X[4:], y[4:], missing="drop")
    assert_allclose(dropped.se[0], glm(np.delete(X[4], 9, 0), np.delete(y[4], 9)).se)
    assert glm(X[:3], y[:3]).status.any()  # bad values show as NaN, with no warning


def test_a_vectorized_study_marks_the_rows_that_a_plain_one_does(tmp_path):
    study = mcstudy.Study()

    @study.generate(vectorized=True)
    def draw(rng):
        x = rng.standard_normal(10)
        return {"x": x, "y": rng.random(10) < special.expit(2 * x)}

    def slope(data):
        return glm(np.stack([np.ones_like(data["x"]), data["x"]], -1), data["y"]).coef[..., 1]

    @study.method
    def plain(data):
        return slope(data)

    @study.method(vectorized=True)
    def together(data):
        return slope(data)

    mcstudy.run(study, replications=40, jobs=1, out=tmp_path)
    marks = pd.read_parquet(tmp_path / "replications").pivot(
        index="replication", columns="method", values="warning"
    )
    assert 0 < marks.plain.str.contains("separated").sum() < 40
    assert marks.together.equals(marks.plain)


def test_the_kernel_serves_compiled_code():
    X, y = data("probit")
    coef, se = numba.njit(lambda X, y: maximum_likelihood(X, y, y[:0], PROBIT)[:2])(X, y)
    fit = glm(X, y, link="probit")
    assert_array_equal([coef, se], [fit.coef, fit.se])


X, Y = data("logit", 20)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: glm(X, Y + 2), r"between 0 and 1 \(for counts, pass trials\), but y\[0\]"),
        (lambda: glm(X, Y + 2, trials=Y + 1), "between 0 and trials"),
        (lambda: glm(X, Y - 1, "poisson"), "y must be 0 or more"),
        (lambda: glm(X, Y, weights=-Y), "weights must be 0 or more"),
        (lambda: glm(X, Y, weights=0 * Y), "no row has a positive weight"),
        (lambda: glm(X, Y, offset=Y + np.inf), r"offset\[0\] is inf"),
        (lambda: glm(X * np.nan, Y), r"X\[0, 0\] is nan"),
        (lambda: glm(X, Y, "gamma"), "family must be one of"),
        (lambda: glm(X, Y, "poisson", "logit"), "link of the poisson family"),
        (lambda: glm(X, Y, "poisson", trials=Y), "offset=log"),
        (lambda: glm(X, Y, max_iterations=0), "max_iterations"),
        (lambda: glm(X, Y, offset=X[:, 1]).predict(X), "needs one"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("last_weight", [2.0, 5.0])
def test_a_long_logistic_fit_with_even_odds_and_an_offset(last_weight):
    rng, n = np.random.default_rng(0), 2101
    X, y, w = (
        np.c_[np.ones(n), rng.normal(size=n)],
        np.arange(n) % 2,
        np.append(np.full(n - 1, 2.0), last_weight),
    )
    offset = rng.normal(size=n) / 1000
    fit = glm(X, y, weights=w, offset=offset)
    mean = 1 / (1 + np.exp(-X @ fit.coef - offset))
    assert_allclose(w * (y - mean) @ X, 0, atol=1e-8)
    assert_allclose(fit.deviance, -2 * w @ np.log(np.where(y, mean, 1 - mean)), rtol=1e-13)
