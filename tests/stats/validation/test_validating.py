import numpy as np
import pytest
from reference import assert_matches, cases, table

from mcstudy.random import BlockGenerator, inside_study
from mcstudy.stats import cross_validate, wls
from mcstudy.study.values import take

rng = np.random.default_rng(9)
N = 47
X, w = np.c_[np.ones(N), rng.normal(size=(N, 2))], rng.uniform(0.5, 2, N)
y, groups, rare = X.sum(axis=1) + rng.normal(size=N), rng.integers(12, size=N), np.arange(N) % 5 == 0

SCHEMES = [
    {},
    {"folds": 4, "repeats": 3, "strata": rare},
    {"folds": 3, "repeats": 2, "clusters": groups, "strata": groups % 2},
    {"folds": groups},
    {"folds": 20, "repeats": 2},
    {"scheme": "loo"},
    {"scheme": "loo", "clusters": groups},
    {"scheme": "resubstitution"},
    {"scheme": "split", "repeats": 7},
    {"scheme": "split", "repeats": 7, "test_size": 3, "clusters": groups},
    {"scheme": "bootstrap", "repeats": 7},
    {"scheme": "bootstrap", "repeats": 7, "strata": rare},
    {"scheme": "bootstrap", "repeats": 20, "clusters": groups, "strata": groups % 2},
    {"scheme": "rolling"},
    {"scheme": "rolling", "window": 8, "horizon": 3, "step": 2},
    {"scheme": "rolling", "window": 8, "step": 11},
]


def least_squares(train, test):
    (X, y, w), (new_X, new_y, new_w) = train, test
    coef = np.linalg.lstsq(X * np.sqrt(w)[:, None], y * np.sqrt(w))[0]
    return {"errors": new_w * (new_y - new_X @ coef) ** 2, "coef": coef}


def memberships(*arguments, **options):
    """How often each row is in each fold's training and test sets."""

    def count(train, test):
        return {
            "errors": test,
            "train": np.bincount(train, minlength=N),
            "test": np.bincount(test, minlength=N),
        }

    outputs = cross_validate(np.arange(N), count, *arguments, rng=1, **options).outputs
    return outputs["train"], outputs["test"]


def assert_same(got, want, rtol=1e-9):
    for field in ("error", "errors", "fold_errors", "fold_sizes", "failures"):
        np.testing.assert_allclose(getattr(got, field), getattr(want, field), rtol, err_msg=field)


@pytest.mark.parametrize("case", cases("linear", "kfold"))
def test_given_folds_match_r(case):
    frame, formula, folds = table(case), case["params"]["formula"], case["params"]["fold"]
    results = [
        cross_validate(frame, formula, folds=folds),
        cross_validate(
            frame, lambda train, test: (test.mpg - wls(formula, train).predict(test)) ** 2, folds=folds
        ),
    ]
    if max(folds) == len(frame):
        results.append(cross_validate(frame, formula, "loo"))
    for result in results:
        assert_matches(case, "mse", result.error)
        assert_matches(case, "fold_mse", result.fold_errors)


@pytest.mark.parametrize("options", SCHEMES)
def test_wls_equals_refitting_on_the_same_splits(options):
    got, want = (cross_validate((X, y, w), model, rng=1, **options) for model in ("wls", least_squares))
    assert_same(got, want)
    np.testing.assert_allclose(got.outputs["coef"], want.outputs["coef"], atol=1e-11)


@pytest.mark.parametrize("p", [1, 4, 7, 8, 11, 17, 70])
@pytest.mark.parametrize("options", [{"folds": 3}, {"scheme": "loo"}, {"scheme": "rolling", "window": 90}])
def test_other_widths(p, options):
    columns = np.random.default_rng(p).normal(size=(201, p + 1))
    data = columns[:, 1:], columns[:, 0], np.ones(201)
    assert_same(*(cross_validate(data, model, rng=1, **options) for model in ("wls", least_squares)), 1e-7)


@pytest.mark.parametrize("options", SCHEMES)
def test_a_row_of_a_block_stands_alone(options):
    responses = np.stack([y, y * np.nan, y**2])
    for model in ("wls", least_squares):
        data = (X[None].repeat(3, axis=0), responses, w)
        block = cross_validate(data, model, rng=BlockGenerator(1, 0, 3), **options)
        alone = cross_validate((X[None], responses[2:], w), model, rng=BlockGenerator(1, 2, 1), **options)
        assert np.isnan(block.error[1])
        assert block.failures.tolist() == [0, block.fold_sizes.shape[1], 0]
        np.testing.assert_array_equal(block.errors[2], alone.errors[0])
        np.testing.assert_array_equal(take(block, 2).outputs["coef"], alone.outputs["coef"][0])


