import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcstudy.stats import wls
from mcstudy.stats.regression.formulas import design_from

RNG, N = np.random.default_rng(0), 90
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=N),
        "x": RNG.random(N),
        "my z": RNG.random(N),
        "k": RNG.integers(0, 3, N),
        "flag": RNG.random(N) > 0.5,
        "a": RNG.choice(list("cab"), N),
        "g": pd.Categorical(RNG.choice(list("uvw"), N), categories=list("wvu")),
    }
)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a * g + x:a + flag + np.log(x + 1) + `my z` + C(k)",
        "y ~ 0 + a:g",
        "y ~ a:g",
        "y ~ a / x",
        "y ~ (a + x + flag)**2",
        "log(x) ~ . - k",
        "y ~ bs(x, df=4):a + poly(`my z`, 2) + center(k)",
        "y ~ cr(x, df=4) + scale(`my z`)",
        "y ~ C(g, contr.sum) * x + C(a, Treatment('b')) + C(k, Helmert)",
        "y ~ I(a == 'b') + {x**2} + C(g) + C(a, levels=['c', 'b', 'a'])",
    ],
)
def test_columns_are_those_of_formulaic_and_new_rows_get_the_same(formula):
    X, y, _, coding = design_from(formula, FRAME, {}, False)
    left, right = formulaic.model_matrix(formula, FRAME)
    assert coding.names == tuple(right.columns)
    assert_allclose(np.c_[y, X], np.c_[left, right], atol=1e-14)
    assert_allclose(pickle.loads(pickle.dumps(coding)).matrix(FRAME[3:5]), X[3:5], atol=1e-14)


def test_column_types_do_not_change_the_fit():
    want = wls("y ~ k + flag + a", FRAME).coef
    for types in (
        {"k": "Int64", "flag": "boolean", "a": "string"},
        object,
        {"a": "category", "k": "float32"},
    ):
        assert_array_equal(wls("y ~ k + flag + a", FRAME.astype(types)).coef, want)
    assert_array_equal(wls("y ~ k + flag + a", FRAME.to_dict("list")).coef, want)


def test_names_may_be_those_of_functions_and_integers_do_not_overflow():
    fit = wls("y ~ C(C) + I(exp**30)", {"y": FRAME.y, "C": FRAME.flag, "exp": FRAME.k + 8})
    assert_allclose(fit.coef, wls(np.c_[np.ones(N), FRAME.flag, (FRAME.k + 8.0) ** 30], FRAME.y).coef)


def test_a_dot_leaves_out_the_response_weights_and_clusters():
    fit = wls("y ~ .", FRAME[["y", "x", "my z", "a"]], weights="x", cluster="a")
    assert fit.names == ("Intercept", "my z")


def test_missing_values_are_named_or_dropped_with_their_levels():
    frame = FRAME.assign(x=FRAME.x.where(FRAME.g != "w"), k=np.nan)
    with pytest.raises(ValueError, match=f"x is missing in {frame.x.isna().sum()} of 90 rows"):
        wls("y ~ g + I(x > 0.5)", frame)
    fit = wls("y ~ g + x", frame, weights=np.arange(1, N + 1), missing="drop")
    kept = frame.x.notna()
    assert (fit.names, fit.n) == (("Intercept", "g[T.u]", "x"), kept.sum())
    assert_array_equal(fit.coef, wls("y ~ g + x", frame[kept], weights=np.flatnonzero(kept) + 1).coef)


@pytest.mark.filterwarnings("error")
def test_a_block_of_columns():
    x, y = np.random.default_rng(1).normal(size=(2, 3, N))
    x[1, 4] = np.nan
    data = {"x": x, "y": y, "a": FRAME.a}
    assert_array_equal(wls("y ~ a * I(x > 0)", data).status, [0, 1, 0])
    block = wls("y ~ a * x", data, missing="drop")
    for r in range(3):
        assert_allclose(block.coef[r], wls("y ~ a * x", {**data, "x": x[r], "y": y[r]}, missing="drop").coef)
    with pytest.raises(ValueError, match="cannot be used on a block"):
        wls("y ~ center(x)", data)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ a", "y ~ a * x + k"])
def test_a_block_of_responses_shares_the_predictors(formula):
    y = np.random.default_rng(1).normal(size=(2, 5, N))
    data = {**FRAME.to_dict("series"), "x": FRAME.x.where(FRAME.index != 3)}
    for columns in (FRAME.to_dict("series"), data):
        block = wls(formula, {**columns, "y": y}, cov="HC3", missing="drop")
        single = wls(formula, {**columns, "y": y[1, 2]}, cov="HC3", missing="drop")
        assert_allclose(
            [block.coef[1, 2, -1], block.se[1, 2, -1]], [single.coef[-1], single.se[-1]], rtol=1e-9
        )


