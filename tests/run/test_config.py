"""From overrides and YAML to the grid."""

import json
from pathlib import Path

import numpy as np
import pytest
from running import write_study

from mcstudy.run.config import split_overrides
from mcstudy.run.request import make_request

STUDY = """
@study.generate
def draw(rng, n: int = 10, rho: float = 0.0, law: Literal["t", "normal"] = "t", beta: list[float] = [1],
         label: str = "", table: Path | None = None, flag=False):
    return 0

@study.step
def fit(data, k: int = 1):
    return 0

@study.method
def window(fit, h: float = 5.0):
    return 0

@study.method
def other(data, h: float = 2.0):
    return 0
"""


@pytest.fixture(autouse=True)
def study(here):
    write_study(STUDY)


def request(*words, source="study.py", **keywords):
    return make_request(source, split_overrides(words) | keywords, "")


def cells(request, *names):
    found = [
        json.loads(scenario) | json.loads(variant) | {"method": method}
        for scenario, methods in request.plan.scenarios.items()
        for method, variants in methods.items()
        for variant in variants
    ]
    return {tuple(cell.get(name) for name in names) for cell in found}


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("h=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("h=range(-0.3,0.1,0.1)", [-0.3, -0.2, -0.1, 0.0]),
        ("h=linspace(0,0.4,5)", [0.0, 0.1, 0.2, 0.3, 0.4]),
        ("h=linspace(1,30,10)", np.linspace(1, 30, 10).tolist()),
        ("rho=0,0.5,1,1.0,-.5", [0.0, 0.5, 1.0, -0.5]),
        ("+n=1e3,1_000,20", [1000, 20]),
        ("n=range(5,1,-2)", [5, 3]),
        ("sweep.n=[1,2]", [1, 2]),
        ("law=glob(*)", ["t", "normal"]),
        ("beta=[1,2],[3]", [[1.0, 2.0], [3.0]]),
        ("label=y~x,é,a b", ["y~x", "é", "a b"]),
        ("label=1.50,true", ["1.50", "true"]),
        ("label='a,b',${x}", ["a,b", "${x}"]),
        ("label=y ~ log(x)", ["y ~ log(x)"]),
        ("flag=true,false", [True, False]),
    ],
)
def test_sweeps_as_typed(typed, values):
    name = typed.partition("=")[0].lstrip("+").removeprefix("sweep.")
    assert repr(request(typed).plan.values[name]) == repr(values)


def test_sweeps_from_python():
    values = request(n=np.arange(1, 3), rho=np.arange(1, 4) * 0.1, beta=[1, 2], label="a,b").plan.values
    assert (values["n"], values["rho"], values["beta"], values["label"]) == (
        [1, 2],
        [0.1, 0.2, 0.3],
        [[1, 2]],
        ["a,b"],
    )


def test_a_bare_name_sets_every_method_and_a_dotted_one_wins():
    assert cells(request(), "method", "h", "k") == {("window", 5, 1), ("other", 2, None)}
    assert cells(request("h=1", "window.h=3", "fit.k=2"), "method", "h", "k") == {
        ("window", 3, 2),
        ("other", 1, None),
    }
    assert (
        request("methods=[other]").settings.methods
        == request("methods=glob(o*)").settings.methods
        == ["other"]
    )


YAML = """\
study: ../study.py
replications: 1e5
params: {rho: -1, n: 7, window.h: 9, table: data.csv, beta: [1, 2], k: '${params.n}'}
sweep:
  h: range(1,3)
scenarios:
  - {n: 100, rho: 0}
  - {n: 500}
  - {n: 500, rho: -1.0}
"""


@pytest.mark.parametrize("saved", [str.encode, lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode()])
def test_layers_of_a_users_yaml(saved):
    Path("my experiments").mkdir(), Path("my experiments/data.csv").touch()
    file = Path("my experiments/bandwidth.yml")
    file.write_bytes(saved(YAML))
    found = request(source=file)
    assert (found.settings.replications, found.settings.out) == (100_000, Path("results/study"))
    assert cells(found, "n", "rho", "h") == {(n, rho, h) for n, rho in ((100, 0), (500, -1)) for h in (1, 2)}
    assert found.plan.cells == 8 and found.plan.values["table"] == ["my experiments/data.csv"]
    found = request("n=3", "h=4", "replications=5", "methods=window", source=file)
    assert (
        cells(found, "n", "rho", "h", "k") == {(3, 0, 4, 3), (3, -1, 4, 3)}
        and found.settings.replications == 5
    )


def test_yaml_builds_on_other_files_and_groups():
    Path("base.yaml").write_text("study: study.py\nseed: 4\nparams: {n: 3}\n")
    Path("more.yaml").write_text("defaults: [base]\nbackend: dask\nsweep:\nparams: {rho: 1}\n")
    found = request(source="more.yaml")
    assert (found.settings.seeds, found.settings.backend.name, cells(found, "n", "rho")) == (
        [4],
        "dask",
        {(3, 1)},
    )
    assert request("backend=local", source="more.yaml").settings.backend.name == "local"
    Path("built_in.yaml").write_text("defaults: [{experiment: bandwidth}]\nreplications: 7\n")
    found = request(source="built_in.yaml")
    assert (found.study.name, found.settings.replications, len(found.plan.values["h"])) == (
        "bandwidth",
        7,
        10,
    )
