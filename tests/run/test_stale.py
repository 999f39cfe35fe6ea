"""Results of different code are never mixed, and nothing is recomputed without cause."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from running import MEANS, assert_all_readers_agree, assert_same_rows, edit, rows, write_study

import mcstudy
from mcstudy import Study
from mcstudy.study.fingerprint import changes
from mcstudy.study.loading import load_study

pytestmark = pytest.mark.usefixtures("here")

STUDY = """
import helpers
SCALE = 1.0

def spread(x):
    return x.std()

@study.generate
def draw(rng, n: int = 10):
    from tools import late
    return SCALE * rng.normal(size=n) + helpers.shift() + late.SHIFT

@study.method
def first(data):
    "The mean."
    return data.mean()

@study.method
def second(data):
    return spread(data)

@study.method
def third(data):
    return 2 * first(data)

@study.truth
def truth():
    return 0.0

if __name__ == "__main__":
    print("run by hand")
"""
ALL = {"first", "second", "third"}


def project():
    Path("helpers.py").write_text("import deeper\ndef shift():\n    return deeper.VALUE\n")
    Path("deeper.py").write_text("VALUE = 0\n")
    Path("tools").mkdir()
    Path("tools/late.py").write_text("SHIFT = 0\n")
    return write_study(STUDY)


@pytest.mark.parametrize(
    ("file", "old", "new", "affected", "named"),
    [
        ("study.py", "return spread(data)", "return -spread(data)", {"second"}, "second"),
        ("study.py", "data.mean()", "data.max()", {"first", "third"}, "first"),
        ("study.py", "size=n", "size=n + 1", ALL, "draw"),
        ("study.py", "return 0.0", "return 1.0", ALL, "truth"),
        ("study.py", "x.std()", "x.var()", ALL, "spread"),
        ("study.py", "SCALE = 1.0", "SCALE = 2.0", ALL, "SCALE"),
        ("deeper.py", "0", "1", ALL, "module deeper"),
        ("tools/late.py", "0", "1", ALL, "module tools.late"),
        ("study.py", "return spread(data)", "return (  # why\n  spread(\n data, ))", set(), None),
        ("study.py", '"The mean."', '"""The average."""', set(), None),
        ("study.py", "by hand", "directly", set(), None),
        ("helpers.py", "def shift", "# a comment\n\n\ndef shift", set(), None),
        (
            "study.py",
            "@study.truth",
            "@study.method\ndef fourth(data, h=1):\n    return h\n@study.truth",
            set(),
            None,
        ),
    ],
)
def test_an_edit_affects_the_methods_that_could_feel_it(file, old, new, affected, named):
    before = load_study(project()).fingerprints
    edit(file, old, new)
    after = load_study("study.py").fingerprints
    assert {method: changes(before[method], after[method]) for method in ALL} == {
        method: [named] * (method in affected) for method in ALL
    }


def test_superseded_results_are_moved_aside_whole(capfd):
    study = project()
    mcstudy.run(study, replications=20)
    old, untouched = (
        rows("results/study"),
        {p: p.read_bytes() for p in Path("results/study").rglob("*first*")},
    )
    edit(study, "return spread(data)", "return -spread(data)")
    mcstudy.run(study, replications=20)
    assert "second changed: moved the results of second to" in capfd.readouterr().err
    assert untouched and all(path.read_bytes() == content for path, content in untouched.items())
    (aside,) = Path("results/study/superseded").iterdir()
    assert_same_rows(mcstudy.load(aside).replications, old.query("method == 'second'"))

    edit("deeper.py", "0", "5")
    mcstudy.run(study, replications=5, methods="first")
    assert "module deeper changed" in capfd.readouterr().err
    assert np.allclose(rows("results/study").estimate, old.estimate[:5] + 5)


@pytest.mark.parametrize("annotation", ["Path", "str"])
def test_a_changed_input_file_recomputes_only_what_read_it(annotation, capfd):
    study = write_study(
        f"@study.method\ndef read(table: {annotation}):\n    return float(Path(table).read_text())\n"
    )
    Path("a.txt").write_text("1"), Path("b b.txt").write_text("2")
    mcstudy.run(study, table=["a.txt", "b b.txt"], replications=2)
    Path("a.txt").write_text("3")
    assert list(mcstudy.run(study, table="a.txt", replications=1).replications.estimate) == [3, 2, 2]
    assert "the file a.txt changed" in capfd.readouterr().err


def test_an_input_file_that_changes_during_the_run_stops_it():
    study = write_study("@study.method\ndef spoil(table: Path):\n    return table.write_text('other')\n")
    Path("a.txt").write_text("1")
    with pytest.raises(mcstudy.StudyError, match="changed during the run"):
        mcstudy.run(study, table="a.txt")


def test_the_schema_follows_the_study_through_extensions():
    study = write_study(MEANS)
    mcstudy.run(study, replications=30)
    extra = """
        @study.method
        def late(data, p=1, name: str = "é"):
            return {"target": [0.5, 2], "estimate": data[:2]} | ({"rare": "yes"} if data[0] > 1.5 else {})
    """
    write_study(MEANS, extra.replace("p=1", "p"))
    for p, count in ((1, 3), (0.5, 60), (1, 60)):
        mcstudy.run(study, p=p, replications=count)
        assert_all_readers_agree("results/study")
    mcstudy.run(study, p=1, replications=10)
    mcstudy.run(study, p=[1, 0.5], replications=60, out="fresh")
    assert_same_rows("results/study", "fresh")
    assert rows("fresh").rare.notna().any()
    write_study(MEANS)
    mcstudy.run(study, replications=60)
    mcstudy.run(study, replications=60, out="without")
    assert_same_rows("results/study", "without")


def notebook(*cells):
    namespace = {"__name__": "__main__"}
    for cell in ("import numpy as np, numba, functools\nfrom mcstudy import Study\nstudy = Study()", *cells):
        exec(cell, namespace)
    return namespace


CELLS = """
TABLE = np.arange(3.0)
class Model:
    power = 1
    def apply(self, x):
        return x ** self.power
