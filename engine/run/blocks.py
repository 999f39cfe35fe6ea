"""Where blocks begin and end. The scenario alone decides, since BLAS rounds differently in other sizes."""

from dataclasses import dataclass

# Primes, so that a block's length seldom equals a dimension of the data, where a slip would broadcast.
_SIZES = (1, 3, 7, 13, 31, 61, 127, 251, 509)
FIRST_SIZE = 13
_VALUES_PER_ARRAY = 131_072  # smaller blocks pay more for Python, larger ones leave the cache
# Only a cheap study runs this long, and there Python's cost for each block shows.
_LATE_SIZES, _LATE_FROM_BLOCK = (1021, 2039), 256


@dataclass(frozen=True)
class Blocks:
    """Blocks double up to `limit`, so that a short run computes little in vain. None spans two groups."""

    limit: int
    group_size: int | None
    late_limit: int | None = None

    def around(self, replication: int) -> range:
        start = replication - replication % self.group_size if self.group_size else 0
        end, size = start + self.group_size if self.group_size else 2**63, self.limit
        if start == 0:
            for early in _SIZES:
                if FIRST_SIZE <= early < size:
                    if replication < start + early:
                        return range(start, min(start + early, end))
                    start += early
        if self.late_limit and replication >= start + _LATE_FROM_BLOCK * size:
            start, size = start + _LATE_FROM_BLOCK * size, self.late_limit
        start = replication - (replication - start) % size
        return range(start, min(start + size, end))


def blocks_for(values_per_replication: int, at_most: int | None, group_size: int | None) -> Blocks:
    def largest(sizes: tuple[int, ...]) -> int | None:
        size = max(
            (each for each in sizes if each * values_per_replication <= _VALUES_PER_ARRAY), default=None
        )
        return size and min(size, at_most or size)

    return Blocks(largest(_SIZES) or 1, group_size, largest(_LATE_SIZES))
