"""The mean of n normals, in plain functions: nearly all of its time is the engine's."""

import numpy as np

from mcstudy import Study

study = Study()


@study.generate
def draw(rng: np.random.Generator, n: int = 10, mu: float = 0.0) -> np.ndarray:
    return rng.normal(mu, 1, n)


@study.method
def mean(data: np.ndarray) -> float:
    return data.mean()


@study.truth
def truth(mu: float) -> float:
    return mu
