import math

import numpy as np
import pytest

from mcstudy.random import BlockGenerator
from mcstudy.stats import CausalModel

NOISES = {
    "u_w": lambda rng, size: rng.normal(size=size),
    "u_y": lambda rng, size, sd=1.0: rng.normal(0, sd, size),
}
MODEL = CausalModel(
    NOISES,
    {
        "y": lambda a, w, u_y, effect=2.0: a * (effect + w) + w + u_y,
        "a": lambda w: w > 0,
        "w": lambda u_w: u_w,
    },
)


def test_equations_are_solved_in_causal_order_and_noises_stay_hidden():
    rng = np.random.default_rng(1)
    w, u = rng.normal(size=9), rng.normal(0, 3, 9)
    data = MODEL.sample(9, 1, effect=5, sd=3)
    assert list(data) == ["y", "a", "w"]
    np.testing.assert_allclose(data["y"], (w > 0) * (5 + w) + w + u)


@pytest.mark.parametrize("rng", [lambda: 1, lambda: BlockGenerator(1, 0, 4)])
def test_interventions_share_the_noise_and_leave_the_model_alone(rng):
    treated, untreated = (MODEL.do(a=value).sample(20, rng()) for value in (1, 0))
    factual = MODEL.solve(MODEL.noise(20, rng()))
    np.testing.assert_allclose(treated["y"] - untreated["y"], 2 + factual["w"])
    np.testing.assert_array_equal(factual["y"], np.where(factual["a"], treated["y"], untreated["y"]))
    assert treated["a"].shape == factual["a"].shape
    assert not (~treated["a"]).any()


def test_rules_shifts_and_fractional_values():
    w = MODEL.sample(20, 1)["w"]
    changed = MODEL.do(w=lambda w, by: w + by).do(a=lambda w: w < 1).sample(20, 1, by=0.5)
    np.testing.assert_array_equal(changed["w"], w + 0.5)
    np.testing.assert_array_equal(changed["a"], w + 0.5 < 1)
    assert (MODEL.do(a=0.5).sample(20, 1)["a"] == 0.5).all()


@pytest.mark.parametrize(
    ("of", "options", "value", "sd"),
    [
        ("y", {"do": {"a": 1}, "effect": 7}, 7, math.sqrt(5)),
        ("y", {"do": {"a": 1}, "versus": {"a": 0}}, 2, 1),
        (
            "y",
            {"do": {"a": 1}, "versus": {"a": 0}, "given": "a"},
            2 + math.sqrt(2 / math.pi),
            math.sqrt(2 - 4 / math.pi),
        ),
        (lambda y, cut: y > cut, {"do": {"a": 0}, "cut": 0}, 0.5, 0.5),
        (lambda w: np.c_[w, w**2], {}, [0, 1], [1, math.sqrt(2)]),
        (lambda w: w + 1e9, {}, 1e9, 1),
    ],
)
def test_truths_and_their_standard_errors_match_closed_forms(of, options, value, sd):
    truth = MODEL.truth(of, 1, draws=250_000, **options)
    np.testing.assert_allclose(truth.mcse, np.divide(sd, 500), rtol=0.2)
    assert (abs(truth.value - value) < 4 * truth.mcse).all()


def test_the_standard_error_allows_for_dependent_units():
    shared = CausalModel({"u": lambda rng, size: rng.normal(size=size // 10).repeat(10)}, {"y": lambda u: u})
    assert shared.truth("y", 1, draws=100_000).mcse == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CausalModel({}, {"a": lambda b: b, "b": lambda a: a}), "cycle: . → . → ."),
        (lambda: CausalModel({}, {"a": lambda a: a}), "cycle: a → a"),
        (lambda: MODEL.do(w=lambda y: y), "cycle"),
        (lambda: CausalModel(NOISES, {"a": lambda rng: rng.random()}), "equation a cannot name rng"),
        (lambda: CausalModel(NOISES, {"u_w": lambda: 1}), "'u_w' has two meanings"),
        (lambda: CausalModel({"u": lambda a: a}, {"a": lambda: 1}), "only on earlier noises"),
        (lambda: CausalModel(NOISES, {"a": 1}), "equation a must be a function"),
        (
            lambda: CausalModel(NOISES, {"a": lambda uw: uw}).sample(3, 1),
            "'uw' for equation a; did you mean 'u_w'",
        ),
        (lambda: CausalModel(NOISES, {"a": lambda u_w: u_w.__iadd__(1)}).sample(3, 1), "read-only"),
        (lambda: MODEL.sample(3, 1, efect=1), "parameter 'efect' for the model; did you mean 'effect'"),
        (lambda: MODEL.sample(3, 1, a=1), r"use do\(a="),
        (lambda: MODEL.do(b=1), "unknown variable 'b'"),
        (lambda: MODEL.truth(lambda y: y.mean(), 1), "a value for each"),
        (lambda: MODEL.truth("y", 1, given=lambda w: w == 0, draws=1000), "holds for only 0 units"),
        (lambda: MODEL.truth("y", 1, given="w", draws=1000), "given must be true or false"),
        (lambda: MODEL.truth("y", 1, effect=np.nan, draws=1000), "NaN"),
        (lambda: MODEL.truth("y", BlockGenerator(1, 0, 2)), "plain Generator"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_binary_variables_add_as_numbers():
    model = CausalModel(
        noises={"u": lambda rng, size: rng.normal(size=size)},
        equations={
            "a": lambda u: u > 1,
            "m": lambda u: u > 0,
            "y": lambda a, m: a + m,
            "both": lambda a, m: ~a & m,
        },
    )
    assert model.truth("y", 1, do={"a": 1}, versus={"a": 0}, draws=1000).value == 1
    assert model.sample(100, rng=1)["both"].dtype == bool


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        (lambda a, u: a + (u > 0), [0, 1, 2]),
        (lambda a, u: (u > 0) + a, [0, 1, 2]),
        (lambda u: (u > 0) + (u > 1), [0, 1, 2]),
        (lambda a, u: np.where(u > 0, True, False) - a, [0, 1, 0]),
    ],
)
def test_comparisons_add_as_numbers(equation, expected):
    model = CausalModel({"u": lambda rng, size: rng.normal(size=size)}, {"a": lambda u: u > 1, "y": equation})
    assert list(model.solve({"u": np.array([-1, 0.5, 2])})["y"]) == expected


@pytest.mark.parametrize(
    "equation",
    [
        lambda u, names, sizes: "site " + names[(u > 0) * 1],
        lambda u, names, sizes: u * round(sizes.mean()),
        lambda u, names, sizes: u * {3: 0.5}[sizes.sum()],
    ],
)
def test_other_arithmetic_is_that_of_plain_arrays(equation):
    u, given = np.array([-1.0, 2.0]), {"names": np.array(["a", "b"]), "sizes": np.array([1, 2])}
    model = CausalModel({"u": NOISES["u_w"]}, {"y": equation})
    assert list(model.solve({"u": u}, **given)["y"]) == list(equation(u, **given))
