"""The plots that suit a study, as images inside the page."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from mcstudy.analysis import text, wording
from mcstudy.analysis.measures import other_outputs
from mcstudy.analysis.plots import Plots
from mcstudy.analysis.plots.canvas import DrawnAxes, View, distinct
from mcstudy.analysis.plots.style import COLORS
from mcstudy.analysis.reporting.findings import is_shared
from mcstudy.analysis.selection import matching

if TYPE_CHECKING:
    from mcstudy.analysis.overview import Analysis

_MOST_PANELS = 12
_SAMPLED_CELLS = 8
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "mcstudy"}
_BANDS = "Bands and bars are 95% Monte Carlo intervals."


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str  # a data URL; an SVG inside <img> can run no script


def pictures(analysis: Analysis, measure: str, level: float) -> list[Picture]:
    with style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        return [Picture(caption, _data_url(draw())) for caption, draw in _chosen(analysis, measure, level)]


def _data_url(axes: DrawnAxes) -> str:
    buffer = io.BytesIO()
    np.ravel(np.array(axes, dtype=object))[0].figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _chosen(analysis: Analysis, measure: str, level: float) -> Iterator[tuple[str, Callable[[], DrawnAxes]]]:
    plots, cells = Plots(analysis, Figure, _MOST_PANELS), Plots(analysis, Figure, _SAMPLED_CELLS)
    (whole,) = plots._measures([measure], level, None)
    one_variant = {}
    if is_shared(analysis, whole.table):
        one_variant = {name: whole.table[name].iloc[0] for name in whole.variants}
    for targets in _target_sets(whole):
        where = one_variant | targets
        if not matching(whole.table, one_variant)[matching(whole.table, targets)].any():
            where = targets
        (view,) = plots._measures([measure], level, where)
        sweep = view.longest_sweep()
        if sweep and view.table[sweep].nunique() < 3:
            sweep = None
        if measure == "mse" and sweep in view.variants:
            caption = f"Bias², variance and MSE against {text.label(sweep)}. {_BANDS}"
            yield caption, partial(plots.decomposition, sweep, where=where)
        if view.table["value"].nunique() > 1 and (overview := _overview(plots, view, sweep)):
            caption, plot = overview
            yield f"{wording.title(measure)} {caption}", partial(plot, measure, where=where, level=level)
    if measure == "coverage":
        caption = "Intervals minus the truth, ranked by how nearly they miss it."
        yield caption, partial(cells.zip, level=level)
    elif measure == "relative_error_model_se_pct":
        yield f"Below the line, a method reports too small an SE. {_BANDS}", plots.model_se
    elif measure in ("bias", "mean_estimate"):
        yield "Sampling distributions of the estimate.", partial(cells.distribution, where=one_variant)
    elif "estimate" not in analysis.rows.columns and _is_first_continuous_output(analysis, measure):
        output = measure.removeprefix("mean_")
        yield f"Distributions of {text.label(output)}.", partial(plots.distribution, output)


def _is_first_continuous_output(analysis: Analysis, measure: str) -> bool:
    """An output with a mean above 1 or below 0 is at least no share or score."""
    summary = analysis.summary()
    means = summary["measure"].isin([f"mean_{name}" for name in other_outputs(analysis.rows.columns)])
    return list(summary["measure"][means & ~summary["value"].between(0, 1)][:1]) == [measure]


def _target_sets(view: View) -> list[dict[str, Any]]:
    """Targets that are points of a curve are drawn apart from those that are names."""
    targets = view.table["target"].drop_duplicates() if "target" in view.scenarios else []
    points = [target for target in targets if text.is_number(text.label(target))]
    names = [target for target in targets if not text.is_number(text.label(target))]
    return [{"target": names}, {"target": points}] if names and len(points) >= 3 else [{}]


def _is_curve(view: View, sweep: str) -> bool:
    """Whether most cells have the parameter, and no panel would hold a single value of it."""
    panels = distinct(view.table, [name for name in view.scenarios if name != sweep])[0]
    return view.table[sweep].notna().mean() > 0.5 and view.table[sweep].groupby(panels).nunique().min() > 1


def _overview(plots: Plots, view: View, sweep: str | None) -> tuple[str, Callable[..., DrawnAxes]] | None:
    def count(columns: list[str]) -> int:
        return len(distinct(view.table, [name for name in columns if name != sweep])[1])

    lines, panels = count(view.variants), count(view.scenarios)
    is_curve = sweep is not None and _is_curve(view, sweep)
    if (
        is_curve
        and lines <= 2 * len(COLORS)
        and (panels <= _MOST_PANELS or sweep in (*view.variants, "target"))
    ):
        return f"against {text.label(sweep)}. {_BANDS}", partial(plots.measure, x=sweep)
    sweep = None
    lines, panels = count(view.variants), count(view.scenarios)
    if (panels <= _MOST_PANELS and lines <= 40) or (lines == 1 and panels <= 40):
        return f"in each cell. {_BANDS}", plots.lollipop
    if lines <= len(COLORS) and len(view.scenarios) > 1 and panels <= 2000:
        return f"along all scenarios. {_BANDS}", plots.nested_loop
    return ("in each cell.", plots.heatmap) if lines * panels <= 1_000_000 else None
