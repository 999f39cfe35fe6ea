import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from estimates import HOSTILE, shrinkage_study, table
from matplotlib import pyplot
from matplotlib.axes import Axes
from scipy import stats

from mcstudy.analysis import Analysis, plot_smoother

mpl.use("agg")
PLOTS = ["measure", "decomposition", "nested_loop", "lollipop", "heatmap", "model_se", "zip", "distribution"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def study():
    return Analysis(shrinkage_study(), scenario="n")


def column(study, measure, part="value", **labels):
    rows = study.summary().query("measure == @measure")
    return rows[(rows[list(labels)] == pd.Series(labels)).all(axis=1)][part].to_numpy()


def test_measure_has_a_panel_a_scenario_and_a_line_and_band_a_method(study):
    axes = study.plot.measure("rmse")
    assert [ax.get_title() for ax in axes] == ["n=20", "n=200"]
    assert [text.get_text() for text in axes[0].figure.legends[0].get_texts()] == ["shrunk", "noisy"]
    value, mcse = (column(study, "rmse", part, n=200, method="noisy") for part in ("value", "mcse"))
    np.testing.assert_allclose(axes[1].lines[1].get_xydata(), np.column_stack([[0.2, 0.5, 0.8, 1], value]))
    assert axes[1].collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        max(value + stats.t.ppf(0.975, 399) * mcse)
    )


def test_a_method_without_the_parameter_is_a_level_line():
    frame = shrinkage_study(sizes=[20])
    frame = pd.concat([frame, table({"plain": {"estimate": [1.0, 3.0], "truth": 1.0}}, n=20)])
    assert list(Analysis(frame).plot.measure("bias", "c").lines[2].get_ydata()) == [1, 1]


def test_decomposition_adds_up_and_rings_the_minimum(study):
    ax = study.plot.decomposition(where={"n": 20, "method": "shrunk"})
    squared_bias, variance, mse, ring = (line.get_xydata() for line in ax.lines)
    np.testing.assert_allclose(squared_bias[:, 1] + variance[:, 1] * 399 / 400, mse[:, 1])
    assert ring[0, 0] == 0.8


def test_nested_loop_runs_the_last_loop_fastest(study):
    ax = study.plot.nested_loop("bias", ["c", "n"])
    expected = column(study, "bias", method="shrunk").reshape(2, 4).T.ravel()
    np.testing.assert_allclose(ax.lines[0].get_ydata()[::2], expected)
    assert [text.get_text() for text in ax.texts] == ["c: 0.2, 0.5, 0.8, 1", "n: 20, 200"]


def test_lollipop_heatmap_and_model_se_show_the_summary(study):
    where = {"n": 20}
    dots = study.plot.lollipop("coverage", where=where).lines[-1]
    np.testing.assert_allclose(dots.get_xdata(), column(study, "coverage", n=20))
    image = study.plot.heatmap("mse", "c", "method", where=where).images[0]
    np.testing.assert_allclose(image.get_array(), column(study, "mse", n=20).reshape(4, 2).T)
    points = [line for line in study.plot.model_se("method", where=where).lines if line.get_marker() == "o"]
    expected = [column(study, name, n=20, method="shrunk") for name in ("empirical_se", "model_se")]
    np.testing.assert_allclose(points[0].get_data(), expected)


def test_zip_draws_a_few_intervals_and_the_right_share_miss():
    estimate = np.random.default_rng(0).normal(size=50_000)
    frame = table(
        {"wald": {"estimate": estimate, "se": 0.5}, "one-sided": {"lower": estimate - 1, "upper": np.inf}}
    )
    axes = Analysis(frame, truth=0).plot.zip()
    for ax, share in zip(axes, [2 * stats.norm.sf(0.98), stats.norm.sf(1)], strict=True):
        covers, misses = (line.get_xydata().reshape(-1, 3, 2) for line in ax.lines[:2])
        assert (len(covers) + len(misses), len(misses) / 300) == (300, pytest.approx(share, abs=0.01))
        assert (covers[:, 0, 0] <= 0).all() and covers[:, 0, 1].max() < misses[:, 0, 1].min()


