"""Passes over a *panel*: some rows of a design, transposed so that every loop runs along the rows.

A panel's rows are padded with zeros to a multiple of eight, so that no pass needs a scalar remainder.
Where a pass takes `Elements`, a stack makes each of those eight places a data set of its own.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, register_jitable

from mcstudy.numeric.jit import leaf, leaf_inline, leaf_reduction, merged, plain_int
from mcstudy.numeric.lanes import LANES, load, prefetch, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.elements import Elements, as_element, zero

# Fits the cache beside its neighbours; a power of two would put all columns in the same cache sets.
PANEL_ROWS = 1032
_STRETCH, _NEAREST_CACHE = 344, 4200  # rows and values: narrow panels are summed a stretch at a time
_MOST_FETCHED = 2**14  # values: more would push the panel out of the cache
_STREAMED_ROWS, _NARROW, _CACHED_VALUES = 64, 8, 2**21


@intrinsic
def read_only(_: Any, array: Any) -> Any:
    """The array as the type that `as_floats` gives, so that a kernel is not compiled a second time."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, args[0])

    return array.copy(readonly=True)(array), emit


@register_jitable
def padded(count: int) -> int:
    return (count + LANES - 1) & -LANES


@register_jitable
def panel_rows(n: int, p: int) -> int:
    """A long, narrow design waits on memory. Short panels let the next one arrive during the sums."""
    return _STREAMED_ROWS if p <= _NARROW and n * (p + 2) > _CACHED_VALUES else PANEL_ROWS


@intrinsic
def _transpose_block(_: Any, X: Any, row: Any, column: Any, centre: Any, panel: Any, place: Any) -> Any:
    """panel[column + j, place + i] = X[row + i, column + j] - centre[column + j], for i < 8 and j < 4.

    Columns past the last are read, from the start of the next row, but not stored.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(argument: int, width: int, *index: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, args[argument])
            pointer = cgutils.get_item_pointer(context, builder, kind, array, index)
            return builder.bitcast(pointer, ir.VectorType(ir.DoubleType(), width).as_pointer())

        def pick(first: Any, second: Any, order: Any) -> Any:
            mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
            return builder.shuffle_vector(first, second, mask)

        number = args[1].type
        rows = [
            builder.load(address(0, 4, builder.add(args[1], number(i)), args[2]), align=8) for i in range(8)
        ]
        a, b, c, d = (pick(rows[i], rows[i + 2], range(8)) for i in (0, 1, 4, 5))
        even, odd = (0, 8, 2, 10, 4, 12, 6, 14), (1, 9, 3, 11, 5, 13, 7, 15)
        width = builder.extract_value(context.make_array(X)(context, builder, args[0]).shape, 1)
        for j in reversed(range(4)):
            pairs, half = odd if j % 2 else even, j // 2 * 2
            values = pick(
                pick(a, b, pairs), pick(c, d, pairs), [half + k for k in (0, 1, 4, 5, 8, 9, 12, 13)]
            )
            target = builder.add(args[2], number(j))
            with builder.if_then(builder.icmp_signed("<", target, width)):
                shift = builder.load(address(3, 1, target), align=8)
                centred = builder.fsub(values, pick(shift, shift, [0] * 8))
                builder.store(centred, address(4, 8, target, args[5]), align=8)

    return types.void(X, types.intp, types.intp, centre, panel, types.intp), emit if X.layout == "C" else None


@leaf_reduction
def load_panel(X: Floats, start: int, count: int, centre: Floats, panel: Floats) -> None:
    """Set panel[j, i] = X[start + i, j] - centre[j] for i below `count`, and pad it. X is C-ordered."""
    n, p = X.shape
    spare_rows = 3 if p == 1 else p % 4 > 0  # that the last block of columns reads into
    whole = max(min(count, n - start - spare_rows), 0) & -LANES
    for i in range(0, whole, LANES):  # X in the order of memory, which the processor fetches ahead
        for j in range(0, p, 4):
            _transpose_block(X, start + i, j, centre, panel, i)
    rest = X[start + whole :]
    for j in range(p if whole < count else 0):
        store(panel, (j, padded(count) - LANES), splat(0.0))
        column, shift = panel[j, whole:], centre[j]
        for i in range(count - whole):
            column[i] = rest[i, j] - shift


@leaf_reduction
def load_rows(
    X: Floats, y: Floats, w: Floats, start: int, count: int, centre: Floats, panel: Floats, weights: Floats
) -> int:
    """Fill a panel of [X y] and its weights. Returns how many are positive; below 0 if one is bad."""
    p, response, given = X.shape[1], y[start:], w[start:]
    load_panel(X, start, count, centre, panel)
    store(panel, (p, padded(count) - LANES), splat(0.0))
    store(weights, (padded(count) - LANES,), splat(0.0))
    shift, used = centre[p], 0
    for i in range(count):
        weight = given[i] if len(w) else 1.0
        panel[p, i], weights[i] = response[i] - shift, weight
        used += (weight > 0) - (0 if weight >= 0 else count)
    return used


@intrinsic
def store_within(_: Any, vector: Any, start: Any, value: Any) -> Any:
    """Put eight values in a vector of any stride from `start` on, except those that would pass its end."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        array, eight = context.make_array(vector)(context, builder, args[0]), args[1].type(LANES)
        room = builder.sub(array.nitems, args[1])
        whole = builder.icmp_signed(">=", room, eight)

        def address(index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, vector, array, [index])

        with builder.if_else(whole if vector.layout == "C" else cgutils.false_bit) as (at_once, singly):
            with at_once:
                builder.store(args[2], builder.bitcast(address(args[1]), args[2].type.as_pointer()), align=8)
            with singly, cgutils.for_range(builder, builder.select(whole, eight, room)) as lane:
                builder.store(
                    builder.extract_element(args[2], lane.index), address(builder.add(args[1], lane.index))
                )

    return types.void(vector, types.intp, value), emit if vector.dtype == types.float64 else None


