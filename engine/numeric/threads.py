"""Spreading a `nogil` kernel over the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")
_NANOSECONDS_WORTH_A_THREAD = 500_000


def in_threads(work: Callable[[int, int], T], count: int, nanoseconds_each: float) -> list[T]:
    """Call `work(start, stop)` on pieces of `range(count)`, in parallel when that pays; list the results.

    What is computed must not depend on the split. `NUMBA_NUM_THREADS` caps the threads; it is 1 inside a
    study, where replications already fill the cores.
    """
    worthwhile = count * nanoseconds_each / _NANOSECONDS_WORTH_A_THREAD
    if worthwhile < 2 or (threads := min(numba.config.NUMBA_NUM_THREADS, count, int(worthwhile))) <= 1:
        return [work(0, count)]
    edges = [count * i // threads for i in range(threads + 1)]
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(work, edges[1:-1], edges[2:])
        return [work(0, edges[1]), *others]
