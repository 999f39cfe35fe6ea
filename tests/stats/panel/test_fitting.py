import dataclasses

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from direct_net import draw, features
from numpy.testing import assert_allclose, assert_array_equal

from mcstudy.random import BlockGenerator
from mcstudy.stats import Convolution, Dropout, EarlyStopping, Penalty, Training, panel_net

X, y, units, P = draw(3)
SHORT = Training(max_epochs=40)


def fit(**changes):
    return panel_net(
        **{
            "X": X,
            "y": y,
            "units": units,
            "parametric": P,
            "hidden": (3, 2),
            "activation": "tanh",
            "training": SHORT,
            "rng": 0,
            **changes,
        }
    )


def test_prediction_uses_the_training_scalings_and_effects():
    got, rows = fit(), [50, 3, 3, 17]
    assert_allclose(got.predict(X[rows], units[rows], parametric=P[rows]), got.fitted[rows], atol=1e-12)
    many = np.arange(5001) % 61
    assert_allclose(got.predict(X[many], units[many], parametric=P[many]), got.fitted[many], atol=1e-12)
    assert got.predict() is got.fitted
    assert got.predict(X[:0], units[:0], parametric=P[:0]).shape == (0,)
    H, top = features(got.weights, [X], [[3, 2]], P, "tanh")
    assert_allclose(got.fitted, got.effects + H @ top, atol=1e-12)
    assert_allclose(got.hidden_layers()[0][-1], H[:, 2:], atol=1e-14)
    assert_allclose(got.predict(X, units, parametric=P + np.array([1, 0])) - got.fitted, got.coef[0])


def test_an_unseen_unit_needs_its_outcomes():
    got, renamed = fit(), np.where(units == "firm 2", "new", units)
    with pytest.raises(ValueError, match="unit 'new' was not seen in training"):
        got.predict(X, renamed, parametric=P)
    outcomes = np.where(renamed == "new", y + 10, np.nan)
    assert_allclose(got.predict(X, renamed, parametric=P, y=outcomes), got.fitted + 10 * (renamed == "new"))


@pytest.mark.parametrize("spacing", [2, -2, 2**61])
def test_integer_units_are_matched_by_value(spacing):
    labels = (np.unique(units, return_inverse=True)[1] - 2) * spacing
    got = fit(units=labels)
    assert_allclose(got.predict(X[::-1], labels[::-1], parametric=P[::-1]), got.fitted[::-1])
    for unseen in (1, 5, -5):
        with pytest.raises(ValueError, match=f"unit {unseen} was not seen"):
            got.predict(X[:2], np.array([labels[0], unseen]), parametric=P[:2])


def test_a_small_outcome_has_the_results_of_its_best_epoch():
    losses = fit(y=y / 1000, training=Training(max_epochs=3e2, learning_rate=0.1)).loss_history
    last_rise = np.flatnonzero(np.diff(losses) > 0)[-1] + 1
    got = fit(y=y / 1000, training=Training(max_epochs=last_rise, learning_rate=0.1))
    assert got.best_epoch < got.epochs
    assert_allclose(got.predict(X, units, parametric=P), got.fitted)
    assert got.mse == pytest.approx(np.mean(got.residuals**2))


def test_without_units_there_is_an_intercept():
    got, shifted = fit(units=None, penalty=0.1), fit(units=None, penalty=0.1, y=y + 1000)
    assert_allclose(shifted.predict(X, parametric=P), got.fitted + 1000)
    assert got.residuals.mean() == pytest.approx(0, abs=1e-12)


def test_without_parametric_terms_there_is_only_the_network():
    got = fit(parametric=None)
    H, top = features(got.weights, [X], [[3, 2]], P[:, :0], "tanh")
    assert_allclose(got.predict(X, units), got.effects + H @ top, atol=1e-12)
    assert got.loss < got.loss_history[0] and got.summary().se.shape == (0,)


def test_every_kind_of_input_gives_the_same_fit():
    whole = np.round(X)
    want, codes = fit(X=whole).fitted, np.unique(units, return_inverse=True)[1]
    for labels in (
        list(units),
        pd.Series(units),
        pd.Categorical(units),
        10**12 - codes,
        codes / 2,
        codes.astype("M8[D]"),
    ):
        got = fit(X=whole.astype(np.int32), units=labels)
        assert_array_equal(got.fitted, want)
        assert_allclose(got.predict(np.asfortranarray(whole, np.float32), labels, parametric=P), want)
    assert_allclose(fit(X=1024 * whole + 1e9).fitted, want, atol=1e-6)


def test_frames_are_matched_by_column_name():
    frame = pd.DataFrame(np.c_[X, P], columns=list("abcdefgtu"))
    got = fit(X=frame[list("abcdefg")], parametric=frame["t"], y=pd.Series(y))
    assert_allclose(got.predict(frame[list("ugfedcba")], units, parametric=frame["t"]), got.fitted)
    assert list(got.summary().table().index) == ["t"]
    with pytest.raises(ValueError, match="lacks the training column 'b'"):
        got.predict(frame[["a"]], units, parametric=frame["t"])
    with pytest.raises(ValueError, match="different index"):
        fit(X=frame, y=pd.Series(y)[::-1])
    with pytest.raises(ValueError, match=r"X\[1\] has a different index"):
        fit(X=[frame, frame[::-1]], hidden=[[2], [2]])
    with pytest.raises(ValueError, match="units has a different index"):
        fit(y=pd.Series(y), units=pd.Series(units)[::-1])


