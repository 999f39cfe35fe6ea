"""Spreading a `nogil` kernel over the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba

_NANOSECONDS_WORTH_A_THREAD = 500_000


def in_threads(work: Callable[[int, int], object], count: int, nanoseconds_each: float) -> None:
    """Call `work(start, stop)` on pieces of `range(count)`, in parallel when that pays.

    The result must not depend on the split. `NUMBA_NUM_THREADS` caps the threads; it is 1 inside a
    study, where replications already fill the cores.
    """
    worthwhile = int(count * nanoseconds_each / _NANOSECONDS_WORTH_A_THREAD)
    threads = min(numba.config.NUMBA_NUM_THREADS, count, worthwhile)
    if threads <= 1:
        work(0, count)
        return
    edges = [count * i // threads for i in range(threads + 1)]
    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(work, edges[1:-1], edges[2:])
        work(0, edges[1])
        list(others)
