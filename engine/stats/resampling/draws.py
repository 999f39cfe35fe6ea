"""Kernels that draw resamples. `out[r, b]` is resample b of the data set with key `keys[r]`."""

from typing import Any

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from mcstudy.numeric.interleaving import interleaved
from mcstudy.numeric.jit import kernel, leaf_inline
from mcstudy.random.counter import HALF, LOW
from mcstudy.random.pairs import bit_pairs
from mcstudy.random.philox import fill_integers, fill_normal, fill_uniform, integer_below
from mcstudy.stats.arrays import Floats, row

Keys = NDArray[np.uint64]
Indices = NDArray[np.uint32]

_MOST_OUTCOMES = 1500**2  # of a word; then at most one word in 1,900 is rejected
_WORDS = 512


@kernel
def fill_indices(key: Any, stream: int, n: int, out: Indices) -> None:
    """Unbiased integers below n.

    For small n, each 32-bit word gives the d base-n digits of an unbiased integer below nᵈ, by Lemire's
    method: the word is rejected if what remains of it is under 2³² mod nᵈ.
    """
    if n < 1:
        raise ValueError("a bootstrap needs data, but there are no rows")
    if n * n > _MOST_OUTCOMES or n == 1:
        fill_integers(key, stream, n, out)
        return
    digits, outcomes = 2, n * n
    while outcomes * n <= _MOST_OUTCOMES:
        digits, outcomes = digits + 1, outcomes * n
    bits, whole = np.empty(_WORDS // 2, np.uint64), len(out) // 2 * 2
    words, pairs, threshold = bits.view(np.uint32), out[:whole].view(np.uint64), np.uint32(2**32 % outcomes)
    for start in range(0, whole, digits * _WORDS):
        bit_pairs(_WORDS // 4, (bits, (key, stream, 1 + start // (digits * _WORDS)), None))
        stop, power = min(start + digits * _WORDS, whole), n
        # The first digit stands apart so that its products with 1 are compiled away.
        _fill_digits(min(_WORDS, stop - start) // 2, (bits, int64(1), n, pairs, start // 2))
        for first in range(start + _WORDS, stop, _WORDS):
            _fill_digits(min(_WORDS, stop - first) // 2, (bits, power, n, pairs, first // 2))
            power *= n
        for first in range(
            0, _WORDS if _least_left(words, int64(0), int64(_WORDS), outcomes) < threshold else 0, 32
        ):
            for i in range(first, first + 32 * (_least_left(words, first, int64(32), outcomes) < threshold)):
                if np.uint32(words[i] * outcomes) < threshold:
                    for j in range(start + i, stop, _WORDS):
                        out[j] = integer_below(key, stream, j, n)
    if whole < len(out):
        out[whole] = integer_below(key, stream, whole, n)


@leaf_inline
def _least_left(words: Indices, first: int, count: int, outcomes: int) -> Any:
    """The least that remains of some words. Rejections are rare, so this vectorized scan looks first."""
    least = np.uint32(LOW)
    for i in range(count):
        least = min(least, np.uint32(words[uint64(first + i)] * outcomes))
    return least


@interleaved
def _fill_digits(i: int, bits: Keys, power: int, n: int, pairs: Keys, first: int) -> None:
    """The digit of each word that comes after those worth `power`, for two words at once."""
    skip, base = uint64(power) & LOW, uint64(n) & LOW
    low, high = ((bits[i] & LOW) * skip & LOW) * base, ((bits[i] >> HALF) * skip & LOW) * base
    pairs[uint64(first + i)] = (low >> HALF) | (high & ~LOW)


@kernel
def draw_indices(keys: Keys, stream: int, n: int, out: Indices) -> None:
    for r in range(len(out)):
        fill_indices(keys[r], stream, n, out[r].reshape(-1))


@kernel
def draw_normals(keys: Keys, stream: int, out: Floats) -> None:
    for r in range(len(out)):
        fill_normal(keys[r], stream, out[r].reshape(-1))


@kernel
def draw_uniforms(keys: Keys, stream: int, out: Floats) -> None:
    for r in range(len(out)):
        fill_uniform(keys[r], stream, out[r].reshape(-1))


@kernel
def draw_signed(keys: Keys, stream: int, values: Floats, out: Floats) -> None:
    """Each resample is its data set's `values` with random signs, one bit each."""
    _, count, n = out.shape
    each = (n + 63) // 64
    bits = np.empty((count * each + 1) // 2 * 2, np.uint64)
    for r in range(len(out)):
        bit_pairs(len(bits) // 2, (bits, (keys[r], stream, 0), None))
        for b in range(count):
            for k in range(each):
                word, first = bits[b * each + k], uint64(64 * k)
                for j in range(uint64(min(64, n - 64 * k))):
                    value = values[r, first + j]
                    out[r, b, first + j] = -value if word >> j & uint64(1) else value


@kernel
def place_in_strata(drawn: Indices, members: Indices, out: Indices) -> None:
    """For strata of one size, a row of `members` each: `drawn` holds positions within the stratum."""
    strata, size = members.shape
    for r in range(out.shape[0]):
        for b in range(out.shape[1]):
            for h in range(strata):
                for j in range(size):
                    out[r, b, members[h, j]] = members[h, drawn[r, b, h * size + j]]


@kernel
def lay_blocks(starts: Indices, length: int, out: Indices) -> None:
    """Runs of `length` consecutive rows, which wrap around at the end of the series."""
    n = out.shape[2]
    for r in range(out.shape[0]):
        for b in range(out.shape[1]):
            for k in range(starts.shape[2]):
                start, first = np.int64(starts[r, b, k]), k * length
                for j in range(min(length, n - first)):
                    out[r, b, uint64(first + j)] = start + j - (n if start + j >= n else 0)


@kernel
def continue_blocks(uniforms: Floats, chance: float, out: Indices) -> None:
    """Keep each drawn row with probability `chance`; otherwise take the row after the previous one."""
    n = out.shape[2]
    for r in range(out.shape[0]):
        for b in range(out.shape[1]):
            current = np.int64(out[r, b, 0])
            for j in range(1, n):
                following = current + 1 if current + 1 < n else 0
                fresh = np.int64(uniforms[r, b, j] < chance)  # arithmetic, as a branch would be mispredicted
                out[r, b, j] = current = following + fresh * (out[r, b, j] - following)


@kernel
def _gather(values: Floats, indices: Indices, out: Floats) -> None:
    for r in range(len(out)):
        source, chosen, target = row(values, r), indices[r].reshape(-1), out[r].reshape(-1)
        for i in range(len(target)):
            target[i] = source[chosen[i]]


def gather(values: Floats, indices: Indices) -> Floats:
    """`values[r, indices[r]]` for each data set r; one row of values may serve them all."""
    out = np.empty(indices.shape)
    _gather(values if values.flags.carray else values.copy(), indices, out)
    return out


def uniform_indices(keys: Keys, stream: int, count: int, length: int, n: int) -> Indices:
    """For each key, `count` resamples of `length` integers below n."""
    out = np.empty((len(keys), count, length), np.uint32)
    draw_indices(keys, stream, n, out)
    return out


def other_keys(keys: Keys, purpose: int) -> Keys:
    """Keys for a further, independent set of draws."""
    return keys + np.uint64(purpose * 0x9E3779B97F4A7C15 % 2**64)
