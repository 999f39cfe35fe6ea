"""`Results`: a results folder, loaded."""

import functools
import json
import os
import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mcstudy.analysis import Analysis, Description, Message, StudyFunction
from mcstudy.errors import IncompleteWarning, StudyError
from mcstudy.store.folder import Folder
from mcstudy.store.manifest import Manifest
from mcstudy.store.part import Header
from mcstudy.store.reader import StoredRows


class Results(Analysis):
    """The replications in a folder, with the measures, comparisons and plots of `Analysis`."""

    def __init__(self, folder: Folder, manifest: Manifest, headers: Mapping[str, Header]) -> None:
        self._folder, self._manifest = folder, manifest
        self.stored = StoredRows(folder, headers, manifest.study)
        super().__init__(self.stored)

    @property
    def path(self) -> Path:
        return self._folder.path

    @property
    def manifest(self) -> dict[str, Any]:
        return json.loads(self._manifest.encode())

    @functools.cached_property
    def replications(self) -> pd.DataFrame:
        """Every row in memory, ordered by scenario, method, variant, target, seed and replication."""
        return self.stored.frame()

    def report(self, path: str | os.PathLike[str] | None = None, level: float = 0.95) -> Path:
        """Write the HTML report, by default as report.html in the folder."""
        return super().report(Path(path or self._folder.report), level=level)

    def messages(self, kind: str = "error") -> pd.DataFrame:
        """Each method's distinct errors, or warnings, with their counts and a command that replays one."""
        if kind not in ("error", "warning"):
            raise StudyError(f"kind must be 'error' or 'warning', not {kind!r}")
        found = [
            {
                "method": each["method"],
                "message": each["message"],
                "count": each["count"],
                "replay": self._replay(each),
            }
            for each in self.stored.messages(kind)
        ]
        return pd.DataFrame(found, columns=["method", "message", "count", "replay"])

    def _replay(self, entry: dict[str, Any]) -> str:
        segment = entry["segment"]
        values = {**json.loads(segment.scenario), **json.loads(segment.variant)}
        if self._manifest.study["origin"] is None:  # it has no file for the command line to load
            given = {
                "replication": entry["replication"],
                "seed": segment.seed,
                **json.loads(segment.scenario),
            }
            keywords = ", ".join(f"{name}={value!r}" for name, value in given.items())
            return f"mcstudy.replay({str(self.path)!r}, study=study, {keywords})"
        words = [f"replication={entry['replication']}", f"seed={segment.seed}", f"methods={entry['method']}"]
        words += [f"{name}={_as_typed(value)}" for name, value in values.items()]
        return shlex.join(["mcstudy", "replay", str(self.path), *words])

    @functools.cached_property
    def description(self) -> Description:  # type: ignore[override]
        study = self._manifest.study
        return Description(
            name=study["name"],
            doc=study["docstring"],
            functions=[StudyFunction(**function) for function in study["functions"]],
            command="\n".join(
                dict.fromkeys([*(each["command"] for each in self._manifest.timings), self._manifest.command])
            ),
            versions=self._manifest.versions,
            messages=[
                Message(kind, each["method"], each["message"], each["count"])
                for kind in ("error", "warning")
                for each in self.stored.messages(kind)
            ],
        )


def load(folder: str | os.PathLike[str]) -> Results:
    """Open a results folder. Every part is checked, and nothing in the folder is executed."""
    place = Folder(folder)
    manifest = place.read_manifest()
    scan = place.scan(manifest.parts)
    if scan.problems:
        more = f" (and {len(scan.problems) - 1} more)" if len(scan.problems) > 1 else ""
        raise StudyError(f"{next(iter(scan.problems.values()))}{more}; run the study again to recompute it")
    if not manifest.complete:
        advice = "it is still running" if place.is_running() else f"finish it with: {manifest.command}"
        warnings.warn(
            f"{place.path} holds only part of its last run; {advice}", IncompleteWarning, stacklevel=2
        )
    return Results(place, manifest, scan.headers)


def _as_typed(value: Any) -> str:
    """`value` in the override grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_as_typed(item)}' for key, item in value.items())}}}"
    if not isinstance(value, str):
        return "null" if value is None else repr(value)
    if (
        value.isidentifier()
        and value.isascii()
        and value.lower() not in ("null", "true", "false", "inf", "nan")
    ):
        return value
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(value, Quote.double).with_quotes()
