"""Bootstraps, the jackknife, permutation tests and posterior draws."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
import pandas as pd
import scipy.stats

from benchmarks.harness import Limit, Ratio, r_seconds, seconds
from mcstudy import stats
from mcstudy.stats.resampling.draws import fill_indices
from mcstudy.stats.resampling.kernels import bootstrap_means, bootstrap_medians, bootstrap_sums, bootstrap_wls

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


def time_sizes() -> Iterator[Ratio]:
    for name, function, n, resamples in (
        ("mean", np.mean, 10, 999),
        ("mean", np.mean, 7777, 999),
        ("mean", np.mean, 10**6, 30),
        ("median", np.median, 11, 9999),
        ("median", np.median, 10**6, 20),
        ("sd", lambda v, axis: v.std(axis, ddof=1), 333, 1999),
    ):
        values = rng.exponential(size=n).round(3)
        yield against_scipy(
            f"bootstrap of the {name}, n={n:,}, B={resamples:,}",
            partial(stats.bootstrap, values, name, resamples, rng),
            partial(scipy_bootstrap, (values,), function, resamples),
            resamples,
        )
    block = rng.exponential(size=(500, 25))
    yield against_scipy(
        "bootstrap of a mean, a block of 500, n=25, B=199",
        partial(stats.bootstrap, block, "mean", 199, rng),
        partial(scipy_bootstrap, (block,), np.mean, 199),
        199,
    )


def normal_equations(X: Any, y: Any, w: Any, resamples: int) -> Any:
    """A pairs bootstrap in NumPy: counts as weights, in batches."""
    n, coefs = len(y), []
    for size in np.diff([*range(0, resamples, max(1, 100_000 // X.size)), resamples]):
        drawn = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
        weighted = X.T * (w * np.bincount(drawn.ravel(), minlength=size * n).reshape(size, n))[:, None]
        coefs.append(np.linalg.solve(weighted @ X, weighted @ y[:, None])[..., 0])
    return np.concatenate(coefs)


def against_numpy(name: str, ours: Callable[[], Any], peer: Callable[[], Any], target: float = 2) -> Ratio:
    theirs = peer()
    agree(ours().se, theirs.std(axis=0, ddof=1), len(theirs))
    return Ratio(name, seconds(ours), {"NumPy": seconds(peer)}, target)


def time_designs() -> Iterator[Ratio]:
    for n, p, resamples in ((25, 3, 999), (500, 10, 999), (1001, 50, 199), (10**6, 2, 20)):
        data = regression(n, p)
        yield against_numpy(
            f"pairs bootstrap of WLS, n={n:,}, p={p}, B={resamples}",
            partial(stats.bootstrap, data, "wls", resamples, rng),
            partial(normal_equations, *data, resamples),
            1 if p == 50 else 2,
        )
    X, y, w = regression(100, 3)
    table = pd.DataFrame({"y": y, "a": X[:, 1], "b": X[:, 2], "w": w})
    yield against_numpy(
        "pairs bootstrap of a formula, n=100, B=9,999",
        partial(stats.bootstrap, table, "y ~ a + b", 9999, rng, weights="w"),
        partial(normal_equations, X, y, w, 9999),
    )


def time_schemes() -> Iterator[Ratio]:
    n, resamples, batches = 200, 5000, 20
    X, y, w = regression(n, 2)
    fit, size, x = stats.wls(X, y, w), (resamples // batches, n), X[:, 1].copy()
    e, solver = np.sqrt(w) * fit.residuals, np.linalg.pinv(X * np.sqrt(w)[:, None]).T

    def batched(draw: Callable[[], Any]) -> Callable[[], Any]:
        return lambda: np.concatenate([draw() for _ in range(batches)])

    def x_and_residual() -> Any:
        rows, errors = rng.integers(n, size=size), e[rng.integers(n, size=size)]
        weights = w[rows]
        return slope(x[rows], errors / np.sqrt(weights), weights)

    for scheme, draw in {
        "residual": lambda: e[rng.integers(n, size=size)] @ solver[:, 1],
        "x_and_residual": x_and_residual,
        "wild": lambda: (2.0 * rng.integers(2, size=size, dtype=bool) - 1) @ (e * solver[:, 1]),
        "parametric": lambda: rng.standard_normal(size) @ (np.sqrt(fit.sigma2) * solver[:, 1]),
    }.items():
        yield against_numpy(
            f"{scheme} bootstrap of WLS, n={n}, B={resamples:,}",
            lambda scheme=scheme: stats.bootstrap((X, y, w), "wls", resamples, rng, scheme=scheme).select(1),
            batched(draw),
        )
    groups, totals = np.arange(n) // 4, y.reshape(-1, 4).sum(axis=1)
    wrapped = np.r_[y, y[:9]]
    for name, options, draw in (
        ("cluster", {"clusters": groups}, lambda: totals[rng.integers(50, size=(size[0], 50))].sum(1) / n),
        (
            "stratified",
            {"strata": groups // 10},
            lambda: y[rng.integers(40, size=size) + groups // 10 * 40].mean(axis=1),
        ),
        (
            "block",
            {"scheme": "block", "block_length": 10},
            lambda: wrapped[rng.integers(n, size=(size[0], 20, 1)) + np.arange(10)].mean(axis=(1, 2)),
        ),
    ):
        yield against_numpy(
            f"{name} bootstrap of a mean, n={n}, B={resamples:,}",
            partial(stats.bootstrap, y, "mean", resamples, rng, **options),
            batched(draw),
        )

    def two_levels() -> Any:
        rows = rng.integers(n, size=(100, n))
        solvers = np.sqrt(fit.sigma2) * np.linalg.pinv(X[rows] * np.sqrt(w[rows])[..., None])
        return np.concatenate([rng.standard_normal((100, n)) @ each.T for each in solvers])

    ours = partial(stats.two_level_bootstrap, (X, y, w), "wls", 100, 100, rng)
    yield against_numpy(f"two-level bootstrap of WLS, n={n}, 100 × 100", ours, two_levels)


def time_functions() -> Iterator[Ratio]:
    x, y = rng.exponential(size=(2, 200))

    def ratio(a: Any, b: Any, axis: int = -1) -> Any:
        return a.sum(axis) / b.sum(axis)

    jitted = numba.njit(lambda a, b: a.sum() / b.sum())
    for name, function, vectorized in (
        ("plain", ratio, False),
        ("jitted", jitted, False),
        ("vectorized", ratio, True),
    ):
        yield against_scipy(
            f"bootstrap of a {name} function, n=200, B=1,999",
            partial(stats.bootstrap, (x, y), function, 1999, rng, vectorized=vectorized),
            partial(scipy_bootstrap, (x, y), function, 1999, vectorized=vectorized),
            1999,
        )
    x = rng.exponential(size=3000)
    ours = partial(stats.bootstrap, x, "mean", 999, rng)
    peer = partial(scipy_bootstrap, (x,), np.mean, 999, method="BCa")
    np.testing.assert_allclose(ours().interval("bca"), peer().confidence_interval, atol=0.6 * ours().se)
    yield Ratio(
        "BCa of a mean, n=3,000, B=999", seconds(lambda: ours().interval("bca")), {"SciPy": seconds(peer)}
    )


def time_users_kernel() -> Iterator[Ratio]:
    @numba.njit
    def ours(x: Any, resamples: int) -> Any:
        rows, out = np.empty((resamples, len(x)), np.uint32), np.empty(resamples)
        fill_indices(np.uint64(1), 0, len(x), rows.reshape(-1))
        for b in range(resamples):
            out[b] = x[rows[b]].sum()
        return out

    @numba.njit
    def peer(x: Any, resamples: int, generator: Any) -> Any:
        rows, out = generator.integers(0, len(x), (resamples, len(x)), np.uint32), np.empty(resamples)
        for b in range(resamples):
            out[b] = x[rows[b]].sum()
        return out

    x = rng.normal(size=200)
    agree(ours(x, 500).std(), peer(x, 500, rng).std(), 500)
    peers: dict[str, float | None] = {"numba with a Generator": seconds(partial(peer, x, 500, rng))}
    yield Ratio("a user's jitted bootstrap, n=200, B=500", seconds(partial(ours, x, 500)), peers)


def time_built_in_kernels() -> Iterator[Ratio]:
    @numba.njit
    def by_hand(statistic: Any, data: Any, generator: Any) -> Any:
        rows = generator.integers(0, len(data[0]), (500, len(data[0])), np.uint32)
        return np.array([statistic(data, each) for each in rows])

    def mean(data: Any, rows: Any) -> float:
        total = 0.0
        for i in rows:
            total += data[0][i]
        return total / len(rows)

    def ratio(data: Any, rows: Any) -> float:
        above = below = 0.0
        for i in rows:
            above, below = above + data[0][i, 0], below + data[0][i, 1]
        return above / below

    def line(data: Any, rows: Any) -> float:
        (X, y, w), total, sx, sy, sxx, sxy = data, 0.0, 0.0, 0.0, 0.0, 0.0
        for i in rows:
            wx = w[i] * X[i, 1]
            total, sx, sy, sxx, sxy = (
                total + w[i],
                sx + wx,
                sy + w[i] * y[i],
                sxx + wx * X[i, 1],
                sxy + wx * y[i],
            )
        return (total * sxy - sx * sy) / (total * sxx - sx * sx)

    def ratios(pairs: Any, key: Any) -> Any:
        sums = bootstrap_sums(pairs, key, 500)
        return sums[:, 0] / sums[:, 1]

    x, pairs = rng.normal(size=200), rng.exponential(size=(200, 2))
    for name, data, ours, statistic in (
        ("means", (x,), lambda x, key: bootstrap_means(x, key, 500), mean),
        (
            "medians",
            (x,),
            lambda x, key: bootstrap_medians(x, key, 500),
            lambda d, rows: np.median(d[0][rows]),
        ),
        ("sums", (pairs,), ratios, ratio),
        ("wls", regression(200, 2), lambda X, y, w, key: bootstrap_wls(X, y, w, key, 500)[:, 1], line),
    ):
        compiled = partial(numba.njit(ours), *data, np.uint64(1))
        peer = partial(by_hand, numba.njit(statistic), data, rng)
        agree(compiled().std(), peer().std(), 500)
        peers: dict[str, float | None] = {"numba with a Generator": seconds(peer)}
        yield Ratio(f"`bootstrap_{name}` in `@njit`, n=200, B=500", seconds(compiled), peers)


def time_growth() -> Iterator[Limit | Ratio]:
    small, large = regression(10**5, 2), regression(10**6, 2)
    for name in ("mean", "median", "wls"):
        times = [
            seconds(
                lambda data=data, name=name: stats.bootstrap(
                    data if name == "wls" else data[1], name, 50, rng
                ).interval()
            )
            for data in (small, large)
        ]
        yield Limit(f"BCa of {name}, B=50: n=10⁶ against n=10⁵", times[1] / times[0], 30, "×")
    x = rng.exponential(size=2001)
    masked = ~np.eye(len(x), dtype=bool)

    def peer() -> Any:
        return np.array([np.median(x[kept]) for kept in masked])

    np.testing.assert_allclose(stats.jackknife(x, "median").values, peer())
    yield Ratio(
        "jackknife of a median, n=2,001",
        seconds(partial(stats.jackknife, x, "median")),
        {"NumPy": seconds(peer)},
    )


def time_permutations() -> Iterator[Ratio]:
    def difference(a: Any, b: Any, axis: int) -> Any:
        return a.mean(axis) - b.mean(axis)

    def product(a: Any, b: Any, axis: int) -> Any:
        return np.vecdot(a, b)

    for kind, theirs, name, function, sizes, resamples in (
        ("independent", "independent", "mean", difference, (6, 7), 9999),
        ("independent", "independent", "mean", difference, (100, 77), 9999),
        ("independent", "independent", "mean", difference, (50_000, 50_000), 99),
        ("paired", "samples", "mean", difference, (100, 100), 999),
        ("association", "pairings", "correlation", product, (100, 100), 9999),
    ):
        data = tuple(rng.normal(size=size) for size in sizes)
        ours = partial(stats.permutation_test, data, name, resamples, rng, kind=kind)
        options = {
            "permutation_type": theirs,
            "n_resamples": resamples,
            "batch": max(1, 50_000 // sum(sizes)),
        }
        peer = partial(scipy.stats.permutation_test, data, function, rng=rng, **options)
        np.testing.assert_allclose(ours().p_value, peer().pvalue, atol=6 / np.sqrt(resamples))
        yield Ratio(
            f"permutation test, {kind}, n={sum(sizes):,}, B={resamples:,}",
            seconds(ours),
            {"SciPy": seconds(peer)},
        )


@numba.njit
def gibbs(generator: Any, gram: Any, moment: Any, squares: float, n: int, draws: int) -> Any:
    """The textbook sampler, under coef ~ N(0, 5²) and 1/σ² ~ Gamma(1, 0.1)."""
    out, precision, prior = np.empty((draws, len(gram))), 0.01, np.eye(len(gram)) / 25
    for i in range(draws):
        vcov = np.linalg.inv(precision * gram + prior)
        out[i] = coef = precision * vcov @ moment + np.linalg.cholesky(vcov) @ generator.standard_normal(
            len(gram)
        )
        precision = generator.gamma(
            1 + n / 2, 1 / (0.1 + (squares - 2 * coef @ moment + coef @ gram @ coef) / 2)
        )
    return out


def time_posterior() -> Iterator[Ratio]:
    for n, p in ((100, 2), (5000, 20)):
        X, y, w = regression(n, p)
        ours = partial(stats.wls_posterior, X, y, w, 10_000, rng, prior_sd=5, prior_shape=1, prior_rate=0.1)
        peer = partial(gibbs, rng, X.T * w @ X, X.T * w @ y, y * w @ y, n, 10_000)
        agree(ours().coef.std(axis=0), peer().std(axis=0), 10_000)
        yield Ratio(
            f"Gibbs sampler, n={n:,}, p={p}, 10⁴ draws", seconds(ours), {"a numba loop": seconds(peer)}
        )
