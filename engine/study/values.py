"""Handing results from one function to the next: copies, read-only views, slices and stacks."""

import copy
import dataclasses
import enum
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from mcstudy.errors import StudyError
from mcstudy.random.global_state import SHARED_GENERATORS, Unseeded, is_private_generator

SCALARS = (float, int, str, np.generic, type(None), complex, bytes, range, PurePath, enum.Enum)
_COMMON_SCALARS = frozenset({float, np.float64, int, bool, np.bool_, str})
_ARRAY, _FLOAT = np.ndarray, np.dtype(float)  # Python cannot cache a lookup in the numpy module


class NotABlock(Exception):
    """A value has no replication axis, or cannot be given one."""


class Ragged(Exception):
    """Replications differ in shape, so they do not stack."""


def _parts(value: Any) -> Sequence[Any] | None:
    """The items of a container that results are built from; None for anything else."""
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list) or type(value) is tuple or hasattr(type(value), "_make"):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, name) for name in _attributes(value)]
    return None


def _attributes(record: Any) -> Sequence[str]:
    """A dataclass's fields, and what else it has set, except what it can compute again."""
    kind: Any = type(record)
    fields, known = _declared(kind)
    own = getattr(record, "__dict__", {}).keys()
    return fields if own <= known else (*fields, *sorted(own - known))


@functools.lru_cache(maxsize=256)
def _declared(kind: Any) -> tuple[tuple[str, ...], frozenset[str]]:
    fields = tuple(field.name for field in dataclasses.fields(kind))
    computed = [
        name for name in dir(kind) if isinstance(getattr(kind, name, None), functools.cached_property)
    ]
    return fields, frozenset([*fields, *computed])


def _rebuilt(like: Any, parts: list[Any]) -> Any:
    if isinstance(like, dict):
        rebuilt = copy.copy(like)
        rebuilt.update(zip(like, parts, strict=True))
        return rebuilt
    if isinstance(like, list | tuple):
        return getattr(like, "_make", type(like))(parts)
    rebuilt = object.__new__(type(like))
    for name, part in zip(_attributes(like), parts, strict=True):
        object.__setattr__(rebuilt, name, part)
    return rebuilt


