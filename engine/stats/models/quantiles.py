"""Sampling from any distribution function, through a spline of its inverse."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.elementary import log, polynomial
from mcstudy.numeric.jit import kernel
from mcstudy.numeric.threads import in_threads
from mcstudy.random import Rng, resolve
from mcstudy.stats.arrays import Floats, as_floats, require


@dataclass(frozen=True, eq=False)
class InverseCDF:
    """A monotone cubic spline of x against t = logit(u).

    A row of `pieces` is a knot's t and the coefficients about it, from the constant up. `guide` holds
    the piece at the start of each equal part of t's range.
    """

    pieces: Floats = field(repr=False)
    guide: NDArray[np.uint32] = field(repr=False)

    def quantile(self, u: ArrayLike) -> Any:
        chances = as_floats("u", u)
        require("u", chances, (chances >= 0) & (chances <= 1), "between 0 and 1")
        return self._inverted(chances.copy())

    def sample(self, size: Any = None, rng: Rng = None) -> Any:
        """Draws of shape `size`, after the replications' axis for a vectorized function's rng."""
        return self._inverted(np.asarray(resolve(rng).random(size)))

    def _inverted(self, u: Floats) -> Any:
        flat = u.reshape(-1)
        in_threads(
            lambda start, stop: to_quantiles(flat[start:stop], self.pieces, self.guide), len(flat), 4.0
        )
        return u[()]


def inverse_cdf(
    cdf: Any, support: tuple[float, float] = (-math.inf, math.inf), tolerance: float = 1e-8
) -> InverseCDF:
    """Invert `cdf`, a function of an array or an object with such a method. It may have jumps and flat parts.

    The probability at a quantile is within about `tolerance` · 2√(u(1 − u)) of u, so tails are the more
    exact; beyond `tolerance` / 10⁴ they are cut off. `cdf` is called within `support` only.

    >>> inverse_cdf(lambda x: x**2, support=(0, 1)).quantile(0.25).round(6)
    np.float64(0.5)
    """
    from mcstudy.stats.models.knots import fitted_spline

    function = getattr(cdf, "cdf", cdf)
    if not callable(function):
        raise ValueError(f"cdf must be a function or have a cdf method, not {cdf!r}")
    if np.shape(support) != (2,) or not support[0] < support[1]:
        raise ValueError(f"support must be (low, high) with low < high, not {support!r}")
    if not 1e-10 <= tolerance <= 1e-3:
        raise ValueError(f"tolerance must be between 1e-10 and 1e-3, not {tolerance!r}")
    spline = fitted_spline(function, support, tolerance)
    t = spline.x
    # A constant piece at the last knot, and two knots at infinity, end every search.
    ends = [[t[-1], min(spline(t[-1]), support[1]), 0, 0, 0], *[[math.inf, 0, 0, 0, 0]] * 2]
    pieces = np.vstack([np.column_stack([t[:-1], *spline.c[::-1]]), ends])
    starts = np.linspace(t[0], t[-1], 4 * len(t) + 1) - 1e-9
    guide = (t.searchsorted(starts) - 1).clip(0).astype(np.uint32)
    for array in pieces, guide:
        array.setflags(write=False)
    return InverseCDF(pieces, guide)


@kernel
def to_quantiles(u: Floats, pieces: Floats, guide: NDArray[np.uint32]) -> None:
    """Replace each probability in the 1-D array `u` by its quantile."""
    first, last = pieces[0, 0], pieces[-3, 0]
    parts = (len(guide) - 1) / (last - first)
    for i in range(len(u)):
        u[i] = min(max(log(u[i] / (1.0 - u[i])), first), last)
    for i in range(len(u)):
        j = np.uint64(guide[np.uint64((u[i] - first) * parts)])
        # The last step is too common to predict. Coming after the loop, it compiles without a branch.
        while pieces[j + np.uint64(2), 0] <= u[i]:
            j += np.uint64(1)
        j += np.uint64(pieces[j + np.uint64(1), 0] <= u[i])
        u[i] = polynomial((pieces[j, 1], pieces[j, 2], pieces[j, 3], pieces[j, 4]), u[i] - pieces[j, 0])
