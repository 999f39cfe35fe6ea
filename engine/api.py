"""`mcstudy.run`: the command line's `run`, from Python."""

import reprlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcstudy.errors import IncompleteWarning
from mcstudy.run.finish import run_request
from mcstudy.run.request import make_request
from mcstudy.study.declaration import Study

if TYPE_CHECKING:
    from mcstudy.results import Results


def run(study: Study | str | Path, /, **overrides: Any) -> "Results":
    """Compute what the results folder lacks, and return what `load` would.

    `study` is a `Study`, a Python or YAML file, or a built-in name. A keyword is a run setting
    (`replications`, `seed`, `jobs`, `out`, `methods`, `backend`, `timeout`, `shard`, `until`), a
    section of the YAML (`params`, `sweep`, `scenarios`), or a parameter; a list sweeps it.

    >>> run("bandwidth", n=[500, 10000], replications=1000).summary()  # doctest: +SKIP
    """
    finished = run_request(make_request(study, overrides, call_text("run", study, overrides)))
    for problem in finished.problems:
        warnings.warn(problem, IncompleteWarning, stacklevel=2)
    return finished.results


def call_text(function: str, study: Study | str | Path, keywords: Mapping[str, Any], *more: Any) -> str:
    """The call as the manifest and the report show it."""
    limits = reprlib.Repr()
    limits.maxlist = limits.maxtuple = limits.maxdict = limits.maxstring = limits.maxother = 1000
    words = ["study" if isinstance(study, Study) else repr(str(study)), *map(repr, more)]
    for name, value in keywords.items():
        text = limits.repr(
            str(value) if isinstance(value, Path) else getattr(value, "tolist", lambda v=value: v)()
        )
        words.append(f"{name}={text}" if name.isidentifier() else f"**{{{name!r}: {text}}}")
    return f"mcstudy.{function}({', '.join(words)})"
