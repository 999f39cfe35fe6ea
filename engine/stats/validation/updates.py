"""Scoring a regression's splits by updating its Gram matrix instead of refitting."""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, leaf_inline, plain_int
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store, total
from mcstudy.stats.arrays import Floats, row
from mcstudy.stats.regression.panels import padded
from mcstudy.stats.regression.stacks import gather, new_stack
from mcstudy.stats.resampling.draws import Indices
from mcstudy.stats.resampling.refits import solve_stack
from mcstudy.stats.resampling.sample import Codes
from mcstudy.stats.validation.tables import Table, add_rows, combine, fill_table, least_pivot, table_in

_BATCH = 2 * LANES  # splits; with no more folds than this, each row enters one Gram matrix only


@kernel
def score_splits(
    X: Floats,
    y: Floats,
    w: Floats,
    whitened: bool,
    room: Floats,
    order: Indices,
    bounds: Codes,
    offset: int,
    first: int,
    outputs: Any,
) -> bool:
    """Add to a `Tally`'s arrays, from data set `offset` and split `first` on.

    A split whose fit would be inaccurate is marked as failed; on `whitened` data, only the splits so marked
    are tried. Returns whether a split failed in a data set of valid values.
    """
    (count, n, p), splits, unsure = X.shape, order.shape[1] * bounds.shape[2], False
    table = table_in(room, n, p, whitened)
    height, width = table.rows.shape[1] + 1, padded(p + 1)
    # Each Gram matrix has a further, last row: the least pivots that it must have.
    grams = aligned_zeros((min(splits, _BATCH) + 1, height, width))
    stack, factor, coef = new_stack((height, width)), new_stack((p + 1, p + 1)), new_stack((p, plain_int(1)))
    flat_grams, flat_stack = grams.reshape(len(grams), -1), stack.reshape(-1, LANES)
    floors, coef, held = stack[-1], coef.reshape(p, LANES), np.zeros(3, np.intp)
    complements = bounds[0, 0, 0, 0] == bounds[0, 0, 0, 3]
    for r in range(count):
        weights, rounds, at = row(w, r), (row(order, r), row(bounds, r)), offset + r
        valid, intercept = fill_table(X[r], y[r], weights, table)
        for start in range(0, splits, _BATCH):
            batch = min(_BATCH, splits - start)
            if complements:
                _subtract_tests(table, p, rounds, start, batch, grams)
            else:
                _move_window(table, p, rounds, start, batch, held, grams)
            for slot in range(batch):
                lane, split = slot % LANES, first + start + slot
                if not lane:
                    gather(flat_grams, slot, batch, plain_int(1), flat_stack)
                    solve_stack(stack, floors, factor, coef)
                if _is_open(table, outputs, at, split, valid and coef[0, lane] == coef[0, lane]):
                    k, _, (_, _, c, d) = _place(rounds, start + slot)
                    _score(table, weights, intercept, coef, lane, rounds[0], k, c, d, outputs, at, split)
                unsure |= valid & outputs[1][at, split]
    return unsure


@leaf_inline
def _place(rounds: Any, split: int) -> tuple[int, int, Any]:
    """A split's round, its place in the round, and its bounds."""
    order, bounds = rounds
    k, s = (0, split) if len(order) == 1 else divmod(split, bounds.shape[1])
    own = min(k, len(bounds) - 1)
    return k, s, (bounds[own, s, 0], bounds[own, s, 1], bounds[own, s, 2], bounds[own, s, 3])


@leaf_inline
def _subtract_tests(table: Table, p: int, rounds: Any, start: int, batch: int, grams: Floats) -> None:
    """For splits that train on all but their test rows. `grams[-1]` keeps the whole data's matrix."""
    order, whole, covered = rounds[0], grams[-1], 0
    if not start:
        whole.fill(0.0)
    for slot in range(batch):
        k, _, (_, _, c, d) = _place(rounds, start + slot)
        grams[slot].fill(0.0)
        add_rows(table.rows, order[k, c:d], 1.0, grams[slot])
        if not (start or k):
            combine(whole, 1.0, grams[slot], whole)
            covered = d
    if not start:
        add_rows(table.rows, order[0, covered:], 1.0, whole)
        for j in range(p):
            whole[-1, j] = least_pivot(table, j, whole[j, j])
    for slot in range(batch):
        combine(whole, -1.0, grams[slot], grams[slot])


@leaf_inline
def _move_window(
    table: Table, p: int, rounds: Any, start: int, batch: int, held: Codes, grams: Floats
) -> None:
    """For splits that train on a run of positions. `grams[-1]` keeps the last split's matrix.

    `held` has that split's first and last bound, and where the sums last began afresh: they do so
    whenever all their rows have been replaced, so that rounding errors cannot pile up.
    """
    order, gram = rounds[0], grams[-1]
    for slot in range(batch):
        k, s, (a, b, _, _) = _place(rounds, start + slot)
        if s == 0 or a >= held[2]:
            gram.fill(0.0)
            held[0], held[1], held[2] = a, a, b
        add_rows(table.rows, order[k, held[1] : b], 1.0, gram)
        for j in range(p):
            gram[-1, j] = max(least_pivot(table, j, gram[j, j]), gram[-1, j] or -1.0)
        if a > held[0]:
            add_rows(table.rows, order[k, held[0] : a], -1.0, gram)
        held[0], held[1] = a, b
        combine(gram, 0.0, gram, grams[slot])


@leaf_inline
def _score(
    table: Table,
    weights: Floats,
    intercept: int,
    coef: Floats,
    lane: int,
    order: Indices,
    k: int,
    start: int,
    stop: int,
    outputs: Any,
    r: int,
    split: int,
) -> None:
    """Score the rows `order[k, start:stop]` with the centred coefficients in one lane of `coef`."""
    p, line, at = len(coef), table.line, (np.uintp(r), np.uintp(split))
    at_origin = table.centre[p]
    store(line, (p,), splat(0.0))
    for j in range(p):
        line[j] = outputs[0][at[0], j, at[1]] = coef[j, lane]
        at_origin -= table.centre[j] * coef[j, lane]
    line[p] = -1.0
    if intercept >= 0:
        outputs[0][at[0], intercept, at[1]] += at_origin
    squares, size = 0.0, 0
    for position in range(start, stop):
        i = order[np.uintp(k), np.uintp(position)]
        terms = load(table.rows, (i, 0)) * load(line, (0,))
        for a in range(LANES, p + 1, LANES):
            terms += load(table.rows, (i, a)) * load(line, (a,))
        error = total(terms)
        squares, size = squares + error * error, size + _record_row(weights, outputs, r, i, error)
    outputs[2][at], outputs[3][at] = squares, size


@leaf_inline
def _is_open(table: Table, outputs: Any, r: int, split: int, sound: bool) -> bool:
    """Whether to score a split now. One that was waiting for this and is not `sound` fails."""
    coef, failed, at = outputs[0], outputs[1], (np.uintp(r), np.uintp(split))
    if table.whitened and not failed[at]:
        return False
    failed[at] = not sound
    for j in range(0 if sound else coef.shape[1]):
        coef[at[0], j, at[1]] = np.nan
    return sound


@leaf_inline
def _record_row(weights: Floats, outputs: Any, r: int, i: Any, error: float) -> int:
    """Returns whether the row counts. Only one of weight 0 is all zeros, so the weights are seldom read."""
    _, _, _, _, row_totals, row_counts = outputs
    if len(weights) and not error and not weights[i]:
        return 0
    row_totals[np.uintp(r), i] += error * error
    row_counts[np.uintp(r), i] += 1
    return 1
