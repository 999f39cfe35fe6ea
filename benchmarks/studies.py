"""Timing a whole study through the command line."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd


def per_replication(study: str, replications: int, *overrides: str) -> tuple[float, pd.DataFrame]:
    """Seconds per added replication, Parquet and summary included, and the longer run's summary.

    The first run warms the caches; start-up cancels between the other two.
    """
    few, times = max(replications // 20, 1), []
    with tempfile.TemporaryDirectory() as folder:
        for index, count in enumerate((few, few, few + replications)):
            out = Path(folder, str(index))
            settings = [f"replications={count}", "jobs=1", f"out='{out}'"]
            start = time.perf_counter()
            command = [sys.executable, "-m", "mcstudy", "run", study, *overrides, *settings]
            subprocess.run(command, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        return (times[2] - times[1]) / replications, pd.read_parquet(out / "summary.parquet")
