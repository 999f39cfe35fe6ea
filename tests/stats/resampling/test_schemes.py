"""What each scheme draws, and how often its intervals cover."""

import numpy as np
import pytest
import scipy.stats

from mcstudy.stats import bootstrap, wls
from mcstudy.stats.resampling.draws import fill_indices, uniform_indices
from mcstudy.stats.resampling.schemes import Tile, multiplied

KEY = np.array([11], np.uint64)
METHODS = ("normal", "basic", "percentile", "studentized", "bca")
rng = np.random.default_rng(4)
X, w = np.c_[np.ones(30), rng.exponential(size=30)], rng.uniform(0.5, 2, 30)
y, clusters = rng.normal(size=30) * X[:, 1], rng.integers(9, size=30)


def drawn_rows(n, resamples=2000, **options):
    return bootstrap(np.arange(n), lambda rows: rows, resamples, 1, **options).replicates.astype(int)


@pytest.mark.parametrize("n", [2, 7, 1000, 1499, 1501])
def test_indices_are_uniform_and_neighbours_independent(n):
    drawn = uniform_indices(KEY, 0, 1, 1_000_003, n).ravel()
    assert drawn.max() == n - 1
    assert scipy.stats.chisquare(np.bincount(drawn)).pvalue > 1e-4
    for lag in (1, 2, 1024):
        assert scipy.stats.chisquare(np.bincount((drawn[lag:] + n - drawn[:-lag]) % n)).pvalue > 1e-4


def test_strata_keep_their_places():
    strata = np.array([0, 1, 2, 1, 0, 2, 2, 3])
    rows = drawn_rows(8, strata=strata)
    assert (strata[rows] == strata).all()
    np.testing.assert_allclose(np.bincount(rows.ravel()) / len(rows), 1, atol=0.08)
    assert abs(np.corrcoef(rows[:, [0, 1, 2]].T) - np.eye(3)).max() < 0.1


def test_clusters_are_drawn_whole():
    counts = bootstrap(np.arange(30), lambda rows: np.bincount(rows, minlength=30), 500, 1, clusters=clusters)
    _, first, own = np.unique(clusters, return_index=True, return_inverse=True)
    assert (counts.replicates == counts.replicates[:, first[own]]).all()
    assert (counts.replicates[:, first].sum(axis=1) == len(first)).all()


def test_blocks_are_runs_of_the_right_length():
    inside = np.arange(1, 10) % 4 > 0
    moving, circular = (drawn_rows(10, scheme=kind, block_length=4) for kind in ("moving_block", "block"))
    assert (np.diff(moving)[:, inside] == 1).all()
    assert set(moving[:, 4]) == set(range(7))
    assert (np.diff(circular)[:, inside] % 10 == 1).all()
    assert set(circular[:, 4]) == set(range(10))
    continued = np.diff(drawn_rows(50, scheme="stationary", block_length=4)) % 50 == 1
    assert continued.mean() == pytest.approx(0.75 + 0.25 / 50, abs=0.006)


@pytest.mark.parametrize(
    ("kind", "third", "fourth"),
    [("rademacher", 0, 1), ("mammen", 1, 2), ("webb", 0, 7 / 6), ("normal", 0, 3)],
)
def test_wild_multipliers_have_their_moments(kind, third, fourth):
    drawn = multiplied(np.ones((1, 1001)), kind, KEY, Tile(slice(0, 1), slice(0, 1000), 0))[0]
    assert abs(np.corrcoef(drawn.T) - np.eye(1001)).max() < 0.2
    np.testing.assert_allclose([(drawn**k).mean() for k in range(1, 5)], [0, 1, third, fourth], atol=0.04)


@pytest.mark.parametrize(
    ("options", "cov"),
    [
        ({"scheme": "parametric"}, {}),
        ({"scheme": "wild"}, {"cov": "HC2"}),
        ({"scheme": "wild", "clusters": clusters}, {"cluster": clusters}),
        ({"scheme": "residual"}, {}),
    ],
)
def test_fixed_design_schemes_are_unbiased_with_a_known_variance(options, cov):
    result, se = bootstrap((X, y, w), "wls", 200_000, 1, **options), wls(X, y, w, **cov).se
    np.testing.assert_allclose(result.se, se, rtol=0.01)
    assert (abs(result.bias) < 0.01 * se).all()


