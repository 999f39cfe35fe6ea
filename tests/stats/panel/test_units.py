import numpy as np
import pytest

from mcstudy.stats.panel.units import known_codes, unit_codes


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
@pytest.mark.parametrize("wide", [False, True])
def test_integers_are_numbered_in_order_of_appearance(dtype, wide):
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if wide else (-2, 3)
    codes, labels = unit_codes(np.array([high, 0, high, low, 0, low], dtype))
    assert codes.tolist() == [0, 1, 0, 2, 1, 2] and labels.tolist() == [high, 0, low]
    assert known_codes(np.array([low, 1, 0, 1]), labels, None).tolist() == [2, 3, 1, 3]
