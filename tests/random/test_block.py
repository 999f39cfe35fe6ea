import inspect

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mcstudy.random import BlockGenerator

ROWS = 41
# Each draw gets a value in (0, 1) for each replication, as a column, and a size.
DRAWS = {
    "random": lambda rng, v, n: rng.random(n),
    "uniform": lambda rng, v, n: rng.uniform(-v, 3, n),
    "normal": lambda rng, v, n: rng.normal(0.1, 3, n),
    "normal, own": lambda rng, v, n: rng.normal(v, v, n),
    "lognormal": lambda rng, v, n: rng.lognormal(v, 2, n),
    "standard_t": lambda rng, v, n: rng.standard_t(30 * v, n),
    "exponential": lambda rng, v, n: rng.exponential(v, n),
    "logistic": lambda rng, v, n: rng.logistic(v, 2, n),
    "weibull": lambda rng, v, n: rng.weibull(v, n),
    "gamma": lambda rng, v, n: rng.gamma(3 * v, 2, n),
    "beta": lambda rng, v, n: rng.beta(3 * v, 3 - 3 * v, n),
    "binomial": lambda rng, v, n: rng.binomial(100, v, n),
    "poisson": lambda rng, v, n: rng.poisson(40 * v, n),
    "negative_binomial": lambda rng, v, n: rng.negative_binomial(3 * v, 0.1, n),
    "geometric": lambda rng, v, n: rng.geometric(v, n),
    "integers": lambda rng, v, n: rng.integers(-5, (100 * v).astype(int), n),
    "integers, huge": lambda rng, v, n: rng.integers(3 * 2**61, size=n),
    "choice": lambda rng, v, n: rng.choice(np.c_[v, -v], n, p=np.c_[v, 1 - v]),
    "sample": lambda rng, v, n: rng.choice(5 * n, n, replace=False),
    "permutation": lambda rng, v, n: rng.permutation(v * np.arange(n)),
    "multivariate_normal": lambda rng, v, n: rng.multivariate_normal(v * np.ones(9), 0.3 + np.eye(9), n),
    "own covariance": lambda rng, v, n: rng.multivariate_normal([0, 1, 2], v[..., None] + np.eye(3), n),
    "dirichlet": lambda rng, v, n: rng.dirichlet(np.c_[3 * v, v + 1], n),
    "multinomial": lambda rng, v, n: rng.multinomial(50, np.c_[v / 2, v / 2, 1 - v][:, None], n),
}


@pytest.mark.parametrize("n", [1, 10, 31, 500])
@pytest.mark.parametrize("name", DRAWS)
def test_a_row_and_the_draws_after_it_are_the_same_in_any_block(name, n):
    values = np.random.default_rng(0).uniform(0.05, 0.95, (ROWS, 1))

    def block(start, stop):
        rng = BlockGenerator(9, 10**7 + start, stop - start)
        return np.c_[DRAWS[name](rng, values[start:stop], n).reshape(rng.rows, -1), rng.random()]

    whole = block(0, ROWS)
    assert len(np.unique(whole[:, -1])) == ROWS
    for start, stop in [(0, 1), (7, 8), (40, 41), (1, 3), (3, 37)]:
        np.testing.assert_array_equal(block(start, stop), whole[start:stop])


def independence(x, y):
    cells = (stats.rankdata([x.ravel(), y.ravel()], axis=1, method="ordinal") - 1) * 12 // x.size
    return stats.chi2_contingency(stats.contingency.crosstab(*cells).count).pvalue


@pytest.mark.parametrize(("method", "arguments"), [("random", ()), ("normal", ()), ("gamma", (0.5,))])
def test_independence_of_elements_replications_calls_keys_and_children(method, arguments):
    def draw(rng):
        return getattr(rng, method)(*arguments, size=300)

    rng = BlockGenerator(1, 0, 300)
    first, second = draw(rng), draw(rng)
    child, sibling = map(draw, rng.spawn(2))
    others = [second, draw(BlockGenerator(2, 0, 300)), draw(BlockGenerator(1 + 2**32, 0, 300)), child]
    pairs = [(first[:, ::2], first[:, 1::2]), (first[::2], first[1::2]), (child, sibling)]
    assert min(independence(x, y) for x, y in pairs + [(first, other) for other in others]) > 1e-4
    assert not any(np.isin(first, other).mean() > 1e-4 for other in others)


def test_spawning_is_reproducible_and_never_repeats():
    rng, alone = BlockGenerator(1, 0, 5), BlockGenerator(1, 3, 1)
    rng.random(4)
    children = [*rng.spawn(2), *rng.spawn(1)]
    draws = [child.random()[3] for child in children]
    assert draws == [child.random()[0] for child in alone.spawn(3)]
    assert len({*draws, children[0].spawn(1)[0].random()[3]}) == 4


@pytest.mark.parametrize("size", [None, (), 0, 3, np.int64(3), (2, 3), [2, 0]])
def test_size_is_one_replications_shape(size):
    rng, plain = BlockGenerator(1, 0, 4), np.random.default_rng()
    for method, *arguments in [
        ("normal",), ("standard_t", 3), ("gamma", 0.5), ("poisson", 50), ("binomial", 5, 0.7),
        ("integers", 5), ("choice", 9), ("dirichlet", [1, 2]), ("multinomial", 3, [0.5, 0.5]),
        ("multivariate_normal", [0, 0], np.eye(2)),
    ]:  # fmt: skip
        got = getattr(rng, method)(*arguments, size=size)
        assert got.shape == (4, *np.shape(getattr(plain, method)(*arguments, size=size))), method
        assert got.flags.c_contiguous and got.flags.writeable


