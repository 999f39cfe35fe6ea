import dataclasses
import pickle
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytest
from reference import FOLDER

from mcstudy.random import BlockGenerator, inside_study
from mcstudy.stats import bootstrap, cross_validate, jackknife, wls

rng = np.random.default_rng(3)
x, z = rng.exponential(size=41), rng.normal(size=41)
X = np.c_[np.ones(41), x, z]
w = rng.uniform(0.5, 2, 41)
y = X @ [1, 2, 3] + rng.normal(size=41) / np.sqrt(w)
labels = rng.integers(8, size=41)
cars = pd.read_csv(FOLDER / "data/mtcars.csv")

ROW_SCHEMES = [
    {},
    {"strata": labels},
    {"clusters": labels},
    {"clusters": labels, "strata": labels % 2},
    {"scheme": "block", "block_length": 4},
    {"scheme": "moving_block", "block_length": 5},
    {"scheme": "stationary", "block_length": 3},
]
MODEL_SCHEMES = [
    {"scheme": "residual"},
    {"scheme": "residual", "strata": labels % 2},
    {"scheme": "x_and_residual"},
    {"scheme": "parametric"},
    {"scheme": "wild"},
    {"scheme": "wild", "clusters": labels, "multipliers": "webb"},
]
DIRECT = {
    "mean": np.mean,
    "median": np.median,
    "variance": lambda v: v.var(ddof=1),
    "sd": lambda v: v.std(ddof=1),
    "correlation": lambda a, b: np.corrcoef(a, b)[0, 1],
}


def lstsq(X, y, w=1.0):
    root = np.sqrt(w * np.ones(len(y)))
    coef, _, rank, _ = np.linalg.lstsq(X * root[:, None], y * root)
    return coef if rank == X.shape[1] else coef * np.nan


def assert_same(got, want, rtol=1e-9):
    for field in ("estimate", "replicates", "acceleration"):
        np.testing.assert_allclose(getattr(got, field), getattr(want, field), rtol, 1e-12, err_msg=field)


@pytest.mark.parametrize("options", ROW_SCHEMES)
@pytest.mark.parametrize("name", DIRECT)
def test_built_ins_equal_numpy_on_the_same_resamples(name, options):
    data = (x, z) if name == "correlation" else x
    assert_same(bootstrap(data, name, 60, 1, **options), bootstrap(data, DIRECT[name], 60, 1, **options))


@pytest.mark.parametrize("n", [2, 3, 32, 33, 64, 1000, 4097])
def test_medians_of_any_size_and_with_ties(n):
    values = np.random.default_rng(n).normal(size=n).round(1)
    got, want = (bootstrap(values, each, 70, 1).replicates for each in ("median", np.median))
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(("n", "p"), [(60, 1), (150, 9), (200_001, 2), (3000, 110)])
def test_regressions_of_other_shapes(n, p):
    columns = np.random.default_rng(n).normal(size=(n, p + 1))
    got, want = (
        bootstrap((columns[:, 1:], columns[:, 0]), each, 11, 1).replicates for each in ("wls", lstsq)
    )
    np.testing.assert_allclose(got, want, atol=1e-12)


@pytest.mark.parametrize("options", ROW_SCHEMES + MODEL_SCHEMES)
def test_wls_equals_lapack_on_the_same_resamples(options):
    assert_same(bootstrap((X, y, w), "wls", 60, 1, **options), bootstrap((X, y, w), lstsq, 60, 1, **options))


@pytest.mark.parametrize("scheme", ["pairs", "residual", "x_and_residual", "wild", "parametric"])
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_each_resample_has_its_own_standard_error(scheme, cov):
    got = bootstrap((X, y, w), "wls", 30, 1, scheme=scheme, studentize=cov)
    want = bootstrap((X, y, w), lambda *data: wls(*data, cov).se, 30, 1, scheme=scheme)
    np.testing.assert_allclose(got.replicate_se, want.replicates, rtol=1e-9)
    np.testing.assert_allclose(got.estimate_se, want.estimate, rtol=1e-9)


def test_a_cluster_drawn_twice_counts_as_two_in_its_standard_error():
    pairs, first = np.arange(40) // 2, np.arange(40) % 2 == 0
    got = bootstrap((X[:40], y[:40]), "wls", 30, 1, clusters=pairs, studentize=True)
    by_place = lambda X, y, first: wls(X, y, cluster=first.cumsum()).se  # noqa: E731
    want = bootstrap((X[:40], y[:40], first), by_place, 30, 1, clusters=pairs)
    np.testing.assert_allclose(got.replicate_se, want.replicates, rtol=1e-9)


