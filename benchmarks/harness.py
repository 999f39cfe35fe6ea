"""Timing, R peers and the two kinds of result row."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Ratio:
    """Seconds for the same work. A peer that is not installed is None."""

    name: str
    ours: float
    peers: dict[str, float | None]
    target: float = 2.0


@dataclass(frozen=True)
class Limit:
    """A figure that should stay under `limit`."""

    name: str
    value: float
    limit: float
    unit: str


def seconds(work: Callable[[], object], budget: float = 0.3) -> float:
    """The best warm time of `work`, from at least three rounds of a millisecond or more."""
    work()
    calls, times, deadline = 1, [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        elapsed = time.perf_counter() - start
        if elapsed < 1e-3:
            calls *= 4
        else:
            times.append(elapsed / calls)
    return min(times)


def run_r(code: str, package: str = "stats", **arrays: ArrayLike) -> NDArray[np.float64] | None:
    """The numbers that `code` evaluates to, with `arrays` defined in R; None without R or `package`.

    `RSCRIPT` may list further Rscript programs, separated as in PATH.
    """
    with tempfile.TemporaryDirectory() as folder:
        lines = [f"if (!suppressMessages(require({package}))) quit(status = 77)"]
        for name, values in arrays.items():
            array = np.asarray(values, dtype=float)
            array.ravel(order="F").tofile(Path(folder, name))
            lines.append(f"{name} <- readBin('{name}', 'double', {array.size})")
            if array.ndim > 1:
                lines.append(f"dim({name}) <- c{array.shape}")
        lines.append(f"writeBin(as.double({{{code}}}), '.answer')")
        Path(folder, "peer.R").write_text("\n".join(lines))
        for program in filter(shutil.which, ["Rscript", *os.environ.get("RSCRIPT", "").split(os.pathsep)]):
            done = subprocess.run([program, "peer.R"], cwd=folder, capture_output=True, text=True)
            if done.returncode == 0:
                return np.fromfile(Path(folder, ".answer"))
            if done.returncode != 77:
                raise RuntimeError(done.stderr)
    return None


def r_seconds(call: str, package: str = "stats", setup: str = "", **arrays: ArrayLike) -> float | None:
    """As `seconds`, for a call in R."""
    timing = f"""{setup}
        work <- function() {{{call}}}
        round_of <- function(calls) {{
            start <- Sys.time(); for (i in seq_len(calls)) work(); as.double(Sys.time() - start, "secs")
        }}
        work(); calls <- 1
        while (round_of(calls) < 0.02) calls <- calls * 4
        min(replicate(4, round_of(calls))) / calls"""
    answer = run_r(timing, package, **arrays)
    return None if answer is None else float(answer[0])
