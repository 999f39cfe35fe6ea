"""Whole cells in memory, a few at a time, for what a single pass cannot give."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.analysis.linearized import Floats, Integers
from mcstudy.analysis.moments import complete_rows
from mcstudy.analysis.quantities import Chunk, Reader, Source, Unsupported
from mcstudy.analysis.runs import Runs, portions, ranges

VALUES_IN_MEMORY = 1 << 24


def cell_sizes(reader: Reader) -> Integers:
    sizes = np.zeros(reader.cells, np.int64)
    for chunk in reader.chunks([]):
        np.add.at(sizes, chunk.runs.cells, chunk.runs.lengths)
    return sizes


def rows_in_memory(reader: Reader, columns: Sequence[str]) -> int:
    return VALUES_IN_MEMORY // (1 + len({*columns, "group"} & {*reader.rows.columns}))


def gather(reader: Reader, columns: Sequence[str], cells: Integers, sizes: Integers) -> Chunk:
    """All rows of `cells` (ascending), one run for each. `sizes` is `cell_sizes(reader)`."""
    runs = Runs.of_lengths(cells, sizes[cells])
    free = np.full(reader.cells, -1)
    free[runs.cells] = runs.starts
    failed = np.zeros(runs.size, bool)
    gathered: dict[str, NDArray[Any]] = {}
    for chunk in reader.chunks(columns):
        wanted = np.flatnonzero(free[chunk.runs.cells] >= 0)
        if not len(wanted):
            continue
        wanted = wanted[np.argsort(chunk.runs.cells[wanted], kind="stable")]
        lengths = chunk.runs.lengths[wanted]
        own, first = np.unique(chunk.runs.cells[wanted], return_index=True)
        added = np.add.reduceat(lengths, first)
        source, destination = _indexer(chunk.runs.starts[wanted], lengths), _indexer(free[own], added)
        free[own] += added
        for name, values in chunk.columns.items():
            if name not in gathered:
                gathered[name] = np.full(runs.size, np.nan if values.dtype.kind == "f" else 0, values.dtype)
            gathered[name][destination] = values[source]
        if chunk.failed is not None:
            failed[destination] = chunk.failed[source]
    return Chunk(runs, gathered, failed, reader.inference)


def _indexer(starts: Integers, lengths: Integers) -> slice | Integers:
    ends = starts + lengths
    return slice(starts[0], ends[-1]) if (starts[1:] == ends[:-1]).all() else ranges(starts, lengths)


def whole_cells(reader: Reader, columns: Sequence[str], cells: Integers | None = None) -> Iterator[Chunk]:
    """The rows that did not fail, in chunks that hold each of their cells whole."""
    sizes = cell_sizes(reader)
    cells = np.arange(reader.cells) if cells is None else np.unique(cells)
    for portion in portions(sizes[cells], rows_in_memory(reader, columns)):
        yield from gather(reader, columns, cells[portion], sizes).without_failed().pieces(cut=False)


def in_replication_order(chunk: Chunk) -> Chunk:
    """Sort each cell's rows."""
    numbers = chunk.columns["replication"]
    descends = numbers[1:] < numbers[:-1]
    descends[chunk.runs.starts[1:] - 1] = False
    if not descends.any():
        return chunk
    order = np.empty(len(numbers), np.int64)
    for rows in chunk.runs.slices():
        order[rows] = numbers[rows].argsort(kind="stable") + rows.start
    return chunk.take(order, chunk.runs)


def first_supported(chunk: Chunk, alternatives: Sequence[Sequence[Source]]) -> list[Floats]:
    """In each whole cell, the variables of the first alternative that it has a complete row for; else NaN."""
    chosen = [np.array(np.nan)] * len(alternatives[0])
    undecided = np.ones(len(chunk.runs.cells), bool)
    for sources in alternatives:
        try:
            variables = [chunk[source] for source in sources] + [np.zeros(())] * (len(chosen) - len(sources))
        except Unsupported:
            continue
        kept = complete_rows(variables, chunk.runs.size)
        taken = undecided & (True if kept is None else np.diff(kept.searchsorted(chunk.runs.offsets)) > 0)
        if taken.all():
            return variables
        where = chunk.runs.spread(taken)
        chosen = [np.where(where, values, rest) for values, rest in zip(variables, chosen, strict=True)]
        undecided &= ~taken
    return [np.broadcast_to(values, chunk.runs.size) for values in chosen]
