"""Fingerprints of the code behind a method's results: a digest for each named piece of it."""

import ast
import collections
from collections.abc import Collection, Mapping
from pathlib import Path

import xxhash

from mcstudy.study.modules import Source

Fingerprint = dict[str, str]
ORDER = "the order of definitions"
PARAMETERS = "the parameters"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def digest(content: str | bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content.encode(errors="replace") if isinstance(content, str) else content)


def files_under(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def content_digest(path: Path) -> str:
    """Of a file, or of a folder's files and their names."""
    state = xxhash.xxh3_64()
    for file in files_under(path):
        state.update(file.relative_to(path).as_posix().encode(errors="replace") + b"\0")
        with file.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                state.update(chunk)
    return state.hexdigest()


def of_modules(modules: Mapping[str, Source]) -> Fingerprint:
    found = {}
    for name, source in modules.items():
        try:
            found[f"module {name}"] = digest("\n".join(map(ast.unparse, _statements(source))))
        except SyntaxError:
            found[f"module {name}"] = digest(source.text)
    return found


def of_file(source: Source, methods: Mapping[str, str]) -> dict[str, Fingerprint]:
    """For each method, the file less the methods that it does not use.

    `methods` gives the name under which each method's function is defined.
    """
    pieces = [(node, _title(node), ast.unparse(node), _mentions(node)) for node in _statements(source)]
    optional = {title for node, title, *_ in pieces if _is_method(node, methods.values())}
    fingerprints = {}
    for method, defined_as in methods.items():
        unused = optional - {defined_as}
        while used := unused & set().union(*(names for _, title, _, names in pieces if title not in unused)):
            unused -= used
        kept = [(title, text) for _, title, text, _ in pieces if title not in unused]
        texts: dict[str, str] = collections.defaultdict(str)
        for title, text in kept:
            texts[title] += text + "\n"
        texts[ORDER] = " ".join(title for title, _ in kept)
        fingerprints[method] = {title: digest(text) for title, text in texts.items()}
    return fingerprints


def changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return [name for name in changed if name not in (ORDER, PARAMETERS)] or changed


def _statements(source: Source) -> list[ast.stmt]:
    """What importing the file runs, without docstrings."""
    tree = ast.parse(source.text)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node, clean=False) is not None:
            node.body = node.body[1:]
    return [node for node in tree.body if not _is_main_guard(node)]


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) == "__name__ == '__main__'"


def _is_method(node: ast.stmt, names: Collection[str]) -> bool:
    if not isinstance(node, ast.FunctionDef) or node.name not in names:
        return False
    decorators = [each.func if isinstance(each, ast.Call) else each for each in node.decorator_list]
    roles = {each.attr for each in decorators if isinstance(each, ast.Attribute)}
    return "method" in roles and roles.isdisjoint({"setup", "generate", "step", "truth"})


def _title(node: ast.stmt) -> str:
    if isinstance(node, _DEFINITIONS):
        return node.name
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return "the imports" if isinstance(node, ast.Import | ast.ImportFrom) else "top-level code"


def _mentions(node: ast.stmt) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
