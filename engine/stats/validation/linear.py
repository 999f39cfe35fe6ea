"""Cross-validating weighted least squares by updating one fit's sums instead of refitting."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.panels import PANEL_ROWS, add_gram
from mcstudy.stats.resampling.coefficients import clear_of_one
from mcstudy.stats.resampling.refits import refit
from mcstudy.stats.resampling.sample import Codes, Sample
from mcstudy.stats.validation.scores import Tally
from mcstudy.stats.validation.splits import Rounds


class RegressionScorer:
    """A row's error is its weight times its squared prediction error; a row of weight 0 has none."""

    first_error = None

    def __init__(self, labels: tuple[str, ...] | None, row_by_row: bool) -> None:
        self.labels, self.row_by_row = labels, row_by_row

    def score(
        self, sample: Sample, part: slice, rounds: Rounds, tally: Tally, offset: int, first: int
    ) -> None:
        fit, (count, repeats, splits, _) = sample.fit, rounds.bounds.shape
        own = slice(offset + part.start, offset + part.start + count)
        here, p = (own, slice(first, first + repeats * splits)), fit.coef.shape[1]
        basis, residuals, scored = fit.basis[part], fit.residuals[part], fit.root_weights[part] > 0
        scored &= ~np.isnan(residuals)
        if self.row_by_row:
            left_out = residuals / clear_of_one(fit.leverage[part])
            steps, scored = basis * -left_out[..., None], scored & ~np.isnan(left_out)
            tally.split_totals[here] = tally.row_totals[own] = np.where(scored, left_out**2, 0)
            tally.split_sizes[here] = tally.row_counts[own] = scored
        else:
            steps = np.empty((count, repeats * splits, p))
            totals = (
                tally.split_totals[own],
                tally.split_sizes[own],
                tally.row_totals[own],
                tally.row_counts[own],
            )
            score_splits(basis, residuals, scored, fit.coef[part] * 0, *rounds, first, steps, *totals)
        coef = tally.output("coef", (p,))[here]
        coef[...] = fit.coef[part, None] + steps @ fit.transform[part].mT
        unsure, no_fit = np.isnan(steps).any(axis=2), np.isnan(residuals[:, :1])
        tally.failed[here] = unsure | no_fit
        for r, s in np.argwhere(unsure & ~no_fit):
            _score_directly(sample, part.start + r, *rounds.rows(r, s), tally, own.start + r, first + s)


def _score_directly(
    sample: Sample, r: int, train: Codes, test: Codes, tally: Tally, data_set: int, split: int
) -> None:
    """A split fails if its training rows leave a coefficient undetermined that the whole data determine."""
    from mcstudy.stats.regression.linear import wls

    fit = wls(*(array[None] for array in sample.take(r, train)))
    if np.isnan(fit.coef[0, ~sample.fit.aliased[r]]).any():
        return
    roots = sample.fit.root_weights[r]
    test = test[roots[test] > 0]
    X, y = sample.take(r, test)[:2]
    tally.add(data_set, split, test, (roots[test] * (y - fit.predict(X[None])[0])) ** 2)
    tally.outputs["coef"][data_set, split], tally.failed[data_set, split] = fit.coef[0], False


@kernel
def score_splits(
    basis: Floats,
    residuals: Floats,
    scored: NDArray[np.bool_],
    origin: Floats,
    order: Codes,
    bounds: Codes,
    first: int,
    steps: Floats,
    split_totals: Floats,
    split_sizes: Floats,
    row_totals: Floats,
    row_counts: Floats,
) -> None:
    """Fill `steps` with each split's δ, or NaN if it would be inaccurate, and add up the errors.

    `origin` is 0, or NaN for an aliased column. Training sums are the whole data's less the test rows',
    or else the last split's, moved on.
    """
    count, n, p = basis.shape
    whole, gram, panel = np.empty((p + 1, p + 1)), np.empty((p + 1, p + 1)), np.empty((p + 2, PANEL_ROWS))
    sums, step = np.empty((1, 1, (p + 1) * (p + 2) // 2)), np.empty((1, p, 1))
    identity, unused = np.zeros((1, p, p)), np.empty(1)
    for j in range(p):
        identity[0, j, j] = 1.0
    for r in range(count):
        q, e, have_whole = basis[r], residuals[r], False
        for k in range(order.shape[1]):
            rows, start, stop = order[r, k], 0, 0
            for s in range(bounds.shape[2]):
                a, b, c, d = bounds[r, k, s, 0], bounds[r, k, s, 1], bounds[r, k, s, 2], bounds[r, k, s, 3]
                if a == d and b == c + n:
                    if not have_whole:
                        whole[:] = 0.0
                        _add_rows(q, e, rows, 1.0, panel, whole)
                        have_whole = True
                    for i in range(p + 1):
                        for j in range(i + 1):
                            gram[i, j] = whole[i, j]
                    _add_rows(q, e, rows[c:d], -1.0, panel, gram)
                else:
                    if a >= stop:
                        gram[:], start, stop = 0.0, a, a
                    _add_rows(q, e, rows[stop:b], 1.0, panel, gram)
                    _add_rows(q, e, rows[start:a], -1.0, panel, gram)
                    start, stop = a, b
                for i in range(p + 1):
                    for j in range(i + 1):
                        sums[0, 0, i * (i + 1) // 2 + j] = gram[i, j]
                refit(sums, origin[r : r + 1], identity, unused, np.int64(0), step)
                split, sure = k * bounds.shape[2] + s, True
                for j in range(p):
                    steps[r, split, j] = step[0, j, 0] if origin[r, j] == 0 else 0.0
                    sure &= steps[r, split, j] == steps[r, split, j]
                total, size = 0.0, 0
                for position in range(c, d if sure else c):
                    i = rows[position]
                    if scored[r, i]:
                        error = e[i]
                        for j in range(p):
                            error -= q[i, j] * steps[r, split, j]
                        total, size = total + error * error, size + 1
                        row_totals[r, i] += error * error
                        row_counts[r, i] += 1
                split_totals[r, first + split], split_sizes[r, first + split] = total, size


@kernel
def _add_rows(
    basis: Floats, residuals: Floats, rows: Codes, sign: float, panel: Floats, gram: Floats
) -> None:
    p = basis.shape[1]
    for start in range(0, len(rows), PANEL_ROWS):
        count = min(len(rows) - start, PANEL_ROWS)
        for i in range(count):
            source = np.uint64(rows[start + i])
            for j in range(p):
                panel[j, i] = basis[source, j]
            panel[p, i], panel[p + 1, i] = residuals[source], sign
        add_gram(panel, p + 1, count, panel[p + 1], gram)
