import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcstudy import stats
from mcstudy.stats import glm, nested_test, wls
from mcstudy.stats.regression.formulas import design_from
from mcstudy.study.values import stack

RNG, N = np.random.default_rng(0), 60
# On a grid, so that adding 10⁹ and multiplying two columns round nothing.
EARLY = pd.DataFrame(np.round(RNG.normal(size=(N, 4)) * 256) / 256, columns=list("txuy"))
EARLY = EARLY.assign(g=list("abc") * 20, h=np.arange(N) // 30, k=EARLY.y > 0)
LATE = EARLY.assign(t=EARLY.t + 1e9, u=EARLY.u + 4e4)


def exact(X, y):
    """Coefficients and classical standard errors in 80 digits."""
    with mpmath.workdps(80):
        X, y = mpmath.matrix(X), mpmath.matrix(y)
        bread = (X.T * X) ** -1
        coef = bread * X.T * y
        variance = mpmath.norm(y - X * coef) ** 2 / (X.rows - X.cols)
        return np.array([[coef[j], mpmath.sqrt(bread[j, j] * variance)] for j in range(X.cols)], float).T


@pytest.mark.parametrize(
    "right",
    ["t * g", "t * x", "g / t", "0 + g + t", "0 + t + g", "t * g * h", "t * C(g, contr.sum)", "t * g + u"],
)
def test_timestamps_in_products_lose_no_digits(right):
    fit = wls(f"y ~ {right}", LATE)
    X, y, _, _ = design_from(f"y ~ {right}", LATE, {}, False)
    assert_allclose([fit.coef, fit.se], exact(X, y), rtol=1e-11)
    assert_allclose(np.diag(fit.vcov), fit.se**2, rtol=1e-11)
    assert_allclose(fit.wald(fit.names[-2]).statistic, fit.statistic[-2] ** 2, rtol=1e-11)
    assert_allclose(fit.predict(X), fit.fitted, atol=1e-6)
    assert_allclose(fit.fisher_information[:-1, :-1], X.T @ X * N / fit.rss, rtol=1e-9, atol=1e-3)


@pytest.mark.parametrize(("model", "response"), [(wls, "y"), (glm, "k")])
@pytest.mark.parametrize("right", ["t * g", "t * u"])
def test_the_origin_changes_no_prediction_or_test(model, response, right):
    early, late = (
        [model(f"{response} ~ {terms}", frame, cov="HC3") for terms in (right.replace("*", "+"), right)]
        for frame in (EARLY, LATE)
    )
    assert_allclose(late[1].predict_interval(LATE[:7]), early[1].predict_interval(EARLY[:7]), rtol=1e-9)
    assert_allclose(late[1].statistic[-1], early[1].statistic[-1], rtol=1e-9)
    assert_allclose(nested_test(*late).statistic, nested_test(*early).statistic, rtol=1e-8)


def test_a_block_and_a_later_covariance():
    t = LATE.t.to_numpy() + np.arange(3)[:, None]
    t[1, 5] = np.nan
    block = wls("y ~ t * g", {"t": t, "g": LATE.g, "y": LATE.y}).robust("HC2")
    single = wls("y ~ t * g", LATE.assign(t=t[2]), cov="HC2")
    assert_array_equal(block.status, [0, 1, 0])
    assert_allclose([block.coef[2], block.se[2]], [single.coef, single.se], rtol=1e-10)


@pytest.mark.parametrize("right", ["u + u:g", "0 + u", "u:x + u * g", "C(h) + u * h"])
def test_the_model_stays_the_one_that_was_written(right):
    fit = wls(f"y ~ {right}", LATE)
    X, y, _, _ = design_from(f"y ~ {right}", LATE, {}, False)
    kept = ~np.isnan(fit.coef)
    assert kept.sum() == np.linalg.matrix_rank(X)
    assert_allclose([fit.coef[kept], fit.se[kept]], exact(X[:, kept], y), rtol=1e-8)


def test_an_aliased_margin_keeps_the_coefficients_of_the_model_as_written():
    frame = EARLY.assign(year=2000.0 + np.arange(N) % 7, since=np.arange(N) % 7)
    fit = wls("y ~ year * since", frame)
    X = np.column_stack([np.ones(N), frame.year, frame.year * frame.since])
    assert np.isnan(fit.coef[2])
    assert_allclose([fit.coef[[0, 1, 3]], fit.se[[0, 1, 3]]], exact(X, frame.y.to_numpy()), rtol=1e-6)


@pytest.mark.parametrize("rows", [4, 7])
def test_stacked_fits_keep_their_own_origins(rows):
    fits = [wls("y ~ t * g", LATE.assign(t=LATE.t + k)) for k in range(4)]
    assert_allclose(stack(fits).predict(LATE[:rows]), [fit.predict(LATE[:rows]) for fit in fits])


def test_stacked_fits_do_not_mix_what_they_learnt():
    fits = [wls("y ~ center(t)", EARLY.assign(t=EARLY.t + k)) for k in range(4)]
    with pytest.raises(ValueError, match="its own centres"):
        stack(fits).predict(EARLY[:4])


def moved(coef):
    """The coefficients of y ~ t * g on LATE, from those on EARLY."""
    return coef - 1e9 * coef[..., [1, 1, 4, 5, 1, 1]] * [1, 0, 1, 1, 0, 0]


RESAMPLED = {
    "pairs": lambda *given: stats.bootstrap(*given, 20, rng=1).replicates,
    "wild": lambda *given: stats.bootstrap(*given, 20, rng=1, scheme="wild").replicates,
    "refitted": lambda *given: stats.bootstrap(*given, 20, rng=1, studentize="HC3").replicates,
    "jackknife": lambda *given: stats.jackknife(*given).values,
    "clusters": lambda *given: stats.jackknife(*given, clusters=np.arange(N) // 6).values,
    "two levels": lambda *given: stats.two_level_bootstrap(*given, 3, 4, rng=1).replicates,
    "posterior": lambda table, model: stats.wls_posterior(model, table, draws=9, rng=1, method="normal").coef,
    "folds": lambda *given: stats.cross_validate(*given, rng=1).outputs["coef"],
    "loo": lambda *given: stats.cross_validate(*given, "loo").outputs["coef"],
}


@pytest.mark.parametrize("name", RESAMPLED)
def test_resampling_keeps_a_timestamp_s_products(name):
    early, late = (RESAMPLED[name](frame, "y ~ t * g") for frame in (EARLY, LATE))
    assert np.isfinite(late).all()
    assert_allclose(late, moved(early), rtol=1e-8)


@pytest.mark.parametrize(("scheme", "cov"), [("pairs", "classical"), ("pairs", "HC1"), ("wild", "HC3")])
def test_a_resample_s_standard_errors_are_those_of_the_model_as_written(scheme, cov):
    early, late = (
        stats.bootstrap(frame, "y ~ t * g", 20, rng=1, scheme=scheme, studentize=cov)
        for frame in (EARLY, LATE)
    )
    assert_allclose(late.estimate_se, wls("y ~ t * g", LATE, cov=cov).se, rtol=1e-9)
    slopes = early.replicate_se[:, [1, 1, 4, 5, 4, 5]]
    assert_allclose(late.replicate_se, slopes * [1e9, 1, 1e9, 1e9, 1, 1], rtol=1e-7)


def test_the_origin_changes_no_resampled_prediction():
    early, late = (
        [
            stats.cross_validate(frame, "y ~ t * g", rng=1).errors,
            stats.wls_posterior("y ~ t * g", frame, draws=1, rng=1, method="normal").predict(frame, rng=1)[0],
        ]
        for frame in (EARLY, LATE)
    )
    assert_allclose(late, early, atol=1e-5)


@pytest.mark.parametrize("right", ["t * g", "t:g", "t * x"])
def test_uncentred_products_are_estimated_wherever_r_estimates_them(right):
    frame = EARLY.assign(t=1.7e9 + 400 * EARLY.t)
    X, y, _, _ = design_from(f"y ~ {right}", frame, {}, False)
    left = np.abs(np.diag(np.linalg.qr(X, mode="r"))) / np.linalg.norm(X, axis=0)
    assert 1e-7 < left.min() < 1e-6  # just inside the tolerance of R's lm
    own_scheme = stats.bootstrap(frame, f"y ~ {right}", 3, rng=1, scheme=lambda rng, X, y: (X, -y))
    found = [wls(X, y).coef, wls(f"y ~ {right}", frame).coef, own_scheme.estimate, -own_scheme.replicates[0]]
    assert_allclose(found, [exact(X, y)[0]] * 4, rtol=1e-6)


def test_a_user_s_scheme_sees_the_design_as_written():
    def simulate(rng, X, y):
        assert_array_equal(X[:, 1], LATE.u)
        return X, y + rng.normal(size=N)

    assert stats.bootstrap(LATE, "y ~ u * g", 3, rng=1, scheme=simulate).failures == 0
