"""Matrices that a kernel reads as if side by side, where they lie.

Joining them would cost half as much as the fit, and numba would compile again for each length of a tuple.
So a kernel gets a table of their addresses, and its caller must keep the matrices alive.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, merged
from mcstudy.stats.arrays import Floats

# The table has a row for each matrix. STEP is the bytes between data sets, and 0 if all share one.
ADDRESS, STEP, FIRST, STOP = range(4)


class Regressors(NamedTuple):
    """One data set's."""

    table: NDArray[np.int64]
    data_set: int
    n: int


@register_jitable
def locate(blocks: Any) -> NDArray[np.int64]:
    """The table for C-ordered arrays of shape (data sets, n, columns)."""
    table = np.empty((len(blocks), 4), np.int64)
    for j in range(len(blocks)):
        _enter(blocks[j], table, j)
    return table


@leaf
def _enter(block: Floats, table: NDArray[np.int64], j: int) -> None:
    (data_sets, n, columns), first = block.shape, table[j - 1, STOP] if j else 0
    table[j, ADDRESS], table[j, STEP] = block.ctypes.data, 8 * n * columns * (data_sets > 1)
    table[j, FIRST], table[j, STOP] = first, first + columns


@intrinsic
def _view(_: Any, address: Any, shape: Any) -> Any:
    """`numba.carray`, which a leaf cannot call, for a read-only matrix."""
    kind = types.Array(types.float64, 2, "C", readonly=True)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view, itemsize = context.make_array(kind)(context, builder), args[0].type(8)
        strides = [builder.mul(builder.extract_value(args[1], 1), itemsize), itemsize]
        data = builder.inttoptr(args[0], view.data.type)
        context.populate_array(
            view, data=data, shape=args[1], strides=strides, itemsize=itemsize, meminfo=None
        )
        return view._getvalue()

    return kind(types.intp, types.UniTuple(types.intp, 2)), emit


@merged
def matrix_at(X: Regressors, j: int) -> tuple[Floats, int]:
    """Matrix j, and the place of its first column among all."""
    address, first = X.table[j, ADDRESS] + X.data_set * X.table[j, STEP], X.table[j, FIRST]
    return _view(address, (X.n, X.table[j, STOP] - first)), first
