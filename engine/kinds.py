"""Parameter values as plain data: their column types and their canonical text."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

Kind = Literal["null", "bool", "int", "float", "text"]
_KINDS: dict[type, Kind] = {type(None): "null", bool: "bool", int: "int", float: "float"}
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def kind_of(value: Any) -> Kind:
    return _KINDS.get(type(value), "text")


def widest(kinds: Iterable[Kind]) -> Kind:
    """The one column type that holds all of `kinds`."""
    distinct = set(kinds) - {"null"}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else "null"
    return "float" if distinct == {"int", "float"} else "text"


def stored(value: Any, kind: Kind) -> Any:
    """`value` as it stands in a column of type `kind`."""
    if value is None or kind not in ("text", "float"):
        return value
    if kind == "float":
        return float(value)
    return value if isinstance(value, str) else _ENCODER.encode(value)


def texts_in(value: Any) -> Iterator[str]:
    """The texts in a value, at any depth: each may name a file."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def with_texts(value: Any, replace: Callable[[str], Any]) -> Any:
    """A copy of `value` with each text replaced."""
    if isinstance(value, list):
        return [with_texts(item, replace) for item in value]
    if isinstance(value, dict):
        return {key: with_texts(item, replace) for key, item in value.items()}
    return replace(value) if isinstance(value, str) else value


def canonical(values: Mapping[str, Any]) -> str:
    """The JSON text that identifies a scenario or a variant."""
    return _ENCODER.encode(dict(sorted(values.items())))