def test_the_ways_to_studentize_a_mean_agree():
    formula = bootstrap(x, "mean", 40, 1, studentize=True).replicate_se
    own = bootstrap(x, np.mean, 40, 1, studentize=lambda v: v.std(ddof=1) / np.sqrt(len(v))).replicate_se
    np.testing.assert_allclose(formula, own, rtol=1e-11)
    inner = bootstrap(x, "mean", 40, 1, studentize=20_000).replicate_se
    np.testing.assert_allclose(inner, own * np.sqrt(40 / 41), rtol=0.03)


def test_every_kind_of_function_sees_the_same_resamples():
    want = bootstrap(x, "mean", 50, 1)
    assert_same(bootstrap(pd.Series(x), numba.njit(lambda v: v.mean()), 50, 1), want)
    assert_same(bootstrap(x, lambda v: v.mean(axis=-1), 50, 1, vectorized=True), want)
    assert_same(bootstrap(pd.DataFrame({"x": x, "s": "a"}), lambda table: table.x.mean(), 50, 1), want)
    assert_same(bootstrap(np.c_[z, x], lambda rows: rows[:, 1].mean(), 50, 1, axis=0), want)
    assert_same(bootstrap(pd.DataFrame({"z": z, "x": x}), "mean", 50, 1).select("x"), want)
    assert_same(bootstrap((z, x), lambda a, b: {"a": a.mean(), "b": b.mean()}, 50, 1).select("b"), want)
    assert_same(pickle.loads(pickle.dumps(want)), want)


def test_a_function_of_a_matrix_needs_an_axis():
    block = np.stack([x, z])
    assert_same(bootstrap(block, np.mean, 50, 1, axis=1), bootstrap(block, "mean", 50, 1))
    for resample in (bootstrap, jackknife, cross_validate):
        with pytest.raises(ValueError, match=r"shape \(2, 41\).*axis=0 .* axis=1"):
            resample(block, np.mean)
    with pytest.raises(ValueError, match=r"axis=1 .* axis=2"):
        bootstrap(block[None], np.mean, 50, BlockGenerator(1, 0, 1))


def test_a_formula_names_its_coefficients_and_columns():
    got = bootstrap(cars, "mpg ~ wt + hp", 40, 1, weights="qsec", strata="cyl")
    arrays = (np.c_[np.ones(32), cars.wt, cars.hp], cars.mpg, cars.qsec)
    assert_same(got, bootstrap(arrays, "wls", 40, 1, strata=cars.cyl))
    assert got.table().loc["wt", "upper"] == got.interval().upper[1]


def test_labelled_values_are_matched_by_label():
    got = bootstrap(cars, lambda table: table.groupby("cyl", sort=False).cyl.mean(), 10, 1)
    assert got.labels == ("6", "4", "8")
    assert (got.replicates == [6, 4, 8]).all()


def test_other_types_give_the_float64_answer():
    whole = np.arange(30) ** 2 % 17
    want = bootstrap(whole.astype(float), "median", 30, 1).replicates
    for same in (
        whole,
        whole.astype("f4"),
        whole.repeat(2)[::2],
        list(whole),
        pd.Series(whole, dtype="Int64"),
    ):
        np.testing.assert_array_equal(bootstrap(same, "median", 30, 1).replicates, want)


def test_the_data_are_safe_from_the_statistic_and_the_result_from_later_edits():
    def sorting(values):
        values.sort()
        return values.mean()

    data = x.copy()
    result = bootstrap(data, sorting, 20, 1)
    np.testing.assert_array_equal(data, x)
    data[:] = 0
    assert_same(result, bootstrap(x, "mean", 20, 1))


@pytest.mark.parametrize("options", [{}, {"clusters": labels}, *MODEL_SCHEMES])
def test_timestamps_lose_no_accuracy(options):
    small = np.arange(41.0) % 13
    near, far = (bootstrap((np.c_[np.ones(41), small + t], y), "wls", 50, 1, **options) for t in (0, 1e9))
    assert_same(far.select(1), near.select(1), 1e-10)


@pytest.mark.parametrize("name", ["variance", "correlation"])
@pytest.mark.parametrize(
    "values", [1e9 + np.arange(41.0), np.r_[x[:40], 1e12]], ids=["timestamps", "outlier"]
)
def test_moments_lose_no_accuracy(name, values):
    data = (values, z) if name == "correlation" else values
    assert_same(bootstrap(data, name, 60, 1), bootstrap(data, DIRECT[name], 60, 1))


def test_longley_resamples_match_exact_arithmetic():
    import mpmath

    def exact(X, y):
        with mpmath.workdps(50):
            A = mpmath.matrix(X.tolist())
            return [float(each) for each in mpmath.lu_solve(A.T * A, A.T * mpmath.matrix(y.tolist()))]

    frame = pd.read_csv(FOLDER / "data/longley.csv").select_dtypes("number")
    data = (np.c_[np.ones(16), frame.iloc[:, :-1]], frame.iloc[:, -1].to_numpy())
    got, want = (bootstrap(data, each, 25, 2).replicates for each in ("wls", exact))
    np.testing.assert_allclose(got, want, rtol=1e-8)


