"""Scoring a model on splits: the running totals, and a user's own fit-and-score function."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mcstudy.numeric.jit import leaf_reduction
from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.evaluation import require_room
from mcstudy.stats.resampling.sample import Codes, Sample
from mcstudy.stats.resampling.statistic import restore_tables
from mcstudy.stats.validation.splits import Rounds


class Tally:
    """Totals for a block. The first axis is of data sets, and the second of splits or of rows."""

    def __init__(self, count: int, splits: int, n: int) -> None:
        require_room("repeats or the number of data sets", count * (splits + n))
        self.split_sizes, self.split_totals = np.zeros((count, splits), np.int64), np.zeros((count, splits))
        self.row_counts, self.row_totals = np.zeros((count, n), np.int32), np.zeros((count, n))
        self.failed = np.zeros((count, splits), bool)
        self.outputs: dict[str, Floats] = {}

    def start(self, shape: tuple[int, ...]) -> None:
        """For errors of this shape a row: one for each of several penalties, say."""
        self.split_totals = np.zeros(self.split_sizes.shape + shape)
        self.row_totals = np.zeros(self.row_counts.shape + shape)

    def coefficients(self, p: int) -> Floats:
        """The output "coef", with the splits last, for a kernel that will fill all of it."""
        if self.outputs:
            return self.outputs["coef"].mT
        require_room("repeats or the number of data sets", self.failed.size * p)
        coef = np.empty((len(self.failed), p, self.failed.shape[1]))
        self.outputs["coef"] = coef.mT
        return coef

    def output(self, name: str, shape: tuple[int, ...]) -> Floats:
        if name not in self.outputs:
            require_room("repeats or the number of data sets", self.failed.size * math.prod(shape))
            self.outputs[name] = np.full(self.failed.shape + shape, np.nan)
        if self.outputs[name].shape[2:] != shape:
            raise ValueError(
                f"output {name!r} had shape {self.outputs[name].shape[2:]} at first, and then {shape}"
            )
        return self.outputs[name]

    def add(self, data_set: int, split: int, rows: Codes, errors: Floats) -> None:
        self.split_totals[data_set, split], self.split_sizes[data_set, split] = errors.sum(axis=0), len(rows)
        self.row_totals[data_set, rows] += errors
        self.row_counts[data_set, rows] += 1

    def pooled(self) -> tuple[Floats, int, int]:
        """Each data set's mean error, and how many splits failed and rows were tested in all."""
        totals = self.split_totals
        error = np.empty(totals.shape[:1] + totals.shape[2:])
        return error, *_pool(self.failed, self.split_sizes, totals.ravel(), error.ravel())


@leaf_reduction
def _pool(failed: Any, sizes: Any, totals: Floats, error: Floats) -> tuple[int, int]:
    """`totals` and `error` are flat, with any further axes of a row's errors last."""
    (count, splits), failures, tested = sizes.shape, 0, 0
    width = len(error) // max(count, 1)
    for r in range(count):
        size = 0
        for s in range(splits):
            size, failures = size + sizes[r, s], failures + failed[r, s]
        for k in range(width):
            total = 0.0
            for s in range(splits):
                total += totals[np.uintp((r * splits + s) * width + k)]
            error[r * width + k] = total / size
        tested += size
    return failures, tested


class FunctionScorer:
    """`model(train, test)` returns the test rows' errors, or a mapping with "errors" and other outputs."""

    labels = shift = None

    def __init__(self, model: Callable[..., Any], tables: list[Any], as_tuple: bool) -> None:
        self.model, self.tables, self.as_tuple = model, tables, as_tuple
        self.first_error: Exception | None = None
        self.shape: tuple[int, ...] | None = None

    def _part(self, sample: Sample, data_set: int, rows: Codes) -> Any:
        arguments = restore_tables(self.tables, sample.take(data_set, rows))
        return tuple(arguments) if self.as_tuple else arguments[0]

    def score(
        self, sample: Sample, part: slice, rounds: Rounds, tally: Tally, offset: int, first: int
    ) -> None:
        """Data set r of `sample` is `offset + r` in the tally, and the rounds' splits start at `first`."""
        for r, s in np.ndindex(len(sample.arrays[0][part]), rounds.total):
            own, (train, test) = part.start + r, rounds.rows(r, s)
            if not len(test):
                continue
            try:
                with np.errstate(all="ignore"):
                    result = self.model(self._part(sample, own, train), self._part(sample, own, test))
            except Exception as error:  # a failed split is counted, and the rest go on
                self.first_error = self.first_error or error
                tally.failed[offset + own, first + s] = True
            else:
                self._record(result, test, tally, offset + own, first + s)

    def _record(self, result: Any, test: Codes, tally: Tally, data_set: int, split: int) -> None:
        outputs = dict(result) if isinstance(result, Mapping) else {"errors": result}
        if outputs.get("errors") is None:
            raise ValueError(f"model must return errors, or a mapping with 'errors', not {result!r:.80}")
        values = {name: _numbers(name, value) for name, value in outputs.items()}
        errors = values.pop("errors")
        if errors.ndim and len(errors) != len(test):
            raise ValueError(
                f"model must return an error for each of the {len(test)} test rows, not {errors.shape}"
            )
        if self.shape is None:
            self.shape = errors.shape[1:]
            tally.start(self.shape)
        if errors.shape[1:] != self.shape:
            raise ValueError(
                f"a row's errors had shape {self.shape} at first, and then {errors.shape[1:]}; "
                "was a column of predictions subtracted from a vector?"
            )
        if not np.isfinite(errors).all():
            tally.failed[data_set, split] = True
            return
        if errors.ndim:
            tally.add(data_set, split, test, errors)
        else:
            tally.split_totals[data_set, split], tally.split_sizes[data_set, split] = (
                errors * len(test),
                len(test),
            )
        for name, value in values.items():
            tally.output(name, value.shape)[data_set, split] = value


def _numbers(name: str, value: Any) -> Floats:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"the model's output {name!r} must hold real numbers, not {value!r:.80}")
    return array.astype(float, copy=False)
