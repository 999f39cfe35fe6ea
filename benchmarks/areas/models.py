"""Sampling from a CDF, causal models and their studies, and reading tables."""

import csv
import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import special
from scipy.stats.sampling import NumericalInversePolynomial

from benchmarks.commands import per_replication
from benchmarks.harness import Limit, Ratio, seconds
from mcstudy import read_table
from mcstudy.experiments.g_computation import BANDWIDTHS, model
from mcstudy.random import BlockGenerator
from mcstudy.stats import inverse_cdf
from mcstudy.tables import reading

RNG = np.random.default_rng(0)


def time_inverse_cdf() -> Iterator[Ratio | Limit]:
    ours = partial(inverse_cdf, partial(special.stdtr, 5))
    density = SimpleNamespace(pdf=lambda x: (1 + x * x / 5) ** -3)
    spline, peer = ours(), NumericalInversePolynomial(density, u_resolution=1e-8, random_state=RNG)
    u = np.linspace(0.001, 0.999, 999)
    np.testing.assert_allclose(spline.quantile(u), peer.ppf(u), atol=1e-4)
    yield Limit("`inverse_cdf` of t₅, building", 1e3 * seconds(ours), 100, "ms")
    for name, rng, size, total in [
        ("a block, 32 × 500", BlockGenerator(1, 0, 32), 500, 16_000),
        ("10⁶", RNG, 10**6, 10**6),
    ]:
        peers = {"SciPy's PINV": seconds(partial(peer.rvs, total))}
        yield Ratio(f"`inverse_cdf` of t₅, drawing {name}", seconds(partial(spline.sample, size, rng)), peers)


def by_hand(size: Any, treat_all: bool = False) -> Any:
    w = RNG.uniform(0, 50, size)
    treated = 1 if treat_all else 0.02 * w + RNG.standard_normal(size) > -math.log(3)
    return -w + 10 * treated - 3 * RNG.standard_normal(size)


def time_causal_model() -> Iterator[Ratio]:
    parameters = {"outcome": "steep", "threshold": 0.25}
    sample = partial(model.sample, 500, BlockGenerator(1, 0, 32), **parameters)
    assert abs(sample()["y"].mean() - by_hand((32, 500)).mean()) < 0.8
    yield Ratio(
        "causal model, a block of 32 × 500", seconds(sample), {"NumPy": seconds(partial(by_hand, (32, 500)))}
    )
    truth = partial(model.truth, "y", RNG, do={"a": 1}, **parameters)
    assert abs(truth().value - by_hand(2_000_000, True).mean()) < 0.07
    peers = {"NumPy": seconds(lambda: by_hand(2_000_000, True).mean())}
    yield Ratio("causal model, a truth from 2·10⁶ units", seconds(truth), peers)


def standardized(rows: int = 32, n: int = 500) -> Any:
    w = RNG.integers(51, size=(rows, n))
    treated, y = 0.02 * w + RNG.standard_normal(w.shape) > -math.log(3), RNG.normal(10, 3, w.shape) - w
    cells = (w + 51 * np.arange(rows)[:, None]).ravel()
    units, counts, sums = (
        np.bincount(cells, each, 51 * rows) for each in (None, treated.ravel(), (treated * y).ravel())
    )
    with np.errstate(invalid="ignore"):
        return np.where(units > 0, units * sums / counts, 0).reshape(rows, 51).sum(axis=1) / n


@np.errstate(all="ignore")
def smoothed(n: int = 500) -> float:
    w = RNG.uniform(0, 50, n)
    x = w[0.02 * w + RNG.standard_normal(n) > -math.log(3)]
    y, squares, errors = RNG.normal(10 - x, 3), -0.5 * (x - x[:, None]) ** 2, []
    np.fill_diagonal(squares, -np.inf)
    for h in BANDWIDTHS:
        weights = np.exp(squares / h**2)
        errors.append(np.mean((y - weights @ y / weights.sum(axis=1)) ** 2))
    weights = np.exp(-0.5 * ((x - w[:, None]) / BANDWIDTHS[np.nanargmin(errors)]) ** 2)
    return np.mean(weights @ y / weights.sum(axis=1))


