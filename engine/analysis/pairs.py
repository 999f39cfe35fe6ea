"""Which cells share their data, and their rows matched on (seed, replication)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mcstudy.analysis import text
from mcstudy.analysis.gathering import cell_sizes, gather, in_replication_order, rows_in_memory
from mcstudy.analysis.grouping import label_codes
from mcstudy.analysis.linearized import Integers
from mcstudy.analysis.quantities import Chunk, Reader
from mcstudy.analysis.runs import Runs, portions, ranges
from mcstudy.analysis.selection import matching
from mcstudy.rows import Rows

Reference = str | Mapping[str, Any] | None

_MATCHED_ROWS = 1 << 20


def contest_columns(rows: Rows) -> list[str]:
    """Cells that agree in these estimate the same thing from the same data."""
    return [name for name in rows.cells if name in (*rows.scenario_parameters, "seed", "target")]


def variant_columns(rows: Rows) -> list[str]:
    return ["method", *(name for name in rows.cells if name not in (*contest_columns(rows), "method"))]


def reference_cells(rows: Rows, reference: Reference) -> tuple[Integers, Integers]:
    """The cells that have a reference, and that reference.

    Where `reference` fits several cells of a scenario, each cell gets the one that is like itself:
    the same `h` for `"window"`, the same method for `{"h": 5}`. The default is the scenario's first cell.
    """
    cells, keys = rows.cells, contest_columns(rows)
    candidates = np.arange(len(cells))
    if reference is not None:
        wanted = reference if isinstance(reference, Mapping) else {"method": reference}
        if fixed := [name for name in wanted if name in keys]:
            raise ValueError(f"a reference cannot set {fixed[0]!r}: only cells of one scenario are paired")
        candidates = candidates[matching(cells, wanted)]
        for name in variant_columns(rows):
            chosen = cells.iloc[candidates]
            if label_codes(chosen, [*keys, name]).max() > label_codes(chosen, keys).max():
                keys.append(name)
    codes = label_codes(cells, keys)
    first = np.full(len(cells), -1)
    own, where = np.unique(codes[candidates], return_index=True)
    first[own] = candidates[where]
    paired = np.flatnonzero((first[codes] >= 0) & (first[codes] != np.arange(len(cells))))
    return paired, first[codes[paired]]


def matched(
    reader: Reader, columns: Sequence[str], cells: Integers, references: Integers, failed: bool = False
) -> Iterator[tuple[Integers, tuple[Chunk, Chunk]]]:
    """Numbers of pairs, and either side's rows in the replications both have, `failed` ones only if asked."""
    if not len(cells):
        return
    if "replication" not in reader.rows.columns:
        raise ValueError("pairing needs replication numbers; name their column with replication=...")
    columns, sizes = [*columns, "replication"], cell_sizes(reader)
    order = np.argsort(references, kind="stable")
    is_new = np.diff(references[order], prepend=-1) != 0
    needs = sizes[cells[order]] + is_new * sizes[references[order]]
    for portion in portions(needs, rows_in_memory(reader, columns)):
        pairs = order[portion]
        chunk = gather(reader, columns, np.union1d(cells[pairs], references[pairs]), sizes)
        chunk = chunk if failed else chunk.without_failed()
        if chunk.runs.size:
            yield from _match(in_replication_order(chunk), reader.rows.cells, pairs, cells, references)


def _match(
    chunk: Chunk, labels: pd.DataFrame, pairs: Integers, cells: Integers, references: Integers
) -> Iterator[tuple[Integers, tuple[Chunk, Chunk]]]:
    runs, numbers = chunk.runs, chunk.columns["replication"]
    if int(numbers.max()) * len(labels) >= 1 << 62:
        numbers = pd.factorize(numbers, sort=True)[0]
    stride = numbers.max() + 1
    keys = runs.spread(runs.cells) * stride + numbers
    if (repeated := keys[1:] == keys[:-1]).any():
        cell = text.settings(labels.iloc[[keys[repeated.argmax()] // stride]])[0]
        raise ValueError(f"a replication occurs twice in the cell {cell}; name all parameters with by=[...]")
    starts, lengths = np.zeros((2, len(labels)), np.int64)
    starts[runs.cells], lengths[runs.cells] = runs.starts, runs.lengths
    for portion in portions(lengths[cells[pairs]], _MATCHED_ROWS):
        some = pairs[portion]
        counts = lengths[cells[some]]
        own = ranges(starts[cells[some]], counts)
        sought = numbers[own] + np.repeat(references[some] * stride, counts)
        other = np.minimum(keys.searchsorted(sought), len(keys) - 1)
        found = np.flatnonzero(keys[other] == sought)
        both = Runs.of_lengths(some, counts).only(found)
        if both.size:
            first = chunk.take(own[found], Runs(cells[both.cells], both.offsets))
            yield both.cells, (first, chunk.take(other[found], Runs(references[both.cells], both.offsets)))
