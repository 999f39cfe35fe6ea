"""How far a folder's run has come, from its parts alone, so that it can be asked during the run."""

import collections
import os

from mcstudy.errors import printable
from mcstudy.results import Results
from mcstudy.run.progress import duration
from mcstudy.store.folder import SHARD_PATTERN, Folder
from mcstudy.store.manifest import Manifest
from mcstudy.store.part import Header, work_by_method

_MESSAGES_SHOWN = 20


def status(path: str | os.PathLike[str]) -> str:
    folder = Folder(path)
    shards = sorted(folder.path.glob(SHARD_PATTERN), key=lambda shard: (len(shard.name), shard.name))
    if shards and not folder.manifest.exists():
        return "\n".join(_state(Folder(shard)) for shard in shards)
    if not folder.manifest.exists():
        return _state(folder)
    manifest = folder.read_manifest()
    scan = folder.scan(manifest.parts)
    lines = [
        _state(folder),
        *map(printable, scan.problems.values()),
        "",
        *_by_method(manifest, list(scan.headers.values())),
    ]
    results = Results(folder, manifest, scan.headers)
    for kind, title in (("error", "Failures"), ("warning", "Warnings")):
        messages = results.messages(kind)
        lines += ["", f"{title}:"] * bool(len(messages))
        for method, message, count, replay in messages.head(_MESSAGES_SHOWN).itertuples(index=False):
            lines += [
                f"  {count:,} rows of {printable(method)}: {printable(message)}",
                f"    {printable(replay)}",
            ]
        if len(messages) > _MESSAGES_SHOWN:
            lines.append(
                f"  and {len(messages) - _MESSAGES_SHOWN:,} more, listed by load(folder).messages({kind!r})"
            )
    return "\n".join(lines)


def _state(folder: Folder) -> str:
    if folder.is_running():
        return printable(f"{folder.path}: running")
    if folder.private.exists() and not folder.manifest.exists():
        return printable(f"{folder.path}: stopped before it stored anything")
    manifest = folder.read_manifest()
    return printable(
        f"{folder.path}: "
        + ("finished" if manifest.complete else f"stopped; to finish it: {manifest.command}")
    )


def _by_method(manifest: Manifest, headers: list[Header]) -> list[str]:
    stored = work_by_method(headers)
    totals: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for header in headers:
        failed = sum(segment.failed for segment in header.segments)
        totals[header.method].update({"rows": header.rows, "failed": failed, "seconds": header.seconds})  # type: ignore[dict-item]
    table = [("method", "done", "rows", "failed", "time", "each")]
    for method in dict.fromkeys([*manifest.requested, *stored]):
        own, asked = totals[method], manifest.requested.get(method)
        done = stored[method] - manifest.unrequested.get(method, 0)
        share = f"{done:,} of {asked:,} ({100 * done // asked}%)" if asked else f"{done:,}"
        each = duration(own["seconds"] / stored[method]) if stored[method] else ""
        table.append(
            (
                printable(method),
                share,
                f"{own['rows']:,}",
                f"{own['failed']:,}",
                duration(own["seconds"]),
                each,
            )
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
