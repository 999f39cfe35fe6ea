"""A parameter's schema, read from its annotation and default."""

import contextlib
import dataclasses
import enum
import inspect
import re
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

from mcstudy.errors import StudyError, unknown
from mcstudy.kinds import Kind, kind_of, widest, with_texts
from mcstudy.study.annotations import (
    SCALAR_KINDS,
    alternatives_of,
    base_of,
    choices_of,
    declared_depth,
    depth_of,
    in_words,
    mentions,
    type_of,
    understood,
)
from mcstudy.study.coercion import coerced, plain

T = TypeVar("T")
_GRID = "grid"
Grid = Annotated[Sequence[T], _GRID]
"""`h: Grid[float]` receives all swept values of `h` in one call, as an array."""

REQUIRED: Any = inspect.Parameter.empty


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
        annotation = understood(annotation, default)
        if annotation is not Any:
            return cls(name, annotation | None if default is None else annotation, default, grid)
        if default is REQUIRED or default is None or grid:
            return cls(name, Any, default, grid)
        return cls(name, type_of(default), default, inferred=True)

    @property
    def alternatives(self) -> tuple[Any, ...]:
        return alternatives_of(self.annotation)

    @property
    def kind(self) -> Kind:
        """The column type that the annotation alone implies."""
        kinds: list[Kind] = [kind_of(choice) for choice in self.choices]
        for each in self.alternatives:
            if each is not Any and typing.get_origin(each) is not Literal:
                kinds.append(SCALAR_KINDS.get(each, "text"))
        return widest(kinds)

    @property
    def choices(self) -> list[Any]:
        return [choice for each in self.alternatives for choice in choices_of(each)]

    @property
    def is_path(self) -> bool:
        return mentions(self.annotation, Path)

    @property
    def is_text(self) -> bool:
        return set(self.alternatives) <= {str, Path, type(None)}

    @property
    def depth(self) -> int:
        """How deeply lists nest in one value."""
        own = max(map(declared_depth, self.alternatives))
        return max(own, depth_of(self.default) - self.grid) if own else 0

    @property
    def in_words(self) -> str:
        return " or ".join(map(in_words, self.alternatives))

    def coerce(self, value: Any) -> Any:
        """`value` as plain JSON data of the declared type."""
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return coerced(plain(value), self.annotation)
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
            if isinstance(value, list) and base_of(each) in (tuple, np.ndarray):
                return tuple(value) if base_of(each) is tuple else np.array(value)
            if isinstance(each, enum.EnumType) and value in choices_of(each):
                return each[value]
        return value