def test_folds_partition_the_rows_evenly_and_over_strata():
    train, test = memberships(folds=4, repeats=200, strata=rare)
    assert (train + test == 1).all()
    assert (test.reshape(200, 4, N).sum(axis=1) == 1).all()
    assert set(test.sum(axis=1)) == {11, 12}
    assert set(test[:, rare].sum(axis=1)) == {2, 3}
    assert (test.T @ test)[np.triu_indices(N, 1)].max() < 80


def test_clusters_stay_whole():
    for scheme in ("vfold", "loo", "split"):
        train, test = memberships(scheme, clusters=groups)
        assert (train + test == 1).all()
        assert all(not set(groups[a > 0]) & set(groups[b > 0]) for a, b in zip(train, test, strict=True))


@pytest.mark.parametrize("strata", [None, np.arange(N) // 2])
def test_random_splits_test_every_row_equally_often(strata):
    train, test = memberships("split", repeats=2000, test_size=0.2, strata=strata)
    assert (train + test == 1).all()
    assert (test.sum(axis=1) == 9).all()
    np.testing.assert_allclose(test.mean(axis=0), 9 / N, atol=0.04)


def test_the_bootstrap_tests_what_it_missed():
    train, test = memberships("bootstrap", repeats=500)
    assert (train.sum(axis=1) == N).all()
    assert (test == (train == 0)).all()
    assert test.mean() == pytest.approx((1 - 1 / N) ** N, abs=0.01)


def test_the_bootstrap_draws_whole_clusters():
    train, test = memberships("bootstrap", repeats=500, clusters=groups)
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    assert (train == train[:, first[codes]]).all()
    assert (train[:, first].sum(axis=1) == len(first)).all()
    assert (test == (train == 0)).all()
    assert test.mean() == pytest.approx((1 - 1 / len(first)) ** len(first), abs=0.02)


def test_a_rolling_origin_never_sees_the_future():
    rows, origins = np.arange(N), np.array([[30], [35], [40]])
    train, test = memberships("rolling", initial=30, horizon=3, step=5)
    assert (train == (rows < origins)).all()
    assert (test == ((origins <= rows) & (rows < origins + 3))).all()
    assert (
        memberships("rolling", initial=30, horizon=3, step=5, window=9)[0] == train * (rows >= origins - 9)
    ).all()


def test_press_resubstitution_and_zero_weights():
    weights = np.where(rare, 0, w)
    fit = wls(X[~rare], y[~rare], w[~rare])
    with inside_study():
        loo, own = (cross_validate((X, y, weights), "wls", scheme) for scheme in ("loo", "resubstitution"))
    np.testing.assert_allclose([loo.error, own.error], [fit.press / fit.n, fit.rss / fit.n])
    np.testing.assert_array_equal(np.isnan(loo.errors), rare)


@pytest.mark.parametrize("options", [{}, {"scheme": "loo"}, {"scheme": "rolling", "window": 4}])
def test_timestamps_and_aliased_columns_change_nothing(options):
    time = np.arange(N)
    plain, awkward = np.c_[np.ones(N), time], np.c_[np.ones(N), time + 1e9, 2 * time]
    assert_same(*(cross_validate((each, y), "wls", rng=1, **options) for each in (awkward, plain)), 1e-8)


@pytest.mark.parametrize("scheme", ["vfold", "loo"])
def test_a_row_of_extreme_leverage_is_refitted_and_a_singular_fold_is_counted(scheme):
    far = np.c_[X, np.where(np.arange(N) == 5, 1e6, w)]
    assert_same(*(cross_validate((far, y, w), model, scheme, 1) for model in ("wls", least_squares)), 1e-7)
    with pytest.warns(RuntimeWarning, match="1 of .* folds failed"):
        result = cross_validate((np.c_[X, np.arange(N) == 5], y), "wls", scheme, 1)
    assert np.isnan(result.errors[5])
    assert np.isnan(result.fold_errors).sum() == 1
    assert result.error == pytest.approx(np.nanmean(result.errors))


def test_errors_may_have_an_axis_of_their_own_or_be_one_number_a_fold():
    several = cross_validate(y, lambda train, test: (test[:, None] - [0, train.mean()]) ** 2, "loo")
    np.testing.assert_allclose(several.error, [(y**2).mean(), y.var() * (N / (N - 1)) ** 2])
    assert several.errors.shape == (N, 2)
    by_fold = cross_validate(y, lambda train, test: (test**2).mean(), rng=1)
    assert by_fold.error == pytest.approx((y**2).mean())
    assert np.isnan(by_fold.errors).all()


def test_a_model_that_always_fails_shows_its_own_error():
    with pytest.raises(ZeroDivisionError):
        cross_validate(y, lambda train, test: 1 / 0, rng=1)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("wls", {"folds": 48}, "folds .* 2 to 47, not 48"),
        ("wls", {"folds": [1, 2]}, "folds needs a label for each of the 47"),
        ("wls", {"folds": np.ones(N)}, "at least 2 folds"),
        ("wls", {"folds": groups, "repeats": 2}, "does not take repeats"),
        ("wls", {"scheme": "loo", "folds": 3}, "does not take folds"),
        ("wls", {"scheme": "kfold"}, "not 'kfold'"),
        ("wls", {"scheme": "split", "test_size": 1.5}, "test_size"),
        ("wls", {"scheme": "rolling", "initial": N}, "initial .* not 47"),
        ("wls", {"scheme": "bootstrap", "clusters": np.ones(N)}, "at least 2 folds or clusters"),
        ("wls", {"scheme": "bootstrap", "strata": np.arange(N)}, "only one row"),
        ("wls", {"clusters": np.ones(N)}, "at least 2 folds or clusters"),
        ("wls", {"scheme": "rolling", "weights": np.arange(N) < 20}, "no row was tested"),
        ("glm", {}, "not 'glm'"),
        (lambda train, test: train[1], {}, "an error for each of the 5 test rows"),
        (lambda train, test: test[1] - test[1][:, None], {}, "a column of predictions"),
        (lambda train, test: {"coef": 1}, {}, "a mapping with 'errors'"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate((X, y), model, rng=1, **options)


@pytest.mark.parametrize("scheme", ["vfold", "loo"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, np.where(rare, np.nan, y)), r"y\[0\] is nan"),
        ((X, y, -w), "weights must be 0 or more"),
        ((X, y, 0 * w), "no row has a positive weight"),
    ],
)
def test_bad_values_are_named(scheme, data, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(data, "wls", scheme, 1)


@pytest.mark.parametrize("options", SCHEMES)
def test_nearly_collinear_columns_agree_with_refitting(options):
    close = np.c_[X, X[:, 1] + 1e-5 * w]
    got, want = (cross_validate((close, y, w), model, rng=1, **options) for model in ("wls", least_squares))
    assert_same(got, want, 1e-6)
    np.testing.assert_allclose(got.outputs["coef"], want.outputs["coef"], atol=1e-4)  # of about 1e5


def test_an_ill_conditioned_data_set_leaves_its_neighbours_alone():
    designs = np.stack([np.c_[X, w], np.c_[X, X[:, 1] + 1e-5 * w]])
    both, alone = (cross_validate((each, y), "wls", folds=groups) for each in (designs, designs[0]))
    np.testing.assert_array_equal(both.errors[0], alone.errors)
    np.testing.assert_array_equal(both.outputs["coef"][0], alone.outputs["coef"])


def test_a_column_that_varies_by_rounding_alone_is_aliased():
    level = np.where(rare, 0.1 + 0.2, 0.3)
    assert_same(*(cross_validate((each, y), "wls", rng=1) for each in (np.c_[X, level], X)))


@pytest.mark.parametrize("options", [{"folds": 3}, {"scheme": "split", "repeats": 2}])
def test_many_rows(options):
    columns = np.random.default_rng(2).normal(size=(50_001, 3))
    data = columns[:, 1:], columns[:, 0], np.ones(len(columns))
    got, want = (cross_validate(data, model, rng=1, **options) for model in ("wls", least_squares))
    assert_same(got, want, 1e-6)
    if "folds" in options:
        assert got.error == pytest.approx(got.errors.mean())
        assert np.isfinite(got.errors).all()


def test_a_moving_window_forgets_a_large_value():
    design = np.c_[X[:, :2], np.where(np.arange(N) == 2, 1e7, w)]
    options = {"scheme": "rolling", "window": 12}
    assert_same(*(cross_validate((design, y, w), model, **options) for model in ("wls", least_squares)), 1e-7)
