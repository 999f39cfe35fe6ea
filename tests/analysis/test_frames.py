import numpy as np
import pandas as pd
import pytest
from estimates import entry, shrinkage_study, table
from hypothesis import given, settings
from hypothesis import strategies as st

from mcstudy.analysis import FrameRows, summarize


def test_a_table_made_elsewhere():
    frame = pd.DataFrame(
        {
            "model": ["x", "y"] * 4,
            "b": np.arange(8),
            "N": [5] * 4 + [9] * 4,
            "theta": 1,
            "estimate": "unrelated",
        }
    )
    before = frame.copy()
    summary = summarize(
        frame, measures="bias", by=["N", "model"], method="model", estimate="b", truth="theta"
    )
    assert summary[["N", "method", "value"]].to_numpy().tolist() == [
        [5, "x", 0],
        [5, "y", 1],
        [9, "x", 4],
        [9, "y", 5],
    ]
    pd.testing.assert_frame_equal(frame, before)


def test_a_results_folder_needs_no_layout():
    frame = pd.DataFrame(
        {
            "n": 5,
            "h": [1.0, 2, None, None],
            "seed": 1,
            "method": ["w", "w", "line", "line"],
            "target": [*[None] * 3, "t"],
        }
    ).assign(replication=0, estimate=[1, 2, np.nan, 4], note="text", size=3.0, error=None, warning=None)
    rows = FrameRows(frame)
    assert (list(rows.cells), list(rows.scenario_parameters)) == (["n", "h", "method", "target"], ["n"])
    assert list(summarize(rows, measures="failure_rate")["value"]) == [0] * 4


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.sampled_from([1, 2, None]), st.integers(-9, 9)))
)
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
def test_cells_are_those_of_groupby(dtype, records):
    frame = pd.DataFrame(records, columns=["method", "h", "estimate"])
    frame = frame.astype({"method": dtype, "h": "Int64", "estimate": "Float32"})
    groups = frame.groupby(["h", "method"], sort=False, dropna=False, observed=True)["estimate"]
    summary = summarize(frame, measures="mean_estimate", by="h")
    assert list(summary["count"]) == list(groups.size())
    assert list(summary["value"]) == pytest.approx(list(groups.mean()), abs=1e-6)


def test_a_missing_estimate_is_a_failure():
    frame = table({"a": {"estimate": [1, np.nan], "se": 1.0}, "b": {"estimate": [np.nan] * 2}})
    assert list(summarize(frame, measures="failure_rate")["value"]) == [0.5, 1]


def test_groups_may_be_labels():
    frame = table({"a": {"estimate": [0.0, 0, 2, 2], "batch": ["x", "x", "y", "y"]}})
    assert entry(summarize(frame, group="batch"), "mean_estimate")["mcse"] == 1


@pytest.mark.parametrize(
    ("change", "layout", "message"),
    [
        (lambda f: f.drop(columns="replication"), {}, "whether 'n' is a parameter"),
        (lambda f: f[["method", "replication", "n", "c", "estimate"]], {}, "occurs twice"),
        (lambda f: f[["replication", "n", "estimate"]].assign(error=None), {}, "occurs twice"),
        (lambda f: f, {"estimate": "estimat"}, "did you mean 'estimate'"),
        (lambda f: f, {"by": ["nn"]}, "unknown column 'nn'"),
        (lambda f: f.assign(se="wide"), {}, "'se' must be numeric"),
        (lambda f: f.assign(error=0.5), {}, "numeric column 'error'"),
        (lambda f: f.assign(group=np.nan), {}, "'group' has missing values"),
        (lambda f: f.rename(columns={"c": "value"}), {}, "rename the column 'value'"),
        (lambda f: f.rename(columns={"c": "n"}), {}, "two columns are named 'n'"),
        (lambda f: f[["n", "method", "replication"]], {}, "no column holds results"),
    ],
)
def test_bad_tables_name_their_fault(change, layout, message):
    with pytest.raises(ValueError, match=message):
        summarize(change(shrinkage_study(replications=3)), **layout)


def test_wrong_types_are_refused():
    with pytest.raises(TypeError, match="got list"):
        summarize([1, 2])
    with pytest.raises(TypeError, match="did you mean 'truth'"):
        summarize(shrinkage_study(replications=3), truht=1)


@pytest.mark.parametrize("dtype", [object, "str", "string", "category"])
@pytest.mark.parametrize("run", [1, 7, 40_000])
def test_long_tables_in_any_order(dtype, run):
    rng = np.random.default_rng(run)
    picks = rng.integers(3, size=(2, 160_000 // run)).repeat(run, axis=1)
    frame = pd.DataFrame(
        {"h": np.array([np.nan, 0.0, 2])[picks[0]], "method": np.array(["a", "bb", None])[picks[1]]}
    )
    frame = frame.astype({"method": dtype}).assign(estimate=rng.normal(size=len(frame)))
    expected = frame.groupby(["h", "method"], sort=False, dropna=False, observed=True)["estimate"].std()
    np.testing.assert_allclose(summarize(frame, measures="empirical_se", by="h")["value"], expected)


@pytest.mark.parametrize("last", ["a", "late"])
def test_shuffled_labels_are_numbered_as_they_appear_however_late(last):
    methods = [*np.random.default_rng(0).choice(["c", "a", "b"], 40_000), last]
    frame = pd.DataFrame({"method": methods, "estimate": np.arange(40_001.0)})
    means, summary = frame.groupby("method", sort=False).mean(), summarize(frame, measures="mean_estimate")
    assert list(summary["method"]) == list(means.index)
    np.testing.assert_allclose(summary["value"], means["estimate"])