def test_an_argument_is_per_replication_only_with_more_axes_than_size():
    rng, loc = BlockGenerator(1, 0, 3), np.array([10.0, 20, 30])
    assert (rng.normal(loc, 0, size=3) == loc).all()
    assert (rng.normal(pd.Series(loc), 0, size=3) == loc).all()
    assert (rng.normal(loc[:, None], 0, size=3) == loc[:, None]).all()
    assert (rng.normal(loc, 0, size=()) == loc).all()


def test_a_population_with_several_axes_is_per_replication():
    rng, tables = BlockGenerator(1, 0, 3), np.arange(3 * 6 * 4).reshape(3, 6, 4)
    for axis in (0, 1, -1):
        length = tables[0].shape[axis]
        positions, orders = (
            BlockGenerator(1, 0, 3).choice(length, (5, 2)),
            BlockGenerator(1, 0, 3).permutation(length),
        )
        for got, at in [
            (BlockGenerator(1, 0, 3).choice(tables, (5, 2), axis=axis), positions),
            (BlockGenerator(1, 0, 3).permutation(tables, axis=axis), orders),
        ]:
            np.testing.assert_array_equal(got, [tables[r].take(at[r], axis) for r in range(3)])
    assert set(rng.choice(["a", "b"], 50).ravel()) == {"a", "b"}


def test_argument_names_are_generators():
    for name, method in vars(BlockGenerator).items():
        if inspect.isfunction(method) and not name.startswith("_") and name != "random_raw":
            ours, theirs = (
                inspect.signature(each).parameters for each in (method, getattr(np.random.Generator, name))
            )
            assert list(ours) == list(theirs)[: len(ours)], name


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda rng: rng.normal(np.zeros(3)), "loc is an array.*size is required"),
        (lambda rng: rng.normal(np.zeros(3), size=5), r"loc has shape \(3,\).*loc\[:, None\]"),
        (lambda rng: rng.normal(np.zeros((4, 5)), size=5), r"loc has shape \(4, 5\)"),
        (lambda rng: rng.normal(np.zeros((3, 1, 5)), size=5), r"loc has shape \(3, 1, 5\)"),
        (lambda rng: rng.normal(0, -1), "scale must be non-negative and finite, not -1"),
        (lambda rng: rng.normal("a"), "loc must hold real numbers"),
        (lambda rng: rng.gamma([1, np.nan], size=2), "shape must be .*, not nan"),
        (lambda rng: rng.uniform(2, 1), "high - low must be non-negative"),
        (lambda rng: rng.standard_t(0), "df must be positive"),
        (lambda rng: rng.poisson(1e18), "lam must be between 0 and 1e15"),
        (lambda rng: rng.binomial(2.5, 0.5), "n must be a whole number.*2.5"),
        (lambda rng: rng.binomial(2, 1.5), "p must be between 0 and 1, not 1.5"),
        (lambda rng: rng.random(2.0), "size must be an integer"),
        (lambda rng: rng.random(-1), "size must be non-negative"),
        (lambda rng: rng.random((2**16, 2**16)), r"under 2\*\*32"),
        (lambda rng: rng.integers(3, 3), "low must be below high"),
        (lambda rng: rng.integers(0.5, 3), "low must hold whole numbers"),
        (lambda rng: rng.integers(300, dtype=np.uint8), "do not fit in uint8"),
        (lambda rng: rng.choice(3, 4, replace=False), "cannot take 4 from a population of 3"),
        (lambda rng: rng.choice([]), "population of 0"),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), "p must sum to 1, not 1.1"),
        (lambda rng: rng.choice(3, p=[0.5, 0.5]), "p has 2 values for a population of 3"),
        (lambda rng: rng.choice(3, 2, False, [1, 0, 0]), "p has 1 positive"),
        (lambda rng: rng.permutation(np.zeros((10, 2))), "for rows of a shared table draw positions"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda rng: rng.multivariate_normal([0, 0], [[-1, 0], [0, 1]]), "positive semidefinite"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda rng: rng.multivariate_normal([0, 0], np.eye(3)), "cov must be 2 by 2"),
        (lambda rng: rng.multivariate_normal(np.zeros((5, 2)), np.eye(2)), "mean must have 1 axis"),
        (lambda rng: rng.zipf(2), "has no zipf: drop vectorized=True"),
        (lambda rng: rng.shuffle([1]), r"rng.permutation\(x\)"),
        (lambda rng: BlockGenerator(1, 2**32 - 1, 2), r"2\*\*32 replications"),
    ],
)
def test_bad_calls_name_the_cause(draw, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        draw(BlockGenerator(1, 0, 3))


@pytest.mark.parametrize("span", [51, 2**32, 10**15 + 1, 10**16 + 1, 2**62 + 12345])
def test_integers_with_one_limit_match_those_with_a_limit_for_each_draw(span):
    """The first are scaled in vectors, a stretch at a time, and the second one by one."""
    shared, each = (BlockGenerator(3, 5, 7).integers(-4, high, 999) for high in (span, np.full(999, span)))
    np.testing.assert_array_equal(shared, each)


@pytest.mark.parametrize("method", ["random_raw", "random", "standard_normal"])
def test_a_shorter_row_is_the_start_of_a_longer_one(method):
    """Single values, short, odd and long rows are each laid out in their own way."""
    longest = getattr(BlockGenerator(3, 5, 70), method)(128)
    for n in range(128):
        np.testing.assert_array_equal(getattr(BlockGenerator(3, 5, 70), method)(n), longest[:, :n])
