"""From a file, a built-in name or a `Study` object to everything that a run needs to know of it."""

import ast
import contextlib
import importlib.resources
import inspect
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mcstudy.errors import StudyError, unknown
from mcstudy.study import fingerprint
from mcstudy.study.declaration import Study
from mcstudy.study.fingerprint import Fingerprint
from mcstudy.study.modules import (
    STUDY_MODULE,
    Source,
    fresh_imports,
    import_study,
    imported_names,
    local_sources,
)
from mcstudy.study.program import Program
from mcstudy.study.wiring import Wiring, wire

if TYPE_CHECKING:
    from mcstudy.study.live import LiveCode


@dataclass(frozen=True)
class LoadedStudy:
    name: str
    docstring: str
    origin: str | None  # what `mcstudy run` takes to find it again
    home: Path  # path parameters are stored relative to this
    wiring: Wiring
    program: Program
    fingerprints: dict[str, Fingerprint]  # by method
    imports: frozenset[str]

    def stored_path(self, path: Path) -> str:
        """Relative to `home` where it can be, so that a project can move with its results."""
        path = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100 (links stay as typed)
        return (path.relative_to(self.home) if path.is_relative_to(self.home) else path).as_posix()

    def importable(self) -> contextlib.AbstractContextManager[None]:
        """While the study's functions run in this process, they can import the modules beside them."""
        return fresh_imports(str(self.home), ())


def built_in_studies() -> dict[str, Path]:
    folder = Path(str(importlib.resources.files("mcstudy.experiments")))
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def load_study(study: Study | str | Path) -> LoadedStudy:
    if STUDY_MODULE in sys.modules:
        raise StudyError('a study cannot start a run; put that call under `if __name__ == "__main__":`')
    if isinstance(study, Study):
        return _from_object(study)
    if str(study) in built_in_studies():
        return _from_file(built_in_studies()[str(study)])[0]
    path = Path(study).expanduser()
    if path.suffix != ".py" or not path.is_file():
        beside = [str(each) for each in path.parent.glob("*") if each.suffix in (".py", ".yaml", ".yml")]
        raise unknown("study", str(study), [*built_in_studies(), *beside])
    return _from_file(path.resolve())[0]


def _from_file(path: Path) -> tuple[LoadedStudy, Study]:
    source = Source.read(path)
    study, docstring, modules = import_study(source)
    wiring = wire(study)
    defined_as = {name: getattr(study.functions[name].python, "__name__", "") for name in wiring.variants}
    is_built_in = path in built_in_studies().values()
    loaded = LoadedStudy(
        name=study.name or path.stem,
        docstring=inspect.cleandoc(docstring),
        origin=path.stem if is_built_in else str(path),
        home=Path.cwd() if is_built_in else path.parent,
        wiring=wiring,
        program=Program({**modules, STUDY_MODULE: source}),
        fingerprints=_completed(fingerprint.of_file(source, defined_as), modules, wiring),
        imports=frozenset().union(*(_imports(each) for each in (source, *modules.values()))),
    )
    return loaded, study


def _imports(source: Source) -> set[str]:
    with contextlib.suppress(SyntaxError):
        return imported_names(ast.parse(source.text))
    return set()


def _from_object(study: Study) -> LoadedStudy:
    home = sys.modules.get(study.module)
    file = getattr(home, "__file__", None)
    live, pieces = _live_pieces(study)
    if file and study.module != "__main__" and any(value is study for value in vars(home).values()):
        # Unless it was changed since its import, it is the same study as `mcstudy run <file>`.
        with contextlib.suppress(StudyError, OSError):
            loaded, fresh = _from_file(Path(file).resolve())
            if _live_pieces(fresh)[1] == pieces and (fresh.name, fresh.block_size) == (
                study.name,
                study.block_size,
            ):
                return loaded
    wiring, modules = wire(study), local_sources(live.modules - live.homes, [])
    shared = [name for name, function in study.functions.items() if function.role != "method"]
    fingerprints = {
        method: {title: value for name in (*shared, method) for title, value in pieces[name].items()}
        for method in wiring.variants
    }
    return LoadedStudy(
        name=study.name or (Path(file).stem if file else "study"),
        docstring=inspect.cleandoc(getattr(home, "__doc__", None) or "") if file else "",
        origin=None,
        home=Path.cwd(),
        wiring=wiring,
        program=Program(modules, live.pickled(study)),
        fingerprints=_completed(fingerprints, modules, wiring),
        imports=frozenset(live.modules),
    )


def _live_pieces(study: Study) -> tuple["LiveCode", dict[str, Fingerprint]]:
    from mcstudy.study.live import LiveCode

    live = LiveCode(study)
    return live, {name: live.fingerprint(function) for name, function in study.functions.items()}


def _completed(
    own: dict[str, Fingerprint], modules: dict[str, Source], wiring: Wiring
) -> dict[str, Fingerprint]:
    shared = fingerprint.of_modules(modules)
    completed = {}
    for method, pieces in own.items():
        schemas = {**wiring.scenario, **wiring.variants[method]}
        columns = repr(
            [wiring.block_size, *((name, each.kind, each.grid) for name, each in sorted(schemas.items()))]
        )
        completed[method] = {**pieces, **shared, fingerprint.PARAMETERS: fingerprint.digest(columns)}
    return completed
