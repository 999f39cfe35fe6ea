"""Differences between cells that saw the same data, and which cells cannot be told from the best."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mcstudy.analysis import text
from mcstudy.analysis.catalogue import RELATIVE_PRECISION, Measures, OneMeasure, resolve
from mcstudy.analysis.frames import as_rows
from mcstudy.analysis.grouping import label_codes
from mcstudy.analysis.joint import evaluate
from mcstudy.analysis.judging import COVERAGES, DEVIATIONS, nominal_values
from mcstudy.analysis.linearized import Floats, Integers, Linearized
from mcstudy.analysis.measures import Estimates, Measure
from mcstudy.analysis.moments import RESOLUTION
from mcstudy.analysis.pairs import Reference, contest_columns, matched, reference_cells, variant_columns
from mcstudy.analysis.quantities import Inference, Reader
from mcstudy.analysis.selection import checked_columns
from mcstudy.analysis.summaries import estimate_all, tidy
from mcstudy.analysis.user_measures import UserMeasure
from mcstudy.rows import Rows

_SIZES = ("variance", "empirical_se", "mse", "rmse", "width", "failure_rate")


def compare(
    data: Rows | pd.DataFrame,
    measures: Measures = "mse",
    reference: Reference = None,
    *,
    level: float = 0.95,
    null: float = 0.0,
    **layout: Any,
) -> pd.DataFrame:
    """Each cell's measure minus that of the reference in its scenario, over the replications both have.

    `reference` is a method's name, or values such as `{"method": "window", "h": 5}`. The result is shaped
    like a summary, with the columns `reference`, and `lower` and `upper` for the Monte Carlo interval.
    """
    from scipy.special import stdtrit

    reader = Reader(as_rows(data, **layout), Inference(level, null))
    resolved = resolve(measures, reader.rows)
    if isinstance(measures, Sequence) and "all" in measures:
        resolved.pop(RELATIVE_PRECISION, None)
    cells, references = reference_cells(reader.rows, reference)
    if not len(cells):
        raise ValueError(
            "nothing to compare: no scenario has both the reference and another method or variant"
        )
    found = {name: _differences(reader, name, each, cells, references) for name, each in resolved.items()}
    labels = reader.rows.cells
    names = text.settings(labels[variant_columns(reader.rows)].iloc[references])
    table = tidy(_beside(labels.iloc[cells], reference=names), found)
    if table.empty:
        raise ValueError(f"no pair of cells has rows that give {', '.join(resolved)}")
    units = np.stack([np.where(each.supported, each.units, np.nan) for each in found.values()], axis=1)
    margin = stdtrit(units[~np.isnan(units)] - 1, (1 + level) / 2) * table["mcse"]
    return _beside(table, lower=table["value"] - margin, upper=table["value"] + margin)


def best(
    data: Rows | pd.DataFrame,
    measure: OneMeasure = "mse",
    goal: str | float | None = None,
    *,
    per: str | Sequence[str] = (),
    level: float = 0.95,
    null: float = 0.0,
    **layout: Any,
) -> pd.DataFrame:
    """The cells of each scenario and target, best first, with a `verdict`: best, tied or worse.

    `goal` is "min", "max" or a number to be near; most measures have a default. `gap` is how much further
    from the goal a cell is than the best, paired by replication. A cell is worse if its gap passes a
    one-sided t test with Bonferroni's correction, so the true best is kept with probability `level` or more.
    `per="method"` finds each method's best variant.
    """
    from scipy.special import stdtrit

    reader = Reader(as_rows(data, **layout), Inference(level, null))
    resolved = resolve(measure, reader.rows)
    if len(resolved) != 1:
        raise ValueError(f"best ranks by one measure; got {', '.join(resolved)}")
    ((name, chosen),) = resolved.items()
    aim, per = _aim(reader.rows, name, goal, level), checked_columns(per, reader.rows.cells)
    found = estimate_all(reader, resolved)[name]
    ranked = np.flatnonzero(found.supported)
    if not len(ranked):
        raise ValueError(f"no row gives {name}; choose another measure")
    contests = label_codes(reader.rows.cells, list(dict.fromkeys([*contest_columns(reader.rows), *per])))
    loss = _loss(Linearized(found.value), aim).value
    ranked = ranked[np.lexsort((loss[ranked], contests[ranked]))]
    _, first, sizes = np.unique(contests[ranked], return_index=True, return_counts=True)
    winners = np.repeat(ranked[first], sizes)
    others = ranked != winners
    gaps = _differences(reader, name, chosen, ranked[others], winners[others], aim)
    critical = stdtrit(gaps.units - 1, 1 - (1 - level) / (np.repeat(sizes, sizes)[others] - 1))
    verdict, gap, gap_mcse = np.full(len(ranked), "best", "U5"), np.zeros(len(ranked)), np.zeros(len(ranked))
    rounding = (1e-12 * np.abs(found.value) + 10 * RESOLUTION * np.nan_to_num(found.mcse))[winners[others]]
    worse = (gaps.value > critical * gaps.mcse + rounding) | (gaps.value == np.inf)
    verdict[others] = np.where(worse, "worse", "tied")
    gap[others], gap_mcse[others] = gaps.value, gaps.mcse
    table = tidy(_beside(reader.rows.cells.iloc[ranked], verdict=verdict), {name: found.take(ranked)})
    return _beside(table, gap=gap, gap_mcse=gap_mcse)


def _beside(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """A parameter keeps its name; our column of that name gets an underscore."""
    return table.assign(**{name + "_" * (name in table): values for name, values in columns.items()})


def _aim(rows: Rows, measure: str, goal: str | float | None, level: float) -> Floats:
    """The value that each cell should be near: −∞ to be low, and ∞ to be high."""
    if goal is None:
        if measure in COVERAGES + DEVIATIONS:
            return nominal_values(rows, measure, level)
        goal = "min" if measure in _SIZES else "max" if measure == "rejection" else None
    if goal is None or not (goal in ("min", "max") or (isinstance(goal, Real) and np.isfinite(goal))):
        raise ValueError(
            f"say what is best for {measure}: goal must be 'min', 'max' or a number; got {goal!r}"
        )
    return np.full(len(rows.cells), {"min": -np.inf, "max": np.inf}.get(str(goal), goal), float)


def _loss(estimate: Linearized, aim: Floats) -> Linearized:
    """The distance from `aim`, less a constant if that is infinite."""
    direction = np.where((estimate.value >= aim) & (aim < np.inf), 1.0, -1.0)
    return (estimate - np.where(np.isinf(aim), 0.0, aim)) * direction


@np.errstate(all="ignore")
def _differences(
    reader: Reader,
    name: str,
    measure: Measure | UserMeasure,
    cells: Integers,
    references: Integers,
    aim: Floats | None = None,
) -> Estimates:
    """The differences in the measure, or in its distance from each cell's `aim`."""
    if name == RELATIVE_PRECISION:
        raise ValueError(f"{name} is already a comparison: ask the summary for it, or compare variance")
    found = Estimates.empty(len(cells))
    for pairs, sides in matched(reader, measure.columns, cells, references, failed=name == "failure_rate"):
        joint = evaluate(measure, sides)
        own, other = joint.estimates
        if aim is not None:
            own, other = _loss(own, aim[cells[pairs]]), _loss(other, aim[references[pairs]])
        difference = own - other
        found.put(pairs, Estimates.of(difference.value, joint.moments.mcse(difference), joint.moments))
    return found
