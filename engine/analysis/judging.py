"""What an estimate is judged by: the value that a flawless method has, and its independent draws."""

from typing import Any

import numpy as np
import pandas as pd

from mcstudy.analysis.frames import FrameRows
from mcstudy.analysis.grouping import places_in
from mcstudy.analysis.linearized import Floats
from mcstudy.analysis.measures import SMOOTH_MEASURES, mean_of
from mcstudy.analysis.quantities import Inference, Reader
from mcstudy.analysis.streaming import stream
from mcstudy.rows import Rows

COVERAGES = ("coverage", "bias_eliminated_coverage")
DEVIATIONS = ("bias", "median_bias", "relative_bias_pct", "relative_error_model_se_pct")


def nominal_values(rows: Rows, measure: str, level: float) -> Floats:
    """For each cell; for rejection, when the null holds. NaN if the measure has none."""
    if measure in COVERAGES:
        return _levels(rows, ["lower"], level)
    if measure == "rejection":
        return np.round(1 - _levels(rows, ["reject", "p_value", "lower"], level), 15)
    return np.full(len(rows.cells), 0.0 if measure in (*DEVIATIONS, "relative_precision_pct") else np.nan)


def own_levels(rows: Rows) -> Floats:
    """Each cell's parameter `level`, or NaN. The generator's is no confidence level."""
    is_generators = "level" in rows.scenario_parameters and not isinstance(rows, FrameRows)
    if "level" not in rows.cells or is_generators:
        return np.full(len(rows.cells), np.nan)
    own = pd.to_numeric(rows.cells["level"].astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    return np.where((own > 0) & (own < 1), own, np.nan)


def _levels(rows: Rows, outputs: list[str], level: float) -> Floats:
    """The confidence level behind the first of `outputs` that each cell gives."""
    own, levels = own_levels(rows), np.full(len(rows.cells), float(level))
    if np.isnan(own).all():
        return levels
    own = np.where(np.isnan(own), level, own)
    # A test's level is named either way: 0.05 or 0.95.
    behind: dict[str, Any] = {"reject": np.maximum(own, 1 - own), "p_value": level, "lower": own}
    found = stream(Reader(rows, Inference()), {name: mean_of(name) for name in outputs})
    return np.select([found[name].count > 0 for name in outputs], [behind[name] for name in outputs], level)


def judged(rows: Rows, summary: pd.DataFrame, level: float) -> pd.DataFrame:
    """A summary of one measure with `_nominal`, `_units` (independent draws) and its 95% `_margin`."""
    from scipy.special import stdtrit

    measure, cells = summary["measure"].iloc[0], places_in(rows.cells, summary)
    units = summary["count"].to_numpy(float)
    if "group" in rows.columns:
        counted = SMOOTH_MEASURES.get(measure, SMOOTH_MEASURES["failure_rate"])
        groups = stream(Reader(rows, Inference(level)), {measure: counted})[measure].units
        units = np.minimum(units, groups[cells])
    margin = stdtrit(units - 1, 0.975) * summary["mcse"]
    return summary.assign(_nominal=nominal_values(rows, measure, level)[cells], _units=units, _margin=margin)
