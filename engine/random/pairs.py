"""Bits, uniforms and normals for a block. Counter element j gives a row's values 2j and 2j + 1.

A `stream` is (key, call, first replication). Long rows are filled one by one (`per_row` is None), which
lifts part of Philox out of the loop. Short rows are filled as one run, with `per_row` pairs each, so that
vectors stay full. Both give the same values, and both write whole steps, past the end if need be.
"""

from typing import Any

from numba import uint64

from mcstudy.numeric.elementary import as_bits, as_float, multiply_add
from mcstudy.numeric.interleaving import STEP, interleaved
from mcstudy.numeric.jit import inline, kernel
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
    return philox(key, element, call, replication, 0)


@interleaved
def bit_pairs(i: int, out: Any, stream: Stream, per_row: int | None) -> None:
    out[2 * i], out[2 * i + 1] = _bits(i, stream, per_row)


@interleaved
def uniform_pairs(i: int, out: Any, stream: Stream, per_row: int | None, loc: float, scale: float) -> None:
    first, second = _bits(i, stream, per_row)
    out[2 * i] = multiply_add(to_uniform(first), scale, loc)
    out[2 * i + 1] = multiply_add(to_uniform(second), scale, loc)


@interleaved
def normal_pairs(i: int, out: Any, stream: Stream, per_row: int | None, loc: float, scale: float) -> None:
    first, second = _bits(i, stream, per_row)
    x, y = to_normals(first, second)
    out[2 * i], out[2 * i + 1] = multiply_add(x, scale, loc), multiply_add(y, scale, loc)


@kernel
def bit_runs(out: Any, key: int, call: int, first: int, runs: int, length: int, per_row: int | None) -> None:
    for run in range(runs):
        bit_pairs(whole_steps(length), (out[run * length :], (key, call, first + run), per_row))


@kernel
def uniform_runs(
    out: Any,
    key: int,
    call: int,
    first: int,
    runs: int,
    length: int,
    per_row: int | None,
    loc: float,
    scale: float,
) -> None:
    for run in range(runs):
        uniform_pairs(
            whole_steps(length), (out[run * length :], (key, call, first + run), per_row, loc, scale)
        )


@kernel
def normal_runs(
    out: Any,
    key: int,
    call: int,
    first: int,
    runs: int,
    length: int,
    per_row: int | None,
    loc: float,
    scale: float,
) -> None:
    for run in range(runs):
        normal_pairs(
            whole_steps(length), (out[run * length :], (key, call, first + run), per_row, loc, scale)
        )
