"""The epochs: steps, the learning rate's schedule and the stopping rules.

An option that is None is left out of the compiled code, so a fit compiles only what it uses.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, leaf_inline, leaf_reduction
from mcstudy.random.philox import fill_permutation
from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.batches import Batches, batch_gradient, draw_masks
from mcstudy.stats.panel.layout import Network
from mcstudy.stats.panel.options import Training
from mcstudy.stats.panel.propagation import backward, forward
from mcstudy.stats.panel.tiles import Panel, new_tiles, score
from mcstudy.stats.panel.top_layer import TopSolver, solve_top_layer

RUNNING, CONVERGED, OUT_OF_EPOCHS, NOT_FINITE = range(4)

_COUNTS = ("evaluations", "steps", "stalls", "lowest_epoch", "best_epoch", "failed_checks", "status")
_PROGRESS = np.dtype(
    [(name, np.int64) for name in _COUNTS] + [(name, np.float64) for name in ("rate", "validation_mse")]
)


class Rules(NamedTuple):
    """The fields of `Training` that the kernels read, with its defaults."""

    max_epochs: int = Training.max_epochs
    rmsprop: bool = Training.rmsprop
    learning_rate: float = Training.learning_rate
    rate_growth: float = Training.rate_growth
    rate_slowing: float = Training.rate_slowing
    tolerance: float = Training.tolerance
    patience: int = Training.patience


class Validation(NamedTuple):
    panel: Panel
    every: int
    patience: int


class State(NamedTuple):
    """All that training changes, so that it can pause and go on."""

    weights: Floats
    best: Floats
    gradient: Floats
    mean_squares: Floats  # RMSprop's v
    deltas: Floats
    effects: Floats
    counts: Floats  # rows in each unit
    mse: Floats  # by epoch, from before the first
    loss: Floats
    progress: NDArray[Any]  # one record
    key: NDArray[np.uint64]


@register_jitable
def new_state(network: Network, panel: Panel, rules: Rules, weights: Floats, key: np.uint64) -> State:
    counts = np.bincount(panel.units).astype(np.float64)
    return State(
        weights.copy(),
        weights.copy(),
        np.zeros(len(weights)),
        np.zeros(len(weights)),
        new_tiles(network, panel.tiles.shape[2])[0],
        np.zeros(len(counts)),
        counts,
        np.empty(rules.max_epochs + 1),
        np.empty(rules.max_epochs + 1),
        np.zeros(1, _PROGRESS),
        np.full(1, key, np.uint64),
    )


@leaf
def _step(state: State, penalties: Floats, rmsprop: bool) -> None:
    weights, gradient, mean_squares = state.weights, state.gradient, state.mean_squares
    progress = state.progress[0]
    rate, fresh = progress.rate, 0.1 if progress.steps else 1.0
    for k in range(len(weights)):
        g = gradient[k] + 2 * penalties[k] * weights[k]
        mean_squares[k] = (1 - fresh) * mean_squares[k] + fresh * g * g
        weights[k] -= rate * g / np.sqrt(mean_squares[k] + 1e-10) if rmsprop else rate * g
    progress.steps += 1


@leaf_reduction
def _penalty(penalties: Floats, weights: Floats) -> float:
    value = 0.0
    for k in range(len(weights)):
        value += penalties[k] * weights[k] ** 2
    return value


@leaf_inline
def _follow_loss(progress: Any, rules: Rules, loss: Floats, epoch: int) -> None:
    """Adapt the learning rate, and apply the stopping rules."""
    if epoch == 0:
        progress.rate = rules.learning_rate
    else:
        gain = loss[epoch - 1] - loss[epoch]
        progress.rate *= rules.rate_growth if gain > 0 else rules.rate_growth**-rules.rate_slowing
        if loss[epoch] < loss[progress.lowest_epoch]:
            progress.lowest_epoch = epoch
        progress.stalls = 0 if gain >= rules.tolerance else progress.stalls + 1
        stale = progress.stalls == 0 and epoch - progress.lowest_epoch > 2 * rules.patience
        if stale or progress.stalls >= rules.patience:
            progress.status = CONVERGED
    if epoch == rules.max_epochs and progress.status == RUNNING:
        progress.status = OUT_OF_EPOCHS
    if not np.isfinite(loss[epoch]):
        progress.status = NOT_FINITE


@leaf
def train(
    network: Network,
    panel: Panel,
    rules: Rules,
    state: State,
    until: int,
    batches: Batches | None,
    solver: TopSolver | None,
    validation: Validation | None,
) -> None:
    """Go on until epoch `until` or a stopping rule. The best weights so far are in `state.best`."""
    layers, activation = network.layers, network.activation
    weights, progress = state.weights, state.progress[0]
    while progress.status == RUNNING and progress.evaluations <= until:
        epoch = progress.evaluations
        if epoch > 0 and batches is None:
            backward(
                network,
                weights,
                panel.tiles,
                panel.residuals,
                -2 / len(panel.y),
                state.deltas,
                state.gradient,
            )
            _step(state, network.penalties, rules.rmsprop)
        if epoch > 0 and batches is not None:
            if len(batches.edges) > 2:
                fill_permutation(state.key[0], epoch, batches.order)
            for batch in range(len(batches.edges) - 1):
                if batches.keep_inputs < 1:
                    draw_masks(
                        network.input_runs, batches.keep_inputs, state.key[0], epoch, batch, batches.masks
                    )
                if batches.keep_hidden < 1:
                    draw_masks(
                        network.hidden_runs, batches.keep_hidden, state.key[0], epoch, batch, batches.masks
                    )
                batch_gradient(network, panel, batches, batch, weights, state.effects, state.gradient)
                _step(state, network.penalties, rules.rmsprop)
        forward(layers, activation, weights, panel.tiles)
        if solver is not None and epoch > 0 and epoch % solver.every == 0:
            solve_top_layer(network, panel, state.counts, weights, solver.within)
            forward(layers[-1:], activation, weights, panel.tiles)
        state.mse[epoch] = score(panel, state.effects, state.counts)
        state.loss[epoch] = state.mse[epoch] + _penalty(network.penalties, weights)
        progress.evaluations += 1
        _follow_loss(progress, rules, state.loss, epoch)

        if validation is None:
            progress.best_epoch = progress.lowest_epoch
        elif epoch % validation.every == 0 or progress.status != RUNNING:
            forward(layers, activation, weights, validation.panel.tiles)
            mse = score(validation.panel, state.effects, state.counts[:0])
            progress.failed_checks += 1
            if epoch == 0 or mse < progress.validation_mse:
                progress.validation_mse, progress.best_epoch, progress.failed_checks = mse, epoch, 0
            if progress.failed_checks > validation.patience and progress.status == RUNNING:
                progress.status = CONVERGED
        if progress.best_epoch == epoch:
            for k in range(len(weights)):
                state.best[k] = weights[k]
