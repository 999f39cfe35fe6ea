"""Checking the arguments of a block's draws."""

import math
import operator
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf

Floats = NDArray[np.float64]
Parameter = float | Floats
COUNTER_LIMIT = 2**32


@dataclass(frozen=True, slots=True)
class Rule:
    low: float
    high: float
    text: str
    whole: bool = False


_LARGEST = sys.float_info.max
FINITE = Rule(-_LARGEST, _LARGEST, "finite")
NON_NEGATIVE = Rule(0.0, _LARGEST, "non-negative and finite")
POSITIVE = Rule(1e-300, _LARGEST, "positive and finite")
DEGREES = Rule(1e-300, math.inf, "positive")
PROBABILITY = Rule(0.0, 1.0, "between 0 and 1")
SOME_CHANCE = Rule(1e-15, 1.0, "between 1e-15 and 1")
# Counts are worked out in float64, which holds every integer up to 9e15.
MEAN_COUNT = Rule(0.0, 1e15, "between 0 and 1e15")
TRIALS = Rule(0.0, 1e15, "a whole number between 0 and 1e15", whole=True)


def replication_shape(size: Any) -> tuple[tuple[int, ...], int]:
    """`size` as a shape, and the number of draws in it."""
    if type(size) is int and 0 <= size < COUNTER_LIMIT:
        return (size,), size
    if size is None:
        return (), 1
    try:
        shape = tuple(map(operator.index, size if np.iterable(size) else (size,)))
    except TypeError:
        raise TypeError(f"size must be an integer or a tuple of integers, not {size!r}") from None
    if min(shape, default=0) < 0 or math.prod(shape) >= COUNTER_LIMIT:
        raise ValueError(f"size must be non-negative, with under 2**32 draws a replication, not {size!r}")
    return shape, math.prod(shape)


def within(name: str, value: Any, rule: Rule) -> Floats:
    """`value` as floats that all obey `rule`."""
    values = np.asarray(value)
    if values.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {value!r}")
    values = values.astype(np.float64, order="C", copy=False)
    flat = values.ravel()
    flat.setflags(write=False)  # one type, and so one compile
    if (place := _first_breach(flat, rule.low, rule.high, rule.whole)) >= 0:
        raise ValueError(f"{name} must be {rule.text}, not {flat[place]}")
    return values


@leaf
def _first_breach(values: Floats, low: float, high: float, whole: bool) -> int:
    """−1 if there is none. A minimum vectorizes, where leaving the loop early would not."""
    first = len(values)
    for i in range(len(values)):
        value = values[i]
        valid = (low <= value) & (value <= high) & ((value == np.floor(value)) | (not whole))
        first = min(first, len(values) if valid else i)
    return first if first < len(values) else -1


def shared_or_own(name: str, shape: tuple[int, ...], axes: int, rows: int) -> None:
    """A vector or matrix argument has `axes` axes for all replications, or a leading one more for each."""
    if len(shape) != axes and not (len(shape) == axes + 1 and shape[0] == rows):
        raise ValueError(
            f"{name} must have {axes} {'axis' if axes == 1 else 'axes'}, or one more for each of the "
            f"{rows} replications, but has shape {shape}"
        )


def probabilities(name: str, value: Any) -> Floats:
    """Probabilities that sum to 1 along their last axis."""
    values = np.atleast_1d(within(name, value, PROBABILITY))
    totals = values.sum(axis=-1)
    wrong = abs(totals - 1) > (1e-4 if getattr(value, "dtype", None) == np.float32 else 1.5e-8)
    if wrong.any():
        raise ValueError(f"{name} must sum to 1, not {totals[wrong].flat[0]}")
    return values
