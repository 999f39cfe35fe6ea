import numpy as np
import pytest
from direct_net import demeaned, differences, draw, features, output, standardised
from numpy.testing import assert_allclose, assert_array_equal

from mcstudy.random.philox import fill_permutation
from mcstudy.stats import Convolution, Dropout, EarlyStopping, Penalty, Training, panel_net

X, y, units, P = draw(1)


def fit(penalty=0.05, **options):
    names = options.keys() & Training.__dataclass_fields__.keys()
    training = Training(**{name: options.pop(name) for name in names})
    options = {"hidden": (3, 2), "activation": "tanh", "parametric": P, "rng": 2, **options}
    return panel_net(X, y, units, penalty=penalty, training=training, **options)


def f(weights):
    return output(weights, [X], [[3, 2]], P, "tanh")


@pytest.mark.parametrize(
    ("rmsprop", "rate", "batch_size"), [(True, 0.3, None), (False, 0.2, None), (True, 0.1, 25)]
)
def test_epochs_follow_the_definition(rmsprop, rate, batch_size):
    weights, squares, order = fit(max_epochs=0).weights, None, np.arange(61)
    got = fit(
        max_epochs=25,
        rmsprop=rmsprop,
        learning_rate=rate,
        rate_growth=1.3,
        rate_slowing=3,
        batch_size=batch_size,
        return_best=False,
    )
    penalties = 0.05 * np.r_[np.ones(32), 0, 0, 1, 1]
    key, losses = np.random.default_rng(2).integers(2**64, dtype=np.uint64), []
    for epoch in range(26):
        if epoch:
            effects = y - f(weights) - demeaned(y - f(weights), units)
            if batch_size:
                fill_permutation(key, epoch, order)
            for rows in np.split(order, [30] if batch_size else []):
                g = -2 * (y - effects - f(weights))[rows] @ differences(f, weights)[rows] / len(rows)
                g += 2 * penalties * weights
                squares = g**2 if squares is None else 0.9 * squares + 0.1 * g**2
                weights = weights - rate * (g / np.sqrt(squares + 1e-10) if rmsprop else g)
        losses.append(np.mean(demeaned(y - f(weights), units) ** 2) + penalties @ weights**2)
        if epoch:
            rate *= 1.3 if losses[-1] < losses[-2] else 1.3**-3
    assert (np.diff(losses) > 0).any() and (np.diff(losses) < 0).any()
    assert_allclose(got.loss_history, losses, rtol=1e-5)
    assert_allclose(got.weights, weights, atol=1e-4)
    assert (got.epochs, got.converged) == (25, False)


def test_training_stops_by_either_rule_and_returns_the_best_weights():
    reasons = set()
    for options in ({"tolerance": 1e-3}, {"batch_size": 5, "learning_rate": 0.05}, {"batch_size": 9}):
        got, stalls = fit(patience=4, **options), 0
        losses = got.loss_history
        for epoch in range(1, len(losses)):
            stalls = 0 if losses[epoch - 1] - losses[epoch] >= options.get("tolerance", 1e-8) else stalls + 1
            if stalls == 4 or (stalls == 0 and epoch - losses[: epoch + 1].argmin() > 8):
                reasons.add(stalls)
                break
        else:
            pytest.fail("training stopped early")
        assert (got.epochs, got.converged, got.best_epoch) == (epoch, True, losses.argmin())
        assert got.loss == losses.min() and got.mse == got.mse_history[losses.argmin()]
        gains = -np.diff(got.mse_history)
        assert got.final_improvement == gains[gains > 0][-1]
    assert reasons == {0, 4}


@pytest.mark.parametrize("options", [{"ols_every": 1}, {"ols_every": 7}, {}, {"activation": "relu"}])
def test_a_network_penalised_to_zero_is_the_within_estimator(options):
    got = fit(100.0, start_within=False, tolerance=1e-14, patience=100, **options)
    dummies = np.equal.outer(units, np.unique(units))
    want = np.linalg.lstsq(np.c_[P, dummies], y)[0]
    assert_allclose(got.coef, want[:2], atol=1e-6)
    assert_allclose(got.effects - P.mean(0) @ got.coef, dummies @ want[2:], atol=1e-5)
    assert_allclose(got.fitted, np.c_[P, dummies] @ want, atol=1e-5)


@pytest.mark.parametrize("strength", [0.0, 0.2, 1e14])
def test_the_ols_trick_solves_the_top_layer_even_when_singular(strength):
    start = fit(max_epochs=0, hidden=4, activation="relu").weights.copy()
    matrix = start[:32].reshape(8, 4)
    matrix[:, 1], matrix[-1, 2], start[35] = matrix[:, 0], -99.0, start[34]  # twin nodes, and a dead one
    penalty = Penalty(strength, parametric=[0, 3], top_layer=False)
    options = {"hidden": 4, "activation": "relu", "start": start, "learning_rate": 1e-4}
    got = fit(penalty, max_epochs=1, ols_every=1, return_best=False, **options)
    H, top = features(got.weights, [X], [[4]], P, "relu")
    H, scale = demeaned(H, units), np.r_[1, 1 / np.sqrt(1 + strength), np.ones(4)]
    A = (H.T @ H + 61 * strength * np.diag([0, 3, 0, 0, 0, 0])) * np.outer(scale, scale)
    assert_allclose(top, scale * (np.linalg.pinv(A, 1e-12) @ (scale * (H.T @ y))), atol=1e-9)
    assert top[2] == pytest.approx(top[3]) and abs(top[2]) > 1e-4