def test_constant_collinear_and_surplus_inputs_are_harmless():
    wide = np.c_[X, X[:, 0], np.full(61, 0.1), np.random.default_rng(0).normal(size=(61, 90))]
    got = fit(X=wide, units=np.where(np.arange(61) == 0, "alone", units))
    assert got.loss < got.loss_history[0] and not got.gradient[8 * 3 : 9 * 3].any()
    assert got.residuals[0] == 0
    assert fit(parametric=np.c_[P, np.ones(61)], penalty=Penalty(0.1, [0, 0, 1])).coef[2] == 0


def test_a_block_equals_its_rows_and_marks_bad_ones():
    Xs, ys, labels, Ps = map(np.stack, zip(*(draw(seed, groups=3 + seed) for seed in range(5)), strict=True))
    Xs[1, 2, 3], Ps[2, :, 1] = np.nan, 1.0
    block = fit(X=Xs, y=ys, units=labels, parametric=Ps, penalty=0.1, rng=BlockGenerator(7, 0, 5))
    assert_array_equal(block.status, [0, 1, 2, 0, 0])
    summary, predicted = block.summary(), block.predict(Xs[:, :9], labels[:, :9], parametric=Ps[:, :9])
    for values in (
        block.fitted,
        block.coef,
        block.mse,
        block.gradient,
        summary.se,
        summary.p_value,
        predicted,
    ):
        assert np.isnan(values[1:3]).all() and np.isfinite(values[[0, 3, 4]]).all()
    assert_allclose(predicted, block.fitted[:, :9])
    tail = fit(
        X=Xs[3:], y=ys[3:], units=labels[3:], parametric=Ps[3:], penalty=0.1, rng=BlockGenerator(7, 3, 2)
    )
    arrays = [field.name for field in dataclasses.fields(block)][:-1]
    for name in arrays:
        assert_array_equal(getattr(block, name)[3:], getattr(tail, name))
    row = dataclasses.replace(block, **{name: getattr(block, name)[4] for name in arrays})
    assert_array_equal(row.summary().se, summary.se[4])
    assert_allclose(row.predict(Xs[4], labels[4], parametric=Ps[4]), block.fitted[4])


def test_a_block_may_share_its_inputs_and_mark_a_diverged_row():
    block = fit(y=np.stack([y, 1e6 * y]), activation="relu", training=Training(40, rmsprop=False))
    assert_array_equal(block.status, [0, 3])
    assert_array_equal(block.fitted[0], fit(activation="relu", training=Training(40, rmsprop=False)).fitted)


def test_plot_draws_the_fit_and_the_history():
    plt.switch_backend("agg")
    got = fit()
    scatter, history = got.plot(log=True).axes
    assert_array_equal(scatter.lines[0].get_xydata(), np.c_[y, got.fitted])
    assert_array_equal(history.lines[0].get_ydata(), got.mse_history)
    assert history.get_yscale() == "log"
    plt.close("all")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.where(np.arange(7) == 2, np.inf, X)}, r"X\[0, 2\] is inf"),
        ({"y": np.r_[np.nan, y[1:]]}, r"y\[0\] is nan"),
        ({"y": 1e160 * y}, "overflow"),
        ({"y": 1e-160 * y}, "underflow"),
        ({"X": 1e-200 * X}, "underflow"),
        ({"y": y[1:]}, "X has 61 rows, but y has 60"),
        ({"y": None}, "y must hold"),
        ({"units": [*units[:-1], None]}, r"units\[60\]"),
        ({"units": np.arange(61)}, "every unit has one row"),
        ({"parametric": np.c_[P, units == "firm 1"]}, "'p2' is collinear with the fixed effects"),
        ({"parametric": np.c_[np.ones(61), P], "units": None}, "'p0' is collinear with the intercept"),
        ({"parametric": np.random.default_rng(0).normal(size=(61, 70))}, "'p56' is collinear"),
        ({"hidden": (3, 0)}, "positive integer widths"),
        ({"hidden": ()}, "positive integer widths"),
        ({"hidden": [[3], [2]]}, "list of 2 matrices"),
        ({"hidden": (10**5, 10**5)}, "the limit is"),
        ({"activation": "swish"}, "activation must be one of"),
        ({"initialization": "he"}, "initialization must be one of"),
        ({"penalty": -1}, "strength must be a number ≥ 0"),
        ({"penalty": Penalty(1, [1, 1, 1])}, "for 2 columns"),
        ({"dropout": 0.5}, r"Dropout\(...\)"),
        ({"start": np.zeros(3)}, "has 36 weights"),
        ({"convolution": Convolution([1, 2, 3])}, "X has 7 columns"),
        ({"convolution": Convolution(range(7), span=4)}, "needs 9 positions"),
        ({"convolution": Convolution([1, 2, 3, 4, 6, 7, 8])}, "same number of columns at each position"),
        ({"early_stopping": EarlyStopping(X, y, np.arange(61), P)}, "unit 0 was not seen"),
        ({"early_stopping": EarlyStopping(X, y, units)}, "fitted with parametric"),
        ({"early_stopping": EarlyStopping(X[:, 1:], y, units, P)}, "6 columns, but had 7"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        fit(**changes)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Training, "max_epochs", 10**9),
        (Training, "batch_size", 0),
        (Training, "patience", 2.5),
        (Training, "patience", None),
        (Training, "learning_rate", 0),
        (Training, "rate_growth", 1),
        (Training, "tolerance", np.nan),
        (Dropout, "keep_hidden", 0),
    ],
)
def test_options_check_their_values(kind, name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        kind(**{name: value})
