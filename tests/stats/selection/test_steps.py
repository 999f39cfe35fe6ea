from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_matches, cases, table
from scipy import stats

from mcstudy.stats import best_subsets, stepwise, wls
from mcstudy.study.values import own_copy, take


def data(n=60, p=7, leading=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(*leading, n, p)) + rng.normal(size=(*leading, n, 1))
    X[..., 0] = 1
    return X, X[..., 1] - 0.4 * X[..., 2] + 0.2 * X[..., 3] + rng.normal(size=(*leading, n))


@pytest.mark.parametrize("case", cases("selection", "stepwise", "step_aic"))
def test_matches_r(case):
    params, expected = case["params"], case["expected"]
    if case["kind"] == "stepwise":
        formula, criterion = f"{params['response']} ~ {' + '.join(params['terms'])}", params["criterion"]
    else:
        formula, criterion = params["upper"], "AIC" if params["k"] == 2 else "BIC"
    fit = stepwise(formula, table(case), params["direction"], criterion, params.get("threshold"))
    # stepAIC leaves out the likelihood's constant, and the variance from the count of parameters.
    constant = fit.n * (np.log(2 * np.pi) + 1) + params["k"] if "k" in params else 0
    assert fit.n == expected["n"] and list(fit.terms) == list(np.atleast_1d(expected["final"]))
    assert_matches(case, "final_rss", fit.rss)
    for (_, step), want in zip(fit.path.groupby("step"), expected["steps"], strict=False):
        current, moves = step.iloc[0], step.iloc[1:].set_index("term")
        assert sorted(moves.index) == sorted(want["candidates"])
        assert list(moves.index[moves.chosen]) == ([want["chosen"]] if want["chosen"] else [])
        got = {**moves.loc[want["candidates"]], "current_rss": current.rss}
        if criterion in ("AIC", "BIC"):
            got |= {"criterion": got[criterion] - constant, "current": current[criterion] - constant}
        for field in want.keys() - {"model", "candidates", "chosen"}:
            assert_matches(case, field, got[field], want[field])
    assert fit.path.step.max() >= len(expected["steps"])


def refit(X, y, w, columns):
    root = np.sqrt(w)
    design = X[:, columns] * root[:, None]
    coef, _, rank, _ = np.linalg.lstsq(design, y * root, rcond=1e-9)
    return np.sum((y * root - design @ coef) ** 2), rank


def slow_search(X, y, w, labels, direction, criterion, threshold, model):
    """Refits every candidate. Yields each step's {term: (df, rss)}, and then the final model."""
    n, is_test = len(y), criterion in ("F", "LRT", "Wald")

    def fitted(terms):
        return refit(X, y, w, np.isin(labels, ["one", *terms]))

    while True:
        moves, margins = {}, {}
        for term in dict.fromkeys(labels[1:]):
            adding = term not in model
            (small, low), (large, high) = fitted(model - {term}), fitted(model | {term})
            if direction == ("backward" if adding else "forward") or high >= n:
                continue
            df, ratio = high - low, n * np.log(small / large)
            moves[term], wald = (df, large if adding else small), (small - large) / large * (n - high)
            if df == 0:
                margins[term] = (2, len(moves)) if not adding else (-1, 0)
                continue
            if is_test:
                tail = stats.chi2.sf(ratio if criterion == "LRT" else wald, df)
                earned = np.log(
                    threshold / (stats.f.sf(wald / df, df, n - high) if criterion == "F" else tail)
                )
            else:
                earned = ratio - df * (2 if criterion == "AIC" else np.log(n)) - threshold
            margin = earned if adding else -earned
            margins[term] = (-1 if margin < 0 else int(is_test and not adding), margin)
        yield moves
        best = max(margins, key=margins.get, default=None)
        if best is None or margins[best][0] < 0:
            yield model
            return
        model = model ^ {best}


@pytest.mark.parametrize("criterion", ["F", "LRT", "Wald", "AIC", "BIC"])
@pytest.mark.parametrize("direction", ["forward", "backward", "both"])
def test_every_step_equals_refitting(direction, criterion):
    labels = ["one", "a", "b", "c", "c", "d", "e", "e", "e", "f", "g", "h"]
    for seed in range(6):
        (X, y), w = (
            data(25 + 9 * seed, 12, seed=seed),
            np.random.default_rng(seed).uniform(1, 3, 25 + 9 * seed),
        )
        if seed % 2:  # a term that overlaps two others, and a constant one
            X[:, 7], X[:, 10] = X[:, 2] - X[:, 4], 3
        threshold = 0.2 if criterion in ("F", "LRT", "Wald") else seed / 4
        start = set(labels[1:]) if direction == "backward" else set("cdeg") if seed > 2 else set()
        fit = stepwise(X, y, direction, criterion, threshold, weights=w, terms=labels, start=start)
        *steps, final = slow_search(X, y, w, labels, direction, criterion, threshold, start)
        assert set(fit.terms) == {"one", *final}
        for (_, step), want in zip(fit.path.groupby("step"), steps, strict=True):
            moves = step.iloc[1:]
            assert set(moves.term) == set(want)
            assert_allclose(
                moves[["df", "rss"]], np.reshape([want[t] for t in moves.term], (-1, 2)), rtol=1e-9
            )


