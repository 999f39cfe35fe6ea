"""Writing small studies, running them as users do, and reading their rows without mcstudy."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

import duckdb
import pandas as pd
import polars

HEADER = """\
import os, signal, sys, time, warnings
from pathlib import Path
from typing import Literal
import numpy as np
from mcstudy import Grid, SimulatedTruth, Study

study = Study()
"""

MEANS = """
@study.generate
def draw(rng, n: int = 10, mu: float = 0.0):
    return rng.normal(mu, 1, n)

@study.method
def mean(data):
    return {"estimate": data.mean(), "se": data.std(ddof=1) / len(data) ** 0.5, "df": len(data) - 1}

@study.method
def trimmed(data, cut: int = 1):
    return np.sort(data)[cut:-cut].mean()

@study.truth
def truth(mu):
    return mu
"""


def write_study(*bodies, name="study.py"):
    Path(name).write_text(HEADER + "".join(map(textwrap.dedent, bodies)))
    return name


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def start(*arguments, **options):
    command = [sys.executable, "-m", "mcstudy", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def command(*arguments, **options):
    process = start(*arguments, **options)
    out, err = process.communicate(timeout=300)
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def rows(folder):
    """Sorted, and checked to hold no row twice."""
    frame = pd.read_parquet(Path(folder, "replications"))
    keys = list(frame.columns[: frame.columns.get_loc("replication") + 1])
    assert not frame.duplicated(keys).any()
    return frame.sort_values(keys, ignore_index=True)


def assert_same_rows(this, that):
    this, that = (rows(each) if isinstance(each, str | Path) else each for each in (this, that))
    pd.testing.assert_frame_equal(this.reset_index(drop=True), that.reset_index(drop=True), check_exact=True)


def assert_all_readers_agree(folder):
    parts, expected = Path(folder, "replications"), rows(folder)
    for table in (
        duckdb.sql(f"from '{parts}/*.parquet'").to_arrow_table(),
        polars.read_parquet(parts).to_arrow(),
    ):
        frame = table.to_pandas()
        keys = list(frame.columns[: frame.columns.get_loc("replication") + 1])
        assert_same_rows(frame.sort_values(keys), expected)
