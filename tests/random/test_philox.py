import itertools
from collections import Counter

import mpmath
import numpy as np
import pytest
from scipy import stats

from mcstudy.random import BlockGenerator
from mcstudy.random.pairs import locate
from mcstudy.random.philox import (
    fill_integers,
    fill_normal,
    fill_permutation,
    fill_uniform,
    integer_below,
    philox,
    to_normals,
    to_uniform,
)

# The known answers that Random123 publishes for philox4x32 with 10 rounds: counter, key, result.
KNOWN = [
    ("00000000 00000000 00000000 00000000", "00000000 00000000", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff ffffffff ffffffff ffffffff", "ffffffff ffffffff", "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]


def words(text):
    return [int(word, 16) for word in text.split()]


@pytest.mark.parametrize(("counter", "key", "result"), KNOWN)
def test_published_known_answers(counter, key, result):
    low, high = words(key)
    first, second = philox(np.uint64(high << 32 | low), *words(counter))
    assert [*divmod(first, 2**32), *divmod(second, 2**32)] == words(result)


@pytest.mark.parametrize("n", [1, 2, 7, 64, 121, 500])
def test_the_counter_is_element_call_replication_attempt(n):
    key, first = 2**64 - 3, 2**32 - 5
    rng = BlockGenerator(key, first, 5)
    for call in range(2):
        wanted = [
            [philox(np.uint64(key), i // 2, call, first + r, 0)[i % 2] for i in range(n)] for r in range(5)
        ]
        assert rng.random_raw(n).tolist() == wanted


@pytest.mark.parametrize("span", [1, 51, 2**32 - 1, 2**32, 10**12])
def test_a_blocks_integers_are_the_high_word_of_bits_times_span(span):
    bits = BlockGenerator(1, 0, 3).random_raw(100).astype(object)
    assert BlockGenerator(1, 0, 3).integers(-7, span - 7, 100).tolist() == ((bits * span >> 64) - 7).tolist()


def test_division_in_floats_is_exact_at_the_ends_of_rows():
    rng = np.random.default_rng(0)
    for per_row in [1, 2, 3, 49, 2**31 - 1, *rng.integers(1, 10**7, 200).tolist()]:
        for row in (0, 1, int(rng.integers(min(2**31, 2**40 // per_row)))):
            for element in (0, per_row - 1):
                got = locate(row * per_row + element, 12345, per_row)
                assert (got[0] % 2**32, got[1] % 2**32) == (element, 12345 + row)


def test_uniforms_stay_inside_the_interval():
    assert to_uniform(np.uint64(0)) == 2.0**-53
    assert to_uniform(np.uint64(2**64 - 1)) == 1 - 2.0**-53


def test_normals_are_box_muller():
    pairs = np.random.default_rng(0).integers(2**64, size=(500, 2), dtype=np.uint64)
    pairs[:2, 0] = 0, 2**64 - 1
    with mpmath.workprec(100):
        for first, second in pairs:
            radius = mpmath.sqrt(-2 * mpmath.log((int(first) % 2**52 + 0.5) / 2**52))
            point = radius * mpmath.expjpi(int(second) % 2**52 / 2**52 - 0.5) * (-1) ** (int(second) >> 63)
            assert abs(complex(*to_normals(first, second)) - point) < 1e-15 * radius


@pytest.mark.parametrize(("fill", "law"), [(fill_uniform, "uniform"), (fill_normal, "norm")])
def test_fills_fit_and_a_short_one_is_the_start_of_a_long_one(fill, law):
    long, other = np.empty((2, 100_001))
    fill(7, 3, long)
    fill(7, 4, other)
    assert stats.kstest(long, law).pvalue > 1e-3
    assert abs(np.corrcoef(long, other)[0, 1]) < 4 / len(long) ** 0.5
    for n in (0, 1, 2, 15, 64, 101):
        guarded = np.zeros(n + 1)
        fill(7, 3, guarded[:n])
        assert guarded.tolist() == [*long[:n], 0]


@pytest.mark.parametrize("bound", [1, 6, 1000, 3 * 2**30, 2**32 - 1])
def test_integers_are_unbiased(bound):
    """Without rejection, a bound of 3 · 2³⁰ gives multiples of 3 half of the time."""
    out = np.empty(60_003, np.uint32)
    fill_integers(7, 0, bound, out)
    assert out.max() < bound
    if bound % 3 == 0:
        assert stats.chisquare(np.bincount(out % 3)).pvalue > 1e-3
    spread = (out + np.random.default_rng(0).random(len(out))) / bound
    assert stats.kstest(spread, "uniform").pvalue > 1e-3


def test_single_integers_are_unbiased():
    draws = np.array([integer_below(7, 0, i, 3 * 2**61) for i in range(20_000)])
    assert stats.chisquare(np.bincount(draws % 3)).pvalue > 1e-3


def test_every_permutation_is_equally_likely():
    out, seen = np.empty(4, np.int64), Counter()
    for stream in range(12_000):
        fill_permutation(7, stream, out)
        seen[tuple(out.tolist())] += 1
    assert set(seen) == set(itertools.permutations(range(4)))
    assert stats.chisquare(list(seen.values())).pvalue > 1e-3
