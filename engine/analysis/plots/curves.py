"""Measures as lines: against a parameter, split into bias and variance, or along all scenarios."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mcstudy.analysis import text, wording
from mcstudy.analysis.catalogue import OneMeasure
from mcstudy.analysis.linearized import Floats
from mcstudy.analysis.plots import style
from mcstudy.analysis.plots.canvas import (
    Canvas,
    Columns,
    DrawnAxes,
    GivenAxes,
    View,
    Where,
    distinct,
    numbers,
)
from mcstudy.analysis.plots.style import COLORS, GREY, GUIDE, literal, series_style

_MOST_MARKERS = 25
_MOST_LINES = 200


class _Abscissa:
    """A parameter as positions along x. A cell that lacks the parameter is at NaN."""

    def __init__(self, view: View, name: str | None) -> None:
        name = name or view.longest_sweep() or next(iter(view.varying), "method")
        (self.name,) = view.checked(name)
        column, self.categories = view.table[name], []
        positions = numbers(column)
        if positions is None:
            codes, values = pd.factorize(column, use_na_sentinel=False)
            positions, self.categories = codes.astype(float), text.labels(pd.Series(values))
        self.positions: Floats = positions

    def label(self, ax: Axes) -> None:
        if self.categories:
            style.category_ticks(ax.xaxis, self.categories, 12, slant=len("".join(self.categories)) > 24)
            ax.set_xlim(-0.5, len(self.categories) - 0.5)
            return
        values = np.unique(self.positions[np.isfinite(self.positions)])
        if len(values) > 2 and np.diff(values)[-1] > 3 * np.diff(values)[0]:
            style.scale_to(ax.xaxis, values, ax.set_xscale, ratio=8)
        if len(values) <= 4:
            ax.set_xticks(values, text.labels(pd.Series(values)))

    def draw(
        self, ax: Axes, x: Floats, y: Floats, margin: Floats, look: dict[str, Any], index: int, count: int
    ) -> Artist:
        if self.categories:
            dodge = 0.7 * ((index + 0.5) / count - 0.5)
            ax.vlines(x + dodge, y - margin, y + margin, color=look["color"], linewidth=1.2)
            return ax.plot(x + dodge, y, look["marker"], color=look["color"], markersize=4)[0]
        band = style.band_style(look, count)
        for level, error in zip(y[np.isnan(x)], margin[np.isnan(x)], strict=True):
            line = ax.axhline(level, color=look["color"], linewidth=1.3, linestyle="-.")
            if np.isfinite(error):
                ax.axhspan(level - error, level + error, **band)
        order = np.argsort(x)[: np.isfinite(x).sum()]
        if not len(order):
            return line
        x, y, margin = x[order], y[order], margin[order]
        if len(x) == 1:
            ax.vlines(x, y - margin, y + margin, color=look["color"], linewidth=1.2)
        ax.fill_between(x, y - margin, y + margin, **band)
        every = 1 if len(x) <= _MOST_MARKERS else len(x) // 8
        return ax.plot(x, y, linewidth=1.3, markevery=every, **look)[0]


def _legend_and_facets(view: View, x: str, color: Columns) -> tuple[list[str], list[str]]:
    """Methods and variants are coloured while ten colours suffice; a lone line shares its panel."""
    rest = [name for name in view.varying if name != x]

    def count(columns: list[str]) -> int:
        return len(distinct(view.table, columns)[1])

    colored = view.checked(color)
    if color is None:
        colored = [name for name in view.variants if name != x]
        for name in reversed(colored[1:]):
            if count(colored) > len(COLORS) and view.table[name].notna().all():
                colored.remove(name)
        colored = colored or [name for name in rest if name != "target" and count([name]) <= len(COLORS)][-1:]
    if count(colored) > _MOST_LINES:
        raise ValueError(f"{count(colored):,} lines is above the limit of {_MOST_LINES}; choose with where=")
    return colored, [name for name in rest if name not in colored]


def _fit_y(ax: Axes, shown: pd.DataFrame) -> None:
    values, nominals = shown["value"].to_numpy(), shown["_nominal"].dropna().unique()
    for nominal in nominals:
        ax.axhline(nominal, **GUIDE)
    if not len(nominals) and shown["measure"].iloc[0] != "failure_rate":
        style.scale_to(ax.yaxis, values, ax.set_yscale)
        if ax.get_yscale() == "log":  # a band that nears zero would stretch the axis
            ax.set_ylim(bottom=values.min() / 1.6)


def measure(
    self: Canvas,
    measure: OneMeasure = "rmse",
    x: str | None = None,
    color: Columns = None,
    *,
    where: Where = None,
    level: float = 0.95,
    ax: GivenAxes = None,
) -> DrawnAxes:
    """A measure against the parameter `x`, a line for each value of `color`, and a panel for the rest.

    A method that lacks `x` is a horizontal line.
    """
    (view,) = self._measures([measure], level, where)
    abscissa, name = _Abscissa(view, x), view.table["measure"].iloc[0]
    colored, facets = _legend_and_facets(view, abscissa.name, color)
    codes, names = distinct(view.table, colored)
    value, margin = view.table["value"].to_numpy(), view.table["_margin"].to_numpy()
    panels, handles = self._panels(view, facets, ax), {}
    for panel, rows in panels:
        for code in np.unique(codes[rows]):
            own, look = rows[codes[rows] == code], series_style(code, len(names))
            handles[code] = abscissa.draw(
                panel, abscissa.positions[own], value[own], margin[own], look, code, len(names)
            )
        abscissa.label(panel)
        _fit_y(panel, view.table.iloc[rows])
    legend = {names[code]: handles[code] for code in sorted(handles)}
    return panels.finish(text.label(abscissa.name), wording.title(name), legend)


def decomposition(
    self: Canvas, x: str | None = None, *, where: Where = None, ax: GivenAxes = None
) -> DrawnAxes:
    """Bias², variance and MSE against the parameter `x`, with the lowest MSE ringed."""
    views = self._measures(["bias", "variance", "mse"], 0.95, where)
    x = _Abscissa(views[0], x).name
    if (has_x := views[0].table[x].notna()).any():
        views = [replace(view, table=view.table[has_x]) for view in views]
    (bias, bias_margin), variance, mse = (view.table[["value", "_margin"]].to_numpy().T for view in views)
    parts = {
        "Bias²": (bias**2, 2 * np.abs(bias) * bias_margin, series_style(1, 3) | {"linestyle": "--"}),
        "Variance": (*variance, series_style(0, 3) | {"linestyle": ":"}),
        "MSE": (*mse, series_style(2, 3) | {"color": "black", "linestyle": "-"}),
    }
    abscissa, legend = _Abscissa(views[0], x), {}
    panels = self._panels(views[0], [name for name in views[0].varying if name != abscissa.name], ax)
    for panel, rows in panels:
        at = abscissa.positions[rows]
        for i, (name, (value, margin, look)) in enumerate(parts.items()):
            legend[name] = abscissa.draw(panel, at, value[rows], margin[rows], look, i, len(parts))
        abscissa.label(panel)
        lowest = mse[0][rows].argmin()
        ring = at[lowest] + 0.7 / 3 * bool(abscissa.categories), mse[0][rows][lowest]
        (legend["Lowest MSE"],) = panel.plot(*ring, "o", markersize=11, fillstyle="none", color=style.GREEN)
        style.scale_to(panel.yaxis, mse[0][rows], panel.set_yscale, ratio=12)
        panel.set_ylim(bottom=ring[1] / 30 if panel.get_yscale() == "log" else 0)
        if panel.get_yscale() == "log":
            panel.set_ylim(top=mse[0][rows].max() * 1.6)
    return panels.finish(text.label(abscissa.name), "Squared error", legend)


def nested_loop(
    self: Canvas,
    measure: OneMeasure = "rmse",
    loops: Columns = None,
    *,
    where: Where = None,
    level: float = 0.95,
    ax: GivenAxes = None,
) -> DrawnAxes:
    """All scenarios along one axis, ordered as nested loops, outermost first (Rücker & Schwarzer 2014)."""
    (view,) = self._measures([measure], level, where)
    loops, name = view.checked(loops) or view.scenarios or view.variants[1:], view.table["measure"].iloc[0]
    if not loops:
        raise ValueError("a nested-loop plot needs a parameter that varies")
    levels = [pd.factorize(view.table[n], numbers(view.table[n]) is not None, False) for n in loops]
    steps, place = np.unique(np.column_stack([codes for codes, _ in levels]), axis=0, return_inverse=True)
    codes, names = distinct(view.table, [n for n in view.varying if n not in loops])
    if len(names) > _MOST_LINES:
        raise ValueError(f"{len(names):,} lines is above the limit of {_MOST_LINES}; name more loops")
    value, margin = np.full((2, len(names), len(steps)), np.nan)
    value[codes, place], margin[codes, place] = view.table["value"], view.table["_margin"]
    panels = self._panels(view, [], ax, size=(9.5, 3.6 + 0.42 * len(loops)))
    panel, edges, legend = panels.axes[0], np.arange(len(steps) + 1), {}
    for code, series in enumerate(names):
        look = series_style(code, len(names))
        y, band = value[code].repeat(2), margin[code].repeat(2)
        x = edges.repeat(2)[1:-1]
        panel.fill_between(x, y - band, y + band, **style.band_style(look, len(names)))
        every = (2 * (code % max(len(steps) // 12, 1)), 2 * max(len(steps) // 12, 1))
        (legend[series],) = panel.plot(x, y, linewidth=1.1, markevery=every, **look)
    _fit_y(panel, view.table)
    _draw_loops(panel, loops, [values for _, values in levels], steps)
    return panels.finish(f"{len(steps):,} scenarios", wording.title(name), legend)


def _draw_loops(ax: Axes, loops: list[str], values: list[pd.Index], steps: np.ndarray) -> None:
    """A staircase for each loop, in a strip below the data."""
    height = min(0.1, 0.5 / len(loops))
    scale, limits = ax.yaxis.get_transform(), ax.get_ylim()
    low, high = scale.transform(limits)
    ticks = [tick for tick in ax.get_yticks() if limits[0] <= tick <= limits[1]]
    bottom = high - (high - low) / (1 - height * len(loops))
    ax.set(xlim=(0, len(steps)), xticks=[], yticks=ticks, ylim=scale.inverted().transform([bottom, high]))
    for i, (name, own) in enumerate(zip(loops, values, strict=True)):
        base = height * (len(loops) - 1 - i) + 0.01
        y = base + 0.4 * height * steps[:, i] / max(len(own) - 1, 1)
        x = np.arange(len(steps) + 1).repeat(2)[1:-1]
        ax.plot(x, y.repeat(2), color=GREY, linewidth=0.8, transform=ax.get_xaxis_transform())
        caption = literal(f"{text.label(name)}: {text.listing(text.labels(pd.Series(own)), 12)}", 140)
        ax.text(0.005, base + 0.47 * height, caption, transform=ax.transAxes, fontsize="small", color=GREY)
