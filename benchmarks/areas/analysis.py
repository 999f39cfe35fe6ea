"""Summaries and comparisons against pandas, and the time that plots and the report take."""

import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri, stdtrit

from benchmarks.harness import Limit, Ratio, seconds
from mcstudy.analysis import Analysis, best, compare, format_table, summarize
from mcstudy.analysis.plots import Plots
from mcstudy.rows import Batch

KEYS = ["n", "method"]


def estimates(scenarios: int, methods: int, replications: int, se: bool = True) -> pd.DataFrame:
    """Cell after cell, as a results folder is read."""
    rng, shape = np.random.default_rng(0), (scenarios, methods, replications)
    scenario, method, replication = np.indices(shape).reshape(3, -1)
    noise = rng.normal(size=(scenarios, 1, replications)) + 0.5 * rng.normal(size=shape)
    frame = pd.DataFrame(
        {
            "n": 10 * (scenario + 1),
            "method": pd.Index([f"method_{i}" for i in range(methods)]).take(method),
            "replication": replication,
            "estimate": 1 + 0.02 * method + noise.ravel(),
            "truth": 1.0,
        }
    )
    return frame.assign(se=rng.uniform(0.9, 1.3, len(frame))) if se else frame


def by_groupby(frame: pd.DataFrame) -> dict[str, tuple[pd.Series, pd.Series]]:
    """The main measures and their MCSEs from one `groupby().mean()` of raw powers, pandas' fastest way."""
    error = frame["estimate"] - frame["truth"]
    square = error * error
    columns = {"e1": error, "e2": square, "e3": square * error, "e4": square * square}
    if "se" in frame:
        half = frame["se"] * (stdtrit(frame["df"], 0.975) if "df" in frame else ndtri(0.975))
        v = frame["se"] ** 2
        columns |= {
            "v": v,
            "v2": v * v,
            "covers": error.abs() <= half,
            "rejects": frame["estimate"].abs() > half,
        }
    groups = frame[KEYS].assign(**columns).groupby(KEYS, sort=False, observed=True)
    m, n = groups.mean(), groups.size()
    scatter = m.e2 - m.e1**2
    fourth = m.e4 - 4 * m.e3 * m.e1 + 6 * m.e2 * m.e1**2 - 3 * m.e1**4
    variance = scatter * n / (n - 1)
    variance_mcse = np.sqrt(((fourth - scatter**2) * (n / (n - 1)) ** 2 + 2 * variance**2 / n) / (n - 1))
    mse_mcse = np.sqrt((m.e4 - m.e2**2) / (n - 1))
    found = {
        "bias": (m.e1, np.sqrt(variance / n)),
        "empirical_se": (variance**0.5, variance_mcse / (2 * variance**0.5)),
        "mse": (m.e2, mse_mcse),
        "rmse": (m.e2**0.5, mse_mcse / (2 * m.e2**0.5)),
    }
    if "se" in frame:
        found["model_se"] = m.v**0.5, np.sqrt((m.v2 - m.v**2) / (n - 1) / (4 * m.v))
        for name, share in (("coverage", m.covers), ("rejection", m.rejects)):
            found[name] = share, np.sqrt(share * (1 - share) / n)
    return found


def summary_ratio(name: str, frame: pd.DataFrame) -> Ratio:
    expected = by_groupby(frame)
    ours = partial(summarize, frame, measures=list(expected))
    for measure, rows in ours().groupby("measure"):
        np.testing.assert_allclose(rows[["value", "mcse"]].T, expected[measure], rtol=1e-6, atol=1e-9)
    return Ratio(f"summary, {name}", seconds(ours), {"pandas groupby": seconds(partial(by_groupby, frame))})


def time_summary_of_ten_million() -> Iterator[Ratio]:
    frame = estimates(5, 4, 500_000)
    yield summary_ratio("10⁷ rows with SEs", frame)
    yield summary_ratio("10⁷ rows, estimates only", frame.drop(columns="se"))


def time_summary_shapes() -> Iterator[Ratio]:
    frame = estimates(5, 4, 100_003)
    yield summary_ratio("2·10⁶ rows, methods interleaved", frame.sort_values(["n", "replication"]))
    yield summary_ratio("2·10⁶ rows, shuffled", frame.sample(frac=1, random_state=0))
    yield summary_ratio("2·10⁶ rows, categorical labels", frame.astype({"method": "category"}))
    yield summary_ratio("100,000 cells of 10 rows", estimates(10_000, 10, 10))
    yield summary_ratio("2,000 rows", estimates(1, 2, 1000))
    welch = estimates(5, 4, 25_000)
    yield summary_ratio("500,000 rows, each with its own df", welch.assign(df=20 * welch["se"]))


