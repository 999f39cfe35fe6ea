"""Draws for a block, beside one NumPy Generator filling the same shape."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import ks_2samp

from benchmarks.harness import Limit, Ratio, seconds
from mcstudy.random import BlockGenerator
from mcstudy.random.philox import fill_integers, fill_normal, fill_permutation, fill_uniform

ROWS, N = 32, 500
NUMPY = np.random.default_rng(0)


def compared(name: str, ours: Callable[[], Any], peer: Callable[[], Any], target: float = 2.0) -> Ratio:
    mine, theirs = ours(), peer()
    assert mine.shape == theirs.shape, name
    if mine.ndim == 3:  # the coordinates of a vector are dependent
        mine, theirs = mine[..., 0], theirs[..., 0]
    assert ks_2samp(mine.ravel()[:20_000], theirs.ravel()[:20_000], method="asymp").pvalue > 1e-6, name
    return Ratio(name, seconds(ours, 0.05), {"NumPy": seconds(peer, 0.05)}, target)


def drawn(method: str, *arguments: Any, rows: int = ROWS, n: int | None = N, target: float = 2.0) -> Ratio:
    shown = ", ".join("array" if np.ndim(each) else str(each) for each in arguments)
    ours, peer = getattr(BlockGenerator(1, 0, rows), method), getattr(NUMPY, method)
    block = rows if n is None else (rows, n)
    name = f"`rng.{method}({shown})`, {rows:,} × {n or 1:,}"
    return compared(name, lambda: ours(*arguments, size=n), lambda: peer(*arguments, size=block), target)


def time_normal_and_uniform() -> Iterator[Ratio | Limit]:
    yield drawn("standard_normal", rows=100, n=10_000, target=6)
    for rows, n in [(61, 500), (3, 10_000), (1, 1_000_001), (1600, 10), (517, 31), (4096, None)]:
        yield drawn("normal", 2, 3, rows=rows, n=n)
        yield drawn("uniform", 0, 50, rows=rows, n=n)
    yield drawn("normal", NUMPY.random((ROWS, N)), NUMPY.random(N))
    rng = BlockGenerator(1, 0, 1)
    yield Limit("making a block's `rng`", 1e6 * seconds(lambda: BlockGenerator(2**63, 5, 61)), 1, "µs")
    yield Limit("one call of `rng.normal`", 1e6 * seconds(lambda: rng.normal(0, 3, 10)), 3, "µs")


def time_continuous() -> Iterator[Ratio]:
    for method, *arguments in [
        ("exponential", 2), ("lognormal",), ("logistic",), ("laplace",), ("gumbel",), ("weibull", 1.5),
        ("pareto", 3), ("standard_t", 5), ("standard_cauchy",), ("gamma", 0.5), ("gamma", 1.1), ("gamma", 50),
        ("gamma", NUMPY.uniform(0.1, 9, (ROWS, N))), ("chisquare", 4), ("beta", 2, 3), ("beta", 0.5, 0.5),
        ("f", 3, 20), ("dirichlet", [1, 2, 3]),
    ]:  # fmt: skip
        yield drawn(method, *arguments)


def time_multivariate_normal() -> Iterator[Ratio]:
    """The root of a covariance is kept, so the peer keeps its own, or both get a new covariance each call."""
    rng = BlockGenerator(1, 0, ROWS)
    for width in (3, 50):
        n, mean, cov = 1500 // width, np.zeros(width), np.cov(NUMPY.normal(size=(width, 200)))
        name, root = f"`rng.multivariate_normal`, {ROWS} × {n} × {width}", np.linalg.cholesky(cov).T
        scales = itertools.count(1.0, 1e-12)
        yield compared(
            f"{name}, one covariance for every block",
            partial(rng.multivariate_normal, mean, cov, n),
            lambda n=n, m=mean, r=root: (NUMPY.standard_normal((ROWS * n, len(m))) @ r + m).reshape(
                ROWS, n, -1
            ),
        )

        def renewed(source: Any, size: Any, mean: Any = mean, cov: Any = cov, scales: Any = scales) -> Any:
            return source.multivariate_normal(mean, cov * next(scales), size, method="cholesky")

        yield compared(
            f"{name}, a new covariance each call",
            partial(renewed, rng, n),
            partial(renewed, NUMPY, (ROWS, n)),
        )


def time_discrete() -> Iterator[Ratio]:
    chances = NUMPY.random((ROWS, N))
    for method, *arguments in [
        ("binomial", 1, chances), ("binomial", 10, 0.3), ("binomial", 10, chances), ("binomial", 1000, 0.4),
        ("poisson", 0.5), ("poisson", 5), ("poisson", 19), ("poisson", 100), ("poisson", 40 * chances),
        ("negative_binomial", 3, 0.4), ("geometric", 0.2), ("multinomial", 20, [0.2, 0.3, 0.5]),
        ("integers", 0, 51), ("integers", 0, 10**15), ("choice", chances[0]),
    ]:  # fmt: skip
        yield drawn(method, *arguments)


def time_sampling() -> Iterator[Ratio]:
    rng, order = BlockGenerator(1, 0, ROWS), np.tile(np.arange(N), (ROWS, 1))
    yield compared(
        f"`rng.permutation`, {ROWS} × {N}", lambda: rng.permutation(N), lambda: NUMPY.permuted(order, axis=1)
    )
    for length in (5, 1000):
        p = NUMPY.dirichlet(np.ones(length))
        yield compared(
            f"`rng.choice` of {length:,} with `p`, {ROWS} × {N}",
            lambda length=length, p=p: rng.choice(length, N, p=p),
            lambda length=length, p=p: NUMPY.choice(length, (ROWS, N), p=p),
        )
    for length, p in [(1000, None), (10**9, None), (1000, NUMPY.dirichlet(np.ones(1000)))]:
        yield compared(
            f"`rng.choice` of {length:,}{'' if p is None else ' with `p`'}, not replaced, {ROWS} × {N}",
            lambda length=length, p=p: rng.choice(length, N, False, p),
            lambda length=length, p=p: np.array([NUMPY.choice(length, N, False, p) for _ in range(ROWS)]),
        )


def time_kernels() -> Iterator[Ratio]:
    n = 10_000
    floats, indices = np.empty(n), np.empty(n, np.uint32)
    for fill, arguments, peer in [
        (fill_uniform, (floats,), lambda: NUMPY.random(n)),
        (fill_normal, (floats,), lambda: NUMPY.standard_normal(n)),
        (fill_integers, (1000, indices), lambda: NUMPY.integers(1000, size=n, dtype=np.uint32)),
        (fill_permutation, (indices,), lambda: NUMPY.permutation(n)),
    ]:
        yield compared(f"`{fill.__name__}`, n={n:,}", lambda f=fill, a=arguments: f(1, 0, *a) or a[-1], peer)
