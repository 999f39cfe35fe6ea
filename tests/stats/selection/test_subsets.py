import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_matches, cases, table

from mcstudy.stats import best_subsets, wls


def data(n=40, p=9, leading=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(*leading, n, p)) + rng.normal(size=(*leading, n, 1))
    X[..., 0] = 1
    return X, X[..., 1] - X[..., 2] + rng.normal(size=(*leading, n))


@pytest.mark.parametrize("case", cases("selection", "best_subsets"))
def test_matches_r(case):
    params, models = case["params"], case["expected"]["models"]
    formula = f"{params['response']} ~ {' + '.join(params['terms'])}"
    found = best_subsets(formula, table(case), nbest=params["nbest"]).table()
    assert found.terms[0] == ()
    assert [list(terms) for terms in found.terms[1:]] == [model["terms"] for model in models]
    for field in models[0].keys() - {"terms"}:
        assert_matches(case, field, found[field][1:], [model[field] for model in models])


@pytest.mark.parametrize("seed", range(12))
def test_equals_fitting_every_subset(seed):
    n, labels = (8, 30, 90)[seed % 3], np.array([*"1abbcdeeefgh"])
    (X, y), root = data(n, 12, seed=seed), np.random.default_rng(seed).uniform(1, 2, n)
    if seed % 2:
        X[:, 7], X[:, 10], X[:, 11] = X[:, 2] - X[:, 4], 3, X[:, 1]
    keep, nbest, largest = "d" * (seed > 5), 1 + seed % 4, 3 if seed % 5 == 0 else 8
    found = best_subsets(X, y, largest, nbest, weights=root**2, keep=list(keep), terms=labels)

    def refit(terms):
        design = X[:, np.isin(labels, ["1", *keep, *terms])] * root[:, None]
        coef, _, rank, _ = np.linalg.lstsq(design, y * root, rcond=1e-9)
        return np.sum((y * root - design @ coef) ** 2), rank

    for size in range(9):
        every = map(refit, itertools.combinations(set("abcdefgh") - set(keep), size))
        want = sorted(rss for rss, rank in every if rank < n and size <= largest)[:nbest]
        assert_allclose(found.rss[found.size == size], want, rtol=1e-8)
    assert_allclose([refit(terms) for terms in found.table().terms], np.c_[found.rss, found.rank], rtol=1e-8)


def test_interactions_keep_their_margins():
    X, y = data(100)
    frame = {"y": y + 5 * X[:, 3] * X[:, 4], "a": X[:, 3], "b": X[:, 4], "c": X[:, 1]}
    models = set(best_subsets("y ~ a * b + c", frame, nbest=10).table().terms)
    plain = {terms for size in range(4) for terms in itertools.combinations("abc", size)}
    assert models == plain | {("a", "b", "a:b"), ("a", "b", "c", "a:b")}


@pytest.mark.parametrize("criterion", ["AIC", "BIC", "Cp", "adj_r2"])
def test_the_best_model_is_fitted(criterion):
    (X, y), w = data(), np.linspace(1, 2, 40)
    found = best_subsets(X, y, weights=w)
    every = [wls(X[:, model], y, w) for model in found.selected]
    scores = {
        "AIC": [fit.aic for fit in every],
        "BIC": [fit.bic for fit in every],
        "Cp": [fit.rss / every[-1].sigma2 - 40 + 2 * fit.rank for fit in every],
        "adj_r2": [fit.adj_r2 for fit in every],
    }[criterion]
    assert_allclose(getattr(found, criterion.lower()), scores, atol=1e-10)
    best = found.best(criterion)
    assert_array_equal(
        best.coef[best.included], every[(np.argmax if criterion == "adj_r2" else np.argmin)(scores)].coef
    )


def test_many_candidates_with_a_small_size_and_an_exact_fit():
    X, _ = data(30, 120)
    found = best_subsets(X, X[:, 17] - 0.3 * X[:, 101], 3)
    assert found.best().terms == ("x0", "x17", "x101")
    with pytest.raises(ValueError, match="Cp is undefined"):
        found.best("Cp")


@pytest.mark.filterwarnings("error")
def test_a_block_equals_its_rows_and_a_bad_row_fails_alone():
    X, y = data(leading=(4,))
    y[2, 0] = np.inf
    block = best_subsets(X, y, nbest=2)
    assert_array_equal([block.status, block.best().status], [[0, 0, 1, 0]] * 2)
    assert np.isnan(block.bic[2]).all() and np.isnan(block.best().coef[2]).all()
    single = best_subsets(X[3], y[3], nbest=2)
    for field in ("size", "selected", "rss", "cp", "adj_r2", "bic"):
        assert_array_equal(getattr(block, field)[3], getattr(single, field))
    assert_array_equal(block.best().coef[3], single.best().coef)
    assert str(single).splitlines()[2].endswith("x0 + " + single.table().terms[1][1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: best_subsets(*data(200, 101)),
            "at most 40 terms; with 100 terms, max_size can be at most 5",
        ),
        (lambda: best_subsets(*data(), nbest=0), "nbest must be"),
        (lambda: best_subsets(*data(), max_size=1.5), "max_size must be"),
        (lambda: best_subsets(*data(3), keep=[1, 2]), "no residual degrees of freedom"),
        (lambda: best_subsets(data()[0] * np.nan, data()[1]), r"X\[0, 0\] is nan"),
        (lambda: best_subsets(*data()).best("rss"), "criterion must be one of"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("leading", [(), (3,)])
def test_a_search_past_its_budget_stops(leading, monkeypatch):
    monkeypatch.setattr("mcstudy.stats.selection.subsets.MAX_STEPS", 2000)
    assert np.isfinite(best_subsets(*data(leading=leading), max_size=1).rss).all()
    with pytest.raises(ValueError, match=r"gave up.*lower max_size"):
        best_subsets(*data(p=20, leading=leading))


def test_a_selected_fit_takes_a_robust_covariance():
    X, y = data(leading=(3,))
    y[1, 0] = np.nan
    best = best_subsets(X, y).best().robust("HC3")
    assert np.isnan(best.se[1]).all()
    for r in (0, 2):
        assert_allclose(best.se[r, best.included[r]], wls(X[r][:, best.included[r]], y[r], cov="HC3").se)


def test_the_best_fit_is_of_the_data_as_they_were_searched():
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(40, 3)), rng.uniform(1, 2, 40)
    y = 5 * X[:, 1] + rng.normal(size=40)
    subsets, slope = best_subsets(X, y, 1, weights=w), (w * y) @ X[:, 1] / (w @ X[:, 1] ** 2)
    X[:], y[:], w[:] = 1, 2, 3
    assert_allclose(subsets.best().coef, [0, slope, 0])
