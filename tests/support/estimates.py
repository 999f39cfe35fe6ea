"""Tables of estimates for the analysis tests, and short ways to read a summary."""

import numpy as np
import pandas as pd

from mcstudy.rows import Batch

HOSTILE = '=1+1 <script>document.title="run"</script> $\\frac{$ a_b & 50% | \x1b[31m [x](y)'


def table(methods, **parameters):
    """`methods` maps each name to its columns."""
    parts = []
    for name, columns in methods.items():
        length = max(np.size(values) for values in columns.values())
        parts.append(
            pd.DataFrame({**parameters, "method": name, "replication": np.arange(length), **columns})
        )
    return pd.concat(parts, ignore_index=True)


def entry(summary, measure, **labels):
    rows = summary[summary["measure"] == measure]
    for name, value in labels.items():
        rows = rows[rows[name] == value]
    assert len(rows) == 1, rows
    return rows.iloc[0]


def shrinkage_study(sizes=(20, 200), factors=(0.2, 0.5, 0.8, 1.0), replications=400):
    """Shrunken means of n draws from N(1, 5): the MSE is (1 − c)² + 5c²/n, least at c = n/(n + 5)."""
    rng, parts = np.random.default_rng(1), []
    for n in sizes:
        se = np.sqrt(5 / n)
        mean = rng.normal(1, se, replications)
        for c in factors:
            columns = {
                "estimate": c * mean,
                "se": c * se,
                "truth": 1.0,
                "size": rng.gamma(3, size=replications),
            }
            noisy = columns | {"estimate": c * mean + rng.normal(0, se, replications)}
            parts.append(table({"shrunk": columns, "noisy": noisy}, n=n, c=c))
    return pd.concat(parts, ignore_index=True)


class ScatteredRows:
    """Another `Rows` cut into short runs, shuffled, and dealt into batches that omit null columns."""

    def __init__(self, rows, batches=5):
        self.cells, self.scenario_parameters, self.columns = (
            rows.cells,
            rows.scenario_parameters,
            rows.columns,
        )
        self._rows, self._count, self.passes = rows, batches, 0

    def batches(self, columns):
        self.passes += 1
        rng = np.random.default_rng(2)
        for whole in self._rows.batches(columns):
            cuts = np.union1d(whole.offsets, rng.integers(whole.offsets[-1], size=whole.offsets[-1] // 7))
            owner = whole.offsets.searchsorted(cuts[:-1], "right") - 1
            for runs in np.array_split(rng.permutation(len(owner)), min(self._count, len(owner))):
                rows = np.concatenate([np.arange(cuts[i], cuts[i + 1]) for i in runs])
                values = {name: column[rows] for name, column in whole.columns.items()}
                failed = whole.failed is not None and whole.failed[rows].any()
                yield Batch(
                    whole.cells[owner[runs]],
                    whole.seeds[owner[runs]],
                    np.append(0, np.cumsum(np.diff(cuts)[runs])),
                    {name: column for name, column in values.items() if not np.isnan(column).all()},
                    whole.failed[rows] if failed else None,
                )
