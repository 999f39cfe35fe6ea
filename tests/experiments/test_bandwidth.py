import numpy as np
import pytest

import mcstudy

pytestmark = pytest.mark.usefixtures("here")

# Bias and MSE of `window` at n=500, h=5, by threshold and point; exact.
EXACT = {
    (0.25, 5): (-0.009163, 0.256076),
    (0.25, 25): (-0.004904, 0.239284),
    (0.25, 45): (-0.002310, 0.231222),
    (0.5, 5): (-0.030632, 0.427100),
    (0.5, 25): (-0.021213, 0.330203),
    (0.5, 45): (-0.013589, 0.278306),
}


def test_bias_and_mse_of_the_window():
    found = mcstudy.run(
        "bandwidth", methods="window", h=5, threshold=[0.25, 0.5], at=[5, 25, 45], replications=100_000
    )
    summary = found.summary().set_index(["threshold", "at", "measure"])
    for cell, values in EXACT.items():
        for measure, exact in zip(("bias", "mse"), values, strict=True):
            assert abs(summary.value[*cell, measure] - exact) < 4 * summary.mcse[*cell, measure]


@pytest.mark.parametrize(
    ("outcome", "n", "widest", "best", "mse"),
    [
        ("steep", 500, 30, 10.667, 0.185352),
        ("steep", 10_000, 10, 9, 0.00951767),
        ("flat", 500, 50, 50, 0.0192691),
        ("sine", 2000, 20, 3.111, 0.235065),
    ],
)
def test_the_best_width(outcome, n, widest, best, mse):
    grid = np.linspace(1, widest, 10)
    found = mcstudy.run("bandwidth", methods="window", outcome=outcome, n=n, h=grid, replications=50_000)
    winner = found.summary().query("measure == 'mse'").sort_values("value").iloc[0]
    assert winner.h == pytest.approx(best, abs=1e-3)
    assert abs(winner.value - mse) < 4 * winner.mcse


def test_all_methods_against_their_formulas_and_an_empty_window_fails():
    frame = mcstudy.run("bandwidth", h=[1e-4, 4], replications=10).replications.query("replication == 9")
    data = mcstudy.replay("results/bandwidth", 9)
    u, y = (data["w"][data["treated"]] - 25) / 4, data["y"][data["treated"]]
    weights = {
        "window": abs(u) < 0.5,
        "gaussian": np.exp(-(u**2) / 2),
        "epanechnikov": np.maximum(1 - u**2, 0),
    }
    estimates = frame.query("h == 4").set_index("method").estimate.to_dict()
    assert estimates == pytest.approx(
        {name: np.average(y, weights=w) for name, w in weights.items()}, rel=1e-12
    )
    assert "not finite" in frame.query("h < 1 and method == 'window'").error.item()
