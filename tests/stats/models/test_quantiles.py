import math
import pickle

import numpy as np
import pytest
from scipy import stats

from mcstudy.random import BlockGenerator
from mcstudy.stats import inverse_cdf

RNG = np.random.default_rng(0)
TAILS = 10 ** RNG.uniform(-11, -1, 2000)
U = np.sort(np.r_[RNG.random(20_000), TAILS, 1 - TAILS])
LAWS = {
    "t5": stats.t(5).cdf,
    "very heavy": stats.t(0.3).cdf,
    "tiny": stats.norm(0, 1e-12).cdf,
    "pole": stats.gamma(0.1).cdf,
    "far modes": lambda x: (stats.norm.cdf(x) + stats.norm.cdf(x, 100, 0.01)) / 2,
    "spike": lambda x: 0.999 * stats.norm.cdf(x) + 0.001 * stats.norm.cdf(x, 1, 1e-5),
    "gap": lambda x: (stats.uniform.cdf(x) + stats.uniform.cdf(x, 3)) / 2,
}


@pytest.fixture(scope="module")
def t5():
    return inverse_cdf(stats.t(5))


@pytest.mark.parametrize("name", LAWS)
def test_the_stated_error_bound(name):
    x = inverse_cdf(LAWS[name]).quantile(U)
    assert (abs(LAWS[name](x) - U) < 2e-8 * np.sqrt(U * (1 - U)) + 2e-13).all()
    assert (np.diff(x) >= 0).all()


def test_quantiles_of_t5_far_into_the_tails(t5):
    u = np.array([1e-9, 1e-6, 1e-3, 0.2])
    np.testing.assert_allclose(t5.quantile(u), stats.t(5).ppf(u), rtol=1e-4)
    np.testing.assert_allclose(t5.quantile(1 - u), stats.t(5).isf(u), rtol=1e-4)
    assert np.isfinite(t5.quantile([0, 1])).all()


@pytest.mark.parametrize(("rng", "size"), [(1, 10**6), (BlockGenerator(1, 0, 1000), 1000)])
def test_draws_of_t5_from_either_generator(t5, rng, size):
    draws = t5.sample(size, rng).ravel()
    assert draws.size == 10**6
    assert stats.kstest(draws[:100_000], stats.t(5).cdf).pvalue > 1e-3
    for cut in (5, 10, 15):
        expected = 1e6 * stats.t(5).sf(cut)
        assert max(abs(np.sum(side > cut) - expected) for side in (draws, -draws)) < 4 * math.sqrt(expected)


def test_a_row_is_the_same_in_any_block_and_process(t5):
    alone = pickle.loads(pickle.dumps(t5)).sample(37, BlockGenerator(1, 5, 1))
    np.testing.assert_array_equal(t5.sample(37, BlockGenerator(1, 0, 9))[5:6], alone)
    assert isinstance(t5.sample(rng=1), float)


def test_jumps_give_their_exact_values():
    u = U[(U > 1e-6) & (U < 1 - 1e-6)]
    np.testing.assert_array_equal(inverse_cdf(stats.poisson(4)).quantile(u), stats.poisson(4).ppf(u))
    inflated = inverse_cdf(lambda x: (x >= 0) * (0.3 + 0.7 * stats.expon.cdf(x)))
    np.testing.assert_array_equal(inflated.quantile(u) == 0, u <= 0.3)


def test_a_formula_that_holds_on_its_support_only():
    np.testing.assert_allclose(inverse_cdf(np.sqrt, support=(0, 1)).quantile(U), U**2, atol=1e-7)
    shifted = inverse_cdf(lambda x: 1 - 5 / x, support=(5, np.inf))
    assert shifted.quantile(0.5) == pytest.approx(10)


def test_a_scale_near_the_spacing_of_floats():
    law = stats.norm(1e9, 0.01)
    np.testing.assert_allclose(
        inverse_cdf(law).quantile(U[2000:-2000]), law.ppf(U[2000:-2000]), rtol=0, atol=1e-6
    )


@pytest.mark.parametrize(
    ("cdf", "options", "message"),
    [
        (stats.norm.pdf, {}, "cdf must reach 1"),
        (stats.norm.sf, {}, "cdf must reach 0"),
        (lambda x: 1 - np.exp(-x), {}, r"cdf\(-1\) is -1.7.*support"),
        (
            lambda x: x + 0.2 * np.sin(2 * np.pi * x) * np.sin(np.pi * x) ** 2,
            {"support": (0, 1)},
            "must not decrease",
        ),
        (stats.norm.cdf, {"support": (0, np.inf)}, "rescale it to truncate"),
        (lambda x: 0.5 + 0.5 * math.erf(x), {}, "np.vectorize"),
        (stats.norm.cdf, {"support": (1, 0)}, "support must be"),
        (stats.norm.cdf, {"tolerance": 0}, "tolerance must be"),
        (3, {}, "cdf must be a function"),
    ],
)
def test_what_is_not_a_distribution_function_is_refused(cdf, options, message):
    with pytest.raises(ValueError, match=message):
        inverse_cdf(cdf, **options)


def test_quantile_takes_probabilities_only(t5):
    with pytest.raises(ValueError, match=r"u\[1\] is nan"):
        t5.quantile([0.5, np.nan])
