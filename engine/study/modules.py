"""Finding and importing a study's own Python files."""

import ast
import contextlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from mcstudy.errors import StudyError
from mcstudy.random.global_state import global_generators_at
from mcstudy.study.declaration import Study
from mcstudy.tracebacks import is_library, located

STUDY_MODULE = "_mcstudy_study"


@dataclass(frozen=True)
class Source:
    file: str
    text: bytes

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls(str(path), path.read_bytes())

    @property
    def is_package(self) -> bool:
        return Path(self.file).name == "__init__.py"


def imported_names(tree: ast.AST) -> set[str]:
    """The top-level modules that `tree` imports, inside functions too."""
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def local_sources(names: Iterable[str], folders: Sequence[str]) -> dict[str, Source]:
    """The user's own modules among `names`, with all that those import. A package comes whole."""
    found: dict[str, Source] = {}
    waiting, seen = set(names), {"mcstudy", "__main__", STUDY_MODULE}
    while waiting := waiting - seen:
        name = waiting.pop()
        seen.add(name)
        for module, path in _files_of(name, folders):
            found[module] = Source.read(path)
            with contextlib.suppress(SyntaxError):  # it fails by itself if it is ever imported
                waiting |= imported_names(ast.parse(found[module].text))
    return dict(sorted(found.items()))


def _files_of(name: str, folders: Sequence[str]) -> Iterator[tuple[str, Path]]:
    spec = importlib.machinery.PathFinder.find_spec(name, [*folders, *sys.path])
    spec = spec or getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or is_library(spec.origin or ""):
        return
    if spec.submodule_search_locations is None and (spec.origin or "").endswith(".py"):
        yield name, Path(spec.origin or "")
    for folder in spec.submodule_search_locations or ():
        for path in Path(folder).rglob("*.py") if not is_library(folder) else ():
            parts = path.relative_to(folder).with_suffix("").parts
            if all(part.isidentifier() for part in parts):
                yield ".".join((name, *parts)).removesuffix(".__init__"), path


def _is_local(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and not is_library(file)


def import_study(source: Source) -> tuple[Study, str, dict[str, Source]]:
    """Run a study file afresh; returns its study, its docstring and the local modules it uses.

    The importing process is left as it was, so an edit is seen the next time.
    """
    folder = str(Path(source.file).parent)
    try:
        tree = ast.parse(source.text, source.file)
    except (SyntaxError, ValueError) as error:
        raise StudyError(located(error)) from None
    module = ModuleType(STUDY_MODULE)
    module.__file__ = source.file
    names = imported_names(tree)
    with fresh_imports(folder, local_sources(names, [folder])), global_generators_at(0):
        before = set(sys.modules)
        sys.modules[STUDY_MODULE] = module
        try:
            exec(compile(tree, source.file, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise StudyError(located(error)) from error
        loaded = {
            name.partition(".")[0] for name in set(sys.modules) - before if _is_local(sys.modules[name])
        }
        return study_in(module), module.__doc__ or "", local_sources(names | loaded, [])


@contextlib.contextmanager
def fresh_imports(folder: str, local: Iterable[str]) -> Iterator[None]:
    set_aside = {name: sys.modules.pop(name) for name in local if name in sys.modules}
    before, path, bytecode = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    # Cached bytecode misses an edit that keeps a file's size within the same second.
    sys.path.insert(0, folder)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            if name == STUDY_MODULE or (_is_local(sys.modules[name]) and name.partition(".")[0] != "mcstudy"):
                del sys.modules[name]
        sys.modules.update(set_aside)
        sys.path[:], sys.dont_write_bytecode = path, bytecode


def study_in(module: ModuleType) -> Study:
    studies = {name: value for name, value in vars(module).items() if isinstance(value, Study)}
    if "study" in studies or len(set(studies.values())) == 1:
        return studies.get("study") or next(iter(studies.values()))
    problem = f"the studies {', '.join(studies)}; name one `study`" if studies else "no `study = Study()`"
    raise StudyError(f"{module.__file__} defines {problem}")
