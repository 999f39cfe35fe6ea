"""The arguments that all smoothers share: (x, y, weights), points to predict at, and settings."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.jit import inline
from mcstudy.stats.arrays import Floats, as_block, as_floats, check_alignment, check_vector, require

# The `status` of a result.
OK, BAD_VALUES, TOO_FEW_POINTS, COARSE_GRID, MISPLACED_KNOTS = range(5)
UNWEIGHTED = as_floats("weights", np.empty((1, 0)))


@inline
def status_of(valid: bool, fitted: bool) -> int:
    return (OK if fitted else TOO_FEW_POINTS) if valid else BAD_VALUES


@dataclass(slots=True)  # not frozen, which would triple the time to make one
class Sample:
    """Data sets as `as_block` gives them. Without weights, the row of weights is empty."""

    leading: tuple[int, ...]
    x: Floats
    y: Floats
    weights: Floats

    @property
    def rows(self) -> int:
        return math.prod(self.leading) if self.leading else 1

    @property
    def n(self) -> int:
        return self.x.shape[1]

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.x, self.y, self.weights

    def shaped(self, values: NDArray[Any], *shape: int) -> Any:
        """A kernel's output with the caller's leading axes; a scalar if no axis is left."""
        shape = self.leading + shape
        return values.reshape(shape) if shape else values.flat[0]

    def reject_bad_values(self) -> None:
        """Name the value that a kernel refused. In a block, the row's NaN says enough."""
        if not self.leading:
            x, y, weights = self.x[0], self.y[0], self.weights[0]
            require("x", x, np.isfinite(x), "finite")
            require("y", y, np.isfinite(y), "finite")
            require("weights", weights, np.isfinite(weights) & (weights >= 0), "finite and not negative")

    def checked(self, status: NDArray[np.int8], need: str) -> Any:
        """`status` in the caller's shape. One data set that failed raises; `need` says what it must hold."""
        if not self.leading and status[0] != OK:
            self.reject_bad_values()
            raise ValueError(f"too few observations with positive weight: {need}")
        return self.shaped(status)


def as_sample(x: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Sample:
    xs, ys = as_floats("x", x), as_floats("y", y)
    if type(x) is not np.ndarray or weights is not None:
        check_alignment(x, y=y, weights=weights)
        check_alignment(y, weights=weights)
    if xs.ndim + ys.ndim > 2:
        check_vector("x", x)
        check_vector("y", y)
    if weights is not None:
        leading, (xs, ys, ws) = as_block(x=(xs, 1), y=(ys, 1), weights=(weights, 1))
    elif xs.ndim == 1 == ys.ndim and len(xs) == len(ys) > 0:  # nothing to broadcast, which saves microseconds
        return Sample((), xs[None], ys[None], UNWEIGHTED)
    elif xs.shape == ys.shape and xs.ndim and xs.size:
        n = xs.shape[-1]
        return Sample(xs.shape[:-1], xs.reshape(-1, n), ys.reshape(-1, n), UNWEIGHTED)
    else:
        (leading, (xs, ys)), ws = as_block(x=(xs, 1), y=(ys, 1)), UNWEIGHTED
    n = xs.shape[1]
    if ys.shape[1] != n:
        raise ValueError(f"x has {n} observations, but y has {ys.shape[1]}")
    if weights is not None and ws.shape[1] != n:
        raise ValueError(f"x has {n} observations, but weights has {ws.shape[1]}")
    if n == 0:
        raise ValueError("x has no observations")
    return Sample(leading, xs, ys, ws)


def as_setting(
    name: str, value: ArrayLike, leading: tuple[int, ...], per_row: bool
) -> tuple[tuple[int, ...], Floats]:
    """The shape of one data set's values, and the values as one shared row or a row for each."""
    array = as_floats(name, value)
    if not per_row:
        return array.shape, array.reshape(1, -1)
    if array.shape[: len(leading)] != leading:
        raise ValueError(f"a per-row {name} must start with the axes {leading}, but has shape {array.shape}")
    shape = array.shape[len(leading) :]
    return shape, array.reshape(math.prod(leading), math.prod(shape))


def as_points(at: ArrayLike, leading: tuple[int, ...], per_row: bool) -> tuple[tuple[int, ...], Floats]:
    """`as_setting` for points to predict at. Those of one row of a block fail alone, as NaN."""
    shape, points = as_setting("at", at, leading, per_row)
    if not (per_row and leading):
        reject_bad_points(points, shape)
    return shape, points


def reject_bad_points(at: Floats, shape: tuple[int, ...]) -> None:
    require("at", at.reshape(shape), np.isfinite(at).reshape(shape), "finite")


def number(name: str, value: Any, lowest: float, highest: float) -> float:
    if not isinstance(value, Real) or not lowest <= float(value) <= highest:
        raise ValueError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}")
    return float(value)
