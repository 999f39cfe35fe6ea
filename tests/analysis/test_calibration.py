"""A Monte Carlo SE is right if it equals the spread of its measure over many repeats of the study."""

import numpy as np
import pandas as pd
import pytest
from estimates import entry, table

from mcstudy.analysis import best, compare, summarize

REPEATS = 800  # an SD over these is known to 2.5%, and to 4% when it is itself heavy-tailed
ERRORS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.exponential(size=size) - 1,
    "heavy": lambda rng, size: rng.standard_t(7, size),
}


def repeated(methods):
    """Each array is (repeat, replication)."""
    parts = []
    for name, columns in methods.items():
        shape = columns["estimate"].shape
        repeat, replication = np.indices(shape).reshape(2, -1)
        flat = {key: np.broadcast_to(values, shape).ravel() for key, values in columns.items()}
        parts.append(pd.DataFrame({"repeat": repeat, "method": name, "replication": replication, **flat}))
    return pd.concat(parts, ignore_index=True).astype({"method": "category"})


def two_methods(errors, repeats=REPEATS, replications=600, inner=1):
    rng, shape = np.random.default_rng(3), (repeats, replications)
    shared = ERRORS[errors](rng, (repeats, replications // inner)).repeat(inner, axis=1)
    methods = {}
    for name, noise in (("a", 0.2), ("b", 0.6)):
        error = shared + noise * rng.normal(size=shape)
        estimate = np.where(rng.random(shape) < 0.05, np.nan, 2.1 + error)
        se = 0.7 * np.sqrt(rng.chisquare(8, shape) / 8) + 0.05 * np.abs(error)
        methods[name] = {"estimate": estimate, "se": se, "truth": 2.0, "extra": rng.gamma(2, size=shape)}
        if inner > 1:
            methods[name]["group"] = np.arange(replications) // inner
    return repeated(methods)


def assert_calibrated(summary, measures, tolerance=0.12):
    by_measure = summary.assign(mcse=summary["mcse"] ** 2).groupby(["method", "measure"], observed=True)
    ratios = np.sqrt(by_measure["mcse"].mean()) / by_measure["value"].std()
    assert summary["measure"].nunique() == measures
    assert ((ratios - 1).abs() < tolerance).all(), ratios.to_string()


@pytest.mark.parametrize(("errors", "inner"), [*((name, 1) for name in ERRORS), ("skewed", 3)])
def test_every_measure_and_its_paired_difference(errors, inner):
    frame, measures = two_methods(errors, inner=inner), ["all", "q90_estimate"]
    assert_calibrated(summarize(frame, measures=measures), 20)
    assert_calibrated(compare(frame, measures), 19)


def test_normal_theory_is_not_calibrated_for_a_skewed_estimator():
    frame = repeated({"a": {"estimate": np.random.default_rng(0).exponential(size=(200, 1000))}})
    assert summarize(frame, measures="empirical_se")["mcse"].mean() == pytest.approx(0.045, abs=0.002)
    normal = summarize(frame, measures="empirical_se", mcse="normal")
    assert normal["mcse"].mean() == pytest.approx(0.022, abs=0.001)


def test_a_variance_of_two_rows_is_not_called_exact():
    assert entry(summarize(table({"a": {"estimate": [0.0, 1.0]}})), "variance")["mcse"] == pytest.approx(0.5)


def test_the_error_of_a_simulated_truth_is_carried():
    rng = np.random.default_rng(4)
    truth = rng.normal(2, 0.1, (REPEATS, 1))
    columns = {"estimate": rng.normal(2.8, 1, (REPEATS, 500)), "se": 0.6, "truth": truth, "truth_mcse": 0.1}
    measures = ["bias", "relative_bias_pct", "mse", "rmse", "coverage", "median_bias", "empirical_se"]
    frame = repeated({"a": columns, "b": columns | {"estimate": rng.normal(2.4, 1, (REPEATS, 500))}})
    assert_calibrated(summarize(frame, measures=measures), 7)
    assert_calibrated(compare(frame, measures), 7)


def test_a_user_measure_of_grouped_rows_and_its_paired_difference():
    rng = np.random.default_rng(5)
    shared = rng.normal(size=(6, 200)).repeat(4, axis=1)
    columns = {"estimate": shared, "group": np.arange(800) // 4}
    frame = repeated({"a": columns, "b": columns | {"estimate": shared + rng.normal(0, 0.1, shared.shape)}})
    mean = {"mean": lambda cell: cell["estimate"].to_numpy().mean()}
    assert summarize(frame, measures=mean)["mcse"].mean() == pytest.approx(200**-0.5, rel=0.12)
    assert compare(frame, mean)["mcse"].mean() == pytest.approx(0.1 * 800**-0.5, rel=0.12)


def test_an_equally_good_method_is_seldom_called_worse():
    rng = np.random.default_rng(6)
    shared = rng.normal(size=(2000, 100))
    methods = {
        name: {"estimate": shared + 0.3 * rng.normal(size=shared.shape), "truth": 0} for name in "abcde"
    }
    methods["bad"] = {"estimate": 1.6 * shared, "truth": 0}
    ranking = best(repeated(methods))
    worse = (ranking["verdict"] == "worse").groupby(ranking["method"], observed=True).mean()
    assert worse["bad"] > 0.99
    assert 0.01 < worse.drop("bad").mean() < 0.05
