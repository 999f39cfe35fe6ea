"""Kernels that transform flat arrays of draws in place."""

import math
from typing import Any

import numpy as np

from mcstudy.numeric.elementary import exp, log1p, log_positive, multiply_add
from mcstudy.numeric.jit import kernel
from mcstudy.random.trials import LARGE_MEAN, of_draw

_TILE = 128


@kernel
def to_logs(values: Any, factor: float) -> None:
    """factor · log(value), for positive values."""
    for i in range(len(values)):
        values[i] = factor * log_positive(values[i])


@kernel
def to_exps(values: Any) -> None:
    for i in range(len(values)):
        values[i] = exp(values[i])


@kernel
def to_counts(uniforms: Any, means: Any, chances: Any) -> None:
    """Binomial counts with p ≤ ½, or Poisson where p is 0; NaN where the mean is too large for a search.

    A tile of draws climbs its distribution functions together, by
    P(k + 1) / P(k) = (mean − k p) / ((k + 1)(1 − p)), until every uniform is used up.
    """
    work = np.empty((4, _TILE))
    left, mass, start, slope = work[0], work[1], work[2], work[3]
    for at in range(0, len(uniforms), _TILE):
        out = uniforms[at : at + _TILE]
        for i in range(len(out)):
            mean, p = of_draw(means, at + i), of_draw(chances, at + i)
            small, chance = mean < LARGE_MEAN, max(p, 1e-30)
            mass[i] = exp(mean * (log1p(-chance) / chance)) if small else 0.0
            left[i], out[i] = out[i], 0.0 if small else math.nan
            start[i], slope[i] = mean / (1.0 - p), p / (1.0 - p)
        k, climbing = 0.0, True
        while climbing:
            shrink, climbing = 1.0 / (k + 1.0), False
            for i in range(len(out)):
                left[i] -= mass[i]
                following = mass[i] * multiply_add(-k, slope[i], start[i]) * shrink
                # Rounding can leave a little of the uniform when the probabilities have run out.
                onward = (left[i] > 0.0) & (following > 1e-20)
                mass[i] = following if onward else 0.0
                out[i] += onward
                climbing |= onward
            k += 1.0
