"""One mark for each cell: lollipops, heat maps, and model SE against empirical SE."""

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mcstudy.analysis import wording
from mcstudy.analysis.catalogue import OneMeasure
from mcstudy.analysis.linearized import Floats
from mcstudy.analysis.plots import style
from mcstudy.analysis.plots.canvas import Canvas, Columns, DrawnAxes, GivenAxes, View, Where, distinct
from mcstudy.analysis.plots.style import BLUE, GUIDE, literal, series_style
from mcstudy.analysis.tables import format_estimate

_MOST_NAMED_ROWS = 120
_MOST_WRITTEN_VALUES = 160
_MOST_TILES = 10_000_000


def _inches(names: list[str]) -> float:
    return 0.07 * min(max(map(len, names)), 45)


def lollipop(
    self: Canvas,
    measure: OneMeasure = "bias",
    y: Columns = None,
    *,
    where: Where = None,
    level: float = 0.95,
    ax: GivenAxes = None,
) -> DrawnAxes:
    """Each method (or value of `y`) as a stick from the measure's nominal value, a panel a scenario."""
    (view,) = self._measures([measure], level, where)
    listed, name = view.checked(y) or view.variants or view.scenarios, view.table["measure"].iloc[0]
    codes, names = distinct(view.table, listed or ["method"])
    value, margin, nominal = view.table[["value", "_margin", "_nominal"]].to_numpy().T
    size = (2.7, 0.85 + 0.19 * min(len(names), _MOST_NAMED_ROWS))
    panels = self._panels(view, [n for n in view.varying if n not in listed], ax, size, (_inches(names), 0.5))
    has_nominal, start = not np.isnan(nominal).all(), np.nan_to_num(nominal)
    for i, (panel, rows) in enumerate(panels):
        at, x = codes[rows], value[rows]
        if not has_nominal:
            style.scale_to(panel.xaxis, x, panel.set_xscale, ratio=100)
        if panel.get_xscale() != "log":
            panel.xaxis.set_major_locator(MaxNLocator(4 if len(panels.axes) > 1 else 7, steps=[1, 2, 5, 10]))
        # Sticks from zero would hide small differences between large values.
        if has_nominal or (panel.get_xscale() != "log" and np.abs(x).min() < 0.7 * np.abs(x).max()):
            for each in np.unique(start[rows]):
                panel.axvline(each, **GUIDE)
            panel.hlines(at, start[rows], x, color="#999999", linewidth=0.9)
        panel.hlines(at, x - margin[rows], x + margin[rows], color=BLUE, linewidth=5, alpha=0.35)
        panel.plot(x, at, "o", color=BLUE, markersize=4)
        if i % panels.columns == 0 or not panels.own_figure:
            style.category_ticks(panel.yaxis, names, _MOST_NAMED_ROWS)
        else:
            panel.set_yticks([])
        panel.set_ylim(len(names) - 0.5, -0.5)
        panel.grid(visible=False, axis="y")
    return panels.finish(wording.title(name), "")


def _heat_axes(view: View, x: Columns, y: Columns) -> tuple[list[str], list[str]]:
    across, down = view.checked(x), view.checked(y)
    if not across:
        across = [n for n in view.variants if n not in down] or [n for n in view.varying if n not in down][
            -1:
        ]
        if not down and across == view.varying:
            across = across[-1:]
    return across, down or [name for name in view.varying if name not in across]


def _color_scale(name: str, values: Floats, nominals: Floats) -> tuple[Normalize, str]:
    values, nominal = values[np.isfinite(values)], nominals[0]
    if (nominals == nominal).all() and name != "rejection":
        return CenteredNorm(nominal, np.abs(values - nominal).max(initial=0) or 1), "RdBu_r"
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    is_share = name in ("rejection", "failure_rate")
    return (LogNorm if 0 < 30 * low < high and not is_share else Normalize)(low, high), "viridis"


