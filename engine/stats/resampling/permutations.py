"""Permutation tests."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcstudy.numeric.threads import in_threads
from mcstudy.random import Rng, resolve, stream_keys
from mcstudy.stats.arrays import Floats, one_of
from mcstudy.stats.options import whole_number
from mcstudy.stats.resampling import arguments, evaluation
from mcstudy.stats.resampling.draws import Indices
from mcstudy.stats.resampling.rearrangements import Association, Independent, Paired, Rearrangements
from mcstudy.stats.resampling.sample import Block, Codes, Sample, label_codes
from mcstudy.stats.resampling.schemes import tiles
from mcstudy.stats.resampling.statistic import Function

_BUILT_IN = {"independent": ("t", "mean"), "paired": ("t", "mean"), "association": ("correlation",)}
_TIE = 1e-11  # as a share of the statistic's typical size under the null


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """`null` holds the statistic of each rearrangement; `exact` says that they are all there."""

    statistic: Any
    p_value: Any
    null: Floats
    exact: bool

    @property
    def failures(self) -> Any:
        return np.isnan(self.null).sum(axis=-1)


def permutation_test(
    data: Any,
    statistic: str | Callable[..., Any] = "t",
    resamples: int = 9999,
    rng: Rng = None,
    *,
    kind: str | None = None,
    alternative: str = "two-sided",
    strata: Any = None,
    axis: int | None = None,
    vectorized: bool = False,
) -> PermutationTest:
    """Compare a statistic with its values on rearranged data: all of them, if at most `resamples`.

    `kind` is "independent" (a tuple of groups, the default), "paired" (two arrays, or one of differences)
    or "association" (the last array is shuffled against the others). `statistic` is "t" (Welch's, or the
    paired one), "mean" (of the first less the second), "correlation", or a function of the arrays that
    returns a number. Rows are exchanged only within `strata`, which label the groups' rows end to end.
    """
    resamples, source = whole_number("resamples", resamples, 1), resolve(rng)
    default = "association" if statistic == "correlation" else "independent"
    kind = one_of("kind", default if kind is None else kind, _BUILT_IN)
    one_of("alternative", alternative, ("two-sided", "less", "greater"))
    name = (
        None if callable(statistic) else one_of(f"for kind={kind!r}, statistic", statistic, _BUILT_IN[kind])
    )
    if name:
        arguments.refuse_axis(axis)
        block = arguments.read_vectors(arguments.named_arguments(data))
    else:
        block = arguments.read_arguments(data, source, axis, as_arrays=True)[0]
    if kind == "independent":
        block = arguments.for_each_replication(block, source)
    else:
        block = arguments.aligned(block, source, data)
    plan = _plan(kind, name, block, strata)
    function = (
        arguments.try_function(Function(statistic, [], vectorized), block) if callable(statistic) else None
    )
    if function and function.shape:
        raise ValueError(f"statistic must return one number, not shape {function.shape}")
    exact = plan.total <= resamples
    count, resamples = math.prod(block.leading), int(plan.total) if exact else resamples
    evaluation.require_room("resamples", count * resamples)

    (observed, reported), null = np.empty((2, count)), np.empty((count, resamples))
    with np.errstate(all="ignore"):
        for part, sample in block.samples(keys=stream_keys(source, block.leading)):
            evaluate = _evaluator(plan, function, sample)
            as_given = np.tile(plan.observed(), (len(sample), 1, 1))
            observed[part] = evaluate(slice(0, len(sample)), as_given)[:, 0]
            if name:
                observed[part][~evaluation.all_finite(sample)] = np.nan
            # `observed` is rounded as the null values are, but sums lose the digits of a very large t.
            reported[part] = plan.t(sample.arrays) if name == "t" else observed[part]
            _fill_null(plan, evaluate, sample, exact, name is not None, null[part])
    null[np.isnan(observed)] = reported[np.isnan(observed)] = np.nan
    shape = block.leading
    p_value = _p_value(observed, null, alternative, exact).reshape(shape)[()]
    result = PermutationTest(reported.reshape(shape)[()], p_value, null.reshape(*shape, resamples), exact)
    if not shape:
        evaluation.require_estimate(observed)
        evaluation.report_failures(
            result.failures, resamples, "rearrangements", function.first_error if function else None
        )
    return result


def _plan(kind: str, name: str | None, block: Block, strata: Any) -> Rearrangements:
    sizes = [array.shape[1] for array in block.arrays]
    if kind == "paired":
        arguments.check_options("kind", kind, (), strata=strata)
        if len(sizes) > 2:
            raise ValueError(f"kind='paired' takes one or two arrays, but data has {len(sizes)}")
        return Paired(block.n, name)
    if len(sizes) < 2 or (name and len(sizes) > 2):
        raise ValueError(f"kind={kind!r} takes a tuple of two arrays here, but data has {len(sizes)}")
    if min(sizes) < (least := 2 if name == "t" else 1):
        raise ValueError(f"each group needs at least {least} rows, but their sizes are {sizes}")
    rows = block.n if kind == "association" else sum(sizes)
    codes: Codes | None = None if strata is None else label_codes("strata", strata)
    if codes is not None and codes.shape != (rows,):
        raise ValueError(f"strata needs a label for each of the {rows} rows, but has shape {codes.shape}")
    return Association(rows, codes) if kind == "association" else Independent(sizes, name, codes)


def _evaluator(plan: Rearrangements, function: Function | None, sample: Sample) -> Callable[..., Floats]:
    if function is None:
        return plan.built_in(sample.arrays)
    step = evaluation.at_once(sample)

    def evaluate(part: slice, arrangements: Indices) -> Floats:
        out: Floats = np.empty(arrangements.shape[:2])
        for r, arrays in enumerate(zip(*(array[part] for array in sample.arrays), strict=True)):
            for b in range(0, out.shape[1], step):
                rearranged = plan.apply(arrays, arrangements[r, b : b + step].astype(np.intp))
                out[r, b : b + step] = function.direct(Sample(rearranged))[:, 0]
        return out

    return evaluate


def _fill_null(
    plan: Rearrangements,
    evaluate: Callable[..., Floats],
    sample: Sample,
    exact: bool,
    compiled: bool,
    out: Floats,
) -> None:
    assert sample.keys is not None
    keys, count = sample.keys, len(sample)
    if exact:
        every, step = plan.every(), max(1, 2**17 // (count * plan.length))
        for start in range(0, out.shape[1], step):
            some = np.array(list(itertools.islice(every, step)), np.uint32)
            out[:, start : start + step] = evaluate(slice(0, count), np.tile(some, (count, 1, 1)))
        return
    pieces = tiles(count, out.shape[1], 8 * plan.length)

    def fill(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            for tile in pieces[start:stop]:
                drawn = plan.draw(keys[tile.data_sets], tile.stream, tile.size)
                out[tile.data_sets, tile.resamples] = evaluate(tile.data_sets, drawn)

    in_threads(fill, len(pieces), 1e5 if compiled else 0)


def _p_value(observed: Floats, null: Floats, alternative: str, exact: bool) -> Floats:
    """A random sample of rearrangements is joined by the observed one, so that the test keeps its level."""
    finite = np.where(np.isfinite(null), null, 0)
    size = np.abs(np.where(np.isfinite(observed), observed, 0))
    typical = np.abs(finite - finite[:, :1]).mean(axis=1)
    slack, own = (_TIE * typical + 1e-14 * size)[:, None], 0 if exact else 1
    total = (~np.isnan(null)).sum(axis=1) + own
    with np.errstate(all="ignore"):
        less = ((null <= observed[:, None] + slack).sum(axis=1) + own) / total
        greater = ((null >= observed[:, None] - slack).sum(axis=1) + own) / total
    choices = {"less": less, "greater": greater, "two-sided": np.minimum(1, 2 * np.minimum(less, greater))}
    return np.where(np.isnan(observed), np.nan, choices[alternative])
