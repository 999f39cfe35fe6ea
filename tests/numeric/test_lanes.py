import numba
import numpy as np
from numpy.testing import assert_allclose

from mcstudy.numeric.lanes import aligned_zeros, if_greater, load, root, splat, store, total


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