def heatmap(
    self: Canvas,
    measure: OneMeasure = "rmse",
    x: Columns = None,
    y: Columns = None,
    *,
    where: Where = None,
    level: float = 0.95,
    ax: GivenAxes = None,
) -> DrawnAxes:
    """A measure as colour: methods across and scenarios down, unless `x` and `y` say otherwise."""
    (view,) = self._measures([measure], level, where)
    (across, down), name = _heat_axes(view, x, y), view.table["measure"].iloc[0]
    (column, column_names), (row, row_names) = (distinct(view.table, names) for names in (across, down))
    shape = len(row_names), len(column_names)
    if shape[0] * shape[1] > _MOST_TILES:
        raise ValueError(f"a heat map of {shape[0]:,} by {shape[1]:,} is too large; choose cells with where=")
    written = len(view.table) <= _MOST_WRITTEN_VALUES and shape[1] <= 12
    tile = (0.75, 0.36) if written else (0.3, 0.15)
    width = min(tile[0] * shape[1], 9) + _inches(row_names) + 0.6
    size = width, tile[1] * min(shape[0], _MOST_NAMED_ROWS) + 0.7 * _inches(column_names) + 0.8
    panels = self._panels(view, [n for n in view.varying if n not in across + down], ax, size, (1.2, 0.3))
    value, mcse = view.table["value"].to_numpy(), view.table["mcse"].to_numpy()
    norm, colors = _color_scale(name, value, view.table["_nominal"].to_numpy())
    for panel, rows in panels:
        grid = np.full(shape, np.nan)
        grid[row[rows], column[rows]] = value[rows]
        palette = mpl.colormaps[colors].with_extremes(bad="#cccccc")
        image = panel.imshow(grid, palette, norm, aspect="auto", interpolation="nearest")
        style.category_ticks(panel.xaxis, column_names, 40, slant=_inches(column_names) > tile[0])
        style.category_ticks(panel.yaxis, row_names, _MOST_NAMED_ROWS)
        panel.grid(visible=False)
        for i in rows if written else ():
            _write_value(panel, image, column[i], row[i], value[i], mcse[i])
    bar = panels.axes[0].figure.colorbar(image, ax=panels.axes, shrink=min(1, 4 / size[1]), aspect=25)
    if isinstance(norm, LogNorm):
        bar.ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        bar.ax.yaxis.set_major_formatter(FuncFormatter(lambda tick, _: f"{tick:g}"))
        bar.ax.yaxis.set_minor_locator(NullLocator())
    if isinstance(norm, CenteredNorm) and name.endswith("coverage"):
        bar.ax.set_ylim(max(bar.ax.get_ylim()[0], 0), min(bar.ax.get_ylim()[1], 1))
    bar.set_label(literal(wording.title(name)))
    return panels.finish("", "")


def _write_value(ax: Axes, image: AxesImage, column: int, row: int, value: float, mcse: float) -> None:
    red, green, blue, _ = image.to_rgba(np.array([value]))[0]
    ink = "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"
    entry = format_estimate(value, mcse).replace(" ", "\n")
    ax.text(column, row, entry, ha="center", va="center", color=ink, fontsize="x-small")


def model_se(self: Canvas, color: Columns = None, *, where: Where = None, ax: GivenAxes = None) -> DrawnAxes:
    """Model SE against empirical SE, a point for each cell. Below the line, a method is overconfident."""
    views = self._measures(["empirical_se", "model_se"], 0.95, where)
    (x, x_margin), (y, y_margin) = (view.table[["value", "_margin"]].to_numpy().T for view in views)
    colored = views[0].checked(color) or views[0].variants
    if color is None and len(distinct(views[0].table, colored)[1]) > len(style.COLORS):
        colored = [name for name in colored if name == "method"]
    codes, names = distinct(views[0].table, colored)
    panels = self._panels(views[0], [], ax, size=(4.6, 4.4))
    panel, legend = panels.axes[0], {}
    for code, name in enumerate(names):
        own, look = codes == code, series_style(code, len(names))
        if len(x) <= 2000:  # beyond that, bars would hide the points
            panel.errorbar(x[own], y[own], y_margin[own], x_margin[own], "none", ecolor=look["color"], lw=0.8)
        (legend[name],) = panel.plot(x[own], y[own], linestyle="none", rasterized=len(x) > 2000, **look)
    both = np.concatenate([x, y])
    style.scale_to(panel.xaxis, both, panel.set_xscale, ratio=12)
    style.scale_to(panel.yaxis, both, panel.set_yscale, ratio=12)
    limits = np.sort([*panel.get_xlim(), *panel.get_ylim()])[[0, -1]]
    panel.plot(limits, limits, **GUIDE)
    panel.set(xlim=limits, ylim=limits)
    return panels.finish(wording.title("empirical_se"), wording.title("model_se"), legend)
