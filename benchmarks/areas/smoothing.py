"""Smoothers against NumPy, SciPy, pandas and R."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
import pandas as pd
from scipy.interpolate import BSpline, make_lsq_spline, make_smoothing_spline

from benchmarks.commands import per_replication
from benchmarks.harness import Limit, Ratio, r_seconds, run_r
from benchmarks.harness import seconds as harness_seconds
from mcstudy import stats
from mcstudy.stats.smoothing.sweep import smooth_sorted

seconds = partial(harness_seconds, budget=0.1)
KERNELS = {
    "uniform": lambda u: (abs(u) < 1).astype(float),
    "epanechnikov": lambda u: np.maximum(1 - u * u, 0),
    "gaussian": lambda u: np.exp(-0.5 * u * u),
}
KSMOOTH_SD = 0.3706506  # of its normal kernel, for a bandwidth of 1


def draw(*shape: int, layout: str = "uniform") -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 50, shape)
    if layout == "tied":
        x = x.round()
    elif layout == "clustered":
        x = 10 * (x / 10).round() + rng.normal(0, 0.3, shape)
    return x, np.sin(x / 4) + rng.normal(0, 0.3, shape)


def agree(ours: Any, theirs: Any, tolerance: float = 1e-8) -> None:
    if theirs is not None:
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def numpy_smooth(x: Any, y: Any, at: Any, h: float, kernel: str, degree: int = 0) -> Any:
    u = (x[..., None, :] - at[:, None]) / h
    k = KERNELS[kernel](u)
    if degree == 0:
        return (k @ y[..., None])[..., 0] / k.sum(axis=-1)
    moments, products = [], []
    for power in range(2 * degree + 1):
        moments.append(k.sum(axis=-1))
        if power <= degree:
            products.append((k @ y[..., None])[..., 0])
        k *= u
    gram = np.stack(moments, axis=-1)[..., np.add.outer(range(degree + 1), range(degree + 1))]
    return np.linalg.solve(gram, np.stack(products, axis=-1)[..., None])[..., 0, 0]


def smoother_ratio(
    name: str, x: Any, y: Any, at: Any, h: float, kernel: str, degree: int = 0, target: float = 2
) -> Ratio:
    ours = partial(stats.kernel_smooth, x, y, at, h, kernel, degree)
    peer = partial(numpy_smooth, x, y, at, h, kernel, degree)
    agree(ours(), peer())
    peers: dict[str, float | None] = {"NumPy": seconds(peer)}
    if x.ndim == 1 and degree == 0 and kernel != "epanechnikov":
        form = f"'box', {2 * h}" if kernel == "uniform" else f"'normal', {h / KSMOOTH_SD}"
        call = f"ksmooth(x, y, {form}, x.points = at)$y"
        agree(ours(), run_r(call, x=x, y=y, at=at), 2e-3)  # R cuts the kernel at 4 SD
        peers["R ksmooth"] = r_seconds(call, x=x, y=y, at=at)
    return Ratio(name, seconds(ours), peers, target)


def time_gaussian() -> Iterator[Ratio]:
    at = np.linspace(0, 50, 200)
    for n, target in [(500, 4), (10_000, 10)]:
        yield smoother_ratio(
            f"Gaussian smoother, n={n:,}, 200 points", *draw(n), at, 2, "gaussian", 0, target
        )

    @numba.njit
    def users_code(x: Any, y: Any, at: Any) -> Any:
        order, out = np.argsort(x), np.empty(len(at))
        smooth_sorted(x[order], y[order], np.ones(len(x)), at, 2.0, 2, 0, 0, out)
        return out

    x, y = draw(500)
    peer = partial(numpy_smooth, x, y, at, 2, "gaussian")
    agree(users_code(x, y, at), peer())
    yield Ratio(
        "the same from `@njit` code, n=500", seconds(lambda: users_code(x, y, at)), {"NumPy": seconds(peer)}
    )


def time_kernel_shapes() -> Iterator[Ratio]:
    for shape, points, h, kernel, degree, layout in [
        ((10,), 7, 9, "gaussian", 0, "uniform"),
        ((10_007,), 333, 0.02, "gaussian", 0, "uniform"),
        ((3001,), 333, 500, "gaussian", 3, "uniform"),
        ((3001,), 333, 1, "gaussian", 1, "tied"),
        ((3001,), 333, 3, "gaussian", 2, "clustered"),
        ((10_007,), 333, 2, "uniform", 0, "uniform"),
        ((3001,), 333, 2, "epanechnikov", 1, "uniform"),
        ((1_000_000,), 1, 2, "gaussian", 0, "uniform"),
        ((100_003,), 1, 2, "epanechnikov", 1, "uniform"),
        ((300, 101), 11, 6, "gaussian", 1, "uniform"),
    ]:
        name = f"{kernel} degree {degree}, {layout} x of shape {shape}, {points} points, h={h}"
        at = np.linspace(0, 50, points + 2)[1:-1]
        yield smoother_ratio(name, *draw(*shape, layout=layout), at, h, kernel, degree)


def time_ten_bandwidths() -> Iterator[Ratio]:
    widths = np.linspace(1, 15, 10)

    def peer(x: Any, y: Any, keep: Any, kernel: str) -> Any:
        distance, means = np.where(keep, abs(x - 25), 1e3), []
        for h in widths:
            k = distance < h if kernel == "uniform" else KERNELS[kernel](distance / h)
            means.append(np.einsum("ij,ij->i", k, y) / k.sum(axis=1))
        return np.transpose(means)

    for shape, kernel in [((61, 500), name) for name in KERNELS] + [
        ((3, 10_000), "uniform"),
        ((509, 37), "uniform"),
    ]:
        x, y = draw(*shape)
        keep = np.random.default_rng(1).random(shape) < 0.85
        ours, theirs = (
            partial(stats.kernel_smooth, x, y, 25.0, widths, kernel, weights=keep),
            partial(peer, x, y, keep, kernel),
        )
        with np.errstate(invalid="ignore"):  # short rows have empty windows
            agree(ours(), theirs())
            peers = {"NumPy": seconds(theirs)}
        yield Ratio(f"{kernel} means, 10 bandwidths, block {shape}", seconds(ours), peers)


def time_cross_validation() -> Iterator[Ratio]:
    widths = np.geomspace(1, 10, 10)

    def peer(x: Any, y: Any, folds: Any) -> Any:
        squares = (x[..., None] - x[..., None, :]) ** 2
        squares[..., folds[:, None] == folds] = 1e4
        kernels = (np.exp(squares * (-0.5 / h**2)) for h in widths)
        return np.transpose([((y - (k @ y[..., None])[..., 0] / k.sum(-1)) ** 2).mean(-1) for k in kernels])

    for shape, count in [((500,), None), ((500,), 5), ((50, 101), None)]:
        x, y = draw(*shape)
        folds = np.arange(shape[-1]) % (count or shape[-1])
        ours = partial(stats.select_bandwidth, x, y, widths, folds=folds if count else None)
        agree(ours().mse, peer(x, y, folds))
        name = f"bandwidth by {f'{count} folds' if count else 'leave-one-out'}, 10 candidates, shape {shape}"
        yield Ratio(name, seconds(ours), {"NumPy": seconds(partial(peer, x, y, folds))})


def against_r(
    name: str, ours: Callable[[], Any], call: str, x: Any, y: Any, target: float = 2, package: str = "stats"
) -> Ratio:
    return Ratio(name, seconds(ours), {"R": r_seconds(call, package, x=x, y=y)}, target)


def time_binned() -> Iterator[Ratio]:
    for n, h in [(10_000, 2), (10_000, 0.3), (101, 40), (1_000_000, 2)]:
        x, y = draw(n)
        ours, call = partial(stats.locpoly, x, y, h), f"locpoly(x, y, bandwidth = {h})$y"
        agree(ours().values, run_r(call, "KernSmooth", x=x, y=y))
        yield against_r(f"binned local linear, n={n:,}, 401 points, h={h}", ours, call, x, y, 2, "KernSmooth")
    for n in (500, 100_000):
        x, y = draw(n)
        agree(stats.dpill(x, y), run_r("dpill(x, y)", "KernSmooth", x=x, y=y), 1e-6)
        yield against_r(f"dpill, n={n:,}", partial(stats.dpill, x, y), "dpill(x, y)", x, y, 2, "KernSmooth")


def time_lowess() -> Iterator[Ratio]:
    for n, frac, layout, target in [
        (500, 2 / 3, "uniform", 3),
        (10_000, 2 / 3, "uniform", 3),
        (11, 2 / 3, "uniform", 2),
        (10_007, 0.05, "uniform", 2),
        (10_007, 0.3, "tied", 2),
    ]:
        x, y = draw(n, layout=layout)
        ours, call = partial(stats.lowess, x, y, frac), f"lowess(x, y, {frac})$y"
        agree(ours()[x.argsort()], run_r(call, x=x, y=y))
        yield against_r(f"lowess, n={n:,}, {layout} x, frac={frac:.2g}", ours, call, x, y, target)


def time_smoothing_spline() -> Iterator[Ratio]:
    for n, ours_options, r_options, target in [
        (500, {}, "", 3),
        (10_000, {}, "", 3),
        (21, {"df": 5}, ", df = 5", 2),
        (1001, {"df": 30, "knots": "all"}, ", df = 30, all.knots = TRUE", 2),
    ]:
        x, y = draw(n)
        ours, call = partial(stats.smoothing_spline, x, y, **ours_options), f"smooth.spline(x, y{r_options})"
        agree(ours().fitted, run_r(f"predict({call}, x)$y", x=x, y=y), 5e-3)
        result = against_r(
            f"smoothing spline by {'df' if ours_options else 'GCV'}, n={n:,}", ours, call, x, y, target
        )
        if n == 500:
            result.peers["SciPy"] = seconds(partial(make_smoothing_spline, np.sort(x), y[x.argsort()]))
        yield result


def time_regression_spline() -> Iterator[Ratio]:
    for n, count, degree in [(101, 6, 3), (100_003, 40, 3), (10_007, 5, 1)]:
        x, y = draw(n)
        knots = np.linspace(0, 50, count + 2)[1:-1]
        t = np.r_[[x.min()] * (degree + 1), knots, [x.max()] * (degree + 1)]

        def peer(x: Any = x, y: Any = y, t: Any = t, degree: int = degree) -> Any:
            order = x.argsort()
            return make_lsq_spline(x[order], y[order], t, degree)(x)

        ours = partial(stats.regression_spline, x, y, knots, degree=degree)
        agree(ours().fitted, peer())
        size = f"degree {degree}, n={n:,}, {count} knots"
        yield Ratio(f"regression spline, {size}", seconds(ours), {"SciPy": seconds(peer)})
        basis = partial(stats.bspline_basis, x, knots, degree=degree, intercept=True)

        def design(x: Any = x, t: Any = t, degree: int = degree) -> Any:
            return BSpline.design_matrix(x, t, degree).toarray()

        agree(basis(), design())
        yield Ratio(f"B-spline basis, {size}", seconds(basis), {"SciPy": seconds(design)})


def time_stratum_means() -> Iterator[Ratio]:
    def numpy_peer(x: Any, y: Any) -> Any:
        cells = (x.astype(int) + 51 * np.arange(len(x))[:, None]).ravel()
        count = np.bincount(cells, minlength=51 * len(x))
        mean = np.bincount(cells, y.ravel(), len(count)) / count
        return mean, np.sqrt(
            np.bincount(cells, (y.ravel() - mean[cells]) ** 2, len(count)) / count / (count - 1)
        )

    def pandas_peer(x: Any, y: Any) -> Any:
        return pd.Series(y).groupby(x).agg(["mean", "sem"]).T.to_numpy()

    for shape, strata, name, peer in [
        ((9, 5000), range(51), "NumPy", numpy_peer),
        ((10**6,), None, "pandas", pandas_peer),
    ]:
        x, y = draw(*shape, layout="tied")
        ours = partial(stats.stratum_means, x, y, strata)
        agree([ours().mean.ravel(), ours().se.ravel()], peer(x, y))
        yield Ratio(
            f"stratum means and SEs, shape {shape}", seconds(ours), {name: seconds(partial(peer, x, y))}
        )
    x, y = draw(100_000, layout="tied")
    names = pd.Series(x).map("stratum {:02.0f}".format)
    ours, theirs = partial(stats.stratum_means, names, y), partial(pandas_peer, names, y)
    agree([ours().mean, ours().se], theirs())
    yield Ratio("stratum means and SEs, text x, n=100,000", seconds(ours), {"pandas": seconds(theirs)})


def time_growth() -> Iterator[Limit]:
    """Ten times the data; sorting and the caches allow a little over ten times the time."""
    small, large = draw(100_000), draw(1_000_000)
    for name, smoother in {
        "Gaussian local linear at every x": partial(stats.kernel_smooth, at=None, bandwidth=1, degree=1),
        "leave-one-out, Epanechnikov": partial(stats.select_bandwidth, candidates=[1], kernel="epanechnikov"),
        "dpill": stats.dpill,
        "lowess": stats.lowess,
        "smoothing spline by GCV": stats.smoothing_spline,
        "regression spline": partial(stats.regression_spline, df=20),
    }.items():
        growth = seconds(partial(smoother, *large)) / seconds(partial(smoother, *small))
        yield Limit(f"{name}: n=10⁶ against 10⁵", growth, 20, "×")


def time_study() -> Iterator[Ratio]:
    """The methods of `smoothers` that R has ready-made, against a loop in R that stores nothing."""
    scenario = ("curve=expit", "n=500", "noise=0.03", "knots=5")
    ours, summary = per_replication(
        "smoothers", 4000, *scenario, "methods=[binned,lowess,b_spline,spline_gcv]"
    )
    setup = """m <- function(x) sqrt(plogis(3.5 * x - 5 * x^2 + 2 * x^3)); g <- seq(0, 2, length = 201)
        one <- function() {
            x <- runif(500, 0, 2); y <- m(x) + 0.03 * rnorm(500); basis <- splines::bs(x, df = 8)
            fits <- cbind(approx(locpoly(x, y, bandwidth = 0.08), xout = g, rule = 2)$y,
                approx(lowess(x, y, 0.2), xout = g, rule = 2, ties = "ordered")$y,
                cbind(1, suppressWarnings(predict(basis, g))) %*% .lm.fit(cbind(1, basis), y)$coefficients,
                predict(smooth.spline(x, y), g)$y)
            colSums(c(0.005, rep(0.01, 199), 0.005) * (fits - m(g))^2)
        }"""
    errors = summary[summary.measure == "mean_ise"].set_index("method").value
    theirs = run_r(f"{setup}; set.seed(1); rowMeans(replicate(300, one()))", "KernSmooth")
    if theirs is not None:
        np.testing.assert_allclose(errors[["binned", "lowess", "b_spline", "spline_gcv"]], theirs, rtol=0.12)
    yield Ratio(
        "`smoothers` study, four methods, n=500", ours, {"R": r_seconds("one()", "KernSmooth", setup)}
    )
