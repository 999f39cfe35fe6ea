"""One data set's fit: its checks, its training and the fields of its result."""

import math
from typing import Any

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dgeqrf

from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.batches import new_batches
from mcstudy.stats.panel.propagation import forward
from mcstudy.stats.panel.result import Settings
from mcstudy.stats.panel.samples import DIVERGED, NOT_IDENTIFIED, DataSetError, Sample
from mcstudy.stats.panel.tiles import Panel, by_row, column_scaling, new_panel, score, within
from mcstudy.stats.panel.top_layer import new_top_solver
from mcstudy.stats.panel.training import CONVERGED, RUNNING, Rules, State, Validation, new_state, train
from mcstudy.stats.panel.units import known_codes, unit_codes
from mcstudy.stats.regression.gram_schmidt import ALIAS_TOLERANCE

_PRODUCTS_BETWEEN_PAUSES = 10**9  # a fraction of a second, after which Ctrl-C is heard


def fit_one(
    settings: Settings, sample: Sample, held_out: Sample | None, weights: Floats, key: np.uint64, cold: bool
) -> dict[str, Any]:
    network, options, schema = settings.layout.network, settings.training, settings.schema
    scaling = column_scaling(sample.inputs)
    largest = np.abs(sample.y).max()
    if not (np.isfinite(scaling).all() and (largest == 0 or 1e-90 < largest < 1e150)):
        schema.require_finite(sample)
        raise DataSetError("the squares of the data overflow or underflow: rescale them")
    codes, labels = unit_codes(sample.units)
    if len(labels) == len(codes):
        raise DataSetError(
            "every unit has one row, so the fixed effects leave nothing to fit", NOT_IDENTIFIED
        )
    panel, top = new_panel(network, sample.inputs, scaling, sample.y, codes), settings.layout.top
    linear, spread = _within_estimate(settings, panel)
    unit = _unit_of(spread)
    panel.y[:] /= unit
    weights = weights.copy()
    if not cold:
        weights[top:] /= unit
    elif options.start_within:
        # From a random β the network first learns to make up for it, and stays in a minimum that biases β.
        weights[settings.layout.linear] = linear / unit
    validation = None
    if held_out is not None and (stopping := settings.early_stopping):
        schema.require_finite(held_out, "early_stopping.")
        known = known_codes(held_out.units, labels, "validate on other rows of the training units")
        rows = new_panel(network, held_out.inputs, scaling, held_out.y / unit, known)
        validation = Validation(rows, stopping.every, stopping.patience)
    state = _train(settings, panel, unit, weights, key, validation)
    progress = state.progress[0]
    epochs, best_epoch = int(progress["evaluations"]) - 1, int(progress["best_epoch"])
    _require_stable(state.loss[: epochs + 1], progress, panel.y, unit, cold)
    returned, weights = (best_epoch, state.best) if options.return_best else (epochs, state.weights)
    if returned < epochs:
        forward(network.layers, network.activation, weights, panel.tiles)
        score(panel, state.effects, state.counts)
    weights[top:] *= unit
    mse, loss = unit**2 * state.mse[: epochs + 1], unit**2 * state.loss[: epochs + 1]
    gains, unit_rows = mse[:-1] - mse[1:], np.empty(len(labels), np.int64)
    unit_rows[codes] = np.arange(len(codes))
    return {
        "coef": weights[settings.layout.linear] / scaling[1, sum(settings.layout.columns) :],
        "fitted": sample.y - unit * panel.residuals[: len(codes)],
        "effects": (unit * state.effects)[codes],
        "weights": weights,
        "mse": float(mse[returned]),
        "loss": float(loss[returned]),
        "validation_mse": np.nan if validation is None else float(progress["validation_mse"]) * unit**2,
        "final_improvement": float(gains[gains > 0][-1]) if (gains > 0).any() else 0.0,
        "mse_history": mse,
        "loss_history": loss,
        "epochs": epochs,
        "best_epoch": best_epoch,
        "converged": bool(progress["status"] == CONVERGED),
        "status": 0,
        "scaling": scaling,
        "_unit_rows": unit_rows,
    }


