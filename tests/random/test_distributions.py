"""Fit and tails, against SciPy's distribution functions."""

import itertools

import numpy as np
import pytest
from scipy import stats

from mcstudy.random import BlockGenerator
from mcstudy.random.trials import LARGE_MEAN, count_candidate

LEVEL = 1e-4
TAIL = 10.0 ** np.arange(-4.5, -1, 0.5)
# Equal bins in the body, and ever thinner ones in both tails.
EDGES = np.r_[TAIL, np.linspace(0.05, 0.95, 37), 1 - TAIL[::-1]]

LAWS = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 50), stats.uniform(-2, 52)),
    ("standard_normal", (), stats.norm()),
    ("normal", (2, 3), stats.norm(2, 3)),
    ("lognormal", (1, 2), stats.lognorm(2, scale=np.e)),
    *[("standard_t", (df,), stats.t(df)) for df in (0.3, 2, 5, 30, 1e15)],
    ("standard_t", (np.inf,), stats.norm()),
    ("standard_cauchy", (), stats.cauchy()),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("standard_exponential", (), stats.expon()),
    ("exponential", (3,), stats.expon(scale=3)),
    ("weibull", (0.7,), stats.weibull_min(0.7)),
    ("pareto", (3,), stats.lomax(3)),
    *[("gamma", (shape, 2), stats.gamma(shape, scale=2)) for shape in (0.02, 0.5, 1, 2.5, 1e4)],
    ("standard_gamma", (1e18,), stats.norm(1e18, 1e9)),
    *[("chisquare", (df,), stats.chi2(df)) for df in (1, 7)],
    *[("beta", ab, stats.beta(*ab)) for ab in [(2, 3), (0.5, 0.5), (0.05, 4), (300, 0.7)]],
    *[("f", dfs, stats.f(*dfs)) for dfs in [(1, 1), (3, 20)]],
    *[("poisson", (lam,), stats.poisson(lam)) for lam in (0.01, 3, 19.99, 20, 75.5, 1e6)],
    ("poisson", (1e15,), stats.norm(1e15, 1e15**0.5)),
    *[
        ("binomial", np_, stats.binom(*np_))
        for np_ in [
            (1, 0.3),
            (2, 0.5),
            (10, 0.9),
            (39, 0.5),
            (40, 0.5),
            (200, 0.83),
            (10**12, 1e-11),
            (10**9, 0.4),
        ]
    ],
    ("negative_binomial", (0.5, 0.03), stats.nbinom(0.5, 0.03)),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("integers", (-3, 48), stats.randint(-3, 48)),
    ("choice", (7,), stats.randint(0, 7)),
]


def fit(draws, law):
    cuts = np.unique(law.ppf(EDGES))
    cuts = cuts[law.sf(cuts) > 1e-5]
    counts = np.diff(np.r_[0, np.sort(draws, axis=None).searchsorted(cuts, side="right"), draws.size])
    return stats.chisquare(counts, draws.size * np.diff(np.r_[0, law.cdf(cuts), 1])).pvalue


@pytest.mark.parametrize(("method", "arguments", "law"), LAWS, ids=[f"{m}{a}" for m, a, _ in LAWS])
def test_fit_in_the_body_and_tails(method, arguments, law):
    draws = getattr(BlockGenerator(11, 0, 1000), method)(*arguments, size=1000)
    assert draws.dtype == np.asarray(getattr(np.random.default_rng(), method)(*arguments)).dtype
    assert fit(draws, law) > LEVEL


def test_far_tails_of_the_normal():
    rng, cuts = BlockGenerator(3, 0, 1000), np.array([4, 4.5, 5])
    far = np.concatenate([z[abs(z) > 4] for z in (rng.standard_normal(1000) for _ in range(100))])
    for side in (far, -far):
        counts, expected = (side[:, None] > cuts).sum(axis=0), 1e8 * stats.norm.sf(cuts)
        assert (abs(counts - expected) < 4 * np.sqrt(expected)).all()