@leaf_inline
def _fetch_ahead(upcoming: Floats, position: int, limit: int) -> int:
    """Ask for the next two cache lines, and return the new position."""
    prefetch(upcoming, position)
    prefetch(upcoming, position + LANES)
    return min(position + 2 * LANES, limit)


@merged
def add_gram(panel: Floats, size: int, count: int, weights: Floats, gram: Elements) -> None:
    """Add Σ weights[i] panel[j, i] panel[k, i], over i below `count`, to gram[j, k] for k ≤ j < `size`."""
    add_design_gram(panel, size, count, weights, plain_int(-1), read_only(panel), gram)


@leaf
def add_design_gram(
    panel: Floats, size: int, count: int, weights: Floats, intercept: int, upcoming: Floats, gram: Elements
) -> None:
    """`add_gram`, given that column `intercept` is all ones. If that is the first, it needs no products.

    The sums leave memory idle, so the rows that start at `upcoming` are fetched meanwhile: the next
    panel's, or the next data set's in a block.
    """
    whole, fetched, limit = count & -LANES, 0, min(count * upcoming.shape[1], _MOST_FETCHED)
    stretch = _STRETCH if size * _STRETCH <= _NEAREST_CACHE and whole > 1.5 * _STRETCH else max(whole, 1)
    for start in range(0, whole, stretch):
        rows = start, min(start + stretch, whole)
        fetched = _add_stretch(
            panel, size, rows, weights, int(intercept == 0), upcoming, fetched, limit, gram
        )
    for i in range(whole, count):
        for j in range(size):
            for k in range(j + 1):
                gram[j, k] += weights[i] * panel[j, i] * panel[k, i]


