"""The decorators that compile and cache kernels."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import xxhash

from mcstudy.cache import cache_folder

F = TypeVar("F", bound=Callable[..., Any])

# These wrap a constant argument: numba would compile the callee anew for each literal.
plain_int: Any = np.intp
plain_bool: Any = np.bool_


@functools.cache
def _kernel_cache() -> str:
    """A folder named after all kernel sources: numba alone misses an edit to another file's callee."""
    digest = xxhash.xxh3_64()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"mcstudy.numeric" in source or path.parent.name == "numeric":
            digest.update(source)
    return str(cache_folder() / "kernels" / digest.hexdigest())


def _compiler(**options: Any) -> Callable[[F], F]:
    def compile_lazily(function: F) -> F:
        # numba reads the folder when it decorates, so the user's own cached functions are unaffected.
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _kernel_cache()
        try:
            jit = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
            return cast(F, jit(function))
        finally:
            numba.config.CACHE_DIR = users_folder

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
    """A function with one caller, compiled only as part of it and with its options.

    Each level of ordinary calls compiles everything under it once more.
    """
    return _compiler(inline="always")(function)
