"""The panel network against the same network, loss and RMSprop steps in JAX and PyTorch.

All run in float64 on one core. scikit-learn has neither fixed effects nor linear terms, so it is timed on
the bare network, which is less work.
"""

import contextlib
import functools
import importlib.util
import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.commands import seconds_per_replication
from benchmarks.harness import Ratio, seconds
from mcstudy.stats import PanelNet, Training, panel_net

PANELNNET_EPOCH = 21e-3  # stated for the example
PENALTY = 0.1
Run = Callable[[], Any]


class Case(NamedTuple):
    n: int = 680
    inputs: int = 20
    hidden: tuple[int, ...] = (5, 3)
    activation: str = "tanh"
    epochs: int = 200
    periods: int = 34

    def data(self) -> tuple[Any, ...]:
        """X, P, y and units, with X and P standardised."""
        rng = np.random.default_rng(0)
        units, t = np.divmod(np.arange(self.n), self.periods)
        columns = np.c_[rng.normal(size=(self.n, self.inputs)), t, t**2]
        columns = (columns - columns.mean(0)) / columns.std(0, ddof=1)
        y = 3 * np.tanh(columns[:, 0] * columns[:, 1]) + columns[:, -2] + units % 7 + rng.normal(size=self.n)
        return columns[:, :-2].copy(), columns[:, -2:].copy(), y, units

    def fitter(self, epochs: int, **training: Any) -> Callable[[], PanelNet]:
        X, P, y, units = self.data()
        options = Training(max_epochs=epochs, patience=10**6, learning_rate=0.002, **training)
        return lambda: panel_net(
            X,
            y,
            units,
            hidden=self.hidden,
            parametric=P,
            activation=self.activation,
            penalty=PENALTY,
            training=options,
            rng=1,
        )

    def start(self) -> list[Any]:
        """Each layer's weights and biases, then β and c."""
        fit = self.fitter(0)()
        top = fit.weights[-2 - self.hidden[-1] :]
        return [
            *itertools.chain(*((each[:-1], each[-1]) for each in fit.layer_weights()[0])),
            top[:2],
            top[2:],
        ]


def loss_of(weights: list[Any], X: Any, P: Any, y: Any, activate: Any, demean: Any) -> Any:
    *hidden, beta, c = weights
    for matrix, bias in zip(hidden[::2], hidden[1::2], strict=True):
        X = activate(X @ matrix + bias)
    return (demean(y - P @ beta - X @ c) ** 2).mean() + PENALTY * sum(
        (each**2).sum() for each in [*hidden, c]
    )


def with_jax(case: Case) -> Run:
    """The whole of training as one compiled scan."""
    import jax

    jax.config.update("jax_enable_x64", True)
    (X, P, y, units), start = map(jax.numpy.asarray, case.data()), list(map(jax.numpy.asarray, case.start()))
    counts, activate = np.bincount(units), getattr(jax.nn, case.activation)

    @jax.jit
    def train(weights: list[Any], X: Any, P: Any, y: Any) -> Any:
        def demean(r: Any) -> Any:
            return r - (jax.ops.segment_sum(r, units, len(counts), indices_are_sorted=True) / counts)[units]

        def epoch(state: Any, index: Any) -> Any:
            weights, squares, rate, last = state
            loss, gradient = jax.value_and_grad(loss_of)(weights, X, P, y, activate, demean)
            rate *= jax.numpy.where(index == 0, 1, jax.numpy.where(loss < last, 1.01, 1.01**-2))
            fresh = jax.numpy.where(index == 0, 1, 0.1)
            squares = [(1 - fresh) * v + fresh * g**2 for v, g in zip(squares, gradient, strict=True)]
            steps = [g * jax.lax.rsqrt(v + 1e-10) for v, g in zip(squares, gradient, strict=True)]
            return (
                [w - rate * step for w, step in zip(weights, steps, strict=True)],
                squares,
                rate,
                loss,
            ), loss

        return jax.lax.scan(epoch, (weights, weights, 0.002, 0.0), jax.numpy.arange(case.epochs))[1]

    return lambda: np.asarray(train(start, X, P, y))