def _unit_of(spread: float) -> float:
    """1, or for a y with a small `spread` within units, the power of two just above that.

    Starting weights and steps are sized for an SD near 1 or more: a far smaller y drowns in their noise.
    """
    return 2.0 ** math.frexp(spread)[1] if 1e-100 < spread < 0.5 else 1.0


def _train(
    settings: Settings,
    panel: Panel,
    unit: float,
    weights: Floats,
    key: np.uint64,
    validation: Validation | None,
) -> State:
    """Minimise the loss over unit², with y and the top layer's weights in that `unit`."""
    network, options, dropout, n = settings.layout.network, settings.training, settings.dropout, len(panel.y)
    network = network._replace(penalties=network.penalties.copy())
    network.penalties[: settings.layout.top] /= unit**2
    rules = Rules(*(type(default)(getattr(options, name)) for name, default in Rules._field_defaults.items()))
    state, batches, solver = new_state(network, panel, rules, weights, key), None, None
    if settings.in_batches(n):
        batches = new_batches(
            network, n, options.batch_size or n, float(dropout.keep_hidden), float(dropout.keep_inputs)
        )
    if options.ols_every:
        solver = new_top_solver(network, panel, options.ols_every)
    progress, until, report = state.progress[0], 0, options.report_every
    while progress["status"] == RUNNING:
        until += max(1, _PRODUCTS_BETWEEN_PAUSES // (n * (len(weights) + 100)))
        if report:
            until = min(until, (max(int(progress["evaluations"]) - 1, 0) // report + 1) * report)
        train(network, panel, rules, state, int(until), batches, solver, validation)
        epoch = progress["evaluations"] - 1
        if report and (epoch % report == 0 or progress["status"] != RUNNING):
            loss, mse, lowest = unit**2 * np.array(
                [state.loss[epoch], state.mse[epoch], progress["validation_mse"]]
            )
            best = "" if validation is None else f", best validation mse {lowest:.6g}"
            print(f"epoch {epoch}: loss {loss:.6g}, mse {mse:.6g}, rate {progress['rate']:.3g}{best}")
    return state


def _within_estimate(settings: Settings, panel: Panel) -> tuple[Floats, float]:
    """The standardised β that minimises the loss without a network, and y's SD within units.

    Raises if β is not unique.
    """
    layout, n, q = settings.layout, len(panel.y), settings.layout.parametric
    first, columns = layout.network.layers[-1]["source"], np.zeros((q + 1, n + q))
    columns[:q, :n], columns[q, :n] = by_row(panel.tiles[:, first : first + q], n).T, panel.y
    columns[:q, n:] = np.diag(np.sqrt(n * layout.network.penalties[layout.linear]))
    R = dgeqrf(within(columns, panel.units).T, overwrite_a=True)[0][: q + 1]  # in its upper triangle
    aliased = np.abs(np.diagonal(R)[:q]) < ALIAS_TOLERANCE * np.sqrt(n)
    if aliased.any():
        name = settings.schema.parametric_names[aliased.argmax()]
        absorber = "fixed effects" if settings.schema.has_units else "intercept, which is always fitted,"
        message = f"parametric column {name!r} is collinear with the {absorber} and earlier columns"
        raise DataSetError(f"{message}: drop it or penalise it", NOT_IDENTIFIED)
    return dtrsm(1.0, R[:q, :q], R[:q, q:])[:, 0], math.hypot(*R[:, q]) / math.sqrt(n)


def _require_stable(loss: Floats, progress: Any, y: Floats, unit: float, cold: bool) -> None:
    """A rising loss also trips the stopping rule, and must not pass for convergence."""
    first, last = loss[0], loss[-1]
    never_fell = cold and progress["status"] == CONVERGED and progress["lowest_epoch"] == 0 and last > first
    if never_fell or not np.isfinite(last) or (last > 2 * first and last > 2 * np.var(y)):
        raise DataSetError(
            f"training diverged: the loss went from {unit**2 * first:.4g} to {unit**2 * last:.4g} by epoch "
            f"{len(loss) - 1}; lower Training.learning_rate",
            DIVERGED,
        )
