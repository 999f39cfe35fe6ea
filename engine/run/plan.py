"""The grid: every scenario, and each method's variants in it."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcstudy.errors import StudyError, unknown
from mcstudy.kinds import Kind, canonical, kind_of, widest, with_texts
from mcstudy.run.config import Config
from mcstudy.run.inputs import input_file
from mcstudy.run.sweeps import MOST_CELLS, Typed, parse, too_large
from mcstudy.run.tasks import InputFile, Span, Variants
from mcstudy.store.coverage import Coverage
from mcstudy.study.loading import LoadedStudy
from mcstudy.study.parameters import REQUIRED, Parameter, depth_of
from mcstudy.study.wiring import RUN_SETTINGS

Axes = dict[str, list[Any]]


@dataclass(frozen=True)
class Plan:
    scenarios: dict[str, Variants]  # by canonical text
    kinds: dict[str, Kind]  # every parameter of the study
    values: Axes  # those that each takes
    files: dict[str, InputFile]  # by the value that names them
    paths: frozenset[str]  # those of `files` that are Path parameters, not text

    @property
    def cells(self) -> int:
        return sum(len(texts) for variants in self.scenarios.values() for texts in variants.values())


def swept(value: Any, parameter: Parameter) -> list[Any]:
    """The distinct values of a sweep, coerced. A sequence is a sweep, unless it is one value of a list."""
    if isinstance(value, Typed):
        values: Any = parse(value, parameter)
    elif depth_of(value) > parameter.depth:
        values = value
    else:
        values = [value]
    if len(values) > MOST_CELLS:
        raise too_large(f"the sweep of {parameter.name}", len(values))
    if not len(values):
        raise StudyError(f"the sweep of {parameter.name} is empty: {value}")
    return list(_distinct(map(parameter.coerce, values)).values())


def _distinct(values: Iterable[Any]) -> dict[Any, Any]:
    """Without a declared type, 1 and 1.0 stay as given, but are one value."""
    found: dict[Any, Any] = {}
    for value in values:
        found.setdefault(value if type(value) in (int, float) else repr(value), value)
    return found


def make_plan(config: Config, study: LoadedStudy, methods: Sequence[str], seeds: int = 1) -> Plan:
    resolver = _Resolver(config, study)
    rows, cells = [], 0
    for row in config.scenarios or [{}]:
        scenario = resolver.axes(study.wiring.scenario, row, None)
        variants = {method: resolver.axes(study.wiring.variants[method], row, method) for method in methods}
        cells += seeds * _size(scenario) * sum(map(_size, variants.values()))
        rows.append((scenario, variants))
    if cells > MOST_CELLS:
        raise too_large("the grid", cells)
    scenarios: dict[str, Variants] = {}
    for scenario, variants in rows:
        texts = {method: tuple(_crossed(axes)) for method, axes in variants.items()}
        for text in _crossed(scenario):
            known = scenarios.setdefault(text, texts)
            if known is not texts:
                scenarios[text] = {
                    method: tuple(dict.fromkeys(known[method] + texts[method])) for method in texts
                }
    values = {name: list(own.values()) for name in resolver.kinds if (own := resolver.values.get(name))}
    return Plan(scenarios, resolver.kinds, values, resolver.files, frozenset(resolver.paths))


def _size(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def _crossed(axes: Axes) -> Iterator[str]:
    return (canonical(dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values()))


class _Resolver:
    """Finds each parameter's values in the layer that wins."""

    def __init__(self, config: Config, study: LoadedStudy) -> None:
        self.config, self.study, wiring = config, study, study.wiring
        self.kinds = {
            name: widest(each.kind for each in wiring.schemas(name)) for name in wiring.parameter_names
        }
        self.files: dict[str, InputFile] = {}
        self.values: dict[str, dict[Any, Any]] = {}
        self.paths: set[str] = set()
        self._known: dict[tuple[int, str, int], list[Any]] = {}
        self._owners = {
            method: [
                method,
                *(name for name in wiring.functions if name in wiring.functions[method].upstream - {method}),
            ]
            for method in wiring.variants
        }
        valid = set(wiring.parameter_names)
        for method, own in wiring.variants.items():
            valid.update(key for name in own for key in self._keys(name, method))
        for key in {*config.overrides, *config.params, *config.sweep}.union(*config.scenarios) - valid:
            raise self._unknown(key, valid)

    def _keys(self, name: str, method: str | None) -> list[str]:
        """The names that set a parameter, the most specific first."""
        functions = self.study.wiring.functions
        owners = (
            [each for each in self._owners[method] if each == method or name in functions[each].parameters]
            if method
            else []
        )
        return [*(f"{owner}.{name}" for owner in owners), name]

    def _unknown(self, key: str, valid: set[str]) -> StudyError:
        owner, _, name = key.rpartition(".")
        if owner and owner not in self.study.wiring.functions:
            return unknown("method", owner, self.study.wiring.variants, self.study.name)
        if name in self.study.wiring.scenario:
            return StudyError(f"{name} decides the data, which all methods share; set {name}, not {key}")
        if key in RUN_SETTINGS:
            return StudyError(f"{key} is a run setting, so it is a top-level key and not a parameter")
        near = [each for each in valid if each.rpartition(".")[0] == owner]
        error = unknown("parameter", key, near, self.study.name)
        as_setting = unknown("parameter", key, [*near, *RUN_SETTINGS], self.study.name)
        return as_setting if "did you mean" in str(as_setting) else error

    def axes(self, parameters: Mapping[str, Parameter], row: dict[str, Any], method: str | None) -> Axes:
        axes = {name: self._values(parameter, row, method) for name, parameter in parameters.items()}
        if method is None and self.study.wiring.every is not None:
            every = self.study.wiring.every
            for size in axes[every] if isinstance(every, str) else [every]:
                if type(size) is not int or size < 1:
                    raise StudyError(f"the group size {every} must be a whole number from 1, not {size!r}")
        return axes

    def _values(self, parameter: Parameter, row: dict[str, Any], method: str | None) -> list[Any]:
        config, default = (
            self.config,
            {} if parameter.default is REQUIRED else {parameter.name: parameter.default},
        )
        keys = self._keys(parameter.name, method)
        for layer in (config.overrides, row, config.sweep, config.params, default):
            for key in filter(layer.__contains__, keys):
                memo = (0 if layer is default else id(layer), key, id(parameter))
                if memo not in self._known:
                    is_sweep = (
                        layer is config.overrides
                        or layer is config.sweep
                        or (parameter.grid and layer is default)
                    )
                    folder = Path.cwd() if layer is config.overrides or layer is default else config.folder
                    self._known[memo] = self._read(
                        layer[key], parameter, is_sweep, layer is config.sweep, folder
                    )
                return self._known[memo]
        raise StudyError(f"{parameter.name} has no default, so it needs a value: add {parameter.name}=...")

    def _read(
        self, value: Any, parameter: Parameter, is_sweep: bool, from_yaml: bool, folder: Path
    ) -> list[Any]:
        if (
            from_yaml
            and isinstance(value, str)
            and re.fullmatch(r"(range|linspace|choice|glob)\(.*\)", value)
        ):
            value = Typed(value)
        if not is_sweep and depth_of(value) and parameter.kind not in ("text", "null"):
            raise StudyError(f"{parameter.name} takes one value here, not {value}; put a sweep under `sweep`")
        values = swept(value, parameter) if is_sweep else [parameter.coerce(value)]
        values = with_texts(values, lambda text: self._file(text, parameter, folder))
        self.kinds[parameter.name] = widest([self.kinds[parameter.name], *map(kind_of, values)])
        distinct, known = _distinct(values), self.values.setdefault(parameter.name, {})
        for key, each in distinct.items():
            first = known.setdefault(key, each)
            distinct[key] = first if parameter.annotation is Any else each
        return list(distinct.values())

    def _file(self, value: str, parameter: Parameter, folder: Path) -> str:
        """Fingerprint the file that `value` names, if any; returns the value to store."""
        if not parameter.is_path:  # text may name a file too, and what is unsure counts as input
            if value not in self.files and os.path.isfile(value):  # noqa: PTH113 (false for a name too long)
                self.files[value] = input_file(Path(value).absolute())
            return value
        stored = self.study.stored_path(folder / Path(value).expanduser())
        path = self.study.home / stored
        if not path.exists():
            raise unknown("file", str(path), map(str, path.parent.glob("*")), parameter.name)
        if stored not in self.paths:
            self.files[stored] = input_file(path)
            self.paths.add(stored)
        return stored


def share_of(replications: int, scenario_number: int, shard: tuple[int, int] | None) -> range:
    """A shard's replications. Remainders go round, so that many short scenarios still spread evenly."""
    if shard is None:
        return range(replications)
    k, count = shard
    return range(*((replications * i + scenario_number % count) // count for i in (k - 1, k)))


def missing_spans(
    wanted: Mapping[str, range], plan: Plan, seeds: Sequence[int], stored: Coverage
) -> Iterator[Span]:
    """What `stored` lacks. Variants that lack the same replications share a span, and so their data."""
    for scenario, replications in wanted.items():
        for seed in seeds:
            lacking: dict[range, dict[str, list[str]]] = {}
            for method, variants in plan.scenarios[scenario].items():
                for variant in variants:
                    for gap in stored.missing((seed, scenario, method, variant), replications):
                        lacking.setdefault(gap, {}).setdefault(method, []).append(variant)
            for gap, by_method in lacking.items():
                own = {method: tuple(variants) for method, variants in by_method.items()}
                yield Span(seed, scenario, own, gap.start, gap.stop)
