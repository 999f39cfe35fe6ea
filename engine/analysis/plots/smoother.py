"""A smoother over its data."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mcstudy.analysis import text
from mcstudy.analysis.linearized import Floats
from mcstudy.analysis.plots.canvas import Panels, pyplot_figure
from mcstudy.analysis.plots.style import series_style, tidy_axes

Curve = ArrayLike | Callable[[Floats], ArrayLike]

_MOST_POINTS = 5000


def plot_smoother(
    x: ArrayLike,
    y: ArrayLike,
    fit: Curve | Mapping[str, Curve],
    *,
    at: ArrayLike | None = None,
    truth: Curve | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The data, one fit or a mapping of named fits, and the true curve.

    A curve is a function of x, or its values at `at` (default: at `x`). Of more than 5,000 points, a
    random 5,000 are drawn.
    """
    names = [text.label(getattr(values, "name", None)) or axis for values, axis in ((x, "x"), (y, "y"))]
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if x.ndim != 1 or x.shape != y.shape or not len(x):
        raise ValueError(f"x and y must be one data set, of equal length; got shapes {x.shape} and {y.shape}")
    fits = fit if isinstance(fit, Mapping) else {"Fit": fit}
    curves: list[tuple[str, Curve, dict[str, Any]]] = [
        (text.label(name), curve, series_style(i, len(fits)) | {"markevery": (0.03 * i, 0.2)})
        for i, (name, curve) in enumerate(fits.items())
    ]
    if truth is not None:
        curves.append(("Truth", truth, {"color": "black", "linestyle": "--"}))
    points = [_points(name, curve, x, at) for name, curve, _ in curves]
    panel = ax or pyplot_figure(figsize=(6.4, 4.2), layout="constrained").add_subplot()
    tidy_axes(panel)
    shown = np.random.default_rng(0).choice(len(x), min(len(x), _MOST_POINTS), replace=False)
    panel.plot(x[shown], y[shown], ".", color="#999999", alpha=0.5, markersize=4, markeredgewidth=0)
    legend: dict[str, Artist] = {}
    for (name, _, look), line in zip(curves, points, strict=True):
        (legend[name],) = panel.plot(*line, linewidth=1.5, **look)
    Panels([panel], [], 1, own_figure=ax is None).finish(names[0], names[1], legend)
    return panel


def _points(name: str, curve: Curve, x: Floats, at: ArrayLike | None) -> tuple[Floats, Floats]:
    if at is None:
        at = np.linspace(np.nanmin(x), np.nanmax(x), 400) if callable(curve) else x
    at = np.asarray(at, dtype=float)
    values = np.asarray(curve(at) if callable(curve) else curve, dtype=float)
    if at.ndim != 1 or values.shape != at.shape:
        raise ValueError(f"{name} has shape {values.shape}, for points of shape {at.shape}; give them as at=")
    order = np.argsort(at)
    return at[order], values[order]
