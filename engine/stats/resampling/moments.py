"""Statistics that are functions of sums: means, variances and correlations."""

from __future__ import annotations

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.sample import Sample
from mcstudy.stats.resampling.schemes import Pairs, Scheme
from mcstudy.stats.resampling.statistic import Statistic
from mcstudy.stats.resampling.sums import Terms, sums_of_others

# A variance that is a smaller share of the mean square has lost too many digits to cancellation.
_SMALLEST_SHARE = 1e-5


class Moments(Statistic):
    """A statistic of each array, from sums of powers of the values less a median of three.

    That is a value of the data but no lone outlier, and sums of tied or whole numbers stay exact.
    """

    def terms(self, deviations: list[Floats]) -> list[Floats]:
        return deviations + [each * each for each in deviations]

    def finish(self, means: Floats, n: Floats) -> Floats:
        """From the terms' means, of shape (data sets, terms, resamples), to the values less `origin`."""
        raise NotImplementedError

    def origin(self, medians: Floats) -> Floats:
        return np.zeros((len(medians), 1))

    def _unit_terms(self, sample: Sample) -> tuple[Floats, Floats]:
        medians = [_median_of_three(array) for array in sample.arrays]
        terms = self.terms([array - median for array, median in zip(sample.arrays, medians, strict=True)])
        if sample.clusters is not None:
            terms.append(np.ones_like(terms[0]))
        return sample.by_unit(np.stack(terms, axis=-1)), self.origin(np.hstack(medians))[..., None]

    def _from_sums(self, sample: Sample, sums: Floats, units: int) -> Floats:
        """Overwrites `sums`."""
        if sample.clusters is None:
            sums /= units
            return self.finish(sums, np.float64(units))  # type: ignore[arg-type]
        return self.finish(sums[:, :-1] / sums[:, -1:], sums[:, -1:])

    def replicates(self, scheme: Scheme) -> Floats | None:
        if not isinstance(scheme, Pairs):
            return None
        sample = scheme.sample
        unit_terms, origin = self._unit_terms(sample)
        values = self._from_sums(sample, Terms(unit_terms).resampled(scheme), sample.units)
        values += origin
        return values

    def changes(self, sample: Sample) -> Floats:
        terms = self._unit_terms(sample)[0].mT
        whole = self._from_sums(sample, terms.sum(axis=-1, keepdims=True), sample.units)
        return self._from_sums(sample, sums_of_others(terms), sample.units - 1) - whole


class Mean(Moments):
    def terms(self, deviations: list[Floats]) -> list[Floats]:
        return deviations

    def finish(self, means: Floats, n: Floats) -> Floats:
        return means

    def origin(self, medians: Floats) -> Floats:
        return medians

    def direct(self, sample: Sample) -> Floats:
        return np.stack([array.mean(axis=1) for array in sample.arrays], axis=1)

    def estimate(self, sample: Sample) -> Floats:
        """Rounded as the replicates are, so that ties with them are exact."""
        terms, origin = self._unit_terms(sample)
        return (self._from_sums(sample, terms.mT.sum(axis=-1, keepdims=True), sample.units) + origin)[..., 0]

    def with_se(self, formula: str | None, scheme: str, clustered: bool) -> Statistic | None:
        super().with_se(formula, scheme, clustered)
        return MeanAndError() if scheme == "pairs" and not clustered else None


class MeanAndError(Moments):
    def finish(self, means: Floats, n: Floats) -> Floats:
        first, second = np.split(means, 2, axis=1)
        return np.concatenate([first, np.sqrt(_spread(first, second) / (n - 1))], axis=1)

    def origin(self, medians: Floats) -> Floats:
        return np.hstack([medians, np.zeros_like(medians)])

    def direct(self, sample: Sample) -> Floats:
        return np.hstack([Mean().direct(sample), np.sqrt(Variance().direct(sample) / sample.n)])


class Variance(Moments):
    def finish(self, means: Floats, n: Floats) -> Floats:
        return _spread(*np.split(means, 2, axis=1)) * (n / (n - 1))

    def direct(self, sample: Sample) -> Floats:
        squares = [np.square(centred(array)).sum(axis=1) for array in sample.arrays]
        return np.stack(squares, axis=1) / (sample.n - 1)


class StandardDeviation(Variance):
    def finish(self, means: Floats, n: Floats) -> Floats:
        return np.sqrt(super().finish(means, n))

    def direct(self, sample: Sample) -> Floats:
        return np.sqrt(super().direct(sample))


class Correlation(Moments):
    def terms(self, deviations: list[Floats]) -> list[Floats]:
        x, y = deviations
        return [x, y, x * x, y * y, x * y]

    def finish(self, means: Floats, n: Floats) -> Floats:
        x, y, xx, yy, xy = np.split(means, 5, axis=1)
        return np.clip((xy - x * y) / (np.sqrt(_spread(x, xx)) * np.sqrt(_spread(y, yy))), -1, 1)

    def direct(self, sample: Sample) -> Floats:
        x, y = map(centred, sample.arrays)
        norms = np.sqrt((x * x).sum(axis=1)) * np.sqrt((y * y).sum(axis=1))
        return np.clip((x * y).sum(axis=1) / norms, -1, 1)[:, None]


def _median_of_three(values: Floats) -> Floats:
    first, middle, last = values[:, :1], values[:, values.shape[1] // 2, None], values[:, -1:]
    return np.maximum(np.minimum(first, middle), np.minimum(np.maximum(first, middle), last))


def _spread(mean: Floats, mean_square: Floats) -> Floats:
    variance = mean_square - mean * mean
    return np.where(variance >= _SMALLEST_SHARE * mean_square, variance, np.nan)


def centred(values: Floats) -> Floats:
    """Exactly 0 for equal values."""
    shifted = values - values[:, :1]
    return shifted - shifted.mean(axis=1, keepdims=True)
