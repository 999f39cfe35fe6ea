"""The grid: every scenario, and each method's variants in it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mcstudy.kinds import Kind, canonical
from mcstudy.run.config import Config
from mcstudy.run.layers import Axes, Resolver
from mcstudy.run.sweeps import MOST_CELLS, too_large
from mcstudy.run.tasks import InputFile, Variants
from mcstudy.study.loading import LoadedStudy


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


def make_plan(config: Config, study: LoadedStudy, methods: Sequence[str], seeds: int = 1) -> Plan:
    resolver = Resolver(config, study)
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
