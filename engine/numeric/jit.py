"""The decorators that compile and cache kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from mcstudy.numeric.callees import Kernel

F = TypeVar("F", bound=Callable[..., Any])
_ALWAYS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# These wrap a constant argument: numba would compile the callee anew for each literal.
plain_int: Any = np.intp
plain_bool: Any = np.bool_


def _compiler(**options: Any) -> Callable[[F], F]:
    def compile_lazily(function: F) -> F:
        return cast(F, Kernel(function, targetoptions=_ALWAYS | options))

    return compile_lazily


def kernel(function: F) -> F:
    """Compile with fused multiply-add. NaN and infinity keep their meaning."""
    return _compiler(fastmath={"contract"}, _nrt=True)(function)


def reduction(function: F) -> F:
    """As `kernel`, and sums may be reordered so that they vectorize."""
    return _compiler(fastmath={"contract", "reassoc"}, _nrt=True)(function)


def inline(function: F) -> F:
    """A small function that LLVM must inline, so that the loop calling it can vectorize."""
    return _compiler(fastmath={"contract"}, forceinline=True, _nrt=True)(function)


def leaf(function: F) -> F:
    """As `kernel`, without numba's atomic count of references to each slice and array argument.

    A leaf must not allocate or return an array, or call a function that does.
    """
    return _compiler(fastmath={"contract"}, _nrt=False)(function)


def leaf_reduction(function: F) -> F:
    return _compiler(fastmath={"contract", "reassoc"}, _nrt=False)(function)


def leaf_inline(function: F) -> F:
    return _compiler(fastmath={"contract"}, forceinline=True, _nrt=False)(function)


def merged(function: F) -> F:
    """A function with one caller, compiled only as part of it and with its options."""
    return _compiler(inline="always")(function)