@numba.njit
def jitted(x):
    return x + 1
@functools.cache
def cached():
    return 7
def scaled(by):
    return lambda x: by * x
double, model = scaled(2), Model()
@study.generate
def draw(rng):
    return rng.normal() + TABLE[1]
@study.method
def first(data):
    return double(data) + cached()
@study.method
def second(data):
    return [model.apply(jitted(x)) for x in [data]][0]
"""


@pytest.mark.parametrize(
    ("old", "new", "affected"),
    [
        ("arange(3.0)", "arange(1.0, 4.0)", {"first", "second"}),
        ("scaled(2)", "scaled(3)", {"first"}),
        ("return 7", "return 8", {"first"}),
        ("power = 1", "power = 2", {"second"}),
        ("x ** self", "x * self", {"second"}),
        ("x + 1", "x + 2", {"second"}),
        (
            "return double(data) + cached()",
            "'Doc.'\n    # why\n    return (double(\n data)\n + cached())",
            set(),
        ),
        ("class Model", "UNUSED = 1\nclass Model", set()),
    ],
)
def test_notebook_functions_are_fingerprinted_with_all_they_use(old, new, affected):
    before, after = (
        load_study(notebook(text)["study"]).fingerprints for text in (CELLS, CELLS.replace(old, new))
    )
    assert {method for method in before if before[method] != after[method]} == affected


def test_a_notebook_fingerprint_follows_which_kernel_is_called_but_not_how_it_is_compiled(monkeypatch):
    def fingerprints(name):
        cells = notebook(CELLS, f"from mcstudy.numeric.elementary import {name} as double")
        return load_study(cells["study"]).fingerprints

    before = fingerprints("exp")
    monkeypatch.setattr("mcstudy.numeric.elementary.exp.targetoptions", {})
    assert fingerprints("exp") == before != fingerprints("log")


def test_a_notebook_study_runs_and_follows_its_globals():
    cells = notebook(CELLS)
    before = mcstudy.run(cells["study"], replications=5, methods="first").replications
    cells["TABLE"][1] += 1
    after = mcstudy.run(cells["study"], replications=5, methods="first").replications
    assert np.allclose(after.estimate, before.estimate + 2)


def test_an_imported_study_shares_results_with_its_file_until_it_is_patched(here, monkeypatch):
    write_study("SHIFT = 0\n", MEANS.replace("(mu, 1, n)", "(mu + SHIFT, 1, n)"), name="imported_study.py")
    monkeypatch.syspath_prepend(here)
    module = importlib.import_module("imported_study")
    (
        monkeypatch.delitem(sys.modules, "imported_study"),
        monkeypatch.setitem(sys.modules, "imported_study", module),
    )
    before = mcstudy.run("imported_study.py", replications=5).replications
    mcstudy.run(module.study, replications=5)
    assert not Path("results/imported_study/superseded").exists()
    module.SHIFT = 10
    assert np.allclose(mcstudy.run(module.study, replications=5).replications.estimate, before.estimate + 10)


def test_another_study_is_refused_and_changed_libraries_are_reported(capfd):
    mcstudy.run(write_study(MEANS), replications=3)
    other = Study("other")
    other.method(lambda rng: rng.random(), name="uniform")
    with pytest.raises(mcstudy.StudyError, match="another study"):
        mcstudy.run(other, out="results/study")
    edit("results/study/manifest.json", f'"numpy": "{np.__version__}"', '"numpy": "1.0"')
    manifest = mcstudy.run("study.py", replications=4).manifest
    assert f"numpy 1.0 → {np.__version__}" in capfd.readouterr().err
    assert [timing["versions"]["numpy"] for timing in manifest["timings"]] == ["1.0", np.__version__]


def test_lists_of_paths_and_helpers_with_a_standard_name_are_watched():
    Path("a.txt").write_text("1"), Path("colorsys.py").write_text("SHIFT = 0\n")
    body = "@study.method\ndef m(files: list[Path]):\n    return float(files[0].read_text()) + SHIFT\n"
    study = write_study("from colorsys import SHIFT\n", body)
    for file, text, expected in (("a.txt", "1", 1), ("a.txt", "2", 2), ("colorsys.py", "SHIFT = 5\n", 7)):
        Path(file).write_text(text)
        assert set(mcstudy.run(study, files=["a.txt"], replications=expected).replications.estimate) == {
            expected
        }


def test_a_design_drawn_at_import_is_the_same_in_every_run():
    study = write_study("BETA = np.random.normal()\n@study.method\ndef m(mu):\n    return BETA\n")
    mcstudy.run(study, mu=1, replications=2)
    assert mcstudy.run(study, mu=1, replications=4).replications.estimate.nunique() == 1
    with pytest.raises(mcstudy.StudyError, match="holds mu=1, and mu has no declared type"):
        mcstudy.run(study, mu=1.0)


NOTEBOOK_HABITS = """
import enum, pandas as pd, scipy.stats, notebook_helper
law, cut = scipy.stats.t(3), 2
class Scale(enum.Enum):
    large = 1
