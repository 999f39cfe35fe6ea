"""Smooth measures for all cells, from one pass over the rows."""

from collections.abc import Mapping
from itertools import chain

import numpy as np

from mcstudy.analysis.measures import Estimates, Inputs, Measure
from mcstudy.analysis.moments import Moments, new_moments
from mcstudy.analysis.quantities import Chunk, Reader, Unsupported, failure


@np.errstate(all="ignore")
def stream(reader: Reader, measures: Mapping[str, Measure], normal: bool = False) -> dict[str, Estimates]:
    choices = list(dict.fromkeys(measure.alternatives for measure in measures.values()))
    columns = [name for measure in measures.values() for name in measure.columns]
    moments = {each: new_moments(reader.cells, each.squares, reader.grouped) for each in chain(*choices)}
    for chunk in reader.chunks(columns) if measures else ():
        for piece in chunk.pieces():
            _add(piece.collapsed(), choices, moments)
    return {name: _evaluate(measure, moments, reader.cells, normal) for name, measure in measures.items()}


def _add(piece: Chunk, choices: list[tuple[Inputs, ...]], moments: Mapping[Inputs, Moments]) -> None:
    """An alternative is not needed where every cell has rows for an earlier one."""
    succeeded, added = piece.without_failed(), set()
    for alternatives in choices:
        for inputs in alternatives:
            rows, totals = piece if failure in inputs.sources else succeeded, moments[inputs]
            if rows.runs.size and inputs not in added:
                added.add(inputs)
                try:
                    totals.add([rows[source] for source in inputs.sources], rows.runs, rows.groups)
                except Unsupported:
                    continue
            if inputs is alternatives[-1] or totals.count[rows.runs.places].all():
                break


def _evaluate(measure: Measure, moments: Mapping[Inputs, Moments], cells: int, normal: bool) -> Estimates:
    found = None
    for totals in (moments[inputs] for inputs in measure.alternatives):
        if totals.count.any():
            variables = totals.variables()
            estimate = measure.formula(*variables)
            own = Estimates.of(estimate.value, measure.mcse(estimate, variables, normal), totals)
            found = own if found is None else found.or_else(own)
    return found or Estimates.empty(cells)
