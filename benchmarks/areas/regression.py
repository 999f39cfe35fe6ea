"""Least squares and generalised linear models, beside R, statsmodels and batched NumPy."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit

from benchmarks.commands import per_replication
from benchmarks.harness import Limit, Ratio, r_seconds, run_r, seconds
from mcstudy.stats import glm, nested_test, wls
from mcstudy.stats.regression.core import least_squares
from mcstudy.stats.regression.links import LOGIT
from mcstudy.stats.regression.newton import maximum_likelihood

brief = partial(seconds, budget=0.1)


def sample(n: int, p: int, *leading: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(*leading, n, p))
    X[..., 0] = 1
    return X, X.sum(-1) / p**0.5 + rng.logistic(size=(*leading, n)), rng.uniform(0.5, 2, (*leading, n))


def statsmodels(work: Callable[[Any], Any], want: Any) -> float | None:
    """`work` gets statsmodels.api, and returns standard errors."""
    if not find_spec("statsmodels"):
        return None
    import statsmodels.api

    assert_allclose(work(statsmodels.api), want, rtol=1e-3)
    return brief(lambda: work(statsmodels.api))


def in_r(call: str, want: Any, setup: str = "", **arrays: Any) -> float | None:
    """`call` gives a fit, whose coefficients are checked."""
    got = run_r(f"{setup}\n({call})$coefficients", **arrays)
    if got is not None:
        assert_allclose(got, want, rtol=1e-4, atol=1e-5)
    return r_seconds(call, setup=setup, **arrays)


def normal_equations(X: Any, y: Any, w: Any, robust: bool = False) -> Any:
    """Coefficients and classical or HC3 standard errors, for a block."""
    weighted = X.mT * w[..., None, :]
    bread = np.linalg.inv(weighted @ X)
    coef = bread @ (weighted @ y[..., None])
    residuals = y - (X @ coef)[..., 0]
    if robust:
        pull = bread @ weighted
        scaled = residuals / (1 - np.einsum("...ji,...ij->...i", pull, X))
        return coef[..., 0], np.sqrt((pull * pull) @ (scaled * scaled)[..., None])[..., 0]
    variance = np.einsum("...i,...i,...i->...", w, residuals, residuals) / (X.shape[-2] - X.shape[-1])
    return coef[..., 0], np.sqrt(np.diagonal(bread, 0, -2, -1) * variance[..., None])


def newton(X: Any, y: Any, trials: int = 1) -> Any:
    """Logistic coefficients, their standard errors and the fitted shares, for a block."""
    coef = np.zeros((len(y), X.shape[-1], 1))
    while True:
        share = 1 / (1 + np.exp(-(X @ coef)[..., 0]))
        bread = np.linalg.inv(X.mT * (trials * share * (1 - share))[:, None, :] @ X)
        step = bread @ (X.mT @ (y - trials * share)[..., None])
        coef += step
        if np.abs(step).max() < 1e-6:
            return coef[..., 0], np.sqrt(np.diagonal(bread, 0, -2, -1)), share


def time_one_wls() -> Iterator[Ratio]:
    for n, p in [(100, 2), (10, 3), (1001, 13), (2000, 300)]:
        X, y, w = sample(n, p)
        fit = wls(X, y, w)
        peers = {
            "R lm.wfit": in_r("lm.wfit(X, y, w)", fit.coef, X=X, y=y, w=w),
            "statsmodels": statsmodels(lambda sm, data=(y, X, w): sm.WLS(*data).fit().bse, fit.se),
        }
        yield Ratio(f"wls, one fit, n={n}, p={p}", brief(partial(wls, X, y, w)), peers)


def time_wls_blocks() -> Iterator[Ratio]:
    shapes = [(500, 100, 2, 3), (200, 100, 10, 3), (20, 200, 50, 1), (100, 1000, 2, 3), (50, 1000, 10, 3)]
    for rows, n, p, target in [*shapes, (10, 1000, 50, 1), (1000, 13, 3, 2), (100, 333, 7, 2)]:
        X, y, w = sample(n, p, rows)
        for cov in ("classical", "HC3") if n in (100, 200) else ("classical",):
            ours, peer = partial(wls, X, y, w, cov), partial(normal_equations, X, y, w, cov == "HC3")
            assert_allclose([ours().coef, ours().se], peer(), rtol=1e-8)
            name = f"wls, {rows} fits with {cov} SEs, n={n}, p={p}"
            yield Ratio(
                name, brief(ours), {"NumPy": brief(peer)}, target if cov == "classical" else min(target, 2)
            )


def time_shared_design() -> Iterator[Ratio]:
    for rows, n, p in [(500, 30, 2), (200, 100, 10)]:
        X, y = sample(n, p)[0], sample(n, p, rows)[1]

        def by_hand(X: Any = X, y: Any = y) -> Any:
            pull = np.linalg.solve(X.T @ X, X.T)
            coef, scales = y @ pull.T, (pull / (1 - np.einsum("ij,ji->i", X, pull))).T ** 2
            return coef, np.sqrt((y - coef @ X.T) ** 2 @ scales)

        ours = partial(wls, X, y, cov="HC3")
        assert_allclose([ours().coef, ours().se], by_hand(), rtol=1e-8)
        name = f"wls, {rows} fits of one design with HC3 SEs, n={n}, p={p}"
        yield Ratio(name, brief(ours), {"NumPy": brief(by_hand)})


def time_awkward_wls() -> Iterator[Ratio]:
    X, y, w = sample(5000, 8)
    for name, design in [
        ("an aliased column", np.c_[X, X[:, 1] + X[:, 2]]),
        ("powers of x", np.vander(w, 7, True)),
    ]:
        peer = in_r("lm.wfit(X, y, w)", wls(design, y, w).coef, X=design, y=y, w=w)
        yield Ratio(f"wls, {name}, n=5000", brief(partial(wls, design, y, w)), {"R lm.wfit": peer})
    firm = np.arange(5000) % 97
    options = {"cov_type": "cluster", "cov_kwds": {"groups": firm}}
    peer = statsmodels(lambda sm: sm.WLS(y, X, w).fit(**options).bse, wls(X, y, w, cluster=firm).se)
    yield Ratio("wls, 97 clusters, n=5000", brief(lambda: wls(X, y, w, cluster=firm)), {"statsmodels": peer})


def time_glm() -> Iterator[Ratio]:
    models = [
        ("binomial", "logit", 500, 5, 10),
        ("binomial", "logit", 41, 2, 2),
        ("binomial", "logit", 3000, 60, 2),
    ]
    others = [("binomial", "probit"), ("binomial", "cloglog"), ("poisson", "log")]
    for family, link, n, p, target in models + [(*model, 500, 5, 2) for model in others]:
        X, latent, _ = sample(n, p)
        y = np.floor(np.exp(latent / 3)) if family == "poisson" else 1.0 * (latent > 0)
        fit, name = (
            glm(X, y, family, link),
            {"logit": "Logit", "probit": "Probit", "cloglog": "CLogLog", "log": "Log"}[link],
        )

        def irls(sm: Any, X: Any = X, y: Any = y, kind: str = family.title(), name: str = name) -> Any:
            return sm.GLM(y, X, getattr(sm.families, kind)(getattr(sm.families.links, name)())).fit().bse

        peers = {
            "R glm.fit": in_r("glm.fit(X, y, family = f)", fit.coef, f"f <- {family}('{link}')", X=X, y=y),
            "statsmodels GLM": statsmodels(irls, fit.se),
        }
        if link == "logit":
            peers["statsmodels Logit"] = statsmodels(
                lambda sm, data=(y, X): sm.Logit(*data).fit(disp=0).bse, fit.se
            )
        yield Ratio(f"glm, {link}, n={n}, p={p}", brief(partial(glm, X, y, family, link)), peers, target)
    X, latent, _ = sample(200, 4, 100)
    y = latent > 0
    assert_allclose(glm(X, y).se, newton(X, y)[1], rtol=1e-5)
    yield Ratio(
        "glm, 100 logistic fits, n=200, p=4", brief(lambda: glm(X, y)), {"NumPy": brief(lambda: newton(X, y))}
    )


def time_formulas() -> Iterator[Ratio]:
    for n in (100, 100_000):
        X, y, w = sample(n, 4)
        g = np.arange(n) % 3
        frame = pd.DataFrame(
            {"y": y, "a": X[:, 1], "b": X[:, 2], "g": np.array(list("uvw"))[g], "w": w, "k": y > 0}
        )
        setup = "d <- data.frame(y, a = X[, 2], b = X[, 3], g = letters[g + 1], w, k = y > 0)"
        calls = {
            "lm(y ~ a * b, d, weights = w)": partial(wls, "y ~ a * b", frame, "w"),
            "lm(y ~ g * a + log(w), d)": partial(wls, "y ~ g * a + log(w)", frame),
            "glm(k ~ a + g, binomial, d)": partial(glm, "k ~ a + g", frame),
        }
        for call, ours in calls.items():
            peer = in_r(call, ours().coef, setup, X=X, y=y, w=w, g=g)
            yield Ratio(
                f"{ours.func.__name__}, {ours.args[0]} on a DataFrame, n={n}", brief(ours), {"R": peer}
            )
    X, y = sample(100, 3)[0], sample(100, 3, 500)[1]
    columns = {"y": y, "a": X[:, 1].copy(), "b": X[:, 2].copy()}

    def by_hand(a: Any = columns["a"], b: Any = columns["b"]) -> Any:
        design = np.column_stack([np.ones(100), a, b, a * b])
        bread = np.linalg.inv(design.T @ design)
        coef = y @ (design @ bread)
        errors = y - coef @ design.T
        return coef, np.sqrt(np.outer(np.einsum("ij,ij->i", errors, errors) / 96, np.diag(bread)))

    block = partial(wls, "y ~ a * b", columns)
    assert_allclose([block().coef, block().se], by_hand(), rtol=1e-8)
    yield Ratio("wls, y ~ a * b on 500 responses, n=100", brief(block), {"NumPy": brief(by_hand)})


def time_inference() -> Iterator[Ratio]:
    X, y, _ = sample(100, 5)
    small, full = wls(X[:, :2], y), wls(X, y)
    setup = "d <- data.frame(y, X[, -1]); small <- lm(y ~ X1, d); full <- lm(y ~ ., d)"
    for name, ours, call in [
        ("nested_test", lambda: nested_test(small, full).p_value, "anova(small, full)[2, 6]"),
        (
            "predict_interval",
            lambda: full.predict_interval(X).upper,
            "predict(full, d, interval = 'conf')[, 3]",
        ),
        ("interval", lambda: full.interval()[1], "confint(full)[, 2]"),
        ("leverage", lambda: full.leverage, "hatvalues(full)"),
    ]:
        if (want := run_r(f"{setup}; {call}", X=X, y=y)) is not None:
            assert_allclose(ours(), want)
        yield Ratio(f"{name}, n=100, p=5", brief(ours), {"R": r_seconds(call, setup=setup, X=X, y=y)})


def time_compiled() -> Iterator[Ratio]:
    @numba.njit
    def ours(X: Any, y: Any, w: Any) -> Any:
        return [least_squares(X[r], y[r], w[r])[0][1] for r in range(len(X))]

    @numba.njit
    def peer(X: Any, y: Any, w: Any) -> Any:
        slopes = []
        for r in range(len(X)):
            root = np.sqrt(w[r])
            slopes.append(np.linalg.lstsq(X[r] * root.reshape(-1, 1), y[r] * root)[0][1])
        return slopes

    data = sample(100, 3, 200)
    assert_allclose(ours(*data), peer(*data))
    yield Ratio(
        "least_squares in @njit, 200 fits, n=100, p=3",
        brief(lambda: ours(*data)),
        {"np.linalg.lstsq": brief(lambda: peer(*data))},
    )


def time_compiled_glm() -> Iterator[Ratio]:
    @numba.njit
    def ours(X: Any, y: Any) -> Any:
        return [maximum_likelihood(X[r], y[r], y[r, :0], LOGIT)[0][1] for r in range(len(X))]

    @numba.njit
    def peer(X: Any, y: Any) -> Any:
        slopes = []
        for r in range(len(X)):
            coef, step = np.zeros(X.shape[2]), np.ones(X.shape[2])
            while np.abs(step).max() > 1e-6:
                share = 1 / (1 + np.exp(-(X[r] @ coef)))
                step = np.linalg.solve(X[r].T * (share * (1 - share)) @ X[r], X[r].T @ (y[r] - share))
                coef += step
            slopes.append(coef[1])
        return slopes

    X, latent, _ = sample(200, 4, 100)
    data = X, 1.0 * (latent > 0)
    assert_allclose(ours(*data), peer(*data), rtol=1e-6)
    name = "maximum_likelihood in @njit, 100 fits, n=200, p=4"
    yield Ratio(name, brief(lambda: ours(*data)), {"Newton in numba": brief(lambda: peer(*data))})


def time_growth() -> Iterator[Ratio | Limit]:
    X, y, w = sample(10**6, 5)
    events = 1.0 * (y > 0)
    for name, fit, peer in [
        ("wls", lambda n: wls(X[:n], y[:n], w[:n]), lambda: normal_equations(X, y, w)),
        ("glm", lambda n: glm(X[:n], events[:n]), lambda: newton(X, events[None])),
    ]:
        assert_allclose(fit(10**6).se, peer()[1].ravel(), rtol=1e-5)
        large, small = brief(partial(fit, 10**6)), brief(partial(fit, 10**5))
        yield Ratio(f"{name}, n=10⁶, p=5", large, {"NumPy": brief(peer)})
        yield Limit(f"{name}, time at n=10⁶ over n=10⁵", large / small, 20, "×")
        tracemalloc.start()
        fit(10**6)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Limit(f"{name}, memory at n=10⁶ over that of X", peak / X.nbytes, 3, "×")


def time_robust_se_study() -> Iterator[Ratio]:
    X, rng, rows = np.c_[np.ones(30), np.arange(30) < 3], np.random.default_rng(0), 2000
    pull = np.linalg.pinv(X)
    left = 1 - np.einsum("ij,ji->i", X, pull)
    scales = np.c_[
        np.full(30, pull[1] @ pull[1] / 28), (pull[1] ** 2 * [30 / 28 + 0 * left, 1 / left, left**-2]).T
    ]

    def by_hand() -> Any:
        y = rng.standard_normal((rows, 30)) * np.where(X[:, 1], 1, 0.5)
        coef = y @ pull.T
        return coef[:, 1], np.sqrt((y - coef @ X.T) ** 2 @ scales)

    def with_statsmodels(sm: Any) -> Any:
        fit = sm.OLS(np.sin(np.arange(30)), X).fit()
        return [fit.bse, fit.HC1_se, fit.HC2_se, fit.HC3_se][-1]

    ours, summary = per_replication("robust_se", 4_000_000, "sigma=0.5")
    assert_allclose(summary.query("measure == 'mean_se'").value, by_hand()[1].mean(0), rtol=0.05)
    peers = {
        "NumPy, storing nothing": brief(by_hand) / rows,
        "statsmodels": statsmodels(with_statsmodels, wls(X, np.sin(np.arange(30)), cov="HC3").se),
    }
    yield Ratio("robust_se study, a replication", ours, peers)


def time_overdispersion_study() -> Iterator[Ratio]:
    table, rng, rows = (
        pd.read_csv(files("mcstudy.experiments") / "data/pbc.csv"),
        np.random.default_rng(0),
        100,
    )
    X = np.c_[np.ones(len(table)), table[["logbili", "trt", "age"]]]
    logit = glm(X, table.died).linear_predictor

    def by_hand() -> Any:
        deaths = rng.binomial(10, expit(logit + rng.uniform(-2, 2, (rows, len(X)))))
        share = newton(X, deaths, 10)[2]
        return ((deaths - 10 * share) ** 2 / (10 * share * (1 - share))).sum(-1) / (len(X) - 4)

    ours, summary = per_replication("overdispersion", 100_000)
    assert_allclose(summary.query("measure == 'mean_dispersion'").value.dropna(), by_hand().mean(), rtol=0.05)
    yield Ratio(
        "overdispersion study, a replication", ours, {"NumPy, storing nothing": brief(by_hand) / rows}
    )
