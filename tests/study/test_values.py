"""What one function returns reaches the next whole, and as its own."""

import dataclasses

import numpy as np
import pytest

from mcstudy import StudyError
from mcstudy.study.values import own_copy, stack, take


@dataclasses.dataclass
class Data:
    x: np.ndarray

    def __post_init__(self):
        self.total = self.x.sum()


def test_records_keep_all_their_attributes_through_copies_stacks_and_slices():
    row = take(stack([own_copy(Data(np.ones(2))), Data(np.ones(2) * 3)]), 1)
    assert (list(row.x), row.total) == ([3, 3], 6)


def test_masks_survive_stacking():
    assert list(stack([np.ma.masked_less([1.0, -5.0], 0)] * 2).mean(axis=-1)) == [1, 1]


def test_what_only_one_user_could_read_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(StudyError, match="return a list"):
        own_copy({"folds": (i for i in range(3))})
    with pytest.raises(StudyError, match="holds `rng`"):
        own_copy({"pull": lambda: rng.random()})
