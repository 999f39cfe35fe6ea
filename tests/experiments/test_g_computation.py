import numpy as np
import pytest
from scipy import stats

import mcstudy


def test_the_smoother_removes_the_confounding_of_the_naive_mean(tmp_path):
    results = mcstudy.run("g_computation", n=500, degree=1, replications=500, jobs=1, out=tmp_path / "r")
    truth, error = results.replications[["truth", "truth_mcse"]].iloc[0]
    assert error == pytest.approx(np.sqrt((50**2 / 12 + 9) / 1e7), rel=0.15)
    assert abs(truth + 15) < 4 * error

    w = np.linspace(0.005, 49.995, 5000)
    confounding = 25 - np.average(w, weights=stats.norm.cdf(0.02 * w + np.log(3)))
    bias = results.summary().query("measure == 'bias'").set_index("method")
    # A local line is unbiased for a straight curve.
    for method, wanted in [("smoother", 0), ("naive", confounding)]:
        assert abs(bias.loc[method, "value"] - wanted) < 4 * bias.loc[method, "mcse"]
