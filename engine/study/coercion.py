"""A value as plain JSON data of a declared type. TypeError or ValueError says that it is not one."""

import contextlib
import enum
import math
import numbers
import re
import typing
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from mcstudy.study.annotations import (
    SEQUENCES,
    alternatives_of,
    base_of,
    choices_of,
    mentions,
)


def is_data(value: Any) -> bool:
    """Whether a default could be a parameter value; any other default is a constant of the function."""
    try:
        plain(value)
    except TypeError:
        return False
    return True


def plain(value: Any) -> Any:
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
        return plain(value.tolist())
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    raise TypeError


def _snapped(value: float) -> float:
    """0.1 + 0.2 is the cell 0.3: a value within rounding of a short decimal becomes that decimal."""
    short = float(f"{value:.12g}")
    return (short if abs(short - value) <= 2 * math.ulp(value) else value) + 0.0


def coerced(value: Any, annotation: Any) -> Any:
    alternatives = alternatives_of(annotation)
    if len(alternatives) > 1:
        for each in sorted(alternatives, key=lambda each: each is not type(value)):
            with contextlib.suppress(TypeError, ValueError):
                return coerced(value, each)
        raise TypeError
    if choices := choices_of(annotation):
        return choices[choices.index(value if value in choices else str(value))]
    base = base_of(annotation)
    if base in (int, float):
        return _number(value, base)
    if base is np.ndarray and isinstance(value, list):
        number = int if mentions(annotation, np.int64) else float if mentions(annotation, np.float64) else Any
        np.array(value)  # raises if ragged
        return [coerced(item, annotation if isinstance(item, list) else number) for item in value]
    if base in SEQUENCES and isinstance(value, list):
        items = typing.get_args(annotation)
        if base is tuple and items and Ellipsis not in items:
            return [coerced(*pair) for pair in zip(value, items, strict=True)]
        return [coerced(item, items[0]) for item in value] if items else value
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
