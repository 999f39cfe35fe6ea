"""Turning an `rng` argument into a source of draws."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

import mcstudy.random

if TYPE_CHECKING:
    from mcstudy.random.block import BlockGenerator

Rng: TypeAlias = "int | np.random.Generator | BlockGenerator | None"

_in_study = ContextVar("in_study", default=False)


@contextmanager
def inside_study() -> Iterator[None]:
    """While study code runs, a random function without `rng` is an error: it could not be replayed."""
    token = _in_study.set(True)
    try:
        yield
    finally:
        _in_study.reset(token)


def resolve(rng: Rng) -> np.random.Generator | BlockGenerator:
    """A generator as it is, or a new one from a seed or, for None, from the system's entropy."""
    if isinstance(rng, np.random.Generator):
        return rng
    if rng is None and _in_study.get():
        raise ValueError(
            "rng is required inside a study: add `rng` to your function's arguments and pass rng=rng"
        )
    if rng is None or (isinstance(rng, int | np.integer) and not isinstance(rng, bool) and rng >= 0):
        return np.random.default_rng(rng)
    if isinstance(rng, mcstudy.random.BlockGenerator):  # last, as it imports numba
        return rng
    raise ValueError(f"rng must be a non-negative integer seed, a Generator or None, not {rng!r}")


def stream_keys(rng: Rng, leading_shape: tuple[int, ...]) -> NDArray[np.uint64]:
    """A fresh Philox key for each data set, flat, for kernels that draw for themselves."""
    source = resolve(rng)
    if isinstance(source, np.random.Generator):
        bits, count = source.bit_generator, math.prod(leading_shape)
        if type(bits) in (np.random.PCG64, np.random.Philox):  # the same words, microseconds sooner
            return bits.random_raw(count)
        return source.integers(2**64, size=count, dtype=np.uint64)
    if leading_shape[:1] != (source.rows,):
        raise ValueError(
            f"rng draws for a block of {source.rows} replications, so the data need a leading axis "
            f"of that length, but their leading shape is {leading_shape}"
        )
    return source.random_raw(math.prod(leading_shape[1:])).reshape(-1)
