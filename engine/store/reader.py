"""Streaming a folder's rows. The footers say which cell each row is in, so only outputs are decoded."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mcstudy.errors import StudyError
from mcstudy.kinds import stored
from mcstudy.rows import Batch
from mcstudy.store.arrow import TYPES
from mcstudy.store.folder import Folder
from mcstudy.store.frame import WORTH_THREADS, check_fits, joined_tables, to_pandas, with_runs_in_order
from mcstudy.store.part import Header, Segment, layout_for

CellKey = tuple[str, int, str, str, Any]  # scenario, seed or -1 if pooled, method, variant, target


class StoredRows:
    """The parts `headers` of a folder, as `mcstudy.rows.Rows`. Rows that a run adds later are not seen."""

    def __init__(self, folder: Folder, headers: Mapping[str, Header], study: Mapping[str, Any]) -> None:
        self.folder, self.headers, self._study = folder, dict(headers), study
        self.layout = layout_for(study["parameters"], list(headers.values()))
        seeds = {segment.seed for header in headers.values() for segment in header.segments}
        self._by_seed = study["seed_draws_design"] and len(seeds) > 1

    def restricted(self, is_wanted: Callable[[Header, Segment], bool]) -> "StoredRows":
        """The parts that hold any wanted segment."""
        kept = {n: h for n, h in self.headers.items() if any(is_wanted(h, segment) for segment in h.segments)}
        return StoredRows(self.folder, kept, self._study)

    @property
    def scenario_parameters(self) -> list[str]:
        return [*self._study["scenario_parameters"], *["seed"] * self._by_seed]

    @functools.cached_property
    def columns(self) -> list[str]:
        present = {"replication"}.union(*(header.outputs for header in self.headers.values())) - {"target"}
        return [name for name, kind in self.layout.items() if name in present and kind != "text"]

    @functools.cached_property
    def cell_numbers(self) -> dict[CellKey, int]:
        """Cells in the order of the summary: by scenario, method, variant and target."""
        keys = dict.fromkeys(key for header in self.headers.values() for key, _, _ in self._runs(header))
        ranks = self._ranks({text for key in keys for text in (key[0], key[3])})
        methods = {name: rank for rank, name in enumerate(self._study["methods"])}
        ordered = sorted(
            keys, key=lambda k: (ranks[k[0]], k[1], methods.get(k[2], 0), k[2], ranks[k[3]], k[4] is None)
        )
        return {key: number for number, key in enumerate(ordered)}

    @functools.cached_property
    def cells(self) -> pd.DataFrame:
        parse = functools.cache(json.loads)
        values = [
            {**parse(scenario), **parse(variant), "seed": seed, "method": method, "target": target}
            for scenario, seed, method, variant, target in self.cell_numbers
        ]
        parameters = list(self.layout)[: list(self.layout).index("seed")]
        names = [*parameters, *["seed"] * self._by_seed, "method", "target"]
        table = pa.table(
            {name: [stored(cell.get(name), self.layout[name]) for cell in values] for name in names},
            self._schema(names),
        )
        return to_pandas(table)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """The next batch is decoded on another core while the caller works on this one."""
        source = self._batches(columns)
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, source, None)
            while batch := coming.result():
                coming = reader.submit(next, source, None)
                yield batch

    def _batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        for name, header in self.headers.items():
            cells, seeds, _, counts = self._index([header])
            edges = np.append(0, np.cumsum(counts))
            wanted = [column for column in columns if column in header.outputs or column == "replication"]
            has_errors = any(segment.failed for segment in header.segments)
            for start, table in self._read(name, wanted, "error" if has_errors else None):
                stop = start + len(table)
                first, last = np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)
                yield Batch(
                    cells[first:last],
                    seeds[first:last],
                    np.clip(edges[first : last + 1], start, stop) - start,
                    {column: table[column].to_numpy() for column in wanted},
                    table["error"].is_valid().to_numpy()
                    if has_errors and table["error"].null_count < len(table)
                    else None,
                )

    def frame(self) -> pd.DataFrame:
        """Every row, ordered by cell, seed and replication."""
        rows = sum(header.rows for header in self.headers.values())
        check_fits(rows, len(self.layout), self.folder.replications)
        columns = list(self.layout)
        with ThreadPoolExecutor(pa.cpu_count()) as readers:
            each_part = readers.map if rows > WORTH_THREADS else map
            parts = each_part(lambda name: list(self._read(name, columns)), self.headers)
            table = joined_tables((each for part in parts for _, each in part), self._schema(columns))
        cells, seeds, starts, counts = self._index(self.headers.values())
        return to_pandas(with_runs_in_order(table, counts, np.lexsort([starts, seeds, cells])))

    def messages(self, column: str) -> list[dict[str, Any]]:
        """Each method's distinct errors or warnings, most frequent first, with the first row to have it."""
        found: dict[tuple[str, str], dict[str, Any]] = {}
        for name, header in self.headers.items():
            if column == "error" and not any(segment.failed for segment in header.segments):
                continue
            ends = np.cumsum([segment.rows for segment in header.segments])
            for start, table in self._read(name, ["replication"], column):
                table = table.append_column("row", pa.array(np.arange(start, start + len(table))))
                table = table.filter(pc.is_valid(table[column]))
                totals = [("row", "count"), ("row", "first"), ("replication", "first")]
                for each in table.group_by(column, use_threads=False).aggregate(totals).to_pylist():
                    segment = header.segments[np.searchsorted(ends, each["row_first"], "right")]
                    entry = {"method": header.method, "message": each[column], "count": 0}
                    entry |= {"replication": each["replication_first"], "segment": segment}
                    known = found.setdefault((header.method, each[column]), entry)
                    if entry["replication"] < known["replication"]:
                        known.update(entry, count=known["count"])
                    known["count"] += each["row_count"]
        return sorted(found.values(), key=lambda entry: -entry["count"])

    def _schema(self, names: Sequence[str]) -> pa.Schema:
        return pa.schema({name: TYPES[self.layout[name]] for name in names})

    def _runs(self, header: Header) -> Iterator[tuple[CellKey, Segment, int]]:
        """The stretches of rows that share a cell, with their lengths."""
        kind = self.layout["target"]
        for segment in header.segments:
            seed = segment.seed if self._by_seed else -1
            for label, count in segment.targets:
                key = (segment.scenario, seed, header.method, segment.variant, stored(label, kind))
                yield key, segment, count

    def _index(self, headers: Iterable[Header]) -> NDArray[np.int64]:
        """Four rows: each run's cell, seed, first replication and length."""
        runs = (run for header in headers for run in self._runs(header))
        index = [(self.cell_numbers[key], own.seed, own.start, count) for key, own, count in runs]
        return np.ascontiguousarray(np.array(index, np.int64).reshape(-1, 4).T)

    def _ranks(self, texts: set[str]) -> dict[str, int]:
        def order(text: str) -> list[tuple[bool, Any]]:
            values = json.loads(text)
            ordered = (stored(values[name], kind) for name, kind in self.layout.items() if name in values)
            return [(value is None, value) for value in ordered]

        return {
            text: rank
            for rank, text in enumerate(
                sorted(texts, key=lambda text: (sorted(json.loads(text)), order(text)))
            )
        }

    def _read(
        self, name: str, columns: list[str], coded: str | None = None
    ) -> Iterator[tuple[int, pa.Table]]:
        """A part's row groups, each with its first row. A part only ever grows at its end.

        `coded` is one more column, of text, which is read as a dictionary.
        """
        path, start, rows = self.folder.parts / name, 0, self.headers[name].rows
        as_codes = [coded] if coded else []
        try:
            with pq.ParquetFile(
                path, page_checksum_verification=True, read_dictionary=as_codes, pre_buffer=False
            ) as file:
                for group in range(file.num_row_groups):
                    table = file.read_row_group(group, columns + as_codes, use_threads=False)[: rows - start]
                    if len(table):
                        yield start, table
                    start += len(table)
        except (OSError, pa.ArrowInvalid) as error:
            raise StudyError(
                f"{path} was moved or damaged after it was loaded; load it again ({error})"
            ) from None
