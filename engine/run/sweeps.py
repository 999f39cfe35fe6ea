"""One value or a sweep of them, as given in Python or typed in Hydra's override grammar."""

import functools
import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, QuotedString, RangeSweep
from hydra.errors import HydraException

from mcstudy.errors import StudyError
from mcstudy.study.annotations import depth_of
from mcstudy.study.parameters import Parameter

MOST_CELLS = 1_000_000


class Typed(str):
    """Text from the command line, which is parsed once its parameter's type is known."""


def too_large(what: str, count: int) -> StudyError:
    return StudyError(f"{what} has {count:,} cells, above the limit of {MOST_CELLS:,}")


def swept(value: Any, parameter: Parameter) -> list[Any]:
    """The distinct values of a sweep, coerced. A sequence is a sweep, unless it is one value of a list."""
    if isinstance(value, Typed):
        values: Any = _parse(value, parameter)
    elif depth_of(value) > parameter.depth:
        values = value
    else:
        values = [value]
    if len(values) > MOST_CELLS:
        raise too_large(f"the sweep of {parameter.name}", len(values))
    if not len(values):
        raise StudyError(f"the sweep of {parameter.name} is empty: {value}")
    return list(distinct(map(parameter.coerce, values)).values())


def distinct(values: Iterable[Any]) -> dict[Any, Any]:
    """Without a declared type, 1 and 1.0 stay as given, but are one value."""
    found: dict[Any, Any] = {}
    for value in values:
        found.setdefault(value if type(value) in (int, float) else repr(value), value)
    return found


def _parse(text: str, parameter: Parameter) -> list[Any]:
    name = parameter.name
    if not text.strip():
        raise StudyError(f"{name}= has no value")
    try:
        value = parsed(text)
    except HydraException as error:
        for cause in _causes(error):
            if isinstance(cause, StudyError):
                raise cause from None
        # Formulas, paths and accented words are outside the grammar, but need no quotes to be clear.
        if (parameter.is_text or parameter.choices) and not ("," in text and "(" in text):
            return [item.strip() for item in text.split(",")]
        advice = f"quote text, as in \"{name}='a b'\""
        if parameter.kind in ("int", "float"):
            advice = "write 1,2,3 or range(start,stop,step) or linspace(first,last,count)"
        raise StudyError(f"cannot read {name}={text}; {advice}") from None
    if isinstance(value, RangeSweep):
        return _range(name, value)
    if isinstance(value, Glob):
        return value.filter([str(choice) for choice in parameter.choices])
    if isinstance(value, IntervalSweep):
        raise StudyError(
            f"{name}={text} is for `mcstudy solve`; to sweep it, use linspace(...) or range(...)"
        )
    values = [_unquoted(item) for item in (value.list if isinstance(value, ChoiceSweep) else [value])]
    if parameter.is_text and len(values) == text.count(",") + 1 and "(" not in text:
        as_typed = zip(values, text.split(","), strict=True)  # 1.50 and true are text here
        return [raw.strip() if isinstance(item, int | float) else item for item, raw in as_typed]
    return values


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def interval_of(name: str, text: str) -> tuple[float, float]:
    try:
        interval = parsed(text)
        return interval.start, interval.end
    except (HydraException, AttributeError):
        raise StudyError(f"cannot read {name}={text}; write it as interval(10,200)") from None


def parsed(text: str) -> Any:
    return _parser().parse_overrides([f"value={text}"])[0]._value


@functools.cache
def _parser() -> OverridesParser:
    functions = create_functions()
    functions.register("linspace", _linspace)
    return OverridesParser(functions)


def _linspace(start: int | float, stop: int | float, count: int) -> ChoiceSweep:
    if count > MOST_CELLS:
        raise too_large("the sweep", count)
    # Rounding error beside zero is not within rounding of zero, so it is removed here.
    values = np.linspace(start, stop, count)
    values[np.abs(values) < 1e-14 * abs(stop - start)] = 0
    return ChoiceSweep(list=values.tolist())


def _range(name: str, sweep: RangeSweep) -> list[Any]:
    """In decimal arithmetic: in binary, range(0.1,0.4,0.1) would hold its own end."""
    bounds: Any = (sweep.start, sweep.stop, sweep.step)
    if not sweep.step or not all(map(math.isfinite, bounds)):
        raise StudyError(f"the range of {name} needs finite ends and a step that is not 0")
    start, stop, step = (Decimal(repr(bound)) for bound in bounds)
    count = math.ceil((stop - start) / step)
    if count > MOST_CELLS:
        raise too_large(f"the sweep of {name}", count)
    number = int if all(isinstance(bound, int) for bound in bounds) else float
    return [number(start + i * step) for i in range(count)]


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
