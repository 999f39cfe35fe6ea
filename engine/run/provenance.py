"""What the manifest records of the study and of the libraries behind it."""

import importlib.metadata
import inspect
import platform
import sys
from typing import Any

from mcstudy.run.plan import Plan
from mcstudy.study.loading import LoadedStudy

_ALWAYS = {"mcstudy", "numpy", "numba", "scipy", "pyarrow", "pandas"}
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "skimage": "scikit-image", "yaml": "PyYAML"}


def versions(study: LoadedStudy) -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in sorted(_ALWAYS | (study.imports - sys.stdlib_module_names)):
        try:
            found[_DISTRIBUTIONS.get(name, name)] = importlib.metadata.version(_DISTRIBUTIONS.get(name, name))
        except (importlib.metadata.PackageNotFoundError, ValueError):
            if isinstance(version := getattr(sys.modules.get(name), "__version__", None), str):
                found[name] = version
    return found


def version_changes(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [
        f"{name} {old[name]} → {version}"
        for name, version in new.items()
        if old.get(name, version) != version
    ]


def description(study: LoadedStudy, plan: Plan) -> dict[str, Any]:
    wiring = study.wiring
    functions = [wired.function for wired in wiring.functions.values()]
    estimand = wiring.truth.named if wiring.truth else {}
    once_per_seed = [w for w in wiring.functions.values() if w.function.role == "setup" and not w.grouped]
    return {
        "name": study.name,
        "origin": study.origin,
        "docstring": study.docstring,
        "functions": [
            {"name": f.name, "role": f.role, "doc": inspect.getdoc(f.python) or ""} for f in functions
        ],
        "methods": list(wiring.variants),
        "parameters": plan.kinds,
        "scenario_parameters": [name for name in plan.kinds if name in wiring.scenario or name in estimand],
        "fingerprints": study.fingerprints,
        "files": {name: file.digest for name, file in plan.files.items()},
        "seed_draws_design": any(wired.takes_rng for wired in once_per_seed),
    }