def test_the_printed_table():
    fit = wls("y ~ x + a", FRAME)
    lines = str(fit).splitlines()
    assert lines[0].split() == ["estimate", "se", "statistic", "p_value", "lower", "upper"]
    assert lines[3].split()[:3] == ["a[T.b]", f"{fit.coef[2]:.5g}", f"{fit.se[2]:.5g}"]
    assert lines[-1].startswith("n 90, df_resid 86")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wls("y ~ flags", FRAME), "unknown column 'flags'; did you mean 'flag'"),
        (lambda: wls("y ~ x", FRAME, weights="w"), "unknown column 'w'"),
        (lambda: wls("y ~ x", FRAME, weights="a"), "weights column 'a' must hold numbers"),
        (lambda: wls("y ~ x", FRAME, weights=[1, 2]), "shapes do not match"),
        (lambda: wls("y ~ x", FRAME, weights=FRAME.x[::-1]), "different index"),
        (lambda: wls("y ~ a", FRAME.assign(a=FRAME.a.where(FRAME.flag))), "a is missing"),
        (lambda: wls("y ~ log(k)", FRAME), r"log\(k\)\[\d+\] is -inf"),
        (lambda: wls("y ~ x +", FRAME), "cannot read the formula"),
        (lambda: wls("x + k", FRAME), "response ~ terms"),
        (lambda: wls("y + x ~ k", FRAME), "one response"),
        (lambda: wls("a ~ x", FRAME), r"write I\(a == 'c'\)"),
        (lambda: wls("y ~ I(k^2)", FRAME), r"x\*\*2"),
        (lambda: wls("y ~ offset(x)", FRAME), "pass offset="),
        (lambda: wls("y ~ log(a)", FRAME), r"cannot evaluate log\(a\)"),
        (lambda: wls("y ~ x", FRAME[:0]), "no complete row"),
        (lambda: wls("y ~ x", FRAME[["y", "x", "x"]]), "more than one column named 'x'"),
        (lambda: wls("y ~ x", FRAME.assign(x=pd.Timestamp(0))), "x holds datetime"),
        (lambda: wls("y ~ x", {"y": [1, 2, 3], "x": np.array([1, "?", 2], object)}), "x mixes"),
        (lambda: wls("y ~ C(x):C(y)", FRAME), "limit of 5000 columns"),
        (lambda: wls("y ~ x", FRAME.to_numpy()), "needs a DataFrame"),
        (lambda: wls("y ~ a", FRAME).predict({"a": ["d"]}), "a has the level 'd'"),
        (lambda: wls("y ~ x", FRAME).predict({"x": ["d"]}), "held numbers"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("term", ["I(x > np.median(x))", "I(x - x.mean())", "np.cumsum(x)", "I(x / x[0])"])
def test_a_term_that_mixes_rows_is_for_one_data_set(term):
    x, y = np.random.default_rng(0).normal(size=(2, 2, 20))
    fit = wls(f"y ~ {term}", {"x": x[0], "y": y[0]})
    assert np.isfinite(fit.coef).all()
    with pytest.raises(ValueError, match="cannot be used on a block"):
        wls(f"y ~ {term}", {"x": x, "y": y})
    with pytest.raises(ValueError, match="something else for new rows"):
        fit.predict({"x": x[0, :2]})


def test_numpy_functions_of_single_rows_serve_blocks_and_predictions():
    x, y = np.random.default_rng(0).normal(size=(2, 2, 20))
    fit = wls("y ~ np.maximum(x, 0) + np.where(x > 0, np.sqrt(2), 0)", {"x": x, "y": y})
    assert_allclose(fit.predict({"x": x[:, :3]}), fit.predict()[:, :3])


def test_comparisons_add_as_numbers():
    x, z, y = np.random.default_rng(0).normal(size=(3, 30))
    fit = wls("y ~ I((x > 0) + (z > 0))", {"x": x, "z": z, "y": y})
    assert_allclose(fit.coef, np.polyfit(1.0 * (x > 0) + (z > 0), y, 1)[::-1])


def test_a_mean_predicts_for_a_table_without_columns():
    fit = wls("y ~ 1", {"y": [1.0, 2.0, 6.0]})
    assert_allclose(fit.predict(pd.DataFrame(index=range(2))), [3, 3])
    with pytest.raises(ValueError, match="no column"):
        fit.predict({})