def test_singular_resamples_are_counted_and_reported():
    data = (np.c_[np.ones(9), np.arange(9) < 2], y[:9])
    results = []
    for statistic in ("wls", lstsq, lambda X, y: np.linalg.solve(X.T @ X, X.T @ y)):
        with pytest.warns(RuntimeWarning, match=r"\d+ of 999 resamples failed"):
            results.append(bootstrap(data, statistic, 999, 1))
    assert results[0].failures == pytest.approx(999 * (7 / 9) ** 9, abs=40)
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])
    assert np.isfinite(results[0].interval("bca")).all()


def test_a_row_of_extreme_leverage_is_refitted_directly():
    design = np.c_[np.ones(41), np.r_[x[:40], 1e8]]
    got, want = (bootstrap((design, y), each, 60, 1) for each in ("wls", lambda *data: wls(*data).coef))
    assert got.failures == 0
    assert_same(got, want, 1e-7)


@pytest.mark.parametrize("scheme", ["pairs", "wild", "x_and_residual"])
def test_an_aliased_column_is_nan_and_spoils_nothing_else(scheme):
    options = {"scheme": scheme, "studentize": "classical"}
    got = bootstrap((np.c_[X[:, :2], 2 * x, z], y), "wls", 40, 1, **options)
    want = bootstrap((X, y), "wls", 40, 1, **options)
    assert got.failures == 0
    assert np.isnan(got.replicates[:, 2]).all()
    for method in ("bca", "studentized"):
        np.testing.assert_allclose(np.array(got.interval(method))[:, [0, 1, 3]], want.interval(method))


@pytest.mark.parametrize("scheme", ["pairs", "residual", "wild"])
def test_rows_of_weight_zero_count_as_deleted(scheme):
    kept = np.arange(41) % 7 > 0
    got = bootstrap((X, y, w * kept), "wls", 40, 1, scheme=scheme)
    assert_same(got, bootstrap((X[kept], y[kept], w[kept]), "wls", 40, 1, scheme=scheme))


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        *((name, {}) for name in ("mean", "sd", np.mean)),
        ("median", {"studentize": 5}),
        ("mean", {"strata": np.arange(5 * 41).reshape(5, 41) % 4}),
        *(("wls", {"studentize": True, **options}) for options in ROW_SCHEMES + MODEL_SCHEMES),
    ],
)
def test_a_row_of_a_block_stands_alone(statistic, options):
    responses = y + np.random.default_rng(5).normal(size=(5, 41))
    responses[1, 3] = np.nan

    def run(first, rows):
        own = {
            key: value[first : first + rows] if np.ndim(value) == 2 else value
            for key, value in options.items()
        }
        data = responses[first : first + rows]
        return bootstrap(
            (X, data, w) if statistic == "wls" else data, statistic, 30, BlockGenerator(7, first, rows), **own
        )

    block, alone = run(0, 5), run(3, 1)
    np.testing.assert_array_equal(block.status, [0, 1, 0, 0, 0])
    np.testing.assert_array_equal(block.failures, [0, 30, 0, 0, 0])
    fields = {name: value[3] for name, value in vars(block).items() if isinstance(value, np.ndarray)}
    for method in ("bca", "normal", *(["studentized"] if options.get("studentize") else [])):
        limits = np.array(block.interval(method))
        assert np.isnan(limits[:, 1]).all()
        np.testing.assert_array_equal(limits[:, 3], np.array(alone.interval(method))[:, 0])
        np.testing.assert_array_equal(limits[:, 3], dataclasses.replace(block, **fields).interval(method))


def test_replications_that_share_data_draw_their_own_resamples():
    shared = bootstrap(x, "mean", 20, BlockGenerator(1, 0, 3))
    assert len(np.unique(shared.replicates)) == 60
    assert_same(bootstrap(x, np.mean, 20, BlockGenerator(1, 0, 3)), shared)
    assert_same(bootstrap(X, lambda rows: rows[:, 1].mean(), 20, BlockGenerator(1, 0, 3), axis=0), shared)
    assert bootstrap(np.ones((2, 3, 5)), "mean", 20, 1).replicates.shape == (2, 3, 20)
    assert bootstrap(np.ones((0, 5)), "mean", 20, 1).interval().lower.shape == (0,)


