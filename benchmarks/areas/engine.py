"""Whole studies through the command line and `mcstudy.run`, and the engine's own limits."""

import itertools
import math
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import mcstudy
from benchmarks import commands
from benchmarks.commands import fresh_run, scratch, seconds_per_replication
from benchmarks.harness import Limit, Ratio, run_r, seconds
from benchmarks.subjects import comparison
from mcstudy import experiments

STUDIES = Path(__file__).parents[1] / "subjects"
TRIVIAL, UNEVEN = STUDIES / "trivial.py", STUDIES / "uneven.py"
WINDOW = ("bandwidth", "methods=window")
WIDTHS = np.linspace(1, 30, 10)


def window_means_in_numpy(n: int, replications: int, values_per_block: int) -> NDArray[np.float64]:
    rng, rows = np.random.default_rng(0), max(1, values_per_block // n)
    estimates = np.empty((replications // rows, len(WIDTHS), rows))
    with np.errstate(invalid="ignore"):
        for block in estimates:
            w = rng.uniform(0, 50, (rows, n))
            treated = rng.standard_normal((rows, n)) + 0.02 * w > -math.log(3)
            y = 10 - w - 3 * rng.standard_normal((rows, n))
            gap = np.where(treated, np.abs(w - 25), np.inf)
            for means, width in zip(block, WIDTHS, strict=True):
                inside = gap < width / 2
                np.divide(np.einsum("ij,ij->i", y, inside), np.count_nonzero(inside, axis=1), out=means)
    return estimates.transpose(0, 2, 1).reshape(-1, len(WIDTHS))


def simdesign_seconds(generate: str, analyse: str, replications: int) -> float | None:
    found = run_r(
        f"""generate <- function(condition, fixed_objects) {{{generate}}}
        analyse <- function(condition, dat, fixed_objects) {{{analyse}}}
        summarise <- function(condition, results, fixed_objects) c(mean = mean(as.matrix(results)))
        timed <- function(count) system.time(runSimulation(createDesign(k = 1), count, generate, analyse,
            summarise, verbose = FALSE, save = FALSE, progress = FALSE))[["elapsed"]]
        timed(10); (timed({replications} + 100) - timed(100)) / {replications}""",
        "SimDesign",
    )
    return None if found is None else float(found[0])


def assert_same_mse(n: int, estimates: NDArray[np.float64]) -> None:
    with scratch() as folder:
        found = mcstudy.run("bandwidth", methods="window", n=n, replications=len(estimates), out=folder)
        ours = found.summary().query("measure == 'mse'")
    assert (abs(ours.value - np.nanmean((estimates + 15) ** 2, axis=0)) < 6 * ours.mcse).all()


def time_bandwidth() -> Iterator[Ratio]:
    for n, target in ((500, 4), (10_000, 4), (37, 2), (2_345, 2), (1_000_003, 2)):
        count = max(4, 2_000_000 // n)
        if count > 100:
            assert_same_mse(n, window_means_in_numpy(n, count, 16_000))
        numpy = min(
            seconds(lambda n=n, count=count, size=size: window_means_in_numpy(n, count, size))
            / len(window_means_in_numpy(n, count, size))
            for size in (8_000, 16_000, 64_000)
        )
        ours = seconds_per_replication([*WINDOW, f"n={n}"], 500_000_000 // (n + 150))
        yield Ratio(
            f"`bandwidth`, `window`, 10 widths, n={n:,}, CLI, a replication", ours, {"NumPy": numpy}, target
        )
        if n == 500:
            generate = "w <- runif(500, 0, 50); keep <- 0.02 * w + rnorm(500) > -log(3)"
            generate += "; list(gap = abs(w[keep] - 25), y = (10 - w - 3 * rnorm(500))[keep])"
            analyse = "h <- seq(1, 30, length.out = 10)"
            analyse += "; setNames(vapply(h, function(h) mean(dat$y[dat$gap < h / 2]), 0), paste0('h', 1:10))"
            yield Ratio(
                "the same, against R", ours, {"SimDesign": simdesign_seconds(generate, analyse, 4000)}, 50
            )


def bare_loop(replications: int) -> list[float]:
    return [
        np.random.default_rng([0, replication]).normal(0.0, 1, 10).mean()
        for replication in range(replications)
    ]


def time_plain_study() -> Iterator[Ratio]:
    peer, ours = seconds(lambda: bare_loop(5000)) / 5000, seconds_per_replication([TRIVIAL], 400_000)
    yield Ratio("trivial plain study, CLI, a replication", ours, {"bare loop": peer}, 1)
    simdesign = simdesign_seconds("rnorm(10)", "c(mean = mean(dat))", 10_000)
    yield Ratio("the same, against R", ours, {"SimDesign": simdesign}, 6)
    with scratch() as folder:
        folders = (folder / str(i) for i in itertools.count())
        for name, study, settings, count, each, target in (
            ("trivial plain study", TRIVIAL, {}, 200_000, peer, 1),
            ("`bandwidth`, `window`", "bandwidth", {"methods": "window"}, 200_000, None, 4),
        ):
            each = each or seconds(lambda: window_means_in_numpy(500, 3200, 16_000)) / 3200
            whole = seconds(
                lambda a=study, b=settings, c=count: mcstudy.run(
                    a, **b, replications=c, jobs=1, out=next(folders)
                )
            )
            peers = {"bare loop" if study is TRIVIAL else "NumPy": each * count}
            yield Ratio(f"{name}, {count:,} replications, whole `mcstudy.run` call", whole, peers, target)


def bare_comparison(replications: int) -> list[dict[str, float]]:
    rows = []
    for replication in range(replications):
        data = comparison.draw(np.random.default_rng([0, replication]))
        rows += [comparison.shrunken(data, k) for k in (0.8, 0.9, 1.0)]
    return rows


def time_plain_comparison() -> Iterator[Ratio]:
    ours = seconds_per_replication([STUDIES / "comparison.py", "k=0.8,0.9,1"], 300_000)
    peer = seconds(lambda: bare_comparison(2000)) / 2000
    yield Ratio("plain study, mappings in and out, 3 variants, a replication", ours, {"bare loop": peer}, 1)


def time_vectorizing() -> Iterator[Ratio]:
    """The first study of docs/writing-a-study.md, as written and with `vectorized=True`."""
    page = (Path(__file__).parents[2] / "docs" / "writing-a-study.md").read_text()
    plain = page.split("```python\n")[1].split("```")[0]
    with scratch() as folder:
        (folder / "plain.py").write_text(plain)
        (folder / "fast.py").write_text(re.sub(r"(@study.(generate|method))", r"\1(vectorized=True)", plain))
        slow = seconds_per_replication([folder / "plain.py"], 40_000)
        fast = seconds_per_replication([folder / "fast.py"], 1_000_000)
    yield Ratio("the manual's regression study, vectorized, a replication", fast, {"the same, plain": slow})


def time_start_up() -> Iterator[Limit]:
    tiny = ("bandwidth", "replications=100")
    fresh_run(*tiny)
    yield Limit("a tiny run, start to exit, warm", fresh_run(*tiny, rounds=5).seconds, 1.5, "s")
    with scratch() as folder:
        again = ("run", "bandwidth", "replications=300000", f"out={folder}")
        commands.mcstudy(*again)
        yield Limit("a rerun with nothing to do, 9 million rows", commands.mcstudy(*again).seconds, 2, "s")


def time_first_compile() -> Iterator[Limit]:
    for study in sorted(each.name for each in pkgutil.iter_modules(experiments.__path__) if not each.ispkg):
        with scratch() as folder:
            cold = fresh_run(study, "replications=10", MCSTUDY_CACHE=str(folder))
        yield Limit(f"a tiny run with its first compile, every method of `{study}`", cold.seconds, 20, "s")


def time_many_scenarios() -> Iterator[Limit]:
    for name, arguments in (
        ("plain", (TRIVIAL, "n=range(2,102)", "mu=range(100)")),
        ("vectorized", (*WINDOW, "h=5", "n=range(100,200)", "threshold=linspace(0.1,0.5,100)")),
    ):
        yield Limit(
            f"10,000 scenarios × 10 replications, {name}",
            fresh_run(*arguments, "replications=10").seconds,
            10,
            "s",
        )

    tenfold = fresh_run(TRIVIAL, "n=range(2,102)", "mu=range(1000)", "replications=10")
    yield Limit("100,000 scenarios × 10 replications, plain", tenfold.seconds, 100, "s")
    yield Limit("the same, peak memory of a process", tenfold.peak_bytes / 1e9, 1, "GB")


def time_two_cores() -> Iterator[Ratio]:
    for name, arguments, pilot in (
        ("plain study", (TRIVIAL,), 600_000),
        ("`bandwidth`", (*WINDOW, "n=2000"), 600_000),
        ("very uneven costs", (UNEVEN, "size=1,100,3,10"), 20),
    ):
        count = round(20 / seconds_per_replication(arguments, pilot))
        one, two = (
            fresh_run(*arguments, f"replications={count}", f"jobs={jobs}", one_core=jobs == 1)
            for jobs in (1, 2)
        )
        yield Ratio(f"two cores, a 20 s run: {name}", two.seconds, {"one core": one.seconds}, 1.85)


def time_memory() -> Iterator[Limit]:
    usage = fresh_run(*WINDOW, "n=100", "h=linspace(20,50,10)", "replications=1e7")
    yield Limit("peak memory of a process, 10⁸ rows with their summary", usage.peak_bytes / 1e9, 1, "GB")
