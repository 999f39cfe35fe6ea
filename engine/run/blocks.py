"""Where blocks begin and end. The scenario alone decides, since BLAS rounds differently in other sizes."""

from dataclasses import dataclass

# Primes, so that a block's length seldom equals a dimension of the data, where a slip would broadcast.
_SIZES = (1, 3, 7, 13, 31, 61, 127, 251, 509)
FIRST_SIZE = 13
_VALUES_PER_ARRAY = 131_072  # smaller blocks pay more for Python, larger ones leave the cache


def block_limit(values_per_replication: int, at_most: int | None) -> int:
    fitting = [size for size in _SIZES if size * values_per_replication <= _VALUES_PER_ARRAY]
    return min(max(fitting, default=1), at_most or _SIZES[-1])


@dataclass(frozen=True)
class Blocks:
    """Blocks double up to `limit`, so that a short run computes little in vain. None spans two groups."""

    limit: int
    group_size: int | None

    def around(self, replication: int) -> range:
        start = replication - replication % self.group_size if self.group_size else 0
        end = start + self.group_size if self.group_size else 2**63
        if start == 0:
            for size in _SIZES:
                if FIRST_SIZE <= size < self.limit:
                    if replication < start + size:
                        return range(start, min(start + size, end))
                    start += size
        start = replication - (replication - start) % self.limit
        return range(start, min(start + self.limit, end))
