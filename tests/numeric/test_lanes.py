import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcstudy.numeric.lanes import aligned_zeros, if_greater, load, load_first, root, splat, store, total


@numba.njit
def mixed(values, out):
    a, b = load(values, (0,)), load(values, (1, 3))
    store(out, (1,), if_greater(a, b, root(a * a + splat(2)) / b, 1.0 - 3.0 * b))
    return total(a)


def test_lanes_act_as_numpy_does():
    values, out = np.random.default_rng(0).normal(size=(2, 11)), np.zeros(10)
    a, b = values[0, :8], values[1, 3:]
    assert_allclose(mixed(values, out), a.sum())
    assert_allclose(out, np.r_[0, np.where(a > b, np.sqrt(a * a + 2) / b, 1 - 3 * b), 0])


def test_zeros_start_on_a_cache_line():
    for size in range(1, 20):
        zeros = aligned_zeros((size, 3))
        assert zeros.ctypes.data % 64 == 0 and zeros.shape == (size, 3) and not zeros.any()


@numba.njit
def copy_first(values, start, count, out):
    store(out, (0,), load_first(values, start, count))


@pytest.mark.parametrize("values", [np.arange(1.0, 13), np.arange(12) % 3 > 0])
def test_lanes_past_the_count_are_zero(values):
    out = np.empty(8)
    for count in range(-9, 10):
        copy_first(values, 2, count, out)
        assert_allclose(out, np.where(np.arange(8) < count, values[2:10], 0))
