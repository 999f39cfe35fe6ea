"""The jackknife, and the acceleration that BCa takes from it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling import evaluation
from mcstudy.stats.resampling.arguments import column_or_labels, read_statistic
from mcstudy.stats.resampling.intervals import acceleration_from, scaled_squares
from mcstudy.stats.resampling.sample import Codes, Sample, in_groups, label_codes
from mcstudy.stats.resampling.schemes import centred_in
from mcstudy.stats.resampling.statistic import Statistic

# Without a shortcut, an exact jackknife is quadratic. Past this many units, BCa leaves out random groups,
# whose influences have the same skewness in expectation.
_MOST_EXACT, _GROUPS = 10_000, 1_000


@dataclass(frozen=True, eq=False)
class Jackknife:
    """`values` and `influence` have an axis of units, rows or clusters, before the statistic's own."""

    estimate: Any
    values: Floats
    influence: Floats
    bias: Any
    se: Any
    labels: tuple[str, ...] | None


def jackknife(
    data: Any,
    statistic: Any,
    *,
    strata: Any = None,
    clusters: Any = None,
    weights: Any = None,
    axis: int | None = None,
    vectorized: bool = False,
) -> Jackknife:
    """Leave out each row, or each cluster, in turn. The arguments are those of `bootstrap`.

    A unit's influence is (n − 1)(mean of `values` − its value), with n and the mean of its own stratum.
    """
    block, chosen = read_statistic(
        data, statistic, weights=weights, clusters=clusters, axis=axis, vectorized=vectorized
    )
    labels = column_or_labels(data, "strata", strata), column_or_labels(data, "clusters", clusters)
    count, parts = math.prod(block.leading), []
    evaluation.require_room("the number of data sets", count * block.n * chosen.size)
    with np.errstate(all="ignore"):
        for part, sample in block.samples(*labels):
            if sample.units < 2:
                raise ValueError("the jackknife needs at least 2 clusters, or rows of positive weight")
            estimate = evaluation.estimates(chosen, sample)
            change = evaluation.changes(chosen, sample, estimate, chosen.changes(sample))
            parts.append((part, estimate, change, sample.unit_strata))
    # Data sets with fewer units than others are padded with NaN.
    values, influence = np.full(
        (2, count, chosen.size, max((p[2].shape[2] for p in parts), default=0)), np.nan
    )
    estimates, bias, se = np.empty((3, count, chosen.size))
    for part, estimate, change, unit_strata in parts:
        units = change.shape[2]
        sizes = _stratum_sizes(unit_strata, units)
        deviations = -centred_in(unit_strata, change)
        values[part, :, :units], influence[part, :, :units] = (
            estimate[..., None] + change,
            (sizes - 1) * deviations,
        )
        estimates[part], bias[part] = estimate, (change * (1 - 1 / sizes)).sum(axis=-1)
        scale, squares = scaled_squares(deviations * np.sqrt(1 - 1 / sizes))
        se[part] = scale * np.sqrt(squares)
    if not block.leading:
        evaluation.require_estimate(estimates)
        if (failed := np.flatnonzero(np.isnan(values[0]).all(axis=0))).size:
            cause = f": {chosen.first_error}" if chosen.first_error else ""
            raise ValueError(
                f"the statistic is undefined without unit {failed[0]}, so it has no jackknife{cause}"
            )
    shape, each = block.leading + chosen.shape, (*block.leading, values.shape[2], *chosen.shape)
    return Jackknife(
        estimates.reshape(shape)[()],
        values.mT.reshape(each),
        influence.mT.reshape(each),
        bias.reshape(shape)[()],
        se.reshape(shape)[()],
        chosen.labels,
    )


def _stratum_sizes(strata: Codes | None, units: int) -> Any:
    return units if strata is None else np.bincount(strata)[strata]


@dataclass(eq=False)
class LateAcceleration:
    """The acceleration of some data sets, computed when a BCa interval first asks for it."""

    statistic: Statistic
    sample: Sample
    estimate: Floats
    block_length: int | None

    def __deepcopy__(self, memo: Any) -> LateAcceleration:
        """Copies of a result share one jackknife."""
        return self

    def of(self, data_set: int) -> Floats:
        return self.values[data_set]

    @cached_property
    def values(self) -> Floats:
        sample = self.sample
        if self.block_length:
            sample = replace(sample, clusters=np.arange(sample.n) // min(self.block_length, sample.n // 2))
        with np.errstate(all="ignore"):
            shortcut = self.statistic.changes(sample)
            if shortcut is None and sample.units > _MOST_EXACT:
                sample = _in_random_groups(sample)
            change = evaluation.changes(self.statistic, sample, self.estimate, shortcut)
        # A unit that the statistic cannot do without is in every resample that counts: it adds no variation.
        change[np.isnan(change)] = 0
        strata = sample.unit_strata
        return acceleration_from(centred_in(strata, change) * (1 / _stratum_sizes(strata, sample.units) - 1))


def _in_random_groups(sample: Sample) -> Sample:
    """Groups lie within strata, two or more to each. They are random because the rows may be sorted."""
    shuffled = np.random.default_rng(0).permutation(sample.units)
    strata = np.zeros(sample.units, np.intp) if sample.unit_strata is None else sample.unit_strata
    order, edges = in_groups(strata[shuffled])
    counts = np.maximum(2, np.diff(edges) * _GROUPS // sample.units)
    groups = np.empty(sample.units, np.intp)
    groups[shuffled[order]] = np.arange(sample.units)
    groups = label_codes("groups", strata * (_GROUPS + 1) + groups % counts[strata])
    return replace(sample, clusters=groups if sample.clusters is None else groups[sample.clusters])
