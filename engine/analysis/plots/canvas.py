"""From a summary to panels: which columns go on the axis, in the legend and in the facets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcstudy.analysis import text
from mcstudy.analysis.catalogue import OneMeasure
from mcstudy.analysis.grouping import distinct_rows, label_codes
from mcstudy.analysis.judging import judged
from mcstudy.analysis.linearized import Floats, Integers
from mcstudy.analysis.measures import SMOOTH_MEASURES
from mcstudy.analysis.pairs import contest_columns
from mcstudy.analysis.plots.style import add_legend, literal, tidy_axes
from mcstudy.analysis.selection import checked_columns, matching
from mcstudy.analysis.tables import cell_columns, split_constants

if TYPE_CHECKING:
    from mcstudy.analysis.overview import Analysis

Where = Mapping[str, Any] | None
Columns = str | Sequence[str] | None
GivenAxes = Axes | Sequence[Axes] | np.ndarray | None
DrawnAxes = Axes | np.ndarray

MOST_PANELS = 100


def pyplot_figure(**options: Any) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(**options)


def distinct(table: pd.DataFrame, columns: Sequence[str]) -> tuple[Integers, list[str]]:
    """Each row's combination of `columns`, and the combinations' names."""
    codes, rows = distinct_rows(table, columns)
    return codes, text.settings(rows)


def numbers(column: pd.Series) -> Floats | None:
    """The column as floats, or None if it holds anything else. Targets may be numbers stored as text."""
    if column.name == "method" or pd.api.types.infer_dtype(column) == "boolean":
        return None
    codes, values = pd.factorize(column, use_na_sentinel=False)
    converted = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(
        float, na_value=np.nan
    )
    return converted[codes] if (np.isfinite(converted) | pd.isna(values)).all() else None


@dataclass(frozen=True)
class View:
    """The rows to draw, as `judged` gives them, and the columns that tell them apart."""

    table: pd.DataFrame
    fixed: str
    scenarios: list[str]  # scenario parameters and the target
    variants: list[str]  # the method and its parameters

    @property
    def varying(self) -> list[str]:
        return self.scenarios + self.variants

    def checked(self, names: Columns) -> list[str]:
        return checked_columns(names, cell_columns(self.table))

    def longest_sweep(self) -> str | None:
        """The numeric column that most cells have the most values of."""
        swept = [name for name in self.varying if numbers(self.table[name]) is not None]
        sizes = {name: self.table[name].nunique() * self.table[name].notna().mean() for name in swept}
        return max(reversed(swept), key=sizes.__getitem__, default=None)


@dataclass(frozen=True)
class Panels:
    axes: list[Axes]
    rows: list[Integers]  # of the view's table
    columns: int
    own_figure: bool

    def __iter__(self) -> Iterator[tuple[Axes, Integers]]:
        return zip(self.axes, self.rows, strict=True)

    def finish(self, x: str, y: str, legend: Mapping[str, Artist] | None = None) -> DrawnAxes:
        for i, ax in enumerate(self.axes):
            if i >= len(self.axes) - self.columns or not self.own_figure:
                ax.set_xlabel(literal(x, 40))
            if i % self.columns == 0 or not self.own_figure:
                ax.set_ylabel(literal(y, 30))
        if legend and any(legend):
            add_legend(self.axes, legend, self.own_figure)
        return self.axes[0] if len(self.axes) == 1 else np.array(self.axes, dtype=object)


@dataclass(frozen=True)
class Canvas:
    """With `sampled_panels`, a plot that needs more than that many shows an even spread of them."""

    analysis: Analysis
    new_figure: Callable[..., Figure] = pyplot_figure
    sampled_panels: int | None = None

    def _view_of(self, table: pd.DataFrame, columns: list[str], where: Where) -> View:
        table = table[matching(table[columns], where or {})].reset_index(drop=True)
        constants, varying = split_constants(table[columns])
        contest = contest_columns(self.analysis.rows)
        variants = sorted((name for name in varying if name not in contest), key=lambda n: n != "method")
        fixed = ", ".join(f"{name}={value}" for name, value in constants.items())
        return View(table, fixed, [name for name in varying if name in contest], variants)

    def _measures(self, measures: Sequence[OneMeasure], level: float, where: Where) -> list[View]:
        """A view for each measure, of the cells that have them all."""
        found = []
        for measure in measures:
            in_default = isinstance(measure, str) and measure in SMOOTH_MEASURES
            summary = self.analysis.summary(level, None if in_default else measure)
            found.append(summary[summary["measure"] == measure] if in_default else summary)
            if found[-1]["measure"].nunique() != 1:
                raise ValueError(f"a plot needs one measure that some rows give; got {measure!r}")
        columns = cell_columns(found[0])
        codes = label_codes(pd.concat(found), columns)
        complete = np.split(np.bincount(codes)[codes] == len(found), np.cumsum([len(t) for t in found[:-1]]))
        if not complete[0].any():
            raise ValueError(f"no cell has all of {', '.join(map(str, measures))}")
        tables = [
            judged(self.analysis.rows, t[kept], level) for t, kept in zip(found, complete, strict=False)
        ]
        return [self._view_of(table, columns, where) for table in tables]

    def _panels(
        self,
        view: View,
        facets: Sequence[str],
        ax: GivenAxes,
        size: tuple[float, float] = (3.2, 2.5),
        margins: tuple[float, float] = (0.4, 0.4),
    ) -> Panels:
        """A panel for each combination of `facets`. `size` is that of one, in inches."""
        codes, names = distinct(view.table, facets)
        chosen, heading = np.arange(len(names)), view.fixed
        if self.sampled_panels and len(names) > self.sampled_panels:
            chosen = np.linspace(0, len(names) - 1, self.sampled_panels).round().astype(int)
            heading = f"{len(chosen)} of {len(names):,} panels. {heading}"
        if len(chosen) > MOST_PANELS:
            raise ValueError(
                f"this plot needs {len(chosen):,} panels (by {', '.join(facets)}), above the limit of "
                f"{MOST_PANELS}; choose cells with where={{...}}, or use nested_loop or heatmap"
            )
        innermost = view.table[facets[-1]].nunique() if facets and len(chosen) == len(names) else 1
        columns = _grid_columns(len(chosen), innermost, size[0])
        if ax is None:
            axes = self._new_axes(len(chosen), columns, size, margins, heading)
        else:
            axes = list(np.ravel(np.array(ax, dtype=object)))[: len(chosen)]
            if len(axes) < len(chosen):
                raise ValueError(
                    f"this plot needs {len(chosen)} panels (by {', '.join(facets)}) but ax has {len(axes)}; "
                    "pass more axes, or choose cells with where={...}"
                )
        for each, code in zip(axes, chosen, strict=True):
            tidy_axes(each)
            if names[code]:
                each.set_title(literal(names[code], int(11 * size[0])), fontsize="small")
        return Panels(axes, [np.flatnonzero(codes == code) for code in chosen], columns, ax is None)

    def _new_axes(
        self, count: int, columns: int, size: tuple[float, float], margins: tuple[float, float], heading: str
    ) -> list[Axes]:
        rows = -(-count // columns)
        width = max(columns * size[0] + margins[0], 6.4)
        height = max(rows * size[1] + margins[1], min(1.6 * size[1], 4.2))
        figure = self.new_figure(figsize=(width, height), layout="constrained")
        if heading:
            figure.suptitle(literal(heading, int(12 * width)), fontsize="small", color="#555555")
        grid = figure.add_gridspec(rows, columns)
        return [figure.add_subplot(grid[divmod(i, columns)]) for i in range(count)]


def _grid_columns(count: int, innermost: int, inches: float) -> int:
    """Line the panels up by the innermost facet, where that fits."""
    most = max(int(13 / inches), 1) if count <= 24 else int(np.ceil(np.sqrt(count * 3 / inches)))
    if 2 <= innermost <= most + 1 and count % innermost == 0 and count <= 4 * innermost:
        return innermost
    return -(-count // -(-count // most))
