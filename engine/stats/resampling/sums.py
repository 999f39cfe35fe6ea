"""Resampling sums instead of rows: a table of each unit's terms is added up by index."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from mcstudy.numeric.jit import kernel, leaf
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.draws import Indices, Keys, fill_indices
from mcstudy.stats.resampling.schemes import Draw, Pairs, Tile, resamples_a_tile

_BEYOND_THE_CACHE = 200_000


class Terms:
    """Terms of shape (data sets, units, m), laid out so that one load fetches eight of a unit's."""

    def __init__(self, terms: Floats) -> None:
        self.width, terms = terms.shape[2], np.ascontiguousarray(terms)
        self.table = terms[..., 0] if self.width == 1 else in_panels(terms)

    def sums(self, data_sets: slice, indices: Indices) -> Floats:
        """Shape (data sets, resamples, m or more), for m > 1."""
        table = self.table[data_sets]
        out = np.empty((*indices.shape[:2], table.shape[1] * LANES))
        (add_panels if indices.shape[2] < _BEYOND_THE_CACHE else _add_counted)(table, indices, out)
        return out

    def add_into(self, data_sets: slice, indices: Indices, first: int, out: Floats) -> None:
        """Put resample b's sums in `out[:, :, first + b]`."""
        if self.width == 1:
            add_numbers(self.table[data_sets], indices, first, out[:, 0])
        else:
            out[..., first : first + indices.shape[1]] = self.sums(data_sets, indices)[..., : self.width].mT

    def resampled(self, scheme: Pairs) -> Floats:
        """Shape (data sets, m, resamples)."""
        count, units, resamples = len(self.table), scheme.sample.units, scheme.resamples
        out = np.empty((count, self.width, resamples))

        def add_up(tile: Tile, draw: Draw) -> None:
            self.add_into(tile.data_sets, draw.indices, tile.resamples.start, out[tile.data_sets])

        if self.width == 1 and type(scheme) is Pairs and not scheme.members:
            size = min(resamples_a_tile(4 * units), resamples)
            work = partial(add_drawn_numbers, self.table, scheme.keys, out[:, 0])
            in_threads(work, count * -(-resamples // size), 0.5 * size * units)
        else:
            scheme.each_tile(add_up)
        return out


@register_jitable  # called from Python, it gets NumPy's large pages
def in_panels(terms: Floats) -> Floats:
    """Shape (data sets, panels, units, 8)."""
    count, units, width = terms.shape
    table = aligned_zeros((count, -(-width // LANES), units, LANES))
    _fill_panels(terms, table)
    return table


@kernel
def _fill_panels(terms: Floats, table: Floats) -> None:
    count, units, width = terms.shape
    for r in range(count):
        for i in range(units):
            for panel in range(width // LANES):
                store(table, (r, panel, i), load(terms, (r, i, panel * LANES)))
            for k in range(width % LANES):
                table[r, -1, i, k] = terms[r, i, np.uintp(width // LANES * LANES + k)]


@intrinsic
def _two_at(_: Any, indices: Any, place: Any) -> Any:
    """The indices at `place` and after it, in either order, by one load: loads are what limits a sum."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(64)
        first = builder.gep(context.make_array(indices)(context, builder, args[0]).data, [args[1]])
        both = builder.load(builder.bitcast(first, wide.as_pointer()), align=4)
        halves = builder.and_(both, wide(2**32 - 1)), builder.lshr(both, wide(32))
        return context.make_tuple(builder, signature.return_type, halves)

    signature = types.UniTuple(types.uint64, 2)(indices, types.intp)
    return (
        (signature, emit) if (indices.dtype, indices.ndim, indices.layout) == (types.uint32, 1, "C") else None
    )


@leaf
def add_numbers(table: Floats, indices: Indices, first: int, out: Floats) -> None:
    n = indices.shape[2]
    for r in range(out.shape[0]):
        terms = table[r]
        for b in range(indices.shape[1]):
            drawn = indices[r, b]
            s0 = s1 = s2 = s3 = 0.0  # four chains hide the latency of an addition
            for i in range(0, n - 7, 8):
                (i0, i1), (i2, i3) = _two_at(drawn, i), _two_at(drawn, i + 2)
                (i4, i5), (i6, i7) = _two_at(drawn, i + 4), _two_at(drawn, i + 6)
                s0, s1 = s0 + (terms[i0] + terms[i1]), s1 + (terms[i2] + terms[i3])
                s2, s3 = s2 + (terms[i4] + terms[i5]), s3 + (terms[i6] + terms[i7])
            for i in range(np.uintp(n & -8), np.uintp(n)):
                s0 += terms[drawn[i]]
            out[r, np.uintp(first + b)] = (s0 + s1) + (s2 + s3)


@kernel
def add_drawn_numbers(table: Floats, keys: Keys, out: Floats, start: int, stop: int) -> None:
    """Draw and add up tiles, numbered through the data sets. Python between them would find a cold cache."""
    n, resamples = table.shape[1], out.shape[1]
    size = resamples_a_tile(4 * n)
    room = np.empty((min(size, resamples), n), np.uint32)
    for task in range(start, stop):
        r, tile = divmod(task, -(-resamples // size))
        rows = room[: resamples - tile * size]
        fill_indices(keys[r], tile, n, rows.reshape(-1))
        add_numbers(table[r : r + 1], rows.reshape(1, len(rows), n), tile * size, out[r : r + 1])


@leaf
def add_panels(table: Floats, indices: Indices, out: Floats) -> None:
    n = indices.shape[2]
    for r in range(out.shape[0]):
        for panel in range(table.shape[1]):
            terms = table[r, panel]
            for b in range(out.shape[1]):
                drawn = indices[r, b]
                s0 = s1 = s2 = s3 = splat(0.0)
                for i in range(0, n - 3, 4):
                    (i0, i1), (i2, i3) = _two_at(drawn, i), _two_at(drawn, i + 2)
                    s0, s1 = s0 + load(terms, (i0,)), s1 + load(terms, (i1,))
                    s2, s3 = s2 + load(terms, (i2,)), s3 + load(terms, (i3,))
                for i in range(np.uintp(n & -4), np.uintp(n)):
                    s0 += load(terms, (drawn[i],))
                store(out, (r, b, panel * LANES), (s0 + s1) + (s2 + s3))


@kernel
def _add_counted(table: Floats, indices: Indices, out: Floats) -> None:
    """As `add_panels`, but reads a large table in order: only the counts are visited at random."""
    counts = np.empty(table.shape[2], np.uint32)
    for r in range(out.shape[0]):
        for b in range(out.shape[1]):
            for i in range(len(counts)):
                counts[i] = 0
            for i in range(indices.shape[2]):
                counts[indices[r, b, i]] += np.uint32(1)
            for panel in range(table.shape[1]):
                total = splat(0.0)
                for i in range(len(counts)):
                    total += float(counts[i]) * load(table, (r, panel, i))
                store(out, (r, b, panel * LANES), total)


def sums_of_others(terms: Floats) -> Floats:
    """For each unit on the last axis, the sum of the rest. Subtracting an outlier would lose digits."""
    others = np.zeros(terms.shape)
    np.cumsum(terms[..., :-1], axis=-1, out=others[..., 1:])
    others[..., :-1] += np.cumsum(terms[..., :0:-1], axis=-1)[..., ::-1]
    return others
