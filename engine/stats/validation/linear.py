"""Cross-validating weighted least squares."""

from __future__ import annotations

import numpy as np

from mcstudy.stats.resampling.sample import Codes, Sample
from mcstudy.stats.validation.scores import Tally
from mcstudy.stats.validation.splits import Rounds
from mcstudy.stats.validation.updates import score_splits


class RegressionScorer:
    """A row's error is its weight times its squared prediction error; a row of weight 0 has none."""

    first_error = None

    def __init__(self, labels: tuple[str, ...] | None) -> None:
        self.labels = labels

    def score(
        self, sample: Sample, part: slice, rounds: Rounds, tally: Tally, offset: int, first: int
    ) -> None:
        fit, (_, repeats, splits, _) = sample.fit, rounds.bounds.shape
        residuals = fit.residuals[part]
        own = slice(offset + part.start, offset + part.start + len(residuals))
        totals = tally.split_totals, tally.split_sizes, tally.row_totals, tally.row_counts
        outputs = tuple(
            array[own] for array in (tally.output("coef", fit.coef.shape[1:]), tally.failed, *totals)
        )
        whitened = fit.basis[part], residuals, fit.root_weights[part], fit.coef[part], fit.transform[part]
        score_splits(whitened, *rounds, first, outputs)
        unsure = tally.failed[own, first : first + repeats * splits]
        if unsure.any():
            for r, s in np.argwhere(unsure & ~np.isnan(residuals[:, :1])):
                _score_directly(sample, part.start + r, *rounds.rows(r, s), tally, own.start + r, first + s)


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
