"""A measure of whole cells in memory: of one cell alone, or jointly of two that share their data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcstudy.analysis.gathering import first_supported
from mcstudy.analysis.linearized import Linearized
from mcstudy.analysis.measures import Measure, mean_of
from mcstudy.analysis.moments import Moments, Variable, complete_rows, new_moments, part_of
from mcstudy.analysis.quantities import Chunk
from mcstudy.analysis.runs import Runs
from mcstudy.analysis.user_measures import UserMeasure


@dataclass(frozen=True)
class Joint:
    """For each chunk, its variables and its estimate in each run, from the rows complete in all chunks."""

    moments: Moments
    variables: list[list[Variable]]
    estimates: list[Linearized]


def evaluate(measure: Measure | UserMeasure, chunks: Sequence[Chunk]) -> Joint:
    """The chunks have the same runs of the same replications."""
    if isinstance(measure, UserMeasure):
        return _evaluate_user(measure, chunks)
    alternatives = [inputs.sources for inputs in measure.alternatives]
    sides = [first_supported(chunk, alternatives) for chunk in chunks]
    runs, groups = _numbered_runs(chunks[0]), chunks[0].groups
    cells = len(runs.cells)
    if (kept := complete_rows([values for side in sides for values in side], runs.size)) is not None:
        sides = [[part_of(values, kept) for values in side] for side in sides]
        runs, groups = runs.only(kept), None if groups is None else groups[kept]
    if measure.prepare:
        sides = [measure.prepare(runs, *side) for side in sides]
    width = len(sides[0])
    squares = [measure.alternatives[0].squared] + [False] * (width - 1)
    moments = new_moments(cells, squares * len(sides), groups is not None)
    for rows, piece in runs.pieces():
        parts = [part_of(values, rows) for side in sides for values in side]
        moments.add(parts, piece, groups=None if groups is None else groups[rows])
    variables = [moments.variables()[i * width : (i + 1) * width] for i in range(len(sides))]
    return Joint(moments, variables, [measure.formula(*side) for side in variables])


def _numbered_runs(chunk: Chunk) -> Runs:
    return Runs(np.arange(len(chunk.runs.cells)), chunk.runs.offsets)


def _evaluate_user(measure: UserMeasure, chunks: Sequence[Chunk]) -> Joint:
    results = [measure.results(chunk) for chunk in chunks]
    runs, groups = _numbered_runs(chunks[0]), chunks[0].groups
    if any(result.ndim for side in results for result in side):
        by_row = [np.concatenate(list(map(np.resize, side, runs.lengths))) for side in results]
        chunks = [replace(c, columns={**c.columns, "": v}) for c, v in zip(chunks, by_row, strict=True)]
        return evaluate(mean_of(""), chunks)
    moments = new_moments(len(runs.cells), [], groups is not None)
    moments.add([], runs, groups=groups)
    estimates = [measure.bootstrapped(c, np.array(side)) for c, side in zip(chunks, results, strict=True)]
    return Joint(moments, [], estimates)
