"""A part: rows of one method for some scenarios and ranges of replications, and what its footer says."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.errors import StudyError
from mcstudy.kinds import Kind, widest
from mcstudy.rows import IDENTITY_COLUMNS, MEASURED_OUTPUTS, MESSAGE_COLUMNS, TRUTH_COLUMNS
from mcstudy.store.texts import NULL, Texts

Layout = dict[str, Kind]  # every column, in order


class Segment(NamedTuple):
    """All rows of replications `start:stop` of one variant, ordered by target and then replication."""

    seed: int
    scenario: str
    variant: str
    start: int
    stop: int
    targets: Sequence[tuple[Any, int]]  # each label with its number of rows
    failed: int  # rows with an error

    @property
    def rows(self) -> int:
        return sum(count for _, count in self.targets)


@dataclass(frozen=True)
class Header:
    method: str
    code: dict[str, str]  # the fingerprint
    files: dict[str, str]  # the digest of each file that a parameter names
    segments: list[Segment]
    parameters: dict[str, Kind]
    outputs: dict[str, Kind]  # also `target`, `group`, the truth and `warning`, where rows have them
    seconds: float = 0.0
    timeout: float | None = None  # the shortest limit that stopped a row
    traceback: str | None = None  # of its first failure

    @property
    def rows(self) -> int:
        return sum(segment.rows for segment in self.segments)

    @property
    def origin(self) -> str:
        """Within a run, parts that agree in this go stale together, and so may share a file."""
        return repr((self.method, self.files))


@dataclass(frozen=True)
class Part:
    """The columns that vary within a segment. NaN is null, and so is a column that is left out."""

    header: Header
    numbers: dict[str, NDArray[Any]]
    texts: dict[str, Texts] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers["replication"])


def work_by_method(headers: Iterable[Header]) -> collections.Counter[str]:
    """Replications × variants."""
    work: collections.Counter[str] = collections.Counter()
    for header in headers:
        work[header.method] += sum(segment.stop - segment.start for segment in header.segments)
    return work


def merged_kinds(all_kinds: Sequence[dict[str, Kind]]) -> dict[str, Kind]:
    merged: dict[str, Kind] = {}
    for kinds in all_kinds:
        for name, kind in kinds.items():
            if merged.setdefault(name, kind) != kind:
                merged[name] = widest([merged[name], kind])
    return merged


def merged_outputs(all_outputs: Sequence[dict[str, Kind]]) -> dict[str, Kind]:
    merged = merged_kinds(all_outputs)
    for name, kind in merged.items():
        if kind == "text" and name != "target" and any(each.get(name) == "float" for each in all_outputs):
            raise StudyError(
                f"the output {name!r} is text in some rows and a number in others; use two names"
            )
    return merged


def layout_for(
    parameters: dict[str, Kind], headers: Sequence[Header], at_least: Layout | None = None
) -> Layout:
    """The one schema that holds `headers`; it does not depend on their order."""
    known = {name: kind for name, kind in (at_least or {}).items() if name not in parameters}
    own = {name: kind for name, kind in (at_least or {}).items() if name in parameters}
    columns = merged_kinds([parameters, own, *(header.parameters for header in headers)])
    always: Layout = {"seed": "int", "method": "text", "target": "null", "replication": "int"}
    always |= {"estimate": "float", "truth": "float", "error": "text", "warning": "text"}
    others = merged_kinds([known, merged_outputs([always, *(header.outputs for header in headers)])])
    others |= {name: "float" for name, kind in others.items() if kind == "null" and name != "target"}
    for name in others.keys() & columns.keys():
        raise StudyError(f"a method returns the output {name!r}, which is also a parameter; rename one")
    first, last = IDENTITY_COLUMNS + MEASURED_OUTPUTS, TRUTH_COLUMNS + MESSAGE_COLUMNS
    order = [*first, *sorted(others.keys() - {*first, *last}), *last]
    return columns | {name: others[name] for name in order if name in others}


def joined(parts: Sequence[Part]) -> Part:
    """Parts of the same method and code as one, their rows in the order given."""
    if len(parts) == 1:
        return parts[0]
    headers = [part.header for part in parts]
    header = dataclasses.replace(
        headers[0],
        segments=[segment for each in headers for segment in each.segments],
        parameters=merged_kinds([each.parameters for each in headers]),
        outputs=merged_outputs([each.outputs for each in headers]),
        seconds=sum(each.seconds for each in headers),
        timeout=min((each.timeout for each in headers if each.timeout), default=None),
        traceback=next((each.traceback for each in headers if each.traceback), None),
    )
    numbers = {
        name: np.concatenate(
            [p.numbers[name] if name in p.numbers else np.full(len(p), np.nan) for p in parts]
        )
        for name in dict.fromkeys(name for part in parts for name in part.numbers)
    }
    texts = {
        name: Texts.joined([part.texts.get(name) or Texts.nulls(len(part)) for part in parts])
        for name in dict.fromkeys(name for part in parts for name in part.texts)
    }
    return Part(header, numbers, texts)


def trimmed(part: Part, wanted: Callable[[Segment], Sequence[range]]) -> Iterator[Part]:
    """A part for each range of replications that `wanted` keeps of a segment."""
    offset, errors = 0, part.texts.get("error")
    for segment in part.header.segments:
        rows = np.arange(offset, offset + segment.rows)
        offset += segment.rows
        target = np.repeat(np.arange(len(segment.targets)), [count for _, count in segment.targets])
        for kept in wanted(segment):
            replication = part.numbers["replication"][rows]
            inside = (replication >= kept.start) & (replication < kept.stop)
            counts = np.bincount(target[inside], minlength=len(segment.targets)).tolist()
            targets = [(label, n) for (label, _), n in zip(segment.targets, counts, strict=True) if n]
            chosen = rows[inside]
            failed = int(np.count_nonzero(errors.codes[chosen] != NULL)) if errors else 0
            smaller = segment._replace(start=kept.start, stop=kept.stop, targets=targets, failed=failed)
            share = len(chosen) / len(part)
            yield Part(
                dataclasses.replace(part.header, segments=[smaller], seconds=part.header.seconds * share),
                {name: column[chosen] for name, column in part.numbers.items()},
                {name: column[chosen] for name, column in part.texts.items()},
            )
