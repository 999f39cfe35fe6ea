"""What a type annotation, or a default without one, says about a parameter."""

import enum
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, Literal, Union

import numpy as np
from numpy.typing import NDArray

from mcstudy.kinds import Kind

SCALAR_KINDS: dict[Any, Kind] = {type(None): "null", bool: "bool", int: "int", float: "float"}
SEQUENCES = (list, tuple, Sequence, np.ndarray)
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}


def depth_of(value: Any) -> int:
    if isinstance(value, list | tuple | range):
        return 1 + (depth_of(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def declared_depth(annotation: Any) -> int:
    if base_of(annotation) not in SEQUENCES:
        return 0
    items = typing.get_args(annotation) if base_of(annotation) is not np.ndarray else ()
    return 1 + max(map(declared_depth, items), default=0)


def mentions(annotation: Any, wanted: type) -> bool:
    return annotation is wanted or any(mentions(each, wanted) for each in typing.get_args(annotation))


def understood(annotation: Any, default: Any) -> Any:
    """The annotation as one that values can be checked against; `Any` if it says nothing of use."""
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        return {"f": float, "i": int, "u": int, "b": bool}.get(np.dtype(annotation).kind, Any)
    if base_of(annotation) is np.ndarray:
        return type_of(default) if isinstance(default, np.ndarray) else NDArray[np.float64]
    known = (*SCALAR_KINDS, *SEQUENCES, str, Path, dict, Mapping, Literal)
    is_known = (
        base_of(each) in known or isinstance(each, enum.EnumType) for each in alternatives_of(annotation)
    )
    return annotation if all(is_known) else Any


def type_of(default: Any) -> Any:
    if isinstance(default, np.ndarray):
        return {"f": NDArray[np.float64], "i": NDArray[np.int64]}.get(default.dtype.kind, np.ndarray)
    if isinstance(default, list | tuple) and default and all(isinstance(item, float) for item in default):
        return list[float] if isinstance(default, list) else tuple[float, ...]
    found = type(default.item() if isinstance(default, np.generic) else default)
    return Path if issubclass(found, PurePath) else list if found is range else found


def alternatives_of(annotation: Any) -> tuple[Any, ...]:
    union = typing.get_origin(annotation) in (Union, types.UnionType)
    return typing.get_args(annotation) if union else (annotation,)


def base_of(annotation: Any) -> Any:
    base = typing.get_origin(annotation) or annotation
    # Newer NumPy defines NDArray with a `type` statement, which keeps what it stands for in `__value__`.
    return np.ndarray if typing.get_origin(getattr(base, "__value__", None)) is np.ndarray else base


def choices_of(annotation: Any) -> Sequence[Any]:
    if isinstance(annotation, enum.EnumType):
        return list(annotation.__members__)
    return typing.get_args(annotation) if typing.get_origin(annotation) is Literal else ()


def in_words(annotation: Any) -> str:
    if choices_of(annotation):
        return f"one of {', '.join(map(str, choices_of(annotation)))}"
    if annotation is Any:
        return "a number, text, a list or a mapping"
    if base_of(annotation) in SEQUENCES:
        return f"a list such as [1,2] ({annotation if typing.get_args(annotation) else 'any items'})"
    return _WORDS.get(annotation, f"a {getattr(annotation, '__name__', annotation)}")
