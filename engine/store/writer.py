"""Changing a results folder. Whenever the process dies, readers find whole parts with one schema."""

import contextlib
import dataclasses
import datetime
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from mcstudy.errors import StudyError
from mcstudy.kinds import Kind
from mcstudy.store.folder import PART_PATTERN, SHARD_PATTERN, Folder, Scan
from mcstudy.store.manifest import Manifest, NewerFormat
from mcstudy.store.parquet import Encoded, decode, encode, verified
from mcstudy.store.part import Header, Layout, Part, joined, layout_for, merged_outputs

# A small part is rewritten with the rows that follow it, so that days of slow work make few files.
_GROW_BELOW_ROWS, _GROW_BELOW_SEGMENTS = 50_000, 2_000


class Writer:
    """The one process that may change a folder; `writing` makes it."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self._staging = folder, folder.private / "staging"
        shutil.rmtree(self._staging, ignore_errors=True)
        self._staging.mkdir()
        if folder.replacement.exists():
            self._swap()
        self.previous = _previous_manifest(folder)
        self._scan: Scan = folder.scan(self.previous.parts if self.previous else [])
        self.headers: dict[str, Header] = self._scan.headers
        self.layout: Layout = {}
        self._parameters: dict[str, Kind] = {}
        self._outputs: dict[str, Kind] = {}  # unlike the layout, it tells numbers from all-missing outputs
        self._growing: dict[str, tuple[str, Part]] = {}

    def clear_damage(self, note: Callable[[str], None]) -> None:
        for name, problem in self._scan.problems.items():
            if (self.folder.replications / name).exists():
                (self.folder.path / "damaged").mkdir(exist_ok=True)
                (self.folder.replications / name).replace(self.folder.path / "damaged" / name)
                problem += f"; moved it to {self.folder.path / 'damaged'}"
            note(f"{problem}; what this run needs of it is computed again")
            self.folder.summary.unlink(missing_ok=True)

    def supersede(self, names: Sequence[str]) -> Path:
        """Move parts to a results folder of their own, and return it."""
        stamp = datetime.datetime.now().strftime("%Y-%m-%d-%H%M%S-%f")
        aside = Folder(self.folder.path / "superseded" / stamp)
        aside.replications.mkdir(parents=True)
        self.folder.summary.unlink(missing_ok=True)
        if self.folder.report.exists():
            self.folder.report.replace(aside.report)
        for name in names:
            del self.headers[name]
        if self.previous:
            self.place(aside.manifest, dataclasses.replace(self.previous, parts=list(names)).encode())
            self.save(dataclasses.replace(self.previous, complete=False))
        for name in names:
            (self.folder.replications / name).replace(aside.replications / name)
        _sync(aside.replications)
        _sync(self.folder.replications)
        return aside.path

    def begin(self, parameters: dict[str, Kind]) -> None:
        """Bring the folder to the schema of a study with these parameters."""
        self._parameters = parameters
        self._outputs = merged_outputs([header.outputs for header in self.headers.values()])
        self.folder.replications.mkdir(exist_ok=True)
        self.layout = layout_for(parameters, list(self.headers.values()))
        if any(list(self._scan.layouts[name].items()) != list(self.layout.items()) for name in self.headers):
            self._rewrite()

    def widen(self, headers: Sequence[Header]) -> None:
        """Make room for the columns of `headers`."""
        self._outputs = merged_outputs([self._outputs, *(header.outputs for header in headers)])
        layout = layout_for(self._parameters, headers, self.layout)
        if layout != self.layout:
            self.layout = layout
            self._rewrite()

    def add(self, parts: Sequence[Part | Encoded]) -> None:
        if not parts:
            return
        self.folder.summary.unlink(missing_ok=True)
        self.widen([part.header for part in parts])
        small: dict[str, list[Part]] = {}
        for part in parts:
            if isinstance(part, Encoded):
                self._store(_new_name(part.header), self._in_layout(part))
            else:
                small.setdefault(part.header.origin, []).append(part)
        for kind, group in small.items():
            name, earlier = self._growing.pop(kind, (_new_name(group[0].header), None))
            whole = joined(group if earlier is None else [earlier, *group])
            self._store(name, encode(whole, self.layout))
            if len(whole.header.segments) < _GROW_BELOW_SEGMENTS and whole.header.rows < _GROW_BELOW_ROWS:
                self._growing[kind] = name, whole
        _sync(self.folder.replications)

    def save(self, manifest: Manifest) -> None:
        manifest.parts = sorted(self.headers)
        self.place(self.folder.manifest, manifest.encode())
        _sync(self.folder.path)

    def place(self, path: Path, content: bytes | bytearray) -> None:
        draft = self._staging / "draft"
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)

    def _store(self, name: str, part: Encoded) -> None:
        self.place(self.folder.replications / name, part.content)
        self.headers[name] = part.header

    def _in_layout(self, part: Encoded) -> Encoded:
        return (
            part
            if list(part.layout.items()) == list(self.layout.items())
            else encode(decode(part), self.layout)
        )

    def _rewrite(self) -> None:
        """Build all parts in the new schema beside the old ones, then swap the folders."""
        if not self.headers:
            return
        self.folder.summary.unlink(missing_ok=True)
        building = self._staging / "replications"
        building.mkdir()
        for name in self.headers:
            self.place(building / name, self._in_layout(verified(self.folder.replications / name)).content)
        _sync(building)
        building.rename(self.folder.replacement)
        self._swap()

    def _swap(self) -> None:
        folder, old = self.folder, self._staging / "old"
        if folder.replications.exists():
            for stray in _not_parts(folder.replications):
                stray.replace(folder.replacement / stray.name)
            folder.replications.rename(old)
        folder.replacement.rename(folder.replications)
        _sync(folder.path)
        shutil.rmtree(old, ignore_errors=True)


@contextlib.contextmanager
def writing(folder: Folder) -> Iterator[Writer]:
    _check_is_ours(folder)
    is_new = not folder.path.exists()
    folder.private.mkdir(parents=True, exist_ok=True)
    # The system frees the lock when its holder dies. The wait outlasts a look by `mcstudy status`.
    lock = filelock.FileLock(folder.lock, timeout=0.5)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StudyError(
            f"another run is writing to {folder.path}; wait for it, or choose another out="
        ) from None
    try:
        yield Writer(folder)
    except OSError as error:
        raise StudyError(
            f"cannot write to {folder.path} ({error}); what is stored is kept for the next run"
        ) from error
    finally:
        shutil.rmtree(folder.private / "staging", ignore_errors=True)
        if is_new and list(folder.path.iterdir()) == [folder.private]:
            shutil.rmtree(folder.path, ignore_errors=True)
        lock.release()


def _check_is_ours(folder: Folder) -> None:
    if not folder.path.exists() or folder.private.is_dir():
        return
    if not folder.path.is_dir():
        raise StudyError(f"out={folder.path} is a file, not a folder")
    others = [
        path for path in folder.path.iterdir() if not path.match(SHARD_PATTERN) and path.name != ".DS_Store"
    ]
    if others and not _previous_manifest(folder):
        raise StudyError(f"{folder.path} is not empty and is not a results folder; choose another out=")


def _previous_manifest(folder: Folder) -> Manifest | None:
    try:
        return folder.read_manifest()
    except NewerFormat:
        raise
    except StudyError:
        return None


def _not_parts(replications: Path) -> Iterable[Path]:
    return set(replications.iterdir()).difference(replications.glob(PART_PATTERN))


def _new_name(header: Header) -> str:
    # The method's name cannot come first: pandas skips a file that starts with an underscore.
    return f"part-{header.method[:60]}-{header.segments[0].start:010d}-{uuid.uuid4().hex[:10]}.parquet"


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
