"""Plots of the replications themselves: zip plots and sampling distributions."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from mcstudy.analysis import text
from mcstudy.analysis.gathering import first_supported, whole_cells
from mcstudy.analysis.grouping import places_in
from mcstudy.analysis.linearized import Floats
from mcstudy.analysis.measures import INTERVAL_COLUMNS
from mcstudy.analysis.moments import complete_rows
from mcstudy.analysis.plots.canvas import Canvas, DrawnAxes, GivenAxes, Panels, Where
from mcstudy.analysis.plots.style import BLUE, GREEN, VERMILION
from mcstudy.analysis.quantities import INTERVALS, Chunk, Inference, Reader, Source
from mcstudy.analysis.runs import Runs
from mcstudy.analysis.tables import format_estimate
from mcstudy.errors import unknown

_DRAWN_INTERVALS = 300
_FINE_BINS = 600


def _cell_panels(
    canvas: Canvas, measure: str, level: float, where: Where, ax: GivenAxes
) -> tuple[Panels, pd.DataFrame, np.ndarray]:
    """A panel for each cell that has `measure`; its row of the view; and the cell's number."""
    (view,) = canvas._measures([measure], level, where)
    panels = canvas._panels(view, view.varying, ax, size=(2.9, 2.4))
    for panel in panels.axes:
        panel.locator_params(axis="x", nbins=4)
    shown = view.table.iloc[np.concatenate(panels.rows)]
    return panels, shown, places_in(canvas.analysis.rows.cells, shown)


def _samples(
    reader: Reader, columns: Sequence[str], alternatives: Sequence[Sequence[Source]], cells: np.ndarray
) -> Iterator[tuple[int, list[Floats]]]:
    """Each cell's place in `cells`, and the complete rows of its variables."""
    for chunk in whole_cells(reader, columns, cells):
        for cell, rows in zip(chunk.runs.cells, chunk.runs.slices(), strict=True):
            alone = chunk.take(rows, Runs(cell[None], np.array([0, rows.stop - rows.start])))
            variables = first_supported(alone, alternatives)
            if (kept := complete_rows(variables, alone.runs.size)) is not None:
                variables = [values[kept] for values in variables]
            yield int(np.flatnonzero(cells == cell)[0]), variables


def zip_plot(self: Canvas, *, where: Where = None, level: float = 0.95, ax: GivenAxes = None) -> DrawnAxes:
    """Intervals around the truth, ranked by how nearly they miss it (Morris, White & Crowther 2019).

    Of many replications, 300 at evenly spaced ranks are drawn; the coverage shown is that of all.
    """
    panels, shown, cells = _cell_panels(self, "coverage", level, where, ax)
    coverage, mcse, margin, nominal = shown[["value", "mcse", "_margin", "_nominal"]].to_numpy().T
    reader, legend = Reader(self.analysis.rows, Inference(level)), {}
    limits = [(interval.lower, interval.upper, "truth") for interval in INTERVALS]
    for i, (lower, upper, truth) in _samples(reader, (*INTERVAL_COLUMNS, "truth"), limits, cells):
        panel = panels.axes[i]
        legend = _draw_zip(panel, lower - truth, upper - truth)
        legend["Nominal level"] = panel.axhline(100 * nominal[i], color="black", linewidth=0.8, linestyle=":")
        band = 100 * (coverage[i] + np.array([-1, 1]) * np.nan_to_num(margin[i]))
        legend["Coverage"] = panel.axhspan(*band, facecolor=GREEN + "55", edgecolor=GREEN, zorder=3)
        estimate = format_estimate(coverage[i], mcse[i]).replace(" ", "\n")
        panel.text(0.99, 0.03, estimate, transform=panel.transAxes, ha="right", fontsize="small")
    return panels.finish("Interval − truth", "Centile", legend)


def _draw_zip(ax: Axes, lower: Floats, upper: Floats) -> dict[str, Artist]:
    missed = (lower > 0) | (upper < 0)
    with np.errstate(all="ignore"):
        distance = np.abs(lower + upper) / (upper - lower)  # above 1, the interval misses
        nearest_limit = np.minimum(np.abs(lower), np.abs(upper))
        by_limit = np.where(missed, 1 + nearest_limit, 1 / (1 + nearest_limit))
    order = np.argsort(np.where(np.isfinite(distance) & (upper > lower), distance, by_limit))
    count = min(len(order), _DRAWN_INTERVALS)
    shares = (np.arange(count) + 0.5) / count
    drawn = order[(shares * len(order)).astype(int)]
    ends = np.abs(np.concatenate([lower[drawn], upper[drawn]]))
    reach = 1.15 * np.quantile(np.append(ends[np.isfinite(ends)], 0), 0.995) or 1.0
    legend: dict[str, Artist] = {}
    for name, color, own in (("Covers", BLUE, ~missed[drawn]), ("Misses", VERMILION, missed[drawn])):
        left, right = (np.clip(limit[drawn[own]], -reach, reach) for limit in (lower, upper))
        left = np.minimum(left, right)  # an empty set has no line
        x = np.column_stack([left, right, left * np.nan]).ravel()  # one broken line is far lighter than 300
        (legend[name],) = ax.plot(x, np.repeat(100 * shares[own], 3), color=color, linewidth=0.6)
    ax.axvline(0, color="black", linewidth=0.7)
    ax.set(xlim=(-reach, reach), ylim=(0, 101))
    ax.grid(visible=False)
    return legend


