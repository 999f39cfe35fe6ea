"""Composing the defaults, an experiment or the user's YAML, and the overrides, with Hydra."""

import contextlib
import copy
import functools
import importlib.resources
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mcstudy.errors import StudyError, unknown
from mcstudy.run.sweeps import Typed, parsed
from mcstudy.study.declaration import Study
from mcstudy.study.loading import built_in_studies
from mcstudy.study.wiring import CONFIG_KEYS, RUN_SETTINGS

Source = Study | str | Path
_USERS_CONFIG = "_mcstudy_user"


@dataclass(frozen=True)
class Config:
    study: Source
    settings: dict[str, Any]  # the run settings, unchecked
    params: dict[str, Any]
    sweep: dict[str, Any]
    scenarios: list[dict[str, Any]]
    overrides: dict[str, Any]  # of parameters
    folder: Path  # that relative paths in `params`, `sweep` and `scenarios` start from


def split_overrides(arguments: Sequence[str]) -> dict[str, Typed]:
    overrides: dict[str, Typed] = {}
    for argument in arguments:
        key, equals, text = argument.lstrip("+").partition("=")
        if not equals or not key:
            raise StudyError(
                f"expected name=value, not {argument!r}; write a sweep without spaces, as in n=10,20"
            )
        section, _, name = key.partition(".")
        if section in ("params", "sweep") and name:
            key, text = name, text[1:-1] if section == "sweep" and text.startswith("[") else text
        if key in overrides:
            raise StudyError(f"{key} is set twice; to sweep it, write {key}={overrides[key]},{text}")
        overrides[key] = Typed(text)
    return overrides


def compose(source: Source, overrides: Mapping[str, Any]) -> Config:
    overrides = dict(overrides)
    file = Path(source).expanduser() if not isinstance(source, Study) else None
    file = file if file and file.suffix.lower() in (".yaml", ".yml") else None
    groups = [f"experiment={source}"] if str(source) in _options("experiment") else []
    if isinstance(overrides.get("backend"), str):
        groups.append(f"backend={_option('backend', overrides.pop('backend'))}")
    try:
        composed = _composed(_register(file), *groups) if file else copy.deepcopy(_built_in(*groups))
        values = _resolved(composed, overrides)
    except (HydraException, OmegaConfBaseException) as error:
        raise StudyError(f"{file or source}: {' '.join(str(error).splitlines()[:1])}") from None
    for key in values.keys() - {*RUN_SETTINGS, *CONFIG_KEYS}:
        advice = unknown("key", key, RUN_SETTINGS + CONFIG_KEYS, str(file))
        raise StudyError(f"{advice} (parameters go under `params` or `sweep`)")
    for key in [key for key in overrides if key.partition(".")[0] in RUN_SETTINGS + CONFIG_KEYS]:
        _override(values, key, overrides.pop(key))
    folder = file.absolute().parent if file else Path.cwd()
    study = _study_named(values["study"], file, folder) if file else source
    params, sweep = (_section(values[key], key) for key in ("params", "sweep"))
    settings = {key: values[key] for key in RUN_SETTINGS}
    return Config(study, settings, params, sweep, _rows(values["scenarios"]), overrides, folder)