def time_quantiles_and_pairs() -> Iterator[Ratio]:
    frame = estimates(5, 4, 100_003, se=False)

    def quantiles() -> pd.Series:
        """With the two neighbours that a Monte Carlo SE needs."""
        return frame.groupby(KEYS, sort=False)["estimate"].quantile([0.898, 0.9, 0.902])

    ours = partial(summarize, frame, measures="q90_estimate")
    np.testing.assert_allclose(ours()["value"], quantiles()[1::3])
    yield Ratio("a quantile, 2·10⁶ rows", seconds(ours), {"pandas groupby": seconds(quantiles)})

    def pivoted() -> list[pd.DataFrame]:
        squares = frame.assign(square=(frame["estimate"] - frame["truth"]) ** 2)
        wide = squares.pivot(index=["n", "replication"], columns="method", values="square")
        differences = wide.iloc[:, 1:].sub(wide.iloc[:, 0], axis=0).groupby("n")
        return [differences.mean(), differences.sem()]

    np.testing.assert_allclose(compare(frame)[["value", "mcse"]].T, np.reshape(pivoted(), (2, -1)))
    yield Ratio(
        "paired MSEs, 2·10⁶ rows", seconds(partial(compare, frame)), {"pandas pivot": seconds(pivoted)}
    )

    def gaps() -> list[pd.DataFrame]:
        squares = frame.assign(square=(frame["estimate"] - frame["truth"]) ** 2)
        wide = squares.pivot(index=["n", "replication"], columns="method", values="square")
        winners = wide.groupby("n").mean().to_numpy().argmin(axis=1)[wide.index.codes[0]]
        differences = wide.sub(wide.to_numpy()[np.arange(len(wide)), winners], axis=0).groupby("n")
        return [differences.mean(), differences.sem()]

    ranking = best(frame).sort_values(KEYS)
    np.testing.assert_allclose(ranking[["gap", "gap_mcse"]].T, np.reshape(gaps(), (2, -1)))
    yield Ratio("the best MSE, 2·10⁶ rows", seconds(partial(best, frame)), {"pandas pivot": seconds(gaps)})


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_report() -> Iterator[Limit]:
    frame = estimates(5, 4, 500_000)
    with tempfile.TemporaryDirectory() as folder:
        elapsed = once(lambda: Analysis(frame).report(Path(folder, "report.html")))
    yield Limit("report, 10⁷ rows", elapsed, 15, "s")


def time_plots() -> Iterator[Limit]:
    plots = Plots(Analysis(estimates(2, 4, 1_250_000)), Figure)
    names = [
        "measure",
        "decomposition",
        "nested_loop",
        "lollipop",
        "heatmap",
        "model_se",
        "zip",
        "distribution",
    ]
    times = {
        name: once(lambda name=name: np.ravel(getattr(plots, name)())[0].figure.savefig(io.BytesIO()))
        for name in names
    }
    slowest = max(times, key=times.__getitem__)
    yield Limit(f"slowest plot ({slowest}), 10⁷ rows", times[slowest], 3, "s")


class RepeatedRows:
    """10⁸ rows of ten cells, as one batch a hundred times."""

    cells = pd.DataFrame({"h": np.arange(10.0), "method": "window", "target": None})
    scenario_parameters, columns = (), ("estimate", "truth")

    def __init__(self) -> None:
        self.values = {"estimate": np.random.default_rng(0).normal(size=10**6), "truth": np.ones(10**6)}

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        batch = Batch(np.arange(100) % 10, np.zeros(100, int), np.arange(101) * 10**4, self.values, None)
        return iter([batch] * 100)


def time_streaming() -> Iterator[Limit]:
    rows = RepeatedRows()
    yield Limit("default summary, streaming", 10 * once(partial(summarize, rows)), 10, "ns a row")
    tracemalloc.start()
    summarize(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Limit("memory the summary of 10⁸ rows adds", peak / 1e6, 50, "MB")
    frame = estimates(10_000, 10, 10)
    elapsed = once(lambda: format_table(summarize(frame), max_rows=40))
    yield Limit("default summary and table, 100,000 cells", elapsed, 1, "s")
