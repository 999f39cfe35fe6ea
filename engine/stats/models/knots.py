"""Placing knots until a monotone spline of x against logit(u) inverts a distribution function."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, logit

from mcstudy.stats.arrays import Floats

Cdf = Callable[[Floats], Floats]
_MOST_KNOTS = 2_000_000
_SIGN = np.int64(-(2**63))


def fitted_spline(function: Callable[..., Any], support: tuple[float, float], tolerance: float) -> Any:
    """Each piece is tried at its thirds, where a cubic's error peaks, and split there if it misses."""
    cdf, tail = _checked(function, tolerance), tolerance * 1e-4
    t = np.linspace(logit(tail), -logit(tail), 256)
    low, high = _bracket(cdf, support, tail, tolerance)
    x = _quantiles(cdf, expit(t), np.full_like(t, low), np.full_like(t, high))
    x, fresh = np.maximum.accumulate(x), np.ones(len(t), bool)
    while len(t) <= _MOST_KNOTS:
        with np.errstate(over="ignore"):
            spline = PchipInterpolator(t, x)
        # A piece changes with its own knots and with one more on each side.
        piece = np.flatnonzero(np.convolve(fresh, np.ones(4))[2:-2]).repeat(2)
        width = t[piece + 1] - t[piece]
        at = t[piece] + width * np.tile([1 / 3, 2 / 3], len(piece) // 2)
        u, guess = expit(at), spline(at).clip(x[piece], x[piece + 1])
        reached, allowed = cdf(guess), tolerance * np.sqrt(u * (1 - u)) + tail / 10
        missed = (abs(reached - u) > allowed) & (width * u * (1 - u) > allowed)
        missed &= x[piece] < x[piece + 1]
        # The guess is right for every u that its own jump spans, and floats are only so fine.
        below, above = (cdf(np.nextafter(guess[missed], end)) for end in (low, high))
        slack = allowed[missed] + 2 * np.minimum(reached[missed] - below, above - reached[missed])
        missed[missed] = (u[missed] < below - slack) | (u[missed] > reached[missed] + slack)
        if not missed.any():
            return spline
        piece, width, at, guess = piece[missed], width[missed], at[missed], guess[missed]
        # A guess that came close is itself a knot; otherwise the quantile has to be searched for.
        found = logit(reached[missed])
        far = ~(abs(found - at) < width / 8)
        found[far], guess[far] = at[far], _quantiles(cdf, expit(at[far]), x[piece[far]], x[piece[far] + 1])
        fresh = np.insert(np.zeros(len(t), bool), piece + 1, True)
        t, x = np.insert(t, piece + 1, found), np.maximum.accumulate(np.insert(x, piece + 1, guess))
    raise ValueError(
        f"cdf needs over {_MOST_KNOTS:,} knots: if it is noisy or has many jumps, raise tolerance"
    )


def _checked(function: Callable[..., Any], tolerance: float) -> Cdf:
    """`function` for ascending x, refusing anything but a distribution function."""

    def cdf(x: Floats) -> Floats:
        if not len(x):
            return x
        with np.errstate(all="ignore"):
            try:
                u = np.asarray(function(x.copy()), dtype=float).reshape(x.shape)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"cdf must map an array to an array (np.vectorize can help): {error}"
                ) from error
        if (wrong := ~(abs(u - 0.5) <= 0.5 + tolerance)).any():
            raise ValueError(
                f"cdf({x[wrong][0]:g}) is {u[wrong][0]:g}, not a probability; "
                "if it is defined on an interval only, give support=(low, high)"
            )
        if (falls := np.flatnonzero((np.diff(u) < -tolerance) & (np.diff(x) >= 0))).size:
            i = falls[0]
            raise ValueError(
                f"cdf must not decrease, but falls from {u[i]} at {x[i]} to {u[i + 1]} at {x[i + 1]}"
            )
        return u.clip(0, 1)

    return cdf


def _bracket(cdf: Cdf, support: tuple[float, float], tail: float, tolerance: float) -> list[float]:
    """The support or, where that is infinite, a point beyond which at most `tail` lies."""
    ends = []
    for end, sign, limit in [(support[0], -1, 0), (support[1], 1, 1)]:
        finite, start, step = math.isfinite(end), float(np.clip(0, *support)), 1.0
        while True:
            x = end if finite else start + sign * step
            u = cdf(np.array([x], dtype=float))[0]
            if abs(u - limit) < (tolerance if finite else tail):
                break
            if finite or step > 1e250:
                raise ValueError(
                    f"cdf must reach {limit}, but cdf({x:g}) is {u}: rescale it to truncate a distribution, "
                    "and leave out support if it jumps there"
                )
            step *= 2
        ends.append(x)
    cdf(np.linspace(ends[0], ends[1], 1000))  # a density in its place falls somewhere
    return ends


def _ranks(bits: Any) -> Any:
    """Between the bits of a float and its place among all floats, either way."""
    return np.where(bits < 0, _SIGN - bits, bits)


def _quantiles(cdf: Cdf, u: Floats, low: Floats, high: Floats) -> Floats:
    """The least float in [low, high] with cdf ≥ u. Halving the floats between them finds a jump exactly."""
    first, last = _ranks(low.view(np.int64)), _ranks(high.view(np.int64))
    while (unsettled := first < last).any():
        middle = (first & last) + ((first ^ last) >> 1)
        enough = cdf(_ranks(middle).view(np.float64)) >= u
        first, last = np.where(unsettled & ~enough, middle + 1, first), np.where(enough, middle, last)
    return _ranks(last).view(np.float64)
