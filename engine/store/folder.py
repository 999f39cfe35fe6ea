"""The files of a results folder, and reading which parts it holds."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from mcstudy.errors import StudyError
from mcstudy.store.coverage import Coverage
from mcstudy.store.manifest import Manifest
from mcstudy.store.parquet import Damaged, verified
from mcstudy.store.part import Header, Layout

PART_PATTERN = "[!.]*.parquet"
SHARD_PATTERN = "shard-*-of-*"


@dataclass
class Scan:
    headers: dict[str, Header] = field(default_factory=dict)  # by file name
    layouts: dict[str, Layout] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "manifest.json"
        self.summary = self.path / "summary.parquet"
        self.report = self.path / "report.html"
        self.replications = self.path / "replications"
        self.replacement = self.path / "replications.next"  # whole, with a new schema
        self.private = self.path / ".mcstudy"
        self.lock = self.private / "lock"

    @property
    def parts(self) -> Path:
        """The whole copy of the rows, also after a kill in the middle of a swap."""
        swapping = not self.replications.exists() and self.replacement.exists()
        return self.replacement if swapping else self.replications

    def read_manifest(self) -> Manifest:
        if self.manifest.is_file():
            return Manifest.read(self.manifest)
        if any(self.path.glob(SHARD_PATTERN)):
            raise StudyError(f"{self.path} holds only shards; join them with `mcstudy merge {self.path}`")
        reason = "it has no manifest.json" if self.path.exists() else "it does not exist"
        raise StudyError(f"{self.path} is not a results folder: {reason}")

    def is_running(self) -> bool:
        if not self.private.is_dir() or not os.access(self.private, os.W_OK):
            return False
        try:
            with filelock.FileLock(self.lock, timeout=0):
                return False
        except filelock.Timeout:
            return True

    def scan(self, expected: list[str]) -> Scan:
        """Check every part. `expected` names the files that must be there."""
        for _ in range(5):
            parts = self.parts
            try:
                before = parts.stat().st_ino if parts.exists() else None
                scan = _scan(parts, expected)
                if parts == self.parts and before == (parts.stat().st_ino if parts.exists() else None):
                    return scan
            except FileNotFoundError:  # a run has just swapped the folder or moved a part
                continue
        raise StudyError(f"the files in {self.parts} keep changing; try again")


def _scan(parts: Path, expected: list[str]) -> Scan:
    scan, coverage = Scan(), Coverage()
    listed = set(expected)
    names = [path.name for path in parts.glob(PART_PATTERN)]
    for name in sorted(names, key=lambda name: (name not in listed, name)):
        try:
            part = verified(parts / name)
            if coverage.overlaps(part.header):
                raise Damaged(f"{parts / name} repeats rows of another part")
        except Damaged as error:
            scan.problems[name] = str(error)
        else:
            coverage.add(part.header)
            scan.headers[name], scan.layouts[name] = part.header, part.layout
    scan.problems.update({name: f"{parts / name} is missing" for name in listed.difference(names)})
    return scan
