import numpy as np
import pytest
import scipy.stats

from mcstudy.random import BlockGenerator
from mcstudy.stats import permutation_test
from mcstudy.stats.resampling.shuffles import Shuffler

rng = np.random.default_rng(8)
x, y = rng.normal(size=(2, 30)).round(1) + np.array([[0.4], [0]])


def difference(a, b, axis=-1):
    return a.mean(axis) - b.mean(axis)


def welch(a, b, axis=-1):
    return difference(a, b) / np.sqrt(
        a.var(axis, ddof=1) / a.shape[axis] + b.var(axis, ddof=1) / b.shape[axis]
    )


def paired_t(a, b, axis=-1):
    return difference(a, b) / (a - b).std(axis, ddof=1) * np.sqrt(a.shape[axis])


def correlation(a, b, axis=-1):
    return (scipy.stats.zscore(a, axis) * scipy.stats.zscore(b, axis)).mean(axis)


TESTS = [
    ("independent", "mean", difference, (5, 7)),
    ("independent", "t", welch, (7, 4)),
    ("paired", "mean", difference, (9, 9)),
    ("paired", "t", paired_t, (9, 9)),
    ("association", "correlation", correlation, (6, 6)),
]


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(("kind", "name", "function", "sizes"), TESTS)
def test_exact_p_values_with_ties_match_scipy(kind, name, function, sizes, alternative):
    data = x[: sizes[0]], y[: sizes[1]]
    if kind == "association":
        want = scipy.stats.permutation_test(
            data[1:],
            lambda b, axis: function(data[0], b),
            permutation_type="pairings",
            alternative=alternative,
        )
    else:
        theirs = "samples" if kind == "paired" else kind
        want = scipy.stats.permutation_test(data, function, permutation_type=theirs, alternative=alternative)
    for statistic in (name, function):
        got = permutation_test(data, statistic, rng=1, kind=kind, alternative=alternative, vectorized=True)
        assert got.exact
        np.testing.assert_allclose([got.statistic, got.p_value], [want.statistic, want.pvalue], rtol=1e-12)


@pytest.mark.parametrize(("kind", "name", "function", "sizes"), TESTS)
def test_random_rearrangements_approach_the_exact_p_value(kind, name, function, sizes):
    data = x[: sizes[0]], y[: sizes[1]]
    exact = permutation_test(data, name, rng=1, kind=kind, alternative="less").p_value
    for statistic in (name, function):
        copies = tuple(np.tile(each, (200, 1)) for each in data)
        options = {"kind": kind, "alternative": "less", "vectorized": True}
        got = permutation_test(copies, statistic, 99, BlockGenerator(1, 0, 200), **options)
        assert not got.exact
        assert got.p_value.mean() == pytest.approx((1 + 99 * exact) / 100, abs=0.014)


def test_one_sample_flips_signs():
    for statistic in ("mean", np.mean):
        assert permutation_test(np.arange(1, 9), statistic, kind="paired").p_value == 2 / 256


def test_the_level_is_kept_and_a_bad_row_fails_alone():
    data = np.random.default_rng(1).exponential(size=(5001, 27))
    data[0, 3] = np.inf
    p_values = permutation_test((data[:, :7], data[:, 7:]), "t", 199, 2).p_value
    assert np.isnan(p_values[0])
    assert (p_values[1:] <= 0.05).mean() == pytest.approx(0.05, abs=0.011)
    assert p_values[1:].min() == 2 / 200


def test_timestamps_give_the_same_test():
    near, far = (permutation_test(((10 * x).round() + t, (10 * y).round() + t), rng=1) for t in (0, 1e12))
    assert (near.statistic, near.p_value) == (far.statistic, far.p_value)


def test_rows_are_exchanged_within_strata_only():
    strata = np.arange(60) % 3
    assert not permutation_test((strata[:30], strata[30:]), "mean", 99, 1, strata=strata).null.any()
    assert permutation_test((strata[:30], strata[30:]), "mean", 99, 1).null.any()


def test_three_groups_agree_with_the_f_test():
    groups = x[:20], y, x[20:]
    got = permutation_test(
        groups,
        lambda *each: scipy.stats.f_oneway(*each, axis=-1).statistic,
        rng=1,
        alternative="greater",
        vectorized=True,
    )
    assert got.p_value == pytest.approx(scipy.stats.f_oneway(*groups).pvalue, abs=0.02)


@pytest.mark.parametrize(("strata", "orders"), [(None, 120), (np.array([1, 0, 1, 0, 1]), 12)])
def test_orders_are_uniform_and_independent(strata, orders):
    drawn = Shuffler(5, strata, 5).draw(np.array([3], np.uint64), 0, 300_000)[0]
    codes = np.unique(drawn @ 5 ** np.arange(5), return_inverse=True)[1]
    assert codes.max() + 1 == orders
    assert scipy.stats.chisquare(np.bincount(codes[::2] * orders + codes[1::2])).pvalue > 1e-4


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (x, {}, "two arrays"),
        ((x, y[:5]), {"kind": "paired"}, "same number of rows"),
        ((x, [1.0]), {}, "at least 2 rows"),
        ((x, [1, np.nan]), {}, r"data\[1\]\[1\] is nan"),
        ((x, y), {"kind": "association"}, "'correlation', not 't'"),
        ((x, y), {"alternative": "both"}, "not 'both'"),
        ((x, y), {"strata": np.zeros(30)}, "each of the 60 rows"),
        ((x, y), {"statistic": np.subtract}, "one number"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        permutation_test(data, rng=1, **options)


def test_a_huge_t_is_reported_accurately():
    for kind, direct in (("independent", welch), ("paired", paired_t)):
        got = permutation_test((x + 1e9, y), "t", 99, 1, kind=kind)
        assert (got.statistic, got.p_value) == pytest.approx((direct(x + 1e9, y), 0.02))


def test_a_built_in_refuses_an_axis():
    with pytest.raises(ValueError, match="axis is for a function"):
        permutation_test((np.eye(4), np.eye(4)), axis=0, rng=1)
