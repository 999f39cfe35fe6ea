"""Timing whole commands, as a user would."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int  # of the largest process


def mcstudy(*arguments: object, one_core: bool = False, **environment: str) -> Usage:
    """With `one_core`, the parent and its worker share a core, so that storing is not free."""
    core = {min(os.sched_getaffinity(0))} if one_core and hasattr(os, "sched_getaffinity") else None
    with tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "mcstudy", *map(str, arguments)],
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | environment,
            preexec_fn=core and (lambda: os.sched_setaffinity(0, core)),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        if status:
            errors.seek(0)
            raise RuntimeError(errors.read().decode())
    return Usage(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def fresh_run(*arguments: object, one_core: bool = False, rounds: int = 1, **environment: str) -> Usage:
    """The best of `rounds` runs, each into a new folder."""
    with scratch() as folder:
        runs = [("run", *arguments, f"out={folder / str(i)}") for i in range(rounds)]
        return min(mcstudy(*run, one_core=one_core, **environment) for run in runs)


def seconds_per_replication(arguments: Sequence[object], replications: int) -> float:
    """Time per added replication on one core, with Parquet and the summary."""
    with scratch() as folder:
        return _time_added(arguments, replications, folder, rounds=2)


def per_replication(study: str, replications: int, *overrides: str) -> tuple[float, Any]:
    """As `seconds_per_replication`, from one long run, whose summary comes too for checking the answer."""
    import pandas as pd

    with scratch() as folder:
        seconds = _time_added([study, *overrides], replications, folder, rounds=1)
        return seconds, pd.read_parquet(folder / "0" / "summary.parquet")


def _time_added(arguments: Sequence[object], replications: int, folder: Path, rounds: int) -> float:
    few, settings = max(replications // 20, 1), (*arguments, "jobs=1")
    short = fresh_run(*settings, f"replications={few}", one_core=True, rounds=2).seconds
    runs = [
        ("run", *settings, f"replications={replications}", f"out={folder / str(i)}") for i in range(rounds)
    ]
    return (min(mcstudy(*run, one_core=True).seconds for run in runs) - short) / (replications - few)
