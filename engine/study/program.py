"""A study's code as bytes, which any worker can load without seeing the user's disk."""

import functools
import importlib.abc
import importlib.machinery
import importlib.util
import os
import pickle
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from mcstudy.cache import cache_folder
from mcstudy.errors import StudyError
from mcstudy.random.global_state import global_generators_at
from mcstudy.study.declaration import Study
from mcstudy.study.fingerprint import digest
from mcstudy.study.modules import STUDY_MODULE, Source, study_in
from mcstudy.tracebacks import is_library


@dataclass(frozen=True)
class Program:
    modules: dict[str, Source]  # by import name
    pickled: bytes | None = None  # a study without a file; otherwise it is in STUDY_MODULE

    @functools.cached_property
    def modules_digest(self) -> str:
        return digest(repr(self.modules))

    def mentions(self, word: str) -> bool:
        return any(
            word.encode() in text for text in (self.pickled or b"", *(s.text for s in self.modules.values()))
        )

    def load(self) -> Study:
        """Import from these bytes, so that an edit during the run changes nothing."""
        sys.meta_path[:] = [_Finder(self), *(each for each in sys.meta_path if not isinstance(each, _Finder))]
        for name in self.modules:
            sys.modules.pop(name, None)
        with global_generators_at(0):  # a design drawn at import must be the same in every worker
            if self.pickled:
                return pickle.loads(self.pickled)
            sys.path.insert(0, str(Path(self.modules[STUDY_MODULE].file).parent))
            return study_in(importlib.import_module(STUDY_MODULE))

    def refuse_unseen_modules(self) -> None:
        """A module of the user's that no import statement names has no fingerprint, and is not shipped."""
        folders = [Path(entry).resolve() for entry in sys.path if not is_library(entry)]
        for name, module in list(sys.modules.items()):
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if (
                name in self.modules
                or name.partition(".")[0] in ("mcstudy", "sitecustomize", "usercustomize")
                or not file.endswith(".py")
                or is_library(file)
            ):
                continue
            own = Path(*name.split("."))
            if any(
                Path(file).resolve() in (folder / f"{own}.py", folder / own / "__init__.py")
                for folder in folders
            ):
                raise StudyError(
                    f"the study imports {file} in a way that hides it, so an edit to it would go unnoticed; "
                    f"add `import {name}` at the top of the study"
                )

    def with_original_paths(self, text: str) -> str:
        """Make a traceback or message name the user's files, not their copies."""
        for name, source in self.modules.items():
            text = text.replace(str(self.copy_of(name)), source.file)
        return text

    def copy_of(self, name: str) -> Path:
        # numba caches beside a real file; in a folder named after all the code, that cache is never stale.
        return cache_folder() / "studies" / self.modules_digest / f"{name}.py"


def write_once(path: Path, content: bytes) -> None:
    """Several workers may write the same file at the same moment."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as stream:
            stream.write(content)
        Path(stream.name).replace(path)


class _Loader(importlib.machinery.SourceFileLoader):
    def set_data(self, *_: Any, **__: Any) -> None:
        """Keep no bytecode: a set literal read back from it iterates in another order."""


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, program: Program) -> None:
        self.program = program

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        source = self.program.modules.get(name)
        if source is None:
            if any(other.startswith(f"{name}.") for other in self.program.modules):
                return importlib.machinery.ModuleSpec(name, None, is_package=True)
            return None
        copy = self.program.copy_of(name)
        write_once(copy, source.text)
        # `__file__` stays the original, so files beside the study are found as usual.
        return importlib.util.spec_from_file_location(
            name,
            source.file,
            loader=_Loader(name, os.fspath(copy)),
            submodule_search_locations=[str(Path(source.file).parent)] if source.is_package else None,
        )
