"""Smooth measures for all cells, from one pass over the rows."""

from collections.abc import Iterable, Mapping

from mcstudy.analysis.measures import Estimates, Inputs, Measure
from mcstudy.analysis.moments import Moments, new_moments
from mcstudy.analysis.quantities import Chunk, Reader, Unsupported, failure


def stream(reader: Reader, measures: Mapping[str, Measure], normal: bool = False) -> dict[str, Estimates]:
    inputs = dict.fromkeys(each for measure in measures.values() for each in measure.alternatives)
    columns = [name for measure in measures.values() for name in measure.columns]
    moments = _gather(reader, reader.chunks(columns), inputs) if measures else {}
    return {name: _evaluate(measure, moments, reader.cells, normal) for name, measure in measures.items()}


def _gather(reader: Reader, chunks: Iterable[Chunk], wanted: Iterable[Inputs]) -> dict[Inputs, Moments]:
    moments = {inputs: new_moments(reader.cells, inputs.squares, reader.grouped) for inputs in wanted}
    for chunk in chunks:
        for piece in chunk.cached_pieces():
            for inputs, totals in moments.items():
                try:
                    variables = [piece[source] for source in inputs.sources]
                except Unsupported:
                    continue
                skipped = None if failure in inputs.sources else piece.failed
                totals.add(variables, piece.runs, skipped, piece.groups)
    return moments


def _evaluate(measure: Measure, moments: Mapping[Inputs, Moments], cells: int, normal: bool) -> Estimates:
    found = Estimates.empty(cells)
    for inputs in measure.alternatives:
        totals = moments[inputs]
        chosen = (found.count == 0) & (totals.count > 0)
        if chosen.any():
            variables = totals.variables()
            estimate = measure.formula(*variables)
            error = measure.mcse(estimate, variables, normal)
            found.put(chosen, estimate.value[chosen], error[chosen], totals.count[chosen])
    return found
