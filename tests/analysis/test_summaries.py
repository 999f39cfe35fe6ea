import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from estimates import ScatteredRows, entry, shrinkage_study, table
from reference import assert_matches, cases
from reference import table as reference_table
from scipy import stats

from mcstudy.analysis import FrameRows, check_measure, gathering, measure_names, moments, summarize, two_stage
from mcstudy.rows import Batch

OUTSIDE = Path(__file__).parents[3] / "shared" / "reference"
RSIMSUM = cases("performance", "performance", folder=OUTSIDE) if (OUTSIDE / "data/misim.csv").exists() else []


@pytest.mark.parametrize("case", RSIMSUM)
def test_normal_theory_matches_rsimsum(case):
    params = case["params"]
    layout = {name: params[name] for name in ("truth", "df") if name in params} | {"replication": "rep"}
    frame = reference_table(case, OUTSIDE)
    summary = summarize(frame, params["level"], "all", mcse="normal", reference=params["reference"], **layout)
    for method, expected in case["expected"].items():
        for name in expected.keys() - {"n"}:
            got = entry(summary, "rejection" if name == "power" else name, method=method)
            want = [expected[name]["value"], expected[name]["mcse"]]
            assert_matches(case, name, [got["value"], got["mcse"]], want)
            assert got["count"] == expected["n"]


def test_values_equal_their_definitions():
    rng = np.random.default_rng(0)
    x, se, extra = rng.gamma(2, size=501), rng.uniform(0.5, 2, 501), rng.normal(size=501)
    df = rng.uniform(2, 30, 501)
    frame = table({"a": {"estimate": x, "se": se, "df": df, "truth": 1.5, "extra": extra}})
    half = stats.t.ppf(0.95, df) * se
    expected = {
        "mean_estimate": x.mean(),
        "bias": x.mean() - 1.5,
        "relative_bias_pct": 100 * (x.mean() / 1.5 - 1),
        "variance": x.var(ddof=1),
        "empirical_se": x.std(ddof=1),
        "mse": np.mean((x - 1.5) ** 2),
        "rmse": np.sqrt(np.mean((x - 1.5) ** 2)),
        "model_se": np.sqrt(np.mean(se**2)),
        "mean_se": se.mean(),
        "relative_error_model_se_pct": 100 * (np.sqrt(np.mean(se**2)) / x.std(ddof=1) - 1),
        "coverage": np.mean(abs(x - 1.5) <= half),
        "width": 2 * half.mean(),
        "rejection": np.mean(abs(x) > half),
        "failure_rate": 0,
        "mean_extra": extra.mean(),
        "sd_extra": extra.std(ddof=1),
    }
    summary = summarize(frame, 0.9)
    assert list(summary.columns) == ["method", "target", "measure", "value", "mcse", "count"]
    assert dict(zip(summary["measure"], summary["value"], strict=True)) == pytest.approx(expected, rel=1e-11)
    on_request = {
        "median_bias": np.median(x) - 1.5,
        "bias_eliminated_coverage": np.mean(abs(x - x.mean()) <= half),
        "q2.5_extra": np.quantile(extra, 0.025),
        "median_se": np.median(se),
    }
    assert list(summarize(frame, 0.9, list(on_request))["value"]) == pytest.approx(list(on_request.values()))


def test_two_shards_are_pooled_not_averaged():
    frame = pd.DataFrame({"seed": [1, 1, 2, 2], "replication": [0, 1, 0, 1], "estimate": [0.0, 0, 2, 2]})
    rmse = entry(summarize(frame, truth=0), "rmse")
    assert (rmse["value"], rmse["count"]) == (pytest.approx(2**0.5), 4)


def test_each_measure_has_its_own_count_and_an_interval_alone_gets_coverage():
    with_se = {"estimate": [0.1, 0.2, 0.3, 0.4, 5], "se": [1, 1, np.nan, 1, 1]}
    interval = {"lower": [-1, -1, 1, -1, -1], "upper": [1, 1, 2, 1, 1]}
    frame = table({"a": with_se, "b": interval}).assign(truth=0.0)
    summary = summarize(frame)
    assert [entry(summary, m, method="a")["count"] for m in ("bias", "model_se", "coverage")] == [5, 4, 4]
    assert entry(summary, "coverage", method="a")["value"] == 0.75
    own = summary[summary["method"] == "b"].set_index("measure")["value"]
    assert own.to_dict() == {
        "coverage": 0.8,
        "width": 1.8,
        "rejection": pytest.approx(0.2),
        "failure_rate": 0,
    }


