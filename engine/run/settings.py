"""The run settings, checked."""

import dataclasses
import os
import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import joblib

from mcstudy.errors import StudyError, as_study_error, unknown
from mcstudy.run.sweeps import Typed, swept
from mcstudy.study.loading import LoadedStudy
from mcstudy.study.parameters import Parameter

MOST_REPLICATIONS, MOST_JOBS, MOST_SHARDS = 10**9, 1024, 100_000


@dataclass(frozen=True)
class Until:
    measure: str
    mcse: float
    min: int
    max: int


@dataclass(frozen=True)
class Backend:
    name: str
    address: str | None = None
    wait: float = 300


@dataclass(frozen=True)
class Settings:
    replications: int
    seeds: list[int]
    jobs: int
    out: Path
    methods: list[str]
    backend: Backend
    timeout: float | None
    shard: tuple[int, int] | None
    until: Until | None

    def as_data(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        seeds, shard = values.pop("seeds"), self.shard and "/".join(map(str, self.shard))
        backend = values["backend"] if self.backend.name == "dask" else self.backend.name
        return values | {
            "seed": seeds if seeds[1:] else seeds[0],
            "out": str(self.out),
            "shard": shard,
            "backend": backend,
        }


def check_settings(given: Mapping[str, Any], study: LoadedStudy) -> Settings:
    jobs = one_value("jobs", given["jobs"], int | None)
    shard, until = _shard(one_value("shard", given["shard"], str | None)), _until(given["until"])
    if shard and until:
        raise StudyError("until cannot be used with shard: no shard sees all of a scenario's replications")
    timeout = one_value("timeout", given["timeout"], float | None)
    if timeout is not None and not hasattr(signal, "setitimer"):
        raise StudyError("timeout needs Linux or macOS")
    out = Path("results", study.name) if given["out"] is None else _out(given["out"])
    return Settings(
        replications=_within(
            "replications", one_value("replications", given["replications"], int), 1, MOST_REPLICATIONS
        ),
        seeds=[_within("seed", seed, 0, 2**63 - 1) for seed in swept(given["seed"], Parameter("seed", int))],
        jobs=joblib.cpu_count() if jobs in (None, -1) else _within("jobs", jobs, 1, MOST_JOBS),
        out=out / f"shard-{shard[0]}-of-{shard[1]}" if shard else out,
        methods=chosen_methods(given["methods"], study),
        backend=_backend(given["backend"]),
        timeout=None if timeout is None else _within("timeout", timeout, 0.001, 10**8),
        shard=shard,
        until=until,
    )


def one_value(name: str, value: Any, annotation: Any) -> Any:
    parameter = Parameter(name, annotation)
    values = swept(value, parameter) if isinstance(value, Typed) else [parameter.coerce(value)]
    if len(values) > 1:
        raise StudyError(f"{name} takes one value, not the sweep {value}")
    return values[0]


def _within(name: str, value: Any, lowest: float, highest: float) -> Any:
    if not lowest <= value <= highest:
        raise StudyError(f"{name} must be from {lowest:,} to {highest:,}, not {value}")
    return value


def _out(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike | int) or not str(value):
        raise StudyError(f"out must be a folder, not {value!r}")
    is_quoted = isinstance(value, Typed) and value[0] == value[-1] in "'\""
    return Path(one_value("out", value, str) if is_quoted else str(value)).expanduser()


def chosen_methods(value: Any, study: LoadedStudy) -> list[str]:
    known = list(study.wiring.variants)
    if value is None:
        return known
    if isinstance(value, str):
        value = Typed(value.removeprefix("[").removesuffix("]"))
    choices: Any = Literal[tuple(known)]  # type: ignore[valid-type]
    chosen = swept(value, Parameter("methods", choices | str))
    for name in set(chosen).difference(known):
        raise unknown("method", name, known, study.name)
    return [name for name in known if name in chosen]


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS:
        raise StudyError(
            f"shard must be k/N with k from 1 to N (at most {MOST_SHARDS:,}), such as 3/20, not {text}"
        )
    return int(found[1]), int(found[2])


def _parts(section: str, given: Any, annotations: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise StudyError(
            f"{section} is set by its parts: {', '.join(f'{section}.{name}' for name in annotations)}"
        )
    for name in given.keys() - annotations.keys():
        raise unknown("setting", f"{section}.{name}", [f"{section}.{each}" for each in annotations])
    return {name: one_value(f"{section}.{name}", value, annotations[name]) for name, value in given.items()}


def _backend(given: Any) -> Backend:
    backend = Backend(
        **_parts("backend", given, {"name": Literal["local", "dask"], "address": str | None, "wait": float})
    )
    if backend.address and backend.name != "dask":
        raise StudyError("backend.address needs backend=dask")
    _within("backend.wait", backend.wait, 1, 10**8)
    return backend


def _until(given: Any) -> Until | None:
    if given is None:
        return None
    values = _parts("until", given, {"measure": str | None, "mcse": float | None, "min": int, "max": int})
    if values["measure"] is None and values["mcse"] is None:
        return None
    if values["measure"] is None or values["mcse"] is None or values["mcse"] <= 0:
        raise StudyError("until needs until.measure and a positive until.mcse")
    from mcstudy.analysis import check_measure

    with as_study_error("until.measure: "):
        check_measure(values["measure"])
    _within(
        "until.max",
        values["max"],
        _within("until.min", values["min"], 2, MOST_REPLICATIONS),
        MOST_REPLICATIONS,
    )
    return Until(**values)
