import numpy as np
from scipy import stats

import mcstudy


def test_the_chance_of_a_stratum_without_treated_units(tmp_path):
    grid = {"n": [100, 500], "threshold": [0.25, 0.5]}
    results = mcstudy.run(
        "stratified", **grid, methods=["support"], replications=30_000, jobs=1, out=tmp_path / "r"
    )
    chance = results.summary().query("measure == 'mean_any_empty'").set_index(["n", "threshold"])
    for threshold, wanted in [(0.25, 0.005077), (0.5, 0.093015)]:
        assert abs(chance.loc[(500, threshold), "value"] - wanted) < 4 * chance.loc[(500, threshold), "mcse"]
        assert chance.loc[(100, threshold), "value"] > 0.9995


def test_estimates_are_unbiased_where_they_exist(tmp_path):
    results = mcstudy.run("stratified", n=500, replications=3000, jobs=1, out=tmp_path / "r")
    summary, rows = results.summary(), results.replications
    assert set(rows.query("method == 'standardized'")["truth"]) == {-15}
    strata = rows.query("method == 'by_stratum'")
    assert (strata["truth"] == 10 - strata["target"].astype(float)).all()
    bias = summary.query("measure == 'bias'")
    assert len(bias) == 52
    assert (abs(bias["value"]) < 4 * bias["mcse"]).all()


def test_a_stratum_fails_when_it_has_no_treated_unit(tmp_path):
    results = mcstudy.run(
        "stratified", n=100, methods=["by_stratum"], replications=2000, jobs=1, out=tmp_path / "r"
    )
    rates = results.summary().query("measure == 'failure_rate'")
    treated = stats.norm.cdf(0.02 * rates["target"].astype(float) + np.log(3))
    assert len(rates) == 51
    assert (abs(rates["value"] - (1 - treated / 51) ** 100) < 4 * rates["mcse"]).all()
