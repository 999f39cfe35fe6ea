import numpy as np
import pytest
from reference import assert_matches, cases, table

from mcstudy.random import BlockGenerator
from mcstudy.stats import kernel_smooth, select_bandwidth


def draw(shape):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, shape).round(1)
    return x, np.sin(x) + rng.normal(0, 0.3, shape), rng.exponential(size=shape) * (rng.random(shape) < 0.8)


def refitted(x, y, w, widths, kernel, degree, folds):
    errors = [
        y[i] - kernel_smooth(x, y, x[i], widths, kernel, degree, w * (folds != folds[i]))
        for i in np.flatnonzero(w)
    ]
    return np.average(np.square(errors), axis=0, weights=w[w > 0])


@pytest.mark.parametrize("case", cases("smoothers", "loo_bandwidth"))
def test_reference(case):
    p, frame = case["params"], table(case)
    choice = select_bandwidth(frame[p["x"]], frame[p["y"]], p["h_grid"], p["kernel"], p["degree"])
    assert_matches(case, "loo_mse", choice.mse)
    assert_matches(case, "best_h", choice.bandwidth)


@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov", "gaussian"])
@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("folds", [None, np.array(list("abcde") * 24)])
def test_errors_equal_those_of_refitting(kernel, degree, folds):
    x, y, w = draw(120)
    widths = [0.02, 0.15, 0.55, 1.25, 40]
    want = refitted(x, y, w, widths, kernel, degree, np.arange(120) if folds is None else folds)
    got = select_bandwidth(x, y, widths, kernel, degree, w, folds=folds)
    np.testing.assert_allclose(got.mse, want, rtol=1e-8)
    assert got.bandwidth == widths[np.nanargmin(want)]


@pytest.mark.parametrize("folds", [None, 5])
def test_zero_weights_are_deleted_rows(folds):
    x, y, w = draw(80)
    kept = select_bandwidth(x[w > 0], y[w > 0], folds=folds, rng=1)
    weighted = select_bandwidth(x, y, weights=w > 0, folds=folds, rng=1)
    np.testing.assert_array_equal(weighted.candidates, kept.candidates)
    np.testing.assert_allclose(weighted.mse, kept.mse, rtol=1e-13)  # ties are summed in another order


def test_random_folds():
    x, y, _ = draw((3, 40))
    one_each = select_bandwidth(x, y, folds=40, rng=0)
    np.testing.assert_allclose(one_each.mse, select_bandwidth(x, y).mse, rtol=1e-9)
    block = select_bandwidth(x, y, folds=4, rng=BlockGenerator(7, 0, 3))
    last = select_bandwidth(x[2:], y[2:], folds=4, rng=BlockGenerator(7, 2, 1))
    other = select_bandwidth(x[2:], y[2:], folds=4, rng=BlockGenerator(7, 3, 1))
    np.testing.assert_array_equal(block.mse[2:], last.mse)
    assert (other.mse != last.mse).all()


@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov", "gaussian"])
@pytest.mark.parametrize("folds", [None, 10])
def test_small_noisy_samples_always_get_a_bandwidth(kernel, folds):
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 10, (200, 50))
    y = np.sin(x) + np.sin(3 * x) + rng.normal(0, 0.5, x.shape)
    h = select_bandwidth(x, y, kernel=kernel, degree=1, folds=folds, rng=rng).bandwidth
    assert ((h > 0) & np.isfinite(h)).all()
    assert np.median(h) < 2


def test_a_bad_row_fails_alone():
    x, y, w = draw((3, 30))
    y[1, 4], w[2, 1:] = np.nan, 0
    choice = select_bandwidth(x, y, weights=w)
    assert list(choice.status) == [0, 1, 2]
    alone = select_bandwidth(x[0], y[0], weights=w[0]).bandwidth
    np.testing.assert_array_equal(choice.bandwidth, [alone, np.nan, np.nan])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, np.nan, 3]}, r"y\[1\] is nan"),
        ({"candidates": [1, 0]}, r"candidates\[1\] is 0"),
        ({"candidates": []}, "list of bandwidths"),
        ({"candidates": [0.5], "kernel": "uniform"}, "no candidate leaves"),
        ({"folds": 1}, "folds.*from 2 to 3, not 1"),
        ({"folds": [0, 1]}, "label the 3 observations"),
        ({"folds": [0, 1, np.nan]}, r"folds\[2\] is nan"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        select_bandwidth(**{"x": [1, 2, 3], "y": [1, 2, 3]} | change)
