"""Evaluating a statistic on a scheme's resamples, or with units left out: by shortcut where there is one."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.sample import Codes, Sample
from mcstudy.stats.resampling.schemes import Scheme
from mcstudy.stats.resampling.statistic import Statistic

MOST_VALUES = 2**28  # in one result: 2 GB
_VALUES_AT_ONCE = 2**16


def estimates(statistic: Statistic, sample: Sample) -> Floats:
    """Shape (data sets, values), with NaN where a value is not finite or a built-in's data are not."""
    with np.errstate(all="ignore"):
        values = statistic.estimate(sample)
    valid = np.isfinite(values)
    if not statistic.takes_any_data:
        valid &= all_finite(sample)[:, None]
    return np.where(valid, values, np.nan)


def all_finite(sample: Sample) -> NDArray[np.bool_]:
    return np.all([np.isfinite(array).reshape(len(array), -1).all(axis=1) for array in sample.arrays], axis=0)


def replicate(statistic: Statistic, scheme: Scheme, wanted: NDArray[np.bool_], width: int) -> Floats:
    """Shape (data sets, `width`, resamples). `wanted` marks the estimates that exist.

    A resample fails, and all its values are NaN, if one of those is not finite in it.
    """
    with np.errstate(all="ignore"):
        out = statistic.replicates(scheme)
        if out is not None and np.isfinite(out).all() and wanted.all():
            return out
        if out is None:
            out = np.full((len(wanted), width, scheme.resamples), np.nan)
        wanted_rows = np.tile(wanted, width // wanted.shape[1])[..., None]
        pending, step = _lacking(wanted_rows, out), at_once(scheme.sample)
        for tile in scheme.tiles():
            own = pending[tile.data_sets, tile.resamples]
            if not own.any():
                continue
            draw = scheme.draw(tile)
            for r in np.flatnonzero(own.any(axis=1)).tolist():
                data_set, chosen = tile.data_sets.start + r, np.flatnonzero(own[r])
                for start in range(0, len(chosen), step):
                    some = chosen[start : start + step]
                    left = tile.resamples.start + some
                    for each in scheme.data(data_set, draw.of(r, some)):
                        numbers, left = left[: len(each)], left[len(each) :]
                        keys = scheme.keys[data_set] + (numbers + 1).astype(np.uint64)
                        out[data_set, :, numbers] = statistic.direct(replace(each, keys=keys))
    failed = _lacking(wanted[..., None], out[:, : wanted.shape[1]])[:, None]
    return np.where(wanted_rows & ~failed, out, np.nan)


def changes(statistic: Statistic, sample: Sample, estimate: Floats, shortcut: Floats | None) -> Floats:
    """The change in the estimate from leaving out each unit: shape (data sets, values, units)."""
    out = np.full((*estimate.shape, sample.units), np.nan) if shortcut is None else shortcut
    wanted = ~np.isnan(estimate)[..., None]
    pending, rows = _lacking(wanted, out), np.arange(sample.n - 1)
    step = at_once(sample) if sample.clusters is None else 1
    for data_set in np.flatnonzero(pending.any(axis=1)).tolist():
        chosen = np.flatnonzero(pending[data_set])
        for start in range(0, len(chosen), step):
            units: Codes = chosen[start : start + step, None]
            kept = (
                rows + (rows >= units)
                if sample.clusters is None
                else np.flatnonzero(sample.clusters != units)[None]
            )
            values = statistic.direct(Sample(sample.take(data_set, kept)))
            out[data_set, :, units[:, 0]] = values - estimate[data_set]
    failed = _lacking(wanted, out)[:, None]
    return np.where(wanted & ~failed, out, np.nan)


def _lacking(wanted: NDArray[np.bool_], values: Floats) -> NDArray[np.bool_]:
    """For each data set and resample, whether a wanted value is not finite."""
    return np.asarray((wanted & ~np.isfinite(values)).any(axis=1))


def at_once(sample: Sample) -> int:
    return max(1, _VALUES_AT_ONCE // sum(array[0].size for array in sample.arrays))


def require_room(name: str, values: int) -> None:
    if values > MOST_VALUES:
        raise ValueError(
            f"the result would hold {values:,} values, over the limit of {MOST_VALUES:,}; lower {name}"
        )


def require_estimate(estimate: Floats) -> None:
    if np.isnan(estimate).all():
        raise ValueError(
            "the statistic is not finite on the data themselves, so there is nothing to resample"
        )


def report_failures(
    failures: int, total: int, what: str, first_error: str | None, stacklevel: int = 3
) -> None:
    """For one data set: warn if some failed, and raise if all did."""
    if not failures:
        return
    cause = f"first with {first_error}" if first_error else "a singular fit or a value that is not finite"
    if failures == total:
        raise ValueError(f"all {total} {what} failed ({cause})")
    warnings.warn(
        f"{failures} of {total} {what} failed ({cause}) and are left out",
        RuntimeWarning,
        stacklevel=stacklevel,
    )