def test_a_missing_interval_or_test_is_not_replaced_by_the_wald_one():
    columns = {"estimate": 9.0, "se": 1.0, "lower": [-1, np.nan], "upper": 1.0, "p_value": [0.5, np.nan]}
    summary = summarize(table({"a": columns}), truth=0)
    assert list(entry(summary, "coverage")[["value", "count"]]) == [1, 1]
    assert list(entry(summary, "rejection")[["value", "count"]]) == [0, 1]


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"lower": [-1, 2.5], "upper": [1, 1.5]}, "lower is above upper"),
        ({"lower": [-1, np.inf], "upper": [1, 3]}, "lower is above upper"),
        ({"se": [np.nan, -2]}, "se is outside"),
    ],
)
def test_a_reversed_interval_is_refused_with_its_row(slip, message):
    frame = table({"fine": {"se": [1, 1]}, "slip": slip}, n=10).assign(estimate=0.0, truth=0.0)
    with pytest.raises(ValueError, match=f"index 13, {message}"):
        summarize(frame.set_axis(range(10, 14)))
    frame["error"] = [None, None, None, "diverged"]
    assert entry(summarize(frame), "failure_rate", method="slip")["value"] == 0.5


def test_an_empty_set_misses_and_has_no_width_and_limits_may_cross_by_rounding():
    limits = {"lower": [-1, np.inf, 0.1 + 0.2, -2], "upper": [1, -np.inf, 0.3, 2], "truth": 0.0}
    summary = summarize(table({"inverted test": limits}))
    found = [entry(summary, name)[["value", "count"]].tolist() for name in ("coverage", "width", "rejection")]
    assert found == [[0.5, 4], [1.5, 4], [0.5, 4]]


def test_rejection_takes_the_decision_then_the_p_value_then_the_interval():
    frame = table(
        {
            "decision": {"reject": [1.0, 1, 1, 0], "p_value": 0.5},
            "p": {"p_value": [0.1, 0.100001, 0.01, 0.9]},
            "wald": {"estimate": [3.0, 3, 3, 6], "se": 1.0},
        }
    )
    assert list(summarize(frame, 0.9, "rejection")["value"]) == [0.75, 0.5, 1]
    assert list(summarize(frame, 0.9, "rejection", null=3)["value"]) == [0.75, 0.5, 0.25]


def test_warned_rows_count_and_failed_rows_do_not():
    columns = {
        "estimate": [1, 3, 100, np.inf],
        "error": [None, None, "boom", None],
        "warning": ["hm", *[None] * 3],
    }
    summary = summarize(
        table({"a": columns, "b": {"estimate": [np.nan] * 2, "error": "boom"}}), measures="all"
    )
    assert list(entry(summary, "mean_estimate")[["value", "count"]]) == [2, 2]
    assert list(entry(summary, "failure_rate", method="a")[["value", "mcse", "count"]]) == [0.5, 0.25, 4]
    assert summary[summary["method"] == "b"][["measure", "value"]].to_numpy().tolist() == [
        ["failure_rate", 1]
    ]


def test_a_truth_that_varies_by_row_is_taken_out_of_the_spread():
    rng = np.random.default_rng(0)
    truth, error = rng.normal(5, 100, 300), rng.normal(0.5, 1, 300)
    frame = table({"a": {"estimate": truth + error, "se": 1.0, "truth": truth}, "b": {"estimate": error}})
    summary = summarize(frame, measures="all")
    for method in "ab":
        assert entry(summary, "empirical_se", method=method)["value"] == pytest.approx(error.std(ddof=1))
    assert entry(summary, "bias")["value"] == pytest.approx(error.mean())
    centred = np.mean(abs(error - error.mean()) <= stats.norm.ppf(0.975))
    assert entry(summary, "bias_eliminated_coverage")["value"] == pytest.approx(centred)


