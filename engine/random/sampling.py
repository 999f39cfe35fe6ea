"""Integers, and samples and orders of a population, for a block."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from mcstudy.random.arguments import probabilities, shared_or_own
from mcstudy.random.call import Call


@functools.cache
def _limits(dtype: Any) -> tuple[int, int]:
    return (0, 1) if np.dtype(dtype) == np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _whole(call: Call, name: str, value: Any) -> Any:
    """A Python integer, since limits up to 2⁶⁴ fit no one NumPy type, or an array of integers."""
    if type(value) is int:
        return value
    values = np.asarray(value)
    if values.dtype.kind == "f" and (abs(values) < 2**53).all() and (values == np.floor(values)).all():
        values = values.astype(np.int64)
    if values.dtype.kind not in "iub":
        raise ValueError(f"{name} must hold whole numbers, not {value!r}")
    call.require_fit(name, values.shape)
    return values if values.ndim else int(values)


def integers(call: Call, low: Any, high: Any, dtype: Any = np.int64, endpoint: bool = False) -> NDArray[Any]:
    low, high = _whole(call, "low", low), _whole(call, "high", high)
    if type(low) is type(high) is int:
        least, most, empty = low, high, low >= high + endpoint
        limits = np.array((low % 2**64, (high + endpoint - low) % 2**64), np.uint64)
    else:
        least, most = int(np.min(low)), int(np.max(high))
        empty = bool(np.any(low > high if endpoint else low >= high))
        lows, ends = (np.broadcast_to(each, call.shape).astype(np.uint64).reshape(-1) for each in (low, high))
        limits = np.concatenate((lows, ends - lows + np.uint64(endpoint)))
    if empty:
        raise ValueError(
            f"low must be {'at most' if endpoint else 'below'} high, but low={low} and high={high}"
        )
    smallest, largest = _limits(dtype)
    if least < smallest or most + endpoint - 1 > largest:
        raise ValueError(f"integers from {least} to {most} do not fit in {np.dtype(dtype)}")
    return call.integers(limits).astype(dtype, copy=False)


def population(name: str, value: Any, axis: int, rows: int) -> tuple[NDArray[Any] | None, int, int]:
    """The members (None for 0, 1, …), how many there are, and their axis in one replication."""
    members = np.asarray(value)
    if members.ndim == 0:
        if members.dtype.kind not in "iu" or members < 0:
            raise ValueError(f"{name} must be an array or a non-negative integer, not {value!r}")
        return None, int(members), 0
    if members.ndim > 1 and len(members) != rows:
        raise ValueError(
            f"{name} has shape {members.shape}, but with several axes it needs a leading one for the {rows} "
            "replications; for rows of a shared table draw positions, as in table[rng.choice(len(table), n)]"
        )
    own = members.shape[members.ndim > 1 :]
    axis = normalize_axis_index(axis, len(own))
    return members, own[axis], axis


def taken(members: NDArray[Any] | None, positions: NDArray[np.int64], axis: int) -> NDArray[Any]:
    """Each replication's `take(members, positions, axis)`."""
    if members is None:
        return positions
    if members.ndim == 1:
        return members.take(positions, mode="wrap")  # the fastest mode; no position is out of range
    drawn = positions.ndim - 1
    rows = np.arange(len(members)).reshape(-1, *[1] * drawn)
    chosen = np.moveaxis(members, axis + 1, 1)[rows, positions]
    return np.moveaxis(chosen, range(1, 1 + drawn), range(1 + axis, 1 + axis + drawn))


def positions(call: Call, length: int, replace: bool, p: Any) -> NDArray[np.int64]:
    """Positions in a population."""
    if call.count > length and not (replace and length):
        raise ValueError(
            f"cannot take {call.count} from a population of {length}" + " without replacement" * bool(length)
        )
    if call.count == 0:
        return np.empty(call.shape, np.int64)
    if p is None:
        return integers(call, 0, length) if replace else call.sample(length)
    chances = probabilities("p", p)
    shared_or_own("p", chances.shape, 1, call.rows)
    if chances.shape[-1] != length:
        raise ValueError(f"p has {chances.shape[-1]} values for a population of {length}")
    if replace:
        cumulative = chances.reshape(-1, length).cumsum(axis=1)
        return call.categories(cumulative / cumulative[:, -1:])
    if (possible := np.count_nonzero(chances, axis=-1).min()) < call.count:
        raise ValueError(
            f"cannot take {call.count} without replacement when p has {possible} positive values"
        )
    # Exponential waiting times with rates p end in the order of successive weighted draws.
    with np.errstate(divide="ignore", over="ignore"):
        waits = Call(call.stream, call.rows, length).exponential() / chances
    first = waits.argpartition(call.count - 1, axis=1)[:, : call.count]
    order = np.take_along_axis(waits, first, axis=1).argsort(axis=1)
    return np.take_along_axis(first, order, axis=1).reshape(call.shape)
