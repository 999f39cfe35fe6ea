"""Scoring a regression's splits by updating the sums of one whitened fit instead of refitting.

The `table` holds each row's [q, e] in panels of eight columns, with shape (panels, n, 8).
"""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.refits import SMALLEST_PIVOT, refit
from mcstudy.stats.resampling.sample import Codes

_ROWS_AT_ONCE = 64  # few enough to stay in the cache while each tile of the Gram matrix passes over them


@kernel
def score_splits(whitened: Any, order: Codes, bounds: Codes, first: int, outputs: Any) -> None:
    """Add each split's errors to a `Tally`'s arrays, or mark it as failed if they would be inaccurate."""
    basis, residuals, _, coef, _ = whitened
    count, n, p = basis.shape
    panels, splits = p // LANES + 1, bounds.shape[1] * bounds.shape[2]
    table, line = aligned_zeros((panels, n, LANES)), np.zeros(panels * LANES)
    grams = np.empty((2, panels * LANES, panels * LANES))
    sums, steps = np.zeros((1, LANES, (p + 1) * (p + 2) // 2)), np.empty((1, p, LANES))
    identity, origin, window = np.zeros((1, p, p)), np.empty((1, p)), np.empty(3, np.intp)
    line[p], df = 1.0, np.zeros(1)  # `line` is [−δ, 1]; no standard errors are wanted
    for r in range(count):
        for j in range(p):
            identity[0, j, j], origin[0, j] = 1.0, 0.0 * coef[r, j]
            for i in range(n):
                table[j // LANES, i, j % LANES] = basis[r, i, j]
        for i in range(n):
            table[panels - 1, i, p % LANES] = residuals[r, i]
        own_order, own_bounds = order[min(r, len(order) - 1)], bounds[min(r, len(bounds) - 1)]
        window[0] = window[1] = window[2] = 0
        for start in range(0, splits, LANES):
            batch = min(LANES, splits - start)
            if _training_sums(table, own_order, own_bounds, start, batch, window, grams, sums[0], steps[0]):
                refit(sums, origin, identity, df, np.int64(0), steps)
            _score(table, whitened, r, own_order, own_bounds, start, batch, steps[0], line, first, outputs)


@leaf
def _training_sums(
    table: Floats,
    order: Codes,
    bounds: Codes,
    start: int,
    batch: int,
    window: Codes,
    grams: Floats,
    sums: Floats,
    steps: Floats,
) -> bool:
    """Fill `sums` for a batch of splits: the whole data's less the test rows', or the last split's moved on.

    `window` holds the positions that the last split trained on, and whether the whole data's are known.
    If each split leaves out one row, fill `steps` by the closed form instead and return False.
    """
    p, n, whole, gram = len(steps), table.shape[1], grams[0], grams[1]
    single = True
    for lane in range(batch):
        k, s = _place(bounds, start + lane)
        single &= bounds[k, s, 3] - bounds[k, s, 2] == 1 and bounds[k, s, 1] == bounds[k, s, 2] + n
    for lane in range(batch):
        k, s = _place(bounds, start + lane)
        a, b, c, d = bounds[k, s, 0], bounds[k, s, 1], bounds[k, s, 2], bounds[k, s, 3]
        if single:
            _leave_out(table, order[k, c], steps, lane)
            continue
        if a == d and b == c + n:
            if not window[2]:
                _add_rows(table, order[k], 1.0, whole, 0.0, whole)
                window[2] = 1
            _add_rows(table, order[k, c:d], -1.0, whole, 1.0, gram)
        else:
            fresh = s == 0 or a >= window[1]
            _add_rows(
                table, order[k, (a if fresh else window[1]) : b], 1.0, gram, 0.0 if fresh else 1.0, gram
            )
            if not fresh and a > window[0]:
                _add_rows(table, order[k, window[0] : a], -1.0, gram, 1.0, gram)
            window[0], window[1] = a, b
        for i in range(p + 1):
            for j in range(i + 1):
                sums[lane, np.uint64(i * (i + 1) // 2 + j)] = gram[i, j]
    return not single


@leaf_inline
def _place(bounds: Codes, split: int) -> tuple[int, int]:
    return (0, split) if len(bounds) == 1 else divmod(split, bounds.shape[1])


@leaf_inline
def _leave_out(table: Floats, i: int, steps: Floats, lane: int) -> None:
    p, left = len(steps), 1.0
    for j in range(p):
        left -= table[j // LANES, i, j % LANES] ** 2
    error = table[p // LANES, i, p % LANES] / left if left > SMALLEST_PIVOT else np.nan
    for j in range(p):
        steps[j, lane] = -error * table[j // LANES, i, j % LANES]


@leaf
def _add_rows(table: Floats, rows: Codes, sign: float, base: Floats, keep: float, gram: Floats) -> None:
    """Set the lower triangle of `gram` to `sign` Σ z z' over the rows, plus `base` if `keep` is not 0."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        source = gram if start else base
        for a in range(len(table)):
            for b in range(a + 1):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
                for position in range(start, min(start + _ROWS_AT_ONCE, len(rows))):
                    i = np.uint64(rows[np.uint64(position)])
                    z, x = load(table, (b, i)), table[a, i]
                    s0, s1, s2, s3 = s0 + x[0] * z, s1 + x[1] * z, s2 + x[2] * z, s3 + x[3] * z
                    s4, s5, s6, s7 = s4 + x[4] * z, s5 + x[5] * z, s6 + x[6] * z, s7 + x[7] * z
                found = (s0, s1, s2, s3, s4, s5, s6, s7)
                for j in range(LANES):
                    place = (a * LANES + j, b * LANES)
                    store(
                        gram, place, sign * found[j] + (load(source, place) if start or keep else splat(0.0))
                    )


@leaf
def _score(
    table: Floats,
    whitened: Any,
    r: int,
    order: Codes,
    bounds: Codes,
    start: int,
    batch: int,
    steps: Floats,
    line: Floats,
    first: int,
    outputs: Any,
) -> None:
    _, residuals, root_weights, coef, transform = whitened
    refitted, failed, split_totals, split_sizes, row_totals, row_counts = outputs
    p = len(steps)
    for lane in range(batch):
        split, sure = np.uint64(first + start + lane), residuals[r, 0] == residuals[r, 0]
        for j in range(p):
            line[j] = -steps[j, lane] if coef[r, j] == coef[r, j] else 0.0
            sure &= line[j] == line[j]
        failed[r, split] = not sure
        if not sure:
            continue
        for j in range(p):
            value = coef[r, j]
            for m in range(p):
                value -= transform[r, j, m] * line[m]
            refitted[r, split, j] = value
        k, s = _place(bounds, start + lane)
        squares, size = 0.0, 0
        for position in range(bounds[k, s, 2], bounds[k, s, 3]):
            i, terms = np.uint64(order[k, np.uint64(position)]), splat(0.0)
            for panel in range(len(table)):
                terms += load(table, (panel, i)) * load(line, (panel * LANES,))
            error = total(terms)
            # Only a row of weight 0 is all zeros, so the weights are seldom read.
            if error or root_weights[r, i]:
                squares, size = squares + error * error, size + 1
                row_totals[r, i] += error * error
                row_counts[r, i] += 1
        split_totals[r, split], split_sizes[r, split] = squares, size
