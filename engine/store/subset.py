"""The rows that one request asked for, whatever else the folder holds."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from mcstudy.rows import Batch
from mcstudy.store.reader import StoredRows


class Subset:
    """The first `replications` of some seeds, scenarios and variants, as `mcstudy.rows.Rows`."""

    CELL = "cell number"  # a column of `cells`, and so of a summary: the position in `keys`

    def __init__(
        self,
        rows: StoredRows,
        scenarios: Mapping[str, Mapping[str, Sequence[str]]],
        seeds: Sequence[int],
        replications: int,
    ) -> None:
        wanted = {
            (s, method, v) for s, methods in scenarios.items() for method, own in methods.items() for v in own
        }
        self._rows = rows.restricted(
            lambda header, s: (
                s.start < replications
                and s.seed in seeds
                and (s.scenario, header.method, s.variant) in wanted
            )
        )
        self._seeds, self._replications = list(seeds), replications
        self.keys = list(self._rows.cell_numbers)
        self._is_wanted = np.array([(key[0], key[2], key[3]) in wanted for key in self.keys], bool)
        self.cells: pd.DataFrame = self._rows.cells.assign(**{self.CELL: range(len(self.keys))})
        self.scenario_parameters, self.columns = self._rows.scenario_parameters, self._rows.columns

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        for batch in self._rows.batches(list(dict.fromkeys([*columns, "replication"]))):
            runs = self._is_wanted[batch.cells] & np.isin(batch.seeds, self._seeds)
            kept = np.repeat(runs, np.diff(batch.offsets)) & (
                batch.columns["replication"] < self._replications
            )
            counts = np.add.reduceat(kept, batch.offsets[:-1], dtype=np.int64)
            if kept.any():
                yield Batch(
                    batch.cells[counts > 0],
                    batch.seeds[counts > 0],
                    np.concatenate([[0], np.cumsum(counts[counts > 0])]),
                    {name: column[kept] for name, column in batch.columns.items()},
                    None if batch.failed is None else batch.failed[kept],
                )
