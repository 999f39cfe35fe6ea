"""One or two samples, reduced to their moments."""

import math
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from mcstudy.numeric.jit import leaf, leaf_inline, leaf_reduction, merged
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import (
    Floats,
    as_block,
    as_floats,
    check_alignment,
    check_vector,
    require,
    row_index,
)
from mcstudy.stats.testing.status import BAD_VALUES, CONSTANT, OK, TOO_FEW

ALTERNATIVES = ("two-sided", "less", "greater")
_ROUNDING = 4e-16  # a smaller coefficient of variation counts as none
# Beyond these, a sum of squares is taken again in other units, since its terms may underflow or overflow.
_SMALL, _LARGE, _RESCALING = 1e-200, 1e200, 2.0**600
_EVERYONE = as_floats("group", np.empty((1, 0)))


class Moments(NamedTuple):
    """The mean is level + shift, kept apart so that a difference of two large means keeps its digits."""

    n: float
    level: float
    shift: float
    norm: float  # the root of the sum of squares about the mean; not finite if a value is bad


@leaf_reduction
def moments(x: Floats) -> Moments:
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return _about_the_mean(x, x[:0], 1.0, float(len(x)), total / len(x))


@leaf_reduction
def group_moments(x: Floats, group: Floats, member: float) -> Moments:
    """The moments of x where `group`, which holds 0 and 1, equals `member`."""
    n = total = strays = 0.0
    for i in range(len(x)):
        n += group[i] == member
        total += x[i] if group[i] == member else 0.0
        strays += (group[i] != 0.0) & (group[i] != 1.0)
    found = _about_the_mean(x, group, member, n, total / n)
    return Moments(n, found.level, found.shift, math.nan) if strays else found


@merged
def _about_the_mean(x: Floats, group: Floats, member: float, n: float, level: float) -> Moments:
    """From a rough mean, `level`. An empty `group` takes all of x."""
    scale = unit = 1.0
    while True:
        total = squares = 0.0
        for i in range(len(x)):
            deviation = _deviation(x[i], level, scale) if not len(group) or group[i] == member else 0.0
            total += deviation
            squares += deviation * deviation
        if scale != 1.0 or _SMALL < squares < _LARGE:
            break
        scale, unit = (_RESCALING, 1 / _RESCALING) if squares < 1.0 else (1 / _RESCALING, _RESCALING)
    shift = total / max(n, 1.0)
    squares = abs(squares - shift * total)
    constant = squares < n * (_ROUNDING * _deviation(level, 0.0, scale)) ** 2
    return Moments(n, level, shift * unit, 0.0 if constant else math.sqrt(squares) * unit)


@leaf_inline
def _deviation(value: float, level: float, scale: float) -> float:
    """Apart from the sums, so that it is not reordered with them."""
    return (value - level) * scale


@leaf_inline
def status_of(norm: float, enough: bool, varied: bool) -> int:
    if not math.isfinite(norm):
        return BAD_VALUES
    return TOO_FEW if not enough else OK if varied else CONSTANT


@leaf_inline
def stored(table: Floats, r: int) -> Moments:
    r = row_index(table, r)
    return Moments(table[r, 0], table[r, 1], table[r, 2], table[r, 3])


@leaf
def _moment_rows(x: Floats, group: Floats, member: float, out: Floats, start: int, stop: int) -> None:
    for r in range(start, stop):
        values = x[row_index(x, r)]
        if group.shape[1]:
            found = group_moments(values, group[row_index(group, r)], member)
        else:
            found = moments(values)
        out[r, 0], out[r, 1], out[r, 2], out[r, 3] = found


def _moment_table(x: Floats, group: Floats = _EVERYONE, member: float = 1.0) -> Floats:
    rows = len(x) if len(group) == 1 else len(group)
    out = np.empty((rows, 4))
    if rows == 1:
        _moment_rows(x, group, member, out, 0, 1)
    else:
        in_threads(partial(_moment_rows, x, group, member, out), rows, 0.3 * x.shape[1])
    return out


def summarized(x: Any, y: Any, group: Any, paired: bool = False) -> tuple[tuple[int, ...], list[Floats]]:
    """The leading shape, and a table of moments for each sample."""
    check_vector("x", x)
    if y is None and group is None and not paired:
        leading, samples = as_block(x=(x, 1))
        return leading, [_moment_table(samples[0])]
    if group is not None and (y is not None or paired):
        raise ValueError("group splits x into two independent samples, so it cannot go with y or paired")
    if group is None and y is None:
        raise ValueError("a paired test needs y")
    name, other = ("y", y) if group is None else ("group", group)
    check_vector(name, other)
    if paired or group is not None:
        check_alignment(x, **{name: other})
    leading, (first, second) = as_block(**{"x": (x, 1), name: (other, 1)})
    if group is None and not paired:
        return leading, [_moment_table(first), _moment_table(second)]
    if first.shape[1] != second.shape[1]:
        raise ValueError(f"x has {first.shape[1]} values, but {name} has {second.shape[1]}")
    if not paired:
        return leading, [_moment_table(first, second, member) for member in (1.0, 0.0)]
    with np.errstate(invalid="ignore", over="ignore"):
        table = _moment_table(as_floats("x - y", first - second))
        # Differences carry the rounding of x, which may be far larger than they are.
        _, level, _, norm = _moment_table(first).T
        rounding = _ROUNDING * np.hypot(norm, level * math.sqrt(first.shape[1]))
    table[(table[:, 3] < rounding) & (rounding < math.inf), 3] = 0
    return leading, [table]


def refuse(status: int, tables: list[Floats], x: Any, y: Any, group: Any) -> NoReturn:
    """Say why one data set has no test."""
    for name, given in [("x", x), ("y", y), ("group", group)]:
        if given is not None:
            values = as_floats(name, given)
            require(name, values, np.isfinite(values), "finite")
            if name == "group":
                require(name, values, (values == 0) | (values == 1), "true or false")
    if status == TOO_FEW:
        sizes = " and ".join(f"{table[0, 0]:.0f}" for table in tables)
        raise ValueError(f"too few observations to estimate a variance: {sizes}")
    raise ValueError("the data are constant" if status == CONSTANT else "the data are too large to add up")


def tail_area(level: float, alternative: str) -> float:
    """The probability beyond each finite limit of an interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}")
    return (1 - level) / (2 if alternative == "two-sided" else 1)


def once_if_shared(quantile: Any, *df: Any) -> Any:
    """`quantile(*df)`, worked out once if all data sets agree in df: it costs more than a small test."""
    if np.size(df[0]) > 1 and all((each == each.flat[0]).all() for each in df):
        return quantile(*(each.flat[0] for each in df))
    return quantile(*df)
