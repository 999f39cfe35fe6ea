import numpy as np
import pytest

import mcstudy

# An independent implementation, 1,000 replications: AIC, SIC, RMSE, CRPS, by best model and by inclusion.
REFERENCE = {
    (30, 0.1): ([0.87, 0.87, 0.87, 0.88], [0.93, 0.93, 1.00, 1.00]),
    (30, 2.0): ([0.34, 0.34, 0.29, 0.29], [0.38, 0.38, 0.38, 0.38]),
    (50, 0.1): ([0.88, 0.88, 0.87, 0.87], [0.92, 0.92, 1.00, 1.00]),
    (50, 2.0): ([0.44, 0.43, 0.37, 0.37], [0.48, 0.48, 0.50, 0.50]),
}


def test_scores_equal_the_reference_within_monte_carlo_error(tmp_path):
    results = mcstudy.run("sur_selection", replications=1000, jobs=1, out=tmp_path / "r")
    summary = results.summary().set_index(["n", "s", "measure", "method"]).sort_index()
    for (n, s), both in REFERENCE.items():
        for measure, wanted in zip(("mean_best_score", "mean_inclusion_score"), both, strict=True):
            got = summary.loc[n, s, measure].loc[["aic", "sic", "rmse", "crps"]]
            assert (got["count"] == 1000).all()
            # The reference is rounded to two places.
            np.testing.assert_array_less(abs(got["value"] - wanted), 4 * got["mcse"] + 0.005)


def test_a_search_with_no_model_is_a_failure(tmp_path):
    with pytest.warns(match="every replication"):
        results = mcstudy.run("sur_selection", n=[3], s=[1], replications=3, jobs=1, out=tmp_path / "r")
    assert results.replications["error"].str.contains("no model could be fitted").all()
