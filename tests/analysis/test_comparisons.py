import numpy as np
import pandas as pd
import pytest
from estimates import ScatteredRows, entry, shrinkage_study, table
from scipy import stats

from mcstudy.analysis import Analysis, FrameRows, best, compare, format_table, gathering


def test_pairs_are_matched_on_seed_and_replication():
    rng = np.random.default_rng(0)
    a = rng.normal(size=12)
    b = a + rng.normal(1, 0.1, 12)
    frame = table({"A": {"estimate": a}, "B": {"estimate": b}}).drop(index=[2, 12 + 4])
    frame = frame.assign(seed=frame["replication"] // 6, replication=frame["replication"] % 6)
    got = entry(compare(frame.sample(frac=1, random_state=0), "bias", "A", truth=0), "bias")
    test = stats.ttest_rel(np.delete(b, [2, 4]), np.delete(a, [2, 4]))
    assert (got["method"], got["reference"], got["count"]) == ("B", "A", 10)
    assert got["value"] / got["mcse"] == pytest.approx(test.statistic)
    assert (got["lower"], got["upper"]) == pytest.approx(tuple(test.confidence_interval()))


def test_failed_rows_leave_the_pair_but_count_in_the_failure_rate():
    frame = table({"a": {"estimate": [1, 2, np.nan, 4.0]}, "b": {"estimate": [2, 3, 50, 5.0]}})
    differences = compare(frame, ["mean_estimate", "failure_rate"])
    assert differences[["value", "count"]].to_numpy().tolist() == [[1, 3], [-0.25, 4]]


def test_identical_methods_differ_by_exactly_nothing():
    columns = {"estimate": np.random.default_rng(0).normal(size=50), "se": 1.0, "truth": 0.1}
    differences = compare(table({"a": columns, "b": columns}), "all")
    assert np.abs(differences[["value", "mcse"]].to_numpy()).max() < 1e-6
    assert list(best(table({"a": columns, "b": columns}))["verdict"]) == ["best", "tied"]


def test_each_cell_gets_the_reference_most_like_it():
    study = Analysis(shrinkage_study(sizes=[20], factors=[0.5, 1.0]), scenario="n")

    def pairs(reference):
        return study.compare("mse", reference)[["method", "c", "reference"]].to_numpy().tolist()

    assert pairs("shrunk") == [["noisy", 0.5, "shrunk, c=0.5"], ["noisy", 1, "shrunk, c=1"]]
    assert pairs({"c": 1}) == [["shrunk", 0.5, "shrunk, c=1"], ["noisy", 0.5, "noisy, c=1"]]
    assert [pair[2] for pair in pairs({"method": "noisy", "c": 1})] == ["noisy, c=1"] * 3
    assert "reference" in format_table(study.compare("mse", "shrunk"))


def test_best_finds_the_known_optimum_of_each_scenario():
    study = Analysis(shrinkage_study(replications=3000), scenario="n")
    ranking = study.best()
    winners = ranking[ranking["verdict"] == "best"]
    assert winners[["n", "method", "c"]].to_numpy().tolist() == [[20, "shrunk", 0.8], [200, "shrunk", 1]]
    assert set(ranking["verdict"].drop(winners.index)) == {"worse"}
    np.testing.assert_allclose(ranking["gap"], ranking["value"] - winners["value"].repeat(8).to_numpy())
    assert (study.best(per="method")["verdict"] == "best").sum() == 4


@pytest.mark.parametrize(
    ("measure", "goal", "winner"),
    [("bias", None, "middle"), ("bias", "min", "low"), ("bias", "max", "high"), ("bias", 1.9, "high")],
)
def test_goals(measure, goal, winner):
    noise = np.random.default_rng(0).normal(0, 0.1, 50)
    frame = table(
        {name: {"estimate": noise + at} for name, at in {"low": -1, "middle": 0.5, "high": 2}.items()}
    )
    ranking = best(frame, measure, goal, truth=0)
    assert (ranking["method"][0], list(ranking["verdict"])) == (winner, ["best", "worse", "worse"])


def test_cells_that_share_no_replication_cannot_be_told_apart():
    frame = table({"a": {"estimate": [0, 0.1, np.nan, np.nan]}, "b": {"estimate": [np.nan, np.nan, 5, 6]}})
    assert list(best(frame, truth=0)["verdict"]) == ["best", "tied"]


def test_batching_and_memory_limit_change_nothing(monkeypatch):
    rows = FrameRows(shrinkage_study(replications=50), scenario="n")
    whole = compare(rows, "all")
    monkeypatch.setattr(gathering, "VALUES_IN_MEMORY", 2000)
    pd.testing.assert_frame_equal(compare(ScatteredRows(rows), "all"), whole, atol=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: compare(f, reference="shrnk"), "did you mean 'shrunk'"),
        (lambda f: compare(f, reference={"n": 20}), "cannot set 'n'"),
        (lambda f: compare(f[f["method"] == "noisy"]), "nothing to compare"),
        (lambda f: compare(f.drop(columns="truth")), "no pair of cells has rows that give mse"),
        (lambda f: compare(f, by="n"), "occurs twice in the cell n=20, shrunk"),
        (lambda f: compare(f.drop(columns="replication"), by=["n", "c"]), "needs replication numbers"),
        (lambda f: compare(f, "relative_precision_pct"), "already a comparison"),
        (lambda f: best(f, "mean_size"), "say what is best"),
        (lambda f: best(f, ["mse", "bias"]), "one measure"),
        (lambda f: best(f.drop(columns="truth")), "no row gives mse"),
    ],
)
def test_bad_requests_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(shrinkage_study(replications=5))


def test_methods_that_differ_by_an_optimisers_tolerance_are_tied():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    frame = table({f"m{i}": {"estimate": x + 1e-8 * rng.normal(size=500), "truth": 0.0} for i in range(20)})
    assert "worse" not in set(best(frame)["verdict"])


def test_a_parameter_named_like_a_result_column_is_kept():
    frame = table({"a": {"estimate": [1.0, 2]}, "b": {"estimate": [2.0, 4]}}, gap=7, reference="control")
    ranking, differences = best(frame, truth=0), compare(frame, truth=0)
    assert (list(ranking["gap"]), list(ranking["gap_"])) == ([7, 7], [0, 7.5])
    assert (differences["reference"].item(), differences["reference_"].item()) == ("control", "a")
