"""Bootstraps, the jackknife, permutation tests and posterior draws."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.stats

from benchmarks.harness import Ratio, r_seconds, seconds
from mcstudy import stats

rng = np.random.default_rng(1)


def regression(n: int, p: int, *leading: int) -> tuple[Any, Any, Any]:
    X = rng.uniform(size=(*leading, n, p))
    X[..., 0] = 1
    scale = (0.1 + abs(X[..., 1] - 0.5)) ** 1.5
    return X, 3 - 7 * X[..., 1] + 10 * scale * rng.standard_t(10, scale.shape), scale**-2


def slope(x: Any, y: Any, w: Any, axis: int = -1) -> Any:
    total, wx = w.sum(axis), w * x
    sx, sy = wx.sum(axis), np.vecdot(w, y)
    return (total * np.vecdot(wx, y) - sx * sy) / (total * np.vecdot(wx, x) - sx * sx)


def scipy_bootstrap(
    data: tuple[Any, ...], statistic: Callable[..., Any], resamples: int, **options: Any
) -> Any:
    """In batches that fit the cache, where SciPy is at its fastest."""
    options = {
        "method": "percentile",
        "batch": max(1, 50_000 // data[0].size),
        "paired": len(data) > 1,
    } | options
    return scipy.stats.bootstrap(data, statistic, n_resamples=resamples, rng=rng, axis=-1, **options)


def agree(ours: Any, theirs: Any, resamples: int) -> None:
    """Two standard errors, within the Monte Carlo error of the resamples."""
    np.testing.assert_allclose(np.mean(ours), np.mean(theirs), rtol=6 / np.sqrt(resamples))


def against_scipy(
    name: str,
    ours: Callable[[], Any],
    peer: Callable[[], Any],
    resamples: int,
    target: float = 2,
    **others: Any,
) -> Ratio:
    agree(ours().se, peer().standard_error, resamples)
    return Ratio(
        name, seconds(lambda: ours().interval("percentile")), {"SciPy": seconds(peer), **others}, target
    )


def time_targets() -> Iterator[Ratio]:
    X, y, w = regression(100, 2)
    x = X[:, 1].copy()
    in_r = "boot(cbind(X, y, w), function(d, i) lm.wfit(d[i, 1:2], d[i, 3], d[i, 4])$coefficients, 1e4)"
    yield against_scipy(
        "pairs bootstrap of WLS, n=100, B=10⁴",
        lambda: stats.bootstrap((X, y, w), "wls", 10_000, rng).select(1),
        lambda: scipy_bootstrap((x, y, w), slope, 10_000),
        10_000,
        8,
        **{"R boot": r_seconds(in_r, "boot", X=X, y=y, w=w)},
    )
    values = rng.exponential(size=1000)
    for name, function in (("mean", np.mean), ("median", np.median)):
        yield against_scipy(
            f"bootstrap of a {name}, n=1,000, B=10⁴",
            lambda name=name: stats.bootstrap(values, name, 10_000, rng),
            lambda function=function: scipy_bootstrap((values,), function, 10_000),
            10_000,
            8,
        )
