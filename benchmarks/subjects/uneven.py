"""A slow plain method whose cost varies a hundredfold between scenarios, and tenfold within one."""

import numpy as np

from mcstudy import Study

study = Study()


@study.generate
def draw(rng: np.random.Generator, size: int = 1) -> int:
    return int(size * 20_000 * 10 ** rng.random())


@study.method
def busy(data: int) -> float:
    return float(sum(range(data)))
