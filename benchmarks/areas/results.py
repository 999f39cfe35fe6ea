"""Coming back to a results folder, and the commands that run a study for a purpose."""

import itertools
from collections.abc import Iterator

import pandas as pd

import mcstudy
from benchmarks import commands
from benchmarks.commands import scratch
from benchmarks.harness import Limit, Ratio, seconds

WINDOW = {"methods": "window", "n": 100, "h": list(range(21, 31))}


def time_reading() -> Iterator[Ratio | Limit]:
    for count in (500, 500_000):
        with scratch() as folder:
            mcstudy.run("bandwidth", **WINDOW, replications=count, out=folder)

            def with_pandas() -> pd.DataFrame:
                rows = pd.read_parquet(folder / "replications")
                return rows.sort_values(["h", "replication"], ignore_index=True)

            pd.testing.assert_frame_equal(mcstudy.load(folder).replications, with_pandas())
            yield Ratio(
                f"`load(...).replications`, {10 * count:,} rows, checked and sorted",
                seconds(lambda: mcstudy.load(folder).replications),
                {"pandas": seconds(with_pandas)},
            )
            for command in (("summary",), ("status",), ("replay", f"replication={count - 1}")):
                took = min(commands.mcstudy(command[0], folder, *command[1:]).seconds for _ in range(2))
                yield Limit(f"`mcstudy {command[0]}`, {10 * count:,} rows, start to exit", took, 1.5, "s")


def time_merge() -> Iterator[Limit]:
    with scratch() as folder:
        for shard in range(1, 21):
            mcstudy.run("bandwidth", **WINDOW, replications=10**6, shard=f"{shard}/20", out=folder, jobs=1)
        took = commands.mcstudy("merge", folder).seconds
        yield Limit("`mcstudy merge`, 20 shards, 10⁷ rows, start to exit", took, 3, "s")


def time_until_and_solve() -> Iterator[Limit]:
    with scratch() as folder:
        outs = (folder / str(i) for i in itertools.count())
        until = {"measure": "bias", "mcse": 0.003}
        found = mcstudy.run("bandwidth", **WINDOW, until=until, out=next(outs), jobs=1)
        count = len(found.replications) // 10
        checked = seconds(lambda: mcstudy.run("bandwidth", **WINDOW, until=until, out=next(outs), jobs=1))
        fixed = seconds(
            lambda: mcstudy.run("bandwidth", **WINDOW, replications=count, out=next(outs), jobs=1)
        )
        yield Limit(
            f"`until` that stops at {count:,}, time over a run of that length", checked - fixed, 1, "s"
        )
        goal = {"measure": "empirical_se", "target": 0.5, "methods": "window", "h": 10, "jobs": 1}
        took = seconds(lambda: mcstudy.solve("bandwidth", "n", (100, 2000), **goal, out=next(outs)))
        yield Limit("`mcstudy.solve` for n, 1,000 replications a point", took, 3, "s")
