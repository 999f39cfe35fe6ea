"""The built-in studies that resample, through the command line."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.areas.resampling import regression, rng, scipy_bootstrap, slope
from benchmarks.commands import per_replication
from benchmarks.harness import Ratio, seconds


def time_studies() -> Iterator[Ratio]:
    def coverage_in_scipy() -> Any:
        X, y, w = regression(100, 2)
        return scipy_bootstrap((X[:, 1].copy(), y, w), slope, 999, method="BCa").confidence_interval

    ours, summary = per_replication("bootstrap_coverage", 20_000, "scheme=pairs")
    widths = np.diff([coverage_in_scipy() for _ in range(200)])
    np.testing.assert_allclose(
        summary.query("method == 'bca' and measure == 'width'").value, widths.mean(), rtol=0.05
    )
    name = "`bootstrap_coverage`, pairs, n=100, B=999, five intervals against the peer's BCa"
    yield Ratio(name, ours, {"SciPy": seconds(coverage_in_scipy)}, 8)

    def errors_in_numpy() -> Any:
        x = rng.uniform(size=(100, 100))
        scale = (0.1 + abs(x - 0.5)) ** 1.5
        y, w = 3 - 7 * x + 10 * scale * rng.standard_t(10, x.shape), 1 / scale**2
        rest = y - slope(x, y, w)[:, None] * x
        return ((rest - (np.vecdot(w, rest) / w.sum(axis=1))[:, None]) ** 2).mean(axis=1)

    ours, summary = per_replication("prediction_error", 300_000, "procedure=true_unconditional")
    np.testing.assert_allclose(
        summary.query("measure == 'mean_mse'").value, errors_in_numpy().mean(), rtol=0.15
    )
    yield Ratio(
        "`prediction_error`, the true model", ours, {"NumPy, storing nothing": seconds(errors_in_numpy) / 100}
    )
