"""Finding each parameter's values in the layer that wins: overrides, rows, sweep, params, default."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcstudy.errors import StudyError, unknown
from mcstudy.kinds import kind_of, widest, with_texts
from mcstudy.run.config import Config
from mcstudy.run.inputs import input_file
from mcstudy.run.sweeps import Typed, distinct, swept
from mcstudy.run.tasks import InputFile
from mcstudy.study.annotations import depth_of
from mcstudy.study.loading import LoadedStudy
from mcstudy.study.parameters import REQUIRED, Parameter
from mcstudy.study.wiring import RUN_SETTINGS

Axes = dict[str, list[Any]]


class Resolver:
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
        own, known = distinct(values), self.values.setdefault(parameter.name, {})
        for key, each in own.items():
            first = known.setdefault(key, each)
            own[key] = first if parameter.annotation is Any else each
        return list(own.values())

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