@pytest.mark.parametrize("with_truth", [True, False])
def test_a_large_offset_costs_no_accuracy(with_truth):
    noise = np.random.default_rng(0).integers(-2000, 2000, 70_000) / 1024  # exact beside 1e9
    measures = ["variance", "empirical_se", "sd_estimate", "mse", "bias"][: 5 if with_truth else 3]
    near, far = (
        summarize(
            table({"a": {"estimate": c + noise}}), measures=measures, **({"truth": c} if with_truth else {})
        )
        for c in (0.0, 1e9)
    )
    assert near["value"][0] == pytest.approx(noise.var(ddof=1), rel=1e-12)
    pd.testing.assert_frame_equal(near, far, rtol=1e-10, atol=0)


def test_degenerate_cells():
    frame = table(
        {"one": {"estimate": [2.0]}, "equal": {"estimate": [0.1] * 9, "lower": -np.inf, "upper": 1.0}}
    )
    summary = summarize(frame, measures=["all", "median_estimate"], truth=0)
    assert np.isnan(entry(summary, "bias", method="one")["mcse"])
    assert list(entry(summary, "empirical_se")[["method", "value", "mcse"]]) == ["equal", 0, 0]
    assert list(entry(summary, "median_estimate", method="equal")[["value", "mcse"]]) == [0.1, 0]
    assert (entry(summary, "width")["value"], entry(summary, "coverage")["value"]) == (np.inf, 1)
    assert "relative_bias_pct" not in set(summary["measure"])
    assert summarize(frame.iloc[:0], measures="all").empty


def test_grouped_mcse_is_that_of_the_group_means_and_seeds_do_not_share_groups():
    values = np.random.default_rng(0).normal(size=(2, 15, 1)) + np.arange(4)
    seed, group, inner = np.indices(values.shape).reshape(3, -1)
    frame = pd.DataFrame({"seed": seed, "replication": inner, "group": group, "estimate": values.ravel()})
    mean = entry(summarize(frame), "mean_estimate")
    assert (mean["mcse"], mean["count"]) == (pytest.approx(stats.sem(values.mean(axis=2).ravel())), 120)
    with pytest.raises(ValueError, match="in groups"):
        summarize(frame, mcse="normal")


