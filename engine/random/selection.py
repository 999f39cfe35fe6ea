"""Kernels that turn a block of random bits, in place, into integers, orders and samples."""

from typing import Any

import numpy as np
from numba import int64, uint64

from mcstudy.numeric.jit import inline, kernel
from mcstudy.random.counter import HALF, LOW, to_integer

# One rejected draw sends this many down the scalar path.
_STRETCH = 1024


@inline
def _scaled_in_place(bits: Any, low: Any, span: Any) -> bool:
    """`to_integer` in 32-bit halves, which vectorize. Does nothing if any draw is rejected."""
    rejected, threshold = False, (uint64(0) - span) % span
    for i in range(len(bits)):
        rejected |= bits[i] * span < threshold
    if not rejected:
        for i in range(len(bits)):
            below, above = bits[i] & LOW, bits[i] >> HALF
            middle = above * (span & LOW) + ((below * (span & LOW)) >> HALF)
            carry = ((middle & LOW) + below * (span >> HALF)) >> HALF
            bits[i] = low + (middle >> HALF) + (above * (span >> HALF) + carry if span > LOW else uint64(0))
    return not rejected


@kernel
def to_ranges(bits: Any, limits: Any, key: int, call: int, first: int) -> None:
    """low + an integer below span, modulo 2⁶⁴; a span of 0 means 2⁶⁴.

    `limits` holds the lows and then the spans: one of each, or one a draw.
    """
    lows, spans = limits[: len(limits) // 2], limits[len(limits) // 2 :]
    flat, step = bits.reshape(bits.size), int64(len(spans) > 1)
    for start in range(0, len(flat), _STRETCH):
        stretch = flat[start : start + _STRETCH]
        if not step and spans[0] and _scaled_in_place(stretch, lows[0], spans[0]):
            continue
        r, i = divmod(start, bits.shape[1])
        for j in range(len(stretch)):
            at = uint64((start + j) * step)
            value = to_integer(stretch[j], spans[at], key, i, call, first + r)
            stretch[j] = lows[at] + (value if spans[at] else stretch[j])
            r, i = (r, i + 1) if i + 1 < bits.shape[1] else (r + 1, 0)


@inline
def shuffle_into(out: Any, bits: Any, key: Any, call: int, replication: int) -> None:
    """Fisher–Yates from the inside out, which lets `out` be `bits` itself."""
    for i in range(len(out)):
        j = to_integer(bits[i], i + 1, key, i, call, replication)
        out[i] = out[j]
        out[j] = i


@kernel
def to_orders(bits: Any, key: int, call: int, first: int) -> None:
    """Each row becomes a random order of its own positions."""
    for r in range(len(bits)):
        shuffle_into(bits[r], bits[r], key, call, first + r)


@kernel
def to_samples(bits: Any, population: int, key: int, call: int, first: int) -> None:
    """Each row becomes distinct members of 0 … population − 1, in random order.

    These are the first steps of Fisher–Yates. A hash table holds the few members that have moved, so
    the cost does not grow with the population; a small population has a slot for each member.
    """
    rows, count = bits.shape
    slots = 1
    while slots < min(population, 4 * count):
        slots *= 2
    places, members = np.empty(slots, np.int64), np.empty(slots, np.int64)
    for r in range(rows):
        for slot in range(slots):
            places[slot] = -1
        for i in range(count):
            last = population - 1 - i
            place = int64(to_integer(bits[r, i], last + 1, key, i, call, first + r))
            chosen, end = _slot(places, place), _slot(places, last)
            bits[r, i] = members[chosen] if places[chosen] == place else place
            members[chosen] = members[end] if places[end] == last else last
            places[chosen] = place


@inline
def _slot(places: Any, place: int) -> Any:
    slot = uint64(place & (len(places) - 1))
    while (places[slot] != place) & (places[slot] >= 0):
        slot = (slot + uint64(1)) & uint64(len(places) - 1)
    return slot


@kernel
def to_categories(uniforms: Any, cumulative: Any, out: Any) -> None:
    """The first index at which `cumulative` (one row, or one for each) exceeds each uniform.

    All draws of a row take each halving step together, so that none waits for its own last step.
    """
    for r in range(len(out)):
        table, found, u = cumulative[r if len(cumulative) > 1 else 0], out[r], uniforms[r]
        for i in range(len(found)):
            found[i] = 0
        remaining = len(table)
        while remaining > 1:
            half = remaining // 2
            for i in range(len(found)):
                found[i] += half * (table[uint64(found[i] + half - 1)] <= u[i])
            remaining -= half
