"""Measures that look at a whole cell before they can say what each row contributes."""

from functools import partial

import numpy as np

from mcstudy.analysis import quantities as row
from mcstudy.analysis.linearized import Floats, Linearized
from mcstudy.analysis.measures import ERROR_COLUMNS, INTERVAL_COLUMNS, Inputs, Measure, truth_error
from mcstudy.analysis.moments import Variable
from mcstudy.analysis.quantities import INTERVALS, Chunk, Interval, Source
from mcstudy.analysis.runs import Runs

_SAMPLE_STEP = 37
_WORTH_SAMPLING = 10_000  # rows


def _with_influence(value: Variable, influence: Variable, truth_mcse: Variable | None = None) -> Linearized:
    estimate = Linearized(value.mean.value, influence.mean.slopes)
    return estimate if truth_mcse is None else estimate - truth_error(truth_mcse)


def _quantiles(ordered: Floats, runs: Runs, probability: Floats | float) -> Floats:
    """NumPy's default rule (R's type 7), in runs that are sorted."""
    position = probability * (runs.lengths - 1)
    below, above = (ordered[runs.starts + step(position).astype(np.int64)] for step in (np.floor, np.ceil))
    return np.where(below == above, below, below + (position % 1) * (above - below))


def _sort_between(x: Floats, low: float, high: float) -> None:
    """Put in their sorted places at least the values between two quantiles; others may be overwritten.

    A sample brackets those quantiles, and only what lies inside is sorted (Floyd & Rivest 1975).
    """
    sample = np.sort(x[::_SAMPLE_STEP])
    margin = 4 * np.sqrt(high * (1 - low) * len(sample)) + 2
    ranks = np.clip([low * len(sample) - margin, high * len(sample) + margin], -1, len(sample)).astype(int)
    least, most = np.r_[-np.inf, sample, np.inf][ranks + 1]
    below, inside = np.count_nonzero(x < least), x.compress((least <= x) & (x <= most))
    if below <= np.floor(low * (len(x) - 1)) and np.ceil(high * (len(x) - 1)) < below + len(inside):
        x[below : below + len(inside)] = np.sort(inside)
    else:
        x.sort()


def _quantile_influence(probability: float, runs: Runs, x: Floats, *others: Floats) -> list[Floats]:
    """The slope of the quantile function is taken over ±2 SEs of the probability (Woodruff 1952)."""
    step = 2 * np.sqrt(probability * (1 - probability) / runs.lengths)
    step = np.minimum(step, min(probability, 1 - probability) / 2)  # the far tail is much steeper
    low, high = probability - step, probability + step
    ordered = x.copy()
    for i, rows in enumerate(runs.slices()):
        if rows.stop - rows.start > _WORTH_SAMPLING:
            _sort_between(ordered[rows], low[i], high[i])
        else:
            ordered[rows].sort()
    slope = (_quantiles(ordered, runs, high) - _quantiles(ordered, runs, low)) / (high - low)
    quantile = runs.spread(_quantiles(ordered, runs, probability))
    # Rows tied with the quantile are split so that a share `probability` lies below it.
    below, tied = x < quantile, x == quantile
    split = np.clip((probability - runs.mean(below)) / np.maximum(runs.mean(tied), 1e-300), 0, 1)
    influence = probability - below
    influence[tied] -= np.repeat(split, runs.sum(tied).astype(np.int64))
    influence *= runs.spread(slope)
    influence[np.isnan(influence)] = np.inf  # next to infinite values: the rows still count
    return [quantile, influence, *others]


def quantile_of(sources: tuple[Source, ...], columns: tuple[str, ...], probability: float) -> Measure:
    prepare = partial(_quantile_influence, probability)
    return Measure(_with_influence, (Inputs(sources),), columns, prepare=prepare)


def _centred_coverage(runs: Runs, estimate: Floats, lower: Floats, upper: Floats) -> list[Floats]:
    """Whether each interval covers the mean estimate, and the effect of that mean's own error."""

    def covers(point: Floats) -> Floats:
        return ((lower <= point) & (point <= upper)).astype(float)

    centre = runs.spread(runs.mean(estimate))
    deviation = estimate - centre
    step = runs.mean(np.abs(deviation)) * runs.lengths**-0.25
    change = runs.mean(covers(centre + runs.spread(step)) - covers(centre - runs.spread(step)))
    return [covers(centre), runs.spread(np.where(step > 0, change / (2 * step), 0.0)) * deviation]


def _bias_eliminated(covers: Variable, centring: Variable) -> Linearized:
    return Linearized(covers.mean.value, (covers.mean + centring.mean).slopes)


def _about_truth(source: Source) -> Source:
    """A truth that varies by row is taken out first."""

    def centred(rows: Chunk) -> Floats:
        return rows[source] - np.nan_to_num(rows.columns.get("truth", 0.0))

    return centred


def _estimate_and_limits(interval: Interval) -> Inputs:
    return Inputs(tuple(map(_about_truth, ("estimate", interval.lower, interval.upper))))


TWO_STAGE_MEASURES = {
    "median_bias": quantile_of((row.error, row.truth_mcse), ERROR_COLUMNS, 0.5),
    "bias_eliminated_coverage": Measure(
        _bias_eliminated,
        tuple(map(_estimate_and_limits, INTERVALS)),
        (*INTERVAL_COLUMNS, "truth"),
        binomial=True,
        normal_mcse=lambda covers, _: covers.moments.mcse(covers.mean, binomial=True),
        prepare=_centred_coverage,
    ),
}
