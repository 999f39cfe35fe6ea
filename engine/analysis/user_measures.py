"""The user's own measures: functions of one cell's DataFrame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mcstudy.analysis.linearized import Floats, Integers, Linearized
from mcstudy.analysis.quantities import Chunk
from mcstudy.analysis.runs import ranges
from mcstudy.rows import Rows

_RESAMPLES = 200


@dataclass(frozen=True)
class UserMeasure:
    """`function` returns one number for the cell, or one for each row, to be averaged."""

    name: str
    function: Callable[[pd.DataFrame], Any]
    rows: Rows

    @property
    def columns(self) -> Sequence[str]:
        return self.rows.columns

    def results(self, chunk: Chunk) -> list[Floats]:
        return [self._call(frame) for frame in self._frames(chunk)]

    def bootstrapped(self, chunk: Chunk, values: Floats) -> Linearized:
        """Each resample is one source of error. Paired cells get the same resamples, so theirs cancel."""
        draws = np.full((_RESAMPLES, len(values)), np.nan)
        for i, (frame, rows) in enumerate(zip(self._frames(chunk), chunk.runs.slices(), strict=True)):
            if np.isfinite(values[i]):
                groups = np.arange(len(frame)) if chunk.groups is None else chunk.groups[rows]
                draws[:, i] = [self._call(frame.take(r).reset_index(drop=True)) for r in _resamples(groups)]
        errors = (draws - draws.mean(axis=0)) / np.sqrt(_RESAMPLES - 1)
        return Linearized(values, {f"resample {b}": error for b, error in enumerate(errors)})

    def _frames(self, chunk: Chunk) -> Iterator[pd.DataFrame]:
        outputs = [name for name in self.columns if name not in ("replication", "group")]
        cells = self.rows.cells.iloc[chunk.runs.cells].to_dict("records")
        for labels, rows in zip(cells, chunk.runs.slices(), strict=True):
            columns = {name: chunk[name][rows] if name in chunk.columns else np.nan for name in outputs}
            yield pd.DataFrame(labels | columns, index=pd.RangeIndex(rows.stop - rows.start))

    def _call(self, frame: pd.DataFrame) -> Floats:
        length, result = len(frame), self.function(frame.copy(deep=False))
        try:
            values = np.asarray(result, dtype=float)
            if result is not None and values.shape in ((), (length,)):
                return values
            got = "None" if result is None else f"shape {values.shape} for {length} rows"
        except (TypeError, ValueError):
            got = type(result).__name__
        raise ValueError(f"the measure {self.name!r} must return a number, or one for each row; got {got}")


def _resamples(groups: Integers) -> Iterator[Integers]:
    order = np.argsort(groups, kind="stable")
    _, starts, lengths = np.unique(groups[order], return_index=True, return_counts=True)
    rng = np.random.default_rng(0)  # a summary must be the same every time
    for _ in range(_RESAMPLES):
        drawn = rng.integers(len(starts), size=len(starts))
        yield order[drawn if len(starts) == len(groups) else ranges(starts[drawn], lengths[drawn])]
