"""Local moments for the Gaussian kernel in time proportional to points plus targets.

A Gaussian is the convolution of two narrower ones. In units of the bandwidth,

    exp(−(x − t)² / 2) = √(2/π) ∫ exp(−(x − g)²) exp(−(g − t)²) dg,

and the trapezoid rule with spacing δ has relative error 2 exp(−π² / 2δ²), below 1e-18 here. So each point
is spread over its nearest nodes g once, and each target gathers from its own. Under the integrand,
v = 2(g − t) is normal with mean u = x − t and variance 1, so the Hermite polynomial Heₘ(v) yields uᵐ.
"""

import math
from typing import Any

import numpy as np

from mcstudy.numeric.elementary import exp
from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, load, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.polynomial import RESPONSE, SCALE, UNIT
from mcstudy.stats.smoothing.power_sums import powers
from mcstudy.stats.smoothing.scans import Data

_SPACING, _NODES = 0.335, 5 * LANES  # the first node left out has weight exp(−6.7²) < 1e-19
_CONSTANT = _SPACING * math.sqrt(2 / math.pi)
# Errors scale as the weight in a target's window times this: He₄ and He₆ magnify the tails left out.
_ERROR_SCALES = tuple(_CONSTANT**2 * growth for growth in (1, 1, 10, 1000))
# The nodes around a cell, from its middle. A point a past the middle gives the node at g the weight
# exp(−g²) · exp(2 a g − a²): a constant times a geometric sequence, which costs two exponentials in all.
_OFFSETS = _SPACING * (np.arange(_NODES) - (_NODES - 1) / 2)
_BELLS = np.exp(-(_OFFSETS**2))
_FIRST_OFFSET = float(_OFFSETS[0])

# In bandwidths: the distance beyond which a point and a target share no node, and a group's extent.
REACH, SPAN = _SPACING * _NODES, 256.0
_GRID = int((SPAN + 2 * REACH) / _SPACING) + _NODES + 4 * LANES
_CHUNK = 256
# The rows of the workspace: the grid, a chunk of located points, and one target's Hermite recurrence.
_MASS, _RESPONSE, _CELL, _PAST, _START, _RATIO, _CURRENT, _BEFORE = range(8)


@inline
def grid_workspace() -> Floats:
    return np.empty((8, _GRID))


@leaf
def _locate(x: Floats, origin: float, inverse_h: float, grid: Floats) -> None:
    """For each point: its first node, its a, and the start and ratio of its geometric sequence."""
    cells, pasts, starts, ratios = grid[_CELL], grid[_PAST], grid[_START], grid[_RATIO]
    for i in range(len(x)):
        position = (x[i] - origin) * inverse_h
        cell = np.floor(position * (1 / _SPACING))
        cells[i], pasts[i] = cell + (_NODES + 2), position - (cell + 0.5) * _SPACING
    for i in range(len(x)):
        a = pasts[i]
        starts[i], ratios[i] = exp(a * (2 * _FIRST_OFFSET - a)), exp(2 * _SPACING * a)


@inline
def _add_sequence(sums: Any, lanes: Any, step: float) -> Any:
    square = step * step
    return (
        sums[0] + lanes,
        sums[1] + lanes * step,
        sums[2] + lanes * square,
        sums[3] + lanes * (square * step),
        sums[4] + lanes * (square * square),
    )


@leaf_inline
def _deposit(nodes: Floats, first: int, sums: Any) -> None:
    for part, lanes in enumerate(sums):
        j = part * LANES
        store(nodes, (first + j,), load(nodes, (first + j,)) + lanes * load(_BELLS, (j,)))


@leaf_inline
def _spread(y: Floats, weights: Floats, level: float, grid: Floats) -> None:
    """Add located points to the grid. Those of one cell are adjacent, and are summed in registers."""
    zero, i = splat(0.0), 0
    while i < len(y):
        cell = grid[_CELL, i]
        masses = responses = (zero, zero, zero, zero, zero)
        while i < len(y) and grid[_CELL, i] == cell:
            lanes, step = powers(grid[_RATIO, i])
            lanes *= weights[i] * grid[_START, i]
            masses = _add_sequence(masses, lanes, step)
            responses = _add_sequence(responses, lanes * (y[i] - level), step)
            i += 1
        _deposit(grid[_MASS], int(cell), masses)
        _deposit(grid[_RESPONSE], int(cell), responses)


@leaf_inline
def _collect(grid: Floats, i: int, degree: int, record: Floats) -> None:
    """The record of located target i."""
    first, past = int(grid[_CELL, i]), grid[_PAST, i]
    lanes, step = powers(grid[_RATIO, i])
    lanes *= _CONSTANT * grid[_START, i]
    moment = response = scale = splat(0.0)
    for j in range(0, _NODES, LANES):
        share, mass = lanes * load(_BELLS, (j,)), load(grid, (_MASS, first + j))
        moment += share * mass
        response += share * load(grid, (_RESPONSE, first + j))
        scale += mass
        lanes *= step
        store(grid, (_CURRENT, j), share)
        store(grid, (_BEFORE, j), splat(0.0))
    record[0], record[RESPONSE], record[SCALE] = (
        total(moment),
        total(response),
        total(scale) * _ERROR_SCALES[degree],
    )
    for m in range(1, 2 * degree + 1):
        moment = response = splat(0.0)
        for j in range(0, _NODES, LANES):
            current, v = load(grid, (_CURRENT, j)), 2.0 * (load(_OFFSETS, (j,)) - past)
            share = v * current - (m - 1.0) * load(grid, (_BEFORE, j))
            moment += share * load(grid, (_MASS, first + j))
            response += share * load(grid, (_RESPONSE, first + j))
            store(grid, (_CURRENT, j), share)
            store(grid, (_BEFORE, j), current)
        record[m], record[RESPONSE + m] = total(moment), total(response)


@leaf
def fill_grid(data: Data, level: float, at: Floats, h: float, grid: Floats) -> None:
    """Spread x and y − level for sorted targets that span at most `SPAN`; x is within `REACH` of them."""
    x, y, weights = data
    for j in range(0, int((at[-1] - at[0]) / h / _SPACING) + 3 * _NODES + 4, LANES):
        store(grid, (_MASS, j), splat(0.0))
        store(grid, (_RESPONSE, j), splat(0.0))
    for start in range(0, len(x), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        _locate(x[chunk], at[0], 1.0 / h, grid)
        _spread(y[chunk], weights[chunk], level, grid)


@leaf_inline
def gridded_record(at: Floats, j: int, h: float, degree: int, grid: Floats, record: Floats) -> None:
    """Fill the record of target j. Targets must be taken in turn."""
    if j % _CHUNK == 0:
        _locate(at[j : j + _CHUNK], at[0], 1.0 / h, grid)
    _collect(grid, j % _CHUNK, degree, record)
    record[UNIT] = h
