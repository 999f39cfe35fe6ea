import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from reference import FOLDER, cases
from scipy.special import expit

import mcstudy


def test_dispersion_and_spread_are_those_of_large_sample_theory(tmp_path):
    results = mcstudy.run("overdispersion", replications=1000, jobs=1, out=tmp_path / "r")
    summary, rows = results.summary(), results.replications.dropna(subset="target")
    dispersion = summary.query("measure == 'mean_dispersion'").dropna(subset="value").iloc[0]
    assert abs(dispersion.value - 2.18) < 4 * dispersion.mcse + 0.005

    terms = ["intercept", "logbili", "trt", "age"]
    X = pd.read_csv(FOLDER / "data/pbc.csv").assign(intercept=1)[terms].to_numpy()
    real = cases("glm", "glm")[0].values[0]["expected"]["coef"]
    risk = expit((X @ real)[:, None] + np.linspace(-2, 2, 4001)[1::2])
    fitted = expit(X @ rows.groupby("target").truth.first()[terms].to_numpy())
    assert_allclose(X.T @ fitted, X.T @ risk.mean(1), rtol=1e-6)
    bread = np.linalg.inv(X.T * (10 * fitted * (1 - fitted)) @ X)
    variance = 10 * (risk * (1 - risk)).mean(1) + 100 * risk.var(1)
    spread = (
        summary.query("measure == 'empirical_se' and method == 'binomial'").set_index("target").loc[terms]
    )
    assert (
        abs(spread.value - np.sqrt(np.diag(bread @ (X.T * variance @ X) @ bread))) < 4 * spread.mcse
    ).all()

    wide = rows.pivot(index=["target", "replication"], columns="method", values=["estimate", "se"])
    assert_allclose(wide.estimate.binomial, wide.estimate.quasibinomial)
    assert_allclose(wide.se.binomial.groupby("target").mean()[terms], np.sqrt(np.diag(bread)), rtol=0.02)
