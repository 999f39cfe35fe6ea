import dataclasses

import direct_sur
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcstudy.random import BlockGenerator, inside_study
from mcstudy.stats import sur, sur_search
from mcstudy.stats.systems.scoring import normal_crps


def draw(seed, n=30, p=6, m=2, noise=1.0, leading=()):
    rng = np.random.default_rng(seed)
    X = rng.normal(0.5, 1, (*leading, n, p))
    errors = rng.normal(size=(*leading, n, m)) + rng.normal(size=(*leading, n, 1))
    return X, X[..., 1 : m + 1] + 0.5 * X[..., :1] + noise * errors


def permutations(count, n):
    return np.random.default_rng(n).permuted(np.tile(np.arange(n), (count, 1)), axis=1)


def assert_as_direct(X, Y, splits=3, **options):
    options["splits"] = permutations(splits, len(X))
    found = sur_search(X, Y, **options)
    lists, inclusion, counts = direct_sur.search(X, Y, **options)
    if not {"rmse", "crps"} & set(found.metrics):
        counts[2] = 0
    assert [found.models, found.failures, found.split_failures] == counts
    for (metric, target), models in lists.items():
        at = found.metrics.index(metric), found.targets.index(f"y{target}")
        assert_allclose(found.inclusion[at], inclusion[metric, target], rtol=1e-7, atol=1e-12)
        assert np.isposinf(found.values[at][len(models) :]).all()
        assert (found.group[at][len(models) :] == -1).all()
        for rank, (value, group, variables, free, coef) in enumerate(models):
            assert found.values[at][rank] == pytest.approx(value, rel=1e-9)
            assert found.group[at][rank] == group
            assert_array_equal(np.flatnonzero(found.variables[at][rank]), np.sort(variables))
            assert_array_equal(np.flatnonzero(found.free[at][rank]), np.sort(free))
            assert_allclose(found.coef[at][rank, variables], coef, rtol=1e-7, atol=1e-12)
    return found


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {"sizes": [[1, 2]]}),
        ({"p": 18, "noise": 3}, {"sizes": [[1, 2], [3]], "pools": [5], "significance": 0.1, "splits": 6}),
        ({"m": 3, "noise": 2}, {"sizes": [[3, 4]], "significance": 0.05, "rounds": 5, "splits": 9}),
        ({"p": 9}, {"sizes": [[1], [2], [3, 4]], "pools": [6, 5], "best": 4, "significance": 0.3}),
        (
            {"m": 4},
            {"sizes": [[1], [2]], "pools": [3], "groups": [[0], [1, 0], [1, 2, 3]], "targets": [2, 0]},
        ),
        ({}, {"sizes": [[0, 1], [2]], "pools": [3], "intercept": True, "always": [4], "significance": 0.1}),
        ({"m": 1}, {"sizes": [[0, 1]], "significance": 0.1, "splits": 7, "train": 0.5}),
        ({"n": 301, "p": 4}, {"sizes": [[2]], "significance": 0.1, "splits": 8, "metrics": ["sic", "crps"]}),
        ({}, {"sizes": [[1], [2]], "pools": [3], "metrics": ["rmse"]}),
        ({}, {"sizes": [[1], [2]], "pools": [3], "metrics": ["aic"], "significance": 0.1, "rounds": 0}),
        ({"n": 11, "p": 14}, {"sizes": [[1], [2]], "pools": [6], "significance": 0.1}),
    ],
)
def test_lists_and_weights_equal_the_direct_formulas(shape, options):
    assert_as_direct(*draw(1, **shape), **options)


def test_singular_fits_are_counted_and_skipped():
    X, Y = draw(2)
    X[:, 3], X[:, 4], X[:, 5] = 2 * X[:, 1], 7.0, np.arange(30) == permutations(3, 30)[0, -1]
    found = assert_as_direct(X, Y, sizes=[[1, 2]], intercept=True, significance=0.1)
    assert found.failures == 1 + 5 + 1  # the constant alone and in pairs, and the collinear pair
    assert found.split_failures > 0
    assert not found.inclusion[..., 4].any()


def test_models_too_large_for_the_rows_fail_and_the_rest_go_on():
    found = assert_as_direct(*draw(3, n=7), sizes=[[1, 4, 6]])
    assert (found.failures, found.split_failures) == (1, 15 * 3)


def test_a_model_with_no_survivors_predicts_zero():
    X, Y = np.random.default_rng(4).normal(size=(2, 30, 2))
    found = assert_as_direct(X, Y, sizes=[[1, 2]], significance=1e-9)
    assert not found.free.any()
    assert_array_equal(found.variables[0, 0, :3], [[1, 0], [0, 1], [1, 1]])  # ties go to the earlier model


def test_timestamps_and_tiny_noise_keep_their_digits():
    X, Y = (np.round(each * 1024) / 1024 for each in draw(5))
    options = {"sizes": [1, 2, 3], "intercept": True, "significance": 0.1, "rng": 0}
    near, far = sur_search(X, Y, **options), sur_search(X + 1e9, Y + 1e9, **options)
    assert_allclose(far.values, near.values, rtol=1e-10)
    X, Y = draw(5, noise=1e-9)
    found = sur_search(X, Y, 3, metrics="aic")
    assert_array_equal(np.flatnonzero(found.variables[0, 0, 0]), [0, 1, 2])
    assert found.values[0, 0, 0] == pytest.approx(sur(X[:, :3], Y).aic, abs=1e-4)