def test_pooling_very_many_groups_keeps_the_mcse(monkeypatch):
    values = np.random.default_rng(0).normal(size=(40_000, 1)) + np.arange(3)
    frame = table({"a": {"estimate": values.ravel(), "group": np.arange(values.size) // 3}})
    monkeypatch.setattr(moments, "_STORED_GROUPS", 2000)
    assert entry(summarize(frame), "mean_estimate")["mcse"] == pytest.approx(1 / 200, rel=0.06)


@pytest.mark.parametrize("grouped", [False, True])
def test_batching_order_and_memory_limit_change_nothing(grouped, monkeypatch):
    frame = shrinkage_study(replications=60, factors=(0.5, 1.0)).assign(truth_mcse=0.01)
    frame.loc[::13, "estimate"] = np.nan
    frame.loc[frame["method"] == "noisy", "se"] = np.nan
    frame = frame.assign(seed=frame["replication"] % 2, replication=frame["replication"] // 2)
    rows = FrameRows(frame.assign(group=frame["replication"] // 5) if grouped else frame)
    measures = ["all", "q90_size", {"absolute": lambda cell: abs(cell["estimate"] - cell["truth"])}]
    whole = summarize(rows, measures=measures)
    monkeypatch.setattr(gathering, "VALUES_IN_MEMORY", 500)
    pd.testing.assert_frame_equal(summarize(ScatteredRows(rows, 40), measures=measures), whole, rtol=1e-7)


def test_the_default_summary_reads_once_in_bounded_memory():
    class Long:
        cells, scenario_parameters = pd.DataFrame({"method": ["a"], "target": None}), ()
        columns, passes = ("estimate", "se", "truth"), 0

        def batches(self, columns):
            self.passes += 1
            for _ in range(200):
                values = dict.fromkeys(columns, np.arange(50_000.0))
                yield Batch(np.array([0]), np.array([0]), np.array([0, 50_000]), values, None)

    rows = Long()
    tracemalloc.start()
    summary = summarize(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows.passes, set(summary["count"])) == (1, {10**7})
    assert peak < 10e6


def test_a_summary_and_its_table_import_nothing_heavy():
    script = """if True:
        import sys, pandas
        from mcstudy.analysis import Analysis
        repr(Analysis(pandas.DataFrame({"estimate": [1.0, 2.0], "se": 1.0, "truth": 0.0})))
        print(*sorted({"numba", "scipy", "matplotlib", "jinja2"} & set(sys.modules)), end="")"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""


def test_user_measures_see_the_cell_and_may_change_their_copy():
    def scaled(cell):
        cell["estimate"] *= cell["n"]
        return cell["estimate"].mean()

    x = np.random.default_rng(0).normal(size=200)
    frame = table({"a": {"estimate": x}}, n=10)
    summary = summarize(
        frame, measures=[scaled, {"positive": lambda cell: cell["estimate"] > 0}, "median_estimate"]
    )
    assert list(summary["value"]) == pytest.approx([10 * x.mean(), np.mean(x > 0), np.median(x)])
    assert list(summary["mcse"][:2]) == [
        pytest.approx(10 * stats.sem(x), rel=0.15),
        pytest.approx(stats.sem(x > 0)),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level must be between 0 and 1"),
        ({"measures": ["covrage"]}, "did you mean 'coverage'"),
        ({"measures": "mean_sise"}, "did you mean 'mean_size'"),
        ({"measures": "q100_size"}, "between 0 and 100"),
        ({"measures": []}, "empty"),
        ({"measures": lambda cell: 1}, "give this measure a name"),
        ({"measures": {"bias": len}}, "already a measure"),
        ({"measures": {"pair": lambda cell: [1, 2]}}, "'pair' must return a number"),
        ({"measures": {"forgot": lambda cell: None}}, "'forgot' must return a number"),
        ({"mcse": "norml"}, "did you mean 'normal'"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        summarize(shrinkage_study(replications=5), **options)


def test_every_listed_name_is_a_measure():
    frame = shrinkage_study(replications=20)
    names = measure_names(FrameRows(frame).columns)
    assert set(summarize(frame, measures=names)["measure"]) == set(names)
    check_measure("mean_anything")
    with pytest.raises(ValueError, match="unknown measure"):
        check_measure("mean_anything", ["estimate"])


@pytest.mark.parametrize("percent", [0.1, 50, 97.5])
@pytest.mark.parametrize("shape", ["plain", "tied", "infinite tails", "periodic"])
def test_quantiles_of_long_cells(shape, percent):
    x = np.random.default_rng(0).normal(size=30_011)
    periodic = x + 10 * (np.arange(len(x)) % two_stage._SAMPLE_STEP == 0)  # misleads the sample
    tails = np.where(abs(x) > 3.5, np.inf * x, x)
    x = {"plain": x, "tied": x.round(), "infinite tails": tails, "periodic": periodic}[shape]
    summary = summarize(table({"a": {"x": x}}), measures=f"q{percent}_x")
    assert summary["value"].item() == pytest.approx(np.quantile(x, percent / 100), rel=1e-12)


@pytest.mark.parametrize(("cells", "length"), [(3000, 7), (9, 500), (3, 20_011), (2, 140_001)])
def test_cells_of_any_length_with_failures_in_one(cells, length):
    rng = np.random.default_rng(0)
    truth = np.arange(cells)[:, None]
    x, se = truth + rng.normal(size=(cells, length)), rng.uniform(0.5, 2, (cells, length))
    x[-1, 1::3] = np.nan
    h = truth.repeat(length)
    frame = pd.DataFrame({"h": h, "estimate": x.ravel(), "se": se.ravel(), "df": 3.0 + h, "truth": 1.0 * h})
    summary = summarize(frame, by="h").set_index("measure")
    covers = np.where(np.isnan(x), np.nan, abs(x - truth) <= stats.t.ppf(0.975, 3 + truth) * se)
    squares = (x - truth) ** 2
    mse_mcse = np.nanstd(squares, axis=1, ddof=1) / np.sqrt(np.isfinite(x).sum(axis=1))
    np.testing.assert_allclose(summary.loc["coverage", "value"], np.nanmean(covers, axis=1), rtol=1e-12)
    np.testing.assert_allclose(summary.loc["mse", "value"], np.nanmean(squares, axis=1), rtol=1e-11)
    np.testing.assert_allclose(summary.loc["mse", "mcse"], mse_mcse, rtol=1e-9)


def test_a_diverged_estimate_gives_an_infinite_error_not_a_missing_one():
    summary = summarize(table({"a": {"estimate": [1, 1e200, 2]}}), measures=["rmse", "empirical_se"], truth=0)
    assert list(summary["value"]) == [np.inf, np.inf]
