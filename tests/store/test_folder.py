import json
import random
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running import MEANS, assert_all_readers_agree, assert_same_rows, edit, rows, write_study

import mcstudy
from mcstudy import StudyError
from mcstudy.store.coverage import Coverage
from mcstudy.store.part import Header, Segment


@pytest.fixture
def folder(here):
    return mcstudy.run(write_study(MEANS), n=[5, 6], replications=50).path


@pytest.mark.parametrize("count", [4, 4000], ids=["short runs", "long runs"])
def test_loaded_rows_are_in_order_however_they_were_computed(here, count):
    study = write_study("""
        @study.method(vectorized=True)
        def m(rng, k: int = 1):
            return {"target": [1, 2], "estimate": rng.normal(k, size=2)}
    """)
    mcstudy.run(study, k=2, seed=5, replications=count // 2)
    loaded = mcstudy.run(study, k=[2, 1], seed=[5, 3], replications=count).replications
    assert_same_rows(loaded, rows("results/study").sort_values(["k", "target", "seed", "replication"]))


def test_pandas_alone_reads_typed_tidy_columns(here):
    study = write_study(MEANS, """
        @study.method
        def _typed(data, flag: bool = True, name: str = "a", v: list[int] = [1, 2], x: float = 1):
            return {"reject": data[0] > 0, "steps": 3}
    """)  # fmt: skip
    mcstudy.run(study, replications=60_000, flag=[True, False], jobs=1)
    script = "import pandas; pandas.read_parquet('results/study/replications').to_pickle('d')"
    subprocess.run([sys.executable, "-c", script], check=True)
    frame = pd.read_pickle("d")
    assert list(frame) == [
        "n",
        "mu",
        "cut",
        "flag",
        "name",
        "v",
        "x",
        "seed",
        "method",
        "target",
        "replication",
        "estimate",
        "se",
        "df",
        "reject",
        "steps",
        "truth",
        "error",
        "warning",
    ]
    assert frame.dtypes[["n", "seed", "replication"]].eq("int64").all()
    assert frame.dtypes[["mu", "x", "estimate", "reject", "steps", "truth"]].eq("float64").all()
    assert frame.groupby(["v", "flag"]).size().to_dict() == {
        ("[1, 2]", False): 60_000,
        ("[1, 2]", True): 60_000,
    }
    assert frame.groupby("method").cut.count().to_dict() == {"_typed": 0, "mean": 0, "trimmed": 60_000}
    assert_all_readers_agree("results/study")
    summary = pd.read_parquet("results/study/summary.parquet")
    assert list(summary)[7:] == ["method", "target", "measure", "value", "mcse", "count"]
    bias = summary.query("measure == 'bias'").set_index("method").value
    assert bias.to_dict() == pytest.approx(frame.groupby("method").estimate.mean().dropna().to_dict())
    assert json.loads(Path("results/study/manifest.json").read_text())["format_version"] == 1


def test_any_flipped_bit_is_noticed(folder):
    part, chance = next((folder / "replications").iterdir()), random.Random(1)
    whole = part.read_bytes()
    for at in [0, len(whole) - 1, *(chance.randrange(len(whole)) for _ in range(100))]:
        part.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
        with pytest.raises(StudyError, match=part.name):
            mcstudy.load(folder)


@pytest.mark.parametrize("harm", ["truncated", "emptied", "deleted", "copied", "manifest"])
def test_damage_is_named_and_the_next_run_repairs_it(folder, harm, capfd):
    whole, file = rows(folder), next((folder / "replications").iterdir())
    if harm == "deleted":
        file.unlink()
    elif harm == "copied":
        file = Path(shutil.copy(file, file.with_name("a copy.parquet")))
    else:
        file = folder / "manifest.json" if harm == "manifest" else file
        file.write_bytes(file.read_bytes()[: 0 if harm == "emptied" else 500])
    with pytest.raises(StudyError, match=file.name):
        mcstudy.load(folder)
    mcstudy.run("study.py", n=[5, 6], replications=50)
    assert harm == "manifest" or file.name in capfd.readouterr().err
    assert_same_rows(folder, whole)
    assert len(mcstudy.load(folder).replications) == 200


def test_a_newer_format_is_refused_and_left_alone(folder):
    edit(folder / "manifest.json", '"format_version": 1', '"format_version": 99')
    for use in (lambda: mcstudy.load(folder), lambda: mcstudy.run("study.py")):
        with pytest.raises(StudyError, match="format version 99"):
            use()
    assert len(rows(folder)) == 200


def test_reading_a_folder_executes_nothing_from_it(folder, cli):
    (folder / "trap.py").write_text("open('sprung', 'w')")
    edit(folder / "manifest.json", str(Path("study.py").resolve()), str((folder / "trap.py").resolve()))
    assert [cli(name, folder)[0] for name in ("summary", "status")] == [0, 0]
    assert "inside the results folder" in cli("replay", folder, "replication=0", "n=5")[2]
    assert not Path("sprung").exists()


def test_seeds_are_pooled_unless_each_draws_its_own_design(here):
    assert set(mcstudy.run(write_study(MEANS), seed=[1, 2], replications=5).summary()["count"]) == {10}
    study = write_study(
        "@study.setup\ndef x(rng):\n    return rng.random()\n@study.method\ndef m(x):\n    return x\n"
    )
    summary = mcstudy.run(study, seed=[1, 2], replications=5, out="designs").summary()
    assert set(summary["count"]) == {5} and set(summary.seed) == {1, 2}


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 8))), st.integers(0, 30), st.integers(0, 30))
def test_coverage_is_set_difference(spans, start, length):
    segments = [Segment(0, "{}", "{}", first, first + count, [], 0) for first, count in spans]
    missing = Coverage([Header("m", {}, {}, segments, {}, {})]).missing(
        (0, "{}", "m", "{}"), range(start, start + length)
    )
    stored = {r for first, count in spans for r in range(first, first + count)}
    assert [r for gap in missing for r in gap] == sorted(set(range(start, start + length)) - stored)


def test_rows_that_cannot_fit_in_memory_are_refused_but_still_summarised(folder, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (10_000, 10_000))
    results = mcstudy.load(folder)
    with pytest.raises(StudyError, match="200 rows need about"):
        _ = results.replications
    assert set(results.summary()["count"]) == {50}
