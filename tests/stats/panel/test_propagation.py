import numpy as np
import pytest
from direct_net import ACTIVATIONS, demeaned, differences, draw, output
from numpy.testing import assert_allclose

from mcstudy.stats import Convolution, Penalty, Training, panel_net
from mcstudy.stats.panel.batches import batch_gradient, draw_masks, new_batches
from mcstudy.stats.panel.inference import linearise
from mcstudy.stats.panel.propagation import evaluate
from mcstudy.stats.panel.tiles import by_row, column_scaling, new_panel

# The columns of X for each stack, the widths, the convolutions, and the windows that they should make.
ARCHITECTURES = {
    "one node": ([7], [[1]], [None], {}),
    "deep": ([7], [[5, 9, 3, 2]], [None], {}),
    "additive": ([2, 4, 1], [[3, 2], [5], [2, 1, 2]], [None] * 3, {}),
    "convolution": (
        [7],
        [[2]],
        [Convolution([14, None, 10, 12, 11, 13, None], span=1, filters=3)],
        {0: ([[2, 4, 3], [4, 3, 5], [3, 5, 0]], [1, 6], 3)},
    ),
    "overhanging windows": (
        [7],
        [[3, 2]],
        [Convolution(range(7), span=2, step=3)],
        {0: ([[0, 1, 2, 3, 4], [2, 3, 4, 5, 6]], [], 1)},
    ),
    "duplicate windows": (
        [7],
        [[2]],
        [Convolution([1, 2, 3, 4, 5, 6, None], span=2)],
        {0: ([[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]], [6], 1)},
    ),
    "additive, two series convolved": (
        [1, 8],
        [[2], [3, 2]],
        [None, Convolution([1, 2, 3, 4] * 2, filters=2)],
        {1: ([[0, 4, 1, 5, 2, 6], [1, 5, 2, 6, 3, 7]], [], 2)},
    ),
}


def untrained(architecture, activation, n=61, has_units=True):
    """A fit at its starting weights, the direct formula for f, and λD."""
    columns, widths, convolutions, windows = ARCHITECTURES[architecture]
    X, y, units, P = draw(0, n, sum(columns))
    Xs = np.split(X, np.cumsum(columns)[:-1], axis=1)
    fit = panel_net(
        Xs, y, units if has_units else None, hidden=widths, parametric=P, activation=activation,
        convolution=convolutions, penalty=Penalty(0.3, [0, 2], top_layer=has_units),
        training=Training(max_epochs=0, start_within=False), rng=1,
    )  # fmt: skip
    top = sum(own[-1] for own in widths)
    penalties = 0.3 * np.r_[np.ones(len(fit.weights) - top - 2), 0, 2, np.full(top, has_units)]
    return (
        fit,
        lambda weights, masks=None: output(weights, Xs, widths, P, activation, windows, masks),
        penalties,
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("n", "has_units"), [(61, True), (253, False)])
def test_loss_gradient_and_jacobian_equal_finite_differences(architecture, activation, n, has_units):
    fit, f, penalties = untrained(architecture, activation, n, has_units)
    residuals, jacobian = demeaned(fit.y - f(fit.weights), fit.units), differences(f, fit.weights)
    assert_allclose(fit.residuals, residuals, atol=1e-12)
    assert fit.loss == pytest.approx(np.mean(residuals**2) + penalties @ fit.weights**2, rel=1e-12)
    assert_allclose(fit.gradient, -2 * residuals @ jacobian / n + 2 * penalties * fit.weights, atol=1e-7)
    layout = fit.settings.layout
    tiles = evaluate(layout.network, fit.weights, fit.inputs, fit.scaling)
    assert_allclose(linearise(layout, fit.weights, tiles, n, True)[0], jacobian, atol=1e-7)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_masked_batchs_gradient_equals_finite_differences(architecture):
    fit, f, _ = untrained(architecture, "tanh")
    layout, (_, codes) = fit.settings.layout, np.unique(fit.units, return_inverse=True)
    network, effects, key = layout.network, np.arange(5.0), np.uint64(3)
    batches = new_batches(network, 61, 20, 0.7, 0.6)
    batches.order[:] = np.random.default_rng(0).permutation(61)
    draw_masks(network.input_runs, 0.6, key, 1, 0, batches.masks)
    draw_masks(network.hidden_runs, 0.7, key, 1, 0, batches.masks)
    masks, rows = [], batches.order[20:40]
    for nodes, runs in zip(
        np.split(network.column_nodes, np.cumsum(layout.columns)), layout.runs, strict=False
    ):
        masks += [batches.masks[nodes], *(batches.masks[first : first + count] for first, count in runs[:-1])]
    masks += [batches.masks[first : first + count] for *_, (first, count) in layout.runs]
    assert not np.concatenate(masks).all()

    def mse(weights):
        return np.mean((fit.y - effects[codes] - f(weights, iter(masks)))[rows] ** 2)

    gradient, panel = np.empty(layout.size), new_panel(network, fit.inputs, fit.scaling, fit.y, codes)
    batch_gradient(network, panel, batches, 1, fit.weights, effects, gradient)
    assert_allclose(gradient, differences(mse, fit.weights), atol=1e-7)


def test_masks_keep_their_share_and_never_nothing():
    masks, runs, drawn = np.ones(52), np.array([[0, 50], [50, 2]]), []
    for batch in range(400):
        draw_masks(runs, 0.25, np.uint64(1), 1 + batch // 20, batch % 20, masks)
        drawn.append(masks.copy())
    drawn = np.array(drawn)
    assert set(drawn.ravel()) == {0, 4} and len(np.unique(drawn, axis=0)) == 400
    assert drawn[:, :50].mean() == pytest.approx(1, abs=4 * np.sqrt(3 / 20_000))
    assert drawn[:, 50:].any(axis=1).all()


@pytest.mark.parametrize(
    ("n", "size", "sizes"),
    [(12, 4, [4, 4, 4]), (14, 4, [4, 4, 4, 2]), (34, 10, [11, 11, 12]), (14, 10, [14]), (5, 9, [5])],
)
def test_a_small_remainder_is_spread(n, size, sizes):
    network = untrained("one node", "relu")[0].settings.layout.network
    assert np.diff(new_batches(network, n, size, 1.0, 1.0).edges).tolist() == sizes


def test_a_panel_takes_integers_in_a_data_frame_s_order():
    X, y = np.random.default_rng(0).integers(0, 9, (3, 30)).T, np.arange(30.0)
    fit = panel_net(X, y, hidden=2, rng=1, training=Training(max_epochs=0))
    network = fit.settings.layout.network
    panel = new_panel(network, X, column_scaling(fit.inputs), y, np.zeros(30, np.int64))
    standardised = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    assert_allclose(by_row(panel.tiles, 30)[:, network.column_nodes], standardised, atol=1e-14)
