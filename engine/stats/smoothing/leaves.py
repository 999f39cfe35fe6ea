"""Decorators for kernels that neither allocate nor return an array, and so need no reference counts.

numba counts a reference, atomically, for each slice and each array argument, which costs more than a
small window's arithmetic. Such a kernel must not call a function that allocates or returns an array.
"""

from typing import Any

from mcstudy.numeric.jit import _compiler

leaf = _compiler(fastmath={"contract"}, _nrt=False)
leaf_reduction = _compiler(fastmath={"contract", "reassoc"}, _nrt=False)
leaf_inline = _compiler(fastmath={"contract"}, forceinline=True, _nrt=False)


@leaf_inline
def row_index(block: Any, index: int) -> int:
    """Where `row` finds data set `index`."""
    return index if len(block) > 1 else 0
