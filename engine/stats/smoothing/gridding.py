"""Local moments for the Gaussian kernel in time proportional to points plus targets.

A Gaussian is the convolution of two narrower ones. In units of the bandwidth,

    exp(−(x − t)² / 2) = √(2/π) ∫ exp(−(x − g)²) exp(−(g − t)²) dg,

and the trapezoid rule with spacing δ has relative error 2 exp(−π² / 2δ²), below 1e-18 here. So each point
is spread over its nearest nodes g once, and each target gathers from its own. Under the integrand,
v = 2(g − t) is normal with mean u = x − t and variance 1, so the Hermite polynomial Heₘ(v) yields uᵐ.
"""

import math

import numpy as np

from mcstudy.numeric.elementary import exp
from mcstudy.numeric.jit import inline, reduction
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.polynomial import RESPONSE
from mcstudy.stats.smoothing.power_sums import SCALE

_SPACING, _NODES = 0.335, 40  # the first node left out has weight exp(−6.7²) < 1e-19
_CONSTANT = _SPACING * math.sqrt(2 / math.pi)
# In bandwidths: the distance beyond which a point and a target share no node, and a group's extent.
REACH, SPAN = _SPACING * _NODES, 256.0
_GRID = int((SPAN + 2 * REACH) / _SPACING) + _NODES + 8


@inline
def grid_workspace() -> Floats:
    return np.empty((4, _GRID))


@inline
def _place(x: float, origin: float, inverse_h: float) -> tuple[int, float]:
    """The first of the nodes around x, and its signed distance from x."""
    position = (x - origin) * inverse_h
    cell = np.floor(position * (1 / _SPACING))
    return int(cell) + _NODES + 2, (cell - (_NODES // 2 - 1)) * _SPACING - position


@inline
def _node(offset: float, j: int) -> float:
    return offset + _SPACING * j


@reduction
def gridded_moments(
    x: Floats,
    y: Floats,
    weights: Floats,
    level: float,
    at: Floats,
    h: float,
    degree: int,
    grid: Floats,
    records: Floats,
) -> None:
    """As `power_moments`, with unit h. The targets span at most `SPAN`, and x is within `REACH` of them."""
    origin, inverse_h = at[0], 1.0 / h
    for j in range(_place(at[-1], origin, inverse_h)[0] + 2 * _NODES + 2):
        grid[0, j] = grid[1, j] = 0.0
    for i in range(len(x)):
        first, offset = _place(x[i], origin, inverse_h)
        masses, responses = grid[0, first:], grid[1, first:]
        weight, value = weights[i], weights[i] * (y[i] - level)
        for j in range(_NODES):
            share = exp(-(_node(offset, j) ** 2))
            masses[j] += weight * share
            responses[j] += value * share
    current, before = grid[2], grid[3]
    for i in range(len(at)):
        first, offset = _place(at[i], origin, inverse_h)
        masses, responses = grid[0, first:], grid[1, first:]
        moment = response = scale = 0.0
        for j in range(_NODES):
            share = _CONSTANT * exp(-(_node(offset, j) ** 2))
            current[j], before[j] = share, 0.0
            moment += share * masses[j]
            response += share * responses[j]
            scale += masses[j]
        records[i, 0], records[i, RESPONSE], records[i, SCALE] = moment, response, scale * _CONSTANT**2
        for m in range(1, 2 * degree + 1):
            moment = response = 0.0
            for j in range(_NODES):
                share = 2.0 * _node(offset, j) * current[j] - (m - 1) * before[j]
                current[j], before[j] = share, current[j]
                moment += share * masses[j]
                response += share * responses[j]
            records[i, m] = moment
            if m <= degree:
                records[i, RESPONSE + m] = response