def distribution(
    self: Canvas,
    output: str = "estimate",
    overlay: str | Sequence[str] | None = "normal",
    *,
    where: Where = None,
    ax: GivenAxes = None,
) -> DrawnAxes:
    """A histogram and smoothed density of `output` in each cell, with the truth if it is the estimate.

    `overlay` adds a "normal" or "gamma" density, or both, with the same mean and variance.
    """
    overlays = [overlay] if isinstance(overlay, str) else list(overlay or ())
    for name in overlays:
        if name not in ("normal", "gamma"):
            raise unknown("overlay", name, ["normal", "gamma"])
    if output not in self.analysis.rows.columns:
        raise unknown("output", output, self.analysis.rows.columns)
    panels, _, cells = _cell_panels(self, f"mean_{output}", 0.95, where, ax)
    reader = Reader(self.analysis.rows, Inference())
    legend: dict[str, Artist] = {}
    for i, (values, truth) in _samples(reader, (output, "truth"), [(output, _truth_or_infinity)], cells):
        if len(values := values[np.isfinite(values)]):
            legend |= _draw_distribution(panels.axes[i], values, overlays)
        if output == "estimate" and np.isfinite(truth[0]) and (truth == truth[0]).all():
            legend["Truth"] = panels.axes[i].axvline(truth[0], color="black", linewidth=1)
    return panels.finish(text.label(output), "Density", legend)


def _truth_or_infinity(rows: Chunk) -> Floats:
    truth = rows.columns.get("truth", np.full(rows.runs.size, np.nan))
    return np.where(np.isnan(truth), np.inf, truth)


def _draw_distribution(ax: Axes, values: Floats, overlays: list[str]) -> dict[str, Artist]:
    low, lower_quartile, upper_quartile, high = np.quantile(
        values, [0.001, 0.25, 0.75, 0.999], method="nearest"
    )
    if values.min() == values.max():
        ax.axvline(low, color=BLUE, linewidth=3)
        ax.set_xticks([low], [f"always {low:g}"])
        ax.set_yticks([])
        return {}
    distinct = np.unique(values[:2000])
    if 1 < len(distinct) <= min(25, len(values) // 4) and np.isin(values, distinct).all():
        width, shares = np.diff(distinct).min(), np.bincount(distinct.searchsorted(values)) / len(values)
        ax.bar(distinct, shares / width, 0.9 * width, color=BLUE, alpha=0.3)
        return {}
    spread = upper_quartile - lower_quartile
    if spread > 0:  # heavy tails would squeeze the body into one bar
        low, high = max(low, lower_quartile - 6 * spread), min(high, upper_quartile + 6 * spread)
    elif low == high:
        low, high = values.min(), values.max()
    mean, sd = values.mean(), values.std(ddof=1)
    bandwidth = 0.9 * (min(sd, spread / 1.34) or (high - low) / 10) * len(values) ** -0.2  # Silverman's rule
    # Bins are laid around zero, where an offset such as 1e9 cannot blur their edges.
    span = (-3 * bandwidth, high - low + 3 * bandwidth)
    counts, edges = np.histogram(values - low, _FINE_BINS, span)
    step, edges = edges[1] - edges[0], edges + low
    density, centres = counts / (len(values) * step), (edges[1:] + edges[:-1]) / 2
    merged = 10 if len(values) > 5000 else 20 if len(values) > 200 else 40
    ax.stairs(density.reshape(-1, merged).mean(axis=1), edges[::merged], fill=True, color=BLUE, alpha=0.3)
    weights = np.exp(-0.5 * (np.arange(1 - _FINE_BINS, _FINE_BINS) * step / bandwidth) ** 2)
    smoothed = np.convolve(density, weights / weights.sum(), "valid")
    legend: dict[str, Artist] = {"Smoothed density": ax.plot(centres, smoothed, color=BLUE, linewidth=1.4)[0]}
    if "normal" in overlays:
        normal = np.exp(-0.5 * ((centres - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
        (legend["Normal"],) = ax.plot(centres, normal, color=VERMILION, linewidth=1.2, linestyle="--")
    if "gamma" in overlays:
        if values.min() < 0:
            raise ValueError(f"a gamma overlay needs values that are not negative; got {values.min():g}")
        from scipy.stats import gamma

        fitted = gamma.pdf(centres, (mean / sd) ** 2, scale=sd**2 / mean)
        (legend["Gamma"],) = ax.plot(centres, fitted, color=GREEN, linewidth=1.2, linestyle="-.")
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.6 * smoothed.max()))
    if (outside := 1 - counts.sum() / len(values)) > 0.005:
        ax.text(
            0.99,
            0.97,
            f"{outside:.1%} off the scale",
            transform=ax.transAxes,
            ha="right",
            va="top",
            size="x-small",
        )
    return legend