def _mapped(value: Any, on_array: Callable[[Any], Any], on_other: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: _mapped(item, on_array, on_other) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return on_array(value)
    if isinstance(value, SCALARS):
        return value
    parts = _parts(value)
    if parts is None:
        return on_other(value)
    return _rebuilt(value, [_mapped(part, on_array, on_other) for part in parts])


def leaves(value: Any, public: bool = False) -> Iterator[Any]:
    """`public` skips the private fields of our own results: how a fit got them may depend on its block."""
    parts = _parts(value)
    if parts is None:
        yield value
    elif public and dataclasses.is_dataclass(value) and type(value).__module__.startswith("mcstudy.stats."):
        parts = [getattr(value, name) for name in _attributes(value) if not name.startswith("_")]
    for part in parts or ():
        yield from leaves(part, public)


def _deep_copy(value: Any, memo: dict[int, Any] | None = None) -> Any:
    if isinstance(value, types.FunctionType) and any(
        isinstance(cell.cell_contents, np.random.Generator) for cell in value.__closure__ or ()
    ):
        raise StudyError(
            f"the returned function {value.__qualname__} holds `rng`, so its draws would depend on who "
            "called it before; let it take a generator as an argument, or return an object that holds one"
        )
    # A frozen SciPy distribution holds the global generator; a copy of that would repeat its draws.
    memo = {} if memo is None else memo
    memo |= {id(shared): shared for shared in SHARED_GENERATORS.values()}
    try:
        return copy.deepcopy(value, memo)
    except TypeError:
        if isinstance(value, Iterator):
            name = getattr(value, "__qualname__", type(value).__name__)
            raise StudyError(
                f"the returned iterator {name} could be read by one method only; return a list"
            ) from None
        return value  # a connection, a module or a lock can only be shared


def _array_copy(array: Any) -> Any:
    return _deep_copy(array) if array.dtype.hasobject else array.copy("K")


def _view(array: Any) -> Any:
    view = array.view()
    view.setflags(write=False)
    return view


def own_copy(value: Any) -> Any:
    """A copy that its receiver may change."""
    if type(value) is not dict:
        is_floats = type(value) is _ARRAY and value.dtype is _FLOAT
        return value.copy("K") if is_floats else _mapped(value, _array_copy, _deep_copy)
    own = value.copy()  # the usual data and outputs, handled without a call for each item
    for key, item in value.items():
        if type(item) is _ARRAY and item.dtype is _FLOAT:
            own[key] = item.copy("K")
        elif type(item) not in _COMMON_SCALARS:
            own[key] = _mapped(item, _array_copy, _deep_copy)
    return own


def read_only(value: Any) -> Any:
    """Arrays as read-only views, in containers of the receiver's own; any other object is copied."""
    return _mapped(value, _view, _deep_copy)


def with_new_generators(value: Any) -> Any:
    """`value`, such that its copies hold new generators, and so do not all repeat the same draws."""

    def replaced(other: Any) -> Any:
        memo: dict[int, Any] = {}
        _deep_copy(other, memo)
        copied = memo.get(id(memo), ())  # where `deepcopy` keeps the originals alive
        stand_ins = {id(each): Unseeded(each) for each in copied if is_private_generator(each)}
        return _deep_copy(other, stand_ins) if stand_ins else other

    return _mapped(value, lambda array: array, replaced)


def take(block: Any, index: int | slice) -> Any:
    """One replication of a block, or a smaller block."""
    return _mapped(block, lambda array: array[index] if array.ndim else array, lambda other: other)


def check_block(value: Any, rows: int, in_record: bool = False) -> None:
    """Raise unless `take` can split `value` by replication. A record may hold objects that rows share."""
    if isinstance(value, np.ndarray):
        if value.ndim and len(value) != rows:
            raise NotABlock(
                f"an array of shape {value.shape} for a block of {rows} replications; every array needs "
                "a leading replication axis (put what is fixed in a setup, or use np.broadcast_to)"
            )
    elif isinstance(value, SCALARS):
        return
    elif (parts := _parts(value)) is not None:
        is_record = dataclasses.is_dataclass(value)
        for part in parts:
            check_block(part, rows, is_record)
    elif not (callable(value) or (in_record and not hasattr(value, "__len__"))):
        raise NotABlock(f"a {type(value).__name__}, which has no replication axis; return arrays")


def stack(values: Sequence[Any]) -> Any:
    """One value for each replication, as a block. A DataFrame becomes a mapping of its columns."""
    first = values[0]
    if hasattr(first, "columns"):
        return stack([{name: np.asarray(value[name]) for name in value.columns} for value in values])
    if isinstance(first, str | type(None)) and all(type(v) is type(first) and v == first for v in values):
        return first
    is_numbers = isinstance(first, list) and all(isinstance(item, SCALARS) for item in first)
    if isinstance(first, SCALARS) or hasattr(first, "__array__") or is_numbers:
        try:
            return np.ma.stack(values) if hasattr(first, "filled") else np.array(values)
        except ValueError:
            raise Ragged from None
    if _parts(first) is None:
        raise NotABlock(f"a {type(first).__name__}, which cannot be stacked into arrays")
    if isinstance(first, dict) and all(isinstance(v, dict) and v.keys() == first.keys() for v in values):
        return {key: stack([value[key] for value in values]) for key in first}
    parts = [_parts(value) or () for value in values]
    if isinstance(first, dict) or len(set(map(len, parts))) > 1:
        raise Ragged
    return _rebuilt(first, [stack(column) for column in zip(*parts, strict=True)])