def time_studies() -> Iterator[Ratio]:
    for study, replications, overrides, peer, rows in [
        ("stratified", 500_000, ["methods=standardized"], standardized, 32),
        ("g_computation", 2000, ["methods=smoother", "degree=0"], smoothed, 1),
    ]:
        ours, summary = per_replication(study, replications, "n=500", *overrides)
        estimate = summary.value[summary.measure == "mean_estimate"]
        np.testing.assert_allclose(estimate, np.nanmean([peer() for _ in range(40)]), atol=0.45)
        yield Ratio(f"`{study}`, n=500", ours, {"NumPy, storing nothing": seconds(peer) / rows})


def time_tables() -> Iterator[Ratio]:
    pa.set_cpu_count(joblib.cpu_count())  # the benchmark's limit of one thread does not bind pandas' reader
    n = 100_000
    frame = pd.DataFrame(RNG.normal(size=(n, 8)).round(6)).add_prefix("x")
    frame = frame.assign(count=RNG.poisson(50, n), label=RNG.choice(["north", "south", "east"], n))
    with tempfile.TemporaryDirectory() as folder:
        gapped = frame.assign(x0=frame["x0"].where(frame["x0"] < 2))
        for name, table, marks, style in [
            ("CSV", frame, {}, {}),
            ("CSV with quotes and NA", gapped, {}, {"quoting": csv.QUOTE_NONNUMERIC, "na_rep": "NA"}),
            ("CSV with decimal commas", frame, {"sep": ";", "decimal": ","}, {}),
        ]:
            path = Path(folder, f"{name}.csv")
            table.to_csv(path, index=False, **marks, **style)
            pd.testing.assert_frame_equal(read_table(path), table)
            peer = partial(pd.read_csv, path, **marks)
            peers = {"pandas on all cores": seconds(peer)}
            with pd.option_context("mode.max_threads", 1):
                peers["pandas on one"] = seconds(peer)
            first = seconds(lambda path=path: (reading._table.cache_clear(), read_table(path)))
            yield Ratio(f"`read_table` on all cores, {name}, 10⁵ × 10", first, peers, target=1)
        yield Ratio("`read_table`, the same file again", seconds(partial(read_table, path)), peers)
        pa.set_cpu_count(1)
        first = seconds(lambda: (reading._table.cache_clear(), read_table(path)))
        one = {"pandas on one": peers["pandas on one"]}
        yield Ratio(f"`read_table` on one core, {name}, 10⁵ × 10", first, one, target=1)


def time_other_formats() -> Iterator[Ratio]:
    pa.set_cpu_count(1)
    frame = pd.DataFrame(RNG.uniform(1, 9, size=(100_000, 10)).round(3)).add_prefix("x")
    fixed, sheet = partial(frame.to_csv, float_format="%.3f"), frame[:5000]
    wide = pd.DataFrame(RNG.normal(size=(200, 5000)).round(5)).add_prefix("x")
    labels = pd.DataFrame({"id": [f"P{i:06}" for i in frame.index], "y": RNG.normal(size=100_000).round(4)})
    labels["site"], labels["arm"] = RNG.choice(["São Paulo", "Oslo", "dose 1", "placebo"], (2, 100_000))
    with tempfile.TemporaryDirectory() as folder, pd.option_context("mode.max_threads", 1):
        for name, file, write, read in [
            ("CSV of values like 1.234, 10⁵ × 10", "t.csv", fixed, pd.read_csv),
            ("CSV, 200 × 5,000", "wide.csv", wide.to_csv, pd.read_csv),
            ("CSV of labels, 10⁵ × 4", "labels.csv", labels.to_csv, pd.read_csv),
            ("Parquet, 10⁵ × 10", "t.parquet", frame.to_parquet, pd.read_parquet),
            ("Excel, 5,000 × 10", "t.xlsx", sheet.to_excel, partial(pd.read_excel, engine="calamine")),
        ]:
            write(path := Path(folder, file), index=False)
            pd.testing.assert_frame_equal(read_table(path), read(path))
            first = seconds(lambda path=path: (reading._table.cache_clear(), read_table(path)))
            peers = {"pandas": seconds(partial(read, path))}
            yield Ratio(f"`read_table` on one core, {name}", first, peers, target=1)
