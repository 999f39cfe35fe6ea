"""Where a function that is seen only through noise crosses zero."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_Z = 1.959963984540054  # intervals are 95% ones
_FINAL_POINTS, _MOST_HALVINGS = 9, 40
_CLEAR, _WINDOW = 3, 5  # in standard errors


class Point(NamedTuple):
    at: float
    value: float
    se: float


class Root(NamedTuple):
    """NaN marks a limit that lies outside the range, or no root at all."""

    solution: float
    lower: float
    upper: float


def find_root(measure: Callable[[float], Point], low: Point, high: Point, is_whole: bool) -> Root:
    """`low` and `high` have opposite signs, and each call of `measure` has an error of its own.

    Halving finds the stretch where the sign is in doubt. Fresh points across it, which the search
    has not selected for their errors, are fitted by a parabola; the interval is where its confidence
    band holds zero.
    """
    limits = low.at, high.at
    first, last = _doubtful_stretch(measure, low, high, is_whole)
    for _ in range(4):
        places = np.linspace(first, last, _FINAL_POINTS)
        root = _fitted_root([measure(round(at) if is_whole else at) for at in places.tolist()])
        if not any(map(math.isnan, root)) or (first, last) == limits:
            break
        width = last - first
        first, last = max(first - width / 2, limits[0]), min(last + width / 2, limits[1])
    return root


def _doubtful_stretch(
    measure: Callable[[float], Point], low: Point, high: Point, is_whole: bool
) -> tuple[float, float]:
    limits = low.at, high.at

    def between(a: Point, b: Point) -> Point | None:
        at = (a.at + b.at) // 2 if is_whole else (a.at + b.at) / 2
        return None if at in (a.at, b.at) else measure(at)

    for _ in range(_MOST_HALVINGS):
        middle = between(low, high)
        if middle is None:
            break
        if abs(middle.value) <= _CLEAR * middle.se:
            low, high = (_closer(between, end, middle) for end in (low, high))
            break
        low, high = (middle, high) if (middle.value < 0) == (low.value < 0) else (low, middle)
    margin = is_whole and high.at - low.at < 2  # a parabola needs three places
    return max(low.at - margin, limits[0]), min(high.at + margin, limits[1])


def _closer(between: Callable[[Point, Point], Point | None], end: Point, centre: Point) -> Point:
    """Move `end` towards `centre` until it is only a few standard errors from zero."""
    inner = centre
    for _ in range(_MOST_HALVINGS // 4):
        if abs(end.value) <= 2 * _WINDOW * centre.se or (nearer := between(end, inner)) is None:
            break
        is_clear = abs(nearer.value) > _CLEAR * centre.se and (nearer.value < 0) == (end.value < 0)
        end, inner = (nearer, inner) if is_clear else (end, nearer)
    return end


def _fitted_root(points: list[Point]) -> Root:
    at, value, se = map(np.array, zip(*points, strict=True))
    degree = min(2, len(set(at)) - 1)
    places = np.linspace(at.min(), at.max(), 4001)
    design, band = (np.vander((x - at.mean()) / np.ptp(at), degree + 1) for x in (at, places))
    # Unweighted, since a share's standard error is estimated from the share and weights would bias the fit.
    smoother = band @ np.linalg.pinv(design)
    fit, error = smoother @ value, np.sqrt(smoother**2 @ se**2)
    crossings = np.flatnonzero(np.sign(fit[:-1]) != np.sign(fit[1:]))
    if not len(crossings):
        return Root(math.nan, math.nan, math.nan)
    i = crossings[np.argmin(abs(crossings - len(places) / 2))]
    solution = places[i] + (places[i + 1] - places[i]) * fit[i] / (fit[i] - fit[i + 1])
    clear = np.flatnonzero(abs(fit) > _Z * error)
    below, above = clear[clear <= i], clear[clear > i]
    return Root(
        float(solution),
        places[below[-1]] if len(below) else math.nan,
        places[above[0]] if len(above) else math.nan,
    )
