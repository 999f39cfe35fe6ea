"""Bad input gets one line that names the cause, before any work starts."""

from pathlib import Path

import pytest
from running import MEANS, write_study


def assert_refused(outcome, message):
    code, out, errors = outcome
    assert (code, out, errors.count("\n")) == (2, "", 1), errors
    assert message in errors
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rnu study.py", "did you mean 'run'?"),
        ("run", "required: study"),
        ("run bandwith", "unknown study 'bandwith'; did you mean 'bandwidth'?"),
        ("run stdy.py", "did you mean 'study.py'?"),
        ("run study.py nn=1", "unknown parameter 'nn' for study; did you mean 'n'?"),
        ("run study.py +nn=1", "did you mean 'n'?"),
        ("run study.py replication=5", "did you mean 'replications'?"),
        ("run study.py methods=meen", "unknown method 'meen' for study; did you mean 'mean'?"),
        ("run study.py trimed.cut=1", "did you mean 'trimmed'?"),
        ("run study.py mean.cut=1", "unknown parameter 'mean.cut'"),
        ("run study.py mean.n=1", "set n, not mean.n"),
        ("run study.py n=2.5", "n must be a whole number, not 2.5"),
        ("run study.py n=true", "n must be a whole number"),
        ("run study.py n=10,000", "without separators"),
        ("run study.py n=[1,2]", "n must be a whole number, not [1, 2]"),
        ("run study.py mu=abc", "mu must be a number, not 'abc'"),
        ("run study.py mu=nan", "mu must be a number"),
        ("run study.py n=", "n= has no value"),
        ("run study.py n=1, 2", "expected name=value, not '2'"),
        ("run study.py n=1 n=2", "set twice"),
        ("run study.py n=range(5,1)", "the sweep of n is empty"),
        ("run study.py n=range(1,5,0)", "step that is not 0"),
        ("run study.py n=range(1", "cannot read n=range(1"),
        ("run study.py n=range(0,1000000000000)", "above the limit of 1,000,000"),
        ("run study.py mu=linspace(0,1,1000000000)", "above the limit of 1,000,000"),
        ("run study.py n=range(1,2000) mu=range(2000)", "the grid has 7,996,000 cells"),
        ("run study.py replications=0", "replications must be from 1"),
        ("run study.py replications=10,20", "takes one value"),
        ("run study.py seed=-1", "seed must be from 0"),
        ("run study.py jobs=0", "jobs must be from 1"),
        ("run study.py shard=0/4", "shard must be k/N"),
        ("run study.py backend=dsk", "did you mean 'dask'?"),
        ("run study.py backend.address=x", "needs backend=dask"),
        ("run study.py until.measure=coverag until.mcse=0.1", "did you mean 'coverage'?"),
        ("run study.py until.measure=bias", "until.mcse"),
        ("run study.py until=5", "set by its parts"),
        ("run study.py until.measure=bias until.mcse=0.1 shard=1/2", "until cannot be used with shard"),
        ("run study.py out=study.py", "is a file"),
        ("run study.py out=.", "not empty and is not a results folder"),
        ("run bandwidth outcome=step", "did you mean 'steep'?"),
        ("summary nowhere", "it does not exist"),
        ("status .", "no manifest.json"),
        ("solve study.py n=5", "solve needs one range"),
    ],
)
def test_arguments(cli, words, message):
    write_study(MEANS)
    assert_refused(cli(*words.split()), message)
    assert [path.name for path in Path().iterdir()] == ["study.py"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "the study has no method"),
        (MEANS + "import mcstudy; mcstudy.run(study)", "put that call under"),
        ("del study", "defines no `study = Study()`"),
        ("x = (", "study.py, line 8: SyntaxError"),
        ("import absent_module", "study.py, line 8: ModuleNotFoundError"),
        ("def f():\n    1 / 0\nf()", "study.py, line 9: ZeroDivisionError"),
        ("@study.method\ndef m(rng, seed=1): ...", "collides with the run setting 'seed'"),
        ("@study.method\ndef m(rng, df=1): ...", "collides with the result column 'df'"),
        ("@study.method\ndef m(data): ...", "no function is marked @study.generate"),
        ("@study.method\ndef m(rng, h): ...", "h has no default"),
        ("@study.method\ndef m(**all): ...", "each argument by name"),
        ("@study.method\ndef m(table: Path = 'no.csv'): ...", "unknown file"),
        ("@study.step\ndef a(b): ...\n@study.step\ndef b(a): ...", "in a circle: a → b → a"),
        (MEANS + "@study.method\ndef m(data, n=3): ...", "n has two defaults"),
        (MEANS + "@study.generate\ndef again(): ...", "already has the generate function 'draw'"),
        (MEANS.replace("truth(mu)", "truth(data)"), "return `truth` from the method"),
        (MEANS.replace("mu: float", "mu: Grid[float]"), "mu cannot be a Grid"),
    ],
)
def test_studies(cli, body, message):
    assert_refused(cli("run", write_study(body)), message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs `study:`"),
        ("- 1", "must hold keys"),
        ("study: study.py\n\tseed: 1", "line 2"),
        ("study: study.py\nseed: 1\nseed: 2", "duplicate key"),
        ("study: study.py\nreplicatons: 5", "did you mean 'replications'?"),
        ("study: study.py\nn: 5", "parameters go under `params`"),
        ("study: study.py\nparams: {n: [5, 6]}", "put a sweep under `sweep`"),
        ("study: study.py\nparams: {n: 010}", "line 2: 010 is ambiguous"),
        ("study: study.py\nparams: {seed: 1}", "seed is a run setting"),
        ("study: study.py\nparams:\n  mu: 0,5", "decimal point"),
        ("study: study.py\nparams: {n: '${nothing}'}", "nothing"),
        ("study: study.py\nparams: 3", "`params` must map"),
        ("study: study.py\nsweep: {n: []}", "the sweep of n is empty"),
        ("study: study.py\nscenarios: {n: 5}", "list of one or more rows"),
    ],
)
def test_yaml(cli, text, message):
    write_study(MEANS)
    Path("my.yaml").write_text(text)
    assert_refused(cli("run", "my.yaml"), message)
