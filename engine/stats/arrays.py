"""Turning arguments into the one array type that kernels are compiled for."""

import math
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import inline, leaf_inline

Floats = NDArray[np.float64]
T = TypeVar("T")
_FLOAT64 = np.dtype(np.float64)


def as_floats(name: str, value: Any) -> Floats:
    """A read-only, C-ordered float64 array, so that no kind of input needs a compile of its own."""
    if type(value) is np.ndarray and value.dtype is _FLOAT64:
        array = value.view() if value.flags.c_contiguous else value.copy()
    else:
        array = np.array(float(value)) if type(value) in (float, int) else _converted(name, value)
    # `write` as a keyword would take twice as long.
    array.setflags(False)  # type: ignore[call-arg]
    return array


def _converted(name: str, value: Any) -> Floats:
    try:
        array = np.ma.filled(value.astype(float), np.nan) if _is_masked(value) else np.asarray(value)
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(np.float64, order="C", copy=False).view()
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def _is_masked(value: Any) -> bool:
    return type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray)


def as_block(**arguments: tuple[Any, int]) -> tuple[tuple[int, ...], list[Floats]]:
    """Broadcast `name=(value, axes of one data set)` over leading axes.

    Returns the leading shape, `()` for one data set, and each array with exactly one leading axis.
    An array that all data sets share keeps length 1 there: kernels index it with `row`.
    """
    arrays, shapes = [], []
    leading: tuple[int, ...] = ()
    for name, (value, axes) in arguments.items():
        array = as_floats(name, value)
        if array.ndim < axes:
            raise ValueError(f"{name} needs at least {axes} axes, but has shape {array.shape}")
        own = array.shape[: array.ndim - axes] if array.ndim > axes else ()
        if own and own != leading:
            leading = _broadcast(leading, own, arguments) if leading else own
        arrays.append(array if own else array[None])
        shapes.append(own)
    for i, own in enumerate(shapes if leading else ()):
        if own and not (len(own) == 1 and own == leading):
            core = arrays[i].shape[len(own) :]
            if own != leading and math.prod(own) != 1:
                arrays[i], own = as_floats("", np.broadcast_to(arrays[i], leading + core)), leading
            arrays[i] = arrays[i].reshape(math.prod(own), *core)
    return leading, arrays


def _broadcast(first: tuple[int, ...], second: tuple[int, ...], arguments: dict[str, Any]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        found = ", ".join(f"{name} {np.shape(value)}" for name, (value, _) in arguments.items())
        raise ValueError(f"the leading axes do not match: {found}") from None


def check_alignment(X: Any, /, **vectors: Any) -> None:
    """Rows are paired by position, which pandas objects in different orders would make wrong."""
    if type(X) is np.ndarray or not hasattr(X, "iloc"):
        return
    for name, vector in vectors.items():
        if hasattr(vector, "iloc") and len(X) == len(vector) and not X.index.equals(vector.index):
            raise ValueError(f"{name} has a different index from its partner; align them, or pass arrays")


def check_vector(name: str, value: Any) -> None:
    """A table or a column would pass for a block, with a data set in each of its rows."""
    shape: tuple[int, ...] = getattr(value, "shape", ())
    if len(shape) == 2 and (hasattr(value, "columns") or shape[0] > 1 == shape[1]):
        raise ValueError(
            f"{name} has shape {shape}, but observations go along the last axis: pass one flat column, "
            "or an array with a data set in each row"
        )


@inline
def row(block: Any, index: int) -> Any:
    """Data set `index` of an array from `as_block`."""
    return block[index if len(block) > 1 else 0]


@leaf_inline
def row_index(block: Any, index: int) -> int:
    """Where `row` looks, for a `leaf`."""
    return index if len(block) > 1 else 0


def one_of(name: str, value: T, options: Collection[T]) -> T:
    if type(value) is str and value in options:
        return value
    for option in options:
        if isinstance(value, type(option)) and value == option:
            return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")


def require(name: str, values: Floats, valid: NDArray[np.bool_], rule: str) -> None:
    """Raise for the first value that is not valid, naming it and its position."""
    if not valid.all():
        position = tuple(int(i) for i in np.argwhere(~valid)[0])
        place = f"{name}[{', '.join(map(str, position))}]" if position else name
        raise ValueError(f"{name} must be {rule}, but {place} is {values[position]}")
