"""Fitted curves that are piecewise polynomials, and their values at new points."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric.jit import leaf, leaf_inline
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, row_index
from mcstudy.stats.options import whole_number
from mcstudy.stats.smoothing.sample import as_points
from mcstudy.stats.smoothing.scans import count_below


@dataclass(frozen=True)
class Curve:
    """From `breaks[j]` to the next break, the curve is Σₘ `pieces[j, m]` (x − `breaks[j]`)ᵐ.

    The first and last pieces continue outwards. A row of a block that has fewer pieces than others
    ends in infinite breaks.
    """

    breaks: Floats
    pieces: Floats

    def predict(self, at: ArrayLike, derivative: int = 0, *, per_row: bool = False) -> Any:
        """The curve or a derivative at `at`, which with `per_row` starts with the leading axes."""
        *leading, count, terms = self.pieces.shape
        derivative = whole_number("derivative", derivative, 0, terms - 1)
        shape, points = as_points(at, tuple(leading), per_row)
        breaks = as_floats("breaks", self.breaks).reshape(-1, count)
        pieces = as_floats("pieces", self.pieces).reshape(-1, count, terms)
        return evaluate(breaks, pieces, points, derivative).reshape((*leading, *shape))[()]


def evaluate(breaks: Floats, pieces: Floats, at: Floats, derivative: int = 0) -> Floats:
    """`Curve.predict` on read-only arrays with one leading axis."""
    out = np.empty((len(breaks), at.shape[1]))
    in_threads(partial(_evaluate_rows, breaks, pieces, at, derivative, out), len(out), 8.0 * at.shape[1])
    return out


@leaf_inline
def piece_of(breaks: Floats, x: float, guess: int) -> int:
    """The last piece that starts at or before x, else the first. A good guess spares the search."""
    if guess + 1 < len(breaks) and breaks[guess] <= x < breaks[guess + 1]:
        return guess
    piece = count_below(breaks[1:], x)
    while piece + 1 < len(breaks) and breaks[piece + 1] == x:
        piece += 1
    return piece


@leaf
def curve_values(breaks: Floats, pieces: Floats, at: Floats, derivative: int, out: Floats) -> None:
    """One data set's `Curve.predict`."""
    j = 0
    for i in range(len(at)):
        j = piece_of(breaks, at[i], j)
        step = at[i] - breaks[j]
        value = 0.0 if abs(step) < math.inf else math.nan
        for m in range(pieces.shape[1] - 1, derivative - 1, -1):
            term = pieces[j, m]
            for factor in range(m, m - derivative, -1):
                term *= factor
            value = value * step + term
        out[i] = value


@leaf
def _evaluate_rows(
    breaks: Floats, pieces: Floats, at: Floats, derivative: int, out: Floats, start: int, stop: int
) -> None:
    for r in range(start, stop):
        curve_values(breaks[r], pieces[r], at[row_index(at, r)], derivative, out[r])
