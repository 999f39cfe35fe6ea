"""Colours, labels, scales and legends that all plots share."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, ScalarFormatter
from numpy.typing import ArrayLike

from mcstudy.analysis import text

# Okabe and Ito's palette without its yellow, then three of Paul Tol's. Markers differ too, for print.
COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#000000", "#882255", "#999933", "#332288"),
)
BLUE, VERMILION, GREEN = COLORS[:3]
GREY = "#666666"
MARKERS = "os^Dv<PX>*h"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 1}
MOST_LEGEND_ENTRIES = 30
_LONGEST_LABEL = 90


def literal(label: str, width: int = _LONGEST_LABEL) -> str:
    """Text that matplotlib shows as it is, wrapped at `width`."""
    longest = max(_LONGEST_LABEL, 3 * width)
    label = label if len(label) <= longest else f"{label[: longest // 2]}…{label[1 - longest // 2 :]}"
    lines = textwrap.wrap(label, width)
    if mpl.rcParams["text.usetex"]:
        return "\n".join(map(text.latex, lines))
    return "\n".join(lines).replace("$", r"\$" if mpl.rcParams["text.parse_math"] else "$")


def series_style(index: int, count: int) -> dict[str, Any]:
    color = COLORS[index] if count <= len(COLORS) else mpl.colormaps["viridis"](0.9 * index / (count - 1))
    return {"color": color, "marker": MARKERS[index % len(MARKERS)], "markersize": 4}


def band_style(look: dict[str, Any], count: int) -> dict[str, Any]:
    """Fainter as there are more, so that overlapping bands do not bury the lines."""
    return {"color": look["color"], "alpha": min(0.2, 0.7 / count), "linewidth": 0}


def tidy_axes(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    if isinstance(ax.xaxis.get_major_formatter(), ScalarFormatter):
        ax.ticklabel_format(axis="x", scilimits=(-3, 6))  # long tick labels collide in small panels
    ax.grid(color="#ececec", linewidth=0.6)
    ax.set_axisbelow(True)


def scale_to(axis: Axis, values: ArrayLike, set_scale: Any, ratio: float = 30) -> None:
    """Use a log scale for positive values that span more than `ratio`."""
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    if len(values) and values.min() > 0 and values.max() > ratio * values.min():
        set_scale("log")
        few_decades = values.max() < 300 * values.min()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,), numticks=9))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())


def category_ticks(axis: Axis, names: Sequence[str], most: int, slant: bool = False) -> None:
    step = -(-len(names) // most)
    shown = [literal(name, 45) for name in names[::step]]
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(range(0, len(names), step), shown, **(slanted if slant else {}))


def add_legend(axes: Sequence[Axes], entries: Mapping[str, Artist], own_figure: bool) -> None:
    """Below our own figure; inside the first panel of the user's."""
    shown = list(entries.items())[:: -(-len(entries) // MOST_LEGEND_ENTRIES)]
    # matplotlib hides a label that starts with an underscore.
    names = [literal(name, 45) if name[:1] != "_" else " " + literal(name, 45) for name, _ in shown]
    handles = [handle for _, handle in shown]
    if not own_figure:
        axes[0].legend(handles, names, fontsize="small", frameon=False)
        return
    figure: Any = axes[0].figure
    entry_inches = 0.65 + 0.07 * max(len(line) for name in names for line in name.split("\n"))
    rows = -(-len(names) // max(int(figure.get_figwidth() / entry_inches), 1))
    figure.set_figheight(figure.get_figheight() + 0.2 * rows)
    columns = -(-len(names) // rows)
    figure.legend(handles, names, loc="outside lower center", ncols=columns, fontsize="small", frameon=False)
