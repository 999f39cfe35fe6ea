import numpy as np
import pandas as pd
import pytest
from estimates import table
from matplotlib.figure import Figure
from scipy import stats

import mcstudy
from mcstudy.analysis import Analysis, FrameRows
from mcstudy.analysis.judging import nominal_values
from mcstudy.analysis.plots import Plots

X = np.random.default_rng(0).normal(size=4000)


def interval(level, claimed=None):
    half = stats.norm.ppf((1 + level) / 2)
    return {"lower": X - half, "upper": X + half, "level": claimed or level}


def analysis_of(methods):
    return Analysis(table(methods), by="level", scenario=[], truth=0)


def test_a_cell_has_its_own_level_only_for_what_it_decides_itself():
    methods = {
        "interval": interval(0.9),
        "wald": {"estimate": X, "se": 1.0, "level": 0.9},
        "p": interval(0.8) | {"p_value": 0.5},
        "size": {"reject": X > 2, "level": 0.01},
        "confidence": {"reject": X > 2, "level": 0.99},
        "none": interval(0.9, claimed=np.nan),
        "count": interval(0.9, claimed=3),
    }
    rows = FrameRows(table(methods).astype({"reject": float}), by="level")
    assert list(nominal_values(rows, "coverage", 0.95)) == [0.9, 0.95, 0.8, 0.95, 0.95, 0.95, 0.95]
    assert list(nominal_values(rows, "rejection", 0.95)) == [0.1, 0.05, 0.05, 0.01, 0.01, 0.05, 0.05]


def test_the_report_the_ranking_and_the_plots_use_it(tmp_path):
    analysis = analysis_of({"wide": interval(0.95, claimed=0.9), "sound": interval(0.9)})
    assert list(analysis.best("coverage")["method"]) == ["sound", "wide"]
    page = analysis.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "clearly above 0.9 in 1 of 2 cells. Never clearly off: sound." in page
    plots = Plots(analysis, Figure)
    assert plots.measure("coverage").lines[-1].get_ydata()[0] == 0.9
    assert plots.lollipop("coverage").lines[0].get_xdata()[0] == 0.9
    assert plots.heatmap("coverage").images[0].norm.vcenter == 0.9
    assert plots.zip()[0].lines[-1].get_ydata()[0] == 90


def test_a_swept_level(tmp_path):
    analysis = analysis_of({"a": interval(0.8), "b": interval(0.99), "c": interval(0.95, claimed=0.9)})
    ranking = analysis.best("coverage")
    assert (ranking["method"].iloc[-1], ranking["verdict"].iloc[-1]) == ("c", "worse")
    page = analysis.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "clearly above its nominal level in 1 of 3 cells" in page


def test_the_generators_level_is_no_confidence_level(tmp_path):
    study = mcstudy.Study()

    @study.generate
    def draw(rng, level: float = 0.7):
        return rng.normal(0, level)

    @study.method
    def fixed(data):
        return {"lower": data - 1, "upper": data + 1}

    results = mcstudy.run(study, replications=3, jobs=1, out=tmp_path / "r")
    assert list(nominal_values(results.rows, "coverage", 0.95)) == [0.95]


def test_three_groups_give_two_degrees_of_freedom(tmp_path):
    means = np.array([0.5, 1.0, 1.5])  # t = 3.46, between the normal's 1.96 and t₂'s 4.30
    frame = pd.DataFrame({"method": "a", "group": np.arange(3).repeat(500), "estimate": means.repeat(500)})
    analysis = Analysis(frame, truth=0)
    page = analysis.report(tmp_path / "report.html").read_text(encoding="utf-8")
    assert "No cell can be told from 0." in page and "clearly above 0" not in page
    bar = Plots(analysis, Figure).lollipop("bias").collections[-1].get_segments()[0][:, 0]
    assert tuple(bar) == pytest.approx(stats.t.interval(0.95, 2, 1, stats.sem(means)))