@pytest.mark.parametrize(
    ("method", "law", "values"),
    [
        ("gamma", stats.gamma, [0.3, 1, 40]),
        ("poisson", stats.poisson, [0.3, 15, 40]),
        ("standard_t", stats.t, [1, 4, 100]),
        ("exponential", lambda scale: stats.expon(scale=scale), [1, 4, 100]),
    ],
)
def test_each_draw_follows_its_own_parameter(method, law, values):
    draws = getattr(BlockGenerator(5, 0, 400_000), method)(values, size=3)
    assert min(fit(column, law(value)) for column, value in zip(draws.T, values, strict=True)) > LEVEL


def test_each_binomial_follows_its_own_parameters():
    n, p = [1, 30, 30, 500], [0.5, 0.1, 0.95, 0.6]
    draws = BlockGenerator(5, 0, 400_000).binomial(n, p, size=4)
    assert min(fit(draws[:, j], stats.binom(n[j], p[j])) for j in range(4)) > LEVEL


@pytest.mark.parametrize("p", [0.0, 0.01, 0.25, 0.5])
@pytest.mark.parametrize("mean", [LARGE_MEAN, 20.5, 33.0, 1000.0])
def test_rejection_of_counts_is_exact(mean, p):
    """The hat covers the law, and candidate density times the chance of keeping is proportional to it."""
    law = stats.binom(round(mean / p), p) if p else stats.poisson(mean)
    u = np.linspace(-0.4995, 0.4995, 3000)
    k, log_chance = np.array([count_candidate(each, mean, p or None) for each in u]).T
    assert log_chance.max() <= 0
    assert np.array_equal(np.isfinite(log_chance), np.isfinite(law.logpmf(k)))
    b = 1.15 + 2.53 * law.std()
    slope = (-0.0873 + 0.0248 * b + 0.01 * p) / (0.5 - abs(u)) ** 2 + b
    likely = law.pmf(k) > 1e-7
    assert np.ptp(log_chance[likely] - np.log(slope[likely]) - law.logpmf(k[likely])) < 1e-5


def test_parameters_at_the_edge():
    rng = BlockGenerator(1, 0, 50)
    assert (rng.binomial([0, 7, 7], [0.4, 0, 1], size=3) == [0, 0, 7]).all()
    assert (rng.geometric(1, 5) == 1).all()
    assert (rng.normal(3, 0, 5) == 3).all()
    for zeros in (
        rng.poisson(0, 5),
        rng.gamma(0, size=5),
        rng.exponential(0, 5),
        rng.negative_binomial(2, 1, 5),
    ):
        assert not zeros.any()


def test_tiny_shapes_do_not_give_zero_over_zero():
    rng = BlockGenerator(1, 0, 40_000)
    assert rng.beta(1e-5, 3e-5).mean() == pytest.approx(0.25, abs=0.01)
    assert rng.dirichlet([1e-5, 3e-5]).mean(axis=0) == pytest.approx([0.25, 0.75], abs=0.01)


@pytest.mark.parametrize(("low", "high", "dtype"), [(0, 3 * 2**62, np.uint64), (-(2**63), 2**62, np.int64)])
def test_huge_ranges_are_unbiased(low, high, dtype):
    """Without rejection, a span of 3 · 2⁶² gives one residue modulo 3 half of the time."""
    draws = BlockGenerator(1, 0, 100).integers(low, high, 600, dtype).ravel()
    assert draws.dtype == dtype
    assert stats.chisquare(np.bincount((draws % 3).astype(int))).pvalue > LEVEL
    assert stats.kstest(draws.astype(float), stats.uniform(float(low), float(high - low)).cdf).pvalue > LEVEL


def test_limits_of_integers():
    rng = BlockGenerator(1, 0, 2000)
    draws = rng.integers([-2, 0, 5], [0, 3, 5], 3, np.int8, endpoint=True)
    assert (draws.dtype, draws.min(axis=0).tolist(), draws.max(axis=0).tolist()) == (
        np.int8,
        [-2, 0, 5],
        [0, 3, 5],
    )
    assert rng.integers(2**64, dtype=np.uint64).mean() == pytest.approx(2.0**63, rel=0.06)
    assert rng.integers(2, dtype=bool).mean() == pytest.approx(0.5, abs=0.05)


def test_weighted_choice():
    p = np.array([0, 0.1, 0, 0.25, 0.05, 0.6, 0])
    counts = np.bincount(BlockGenerator(1, 0, 100).choice(7, 1000, p=p).ravel(), minlength=7)
    assert not counts[p == 0].any()
    assert stats.chisquare(counts[p > 0], 1e5 * p[p > 0]).pvalue > LEVEL


