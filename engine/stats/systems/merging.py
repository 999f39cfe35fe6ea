"""A decorator for the middle levels of a deep kernel.

numba compiles all that a kernel calls once more as part of it, so each level of calls adds to the first
run's wait. A `merged` function has one caller, and is compiled only as part of that.
"""

from mcstudy.numeric.jit import _compiler

merged = _compiler(inline="always")
