"""NumPy's `Generator`, with its long draws taken from the vectorized streams."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from mcstudy.random.block import BlockGenerator


def _vectorized(name: str) -> Callable[..., Any]:
    ours, numpys = getattr(BlockGenerator, name), getattr(np.random.Generator, name)
    _, *known = inspect.signature(ours).parameters

    def draw(self: "VectorizedGenerator", *values: Any, **named: Any) -> Any:
        size = dict(zip(known, values, strict=False), **named).get("size")
        if size is None or len(values) > len(known) or named.keys() - known:
            return numpys(self, *values, **named)
        return ours(self.block, *values, **named)[0]

    return draw


class VectorizedGenerator(np.random.Generator):
    """Draws from `source`, except that these distributions, given a `size`, use a block of one row."""

    def __init__(self, source: np.random.Generator) -> None:
        super().__init__(source.bit_generator)
        self.block = BlockGenerator(int(source.integers(2**63)), 0, 1)

    random = _vectorized("random")
    uniform = _vectorized("uniform")
    standard_normal = _vectorized("standard_normal")
    normal = _vectorized("normal")
    lognormal = _vectorized("lognormal")
    standard_t = _vectorized("standard_t")
    logistic = _vectorized("logistic")
    exponential = _vectorized("exponential")
    gamma = _vectorized("gamma")
    chisquare = _vectorized("chisquare")
    beta = _vectorized("beta")
    binomial = _vectorized("binomial")
    poisson = _vectorized("poisson")
    integers = _vectorized("integers")