@merged
def _add_stretch(
    panel: Floats,
    size: int,
    rows: tuple[int, int],
    weights: Floats,
    first: int,
    upcoming: Floats,
    fetched: int,
    limit: int,
    gram: Elements,
) -> int:
    """Four columns, from `first` on, meet four at a time, with all sums in registers."""
    (start, stop), none = rows, splat(0.0)
    for j in range(first, size, 4):
        for k in range(first, j, 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = none
            for i in range(start, stop, LANES):
                fetched = _fetch_ahead(upcoming, fetched, limit)
                w, x0, x1 = load(weights, (i,)), load(panel, (k, i)), load(panel, (k + 1, i))
                x2, x3, a = load(panel, (k + 2, i)), load(panel, (k + 3, i)), w * load(panel, (j, i))
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                if j + 1 < size:
                    b = w * load(panel, (j + 1, i))
                    b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
                if j + 2 < size:
                    c = w * load(panel, (j + 2, i))
                    c0, c1, c2, c3 = c0 + c * x0, c1 + c * x1, c2 + c * x2, c3 + c * x3
                if j + 3 < size:
                    d = w * load(panel, (j + 3, i))
                    d0, d1, d2, d3 = d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3
            _add_totals(gram, j, k, size, (a0, a1, a2, a3))
            _add_totals(gram, j + 1, k, size, (b0, b1, b2, b3))
            _add_totals(gram, j + 2, k, size, (c0, c1, c2, c3))
            _add_totals(gram, j + 3, k, size, (d0, d1, d2, d3))
        a0 = b0 = b1 = c0 = c1 = c2 = d0 = d1 = d2 = d3 = weight = s0 = s1 = s2 = s3 = none
        for i in range(start, stop, LANES):
            fetched = _fetch_ahead(upcoming, fetched, limit)
            w, x0 = load(weights, (i,)), load(panel, (j, i))
            a = w * x0
            weight, s0, a0 = weight + w, s0 + a, a0 + a * x0
            if j + 1 < size:
                x1 = load(panel, (j + 1, i))
                b = w * x1
                s1, b0, b1 = s1 + b, b0 + b * x0, b1 + b * x1
                if j + 2 < size:
                    x2 = load(panel, (j + 2, i))
                    c = w * x2
                    s2, c0, c1, c2 = s2 + c, c0 + c * x0, c1 + c * x1, c2 + c * x2
                    if j + 3 < size:
                        x3 = load(panel, (j + 3, i))
                        d = w * x3
                        s3, d0, d1, d2, d3 = s3 + d, d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3
        if first:
            if j == first:
                gram[0, 0] += as_element(weight, gram)
            for step in range(min(4, size - j)):
                gram[j + step, 0] += as_element((s0, s1, s2, s3)[step], gram)
        _add_totals(gram, j, j, size, (a0, none, none, none))
        _add_totals(gram, j + 1, j, size, (b0, b1, none, none))
        _add_totals(gram, j + 2, j, size, (c0, c1, c2, none))
        _add_totals(gram, j + 3, j, size, (d0, d1, d2, d3))
    return fetched


@leaf_inline
def _add_totals(gram: Elements, j: int, k: int, size: int, sums: Any) -> None:
    if j < size:
        line, first = np.uintp(j), np.uintp(k)  # unsigned indices need no test for wrapping around
        for step in range(4):
            if k + step <= j:
                gram[line, first + np.uintp(step)] += as_element(sums[step], gram)


@leaf_reduction
def combine(panel: Floats, size: int, count: int, multiples: Elements, out: Floats) -> None:
    """Set out[i] = Σ multiples[j] panel[j, i] over j below `size`, padding included."""
    combine_between(panel, size, plain_int(0), padded(count), multiples, out)


@leaf_inline
def combine_between(
    panel: Floats, size: int, start: int, stop: int, multiples: Elements, out: Floats
) -> None:
    whole = start + ((stop - start) & (-4 * LANES))
    for i in range(start, whole, 4 * LANES):
        a = b = c = d = splat(0.0)
        for j in range(size):
            m = multiples[j]
            a, b = a + m * load(panel, (j, i)), b + m * load(panel, (j, i + LANES))
            c, d = c + m * load(panel, (j, i + 2 * LANES)), d + m * load(panel, (j, i + 3 * LANES))
        store(out, (i,), a)
        store(out, (i + LANES,), b)
        store(out, (i + 2 * LANES,), c)
        store(out, (i + 3 * LANES,), d)
    for i in range(whole, stop, LANES):
        a = splat(0.0)
        for j in range(size):
            a += multiples[j] * load(panel, (j, i))
        store(out, (i,), a)


@leaf_reduction
def clear(matrix: Elements) -> None:
    for i in range(matrix.size):
        matrix.flat[i] = zero(matrix)


@leaf_reduction
def dot(first: Floats, second: Floats, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += first[i] * second[i]
    return result
