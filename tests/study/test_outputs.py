import numpy as np
import pandas as pd
import pytest

from mcstudy.study.outputs import BadOutput, block_outputs, true_values


@pytest.mark.parametrize("variants", [3, 4])
def test_an_axis_that_could_be_the_grids_or_the_targets_is_refused(variants):
    value = {"target": list("abc"), "estimate": np.zeros((2, variants, 3)), "truth": np.zeros((2, 3))}
    with pytest.raises(BadOutput, match="the Grid's or the targets'"):
        block_outputs(value, 2, (variants,))


def test_stand_ins_for_no_value_become_nan():
    found = block_outputs({"se": [1, pd.NA, None, (-1.0) ** 0.5]}, 4, ()).untargeted["se"]
    np.testing.assert_array_equal(found.ravel(), [1, np.nan, np.nan, np.nan])


def test_truths_meet_their_targets_or_stop():
    assert list(true_values({"a": 1, "b": 2}, ["b"])["truth"]) == [2]
    assert list(true_values(np.array([4.0]), [None])["truth"]) == [4]
    for truth, labels in (({"intercept": 0, "x": 1}, ["Intercept", "x"]), (pd.Series([1, 2]), [1, 2])):
        with pytest.raises(BadOutput, match="but the targets are"):
            true_values(truth, labels)
