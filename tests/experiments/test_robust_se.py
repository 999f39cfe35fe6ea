import numpy as np

import mcstudy

# Angrist & Pischke's table 8.1.1, from 25,000 replications: mean SE and rejection at sigma 0.5, 0.85 and 1.
TABLE = {
    "classical": [(0.331, 0.257), (0.520, 0.084), (0.604, 0.050)],
    "hc1": [(0.447, 0.208), (0.473, 0.179), (0.486, 0.171)],
    "hc2": [(0.523, 0.164), (0.546, 0.143), (0.557, 0.136)],
    "hc3": [(0.636, 0.120), (0.657, 0.104), (0.667, 0.100)],
}


def test_reproduces_the_published_table(tmp_path):
    sigmas = [0.5, 0.85, 1.0]
    summary = mcstudy.run(
        "robust_se", sigma=sigmas, replications=25_000, jobs=1, out=tmp_path / "r"
    ).summary()
    found = summary.set_index(["method", "sigma", "measure"])
    for method, cells in TABLE.items():
        for sigma, cell in zip(sigmas, cells, strict=True):
            for measure, want in zip(("mean_se", "rejection"), cell, strict=True):
                row = found.loc[method, sigma, measure]
                # The table has the same Monte Carlo error as this run, and is rounded.
                assert abs(row.value - want) < 4 * np.sqrt(2) * row.mcse + 0.0005, (method, sigma, measure)
