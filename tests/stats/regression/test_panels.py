import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mcstudy.numeric.lanes import load
from mcstudy.stats.regression.panels import store_within


@numba.njit
def put(vector, start, values):
    store_within(vector, start, load(values, (0,)))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_store_stops_at_the_vector_s_end(stride):
    for start in (0, 3, 4, 11, 16):
        memory, values, expected = np.zeros(64), np.arange(1.0, 9), np.zeros(64)
        put(memory[::stride][:11], start, values)
        expected[::stride][:11][start : start + 8] = values[: max(11 - start, 0)]
        assert_array_equal(memory, expected)
