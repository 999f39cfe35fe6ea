import numpy as np
import pytest
from reference import assert_matches, cases, table

from mcstudy.stats import lowess


@pytest.mark.parametrize("case", cases("smoothers", "lowess"))
def test_reference(case):
    p, frame = case["params"], table(case)
    x, y = frame[p["x"]].to_numpy(), frame[p["y"]].to_numpy()
    order = x.argsort(kind="stable")
    assert_matches(case, "fit", lowess(x, y, p["f"], p["iter"], p["delta"])[order])
    if case["id"].endswith("default"):
        assert_matches(case, "fit", lowess(x + 1e3, y)[order])


@pytest.mark.parametrize("frac", [0.1, 0.3, 2 / 3, 1])
def test_a_line_is_reproduced_and_continued(frac):
    x = np.arange(20)
    np.testing.assert_allclose(lowess(x, x, frac), x, atol=1e-12)
    np.testing.assert_allclose(lowess(x + 1e9, x + 1e9, frac) - 1e9, x, atol=1e-12)
    if frac > 0.1:
        np.testing.assert_allclose(lowess(x, x, frac, at=[-5, 2.5, 30]), [-5, 2.5, 30])


def test_two_groups_give_their_means():
    x, y = np.repeat([0, 1], 10), np.arange(20)
    np.testing.assert_allclose(lowess(x, y), np.repeat([4.5, 14.5], 10))
    np.testing.assert_allclose(lowess(np.ones(20), y, 0.2), 9.5)
    assert lowess([1], [7]) == [7]


def test_weights_multiply_the_tricube():
    rng = np.random.default_rng(0)
    x, y, w = rng.random(60), rng.normal(size=60), rng.exponential(size=60)
    w[:10] = 0
    u = abs(x[10:] - x[20]) / np.sort(abs(x[10:] - x[20]))[24]
    line = np.polyfit(x[10:], y[10:], 1, w=np.sqrt(w[10:] * np.maximum(1 - u**3, 0) ** 3))
    assert lowess(x, y, 0.5, 0, 0, weights=w)[20] == pytest.approx(np.polyval(line, x[20]))
    np.testing.assert_array_equal(lowess(x, y, weights=w), lowess(x[10:], y[10:], weights=w[10:], at=x))


def test_a_bad_row_fails_alone():
    x, y = np.random.default_rng(1).random((2, 3, 30))
    x[1, 3] = np.nan
    got = lowess(x, y, weights=np.array([[1], [1], [0]]) * np.ones(30), at=x[:, :2], per_row=True)
    np.testing.assert_array_equal(got, [lowess(x[0], y[0])[:2], [np.nan] * 2, [np.nan] * 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, np.nan, 3]}, r"y\[1\] is nan"),
        ({"frac": 0}, "frac must be positive"),
        ({"frac": 1.5}, "frac.*not 1.5"),
        ({"iterations": -1}, "iterations.*not -1"),
        ({"delta": -1}, "delta.*not -1"),
        ({"at": np.inf}, "at is inf"),
        ({"weights": [0, 0, 0]}, "too few observations"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        lowess(**{"x": [1, 2, 3], "y": [1, 2, 3]} | change)
