"""Recreating one replication in this process."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from mcstudy.errors import StudyError, unknown
from mcstudy.kinds import texts_in, with_texts
from mcstudy.random import global_state
from mcstudy.run.calls import Caller, Node
from mcstudy.run.collect import Collected, calls_for
from mcstudy.run.config import Source
from mcstudy.run.progress import note
from mcstudy.run.scenario import Scenario
from mcstudy.run.settings import MOST_REPLICATIONS, chosen_methods, one_value
from mcstudy.run.sweeps import swept
from mcstudy.run.tasks import Failure, Variants
from mcstudy.store.folder import Folder
from mcstudy.store.part import Header
from mcstudy.study.fingerprint import changes, content_digest
from mcstudy.study.loading import LoadedStudy, load_study


class _Keeping(Caller):
    """Keeps each exception, for its traceback and the debugger."""

    def __init__(self) -> None:
        super().__init__(global_generators=global_state.GLOBAL_GENERATORS)
        self.exceptions: dict[tuple[Failure, int], BaseException] = {}

    def failed(self, node: Node, replication: int, error: BaseException) -> Failure:
        if isinstance(error, KeyboardInterrupt):
            raise error
        failure = super().failed(node, replication, error)
        self.exceptions[failure, replication] = error
        return failure


@dataclasses.dataclass(frozen=True)
class Replay:
    scenario: Scenario
    replication: int
    variants: Variants
    caller: _Keeping

    def data(self) -> Any:
        generator = self.scenario.wiring.generator
        if generator is None:
            return None
        node = self.scenario.node(generator, {})
        self.scenario.enter_around(self.replication, [node], 1)
        result = self.scenario.evaluate(node, range(self.replication, self.replication + 1))
        if self.replication in result.errors:
            raise self.exception(result.errors[self.replication]) or StudyError("the generator failed")
        return result.row(self.replication, self.scenario.block)

    def methods(self) -> Iterator[Collected]:
        for call in calls_for(self.scenario, self.variants):
            self.scenario.enter_around(self.replication, [call.node], 1)
            call.gather(self.scenario, range(self.replication, self.replication + 1))
            yield call

    def exception(self, failure: Failure) -> BaseException | None:
        is_setup = self.scenario.wiring.functions[failure.function].function.role == "setup"
        grouped = self.scenario.wiring.functions[failure.function].grouped
        at = (self.scenario.group_of(self.replication) if grouped else 0) if is_setup else self.replication
        return self.caller.exceptions.get((failure, at))


def replay(
    folder: str | os.PathLike[str], /, replication: int, study: Source | None = None, **parameters: Any
) -> Any:
    """The data set of one replication in a results folder.

    Give the parameters, and `seed`, that tell its scenario from the folder's others. A study
    without a file of its own must be passed as `study`.
    """
    with replaying(folder, study, {"replication": replication, **parameters}) as found:
        return found.data()


@contextlib.contextmanager
def replaying(
    folder: str | os.PathLike[str], source: Source | None, given: Mapping[str, Any]
) -> Iterator[Replay]:
    given, place = dict(given), Folder(folder)
    manifest = place.read_manifest()
    if "replication" not in given:
        raise StudyError("say which replication, as in replication=99")
    replication = one_value("replication", given.pop("replication"), int)
    study = load_study(source or _origin(manifest.study, place))
    methods = chosen_methods(given.pop("methods", None), study)
    seed = one_value("seed", given.pop("seed", None), int | None)
    headers = [header for header in place.scan([]).headers.values() if header.method in study.wiring.variants]
    seed, scenario, variants = _locate(headers, study, methods, seed, replication, given)
    paths = {
        path: study.home / path
        for text in (scenario, *sum(variants.values(), ()))
        for name, value in json.loads(text).items()
        if any(each.is_path for each in study.wiring.schemas(name))
        for path in texts_in(value)
    }
    _note_changes([header for header in headers if header.method in variants], study, paths)
    caller, files = _Keeping(), {name: str(path) for name, path in paths.items()}
    with global_state.global_generators_at(0), threadpool_limits(1), study.importable(), caller.active():
        yield Replay(Scenario(study.wiring, seed, scenario, files, caller), replication, variants, caller)


def _origin(described: Mapping[str, Any], folder: Folder) -> str:
    origin = described["origin"]
    if origin is None:
        raise StudyError("these results came from a Study object; pass it, or its file, as study=")
    if origin.endswith(".py") and Path(origin).resolve().is_relative_to(folder.path.resolve()):
        raise StudyError(
            f"the study {origin} is inside the results folder; if you trust it, name it with study="
        )
    if origin.endswith(".py") and not Path(origin).exists():
        raise StudyError(f"the study is no longer at {origin}; say where it is with study=")
    return origin


def _locate(
    headers: list[Header],
    study: LoadedStudy,
    methods: list[str],
    seed: int | None,
    replication: int,
    given: Mapping[str, Any],
) -> tuple[int, str, Variants]:
    """The one stored scenario that matches `given`, with its variants that do."""
    wanted = _coerced(given, study)

    def matches(text: str, method: str = "") -> bool:
        return all(
            any(value in wanted[key] for key in keys)
            if (keys := wanted.keys() & {name, f"{method}.{name}"})
            else True
            for name, value in json.loads(text).items()
        )

    cells = {
        (s.seed, s.scenario, header.method, s.variant): None for header in headers for s in header.segments
    }
    scenarios = sorted({(s, text) for s, text, _, _ in cells if seed in (None, s) and matches(text)})
    if not scenarios:
        asked = " ".join(
            f"{name}={value}" for name, value in {**given, "seed": seed}.items() if value is not None
        )
        raise StudyError(f"the folder has no scenario with {asked or 'results'}")
    if scenarios[1:]:
        values = [{"seed": s, **json.loads(text)} for s, text in scenarios]
        choices = {name: dict.fromkeys(str(each.get(name)) for each in values) for name in values[0]}
        open_ = "; ".join(
            f"{name}= one of {', '.join(list(own)[:8])}" for name, own in choices.items() if len(own) > 1
        )
        raise StudyError(f"{len(scenarios)} scenarios match; add {open_}")
    stop = max(s.stop for header in headers for s in header.segments if (s.seed, s.scenario) == scenarios[0])
    if not 0 <= replication < MOST_REPLICATIONS:
        raise StudyError(f"replication must be from 0 to {stop - 1}, not {replication}")
    if replication >= stop:
        note(f"replication {replication} is past the last one stored, {stop - 1}")
    scenario = json.loads(scenarios[0][1])
    if scenario.keys() != study.wiring.scenario.keys():
        raise StudyError(
            "the study's parameters have changed since these results were made; run it again first"
        )
    variants: Variants = {}
    for own_seed, text, method, variant in cells:
        is_current = method in methods and json.loads(variant).keys() == study.wiring.variants[method].keys()
        if (own_seed, text) == scenarios[0] and is_current and matches(variant, method):
            variants[method] = (*variants.get(method, ()), variant)
    return *scenarios[0], {method: variants[method] for method in methods if method in variants}


def _coerced(given: Mapping[str, Any], study: LoadedStudy) -> dict[str, list[Any]]:
    wanted = {}
    for key, value in given.items():
        schemas = study.wiring.schemas(key.rpartition(".")[2])
        if not schemas or key.rpartition(".")[0] not in ("", *study.wiring.variants):
            raise unknown(
                "parameter",
                key,
                [*study.wiring.parameter_names, "replication", "seed", "methods"],
                study.name,
            )
        wanted[key] = swept(value, schemas[0])
        if schemas[0].is_path:
            wanted[key] += with_texts(wanted[key], lambda path: study.stored_path(Path(path)))
    return wanted


def _note_changes(headers: list[Header], study: LoadedStudy, paths: Mapping[str, Path]) -> None:
    changed = {
        name: None for header in headers for name in changes(header.code, study.fingerprints[header.method])
    }
    digests = {name: content_digest(path) for name, path in paths.items()}
    changed |= {
        f"the file {name}": None
        for h in headers
        for name, own in h.files.items()
        if digests.get(name, own) != own
    }
    if changed:
        note(
            f"{', '.join(changed)} changed since these results were made, so the replay may differ from them"
        )
