"""Folders that released versions wrote still open. The samples in formats/ are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mcstudy

SAMPLES = sorted(Path(__file__).with_name("formats").iterdir())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_every_row_and_the_summary_survive(sample, here):
    results = mcstudy.load(shutil.copytree(sample, here / "old"))
    written, keys = pd.read_parquet(sample / "replications"), ["n", "method", "h", "target", "replication"]
    loaded = results.replications.sort_values(keys, ignore_index=True)
    pd.testing.assert_frame_equal(loaded, written.sort_values(keys, ignore_index=True))
    assert len(loaded) == 72 and loaded.error.notna().any() and loaded.warning.notna().any()
    then, now = (
        frame.query("measure == 'bias'")
        for frame in (pd.read_parquet(sample / "summary.parquet"), results.summary())
    )
    assert len(then) and np.allclose(then[["value", "mcse", "count"]], now[["value", "mcse", "count"]])
