"""Cross-validating weighted least squares."""

from __future__ import annotations

import numpy as np

from mcstudy.stats.arrays import as_floats
from mcstudy.stats.resampling.sample import Codes, Sample
from mcstudy.stats.validation.scores import Tally
from mcstudy.stats.validation.splits import Rounds
from mcstudy.stats.validation.updates import score_splits, table_room

_NO_WEIGHTS = as_floats("weights", np.empty((1, 0)))


class RegressionScorer:
    """A row's error is its weight times its squared prediction error; a row of weight 0 has none."""

    first_error = None

    def __init__(self, labels: tuple[str, ...] | None) -> None:
        self.labels = labels

    def score(
        self, sample: Sample, part: slice, rounds: Rounds, tally: Tally, offset: int, first: int
    ) -> None:
        X, y, *weights = [
            as_floats("data", array[part]) if array.flags.writeable else array[part]
            for array in sample.arrays
        ]
        start, coef = offset + part.start, tally.output("coef", X.shape[2:], preset=False)
        totals = tally.split_totals, tally.split_sizes, tally.row_totals, tally.row_counts
        w = weights[0] if weights else _NO_WEIGHTS
        if not score_splits(
            X, y, w, table_room(*X.shape[1:]), *rounds, start, first, (coef, tally.failed, *totals)
        ):
            return
        unsure = tally.failed[start : start + len(X), first : first + rounds.total]
        with np.errstate(all="ignore"):
            for r, s in np.argwhere(unsure & ~np.isnan(sample.fit.residuals[part, :1])):
                _score_directly(sample, part.start + r, *rounds.rows(r, s), tally, start + r, first + s)


def _score_directly(
    sample: Sample, r: int, train: Codes, test: Codes, tally: Tally, data_set: int, split: int
) -> None:
    """A split fails if its training rows leave a coefficient undetermined that the whole data determine."""
    from mcstudy.stats.regression.linear import wls

    X, y, *weights = (array[None] for array in sample.take(r, train))
    fit = wls(X, y, weights[0] if weights else None)
    if np.isnan(fit.coef[0, ~sample.fit.aliased[r]]).any():
        return
    roots = sample.fit.root_weights[r]
    test = test[roots[test] > 0]
    X, y = sample.take(r, test)[:2]
    tally.add(data_set, split, test, (roots[test] * (y - fit.predict(X[None])[0])) ** 2)
    tally.outputs["coef"][data_set, split], tally.failed[data_set, split] = fit.coef[0], False
