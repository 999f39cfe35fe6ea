"""A generator for a block of replications."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


class BlockGenerator:
    """Row i of every draw comes from the stream of replication `first + i`."""

    def __init__(self, key: int, first: int, rows: int) -> None:
        self.key, self.first, self.rows, self._calls = key, first, rows, 0

    def _draw(self, name: str, size: Any) -> NDArray[Any]:
        from mcstudy.random import draws

        shape = () if size is None else tuple(np.atleast_1d(size))
        count = math.prod(shape)
        out = np.empty((self.rows, count + count % 2), np.uint64 if name == "bits" else float)
        getattr(draws, name)(np.uint64(self.key), self._calls, self.first, out)
        self._calls += 1
        return np.ascontiguousarray(out[:, :count]).reshape(self.rows, *shape)

    def random_raw(self, size: Any = None) -> NDArray[np.uint64]:
        return self._draw("bits", size)

    def random(self, size: Any = None) -> NDArray[np.float64]:
        return self._draw("uniform", size)

    def standard_normal(self, size: Any = None) -> NDArray[np.float64]:
        return self._draw("normal", size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> NDArray[np.float64]:
        return low + (high - low) * self.random(size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> NDArray[np.float64]:
        return loc + scale * self.standard_normal(size)

    def integers(self, low: int, high: int | None = None, size: Any = None) -> NDArray[np.int64]:
        from mcstudy.random.philox import fill_integers

        low, high = (0, low) if high is None else (low, high)
        out = np.empty((self.rows, *(() if size is None else np.atleast_1d(size))), np.int64)
        for key, row in zip(self.random_raw(), out.reshape(self.rows, -1), strict=True):
            fill_integers(key, 0, high - low, row)
        return low + out
