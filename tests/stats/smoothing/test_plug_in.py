import numpy as np
import pytest
from reference import assert_matches, cases, table

from mcstudy.stats import dpill


@pytest.mark.parametrize("case", cases("smoothers", "dpill"))
def test_reference(case):
    p, frame = case["params"], table(case)
    settings = {name: p[name] for name in ("blockmax", "divisor", "trim", "proptrun", "gridsize")}
    assert_matches(case, "h", dpill(frame[p["x"]], frame[p["y"]], **settings))
    assert_matches(case, "h", dpill(1e3 * frame[p["x"]] + 1e9, frame[p["y"]] + 1e9) / 1e3)


def test_small_noisy_samples_always_get_a_bandwidth():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 10, (200, 50))
    h = dpill(x, np.sin(x) + np.sin(3 * x) + rng.normal(0, 0.1, x.shape))
    assert ((h > 0) & (h < 3)).all()


@pytest.mark.parametrize("curve", [np.zeros_like, np.positive, np.square, np.sin])
def test_data_without_noise_get_a_bandwidth(curve):
    x = np.linspace(0, 5, 100)
    assert 0 < dpill(x, curve(x)) < np.inf


def test_large_weighted_samples_approach_the_optimum():
    rng = np.random.default_rng(3)
    x, w = rng.uniform(0, 2 * np.pi, 50_000), rng.choice([0.2, 1.8], 50_000)
    y = np.sin(x) + rng.normal(size=len(x)) / np.sqrt(w)
    optimum = (2 * np.pi / (2 * np.sqrt(np.pi) * 0.5 * len(x))) ** 0.2
    assert dpill(x, y, 1000 * w) == pytest.approx(optimum, rel=0.06)


def test_zero_weights_are_deleted_and_a_bad_row_fails_alone():
    x, y = np.random.default_rng(1).random((2, 3, 80))
    w = np.ones((3, 80))
    w[0, 60:], y[1, 0], w[2, 5:] = 0, np.nan, 0
    np.testing.assert_array_equal(dpill(x, y, w), [dpill(x[0, :60], y[0, :60]), np.nan, np.nan])
    with pytest.raises(ValueError, match="dpill needs 6"):
        dpill(x[2], y[2], w[2])
    with pytest.raises(ValueError, match=r"trim.*not 0\.5"):
        dpill(x, y, trim=0.5)