def test_threads_do_not_change_the_result(monkeypatch):
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(bootstrap((X, y, w), "wls", 100_000, 1).replicates)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("wls", {}),
        ("wls", {"scheme": "wild"}),
        (lambda X, y: y[0], {}),
        (lambda X, y: y[0], {"clusters": np.arange(20_000) % 4}),
    ],
)
def test_memory_does_not_grow_with_resamples_times_n(statistic, options):
    data = (np.c_[np.ones(20_000), np.arange(20_000)], np.sin(np.arange(20_000)))
    bootstrap(data, statistic, 2, 1, **options)
    tracemalloc.start()
    bootstrap(data, statistic, 1000, 1, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000 / 2


def test_a_large_sample_needs_few_calls_for_bca():
    values, calls = np.sort(np.random.default_rng(1).lognormal(0, 1, 20_000)), []
    got = bootstrap(values, lambda v: calls.append(1) or v.mean(), 9, 1).acceleration
    assert len(calls) < 1100
    assert got == pytest.approx(bootstrap(values, "mean", 9, 1).acceleration, rel=0.3)


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        ([1, np.nan, 3], "mean", {}, r"data\[1\] is nan"),
        ([1, np.nan, 3], np.mean, {}, r"\[1\] is nan"),
        ([1.0], "mean", {}, "at least 2 rows"),
        (x, "mode", {}, "not 'mode'"),
        (x, "mean", {"resamples": 0}, "resamples .* not 0"),
        (x, "mean", {"resamples": 10**9}, "lower resamples"),
        (x, "mean", {"scheme": "wild"}, "resamples a regression"),
        (x, "mean", {"scheme": "block"}, "block_length .* not None"),
        (x, "mean", {"block_length": 3}, "does not take block_length"),
        (x, "mean", {"strata": [1, 2]}, "strata needs a label for each of the 41"),
        (x, "mean", {"strata": np.arange(41)}, "only one row"),
        (x, "mean", {"clusters": np.ones(41)}, "only one cluster"),
        (x, "mean", {"clusters": [None] + ["a"] * 40}, r"clusters\[0\] is None"),
        (x, "mean", {"clusters": labels, "strata": np.arange(41) % 2}, "one stratum"),
        (x, "mean", {"studentize": "HC3"}, "only a regression"),
        ((x, z[:5]), "correlation", {}, "same number of rows"),
        ((x, np.ones(41)), "correlation", {}, "not finite on the data"),
        ((cars.wt, cars.hp[::-1]), "correlation", {}, "different indexes"),
        (cars.wt, "mean", {"strata": cars.cyl[::-1]}, "strata has a different index"),
        (cars, "mpg ~ wt", {"clusters": cars.carb[::-1]}, "clusters has a different index"),
        ((X, y, -w), "wls", {}, "weights must be 0 or more"),
        ((X[:3], y[:3]), "wls", {"scheme": "residual"}, "more rows than coefficients"),
        (cars, "mean", {}, "column 'model'"),
        (x, lambda v: None, {}, "must return real numbers"),
        (x, np.mean, {"vectorized": True}, "a value for each"),
        (x, np.unique, {}, "one shape"),
    ],
)
def test_bad_input_is_named(data, statistic, options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap(data, statistic, **{"resamples": 9, "rng": 1, **options})


def test_a_study_must_pass_its_rng():
    with inside_study(), pytest.raises(ValueError, match="rng is required"):
        bootstrap(x, "mean")


def clustered_table():
    values = np.random.default_rng(4).normal(size=(2, 60))
    return pd.DataFrame({"x": values[0], "y": values[1], "id": np.repeat(list("abcdefghijkl"), 5)})


def test_a_dot_leaves_out_the_column_of_clusters_or_folds():
    frame = clustered_table()
    results = (
        bootstrap(frame, "y ~ .", 9, 1, clusters="id"),
        jackknife(frame, "y ~ .", clusters="id"),
        cross_validate(frame, "y ~ .", folds="id"),
        cross_validate(frame, "y ~ .", rng=1, folds=3, clusters="id"),
    )
    assert {result.labels for result in results} == {("Intercept", "x")}


def test_a_cluster_drawn_twice_has_two_labels():
    def total(frame):
        return frame.groupby("id").y.sum().mean()

    got, want = (
        bootstrap(clustered_table(), function, 19, 1, clusters="id", studentize=spread)
        for function, spread in (
            (total, lambda frame: frame.id.nunique()),
            (lambda frame: frame.y.sum() / 12, lambda frame: 12),
        )
    )
    np.testing.assert_allclose(got.replicates, want.replicates)
    np.testing.assert_array_equal(got.replicate_se, want.replicate_se)


def test_a_vectorized_statistic_that_pools_resamples_is_refused():
    with pytest.raises(ValueError, match="lack its axis"):
        bootstrap(clustered_table().y.to_numpy(), lambda a: a.mean(-1) / a.std(), 99, 1, vectorized=True)
