import numpy as np
import pytest

import mcstudy


def test_the_network_wins_only_when_the_signal_is_strong(tmp_path):
    results = mcstudy.run("panel_net", penalty=[0.1, 1.0], replications=30, jobs=1, out=tmp_path / "r")
    rows = results.replications.fillna({"penalty": 0})
    assert rows["error"].isna().all()
    rows = rows.set_index(["signal", "method", "penalty", "replication"]).sort_index()

    def advantage(signal, penalty, rival):
        """The network's paired gain in test MSE, in Monte Carlo SEs."""
        gains = rows.loc[signal, rival, 0]["test_mse"] - rows.loc[signal, "network", penalty]["test_mse"]
        return gains.mean() / gains.sem()

    assert advantage(4, 0.1, "within") > 4 and advantage(4, 0.1, "within_linear") > 4
    assert advantage(1, 0.1, "within") < -4

    zeroed, within = rows.loc[1, "network", 1], rows.loc[1, "within", 0]
    np.testing.assert_allclose(zeroed["train_mse"], within["train_mse"], rtol=1e-3)
    x = np.random.default_rng(0).normal(size=(7, 10**5))
    g = (
        np.sin(3 * x[0])
        - np.cos(4 * x[1])
        + 3 * np.tanh((-2 * x[0] + x[1] + x[3]) * x[2])
        + x[5] / (x[6] + 8)
    )
    expected = (25 + g.var()) * (680 - 20 - 2) / 680
    assert within["train_mse"].mean() == pytest.approx(expected, abs=4 * within["train_mse"].sem())
    overfitted = rows.loc[1, "network", 0.1]
    assert overfitted["train_mse"].mean() < 21 and 39 < overfitted["test_mse"].mean() < 60