@pytest.mark.parametrize(
    ("population", "size", "p"),
    [
        (4, 4, None),
        (5, 3, None),
        (9, 2, None),
        (19, 3, None),
        (4, 3, [0.1, 0.2, 0.3, 0.4]),
        (3, 3, [0.7, 0.2, 0.1]),
    ],
)
def test_ordered_samples_without_replacement(population, size, p):
    draws = BlockGenerator(1, 0, 100_000).choice(population, size, replace=False, p=p)
    samples = np.array(list(itertools.permutations(range(population), size)))
    weights = np.full(samples.shape, 1 / population) if p is None else np.take(p, samples)
    chances = (weights / (1 - weights.cumsum(axis=1) + weights)).prod(axis=1)
    digits = population ** np.arange(size)
    counts = np.bincount(draws @ digits, minlength=population**size)[samples @ digits]
    assert stats.chisquare(counts, 100_000 * chances).pvalue > LEVEL


def test_a_sample_from_a_huge_population_needs_no_list_of_it():
    draws = BlockGenerator(1, 0, 20).choice(10**15, 500, replace=False)
    assert stats.kstest(draws.ravel() / 1e15, "uniform").pvalue > LEVEL


def test_every_permutation_is_equally_likely():
    orders, counts = np.unique(BlockGenerator(1, 0, 24_000).permutation(4), axis=0, return_counts=True)
    assert orders.tolist() == [list(order) for order in itertools.permutations(range(4))]
    assert stats.chisquare(counts).pvalue > LEVEL


def test_multivariate_normal_with_very_different_scales():
    sd, mean = np.array([1e-8, 1, 1e9]), np.array([0, 2, 3])
    correlation = np.array([[1, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1]])
    draws = BlockGenerator(1, 0, 1000).multivariate_normal(mean, correlation * np.outer(sd, sd), 500)
    white = np.linalg.solve(np.linalg.cholesky(correlation), ((draws - mean) / sd).reshape(-1, 3).T)
    np.testing.assert_allclose(np.cov(white), np.eye(3), atol=0.008)
    assert fit(white, stats.norm()) > LEVEL
    assert fit((white**2).sum(axis=0), stats.chi2(3)) > LEVEL


def test_multivariate_normal_with_a_singular_covariance():
    draws = BlockGenerator(1, 0, 5000).multivariate_normal([0, 0, 7], [[1, 3, 0], [3, 9, 0], [0, 0, 0]])
    np.testing.assert_allclose(draws[:, 1], 3 * draws[:, 0], atol=1e-13)
    assert (draws[:, 2] == 7).all()
    assert draws[:, 0].std() == pytest.approx(1, abs=0.04)


def test_multivariate_normal_follows_a_covariance_that_is_edited_in_place():
    cov, normals = np.eye(2), BlockGenerator(1, 0, 3).standard_normal((5, 2))
    for sd in (1, 3, 1):
        cov[1, 1] = sd**2
        draws = BlockGenerator(1, 0, 3).multivariate_normal([0, 0], cov, 5)
        np.testing.assert_allclose(draws, normals * [1, sd])
    cov[:] = [[1, 1.001], [1.001, 1]]
    BlockGenerator(1, 0, 3).multivariate_normal([0, 0], cov, tol=0.01)
    with pytest.raises(ValueError, match="positive semidefinite"):
        BlockGenerator(1, 0, 3).multivariate_normal([0, 0], cov)


def test_dirichlet_and_multinomial_have_the_right_margins():
    rng, alpha, p = BlockGenerator(1, 0, 400_000), [0.5, 2, 3], [0.2, 0, 0.5, 0.3, 0]
    shares, counts = rng.dirichlet(alpha), rng.multinomial(70, p)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert min(fit(shares[:, j], stats.beta(a, 5.5 - a)) for j, a in enumerate(alpha)) > LEVEL
    assert (counts[:, [0, 2, 3]].sum(axis=1) == 70).all()
    assert not counts[:, [1, 4]].any()
    assert min(fit(counts[:, j], stats.binom(70, p[j])) for j in (0, 2, 3)) > LEVEL
