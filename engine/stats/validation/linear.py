"""Cross-validating weighted least squares."""

from __future__ import annotations

import numpy as np

from mcstudy.stats.arrays import Floats, as_floats
from mcstudy.stats.regression.inputs import ABSENT
from mcstudy.stats.resampling.sample import Codes, Sample
from mcstudy.stats.validation.leverages import score_rows
from mcstudy.stats.validation.scores import Tally
from mcstudy.stats.validation.splits import Rounds
from mcstudy.stats.validation.tables import table_room
from mcstudy.stats.validation.updates import score_splits


class RegressionScorer:
    """A row's error is its weight times its squared prediction error; a row of weight 0 has none."""

    first_error = None

    def __init__(self, labels: tuple[str, ...] | None, shift: Floats | None) -> None:
        self.labels, self.shift = labels, shift

    def score(
        self, sample: Sample, part: slice, rounds: Rounds, tally: Tally, offset: int, first: int
    ) -> None:
        """From the data's sums; where those are ill-conditioned, from whitened ones; else by refitting."""
        X, y, w = [*sample.arrays, ABSENT][:3]
        if part.start or part.stop < len(X):
            X, y, w = X[part], y[part], w if w is ABSENT else w[part]
        if X.flags.writeable:
            X, y, w = as_floats("X", X), as_floats("y", y), as_floats("weights", w)
        start, coef = offset + part.start, tally.coefficients(X.shape[2])
        outputs = (
            coef,
            tally.failed,
            tally.split_totals,
            tally.split_sizes,
            tally.row_totals,
            tally.row_counts,
        )
        if rounds.bounds is None:
            unsure = score_rows(X, y, w, start, outputs)
        else:
            rest = table_room(*X.shape[1:]), rounds.order, rounds.bounds, start, first, outputs
            unsure = score_splits(X, y, w, False, *rest)
        if not unsure:
            return
        fit, place = sample.fit, (slice(start, start + len(X)), slice(first, first + rounds.total))
        with np.errstate(all="ignore"):
            if rounds.bounds is not None:
                waiting, steps = tally.failed[place].copy(), coef.mT[place]
                whitened = fit.basis[part], fit.residuals[part], np.sign(fit.root_weights[part])
                X, y, w = (as_floats("data", each) for each in whitened)
                score_splits(X, y, w, True, *rest)
                np.copyto(
                    steps, fit.coef[part, None] + steps @ fit.transform[part].mT, where=waiting[..., None]
                )
            for r, s in np.argwhere(tally.failed[place] & ~np.isnan(fit.residuals[part, :1])):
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
