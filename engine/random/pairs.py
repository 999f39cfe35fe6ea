"""Bits, uniforms and normals for a block. Counter element j gives a row's values 2j and 2j + 1.

A `stream` is (key, call, first replication), and the type of `per_row` keeps the vectors full:

- None: one long row, which lifts part of Philox out of the loop;
- a number: short rows of that many pairs each, as one run;
- True: rows of a single value, as one run.

All give the same values. The kernels write whole steps, past the end if need be.
"""

from typing import Any

from numba import uint64

from mcstudy.numeric.elementary import as_bits, as_float, multiply_add
from mcstudy.numeric.interleaving import STEP, interleaved
from mcstudy.numeric.jit import inline, leaf
from mcstudy.numeric.lanes import LANES, load, store
from mcstudy.random.counter import LOW, philox, to_normals, to_uniform

Stream = tuple[int, int, int]


@inline
def whole_steps(values: int) -> int:
    """The pairs that hold `values`, rounded up so that the loop has no scalar remainder."""
    return (values + 2 * STEP - 1) // (2 * STEP) * STEP


@inline
def locate(i: int, first: int, per_row: int) -> tuple[Any, Any]:
    """i mod per_row and first + i div per_row, in the low 32 bits: vectors have no integer division."""
    centred = as_float(as_bits(2.0**52) + 2 * i) - (2.0**52 + (per_row - 1))
    replication = uint64(as_bits(multiply_add(centred, 0.5 / per_row, 1.5 * 2.0**52 + first)))
    return uint64(i + first * per_row) - (replication & LOW) * (uint64(per_row) & LOW), replication


@inline
def _bits(i: int, stream: Stream, per_row: int | None) -> tuple[Any, Any]:
    key, call, first = stream
    if per_row is None:
        return philox(key, i, call, first, 0)
    element, replication = locate(i, first, per_row)
    if isinstance(per_row, bool):
        element, replication = uint64(0), uint64(first + i)
    return philox(key, element, call, replication, 0)


@inline
def _put(i: int, out: Any, per_row: int | None, first: Any, second: Any) -> None:
    if isinstance(per_row, bool):
        out[i] = first
    else:
        out[2 * i], out[2 * i + 1] = first, second


@interleaved
def bit_pairs(i: int, out: Any, stream: Stream, per_row: int | None) -> None:
    _put(i, out, per_row, *_bits(i, stream, per_row))


@interleaved
def uniform_pairs(i: int, out: Any, stream: Stream, per_row: int | None, loc: float, scale: float) -> None:
    first, second = _bits(i, stream, per_row)
    u, v = to_uniform(first), to_uniform(second)
    _put(i, out, per_row, multiply_add(u, scale, loc), multiply_add(v, scale, loc))


@interleaved
def normal_pairs(i: int, out: Any, stream: Stream, per_row: int | None, loc: float, scale: float) -> None:
    x, y = to_normals(*_bits(i, stream, per_row))
    _put(i, out, per_row, multiply_add(x, scale, loc), multiply_add(y, scale, loc))


@leaf
def bit_runs(out: Any, stream: Stream, runs: int, size: int, per_row: int | None) -> None:
    for run in range(runs):
        bit_pairs(whole_steps(size), (out[run * size :], _later(stream, run), per_row))


@leaf
def uniform_runs(out: Any, stream: Stream, runs: int, size: int, per_row: Any, loc: Any, scale: Any) -> None:
    for run in range(runs):
        uniform_pairs(whole_steps(size), (out[run * size :], _later(stream, run), per_row, loc, scale))


@leaf
def normal_runs(out: Any, stream: Stream, runs: int, size: int, per_row: Any, loc: Any, scale: Any) -> None:
    for run in range(runs):
        normal_pairs(whole_steps(size), (out[run * size :], _later(stream, run), per_row, loc, scale))


@inline
def _later(stream: Stream, rows: int) -> Stream:
    return stream[0], stream[1], stream[2] + rows


@leaf
def drop_spares(out: Any, rows: int, count: int) -> None:
    """Move rows of count + 1 values, which begin `LANES` into `out`, to its start without their last."""
    for r in range(rows):
        for j in range(0, count, LANES):
            store(out, (r * count + j,), load(out, (LANES + r * (count + 1) + j,)))
