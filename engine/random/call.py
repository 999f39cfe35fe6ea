"""One call on a block's streams: its arrays, and the kernels that fill them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.interleaving import STEP
from mcstudy.numeric.lanes import LANES
from mcstudy.random import inversion, pairs, selection, trials
from mcstudy.random.arguments import FINITE, NON_NEGATIVE, Floats, Parameter, Rule, replication_shape, within

_VALUES_A_STEP = 2 * STEP


def log(values: Floats, factor: float = 1.0) -> Floats:
    """In place, as are `exp` and `shifted`. Unlike NumPy's, these are vectorized on every processor."""
    inversion.to_logs(values.reshape(-1), factor)
    return values


def exp(values: Floats) -> Floats:
    inversion.to_exps(values.reshape(-1))
    return values


def shifted(values: Floats, loc: Parameter, scale: Parameter) -> Floats:
    if type(scale) is not float or scale != 1.0:
        values *= scale
    if type(loc) is not float or loc != 0.0:
        values += loc
    return values


class Call:
    """One call's draws, of shape (rows, *size). Use one of its drawing methods, once."""

    __slots__ = ("count", "rows", "shape", "size", "stream")

    def __init__(self, stream: pairs.Stream, rows: int, size: Any) -> None:
        self.stream, self.rows, self.size = stream, rows, size
        own, self.count = replication_shape(size)
        self.shape = (rows, *own)

    def checked(self, name: str, value: Any, rule: Rule) -> Parameter:
        """An argument as a float, or as an array that broadcasts to the draws."""
        if type(value) is float:
            if rule.low <= value <= rule.high and not rule.whole:
                return value
        elif type(value) is int and rule.low <= value <= rule.high:
            return float(value)
        values = within(name, value, rule)
        self.require_fit(name, values.shape)
        return values if values.ndim else float(values)

    def loc_and_scale(self, loc: Any, scale: Any) -> tuple[Parameter, Parameter]:
        return self.checked("loc", loc, FINITE), self.checked("scale", scale, NON_NEGATIVE)

    def require_fit(self, name: str, shape: tuple[int, ...]) -> None:
        if shape and self.size is None:
            raise ValueError(
                f"{name} is an array of shape {shape}, so size is required: it is one replication's shape, "
                "such as size=n, or size=() for one draw each"
            )
        lengths = zip(reversed(shape), reversed(self.shape), strict=False)
        if len(shape) > len(self.shape) or any(given not in (1, wanted) for given, wanted in lengths):
            raise ValueError(
                f"{name} has shape {shape}, which fits neither size {self.shape[1:]} nor the block "
                f"{self.shape}; a value for each replication needs one more axis than size, "
                f"as in {name}[:, None]"
            )

    def _fill(self, kernel: Callable[..., None], dtype: type, *parameters: float) -> NDArray[Any]:
        rows, count = self.rows, self.count
        out: NDArray[Any] = np.empty(rows * (count + (count > 1)) + _VALUES_A_STEP + LANES, dtype)
        if -count % _VALUES_A_STEP * 8 <= count:  # little of a row's last step is wasted
            kernel(out, self.stream, rows, count, None, *parameters)
        elif count == 1:
            kernel(out, self.stream, 1, 2 * rows, True, *parameters)
        elif count % 2 == 0:
            kernel(out, self.stream, 1, rows * count, count // 2, *parameters)
        else:
            kernel(out[LANES:], self.stream, 1, rows * (count + 1), count // 2 + 1, *parameters)
            pairs.drop_spares(out.view(np.float64), rows, count)
        return out[: rows * count].reshape(self.shape)

    def _located(self, kernel: Callable[..., None], loc: Parameter, scale: Parameter) -> Floats:
        if type(scale) is not float:
            return shifted(self._fill(kernel, float, 0.0, 1.0), loc, scale)
        if type(loc) is not float:
            return shifted(self._fill(kernel, float, 0.0, scale), loc, 1.0)
        return self._fill(kernel, float, loc, scale)

    def _padded(self, value: Parameter) -> Floats:
        """A value for each draw, flat, and then enough to fill the last step."""
        total = self.rows * self.count
        flat = np.empty(total + -total % STEP)
        flat[:total].reshape(self.shape)[...] = value
        flat[total:] = flat[:1]
        return flat

    def _shared_or_padded(self, value: Parameter | None) -> Any:
        return self._padded(value) if isinstance(value, np.ndarray) else value

    def _trimmed(self, flat: Floats) -> Floats:
        return flat[: self.rows * self.count].reshape(self.shape)

    def _counters(self) -> NDArray[np.uint64]:
        total = self.rows * self.count
        counters = np.empty(total + -total % STEP, np.uint64)
        trials.fill_counters(counters, self.stream[2], self.count)
        return counters

    def _accepted(self, trial: Callable[..., None], *parameters: Any, out: Floats | None = None) -> Floats:
        """For each draw, or each NaN in `out`, the first of its attempts 1, 2, … that succeeds."""
        key, number, _ = self.stream
        counters, attempt = self._counters(), 1
        if out is None:
            out, attempt = np.empty(len(counters)), 2
            trial(out, counters, key, number, 1, *parameters)
        pending = trials.failures(out[: self.rows * self.count])
        while len(pending):
            tried = np.empty(len(pending))
            own = [each[pending] if isinstance(each, np.ndarray) else each for each in parameters]
            trial(tried, counters[pending], key, number, attempt, *own)
            out[pending] = tried
            pending, attempt = pending[trials.failures(tried)], attempt + 1
        return out

    def bits(self) -> NDArray[np.uint64]:
        return self._fill(pairs.bit_runs, np.uint64)

    def uniform(self, low: Parameter = 0.0, width: Parameter = 1.0) -> Floats:
        return self._located(pairs.uniform_runs, low, width)

    def normal(self, loc: Parameter = 0.0, scale: Parameter = 1.0) -> Floats:
        return self._located(pairs.normal_runs, loc, scale)

    def exponential(self, scale: Parameter = 1.0) -> Floats:
        if type(scale) is float:
            return log(self.uniform(), -scale)
        return shifted(log(self.uniform(), -1.0), 0.0, scale)

    def student_t(self, df: Parameter) -> Floats:
        counters = self._counters()
        out = np.empty(len(counters))
        trials.student_t(out, counters, *self.stream[:2], self._shared_or_padded(df))
        return self._trimmed(out)

    def gamma(self, shape: Parameter) -> Floats:
        """For shape ≥ 1."""
        return self._trimmed(self._accepted(trials.try_gamma, self._shared_or_padded(shape)))

    def counts(self, mean: Parameter, p: Parameter | None = None) -> NDArray[np.int64]:
        """Binomial for p ≤ ½, and Poisson without p."""
        means, chances, out = self._shared_or_padded(mean), self._shared_or_padded(p), None
        large = np.greater_equal(mean, trials.LARGE_MEAN)
        if not large.all():
            out = self.uniform().reshape(-1)
            inversion.to_counts(out, means, 0.0 if p is None else chances)
        if out is None or large.any():
            out = self._accepted(trials.try_count, means, chances, out=out)
        return self._trimmed(out).astype(np.int64)

    def binomial(self, n: Parameter, p: Parameter) -> NDArray[np.int64]:
        if type(n) is float and n == 1:
            return (self.uniform() < p).astype(np.int64)
        rarer, trial_counts = np.minimum(p, 1 - p), np.asarray(n, np.int64)
        counts = self.counts(n * rarer, rarer)
        np.minimum(counts, trial_counts, out=counts)
        return np.where(p > 0.5, trial_counts - counts, counts) if np.any(p > 0.5) else counts

    def _selected(self, kernel: Callable[..., None], *parameters: Any) -> NDArray[np.int64]:
        bits = self.bits()
        kernel(bits.reshape(self.rows, self.count), *parameters, *self.stream)
        return bits.view(np.int64)

    def integers(self, limits: NDArray[np.uint64]) -> NDArray[np.int64]:
        return self._selected(selection.to_ranges, limits)

    def order(self) -> NDArray[np.int64]:
        return self._selected(selection.to_orders)

    def sample(self, population: int) -> NDArray[np.int64]:
        return self._selected(selection.to_samples, population)

    def categories(self, cumulative: Floats) -> NDArray[np.int64]:
        out = np.empty((self.rows, self.count), np.int64)
        selection.to_categories(self.uniform().reshape(out.shape), cumulative, out)
        return out.reshape(self.shape)
