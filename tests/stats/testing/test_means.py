import numpy as np
import pandas as pd
import pytest
from numba import njit
from numpy.testing import assert_allclose
from reference import assert_matches, cases, table
from scipy import stats

from mcstudy.stats import t_test
from mcstudy.stats.testing import status
from mcstudy.stats.testing.means import two_sample_t
from mcstudy.stats.testing.samples import moments

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("case", cases("tests", "t_test"))
def test_against_r(case):
    params, data = case["params"], table(case)
    options = {
        "mu": params["mu"],
        "alternative": params["alternative"],
        "equal_var": params["type"] == "pooled",
    }
    if "group" in params:
        data = data[data[params["group"]].isin(params["groups"])]
        x, first = data[params["x"]], data[params["group"]] == params["groups"][0]
        tests = [t_test(x[first], x[~first], **options), t_test(x, group=first, **options)]
    else:
        tests = [t_test(data[params["x"]], data.get(params.get("y")), paired="y" in params, **options)]
    for test in tests:
        for field in ("statistic", "df", "p_value", "estimate", "se"):
            assert_matches(case, field, getattr(test, field))
        assert_matches(case, "ci", test.interval(params["level"]))


@pytest.mark.parametrize("equal_var", [True, False])
def test_leading_axes_broadcast(equal_var):
    x, y = RNG.normal(size=(3, 1, 37)), RNG.normal(1, 3, (4, 9))
    got, wanted = t_test(x, y, equal_var=equal_var), stats.ttest_ind(x, y[None], axis=-1, equal_var=equal_var)
    np.testing.assert_allclose(got.p_value, wanted.pvalue, rtol=1e-10)
    np.testing.assert_allclose(got.interval(0.9), wanted.confidence_interval(0.9), rtol=1e-10)
    assert got.statistic[2, 1] == t_test(x[2, 0], y[1], equal_var=equal_var).statistic


def test_groups_may_differ_in_size_from_row_to_row():
    x, group = RNG.normal(size=40), RNG.random((6, 40)) < 0.4
    wanted = [stats.ttest_ind(x[each], x[~each], equal_var=False).pvalue for each in group]
    np.testing.assert_allclose(t_test(x, group=group).p_value, wanted, rtol=1e-10)


def test_a_large_offset_costs_no_digits():
    x, y = RNG.integers(1000, size=(2, 501)) / 2**20
    assert t_test(x + 1e9, y + 1e9).statistic == pytest.approx(t_test(x, y).statistic, rel=1e-11)
    assert t_test(x + 1e9, mu=1e9).statistic == pytest.approx(t_test(x).statistic, rel=1e-11)


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e-100, 1e160, 1e300])
def test_the_unit_of_measurement_does_not_matter(scale):
    x, y = np.random.default_rng(0).normal(1, size=(2, 3, 9))
    big, other, group = scale * x, scale * y, np.arange(9) < 4
    for got, want in [
        (t_test(big, mu=scale), stats.ttest_1samp(x, 1, axis=-1)),
        (t_test(big, other), stats.ttest_ind(x, y, axis=-1, equal_var=False)),
        (t_test(big, other, paired=True), stats.ttest_rel(x, y, axis=-1)),
        (t_test(big, group=group, equal_var=True), stats.ttest_ind(x[:, :4], x[:, 4:], axis=-1)),
    ]:
        assert_allclose([got.statistic, got.df], [want.statistic, want.df], rtol=1e-12)
        assert_allclose(np.diff(got.interval(), axis=0) / scale, np.diff(want.confidence_interval(), axis=0))
    assert (t_test(np.full((2, 7), scale / 3)).status == status.CONSTANT).all()
    assert (t_test(big + scale / 3, big, paired=True).status == status.CONSTANT).all()


def test_a_bad_row_fails_alone():
    x, group = RNG.normal(size=(6, 10)), np.tile(np.arange(10.0) % 2, (6, 1))
    x[1, 3], x[2], group[3], group[4, 0], x[5, 0] = np.nan, 0.1, 1, 2, np.inf
    got = t_test(x, group=group)
    bad = status.BAD_VALUES
    assert got.status.tolist() == [status.OK, bad, status.CONSTANT, status.TOO_FEW, bad, bad]
    assert np.isnan([got.estimate[1:], got.p_value[1:], got.interval()[0][1:]]).all()
    assert got.p_value[0] == t_test(x[0], group=group[0]).p_value


def test_any_kind_of_array_gives_the_same_answer():
    x = np.array([3, 1, 4, 1, 5, 9])
    for same in x, x.astype("f4"), x.repeat(2)[::2], pd.Series(x), x.tolist():
        assert t_test(same) == t_test(x.astype(float))


def test_kernels_serve_compiled_code():
    x, y = RNG.normal(size=(2, 20))
    welch = njit(lambda x, y: two_sample_t(moments(x), moments(y), False, 0.0)[2])
    assert welch(x, y) == pytest.approx(stats.ttest_ind(x, y, equal_var=False).statistic)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, np.nan, 2],), {}, r"x\[1\] is nan"),
        (([1, 2], [np.inf, 1]), {"paired": True}, r"y\[0\] is inf"),
        (([1],), {}, "too few observations.*: 1"),
        (([], [1, 2]), {}, "too few observations.*: 0 and 2"),
        (([0.1] * 7,), {}, "constant"),
        (([1e308, 1.5e308],), {}, "too large"),
        (([1, 2], [1, 2, 3]), {"paired": True}, "x has 2 values, but y has 3"),
        (([1, 2],), {"paired": True}, "needs y"),
        (([1, 2, 3],), {"group": [0, 1, 2]}, r"group\[2\] is 2"),
        (([1, 2], [1, 2]), {"group": [0, 1]}, "cannot go with y"),
        (([1, 2],), {"alternative": "two.sided"}, "alternative must be one of"),
        (([1, 2],), {"mu": np.nan}, "mu must be"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        t_test(*arguments, **options)


@pytest.mark.parametrize("level", [0, 1000])
def test_differences_that_vary_by_rounding_alone_are_constant(level):
    values = level + np.random.default_rng(0).normal(size=30)
    with pytest.raises(ValueError, match="constant"):
        t_test(values + 0.1, values, paired=True)
