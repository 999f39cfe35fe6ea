import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import assert_matches, cases, table
from scipy import stats

from mcstudy.stats import glm, nested_test, wls

RNG = np.random.default_rng(0)
DATA = dict(zip("abcy", RNG.normal(size=(4, 80)), strict=True), k=RNG.poisson(2, 80), w=RNG.uniform(1, 2, 80))


@pytest.mark.parametrize("case", cases("linear", "nested"))
def test_matches_r(case):
    params, frame = case["params"], table(case)
    reduced, full = (wls(params[model], frame, params.get("weights")) for model in ("reduced", "full"))
    tests = {name.lower(): nested_test(reduced, full, name) for name in ("F", "LRT", "Wald")}
    if params.get("robust"):
        tests["wald_hc3"] = nested_test(reduced, wls(params["full"], frame, params.get("weights"), "HC3"))
    got = {"rss_reduced": reduced.rss, "rss_full": full.rss, "df": tests["f"].df, "df_resid": full.df_resid}
    for name, test in tests.items():
        got |= {name: test.statistic, f"{name}_p_value": test.p_value}
    for field in case["expected"]:
        assert_matches(case, field, got[field])


@pytest.mark.parametrize("family", [None, "poisson", "quasipoisson"])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_wald_tests_equal_the_quadratic_form(family, cov):
    def fit(terms):
        return glm(f"k ~ {terms}", DATA, family, cov=cov) if family else wls(f"k ~ {terms}", DATA, "w", cov)

    full, same_slopes = fit("a + b + c"), np.array([[0, 1, -1, 0], [0, 0, 0, 1]])
    gap = same_slopes @ full.coef
    want = gap @ np.linalg.solve(same_slopes @ full.vcov @ same_slopes.T, gap)
    for test in (full.wald(same_slopes), nested_test(fit("I(a + b)"), full, "Wald")):
        assert_allclose([test.statistic, test.df, test.p_value], [want, 2, stats.chi2.sf(want, 2)], rtol=1e-8)
    assert full.wald("b", 0.5).statistic == pytest.approx(((full.coef[2] - 0.5) / full.se[2]) ** 2)


def test_deviance_tests():
    small, large = glm("k ~ a", DATA, "poisson"), glm("k ~ a + b + c", DATA, "poisson")
    gain = (
        2
        * (
            stats.poisson.logpmf(DATA["k"], large.fitted) - stats.poisson.logpmf(DATA["k"], small.fitted)
        ).sum()
    )
    assert nested_test(small, large).p_value == pytest.approx(stats.chi2.sf(gain, 2))
    quasi = nested_test(glm("k ~ a", DATA, "quasipoisson"), glm("k ~ a + b + c", DATA, "quasipoisson"))
    assert quasi.p_value == pytest.approx(stats.f.sf(gain / 2 / (large.pearson_chi2 / 76), 2, 76))


@pytest.mark.filterwarnings("error")
def test_a_block_gives_uniform_p_values_under_the_null():
    y = np.random.default_rng(1).normal(size=(4000, 80))
    y[0, 0] = np.nan
    block = {**DATA, "y": y}
    p = nested_test(wls("y ~ a", block), wls("y ~ a + b + c", block)).p_value
    assert np.isnan(p[0]) and stats.kstest(p[1:], "uniform").pvalue > 0.001
    block["y"] = y[:3]
    robust = nested_test(wls("y ~ a", block), wls("y ~ a + b + c", block, cov="HC3"))
    assert_allclose(robust.statistic, wls("y ~ a + b + c", block, cov="HC3").wald(["b", "c"]).statistic)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nested_test(wls("y ~ a", DATA), wls("y ~ b + c", DATA)), "not nested"),
        (lambda: nested_test(glm("k ~ a", DATA, "poisson"), glm("k ~ b + c", DATA, "poisson")), "not nested"),
        (lambda: nested_test(wls("y ~ a + b", DATA), wls("y ~ a", DATA)), "higher rank"),
        (lambda: nested_test(wls("k ~ a", DATA), wls("y ~ a + b", DATA)), "same response"),
        (lambda: nested_test(wls("y ~ a", DATA, "w"), wls("y ~ a + b", DATA)), "and weights"),
        (lambda: nested_test(wls("k ~ a", DATA), glm("k ~ a + b", DATA, "poisson")), "same family"),
        (lambda: nested_test(wls("y ~ a", DATA), wls("y ~ a + b", DATA, cov="HC3"), "LRT"), "cannot use"),
        (lambda: nested_test(*(glm(f, DATA, "poisson") for f in ("k ~ 1", "k ~ a")), "F"), "no dispersion"),
        (lambda: wls("y ~ a", DATA).wald("z"), "no coefficient is named 'z'"),
        (lambda: wls("y ~ a", DATA).wald(["a", "a"]), "redundant"),
        (
            lambda: wls("y ~ a + b", DATA, cluster=np.arange(80) % 2).wald(["a", "b"]),
            "outnumber the clusters",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
