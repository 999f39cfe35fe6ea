"""A parameter's schema, read from its annotation and default, and the checking of values against it."""

import contextlib
import dataclasses
import enum
import inspect
import math
import numbers
import re
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, TypeVar, Union

import numpy as np
from numpy.typing import NDArray

from mcstudy.errors import StudyError, unknown
from mcstudy.kinds import Kind, kind_of, widest, with_texts

T = TypeVar("T")
_GRID = "grid"
Grid = Annotated[Sequence[T], _GRID]
"""`h: Grid[float]` receives all swept values of `h` in one call, as an array."""

REQUIRED: Any = inspect.Parameter.empty
_SCALARS: dict[Any, Kind] = {type(None): "null", bool: "bool", int: "int", float: "float"}
_SEQUENCES = (list, tuple, Sequence, np.ndarray)
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any  # of one value; `Any` when neither an annotation nor a default tells
    default: Any = REQUIRED
    grid: bool = False
    inferred: bool = False

    @classmethod
    def of(cls, name: str, annotation: Any, default: Any) -> "Parameter":
        grid = typing.get_origin(annotation) is Annotated and _GRID in annotation.__metadata__
        if typing.get_origin(annotation) is Annotated:
            annotation = annotation.__origin__
        if grid:
            (annotation,) = typing.get_args(annotation)
        annotation = _understood(annotation, default)
        if annotation is not Any:
            return cls(name, annotation | None if default is None else annotation, default, grid)
        if default is REQUIRED or default is None or grid:
            return cls(name, Any, default, grid)
        return cls(name, _type_of(default), default, inferred=True)

    @property
    def alternatives(self) -> tuple[Any, ...]:
        return _alternatives(self.annotation)

    @property
    def kind(self) -> Kind:
        """The column type that the annotation alone implies."""
        kinds: list[Kind] = [kind_of(choice) for choice in self.choices]
        for each in self.alternatives:
            if each is not Any and typing.get_origin(each) is not Literal:
                kinds.append(_SCALARS.get(each, "text"))
        return widest(kinds)

    @property
    def choices(self) -> list[Any]:
        return [choice for each in self.alternatives for choice in _choices(each)]

    @property
    def is_path(self) -> bool:
        return _mentions(self.annotation, Path)

    @property
    def is_text(self) -> bool:
        return set(self.alternatives) <= {str, Path, type(None)}

    @property
    def depth(self) -> int:
        """How deeply lists nest in one value."""
        own = max(map(_declared_depth, self.alternatives))
        return max(own, depth_of(self.default) - self.grid) if own else 0

    @property
    def in_words(self) -> str:
        return " or ".join(map(_in_words, self.alternatives))

    def coerce(self, value: Any) -> Any:
        """`value` as plain JSON data of the declared type."""
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return _coerce(_plain(value), self.annotation)
        if self.choices and isinstance(value, str):
            raise unknown("value", value, map(str, self.choices), self.name)
        message = f"{self.name} must be {self.in_words}, not {value!r}"
        if self.inferred and self.annotation is int and isinstance(value, float):
            message += f"; its default {self.default} sets its type, so declare `{self.name}: float`"
        elif isinstance(value, str) and re.fullmatch(r"0\d+|[-+]?\d+(,\d+)+", value):
            message += "; write numbers with a decimal point, without separators or leading zeros"
        elif isinstance(value, bool) and self.is_text:
            message += "; put words such as no and on in quotes"
        raise StudyError(message)

    def argument(self, value: Any, files: Mapping[str, str]) -> Any:
        """What the function receives for the coerced `value`; `files` says where each path now is."""
        if self.grid:
            items = [dataclasses.replace(self, grid=False).argument(item, files) for item in value]
            return np.array(items) if all(isinstance(item, int | float | str) for item in items) else items
        value = with_texts(value, (lambda text: Path(files[text])) if self.is_path else str)
        for each in self.alternatives:
            if isinstance(value, list) and _base(each) in (tuple, np.ndarray):
                return tuple(value) if _base(each) is tuple else np.array(value)
            if isinstance(each, enum.EnumType) and value in _choices(each):
                return each[value]
        return value


def depth_of(value: Any) -> int:
    if isinstance(value, list | tuple | range):
        return 1 + (depth_of(value[0]) if value else 0)
    return getattr(value, "ndim", 0)


def _declared_depth(annotation: Any) -> int:
    if _base(annotation) not in _SEQUENCES:
        return 0
    items = typing.get_args(annotation) if _base(annotation) is not np.ndarray else ()
    return 1 + max(map(_declared_depth, items), default=0)


