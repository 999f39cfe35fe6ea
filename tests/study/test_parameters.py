import numpy as np
import numpy.typing as npt
import pytest

from mcstudy import Grid
from mcstudy.run.sweeps import swept
from mcstudy.study.parameters import REQUIRED, Parameter


@pytest.mark.parametrize(
    ("annotation", "default", "given", "received"),
    [
        (REQUIRED, REQUIRED, [1.0, 1, 2], [1.0, 2]),
        (REQUIRED, np.array([1.0, 2.0]), [[1, 2], [1.0, 2.0]], [np.array([1.0, 2.0])]),
        (REQUIRED, np.array([1, 2]), [3.0, 4], [np.array([3, 4])]),
        (REQUIRED, (0.5,), [1, 2], [(1.0, 2.0)]),
        (np.ndarray, np.eye(2), np.eye(2), [np.eye(2)]),
        (list[list[int]], REQUIRED, [[1], [2]], [[[1], [2]]]),
        (npt.NDArray[np.float64], REQUIRED, [1, 2], [np.array([1.0, 2.0])]),
        (np.float64, 1.0, 2, [2.0]),
        (object, 3, 4, [4]),
        (npt.ArrayLike, (1, 2), (3, 4), [(3, 4)]),
        (int, None, [None, 1e3], [None, 1000]),
    ],
)
def test_what_a_function_receives(annotation, default, given, received):
    parameter = Parameter.of("p", annotation, default)
    assert repr([parameter.argument(value, {}) for value in swept(given, parameter)]) == repr(received)


def test_a_grid_of_tuples():
    parameter = Parameter.of("order", Grid[tuple], ((1, 2), (2, 3)))
    assert parameter.argument(swept(parameter.default, parameter), {}) == [(1, 2), (2, 3)]
