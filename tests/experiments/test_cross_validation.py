import numpy as np
import pandas as pd
import pytest
from reference import FOLDER

import mcstudy


def test_each_method_against_direct_refits(tmp_path):
    summary = mcstudy.run(
        "cross_validation", folds=4, replications=2000, jobs=1, out=tmp_path / "r"
    ).summary()
    means = summary[summary.measure == "mean_estimate"].set_index("method")
    cars = pd.read_csv(FOLDER / "data/mtcars.csv", index_col="model")
    X, y = np.c_[np.ones(32), cars.drop(columns="mpg")], cars.mpg.to_numpy()
    assert means.value["resubstitution"] == pytest.approx(np.linalg.lstsq(X, y)[1][0] / 32)
    assert means.value["leave_one_out"] == pytest.approx(12.181558006901934)  # from R

    # Four folds and a test share of a quarter both train on 24 cars and test on 8.
    orders = np.random.default_rng(1).random((6000, 32)).argsort()
    train, test = orders[:, :24], orders[:, 24:]
    errors = ((y[test, None] - X[test] @ np.linalg.pinv(X[train]) @ y[train, None]) ** 2).mean(axis=(1, 2))
    for method in ("v_fold", "repeated_splits"):
        se = np.hypot(means.mcse[method], errors.std() / np.sqrt(len(errors)))
        assert means.value[method] == pytest.approx(errors.mean(), abs=4 * se)