def test_the_result_is_the_fit_of_the_selected_columns():
    X, y = data()
    X = X[:, ::-1]
    fit = stepwise(X, y, keep=[0])
    inside, direct = fit.included, wls(X[:, fit.included], y)
    assert inside[0] and inside[-1] and not inside.all()
    assert_array_equal([fit.coef[inside], fit.se[inside]], [direct.coef, direct.se])
    assert_array_equal([fit.coef[~inside], fit.se[~inside], 1 - fit.p_value[~inside]], 0)
    assert_allclose(fit.predict_interval(X), direct.predict_interval(X[:, inside]))
    assert_allclose([fit.press, fit.r2, fit.aic], [direct.press, direct.r2, direct.aic])
    assert fit.path.query("move == 'current'").AIC.iloc[-1] == pytest.approx(direct.aic)
    assert len(fit.table()) == inside.sum() and "current" in str(fit) and "estimate" in str(fit)


def test_all_models_use_the_same_rows_and_interactions_keep_their_margins():
    X, y = data(200)
    frame = pd.DataFrame({"y": y + 3 * X[:, 4] * X[:, 5], "a": X[:, 4], "my b": X[:, 5], "noise": X[:, 6]})
    frame.loc[:9, "noise"] = np.nan
    fit = stepwise("y ~ a * `my b` + noise", frame, "backward", "BIC", 60, missing="drop")
    assert (fit.n, fit.formula) == (190, "y ~ a + `my b` + a:`my b`")
    assert_allclose(fit.predict(frame[10:]), wls(fit.formula, frame[10:]).fitted)
    kept = stepwise("y ~ a * noise + `my b`", frame[10:], threshold=1000, keep="a:noise")
    assert kept.terms == ("a", "noise", "a:noise")


@pytest.mark.parametrize("right", ["junk + np.log(z) + center(a) * g + h", "0 + z + `my b` + a", "0 + z"])
def test_prediction_reads_only_the_selected_terms(right):
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(size=(120, 2)), columns=["a", "my b"]).assign(z=rng.uniform(1, 2, 120))
    frame = frame.assign(**{name: rng.choice(list("uvw"), 120) for name in ("junk", "g", "h")})
    frame["y"] = 9 * frame.a * (frame.g == "v") + rng.normal(size=120)
    frame["y"] -= frame.y.mean()
    fit = stepwise(f"y ~ {right}", frame, "backward", "F", 1e-4)
    needed = frame[["a", "g"]][frame.g != "u"][:7]
    assert len(fit.terms) < len(fit.candidates)
    assert_allclose(fit.predict(needed), fit.fitted[needed.index], atol=1e-12)
    assert_allclose(fit.predict(needed.assign(junk="new", z=np.nan)), fit.fitted[needed.index], atol=1e-12)


def test_prediction_ignores_the_columns_left_out():
    X, y = data()
    frame = pd.DataFrame(X).add_prefix("v")
    fit = stepwise(frame, y, criterion="BIC")
    assert not fit.included.all()
    assert_allclose(fit.predict(frame.loc[:, fit.included].iloc[:, ::-1]), fit.fitted)
    assert_allclose(fit.predict(np.where(fit.included, X, np.nan)), fit.fitted)
    with pytest.raises(ValueError, match="no column 'v0'"):
        fit.predict(frame.iloc[:, 1:])
    assert stepwise(X, y, threshold=1e6, keep=np.int64(2)).terms == ("x0", "x2")


@pytest.mark.parametrize(
    "search", [partial(stepwise, direction="backward"), lambda *a: best_subsets(*a).best()]
)
def test_a_timestamps_interaction_is_found(search):
    rng = np.random.default_rng(6)
    near = pd.DataFrame(
        {"z": rng.normal(size=90), "t": rng.integers(-50, 50, 90) / 32, "g": list("uvw") * 30}
    )
    near["y"] = 3 * near.t * (near.g == "v") + rng.normal(size=90)
    far = near.assign(t=near.t + 1e9)
    fit, direct = search("y ~ z + t * g", far), wls("y ~ t * g", near)
    assert set(fit.terms) == {"t", "g", "t:g"} and fit.coef[1] == fit.se[1] == 0
    assert_allclose([fit.coef[-2:], fit.se[-2:]], [direct.coef[-2:], direct.se[-2:]], rtol=1e-10)
    assert_allclose(fit.coef[3:5], direct.coef[2:4] - 1e9 * direct.coef[-2:], rtol=1e-10)
    assert_allclose(fit.predict(far[["t", "g"]]), direct.fitted, atol=1e-10)


