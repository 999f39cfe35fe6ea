import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import assert_matches, cases, table
from scipy import stats

from mcstudy.stats import variance_test


@pytest.mark.parametrize("case", cases("tests", "variance_f"))
def test_against_r(case):
    params, data = case["params"], table(case)
    x, first = data[params["x"]], data[params["group"]] == params["groups"][0]
    options = {"ratio": params["ratio"], "alternative": params["alternative"]}
    for test in variance_test(x[first], x[~first], **options), variance_test(x, group=first, **options):
        assert_matches(case, "statistic", test.statistic)
        assert_matches(case, "p_value", test.p_value)
        assert_matches(case, "df", [test.df1, test.df2])
        assert_matches(case, "ci", test.interval(params["level"]))


def test_a_block_far_into_both_tails():
    rng, law = np.random.default_rng(0), stats.f(2, 29)
    x, y = rng.normal(size=(200, 3)) * np.geomspace(1e-5, 1e4, 200)[:, None], rng.normal(size=30)
    f = x.var(axis=1, ddof=1) / y.var(ddof=1)
    tails = {"less": law.cdf(f), "greater": law.sf(f), "two-sided": 2 * np.minimum(law.cdf(f), law.sf(f))}
    for alternative, wanted in tails.items():
        np.testing.assert_allclose(variance_test(x, y, alternative=alternative).p_value, wanted, rtol=1e-10)
    np.testing.assert_allclose(
        variance_test(x, y, alternative="less").interval(0.9), [0 * f, f / law.ppf(0.1)]
    )


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160, 1e300])
def test_the_unit_of_measurement_does_not_matter(scale):
    x, y = np.random.default_rng(0).normal(size=(2, 9))
    assert_allclose(
        variance_test(scale * x, scale * y[:5]).statistic, x.var(ddof=1) / y[:5].var(ddof=1), 1e-13
    )


def test_bad_input():
    assert np.isnan(variance_test([[1, 2], [1, np.nan]], [1, 3]).p_value).tolist() == [False, True]
    for arguments, message in [
        (([1, 2],), "needs y"),
        (([1, 2], [1]), "too few"),
        (([1, 1], [2, 2]), "constant"),
    ]:
        with pytest.raises(ValueError, match=message):
            variance_test(*arguments)
    with pytest.raises(ValueError, match="ratio must be"):
        variance_test([1, 2], [1, 3], ratio=0)
    with pytest.raises(ValueError, match="level must"):
        variance_test([1, 2], [1, 3]).interval(95)