def _options(group: str) -> list[str]:
    files = importlib.resources.files("mcstudy.conf").joinpath(group).iterdir()
    return [file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml")]


def _option(group: str, name: str) -> str:
    if name not in _options(group):
        raise unknown(group, name, _options(group))
    return name


def _composed(name: str, *groups: str) -> DictConfig:
    # The caller may be a Hydra application itself.
    theirs, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_module("mcstudy.conf", job_name="mcstudy", version_base="1.3"):
            return hydra.compose(name, list(groups))
    finally:
        GlobalHydra.instance().hydra = theirs


@functools.cache
def _built_in(*groups: str) -> DictConfig:
    """Composing takes as long as a small run, and `solve` makes dozens."""
    return _composed("config", *groups)


def _register(file: Path) -> str:
    """Make the user's file the primary config. Hydra's own search would miss .yml, and prefer a built-in."""
    if not file.is_file():
        raise unknown("file", str(file), map(str, file.parent.glob("*.y*ml")))
    try:
        _refuse_octal(file)
        with file.open("rb") as stream:
            own = OmegaConf.load(stream)
    except (yaml.YAMLError, OSError) as error:
        raise StudyError(f"cannot read {file}: {' '.join(str(error).split())}") from None
    if not isinstance(own, DictConfig):
        raise StudyError(f"{file} must hold keys such as `study:` and `replications:`")
    values: Any = OmegaConf.to_container(own)
    defaults = list(values.pop("defaults", None) or [])
    # `config` has chosen these groups already, so Hydra wants a second choice marked, and placed last.
    choices = [{f"override /{g}": name} for d in defaults if isinstance(d, dict) for key, name in d.items()
               if (g := key.removeprefix("override ").lstrip("/")) in ("experiment", "backend")]  # fmt: skip
    if isinstance(values.get("backend"), str):
        choices.append({"override /backend": _option("backend", values.pop("backend"))})
    files = [each for each in defaults if isinstance(each, str) and each not in ("_self_", "config")]
    node = {
        key: value
        for key, value in values.items()
        if value is not None or key in ("timeout", "shard", "methods")
    }
    node |= {
        "defaults": ["config", *files, "_self_", *choices],
        "hydra": {"searchpath": [f"file://{file.absolute().parent}"]},
    }
    ConfigStore.instance().store(_USERS_CONFIG, node)
    return _USERS_CONFIG


def _refuse_octal(file: Path) -> None:
    """YAML reads 010 as 8 and 1:30 as 90, which nobody who types them means."""
    for token in yaml.scan(file.read_bytes()):
        if (
            isinstance(token, yaml.ScalarToken)
            and token.plain
            and re.fullmatch(r"[-+]?0\d+|\d+(:\d\d?)+", token.value)
        ):
            raise StudyError(
                f"{file}, line {token.start_mark.line + 1}: {token.value} is ambiguous; write a plain number "
                "without separators or leading zeros, range(...) for a sweep, or quotes for text"
            )


def _resolved(composed: DictConfig, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Interpolations such as ${params.n} follow an override of what they name."""
    for key, value in overrides.items():
        path = key if key in ("replications", "seed") else f"params.{key}"
        with contextlib.suppress(HydraException):
            value = parsed(value) if isinstance(value, Typed) else value
        if type(value) in (int, float, bool) and OmegaConf.select(composed, path) is not None:
            OmegaConf.update(composed, path, value)
    return OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def _override(values: dict[str, Any], key: str, value: Any) -> None:
    section, _, name = key.partition(".")
    if section == "study" or (section in CONFIG_KEYS and isinstance(value, Typed)):
        raise StudyError(f"{key} cannot be set here; name the study first, then set parameters by name")
    if name or (isinstance(values[section], dict) and isinstance(value, Mapping)):
        if not isinstance(values[section], dict):
            raise StudyError(f"{section} has no parts, so {key} cannot be set")
        values[section] |= {name: value} if name else value
    else:
        values[section] = value


def _study_named(name: Any, file: Path, folder: Path) -> str:
    if not isinstance(name, str):
        raise StudyError(f"{file} needs `study:`, a Python file or a built-in name")
    return (
        name
        if name in built_in_studies() or not name.endswith(".py")
        else str(folder / Path(name).expanduser())
    )


def _section(values: Any, name: str) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise StudyError(f"`{name}` must map parameters to values, as in {{n: 100}}, not {values!r}")
    for key in values:
        if not isinstance(key, str):
            raise StudyError(
                f"`{name}` has the key {key!r}; YAML reads on, off, yes and no so unless they are quoted"
            )
    return dict(values)


def _rows(scenarios: Any) -> list[dict[str, Any]]:
    if scenarios is None:
        return []
    if isinstance(scenarios, str | Mapping) or not hasattr(scenarios, "__len__") or not len(scenarios):
        raise StudyError("`scenarios` must be a list of one or more rows, as in [{n: 100}, {n: 500}]")
    return [_section(row, "scenarios") for row in scenarios]
