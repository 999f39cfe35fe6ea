"""Cross-validation."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.random import Rng, resolve, stream_keys
from mcstudy.stats.arrays import Floats, one_of
from mcstudy.stats.options import whole_number
from mcstudy.stats.resampling import arguments
from mcstudy.stats.resampling.evaluation import report_failures
from mcstudy.stats.resampling.sample import Block
from mcstudy.stats.resampling.schemes import tiles
from mcstudy.stats.resampling.whitening import unshift
from mcstudy.stats.validation import splits
from mcstudy.stats.validation.linear import RegressionScorer
from mcstudy.stats.validation.scores import FunctionScorer, Tally

_OPTIONS = {
    "vfold": ("folds", "repeats", "strata", "clusters"),
    "loo": ("clusters",),
    "resubstitution": (),
    "split": ("test_size", "repeats", "strata", "clusters"),
    "bootstrap": ("repeats", "strata", "clusters"),
    "rolling": ("initial", "horizon", "step", "window"),
}
_NAMES = ("folds", "repeats", "test_size", "strata", "clusters", "initial", "horizon", "step", "window")
_REPEATS = {"split": 100, "bootstrap": 100}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """`error` averages over all test rows of all folds; `errors` gives each row's own average.

    A failed fold is NaN in `fold_errors` and `outputs`, is counted in `failures`, and is left out of the
    rest. A row that was never tested is NaN in `errors`.
    """

    error: Any
    fold_sizes: NDArray[np.int64]
    outputs: dict[str, Floats]  # the model's others, such as a regression's "coef", with an axis of folds
    labels: tuple[str, ...] | None
    _failed: NDArray[np.bool_]
    _fold_totals: Floats
    _row_totals: Floats
    _row_counts: NDArray[np.int32]

    @property
    def failures(self) -> Any:
        return self._failed.sum(axis=-1)

    @property
    def errors(self) -> Floats:
        return _mean(self._row_totals, self._row_counts)

    @property
    def fold_errors(self) -> Floats:
        return _mean(self._fold_totals, self.fold_sizes)

    def __repr__(self) -> str:
        folds = self.fold_sizes.shape[-1]
        return f"CrossValidation(error={self.error}, folds={folds}, failures={self.failures})"


def cross_validate(
    data: Any,
    model: str | Callable[[Any, Any], Any],
    scheme: str = "vfold",
    rng: Rng = None,
    *,
    folds: Any = None,
    repeats: int | None = None,
    test_size: float | None = None,
    strata: Any = None,
    clusters: Any = None,
    initial: int | None = None,
    horizon: int | None = None,
    step: int | None = None,
    window: int | None = None,
    weights: Any = None,
    axis: int | None = None,
) -> CrossValidation:
    """Fit a model on training rows and score it on test rows, for each split of a scheme.

    `model` is "wls", a formula, or a function `model(train, test)`, whose arguments have the form of
    `data`. It returns each test row's error, or a mapping of "errors" and any other outputs.

    `scheme` is "vfold" (`folds` is a number, 10 by default, or each row's fold), "loo", "resubstitution",
    "split" (`test_size` is a share or a count), "bootstrap" (tested out of bag) or "rolling" (from
    `initial` rows on, `horizon` rows ahead). Folds are balanced over `strata` and keep `clusters` whole.
    """
    options = (folds, repeats, test_size, strata, clusters, initial, horizon, step, window)
    given = {name: value for name, value in zip(_NAMES, options) if value is not None}  # noqa: B905
    arguments.check_options("scheme", scheme, _OPTIONS[one_of("scheme", scheme, _OPTIONS)], **given)
    groups = arguments.column_or_labels(data, "clusters", clusters)
    labelled = not (folds is None or type(folds) is int) and (isinstance(folds, str) or np.ndim(folds))
    if labelled:
        arguments.check_options("folds", "labels", ("folds",), **given)
        scheme, groups = "loo", arguments.column_or_labels(data, "folds", folds)
    repeats = whole_number("repeats", _REPEATS.get(scheme, 1) if repeats is None else repeats, 1)
    source = resolve(rng) if scheme in ("vfold", "split", "bootstrap") else None
    given_block, scorer = _read_model(data, model, rng, weights, axis, folds if labelled else clusters)
    block = arguments.aligned(given_block, rng, data if callable(model) else None)
    if labelled:
        block.codes("folds", groups)
    keys = None if source is None else stream_keys(source, block.leading)

    count, tally, strata = math.prod(block.leading), None, arguments.column_or_labels(data, "strata", strata)
    for part, sample in block.samples(strata, groups, keys, copy=False):
        if sample.units < 2:
            raise ValueError("cross-validation needs at least 2 folds or clusters, but has 1")
        splitter = splits.SCHEMES[scheme](sample, repeats, given)
        total = splitter.repeats * splitter.splits
        tally = tally or Tally(count, total, block.n)
        if total != tally.failed.shape[1]:
            raise ValueError(
                f"a block's data sets need equally many folds, not {tally.failed.shape[1]} and {total}"
            )
        for tile in tiles(len(sample), splitter.repeats, 8 * sample.n):
            first = tile.resamples.start * splitter.splits
            scorer.score(sample, tile.data_sets, splitter.rounds(tile), tally, part.start, first)
    tally = tally or Tally(0, 0, block.n)
    if scorer.shift is not None and tally.outputs:
        tally.outputs["coef"] = unshift(tally.outputs["coef"], scorer.shift)
    error, failures, tested = tally.pooled()
    result = _result(error, tally, block.leading, scorer.labels)
    if failures:
        if not callable(model):  # bad values fail every fold, so only now is a scan needed
            arguments.require_regression(given_block)
        _report(result, failures, scorer.first_error)
    elif not block.leading and not tested:
        raise ValueError("no row was tested: the test sets are empty, or all their rows have weight 0")
    return result


def _report(result: CrossValidation, failures: int, error: Exception | None) -> None:
    if error and not result.fold_sizes.any():
        raise error
    if result.fold_sizes.ndim == 1:
        cause = f"{type(error).__name__}: {error}" if error else None
        report_failures(failures, len(result.fold_sizes), "folds", cause, stacklevel=4)


def _read_model(
    data: Any, model: Any, rng: Rng, weights: Any, axis: int | None, groups: Any
) -> tuple[Block, Any]:
    if callable(model):
        arguments.check_options("model", "a function", (), weights=weights)
        block, tables = arguments.read_arguments(data, rng, axis, as_arrays=False)
        return block, FunctionScorer(model, tables, isinstance(data, tuple))
    if not (isinstance(model, str) and arguments.is_regression(model)):
        raise ValueError(f"model must be 'wls', a formula or a function of (train, test), not {model!r}")
    arguments.refuse_axis(axis)
    block, problem = arguments.regression_block(data, model, weights, groups)
    scorer = RegressionScorer(problem.names, problem.shift)
    # Rows of weight 0 keep their places, so that errors line up with the data.
    return Block(block.leading, block.arrays) if block.weighted else block, scorer


def _mean(totals: Any, counts: Any) -> Any:
    """NaN where the count is 0. The totals may have further axes."""
    with np.errstate(invalid="ignore"):
        return (totals.T / counts.T).T


def _result(
    error: Floats, tally: Tally, leading: tuple[int, ...], labels: tuple[str, ...] | None
) -> CrossValidation:
    shaped = (lambda each: each.reshape(leading + each.shape[1:])) if leading else itemgetter(0)
    outputs = {name: shaped(each) for name, each in tally.outputs.items()}
    private = map(shaped, (tally.failed, tally.split_totals, tally.row_totals, tally.row_counts))
    return CrossValidation(shaped(error), shaped(tally.split_sizes), outputs, labels, *private)
