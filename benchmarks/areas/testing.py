"""The t, F and chi-square tests, beside SciPy and R."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from numba import njit

from benchmarks.commands import per_replication
from benchmarks.harness import Ratio, r_seconds, seconds
from mcstudy import stats
from mcstudy.stats.testing.means import two_sample_t
from mcstudy.stats.testing.samples import moments

RNG = np.random.default_rng(0)


def compared(
    name: str, ours: Callable[[], Any], peer: Callable[[], Any], in_r: str = "", **arrays: Any
) -> Ratio:
    np.testing.assert_allclose(ours().p_value, peer(), rtol=1e-8)
    peers = {"NumPy and SciPy": seconds(peer, 0.1)} | ({"R": r_seconds(in_r, **arrays)} if in_r else {})
    return Ratio(name, seconds(ours, 0.1), peers)


def welch(x: Any, y: Any) -> Any:
    return scipy.stats.ttest_ind(x, y, axis=-1, equal_var=False).pvalue


def f_test(x: Any, y: Any) -> Any:
    f, df = x.var(axis=-1, ddof=1) / y.var(axis=-1, ddof=1), x.shape[-1] - 1
    return 2 * np.minimum(scipy.special.fdtr(df, df, f), scipy.special.fdtrc(df, df, f))


def time_t_and_f() -> Iterator[Ratio]:
    for shape in [(10,), (1_000_001,), (1021, 10), (61, 501)]:
        x, y = RNG.normal(size=(2, *shape))
        for name, ours, peer, in_r in [
            (
                "one-sample t",
                partial(stats.t_test, x),
                lambda x=x: scipy.stats.ttest_1samp(x, 0, axis=-1).pvalue,
                "t.test(x)",
            ),
            ("Welch t", partial(stats.t_test, x, y), partial(welch, x, y), "t.test(x, y)"),
            ("variance F", partial(stats.variance_test, x, y), partial(f_test, x, y), "var.test(x, y)"),
        ]:
            yield compared(f"{name}, shape {shape}", ours, peer, in_r if x.ndim == 1 else "", x=x, y=y)


def time_other_ways_in() -> Iterator[Ratio]:
    table = pd.DataFrame({"y": RNG.normal(size=1000), "treated": RNG.random(1000) < 0.3})
    yield compared(
        "Welch t by group, DataFrame, n=1,000",
        lambda: stats.t_test(table["y"], group=table["treated"]),
        lambda: welch(table["y"][table["treated"]], table["y"][~table["treated"]]),
    )
    x, y = RNG.normal(size=(2, 100))
    compiled = njit(lambda x, y: two_sample_t(moments(x), moments(y), False, 0.0)[2])
    peer = partial(scipy.stats.ttest_ind, x, y, equal_var=False)
    np.testing.assert_allclose(compiled(x, y), peer().statistic)
    yield Ratio(
        "Welch t statistic in `@njit`, n=100",
        seconds(lambda: compiled(x, y), 0.1),
        {"SciPy": seconds(peer, 0.1)},
    )


def association(tables: Any) -> Any:
    expected = (
        tables.sum(-1, keepdims=True) * tables.sum(-2, keepdims=True) / tables.sum((-2, -1), keepdims=True)
    )
    return scipy.special.chdtrc(6, ((tables - expected) ** 2 / expected).sum((-2, -1)))


def time_chi_square() -> Iterator[Ratio]:
    for leading in [(), (1021,)]:
        tables = RNG.poisson(20.0, (*leading, 3, 4))
        counts = tables[..., 0, :]
        yield compared(
            f"chi-square fit, shape {counts.shape}",
            partial(stats.chi_square_fit, counts),
            lambda counts=counts: scipy.stats.chisquare(counts, axis=-1).pvalue,
            "" if leading else "chisq.test(x)",
            x=counts,
        )
        yield compared(
            f"chi-square association, shape {tables.shape}",
            partial(stats.chi_square_association, tables),
            partial(association, tables)
            if leading
            else lambda t=tables: scipy.stats.chi2_contingency(t).pvalue,
            "" if leading else "chisq.test(x)",
            x=tables,
        )
    x, y = RNG.integers(4, size=(2, 10**6))
    ours, peer = partial(stats.count_table, x, y), lambda: scipy.stats.contingency.crosstab(x, y).count
    np.testing.assert_array_equal(ours(), peer())
    yield Ratio("`count_table`, n=10⁶", seconds(ours), {"SciPy": seconds(peer)})


def time_study() -> Iterator[Ratio]:
    def by_hand(rows: int = 1000) -> Any:
        x, y = RNG.normal(size=(rows, 10)), RNG.normal(size=(rows, 30))
        one_sample = scipy.stats.ttest_1samp(x, 0, axis=-1).pvalue
        return np.mean([one_sample < 0.05, welch(x, y) < 0.05], axis=1)

    scenario = "effect=0", "sd=1", "methods=[one_sample_t,welch_t]"
    ours, summary = per_replication("test_size", 2_000_000, *scenario)
    np.testing.assert_allclose(summary.value[summary.measure == "rejection"], by_hand(100_000), atol=0.003)
    yield Ratio("`test_size`, two t tests", ours, {"SciPy, storing nothing": seconds(by_hand) / 1000})
