"""One object for everything that can be said about a set of replications."""

from __future__ import annotations

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from mcstudy.analysis import comparisons, text
from mcstudy.analysis.catalogue import Measures, OneMeasure
from mcstudy.analysis.description import Description
from mcstudy.analysis.frames import FrameRows, as_rows
from mcstudy.analysis.pairs import Reference
from mcstudy.analysis.summaries import summarize
from mcstudy.analysis.tables import format_table
from mcstudy.rows import Rows

if TYPE_CHECKING:
    from mcstudy.analysis.plots import Plots

_PREVIEW_ROWS = 40


class Analysis:
    """Summaries, tables, comparisons, plots and the report of `data`.

    `layout` describes a DataFrame, as in `FrameRows`: `Analysis(frame, estimate="b", truth=0.5, by=["n"])`.
    """

    def __init__(
        self, data: Rows | pd.DataFrame, description: Description | None = None, **layout: Any
    ) -> None:
        self.rows = as_rows(data, **layout)
        self._description = description
        self._default_summaries: dict[float, pd.DataFrame] = {}

    @property
    def description(self) -> Description:
        if self._description is None:
            messages = self.rows.messages() if isinstance(self.rows, FrameRows) else []
            self._description = Description(messages=messages)
        return self._description

    def summary(self, level: float = 0.95, measures: Measures = None, **options: Any) -> pd.DataFrame:
        """As `summarize`."""
        if measures is not None or options:
            return summarize(self.rows, level, measures, **options)
        if level not in self._default_summaries:
            self._default_summaries[level] = summarize(self.rows, level)
        return self._default_summaries[level].copy()

    def table(
        self,
        format: str = "terminal",
        measures: Measures = None,
        max_rows: int | None = None,
        level: float = 0.95,
        **options: Any,
    ) -> str:
        """The summary through `format_table`."""
        summary = self.summary(level, measures, **options)
        return format_table(summary, format, None if measures is None else "all", max_rows)

    def compare(
        self, measures: Measures = "mse", reference: Reference = None, **options: Any
    ) -> pd.DataFrame:
        """As `compare`."""
        return comparisons.compare(self.rows, measures, reference, **options)

    def best(
        self, measure: OneMeasure = "mse", goal: str | float | None = None, **options: Any
    ) -> pd.DataFrame:
        """As `best`."""
        return comparisons.best(self.rows, measure, goal, **options)

    @property
    def plot(self) -> Plots:
        """The plots, as in `results.plot.measure("coverage")`."""
        from mcstudy.analysis.plots import Plots

        return Plots(self)

    def report(self, path: str | Path, level: float = 0.95) -> Path:
        """Write one self-contained HTML file."""
        from mcstudy.analysis.reporting.page import write_report

        return write_report(self, Path(path), level)

    def __repr__(self) -> str:
        return f"{text.label(self.description.name)}\n\n{self.table(max_rows=_PREVIEW_ROWS)}"

    def _repr_html_(self) -> str:
        name = html.escape(text.label(self.description.name))
        table = self.table("html", max_rows=_PREVIEW_ROWS)
        return f'<div class="tex2jax_ignore mathjax_ignore"><strong>{name}</strong>\n{table}</div>'
