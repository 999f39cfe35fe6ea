"""Scoring a regression's splits by updating the sums of one whitened fit instead of refitting.

The `table` holds each row's [q, e] in panels of eight columns, with shape (panels, n, 8).
"""

from typing import Any, NamedTuple

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store, total
from mcstudy.stats.arrays import Floats, row
from mcstudy.stats.regression.core import fit_into, workspace
from mcstudy.stats.regression.panels import to_cache_line
from mcstudy.stats.regression.status import OK
from mcstudy.stats.resampling.draws import Indices
from mcstudy.stats.resampling.refits import SMALLEST_PIVOT, refit
from mcstudy.stats.resampling.sample import Codes
from mcstudy.stats.resampling.whitening import fill_maps

_ROWS_AT_ONCE = 64  # few enough to stay in the cache while each tile of the Gram matrix passes over them


class _Fit(NamedTuple):
    """One data set's whitened fit. Every line of values is as long as a row of the table."""

    table: Floats
    weights: Floats
    coef: Floats
    moves: Floats  # line k: what a unit of δₖ adds to the coefficients
    line: Floats  # a split's [−δ, 1]
    refitted: Floats
    in_basis: Floats  # 1 for q, and 0 after it


def table_room(n: int, p: int) -> Floats:
    """From NumPy, which gives a large array large pages: the table's rows are visited at random."""
    return np.empty(((p // LANES + 1) * n + 1) * LANES)


@kernel
def score_splits(
    X: Floats,
    y: Floats,
    w: Floats,
    room: Floats,
    order: Indices,
    bounds: Codes,
    row_by_row: bool,
    offset: int,
    first: int,
    outputs: Any,
) -> bool:
    """Add each split's errors to a `Tally`'s arrays, or mark it as failed if they would be inaccurate.

    Returns whether any split failed in a data set that could be fitted.
    """
    (count, n, p), splits, width = (
        X.shape,
        order.shape[1] * bounds.shape[2],
        (X.shape[2] // LANES + 1) * LANES,
    )
    table = room[to_cache_line(room) :][: n * width].reshape(width // LANES, n, LANES)
    space, residuals, memory = workspace(n, p), np.empty(n), aligned_zeros((4 * width + 4, width))
    whole, gram = memory[:width], memory[width : 2 * width]
    inverse, moves, coef = memory[2 * width : 3 * width], memory[3 * width : 4 * width], memory[-1]
    sums, steps = np.zeros((1, LANES, (p + 1) * (p + 2) // 2 + LANES)), np.empty((1, p, LANES))
    identity, origin, window = np.zeros((1, p, p)), np.empty((1, p)), np.empty(2, np.intp)
    inverse[p, p] = memory[-2, p] = 1.0
    for j in range(p):
        whole[j, j] = identity[0, j, j] = memory[-4, j] = 1.0
    df, unsure = np.zeros(1), False  # no standard errors are wanted
    for r in range(count):
        fit = _Fit(table, row(w, r), coef, moves, memory[-2], memory[-3], memory[-4])
        solution = fit_into(X[r], y[r], fit.weights, space, coef[:p], residuals)
        if solution.status != OK:
            for split in range(first, first + splits):
                _fail(outputs, offset + r, split)
            continue
        fill_maps(space, solution.intercept, inverse, moves.T)
        _fill_table(X[r], residuals, space.centre, inverse, fit)
        if row_by_row:
            unsure |= _score_rows(fit, outputs, offset + r)
            continue
        for j in range(p):
            origin[0, j] = 0.0 * coef[j]
        own = row(order, r), row(bounds, r)
        window[0] = window[1] = 0
        for start in range(0, splits, LANES):
            batch = min(LANES, splits - start)
            _training_sums(table, p, own, start, batch, window, whole, gram, sums[0])
            refit(sums, origin, identity, df, np.int64(0), steps)
            unsure |= _score(fit, own, start, batch, steps[0], outputs, offset + r, first)
    return unsure


@leaf_inline
def _fill_table(X: Floats, residuals: Floats, centre: Floats, inverse: Floats, fit: _Fit) -> None:
    """√w [x − centre, e] `inverse`, which is triangular. Four rows at a time; the last may repeat."""
    (n, p), table = X.shape, fit.table
    for start in range(0, n, 4):
        i0, i1 = np.uint64(start), np.uint64(min(start + 1, n - 1))
        i2, i3 = np.uint64(min(start + 2, n - 1)), np.uint64(min(start + 3, n - 1))
        for a in range(len(table)):
            m = load(inverse, (p, a * LANES))
            z0, z1, z2, z3 = residuals[i0] * m, residuals[i1] * m, residuals[i2] * m, residuals[i3] * m
            for j in range(np.uint64(min(p, (a + 1) * LANES))):
                m, c = load(inverse, (j, a * LANES)), splat(centre[j])
                z0, z1 = z0 + (X[i0, j] - c) * m, z1 + (X[i1, j] - c) * m
                z2, z3 = z2 + (X[i2, j] - c) * m, z3 + (X[i3, j] - c) * m
            for i, z in ((i0, z0), (i1, z1), (i2, z2), (i3, z3)):
                store(table, (a, i), z * np.sqrt(fit.weights[i]) if len(fit.weights) else z)


@leaf_inline
def _training_sums(
    table: Floats,
    p: int,
    rounds: Any,
    start: int,
    batch: int,
    window: Codes,
    whole: Floats,
    gram: Floats,
    sums: Floats,
) -> None:
    """Fill `sums` for a batch of splits: the whole data's less the test rows', or the last split's moved on.

    `window` holds the positions that the last split trained on. Over the whole data Σ q q′ = I and
    Σ q e = 0; Σ e² is left out of `whole`, as the coefficients do not depend on it.
    """
    order, n = rounds[0], table.shape[1]
    for lane in range(batch):
        k, s, (a, b, c, d) = _place(rounds, start + lane)
        if a == d and b == c + n:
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
            for j in range(0, i + 1, LANES):  # the next row overwrites the excess
                store(sums, (lane, i * (i + 1) // 2 + j), load(gram, (i, j)))


@leaf_inline
def _place(rounds: Any, split: int) -> tuple[int, int, Any]:
    """A split's round, its place in the round, and its bounds."""
    order, bounds = rounds
    k, s = (0, split) if len(order) == 1 else divmod(split, bounds.shape[1])
    own = min(k, len(bounds) - 1)
    return k, s, (bounds[own, s, 0], bounds[own, s, 1], bounds[own, s, 2], bounds[own, s, 3])


@leaf
def _add_rows(table: Floats, rows: Indices, sign: float, base: Floats, keep: float, gram: Floats) -> None:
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


@leaf_inline
def _score(
    fit: _Fit, rounds: Any, start: int, batch: int, steps: Floats, outputs: Any, r: int, first: int
) -> bool:
    table, line, unsure = fit.table, fit.line, False
    for lane in range(batch):
        split, sure = first + start + lane, True
        for j in range(len(steps)):
            line[j] = -steps[j, lane] if fit.coef[j] == fit.coef[j] else 0.0
            sure &= line[j] == line[j]
        if not sure:
            unsure = _fail(outputs, r, split)
            continue
        k, _, (_, _, c, d) = _place(rounds, start + lane)
        squares, size = 0.0, 0
        for position in range(c, d):
            i, terms = rounds[0][k, np.uint64(position)], splat(0.0)
            for panel in range(len(table)):
                terms += load(table, (panel, i)) * load(line, (panel * LANES,))
            error = total(terms)
            squares, size = squares + error * error, size + _record_row(fit, outputs, r, i, error)
        _record_split(fit, outputs, r, split, squares, size, -1.0)
    return unsure


@leaf_inline
def _score_rows(fit: _Fit, outputs: Any, r: int) -> bool:
    """Without row i, its error is e / (1 − q′q), and δ is −q times that."""
    table, line, p, unsure = fit.table, fit.line, outputs[0].shape[2], False
    for i in range(table.shape[1]):
        squares = splat(0.0)
        for a in range(len(table)):
            z = load(table, (a, i))
            store(line, (a * LANES,), z)
            squares += z * load(fit.in_basis, (a * LANES,)) * z
        left = 1.0 - total(squares)
        if left > SMALLEST_PIVOT:
            error = line[np.uint64(p)] / left
            size = _record_row(fit, outputs, r, i, error)
            _record_split(fit, outputs, r, i, error * error, size, -error)
        else:
            unsure = _fail(outputs, r, i)
    return unsure


@leaf_inline
def _record_row(fit: _Fit, outputs: Any, r: int, i: Any, error: float) -> int:
    """Returns whether the row counts. Only one of weight 0 is all zeros, so the weights are seldom read."""
    _, _, _, _, row_totals, row_counts = outputs
    if len(fit.weights) and not error and not fit.weights[i]:
        return 0
    row_totals[np.uint64(r), i] += error * error
    row_counts[np.uint64(r), i] += 1
    return 1


@leaf_inline
def _record_split(
    fit: _Fit, outputs: Any, r: int, split: int, squares: float, size: int, factor: float
) -> None:
    """δ is `factor` times `fit.line`."""
    coef, _, split_totals, split_sizes, _, _ = outputs
    at, p = (np.uint64(r), np.uint64(split)), coef.shape[2]
    split_totals[at], split_sizes[at] = squares, size
    for a in range(0, p, LANES):
        change = splat(0.0)
        for k in range(np.uint64(p)):
            change += fit.line[k] * load(fit.moves, (k, a))
        store(fit.refitted, (0,), load(fit.coef, (a,)) + factor * change)
        for j in range(LANES):  # a fixed count is unrolled
            if a + j < p:
                coef[at[0], at[1], np.uint64(a + j)] = fit.refitted[j]


@leaf_inline
def _fail(outputs: Any, r: int, split: int) -> bool:
    coef, failed = outputs[0], outputs[1]
    for j in range(coef.shape[2]):
        coef[r, split, j] = np.nan
    failed[r, split] = True
    return True