def test_early_stopping_returns_the_lowest_validation_mse():
    new, outcomes, labels, linear = draw(2)
    stopping = EarlyStopping(new, outcomes, labels, linear, every=15, patience=2)
    got = fit(0.0, hidden=8, early_stopping=stopping, patience=1000)
    checks = [
        np.mean(
            (
                fit(0.0, hidden=8, max_epochs=epoch, return_best=False, patience=1000).predict(
                    new, labels, parametric=linear
                )
                - outcomes
            )
            ** 2
        )
        for epoch in range(0, got.epochs + 1, 15)
    ]
    assert got.converged and got.best_epoch == 15 * np.argmin(checks) == got.epochs - 45 > 0
    assert got.validation_mse == pytest.approx(min(checks))
    assert np.mean((got.predict(new, labels, parametric=linear) - outcomes) ** 2) == pytest.approx(
        min(checks)
    )
    assert fit(0.0, hidden=8, early_stopping=stopping, max_epochs=9).best_epoch == 9


def test_a_warm_start_goes_on_from_its_weights_and_needs_no_rng():
    first = fit(max_epochs=20)
    second = fit(start=first, rng=None)
    assert second.loss_history[0] == first.loss > second.loss
    assert_array_equal(fit(start=first.weights, rng=None).weights, second.weights)
    assert fit(start=second, rng=None).loss <= second.loss


@pytest.mark.parametrize("dropout", [Dropout(keep_hidden=0.8), Dropout(keep_inputs=0.8)])
def test_dropout_changes_the_steps_but_not_the_evaluation(dropout):
    got, plain = fit(dropout=dropout, max_epochs=50), fit(max_epochs=50)
    assert got.loss_history[0] == plain.loss_history[0] and got.loss_history[1] != plain.loss_history[1]
    assert got.loss < got.loss_history[0]
    assert_allclose(got.residuals, demeaned(y - f(got.weights), units), atol=1e-12)


@pytest.mark.parametrize(("name", "factor"), [("xg", 1), ("hzrs", 2), ("HRZS", 2), ("uniform", None)])
def test_starting_weights_fill_their_ranges(name, factor):
    got = fit(hidden=(100, 400), initialization=name, max_epochs=0, start_within=False)
    first, second = got.layer_weights()[0]
    for weights, fan in ((first, 109), (second, 502), (got.weights[-402:], 502)):
        bound = factor * np.sqrt(6 / fan) if factor else 0.7
        assert -bound < weights.min() < -0.95 * bound and 0.95 * bound < weights.max() < bound


def test_filters_start_normal_and_beta_at_the_within_estimate():
    got = fit(convolution=Convolution(range(7), filters=500), max_epochs=0)
    filters = got.layer_weights()[0][0]
    assert filters.shape == (4, 500) and np.abs(filters).max() > 3
    assert filters.std() == pytest.approx(2 / np.sqrt(3), rel=0.07)
    assert_allclose(got.weights[-4:-2], np.linalg.lstsq(demeaned(standardised(P), units), y)[0])


def test_reports_come_at_their_interval_and_change_nothing(capsys):
    got = fit(max_epochs=25, report_every=10, batch_size=20)
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        "epoch 10",
        "epoch 20",
        "epoch 25",
    ]
    assert_array_equal(got.weights, fit(max_epochs=25, batch_size=20).weights)


@pytest.mark.parametrize(
    "options", [{"learning_rate": 1.5}, {"learning_rate": 1e200}, {"learning_rate": 1e200, "ols_every": 1}]
)
def test_divergence_is_an_error(options):
    with pytest.raises(ValueError, match=r"diverged.*lower Training\.learning_rate"):
        fit(rmsprop=False, activation="relu", **options)


def test_a_small_y_trains_as_well_as_a_large_one_on_the_same_loss():
    new, outcomes, labels, linear = draw(2)

    def scaled(scale, **options):
        stopping = EarlyStopping(new, scale * outcomes, labels, linear)
        penalty = Penalty(0.01 * scale**2, top_layer=False)
        options = {"penalty": penalty, "early_stopping": stopping, "rng": 0, **options}
        return panel_net(X, scale * y, units, hidden=4, parametric=P, **options)

    scale = 0.75 / demeaned(y, units).std()
    large, small = scaled(scale), scaled(scale / 1024)
    assert_allclose(1024 * small.fitted, large.fitted, rtol=1e-12)
    for name in ("mse", "loss", "validation_mse", "mse_history", "loss_history"):
        assert_allclose(1024**2 * getattr(small, name), getattr(large, name), rtol=1e-12)
    assert scaled(scale / 1024, start=small).loss_history[0] == small.loss