def test_a_model_of_the_users_own():
    def poisson(rng, counts):
        return rng.poisson(counts.mean(), len(counts))

    counts = np.arange(9)
    result = bootstrap(counts, "mean", 4000, 1, scheme=poisson)
    assert result.se == pytest.approx(np.sqrt(4 / 9), rel=0.05)
    np.testing.assert_allclose(
        result.replicates, bootstrap(counts, np.mean, 4000, 1, scheme=poisson).replicates
    )


def assert_near_nominal(result, truth, methods=METHODS, slack=0.025):
    for method in methods:
        lower, upper = result.interval(method, 0.9)
        np.testing.assert_allclose(
            [(truth < lower).mean(), (truth > upper).mean()], 0.05, atol=slack, err_msg=method
        )


def test_every_interval_covers_a_mean():
    data = np.random.default_rng(1).normal(size=(6000, 100))
    assert_near_nominal(bootstrap(data, "mean", 399, 2, studentize=True), 0, slack=0.012)


def test_the_studentized_and_bca_intervals_correct_for_skewness():
    result = bootstrap(np.random.default_rng(1).exponential(size=(6000, 40)), "mean", 399, 2, studentize=True)
    too_low = {method: (result.interval(method, 0.9).upper < 1).mean() for method in METHODS}
    assert too_low["studentized"] < too_low["bca"] < too_low["percentile"] < too_low["basic"]
    assert_near_nominal(result, 1, ["studentized"], 0.015)


@pytest.mark.parametrize(
    "options",
    [
        *({"scheme": scheme} for scheme in ("pairs", "residual", "x_and_residual", "wild", "parametric")),
        {"strata": np.arange(120) % 3},
    ],
)
def test_every_interval_covers_a_slope(options):
    rng = np.random.default_rng(2)
    design = np.c_[np.ones(120), rng.uniform(size=120)]
    responses = 2 * design[:, 1] + rng.normal(size=(2500, 120))
    result = bootstrap((design, responses), "wls", 199, rng, studentize="classical", **options)
    assert_near_nominal(result.select(1), 2, slack=0.02)


def test_clusters_and_blocks_cover_dependent_data():
    rng = np.random.default_rng(3)
    shared = rng.normal(size=(2000, 60)).repeat(4, axis=1) + rng.normal(size=(2000, 240))
    by_cluster = bootstrap(shared, "mean", 199, rng, clusters=np.arange(240) // 4)
    assert_near_nominal(by_cluster, 0, ["normal", "basic", "percentile", "bca"])
    noise = rng.normal(size=(1500, 601))
    series = noise[:, 1:] + noise[:, :-1]
    for scheme in ("block", "moving_block", "stationary"):
        assert_near_nominal(
            bootstrap(series, "mean", 199, rng, scheme=scheme, block_length=12), 0, ["bca"], 0.03
        )


@pytest.mark.parametrize("n", [2, 7, 25])
def test_the_digits_of_one_word_are_independent(n):
    """They lie 512 places apart."""
    drawn = uniform_indices(np.array([5], np.uint64), 0, 800, 512, n)[0].astype(int)
    for lag in (1, 2, 3):
        counts = np.bincount((n * drawn[:-lag] + drawn[lag:]).ravel(), minlength=n * n)
        assert scipy.stats.chisquare(counts).pvalue > 1e-4


def test_a_simulated_nan_fails_a_median():
    def spoil(rng, values):
        values[0] = np.nan if rng.random() < 0.5 else 0
        return values

    with pytest.warns(RuntimeWarning, match="resamples failed"):
        result = bootstrap(np.arange(9.0), "median", 200, 1, scheme=spoil)
    assert np.nanmin(result.replicates) == np.nanmax(result.replicates) == 4


def test_drawing_from_no_rows_is_an_error():
    with pytest.raises(ValueError, match="no rows"):
        fill_indices(np.uint64(1), 0, 0, np.empty(0, np.uint32))