def test_an_origin_stays_if_a_smaller_model_depends_on_it():
    rng = np.random.default_rng(6)
    frame = pd.DataFrame({"t": 1e4 + rng.normal(size=90), "g": list("uvw") * 30})
    frame["y"] = 2 * frame.t + rng.normal(size=90)
    fit = stepwise("y ~ 0 + g + t", frame, "backward", "BIC")
    assert fit.terms == ("t",)
    assert fit.coef[-1] == pytest.approx(frame.t @ frame.y / (frame.t @ frame.t))


def test_timestamps_and_a_perfect_fit():
    X, y = data()
    X = np.round(X * 1024) / 1024
    late = X + 1e9 * (np.arange(7) > 0)
    for direction in ("forward", "backward"):
        assert_allclose(stepwise(late, y, direction).path.rss, stepwise(X, y, direction).path.rss, rtol=1e-12)
        assert set(stepwise(X, 0.3 * X[:, 2] - 0.7 * X[:, 5], direction).terms) == {"x0", "x2", "x5"}
        assert stepwise(X, np.full(60, 0.1), direction, "F").terms == ("x0",)


def test_more_candidates_than_rows():
    X, y = data(12, 40)
    *_, final = slow_search(
        X, y, np.ones(12), ["one", *(f"x{j}" for j in range(1, 40))], "forward", "F", 0.01, set()
    )
    assert set(stepwise(X, y, "forward", "F", 0.01).terms) == {"x0", *final}
    assert stepwise(X, y, "forward", "AIC").df_resid == 1
    with pytest.raises(ValueError, match="no residual degrees of freedom"):
        stepwise(X, y, "backward")


def test_nothing_selected_without_an_intercept():
    X, y = data()
    fit = stepwise(X[:, 4:], y, threshold=100)
    assert fit.terms == () and fit.rss == pytest.approx(y @ y)
    assert_array_equal(fit.predict(X[:, 4:]), 0)


@pytest.mark.parametrize("criterion", ["F", "LRT"])
def test_p_values_that_underflow_are_still_ranked(criterion):
    X, noise = data(20_000, 5)
    y = noise + 3 * (X[:, 3] - X[:, 4])
    fit = stepwise(
        X, y + 2 * X[:, 1], "forward", criterion, terms=["one", "weak", "none", "strong", "strong"]
    )
    assert fit.path.p_value[1] == 0 and fit.terms[1] == "strong"


def test_staying_can_be_easier_than_entering():
    X, y = data(seed=1)
    assert stepwise(X, y, "both", "F", (1e-30, 1.0), start=[5]).terms == ("x0", "x5")


@pytest.mark.filterwarnings("error")
def test_a_block_equals_its_rows_and_a_bad_row_fails_alone():
    X, y = data(leading=(5,))
    X[1, 2, 3] = np.nan
    block = stepwise(X, y, "both", "F")
    assert_array_equal(block.status, [0, 1, 0, 0, 0])
    assert np.isnan([block.coef[1], block.se[1], block.p_value[1]]).all() and not block.selected[1].any()
    for r in (0, 2, 3, 4):
        assert str(own_copy(take(block, r))) == str(stepwise(X[r], y[r], "both", "F"))


X, Y = data()
FACTORS = {"y": Y, "a": np.where(X[:, 1] > 0, "u", "v"), "b": np.where(X[:, 2] > 0, "u", "v")}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stepwise(X, Y, "up"), "direction must be one of"),
        (lambda: stepwise(X, Y, criterion="Cp"), "criterion must be one of"),
        (lambda: stepwise(X, Y, "both", "F", 10), "must be a p-value above 0, .* not 10"),
        (lambda: stepwise(X, Y, threshold=-1), "difference of 0 or more"),
        (lambda: stepwise(X, Y, "both", "F", (0.1, 0.05)), "harder for a term to stay"),
        (lambda: stepwise(X, Y, keep="x9"), "unknown term 'x9' for keep"),
        (lambda: stepwise(X, Y, terms=["a"]), "a label for each of X's 7 columns"),
        (lambda: stepwise(X, Y * np.inf), r"y\[0\] is -?inf"),
        (lambda: stepwise("y ~ 0 + a + b", FACTORS), "columns of b depend on terms"),
        (lambda: stepwise(X, [Y, Y]).path, "one data set"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