def _mentions(annotation: Any, wanted: type) -> bool:
    return annotation is wanted or any(_mentions(each, wanted) for each in typing.get_args(annotation))


def _understood(annotation: Any, default: Any) -> Any:
    """The annotation as one that values can be checked against; `Any` if it says nothing of use."""
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        return {"f": float, "i": int, "u": int, "b": bool}.get(np.dtype(annotation).kind, Any)
    if _base(annotation) is np.ndarray:
        return _type_of(default) if isinstance(default, np.ndarray) else NDArray[np.float64]
    known = (*_SCALARS, *_SEQUENCES, str, Path, dict, Mapping, Literal)
    is_known = (_base(each) in known or isinstance(each, enum.EnumType) for each in _alternatives(annotation))
    return annotation if all(is_known) else Any


def _type_of(default: Any) -> Any:
    if isinstance(default, np.ndarray):
        return {"f": NDArray[np.float64], "i": NDArray[np.int64]}.get(default.dtype.kind, np.ndarray)
    if isinstance(default, list | tuple) and default and all(isinstance(item, float) for item in default):
        return list[float] if isinstance(default, list) else tuple[float, ...]
    found = type(default.item() if isinstance(default, np.generic) else default)
    return Path if issubclass(found, PurePath) else list if found is range else found


def is_data(value: Any) -> bool:
    """Whether a default could be a parameter value; any other default is a constant of the function."""
    try:
        _plain(value)
    except TypeError:
        return False
    return True


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    union = typing.get_origin(annotation) in (Union, types.UnionType)
    return typing.get_args(annotation) if union else (annotation,)


def _base(annotation: Any) -> Any:
    base = typing.get_origin(annotation) or annotation
    # Newer NumPy defines NDArray with a `type` statement, which keeps what it stands for in `__value__`.
    return np.ndarray if typing.get_origin(getattr(base, "__value__", None)) is np.ndarray else base


def _choices(annotation: Any) -> Sequence[Any]:
    if isinstance(annotation, enum.EnumType):
        return list(annotation.__members__)
    return typing.get_args(annotation) if typing.get_origin(annotation) is Literal else ()


def _in_words(annotation: Any) -> str:
    if _choices(annotation):
        return f"one of {', '.join(map(str, _choices(annotation)))}"
    if annotation is Any:
        return "a number, text, a list or a mapping"
    if _base(annotation) in _SEQUENCES:
        return f"a list such as [1,2] ({annotation if typing.get_args(annotation) else 'any items'})"
    return _WORDS.get(annotation, f"a {getattr(annotation, '__name__', annotation)}")


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | PurePath):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return _snapped(float(value))
    if isinstance(value, np.ndarray | np.bool_):
        return _plain(value.tolist())
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    raise TypeError


def _snapped(value: float) -> float:
    """0.1 + 0.2 is the cell 0.3: a value within rounding of a short decimal becomes that decimal."""
    short = float(f"{value:.12g}")
    return (short if abs(short - value) <= 2 * math.ulp(value) else value) + 0.0


def _coerce(value: Any, annotation: Any) -> Any:
    alternatives = _alternatives(annotation)
    if len(alternatives) > 1:
        for each in sorted(alternatives, key=lambda each: each is not type(value)):
            with contextlib.suppress(TypeError, ValueError):
                return _coerce(value, each)
        raise TypeError
    if choices := _choices(annotation):
        return choices[choices.index(value if value in choices else str(value))]
    base = _base(annotation)
    if base in (int, float):
        return _number(value, base)
    if base is np.ndarray and isinstance(value, list):
        number = (
            int if _mentions(annotation, np.int64) else float if _mentions(annotation, np.float64) else Any
        )
        np.array(value)  # raises if ragged
        return [_coerce(item, annotation if isinstance(item, list) else number) for item in value]
    if base in _SEQUENCES and isinstance(value, list):
        items = typing.get_args(annotation)
        if base is tuple and items and Ellipsis not in items:
            return [_coerce(*pair) for pair in zip(value, items, strict=True)]
        return [_coerce(item, items[0]) for item in value] if items else value
    if base in (str, Path) and type(value) in (str, int):
        return str(value)
    if base in (dict, Mapping) and isinstance(value, dict):
        return value
    if base is Any or type(value) is base:
        return value
    raise TypeError


def _number(value: Any, wanted: type) -> int | float:
    # "000" is the tail of 10,000 read as a sweep.
    if isinstance(value, str) and not re.fullmatch(r"0\d+", value):
        value = float(value)
    if type(value) not in (int, float) or math.isnan(value):
        raise TypeError
    if wanted is float:
        return float(value)
    if value != int(value) or abs(value) >= 2**63:
        raise ValueError
    return int(value)