def test_nearly_collinear_regressors_are_restricted_accurately():
    X, Y = draw(6, p=3)
    X = np.c_[X, X[:, 0] + 1e-6 * np.random.default_rng(0).normal(size=30)]
    found, fit = sur_search(X, Y, 4, metrics="aic", significance=0.01), sur(X, Y, significance=0.01)
    assert not fit.free[[0, 3]].any()
    assert_allclose(found.coef[0, :, 0].ravel(), fit.coef, rtol=1e-7)
    assert found.values[0, 0, 0] == pytest.approx(fit.aic, rel=1e-9)


def test_crps_equals_its_formula_far_into_the_tail():
    errors = np.r_[np.linspace(-30, 30, 601), 1e8]
    assert_allclose([normal_crps(e, 4.0) for e in errors], direct_sur.crps(errors, 2.0), rtol=1e-13)


def test_a_block_equals_its_rows_and_marks_bad_ones():
    X, Y = draw(7, leading=(2, 3))
    X[0, 1, 4, 2], Y[1, 0, :, 1] = np.nan, Y[1, 0, :, 0]
    options = {"sizes": [[1], [2]], "pools": 3, "significance": 0.1, "splits": permutations(4, 30)}
    block = sur_search(X, Y, **options)
    assert_array_equal(block.status, [[0, 1, 0], [3, 0, 0]])
    assert (
        np.isnan(block.values[block.status > 0]).all() and np.isnan(block.inclusion[block.status > 0]).all()
    )
    for index in zip(*np.nonzero(block.status == 0), strict=True):
        alone = sur_search(X[index], Y[index], **options)
        for field in dataclasses.fields(block)[:10]:
            assert_array_equal(getattr(block, field.name)[index], getattr(alone, field.name))


def test_random_splits_follow_each_replications_stream():
    X, Y = draw(8)
    whole = sur_search(np.stack([X] * 5), Y, 2, rng=BlockGenerator(1, 0, 5)).values
    assert_array_equal(sur_search(np.stack([X] * 2), Y, 2, rng=BlockGenerator(1, 3, 2)).values, whole[3:])
    assert len(set(whole[:, 2, 0, 0])) == 5 and len(set(whole[:, 0, 0, 0])) == 1
    with inside_study():
        assert sur_search(X, Y, 2, metrics="sic").models == 15
        with pytest.raises(ValueError, match="rng is required"):
            sur_search(X, Y, 2)


def test_tables_use_the_frames_names():
    X, Y = draw(9, n=200, noise=0.2)
    X, Y = pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(Y, columns=["u", "v"])
    found = sur_search(X, Y, [1, 2], always="a", targets=["v"], significance=0.001, best=99, rng=0)
    table = found.best("sic", "v")
    assert len(table) == 15 and table["sic"].diff().min() > -1e-9
    assert table.iloc[0, 1:].tolist() == [("u", "v"), ("a", "b", "c"), ("a", "c")]
    assert_allclose(found.inclusion_table("sic")["v"], [1, 0, 1, 0, 0, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 7}, "7 candidates in a model, but there are 6"),
        ({"sizes": [[1, 2], [2]], "pools": 3}, "none twice"),
        ({"sizes": []}, "one or more sizes"),
        ({"sizes": [1.5]}, "each size must be a whole number"),
        ({"sizes": [[1], [2]]}, "pools needs a count"),
        ({"sizes": [[1], [4]], "pools": 2}, "no subset of size 4"),
        ({"sizes": [[1], [5]], "pools": 5, "best": 1, "metrics": "aic"}, "pool has fewer candidates"),
        ({"groups": [0, 1]}, "list of lists"),
        ({"groups": [[0, 2]]}, "groups has 2"),
        ({"groups": [[0], [1]], "targets": [0]}, "holds none of the targets"),
        ({"groups": [[0]], "targets": [1]}, "targets must be"),
        ({"always": ["z"]}, "always has 'z'"),
        ({"metrics": ["bic"]}, "each metric must be one of"),
        ({"significance": 10}, "significance must be a p-value"),
        ({"train": 0.99}, "leaves rows to train and to test"),
        ({"train": 0.05}, "training rows .there are 2"),
        ({"splits": [[0] * 30]}, "permutation of 0 to 29"),
        ({"splits": 10**9}, "past the limit"),
        ({"best": 0}, "best must be"),
        ({"Y": np.ones((29, 2))}, "same rows"),
        ({"Y": np.full((30, 2), np.inf)}, r"Y\[0, 0\] is inf"),
        ({"X": np.full((30, 2), 1e200)}, "rescale"),
        ({"X": np.zeros((30, 2))}, "singular"),
        ({"X": np.ones((30, 100)), "sizes": 20}, "the limit is 100,000,000"),
    ],
)
def test_bad_input_is_named(options, message):
    X, Y = draw(10)
    with pytest.raises(ValueError, match=message):
        sur_search(**{"X": X, "Y": Y, "sizes": 1, "rng": 0, **options})