def with_torch(case: Case) -> Run:
    import torch

    torch.set_num_threads(1)
    (X, P, y, units), start = map(torch.tensor, case.data()), case.start()
    counts, activate = torch.bincount(units).double(), getattr(torch, case.activation)

    def demean(r: Any) -> Any:
        return r - (torch.zeros_like(counts).index_add(0, units, r) / counts)[units]

    def train() -> Any:
        weights, rate, losses = [torch.tensor(each, requires_grad=True) for each in start], 0.002, []
        for epoch in range(case.epochs):
            loss = loss_of(weights, X, P, y, activate, demean)
            losses.append(loss.item())
            gradient = torch.autograd.grad(loss, weights)
            with torch.no_grad():
                if epoch == 0:
                    squares = [g**2 for g in gradient]
                else:
                    rate *= 1.01 if losses[-1] < losses[-2] else 1.01**-2
                for w, v, g in zip(weights, squares, gradient, strict=True):
                    w.addcdiv_(g, (v.lerp_(g * g, 0.1) + 1e-10).sqrt(), value=-rate)
        return np.array(losses)

    return train


def with_sklearn(case: Case, batch_size: int | None = None) -> Run:
    from sklearn.neural_network import MLPRegressor

    X, _, y, _ = case.data()
    options = {"activation": case.activation, "max_iter": case.epochs, "n_iter_no_change": 10**6}
    network = MLPRegressor(
        hidden_layer_sizes=case.hidden, batch_size=batch_size or case.n, shuffle=bool(batch_size), **options
    )

    def train() -> None:
        with warnings.catch_warnings(action="ignore"):
            assert network.fit(X, y).n_iter_ == case.epochs

    return train


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """JAX ignores thread limits, and sizes its pool by the cores that it may use."""
    if not installed("jax"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@one_core()
def epoch_ratio(name: str, case: Case) -> Ratio:
    """Our time includes checking and standardising the data, and building the result."""
    ours, peers = case.fitter(case.epochs), {}
    for label, package, build in (
        ("JAX", "jax", with_jax),
        ("PyTorch", "torch", with_torch),
        ("scikit-learn", "sklearn", with_sklearn),
    ):
        run = build(case) if installed(package) else None
        if run and package != "sklearn":
            compared = min(case.epochs, 20)
            np.testing.assert_allclose(run()[:compared], ours().loss_history[:compared], rtol=1e-7)
        peers[label] = run and seconds(run, 0.1) / case.epochs
    return Ratio(f"panel network epoch, {name}", seconds(ours) / case.epochs, peers)


def time_study() -> Iterator[Ratio]:
    """First, since forking once JAX has started its threads may deadlock."""
    ours = seconds_per_replication(["panel_net", "signal=1", "penalty=1", "methods=[network]"], 400)
    peer = {"panelNNET's 69 epochs or more (stated)": 69 * PANELNNET_EPOCH}
    yield Ratio("panel_net study, a replication with inference", ours, peer, 200)


def time_example() -> Iterator[Ratio]:
    ratio = epoch_ratio("its example: n=680, 20-5-3 tanh", Case())
    yield ratio
    yield Ratio("the same, against panelNNET", ratio.ours, {"panelNNET (stated)": PANELNNET_EPOCH}, 200)


def time_narrow() -> Iterator[Ratio]:
    yield epoch_ratio("n=11, 2-3 tanh", Case(11, 2, (3,), epochs=1000, periods=6))
    yield epoch_ratio("n=3,001 in units of 3, 7-9-6-5-2 relu", Case(3001, 7, (9, 6, 5, 2), "relu", 100, 3))


def time_wide() -> Iterator[Ratio]:
    yield epoch_ratio("n=5,000, 50-64-32 relu", Case(5000, 50, (64, 32), "relu", 30))
    yield epoch_ratio("n=1,000, 300-200-100 tanh", Case(1000, 300, (200, 100), "tanh", 20))


def time_long() -> Iterator[Ratio]:
    yield epoch_ratio("n=200,000, 10-8 tanh", Case(200_000, 10, (8,), epochs=20))


def time_minibatches() -> Iterator[Ratio]:
    case = Case(epochs=50)
    ours = case.fitter(case.epochs, batch_size=32)
    assert ours().loss < ours().loss_history[0]
    peer = seconds(with_sklearn(case, 32)) / case.epochs if installed("sklearn") else None
    yield Ratio("panel network epoch, batches of 32", seconds(ours) / case.epochs, {"scikit-learn": peer})


def numpy_jackknife(fit: PanelNet, periods: int) -> Any:
    """β's clustered covariance in a balanced panel, for two tanh layers and two linear terms."""
    first, second = fit.layer_weights()[0]
    inputs, n = (fit.inputs - fit.scaling[0]) / fit.scaling[1], len(fit.y)
    X = np.c_[inputs[:, :-2], np.ones(n)]
    H = np.c_[np.tanh(X @ first), np.ones(n)]
    Z = np.tanh(H @ second)
    upper = (1 - Z**2) * fit.weights[-Z.shape[1] :]
    lower = (1 - H[:, :-1] ** 2) * (upper @ second[:-1].T)
    blocks = [(a[:, :, None] * b[:, None]).reshape(n, -1) for a, b in ((X, lower), (H, upper))]
    J = np.hstack([*blocks, inputs[:, -2:], Z])
    linear = np.arange(2) + first.size + second.size
    by_unit = J.reshape(-1, periods, J.shape[1])
    by_unit -= by_unit.mean(axis=1, keepdims=True)
    A = J.T @ J + n * PENALTY * np.diag(~np.isin(np.arange(J.shape[1]), linear))
    solved = (J @ np.linalg.inv(A)).reshape(by_unit.shape)
    left_out = np.linalg.solve(np.eye(periods) - solved @ by_unit.mT, fit.residuals.reshape(-1, periods, 1))
    shifts = (solved[..., linear] * left_out).sum(axis=1) / fit.scaling[1, -2:]
    return (1 - 1 / len(shifts)) * shifts.T @ shifts


def time_summary() -> Iterator[Ratio]:
    for case in (Case(), Case(20_000, 7, (4, 3), periods=5)):
        fit = case.fitter(20)()
        by_hand = functools.partial(numpy_jackknife, fit, case.periods)
        np.testing.assert_allclose(fit.summary().vcov, by_hand(), rtol=1e-6)
        name = f"panel network summary, n={case.n:,} in units of {case.periods}"
        yield Ratio(name, seconds(fit.summary), {"NumPy": seconds(by_hand)})


def time_predict() -> Iterator[Ratio]:
    for case in (Case(), Case(200_000)):
        fit, (X, P, _, units) = case.fitter(3)(), case.data()
        effects, layers = fit.effects[:: case.periods], fit.layer_weights()[0]

        def by_hand(
            X: Any = X,
            P: Any = P,
            units: Any = units,
            fit: Any = fit,
            effects: Any = effects,
            layers: Any = layers,
        ) -> Any:
            Z = (X - fit.scaling[0, :-2]) / fit.scaling[1, :-2]
            for layer in layers:
                Z = np.tanh(Z @ layer[:-1] + layer[-1])
            return effects[units] + (P - fit.scaling[0, -2:]) @ fit.coef + Z @ fit.weights[-3:]

        ours = functools.partial(fit.predict, X, units, parametric=P)
        np.testing.assert_allclose(ours(), by_hand(), atol=1e-10)
        yield Ratio(
            f"panel network predict, n={case.n:,}", seconds(ours), {"NumPy, unchecked": seconds(by_hand)}
        )