class Box:
    @functools.cached_property
    def one(self):
        return 1
def factor():
    return factor.value
factor.value = 1
@study.method
def m(scale: Scale):
    kept = pd.DataFrame({"x": [1, 2, 3, 4]}).query("x > @cut")
    size = len(kept) * scale.value * factor() * Box().one * notebook_helper.SIZE
    return {"draw": law.rvs(), "estimate": size}
"""


def test_notebook_habits(here, monkeypatch):
    Path("notebook_helper.py").write_text("SIZE = 1\n")
    monkeypatch.syspath_prepend(here)
    cells = notebook(NOTEBOOK_HABITS)

    def run(count):
        return mcstudy.run(cells["study"], scale="large", replications=count).replications

    run(4), np.random.normal()
    assert run(8).draw.nunique() == 8 and not Path("results/study/superseded").exists()
    for change, expected in (("cut = 1", 3), ("factor.value = 2", 6), ("notebook_helper.SIZE = 2", 12)):
        exec(change, cells)
        assert set(run(8).estimate) == {expected}
    cells = notebook(NOTEBOOK_HABITS)
    run(8)
    cells = notebook(NOTEBOOK_HABITS.replace("large = 1", "large = 10"))
    assert set(run(8).estimate) == {40}


def test_a_module_imported_by_a_computed_name_stops_the_run():
    Path("hidden.py").write_text("VALUE = 1\n")
    body = "@study.method\ndef m(which: str = 'hidden'):\n    return __import__(which).VALUE\n"
    with pytest.raises(mcstudy.StudyError, match="add `import hidden`"):
        mcstudy.run(write_study(body))
    assert set(mcstudy.run(write_study("import hidden\n", body), replications=2).replications.estimate) == {1}


def test_a_namesake_in_another_folder_is_another_study():
    Path("other").mkdir()
    mcstudy.run(write_study(MEANS), replications=2)
    write_study(MEANS.replace("(mu, 1,", "(mu, 2,"), name="other/study.py")
    with pytest.raises(mcstudy.StudyError, match="another study"):
        mcstudy.run("other/study.py")
