"""Running each scenario until a measure is precise enough."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcstudy.analysis import check_measure, summarize
from mcstudy.errors import StudyError, as_study_error
from mcstudy.run.plan import Plan
from mcstudy.run.settings import Until
from mcstudy.store.reader import StoredRows
from mcstudy.store.subset import Subset

_GROWTH = 1.3
_SHARES = ("coverage", "bias_eliminated_coverage", "rejection", "failure_rate")


def schedule(until: Until) -> Iterator[int]:
    """The replication counts at which precision is checked; they depend on nothing but `until`."""
    count = until.min
    while count < until.max:
        yield count
        count = math.ceil(count * _GROWTH)
    yield until.max


def imprecise(
    rows: StoredRows, plan: Plan, scenarios: Sequence[str], seeds: Sequence[int], count: int, until: Until
) -> list[str]:
    """Those of `scenarios` in which some cell's first `count` replications are not yet enough."""
    subset = Subset(rows, {scenario: plan.scenarios[scenario] for scenario in scenarios}, seeds, count)
    with as_study_error("until.measure: "):
        check_measure(until.measure, subset.columns)
    summary = summarize(subset, measures=[until.measure])
    if summary.empty and count == until.min:
        raise StudyError(f"until.measure: no method gives {until.measure} in its first {count} replications")
    mcse = summary["mcse"].to_numpy()
    if until.measure in _SHARES:  # a share that is 0 or 1 so far is not thereby certain
        mcse = np.maximum(mcse, 1.5 / summary["count"].to_numpy())
    open_cells = summary[Subset.CELL].to_numpy()[~(mcse <= until.mcse) & (summary["count"].to_numpy() > 0)]
    still_open = {subset.keys[cell][0] for cell in open_cells}
    return [scenario for scenario in scenarios if scenario in still_open]
