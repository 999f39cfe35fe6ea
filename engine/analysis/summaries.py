"""Every cell's measures, with their Monte Carlo standard errors, as a tidy DataFrame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mcstudy.analysis.catalogue import RELATIVE_PRECISION, Measures, resolve
from mcstudy.analysis.frames import as_rows
from mcstudy.analysis.gathering import in_replication_order, whole_cells
from mcstudy.analysis.joint import evaluate
from mcstudy.analysis.linearized import Integers
from mcstudy.analysis.measures import SMOOTH_MEASURES, Estimates, Measure
from mcstudy.analysis.pairs import Reference, matched, reference_cells
from mcstudy.analysis.quantities import Inference, Reader
from mcstudy.analysis.streaming import stream
from mcstudy.analysis.user_measures import UserMeasure
from mcstudy.errors import unknown
from mcstudy.rows import Rows


def summarize(
    data: Rows | pd.DataFrame,
    level: float = 0.95,
    measures: Measures = None,
    *,
    mcse: str = "influence",
    null: float = 0.0,
    reference: Reference = None,
    **layout: Any,
) -> pd.DataFrame:
    """A row for each cell and measure: parameters, method, target, measure, value, mcse, count.

    `measures` takes names, `"default"` (all that one pass gives), `"all"`, and your own functions of a
    cell's DataFrame. `mcse="normal"` gives the normal-theory forms of Morris, White & Crowther (2019).
    `null` is the value tested by a method that gives an interval but no test, and `reference` the method
    that `relative_precision_pct` compares with. `layout` describes a DataFrame, as in `FrameRows`.
    """
    reader = Reader(as_rows(data, **layout), Inference(level, null))
    if mcse not in ("influence", "normal"):
        raise unknown("mcse", mcse, ["influence", "normal"])
    if mcse == "normal" and reader.grouped:
        raise ValueError("mcse='normal' assumes independent replications, but these come in groups")
    found = estimate_all(reader, resolve(measures, reader.rows), mcse == "normal", reference)
    return tidy(reader.rows.cells, found)


@np.errstate(all="ignore")
def estimate_all(
    reader: Reader,
    measures: Mapping[str, Measure | UserMeasure],
    normal: bool = False,
    reference: Reference = None,
) -> dict[str, Estimates]:
    alone = {name: measure for name, measure in measures.items() if name != RELATIVE_PRECISION}
    smooth = {name: m for name, m in alone.items() if isinstance(m, Measure) and not m.prepare}
    found = stream(reader, smooth, normal)
    if others := {name: measure for name, measure in alone.items() if name not in smooth}:
        found |= _from_whole_cells(reader, others, normal)
    if RELATIVE_PRECISION in measures:
        found[RELATIVE_PRECISION] = _relative_precision(reader, reference, normal)
    return {name: found[name] for name in measures}


def _from_whole_cells(
    reader: Reader, measures: Mapping[str, Measure | UserMeasure], normal: bool
) -> dict[str, Estimates]:
    found = {name: Estimates.empty(reader.cells) for name in measures}
    columns = [name for measure in measures.values() for name in measure.columns]
    for chunk in whole_cells(reader, columns):
        if "replication" in chunk.columns:
            chunk = in_replication_order(chunk)
        for name, measure in measures.items():
            joint = evaluate(measure, [chunk])
            estimate, moments = joint.estimates[0], joint.moments
            if isinstance(measure, UserMeasure):
                error = moments.mcse(estimate)
            else:
                error = measure.mcse(estimate, joint.variables[0], normal)
            found[name].put(chunk.runs.cells, Estimates.of(estimate.value, error, moments))
    return found


def _relative_precision(reader: Reader, reference: Reference, normal: bool) -> Estimates:
    found, variance = Estimates.empty(reader.cells), SMOOTH_MEASURES["variance"]
    cells, references = reference_cells(reader.rows, reference)
    for pairs, sides in matched(reader, variance.columns, cells, references):
        joint = evaluate(variance, sides)
        own, other = joint.estimates
        ratio, count = other / own, joint.moments.count
        if normal:
            correlation = joint.variables[0][0].correlation(joint.variables[1][0])
            error = 2 * ratio.value * np.sqrt(np.maximum(1 - correlation**2, 0) / (count - 1))
        else:
            error = joint.moments.mcse(ratio)
        found.put(cells[pairs], Estimates.of(100 * (ratio.value - 1), 100 * error, joint.moments))
    return found


def _taken(column: pd.Series, rows: Integers) -> Any:
    """Objects become an Index, or pandas would search them all for a better type."""
    values = column.array.take(rows)
    return pd.Index(values, object, copy=False) if column.dtype == object else values


def tidy(cells: pd.DataFrame, found: Mapping[str, Estimates]) -> pd.DataFrame:
    """By cell, then by measure, leaving out what no row supports. The index of `cells` is not used."""
    if not found:
        raise ValueError("measures is empty")
    flags = {name: each.supported for name, each in found.items()}
    found = {name: each for name, each in found.items() if flags[name].any()} or found
    supported = np.stack([flags[name] for name in found], axis=1)
    kept = slice(None) if supported.all() else np.flatnonzero(supported)
    cell = np.arange(len(cells)).repeat(len(found))[kept]
    columns = {name: _taken(column, cell) for name, column in cells.items()}
    columns["measure"] = pd.Index(list(found)).array.take(np.tile(np.arange(len(found)), len(cells))[kept])
    for name, kind in (("value", float), ("mcse", float), ("count", np.int64)):
        parts = [getattr(each, name) for each in found.values()]
        columns[name] = np.stack(parts, axis=1, dtype=kind, casting="unsafe").ravel()[kept]
    return pd.DataFrame(columns, copy=False)
