"""Wiring, outputs and failures, through whole runs."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from running import MEANS, assert_all_readers_agree, assert_same_rows, rows, write_study

import mcstudy
from mcstudy import StudyError

pytestmark = pytest.mark.usefixtures("here")

NORMALS = """
@study.generate(vectorized={})
def draw(rng, n: int = 13):
    return rng.normal(size=n)
"""
PLAIN, VECTORIZED = NORMALS.format(False), NORMALS.format(True)


@pytest.mark.parametrize("generator", [PLAIN, VECTORIZED], ids=["plain", "vectorized"])
def test_plain_and_vectorized_functions_mix_freely(generator):
    functions = """
        @study.step(vectorized={v})
        def top_{s}(data, k: int = 1):
            return {{"value": np.sort(data, axis=-1)[..., -k], "name": "top"}}

        @study.method
        def plain_on_{s}(top_{s}):
            return top_{s}["value"]

        @study.method(vectorized=True)
        def block_on_{s}(top_{s}):
            assert top_{s}["name"] == "top"
            return top_{s}["value"]
    """
    study = write_study(generator, functions.format(v=False, s="plain"), functions.format(v=True, s="block"))
    frame = mcstudy.run(study, k=[1, 2], replications=100).replications
    wide = frame.pivot(index=["replication", "k"], columns="method", values="estimate")
    assert wide.shape == (200, 4) and (wide.nunique(axis=1, dropna=False) == 1).all()
    assert list(wide.loc[77].iloc[:, 0]) == list(np.sort(mcstudy.replay("results/study", 77))[:-3:-1])


def test_shared_work_is_done_once_and_cannot_be_spoiled():
    study = write_study("""
        import pandas as pd

        def log(word):
            with open("calls", "a") as file:
                print(word, file=file)

        @study.setup
        def table():
            log("setup")
            return {"array": np.zeros(2), "frame": pd.DataFrame({"a": [0.0]}), "items": [0]}

        @study.generate
        def draw():
            log("draw")
            return {"x": np.zeros(2), "frame": pd.DataFrame({"a": [0.0]})}

        @study.step
        def shared(data, k: int = 1):
            log("step")
            return [k]

        @study.method
        def spoiler(data, table, shared, values: list[int] = [0], h: int = 1):
            seen = data["x"].sum() + data["frame"].a[0] + table["frame"].a[0]
            seen += len(table["items"] + shared + values)
            data["x"] += 1
            data["frame"].loc[0, "a"] = table["frame"].loc[0, "a"] = 1
            table["items"].append(1), shared.append(1), values.append(1), data.clear()
            return {"estimate": seen, "writable": table["array"].flags.writeable}
    """)
    frame = mcstudy.run(study, k=[1, 2], h=[1, 2, 3], replications=5, jobs=1).replications
    assert pd.Series(Path("calls").read_text().split()).value_counts().to_dict() == {
        "step": 10,
        "draw": 5,
        "setup": 1,
    }
    assert set(frame.estimate) == {3} and set(frame.writable) == {0} and set(frame["values"]) == {"[0]"}


def test_grids_targets_and_truths_land_on_the_right_rows():
    study = write_study("""
        @study.generate(vectorized=True)
        def draw(rng):
            return rng.random()

        @study.method(vectorized=True)
        def block(data, a: Grid[int], b: Grid[float] = (0.5,)):
            cells = 0 * data[:, None, None, None] + 100 * a[:, None, None] + 10 * b[:, None] + np.arange(2)
            return {"target": ["p", "q"], "estimate": cells, "se": 0 * cells + 1, "df": 7, "draw": data}

        @study.method
        def plain(data, a: Grid[int]):
            return {"target": ["q", "p"], "estimate": 100 * a[:, None] + [1, 0], "pick": [f"a{x}" for x in a]}

        @study.method
        def own_truth(data):
            return {"estimate": data, "truth": data}

        @study.truth
        def truth(a):
            return {"p": a, "q": SimulatedTruth(-a, 0.5)}
    """)
    scenarios = [{"a": 1, "b": 0.25}, {"a": 3, "b": 0.5}, {"a": 2}]
    frame = mcstudy.run(study, scenarios=scenarios, replications=20).replications
    aimed = frame[frame.target.notna()]
    assert len(aimed) == 2 * 3 * 2 * 20
    assert (aimed.estimate == 100 * aimed.a + 10 * aimed.b.fillna(0) + (aimed.target == "q")).all()
    assert (aimed.truth == np.where(aimed.target == "p", aimed.a, -aimed.a)).all()
    assert (aimed.truth_mcse == 0.5 * (aimed.target == "q")).all()
    assert set(aimed.query("method == 'block'").df) == {7}
    rest = frame[frame.target.isna()].set_index("method")
    assert (rest.loc["plain"].pick == "a" + rest.loc["plain"].a.astype(str)).all()
    assert list(rest.loc["block"].draw) == 3 * list(rest.loc["own_truth"].truth)
    assert rest.loc["own_truth"].a.isna().all()
    assert_all_readers_agree("results/study")


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_failure_costs_only_the_rows_it_concerns(vectorized):
    study = write_study(f"""
        @study.generate(vectorized={vectorized})
        def draw(rng):
            x = rng.normal(size=2)
            if (x[..., 1] > 2).any():
                raise OSError("no data")
            if (x[..., 1] < -2).any():
                warnings.warn("odd data")
            return x

        @study.method(vectorized={vectorized})
        def fragile(data):
            if (data[..., 0] > 1).any():
                raise ValueError("too large")
            if (data[..., 0] < -1).any():
                warnings.warn("small")
            return {{"target": [1, 2], "estimate": np.where(abs(data) < 0.1, np.inf, data)}}

        @study.method(vectorized=True)
        def sturdy(data):
            return {{"estimate": data[:, 0], "other": data[:, 1]}}
    """)
    found = mcstudy.run(study, replications=1000)
    frame = found.replications
    sturdy, fragile = (
        frame.query("method == 'sturdy'").set_index("replication"),
        frame.query("target == 1").set_index("replication"),
    )
    assert len(frame) == 3000
    lost = sturdy.error.notna()
    assert set(sturdy.error[lost]) == set(fragile.error[lost]) == {"draw: OSError: no data"}
    assert abs(lost.mean() - 0.02275) < 0.019 and sturdy.other.max() <= 2
    assert ((fragile.error == "ValueError: too large") == (sturdy.estimate > 1)).all()
    assert ((fragile.error == "the estimate is not finite: inf") == (abs(sturdy.estimate) < 0.1)).all()
    assert ((sturdy.warning == "draw: UserWarning: odd data") == (sturdy.other < -2)).all()
    assert (fragile.warning.str.endswith("UserWarning: small").fillna(False) == (sturdy.estimate < -1)).all()
    summary = found.summary().query("measure == 'mean_estimate' and target == 1")
    assert summary["count"].item() == fragile.error.isna().sum()
    for count in (
        fragile.index[fragile.error == "ValueError: too large"][0] + offset for offset in (0, 1, 500)
    ):
        mcstudy.run(study, replications=max(count, 1), out="steps")
    assert_same_rows("steps", rows("results/study").query(f"replication < {count}"))


def test_rare_warnings_are_traced_to_their_rows_without_a_call_for_each_row():
    study = write_study(VECTORIZED, """
        @study.method(vectorized=True)
        def rare(data):
            with open("calls", "a") as log:
                log.write(".")
            if (data[:, 0] > 2.8).any():
                warnings.warn("large")
            return data[:, 0]
    """)  # fmt: skip
    frame = mcstudy.run(study, replications=5000, jobs=1).replications
    assert frame.warning.count() > 5
    assert (frame.warning.notna() == (frame.estimate > 2.8)).all()
    assert Path("calls").stat().st_size < 1000


def test_one_bad_grid_value_does_not_fail_the_others():
    study = write_study(VECTORIZED, """
        @study.method(vectorized=True)
        def root(data, h: Grid[float]):
            if (data[:, :1] > h).any():
                raise ValueError("above h")
            return data[:, :1] * h
    """)  # fmt: skip
    mcstudy.run(study, h=[1, 100], replications=100, out="together")
    for h in (1, 100):
        mcstudy.run(study, h=h, replications=100, out="apart")
    assert_same_rows("together", "apart")
    assert rows("together").groupby("h").error.count().gt(0).tolist() == [True, False]


def test_ragged_data_reach_a_vectorized_method_row_by_row():
    study = write_study("""
        @study.generate
        def draw(rng):
            return np.ones(rng.integers(1, 9))

        @study.method(vectorized=True)
        def total(data):
            return data.sum(axis=-1)

        @study.method
        def length(data):
            return len(data)
    """)
    wide = mcstudy.run(study, replications=50).replications.pivot(
        index="replication", columns="method", values="estimate"
    )
    assert (wide.total == wide.length).all() and wide.total.nunique() > 4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "return {'reject': abs(data.mean(axis=-1)) / data.std() * 13**0.5 > 1.96}",
            "differs between blocks",
        ),
        ("return (data - data.mean(axis=-1)).max(axis=-1)", "works on one replication, but not on a block"),
        ("return data.mean()", "is `axis=-1` missing"),
        ("return data.mean(axis=0)", "leading replication axis"),
        ("return data[:, 0] + np.random.normal(size=len(data))", "does not come from `rng`"),
        ("return {'estimate': data[:, 0], 'se': float(data.std())}", "differs between blocks"),
        ("return 1e9 + data[:, 0] / data.std()", "differs between blocks"),
        ("return 1e-9 * data[:, 0] / data.std()", "differs between blocks"),
        ("return data[:, :2]", "one value per `target`"),
        ("return {'estimate': data[:, 0], 'n': data[:, 1]}", "also a parameter"),
        ("return {'error': data[:, 0]}", "result column"),
    ],
)
def test_slips_stop_the_run(body, message):
    study = write_study(VECTORIZED, f"@study.method(vectorized=True)\ndef z_test(data):\n    {body}\n")
    with pytest.raises(StudyError, match=message) as caught:
        mcstudy.run(study, replications=13)
    assert "z_test" in str(caught.value) or "parameter" in message
    assert not list(Path("results/study").rglob("*.parquet"))


def test_a_slip_in_one_option_of_the_generator_is_found():
    study = write_study("""
        @study.generate(vectorized=True)
        def draw(rng, centred: Literal["no", "badly", "well"] = "no"):
            x = rng.normal(size=5)
            return {"no": x, "badly": x - x.mean(), "well": x - x.mean(axis=-1, keepdims=True)}[centred]

        @study.method
        def first(data):
            return data[0]
    """)
    with pytest.raises(StudyError, match=r"'draw' \(.*study.py, line 9\) is vectorized"):
        mcstudy.run(study, centred=["no", "badly", "well"])


def test_huge_data_are_checked_for_slips_two_at_a_time():
    study = write_study("""
        @study.generate(vectorized=True)
        def draw(rng):
            x = rng.random(2_000_001)
            Path(f"block of {len(x)}").touch()
            return x

        @study.method(vectorized=True)
        def m(data, axis: int = -1):
            return data.sum(axis=-1) / data.shape[axis]
    """)
    with pytest.raises(StudyError, match="differs between blocks of 2 and 1"):
        mcstudy.run(study, axis=0, replications=5)
    assert mcstudy.run(study, replications=5).replications.estimate.between(0.49, 0.51).all()
    assert {path.name for path in Path().glob("block*")} == {"block of 1", "block of 2"}


def test_a_slip_in_one_value_of_a_large_array_is_found():
    study = write_study("""
        @study.generate(vectorized=True)
        def draw(rng):
            x = rng.random(300_000)
            x[:, 1] -= x[:, 1].mean()
            return x

        @study.method
        def m(data):
            return data[1]
    """)
    with pytest.raises(StudyError, match="differs between blocks"):
        mcstudy.run(study, replications=2)


@pytest.mark.parametrize("absent", ["None", "np.nan"])
def test_a_text_output_may_be_missing_for_long_stretches(absent):
    study = write_study(PLAIN, f"""
        @study.method
        def m(data):
            return {{"estimate": data[0], "note": "far" if data[0] > 2.5 else {absent}, "never": {absent}}}
    """)  # fmt: skip
    assert mcstudy.run(study, replications=3).replications.note.isna().all()
    frame = mcstudy.run(study, replications=1000).replications
    assert frame.note.count() and (frame.note.fillna("") == np.where(frame.estimate > 2.5, "far", "")).all()
    assert frame.never.dtype == float
    mcstudy.run(study, replications=1000, out="at_once")
    assert_same_rows("results/study", "at_once")
    assert_all_readers_agree("results/study")


def test_only_a_clearly_negative_p_value_is_a_failure():
    study = write_study("@study.method\ndef m(p: float):\n    return {'p_value': p}\n")
    frame = mcstudy.run(study, p=[-0.5, -2e-16, 1.2], replications=1).replications
    assert frame.error.fillna("").tolist() == ["p_value is negative", "", ""]


def test_a_run_says_that_rows_warned(cli):
    study = write_study(PLAIN, """
        @study.method
        def m(data):
            if data[0] > 1:
                warnings.warn("large")
            return data[0]
    """)  # fmt: skip
    code, _, errors = cli("run", study, "replications=100")
    count = (rows("results/study").estimate > 1).sum()
    assert code == 0 and f"{count} rows of m have warnings" in errors and "UserWarning: large" in errors


def test_rounding_noise_is_not_a_slip():
    study = write_study(VECTORIZED, """
        @study.method(vectorized=True)
        def centred(data):
            large = 1e6 * data
            residuals = (large - (large @ np.full(13, 1 / 13))[:, None]) / 1e6
            return {"estimate": residuals @ np.ones(13), "single": data.astype("f4") @ np.ones(13, "f4")}
    """)  # fmt: skip
    assert mcstudy.run(study, replications=20).replications.estimate.abs().max() < 1e-13


def test_measures_agree_with_theory():
    summary = (
        mcstudy.run(write_study(MEANS), mu=0.5, methods="mean", replications=20_000)
        .summary()
        .set_index("measure")
    )
    c4 = math.sqrt(2 / 9) * math.gamma(5) / math.gamma(4.5)
    theory = {"bias": 0, "empirical_se": 0.1**0.5, "mse": 0.1, "model_se": 0.1**0.5, "mean_se": c4 * 0.1**0.5}
    for measure, value in (theory | {"coverage": 0.95, "rejection": 0.293176}).items():
        assert abs(summary.value[measure] - value) < 4 * summary.mcse[measure], measure


def test_a_random_function_needs_rng_inside_a_study():
    study = write_study(PLAIN, """
        from mcstudy.stats import bootstrap

        @study.method
        def careless(data):
            return bootstrap(data, "mean").se
    """)  # fmt: skip
    with pytest.warns(mcstudy.IncompleteWarning, match="(?s)every replication of careless failed.*rng"):
        mcstudy.run(study, replications=2)


@pytest.mark.parametrize("sweep", [{"kind": list("abc"), "c": [1, 3, 4, 5, 6]}, {"process": [1, 2, 3]}])
def test_a_slip_in_one_branch_among_many_is_found(sweep):
    study = write_study("""
        @study.generate(vectorized=True)
        def draw(rng, process: int = 1):
            return rng.normal(size=4)

        @study.method(vectorized=True)
        def m(data, process, c: int = 1, kind: str = "a"):
            return data[:, 0] / (data.std() if kind == "b" or process == 2 else c)
    """)
    with pytest.raises(StudyError, match="differs between blocks"):
        mcstudy.run(study, **sweep)


def test_a_bare_nan_fails_every_target_and_variant():
    method = """
        @study.method
        def m(data, h: Grid[float] = (1, 2)):
            return np.nan if data[0] > 0 else {"target": ["a", "b"], "estimate": np.outer(h, data[:2])}
    """
    rates = (
        mcstudy.run(write_study(PLAIN, method), replications=40).summary().query("measure == 'failure_rate'")
    )
    assert (
        list(rates.target) == list("abab") and rates.value.nunique() == 1 and 0.2 < rates.value.iloc[0] < 0.8
    )


def test_no_targets_is_a_row_and_an_impossible_output_fails_its_row():
    method = """
        @study.method
        def m(data):
            picked = [0] * int(data[0] > 0)
            return {"target": picked, "estimate": data[picked], "se": data[picked] - 1}
    """
    frame = mcstudy.run(write_study(PLAIN, method), replications=50).replications
    assert len(frame) == 50 and 10 < frame.target.count() < 40
    assert ((frame.error == "se is outside [0, inf]") == (frame.estimate < 1)).all()


def test_reversed_limits_fail_their_row_and_an_empty_set_misses():
    methods = """
        @study.method
        def slip(data):
            return {"estimate": data[0], "lower": -data[0], "upper": data[0], "truth": 0}

        @study.method
        def empty(data):
            limit = data[0] if data[0] > 0 else -float("inf")
            return {"lower": -limit, "upper": limit, "truth": 0}
    """
    results = mcstudy.run(write_study(PLAIN, methods), replications=50)
    slip = results.replications.query("method == 'slip'")
    assert (slip.error.str.startswith("lower is above upper", na=False) == (slip.estimate < 0)).all()
    positive = (slip.estimate > 0).sum()
    coverage = results.summary().query("measure == 'coverage'")
    assert 10 < positive < 40
    assert coverage[["value", "count"]].to_numpy().tolist() == [[1, positive], [positive / 50, 50]]


def test_a_fit_s_private_working_may_depend_on_its_block():
    functions = """
        from mcstudy.stats import wls

        @study.step(vectorized=True)
        def fit(data):
            return wls("y ~ t * g", {"t": 2000 + data, "g": np.arange(13) % 2, "y": data**2})

        @study.method
        def m(fit):
            return {"estimate": fit.coef[3]}
    """
    assert (
        mcstudy.run(write_study(VECTORIZED, functions), replications=20).replications.estimate.count() == 20
    )
