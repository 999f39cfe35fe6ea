import numpy as np
import pandas as pd
import pytest

from mcstudy.stats import stratum_means


@pytest.mark.parametrize(
    "levels", [np.arange(6), np.array([-3.5, 0, 0.1, 7, 1e9]), np.array(list("cab")), 2**60 + np.arange(4)]
)
def test_equals_a_groupby(levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.choice(levels, 200), "y": 1e9 + rng.normal(size=200)})
    fit, groups = stratum_means(frame.x, frame.y), (frame.y - 1e9).groupby(frame.x)
    assert list(fit.strata) == sorted(levels)
    np.testing.assert_allclose(fit.mean - 1e9, groups.mean(), atol=2e-7)
    np.testing.assert_allclose(fit.se, groups.sem(), rtol=1e-12)
    np.testing.assert_array_equal(fit.count, groups.size())
    np.testing.assert_allclose(fit.predict(frame.x) - 1e9, groups.transform("mean"), atol=2e-7)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical])
@pytest.mark.parametrize("labels", [["b", "a"], [2**60 + 1, 2**60]])
def test_given_strata_keep_their_order_and_identity(kind, labels):
    fit = stratum_means(kind([labels[1], labels[0], labels[1]]), [1, 7, 3], strata=labels)
    assert list(fit.strata) == labels and list(fit.mean) == [7, 2] and fit.predict(labels[1]) == 2


def test_many_strata_are_all_found():
    x = np.random.default_rng(0).integers(9000, size=30_000) / 7
    fit, (strata, counts) = stratum_means(x, x), np.unique(x, return_counts=True)
    np.testing.assert_array_equal([fit.strata, fit.count], [strata, counts])


def test_unknown_text_fails_its_own_row():
    fit = stratum_means([["a", "b"], ["a", "c"]], [[1, 2], [3, 4]], strata=["a", "b"])
    np.testing.assert_array_equal(fit.mean, [[1, 2], [np.nan, np.nan]])


def test_weights_and_empty_strata():
    fit = stratum_means([1, 1, 1, 2, 3], [99, 1, 5, 7, 8], strata=[3, 2, 1, 0], weights=[0, 3, 1, 2, 0])
    np.testing.assert_allclose(fit.mean, [np.nan, 7, 2, np.nan])
    np.testing.assert_allclose(fit.se, [np.nan, np.nan, np.sqrt((3 + 9) / 4), np.nan])
    np.testing.assert_allclose(fit.count, [0, 1, 2, 0])
    np.testing.assert_allclose(fit.share, [0.2, 0.2, 0.6, 0])
    assert np.isnan(fit.standardized)


def test_a_bad_row_fails_alone():
    x, y = [[0, 0, 1], [0, 5, 1], [0, 0, 1]], [[1, 3, 8], [1, 3, 8], [1, np.nan, 8]]
    fit = stratum_means(x, y, strata=range(3))
    assert list(fit.status) == [0, 1, 1]
    assert fit.strata.shape == (3, 3)
    np.testing.assert_allclose(fit.standardized, [4, np.nan, np.nan])
    np.testing.assert_allclose(fit.predict(1), [8, np.nan, np.nan])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, np.nan, 3]}, r"x\[1\] is nan"),
        ({"x": pd.Series(["a", None, "b"])}, r"x\[1\] is"),
        ({"x": np.array(["a", 1, "b"], object)}, r"all text or all numbers, but x\[1\] is 1"),
        ({"x": list("abc"), "strata": list("ac")}, r"among the strata, but x\[1\] is b"),
        ({"strata": [1, 2]}, r"among the strata, but x\[2\] is 3"),
        ({"strata": [1, 2, 3, 3]}, "distinct values"),
        ({"x": [[1, 2, 3]]}, "strata must be given"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        stratum_means(**{"x": [1, 2, 3], "y": [1, 2, 3]} | change)


@pytest.mark.parametrize("strata", [[-1, 0, 1], [0.5, 1.5, 2.5], [0, 1, 3]])
def test_a_value_without_weight_cannot_disturb_its_stratum(strata):
    x = np.take(strata, [0, 0, 0, 0, 2])
    result = stratum_means(x, [1e200, 1, 3, -1e200, 7], strata, weights=[0, 1, 1, 0, 1])
    np.testing.assert_array_equal([result.mean, result.se], [[2, np.nan, 7], [1, np.nan, np.nan]])
