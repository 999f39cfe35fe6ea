"""Joining the folders of a sharded run."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mcstudy.errors import StudyError
from mcstudy.results import Results
from mcstudy.run import provenance
from mcstudy.run.finish import summarized
from mcstudy.run.progress import note
from mcstudy.run.stale import prepare_folder, stale_parts, why_stale
from mcstudy.store.coverage import Coverage
from mcstudy.store.folder import SHARD_PATTERN, Folder
from mcstudy.store.manifest import Manifest
from mcstudy.store.parquet import decode, verified
from mcstudy.store.part import Header, joined, merged_kinds, trimmed
from mcstudy.store.writer import Writer, writing

_SAME_IN_ALL = ("replications", "seed", "methods", "grid_digest")


@dataclasses.dataclass(frozen=True)
class _Shard:
    folder: Folder
    manifest: Manifest
    headers: dict[str, Header]
    number: int
    count: int


def merge(
    *folders: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, partial: bool = False
) -> Results:
    """Copy the rows of all shards into one results folder; the shards stay as they are.

    A folder is a shard, or holds shards. `out` defaults to the folder that holds them all.
    Missing or unfinished shards are an error, unless `partial`.
    """
    return merge_shards(folders, out, partial)[0]


def merge_shards(
    folders: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str] | None, partial: bool
) -> tuple[Results, pd.DataFrame]:
    paths = [path for each in map(Path, folders) for path in sorted(each.glob(SHARD_PATTERN)) or [each]]
    # A shard that died before its first write has no manifest, and counts as missing.
    started = [
        Folder(path) for path in paths if (path / "manifest.json").exists() or not path.match(SHARD_PATTERN)
    ]
    shards = sorted(map(_read, started), key=lambda shard: shard.number)
    if not shards:
        raise StudyError(f"no shard has started in {', '.join(map(str, folders))}")
    _check_alike(shards)
    gaps = _gaps(shards)
    if gaps and not partial:
        raise StudyError(f"{gaps}; run them, or merge what there is with --partial")
    if gaps:
        note(gaps)
    homes = {path.absolute().parent for path in paths}
    if out is None and len(homes) > 1:
        raise StudyError("the shards are in different folders, so say where to merge them with out=")
    destination = Folder(paths[0].parent if out is None else out)
    if any(destination.path.resolve() == path.resolve() for path in paths):
        raise StudyError(f"out={destination.path} is one of the shards; choose another folder")
    manifest = _merged_manifest(shards, destination)
    with writing(destination) as writer:
        prepare_folder(writer, manifest, stale_parts(writer, manifest))
        _copy(shards, writer)
        manifest.complete = not gaps
        writer.save(manifest)
        return summarized(writer, manifest)


def _read(folder: Folder) -> _Shard:
    manifest = folder.read_manifest()
    if not manifest.config["shard"]:
        raise StudyError(f"{folder.path} is not a shard, and holds none")
    scan = folder.scan(manifest.parts)
    for problem in scan.problems.values():
        raise StudyError(f"{problem}; run that shard again to recompute it")
    number, count = map(int, manifest.config["shard"].split("/"))
    return _Shard(folder, manifest, scan.headers, number, count)


def _check_alike(shards: Sequence[_Shard]) -> None:
    first = shards[0]
    files = {
        name: own
        for shard in shards
        for header in shard.headers.values()
        for name, own in header.files.items()
    }
    study = first.manifest.study | {"files": files | first.manifest.study["files"]}
    for shard in shards:
        pair = f"{shard.folder.path} and {first.folder.path}"
        for header in shard.headers.values():
            if reason := why_stale(header, study):
                raise StudyError(f"{pair} were made by different code ({reason}); run the older one again")
        differing = [key for key in _SAME_IN_ALL if shard.manifest.config[key] != first.manifest.config[key]]
        if differing or shard.count != first.count:
            what = ", ".join(differing).replace("grid_digest", "parameters") or "the number of shards"
            raise StudyError(f"{pair} are shards of different runs: they differ in {what}")
        if changed := provenance.version_changes(first.manifest.versions, shard.manifest.versions):
            note(f"library versions differ between {pair}: {', '.join(changed)}")


def _gaps(shards: Sequence[_Shard]) -> str:
    count = shards[0].count
    absent = set(range(1, count + 1)) - {shard.number for shard in shards}
    unfinished = {shard.number for shard in shards} - {
        shard.number for shard in shards if shard.manifest.complete
    }
    lists = [
        f"{word} shards: {','.join(map(str, sorted(own)))}"
        for word, own in (("missing", absent), ("unfinished", unfinished))
        if own
    ]
    return f"{'; '.join(lists)} (of {count})" if lists else ""


def _merged_manifest(shards: Sequence[_Shard], destination: Folder) -> Manifest:
    manifests = [shard.manifest for shard in shards]
    parameters = merged_kinds([each.study["parameters"] for each in manifests])
    return Manifest(
        manifests[0].study | {"parameters": parameters},
        manifests[0].config | {"shard": None, "out": str(destination.path)},
        f"mcstudy merge {destination.path}",
        manifests[0].versions,
        [timing for each in manifests for timing in each.timings],
    )


def _copy(shards: Sequence[_Shard], writer: Writer) -> None:
    """Shards overlap once a run was extended, and an earlier merge has copied some rows already."""
    stored = Coverage(writer.headers.values())
    writer.widen([header for shard in shards for header in shard.headers.values()])
    for shard in shards:
        for name, header in shard.headers.items():
            if any(stored.lacking(header, segment) for segment in header.segments):
                part = verified(shard.folder.parts / name)
                if stored.overlaps(part.header):
                    writer.add(
                        [joined(list(trimmed(decode(part), functools.partial(stored.lacking, part.header))))]
                    )
                else:
                    writer.add([part])
                stored.add(part.header)