def test_zip_draws_no_line_for_an_empty_set():
    frame = table({"a": {"lower": [-1, np.inf], "upper": [1, -np.inf]}})
    covers, misses = (line.get_xdata()[:2] for line in Analysis(frame, truth=0).plot.zip().lines[:2])
    assert (np.ptp(covers), np.ptp(misses)) == (2, 0)


def test_distribution_recovers_a_gamma_density():
    frame = table({"a": {"estimate": np.random.default_rng(0).gamma(6, 2, 200_000), "truth": 11.0}})
    smoothed, normal, gamma, truth = Analysis(frame).plot.distribution(overlay=["normal", "gamma"]).lines
    for line, law in (
        (smoothed, stats.gamma(6, scale=2)),
        (gamma, stats.gamma(6, scale=2)),
        (normal, stats.norm(12, 24**0.5)),
    ):
        np.testing.assert_allclose(line.get_ydata(), law.pdf(line.get_xdata()), atol=0.002)
    assert truth.get_xdata()[0] == 11


def test_distribution_of_awkward_outputs():
    rng = np.random.default_rng(0)
    draws = {
        "binary": np.arange(400) % 4 == 0,
        "same": np.ones(9),
        "cauchy": rng.standard_cauchy(900),
        "one": [2],
    }
    axes = Analysis(
        table({name: {"estimate": 1.0 * np.array(x)} for name, x in draws.items()})
    ).plot.distribution()
    assert [bar.get_height() for bar in axes[0].patches] == [0.75, 0.25]
    assert np.ptp(axes[2].get_xlim()) < 50 and "off the scale" in axes[2].texts[0].get_text()


def test_smoother_sorts_its_curves_and_thins_the_data():
    x = np.random.default_rng(0).uniform(size=20_000)
    ax = plot_smoother(pd.Series(x, name="$w$"), x, {"_double": 2 * x}, truth=np.sin)
    data, fit, truth = ax.lines
    assert (len(data.get_xdata()), ax.get_xlabel()) == (5000, r"\$w\$")
    np.testing.assert_array_equal(fit.get_ydata(), 2 * np.sort(x))
    np.testing.assert_array_equal(truth.get_ydata(), np.sin(truth.get_xdata()))
    assert len(ax.figure.legends[0].get_texts()) == 2
    with pytest.raises(ValueError, match="give them as at="):
        plot_smoother(x, x, [1, 2])


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_uses_the_given_axes_and_keeps_labels_as_text(name):
    frame = shrinkage_study(factors=[0.5, 1.0], replications=30).query("method == 'shrunk'")
    frame = frame.assign(method=HOSTILE, n=frame["n"].map({20: r"$\bad$", 200: "_$x^$"})).rename(
        columns={"c": "$^$"}
    )
    figure, axes = pyplot.subplots(2, 2)
    drawn = getattr(Analysis(frame, scenario="n").plot, name)(ax=axes)
    assert (drawn if isinstance(drawn, Axes) else drawn[0]) is axes[0, 0]
    assert pyplot.get_fignums() == [figure.number]
    page = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(page, format="svg")
    assert r"$\bad$" in page.getvalue() or "$^$" in page.getvalue()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda plot: plot.measure(x="cc"), "did you mean 'c'"),
        (lambda plot: plot.measure(where={"n": 21}), "unknown n 21"),
        (lambda plot: plot.measure("all"), "one measure"),
        (lambda plot: plot.measure(ax=pyplot.gca()), "needs 2 panels"),
        (lambda plot: plot.distribution("sise"), "did you mean 'size'"),
        (lambda plot: plot.distribution(overlay="gamma", where={"n": 20, "c": 1}), "not negative"),
    ],
)
def test_bad_requests_name_their_cause(study, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(study.plot)


def test_too_many_panels_are_refused():
    with pytest.raises(ValueError, match="above the limit of 100"):
        Analysis(shrinkage_study(sizes=range(10, 30), replications=3)).plot.zip()
