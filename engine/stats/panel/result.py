"""A fitted panel network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.stats.arrays import Floats, one_of
from mcstudy.stats.panel.inference import COVARIANCES, PanelSummary, linear_covariance, linearise
from mcstudy.stats.panel.layout import Layout
from mcstudy.stats.panel.options import Dropout, EarlyStopping, Penalty, Training
from mcstudy.stats.panel.propagation import evaluate, loss_gradient, outputs
from mcstudy.stats.panel.samples import DataSetError, Schema, common_leading
from mcstudy.stats.panel.tiles import by_row, within
from mcstudy.stats.panel.units import known_codes, unit_codes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Settings:
    """The arguments of `panel_net`, which all of a block's rows share."""

    def __init__(
        self,
        schema: Schema,
        layout: Layout,
        hidden: Any,
        activation: str,
        initialization: str,
        penalty: Penalty,
        training: Training,
        dropout: Dropout,
        convolution: Any,
        early_stopping: EarlyStopping | None,
        time: Any,
    ) -> None:
        self.schema, self.layout, self.hidden, self.activation = schema, layout, hidden, activation
        self.initialization, self.penalty, self.training = initialization, penalty, training
        self.dropout, self.convolution = dropout, convolution
        self.early_stopping, self.time = early_stopping, time

    def in_batches(self, n: int) -> bool:
        """Whether steps differ from plain ones on all n rows."""
        return (self.training.batch_size or n) < n or self.dropout != Dropout()


def _each(leading: tuple[int, ...], compute: Callable[[tuple[int, ...]], None]) -> None:
    """Call `compute` on each data set's index. A bad one raises if it is alone, and is otherwise skipped."""
    for index in np.ndindex(leading):
        try:
            compute(index)
        except DataSetError:
            if not leading:
                raise


