"""A summary as a wide table of "value (MCSE)"."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mcstudy.analysis import text
from mcstudy.analysis.formats import WRITERS, Table
from mcstudy.analysis.grouping import distinct_rows, label_codes
from mcstudy.analysis.measures import SMOOTH_MEASURES
from mcstudy.errors import unknown
from mcstudy.rows import SUMMARY_COLUMNS

_LEGEND = "Monte Carlo standard errors in parentheses"
_NO_MCSE = " n/a: one replication or group of them, or infinite values."


def format_estimate(value: float, mcse: float) -> str:
    """`value (MCSE)`: the MCSE to two significant digits, and the value to the same decimal place."""
    if not (math.isfinite(value) and math.isfinite(mcse)):
        return f"{value:.4g} (n/a)"
    if mcse <= 1e-14 * abs(value):  # nothing but rounding error
        return f"{value:z.{6 if abs(value) < 1e5 else 14}g} (0)"
    places = 1 - int(f"{mcse:.1e}".partition("e")[2])
    size = int(f"{max(abs(value), mcse):e}".partition("e")[2])
    if (places > 7 and size < -3) or places < -4:
        digits = max(size + places, 0)
        return f"{value / 10.0**size:z.{digits}f}e{size} ({mcse / 10.0 ** (1 - places):.1f}e{1 - places})"
    return f"{round(value, places):z.{max(places, 0)}f} ({round(mcse, places):.{max(places, 0)}f})"


def format_table(
    summary: pd.DataFrame,
    format: str = "terminal",
    measures: str | Sequence[str] | None = None,
    max_rows: int | None = None,
) -> str:
    """A row for each cell and a column for each measure, as terminal, markdown, latex, csv or html text.

    `measures=None` chooses a few that suit the study, and `"all"` shows all that `summary` holds.
    """
    if format not in WRITERS:
        raise unknown("format", format, WRITERS)
    return WRITERS[format](wide_table(summary, measures, max_rows))


def cell_columns(summary: pd.DataFrame) -> list[str]:
    if missing := [name for name in SUMMARY_COLUMNS if name not in summary]:
        raise ValueError(f"expected what summarize() returns, but there is no column {missing[0]!r}")
    return list(summary.columns[: summary.columns.get_loc("measure")])


def split_constants(cells: pd.DataFrame) -> tuple[dict[str, str], list[str]]:
    """The columns that have one value, nulls aside, with that value; and the columns that tell rows apart."""
    counts = cells.nunique()
    varying = [name for name in cells if counts[name] > 1]
    single = [name for name in cells if counts[name] == 1]
    if partial := [name for name in single if cells[name].hasnans]:
        needed = label_codes(cells, varying).max() < label_codes(cells, varying + partial).max()
        varying = [
            name for name in cells if name in varying or (name in partial and (needed or name == "target"))
        ]
    constants = {text.label(n): text.label(cells[n].dropna().iloc[0]) for n in single if n not in varying}
    return constants, _method_before_its_settings(cells, varying)


def _method_before_its_settings(cells: pd.DataFrame, columns: list[str]) -> list[str]:
    """Its settings are the columns that some methods lack, or that change more often down the table."""
    if "method" not in columns:
        return columns
    changes = {name: np.count_nonzero(np.diff(label_codes(cells, [name]))) for name in columns}
    sides = {
        name: 1 if cells[name].hasnans else np.sign(changes[name] - changes["method"]) for name in columns
    }
    return sorted(columns, key=sides.__getitem__)


def main_measures(summary: pd.DataFrame) -> list[str]:
    """What a first look at this study needs."""
    present = list(summary["measure"].unique())

    def highest(measure: str, sign: int = 1) -> float:
        return (sign * summary["value"][summary["measure"] == measure]).max()

    chosen = [name for name in ("bias", "empirical_se", "model_se", "rmse", "coverage") if name in present]
    if "mean_estimate" in present and "bias" not in present:
        chosen.insert(0, "mean_estimate")
    if "coverage" in present and "model_se" not in present and "width" in present:
        chosen.append("width")
    if "rejection" in present and not ("coverage" in present and highest("rejection", -1) < -0.999):
        chosen.append("rejection")
    outputs = [
        name[5:] for name in present if name.startswith("mean_") and name[5:] not in ("estimate", "se")
    ]
    kinds = ("mean", "sd") if not chosen and len(outputs) <= 2 else ("mean",)
    chosen += [name for output in outputs for kind in kinds if (name := f"{kind}_{output}") in present]
    chosen += [
        name for name in present if name not in SMOOTH_MEASURES and not name.startswith(("mean_", "sd_"))
    ]
    if highest("failure_rate") > 0:
        chosen.append("failure_rate")
    return chosen or present


def wide_table(summary: pd.DataFrame, measures: str | Sequence[str] | None, max_rows: int | None) -> Table:
    columns = cell_columns(summary)
    if max_rows is not None and max_rows < 1:
        raise ValueError(f"max_rows must be at least 1; got {max_rows!r}")
    present = list(summary["measure"].unique())
    if measures is None or (isinstance(measures, str) and measures == "all"):
        measures = main_measures(summary) if measures is None else present
    measures = [measures] if isinstance(measures, str) else list(dict.fromkeys(measures))
    for name in measures:
        if name not in present:
            raise unknown("measure", name, present)
    summary = summary[summary["measure"].isin(measures)]
    codes, cells = distinct_rows(summary, columns)
    constants, varying = split_constants(cells)
    shown = min(len(cells), max_rows or len(cells))
    estimates = {name: [""] * shown for name in measures}
    visible = summary[codes < shown]
    entries = zip(
        *(visible[name].tolist() for name in SUMMARY_COLUMNS[:3]), codes[codes < shown], strict=True
    )
    for name, value, mcse, row in entries:
        estimates[name][row] = format_estimate(value, mcse)
    return Table(
        constants,
        {text.label(name): text.labels(cells[name].iloc[:shown]) for name in varying},
        {text.label(name): column for name, column in estimates.items()},
        _note(summary["count"].to_numpy(), len(cells), shown) + _NO_MCSE * bool(visible["mcse"].isna().any()),
    )


def _note(counts: np.ndarray, cells: int, shown: int) -> str:
    if not cells:
        return "No results."
    low, high = counts.min(), counts.max()
    replications = f"{low:,}" if low == high else f"{low:,} to {high:,}"
    omitted = f" First {shown:,} of {cells:,} rows." if shown < cells else ""
    return f"{_LEGEND}; {replications} replication{'s' * int(high > 1)}.{omitted}"
