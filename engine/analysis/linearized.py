"""The delta method: arithmetic on estimates that keeps track of their first-order errors."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Linearized:
    """A value for each cell, with its derivative with respect to each source of Monte Carlo error.

    A source is a sample mean (keyed by a tuple), or an independent error of variance 1 (keyed by text).
    """

    value: Floats
    slopes: Mapping[Hashable, Floats | float] = field(default_factory=dict)

    __array_ufunc__ = None  # so that `array * self` comes to `__rmul__`

    def _mapped(self, value: Floats, derivative: Floats | float) -> Linearized:
        return Linearized(value, {source: slope * derivative for source, slope in self.slopes.items()})

    def __add__(self, other: Linearized | Floats | float) -> Linearized:
        if not isinstance(other, Linearized):
            return Linearized(self.value + other, self.slopes)
        shared = {source: slope + self.slopes.get(source, 0.0) for source, slope in other.slopes.items()}
        return Linearized(self.value + other.value, {**self.slopes, **shared})

    def __sub__(self, other: Linearized | Floats | float) -> Linearized:
        return self + other * -1.0

    def __mul__(self, factor: Floats | float) -> Linearized:
        return self._mapped(self.value * factor, factor)

    __rmul__ = __mul__

    def __truediv__(self, other: Linearized) -> Linearized:
        ratio = np.where(other.value == 0, np.nan, self.value / other.value)
        return (self - other * ratio)._mapped(ratio, 1 / other.value)

    def sqrt(self) -> Linearized:
        root = np.sqrt(np.maximum(self.value, 0))
        return self._mapped(root, np.where(root == 0, 0.0, 0.5 / root))


def independent_error(name: str, size: Floats) -> Linearized:
    """Zero, with standard deviation `size`. Errors of one name are the same error, and so can cancel."""
    return Linearized(np.zeros(()), {name: size})