@dataclass(frozen=True, eq=False)
class PanelNet:
    """What `panel_net` returns. In a block, every field but `settings` has the leading axes."""

    coef: Floats  # β, in the units of P
    mse: Floats
    loss: Floats
    validation_mse: Floats  # the lowest; NaN without early stopping
    final_improvement: Floats  # the last fall in the MSE
    epochs: NDArray[np.int64]
    best_epoch: NDArray[np.int64]
    converged: NDArray[np.bool_]  # a stopping rule ended training, not `max_epochs`
    status: NDArray[np.int64]  # 0, or why a block's row is NaN
    fitted: Floats = field(repr=False)
    effects: Floats = field(repr=False)  # each row's α
    weights: Floats = field(repr=False)  # θ, on the standardised scale
    mse_history: Floats = field(repr=False)  # from before training; a block's rows end in NaN
    loss_history: Floats = field(repr=False)
    scaling: Floats = field(repr=False)  # (2, columns): the inputs' means and standard deviations
    inputs: Floats = field(repr=False)  # [X..., P]
    y: Floats = field(repr=False)
    units: NDArray[Any] = field(repr=False)
    _unit_rows: NDArray[np.int64] = field(repr=False)  # a row of each unit; a block's end in −1
    settings: Settings = field(repr=False)

    @property
    def residuals(self) -> Floats:
        return self.y - self.fitted

    @cached_property
    def gradient(self) -> Floats:
        """Of the loss, at `weights`."""
        network, residuals, gradient = (
            self.settings.layout.network,
            self.residuals,
            np.empty_like(self.weights),
        )
        for index in np.ndindex(self.y.shape[:-1]):
            gradient[index] = loss_gradient(
                network, self.weights[index], self._tiles(index), residuals[index]
            )
        return gradient

    def layer_weights(self) -> list[list[Floats]]:
        """For each net, each layer's (inputs + 1, outputs) matrix, with the biases in its last row."""
        leading = self.weights.shape[:-1]
        return [
            [
                self.weights[..., at : at + (rows + 1) * width].reshape(*leading, rows + 1, width)
                for at, rows, width in stack
            ]
            for stack in self.settings.layout.matrices
        ]

    def hidden_layers(self) -> list[list[Floats]]:
        """For each net, each layer's (n, width) activations on the training rows."""
        layout, (*leading, n) = self.settings.layout, self.y.shape
        values = np.empty((*leading, n, layout.nodes))
        for index in np.ndindex(*leading):
            values[index] = by_row(self._tiles(index), n)
        return [[values[..., first : first + count] for first, count in runs] for runs in layout.runs]

    def _tiles(self, index: tuple[int, ...]) -> Floats:
        return evaluate(
            self.settings.layout.network, self.weights[index], self.inputs[index], self.scaling[index]
        )

    def predict(
        self,
        X: Any = None,
        units: ArrayLike | None = None,
        *,
        parametric: ArrayLike | None = None,
        y: ArrayLike | None = None,
    ) -> Floats:
        """α[unit] + f for new rows, or `fitted` without any. A unit that training did not see is an error,
        unless `y` is given: its α is then its mean of y − f."""
        if X is None:
            if not (units is None and parametric is None and y is None):
                raise ValueError("new rows need X")
            return self.fitted
        own, way_out = self.y.shape[:-1], "pass its outcomes as y to estimate one" if y is None else None
        leading, matrices, outcomes, labels = self.settings.schema.read(X, y, units, parametric)
        leading, n = common_leading(fit=own, X=leading), outcomes.shape[-1]
        if not leading:
            return self._predict((), matrices, outcomes, labels, way_out)
        fits = np.broadcast_to(np.arange(np.size(self.mse)).reshape(own), leading)
        matrices = [np.broadcast_to(each, (*leading, *each.shape[-2:])) for each in matrices]
        outcomes, labels = np.broadcast_to(outcomes, (*leading, n)), np.broadcast_to(labels, (*leading, n))
        predictions = np.full((*leading, n), np.nan)

        def fill(index: tuple[int, ...]) -> None:
            fit, rows = np.unravel_index(fits[index], own), [each[index] for each in matrices]
            predictions[index] = self._predict(fit, rows, outcomes[index], labels[index], way_out)

        _each(leading, fill)
        return predictions

    def _predict(
        self, fit: Any, matrices: list[Floats], y: Floats, units: Any, way_out: str | None
    ) -> Floats:
        rows, schema = self._unit_rows[fit], self.settings.schema
        if rows[0] < 0:  # the fit failed
            return np.full(len(y), np.nan)
        rows = rows[rows >= 0] if rows[-1] < 0 else rows
        labels, effects = self.units[fit][rows], self.effects[fit][rows]
        known = known_codes(units, labels, way_out)
        f, finite = outputs(self.settings.layout.network, self.weights[fit], matrices, self.scaling[fit])
        if not finite:
            schema.name_bad_value(matrices)
        if not way_out and (unseen := known >= len(labels)).any():
            schema.name_bad_value([*matrices, np.where(unseen, y, 0.0)])
            others = known[unseen] - len(labels)
            effects = np.append(effects, np.bincount(others, (y - f)[unseen]) / np.bincount(others))
        f += effects[known]
        return f

    def summary(self, cov: str | None = None, jacobian: str = "full") -> PanelSummary:
        """Fit statistics and approximate inference on β, from the network linearised at its weights.

        `cov` is "cluster" (by unit; the default with units), "robust" (the default without) or "classical".
        `jacobian="top"` is cheaper: it linearises the top layer alone, and counts the hidden weights.
        """
        layout, (*leading, n) = self.settings.layout, self.y.shape
        cov = one_of("cov", cov or ("cluster" if self.settings.schema.has_units else "robust"), COVARIANCES)
        full = one_of("jacobian", jacobian, ("full", "top")) == "full"
        vcov = np.full((*leading, layout.parametric, layout.parametric), np.nan)
        edf, df, groups, within_r2 = (np.full(leading, np.nan) for _ in range(4))

        def fill(index: tuple[int, ...]) -> None:
            if np.asarray(self.status)[index]:
                return
            codes, labels = unit_codes(self.units[index])
            J, left_out = linearise(layout, self.weights[index], self._tiles(index), n, full)
            residuals = self.y[index] - self.fitted[index]
            scales = self.scaling[index][1, sum(layout.columns) :]
            standardised, edf[index], df[index] = linear_covariance(
                layout, J, left_out, residuals, codes, cov
            )
            vcov[index], groups[index] = standardised / np.outer(scales, scales), len(labels)
            spread = np.sum(within(self.y[index][None].copy(), codes) ** 2)
            within_r2[index] = 1 - residuals @ residuals / spread if spread else np.nan

        _each(tuple(leading), fill)
        names = self.settings.schema.parametric_names
        return PanelSummary(
            names,
            self.coef,
            vcov,
            df[()],
            cov,
            n,
            groups[()],
            edf[()],
            self.mse,
            self.loss,
            within_r2[()],
            self.epochs,
            self.converged,
        )

    def plot(self, log: bool = False) -> Figure:
        """Fitted against observed values, and the MSE by epoch, on a log₁₀ axis if `log`."""
        from matplotlib import pyplot

        if self.y.ndim > 1:
            raise ValueError(f"plot needs one fit, but this is a block of shape {self.y.shape[:-1]}")
        figure, (scatter, history) = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")
        scatter.plot(self.y, self.fitted, ".", markersize=3, alpha=0.6)
        scatter.axline((self.y[0], self.y[0]), slope=1, color="grey", linewidth=1)
        scatter.set(xlabel="observed", ylabel="fitted")
        history.plot(self.mse_history)
        history.set(xlabel="epoch", ylabel="training MSE", yscale="log" if log else "linear")
        return figure
