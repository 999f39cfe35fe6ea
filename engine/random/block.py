"""NumPy's `Generator`, for a block of replications."""

import operator
from typing import Any, NoReturn

import numpy as np
import xxhash
from numpy.typing import NDArray

from mcstudy.random import sampling
from mcstudy.random.arguments import (
    COUNTER_LIMIT,
    DEGREES,
    FINITE,
    MEAN_COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    SOME_CHANCE,
    TRIALS,
    Floats,
    Parameter,
    probabilities,
    replication_shape,
    shared_or_own,
    within,
)
from mcstudy.random.call import Call, exp, log, shifted
from mcstudy.random.covariance import correlated

Counts = NDArray[np.int64]


class BlockGenerator:
    """Draws of shape (rows, *size), whose row i comes from the stream of replication `first + i`.

    A row's draws depend on the key, its replication and the calls made so far, never on the block.
    `size` is one replication's shape. An argument is per-replication only if it has more axes than `size`.

    >>> rng = BlockGenerator(key=1, first=0, rows=100)
    >>> rng.normal(rng.normal(size=1), 0.5, size=30).shape
    (100, 30)
    """

    __slots__ = ("_calls", "_children", "first", "key", "rows")

    def __init__(self, key: int, first: int, rows: int) -> None:
        first, rows = operator.index(first), operator.index(rows)
        if not 0 <= first < first + rows <= COUNTER_LIMIT:
            raise ValueError(f"a block is one or more of 2**32 replications, not first={first}, rows={rows}")
        # Signed, so that every key reaches the kernels as the same type.
        self.key = (operator.index(key) + 2**63) % 2**64 - 2**63
        self.first, self.rows, self._calls, self._children = first, rows, 0, 0

    def __repr__(self) -> str:
        return f"BlockGenerator(key={self.key}, first={self.first}, rows={self.rows})"

    def _call(self, size: Any) -> Call:
        """The next call. How many a method takes must never depend on the values of its arguments."""
        self._calls += 1
        return Call((self.key, self._calls - 1, self.first), self.rows, size)

    def spawn(self, n_children: int) -> list["BlockGenerator"]:
        """Independent generators for the same replications, whatever has been drawn so far."""
        numbers = range(self._children, self._children + n_children)
        self._children += len(numbers)
        keys = (xxhash.xxh3_64_intdigest(f"{self.key} child {number}".encode()) for number in numbers)
        return [BlockGenerator(key, self.first, self.rows) for key in keys]

    def random_raw(self, size: Any = None) -> NDArray[np.uint64]:
        return self._call(size).bits()

    def random(self, size: Any = None) -> Floats:
        return self._call(size).uniform()

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        low, high = call.checked("low", low, FINITE), call.checked("high", high, FINITE)
        return call.uniform(low, call.checked("high - low", high - low, NON_NEGATIVE))

    def standard_normal(self, size: Any = None) -> Floats:
        return self._call(size).normal()

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        return call.normal(*call.loc_and_scale(loc, scale))

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        return exp(
            call.normal(call.checked("mean", mean, FINITE), call.checked("sigma", sigma, NON_NEGATIVE))
        )

    def standard_t(self, df: Any, size: Any = None) -> Floats:
        call = self._call(size)
        return call.student_t(np.minimum(call.checked("df", df, DEGREES), 1e100))

    def standard_cauchy(self, size: Any = None) -> Floats:
        return self.standard_t(1, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        u = call.uniform()
        u /= 1 - u
        return shifted(log(u), *call.loc_and_scale(loc, scale))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        return shifted(log(call.uniform() / self.random(size)), *call.loc_and_scale(loc, scale))

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        return shifted(log(call.exponential(), -1.0), *call.loc_and_scale(loc, scale))

    def standard_exponential(self, size: Any = None) -> Floats:
        return self._call(size).exponential()

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        return call.exponential(call.checked("scale", scale, NON_NEGATIVE))

    def weibull(self, a: Any, size: Any = None) -> Floats:
        call = self._call(size)
        return exp(shifted(log(call.exponential()), 0.0, 1 / call.checked("a", a, POSITIVE)))

    def pareto(self, a: Any, size: Any = None) -> Floats:
        call = self._call(size)
        return shifted(exp(call.exponential(1 / call.checked("a", a, POSITIVE))), -1.0, 1.0)

    def _gamma_parts(self, call: Call, shape: Parameter) -> tuple[Floats, Floats | None]:
        """g and e (None for 0) with g · exp(e) ~ Gamma(shape): with a tiny shape the product underflows."""
        boost = self._call(call.size)
        small: Any = shape < 1
        if not (small if isinstance(small, bool) else small.any()):
            return call.gamma(shape), None
        return call.gamma(shape + small), boost.exponential(small / -np.maximum(shape, 1e-300))

    def _gamma(self, call: Call, shape: Parameter, scale: Parameter) -> Floats:
        draws, exponent = self._gamma_parts(call, shape)
        return shifted(draws if exponent is None else shifted(draws, 0.0, exp(exponent)), 0.0, scale)

    def standard_gamma(self, shape: Any, size: Any = None) -> Floats:
        return self.gamma(shape, 1.0, size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Floats:
        call = self._call(size)
        shape, scale = call.checked("shape", shape, NON_NEGATIVE), call.checked("scale", scale, NON_NEGATIVE)
        return self._gamma(call, shape, scale)

    def chisquare(self, df: Any, size: Any = None) -> Floats:
        call = self._call(size)
        return self._gamma(call, call.checked("df", df, POSITIVE) / 2, 2.0)

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Floats:
        call = self._call(size)
        dfnum, dfden = call.checked("dfnum", dfnum, POSITIVE), call.checked("dfden", dfden, POSITIVE)
        return shifted(self._gamma_ratio(call, dfnum / 2, dfden / 2), 0.0, dfden / dfnum)

    def beta(self, a: Any, b: Any, size: Any = None) -> Floats:
        call = self._call(size)
        a, b = call.checked("a", a, POSITIVE), call.checked("b", b, POSITIVE)
        odds_against = self._gamma_ratio(call, b, a)
        odds_against += 1
        return np.reciprocal(odds_against, out=odds_against)

    def _gamma_ratio(self, call: Call, above: Parameter, below: Parameter) -> Floats:
        ratio, upper = self._gamma_parts(call, above)
        divisor, lower = self._gamma_parts(self._call(call.size), below)
        ratio /= divisor
        if upper is not None or lower is not None:
            with np.errstate(over="ignore"):
                ratio *= exp(np.subtract(0.0 if upper is None else upper, 0.0 if lower is None else lower))
        return ratio

    def binomial(self, n: Any, p: Any, size: Any = None) -> Counts:
        call = self._call(size)
        return call.binomial(call.checked("n", n, TRIALS), call.checked("p", p, PROBABILITY))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Counts:
        call = self._call(size)
        return call.counts(call.checked("lam", lam, MEAN_COUNT))

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Counts:
        call = self._call(size)
        n, p = call.checked("n", n, POSITIVE), call.checked("p", p, SOME_CHANCE)
        rates = within("the Poisson mean that n and p give", self._gamma(call, n, (1 - p) / p), MEAN_COUNT)
        return self._call(size).counts(rates)

    def geometric(self, p: Any, size: Any = None) -> Counts:
        call = self._call(size)
        with np.errstate(divide="ignore"):
            scale = -1 / np.log1p(-call.checked("p", p, SOME_CHANCE))
        return call.exponential(scale).astype(np.int64) + 1

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> NDArray[Any]:
        low, high = (0, low) if high is None else (low, high)
        return sampling.integers(self._call(size), low, high, dtype, bool(endpoint))

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> NDArray[Any]:
        """`a` and `p` are shared if they have one axis, and otherwise start with the replications' axis."""
        members, length, axis = sampling.population("a", a, axis, self.rows)
        return sampling.taken(members, sampling.positions(self._call(size), length, replace, p), axis)

    def permutation(self, x: Any, axis: int = 0) -> NDArray[Any]:
        """`x` is shared if it has one axis, and otherwise starts with the replications' axis."""
        members, length, axis = sampling.population("x", x, axis, self.rows)
        return sampling.taken(members, self._call(length).order(), axis)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "raise",
        tol: float = 1e-8,
        *,
        method: str = "eigh",
    ) -> Floats:
        """An invalid `cov` always raises; `check_valid` and `method` change nothing."""
        centre = within("mean", mean, FINITE)
        shared_or_own("mean", centre.shape, 1, self.rows)
        normals = self.standard_normal((*replication_shape(size)[0], centre.shape[-1]))
        return correlated(normals, centre, cov, tol)

    def dirichlet(self, alpha: Any, size: Any = None) -> Floats:
        shapes, own = within("alpha", alpha, POSITIVE), replication_shape(size)[0]
        shared_or_own("alpha", shapes.shape, 1, self.rows)
        # Categories come before size, since NumPy is slow along a short last axis.
        call = self._call((shapes.shape[-1], *own))
        draws, exponent = self._gamma_parts(call, shapes.reshape(shapes.shape + (1,) * len(own)))
        if exponent is not None:
            draws *= exp(exponent - exponent.max(axis=1, keepdims=True))
        out = np.empty((self.rows, *own, shapes.shape[-1]))
        np.divide(draws, draws.sum(axis=1, keepdims=True), out=np.moveaxis(out, -1, 1))
        return out

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Counts:
        """Each count is binomial, given those before it. `pvals` must sum to 1."""
        call, chances = self._call(size), probabilities("pvals", pvals)
        call.require_fit("pvals less its last axis", chances.shape[:-1])
        out = np.empty((*call.shape, chances.shape[-1]), np.int64)
        left = call.checked("n", n, TRIALS)
        onward = chances / np.maximum(chances[..., ::-1].cumsum(axis=-1)[..., ::-1], 1e-300)
        for j in range(chances.shape[-1] - 1):
            out[..., j] = self._call(size).binomial(left, onward[..., j])
            left = left - out[..., j].astype(float)
        out[..., -1] = left
        return out


def _absent(name: str) -> property:
    def explain(_: BlockGenerator) -> NoReturn:
        advice = (
            "use x = rng.permutation(x)"
            if name == "shuffle"
            else "drop vectorized=True to get NumPy's Generator, "
            "or invert the distribution function with mcstudy.stats.inverse_cdf"
        )
        raise AttributeError(f"a vectorized function's rng has no {name}: {advice}")

    return property(explain)


# Not `__getattr__`, whose mere presence slows the look-up of every other attribute.
for _name in set(dir(np.random.Generator)) - set(dir(BlockGenerator)):
    if not _name.startswith("_"):
        setattr(BlockGenerator, _name, _absent(_name))
