"""Plots of a study's results, in matplotlib."""

from mcstudy.analysis.plots import curves, grids, samples
from mcstudy.analysis.plots.canvas import Canvas


class Plots(Canvas):
    """`results.plot`. Each plot returns its Axes, or an array of them if it has several panels.

    `ax` takes the same, and `where={"n": 500, "method": ["a", "b"]}` chooses cells.
    Bands and bars are 95% Monte Carlo intervals.
    """

    measure = curves.measure
    decomposition = curves.decomposition
    nested_loop = curves.nested_loop
    lollipop = grids.lollipop
    heatmap = grids.heatmap
    model_se = grids.model_se
    zip = samples.zip_plot
    distribution = samples.distribution
