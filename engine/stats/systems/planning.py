"""The options of a model search, checked and turned into a `Plan`."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from mcstudy.numeric.lanes import LANES
from mcstudy.stats.arrays import one_of
from mcstudy.stats.options import whole_number
from mcstudy.stats.systems.scoring import METRICS, RMSE
from mcstudy.stats.systems.significance import critical_t, search_rounds
from mcstudy.stats.systems.stages import Plan

MAX_MODELS = 100_000_000
MAX_MODEL_COEFFICIENTS = 1_000
MAX_FOLD_VALUES = 1_000_000_000


def _listed(value: Any) -> list[Any]:
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def places(name: str, chosen: Any, labels: Sequence[str]) -> list[int]:
    """Positions of columns that are given by position or by name."""
    found = []
    for each in _listed(chosen):
        if isinstance(each, str) and each in labels:
            found.append(labels.index(each))
        elif isinstance(each, Integral) and not isinstance(each, bool) and 0 <= int(each) < len(labels):
            found.append(int(each))
        else:
            shown = ", ".join(labels[:8]) + (", …" if len(labels) > 8 else "")
            raise ValueError(
                f"{name} has {each!r}, which is neither one of {shown} nor a position below {len(labels)}"
            )
    if len(set(found)) < len(found):
        raise ValueError(f"{name} repeats a column: {chosen!r}")
    return found


def _stages(sizes: Any, pools: Any, candidates: int) -> tuple[list[list[int]], list[int], int]:
    """Each stage's sizes, the later stages' pools, and the most subsets that they can make."""
    sizes = _listed(sizes)
    staged = sizes if any(map(np.iterable, sizes)) else [sizes]
    stages = [sorted(whole_number("each size", size, 0) for size in _listed(stage)) for stage in staged]
    flat = [size for stage in stages for size in stage]
    if not all(stages) or len(set(flat)) < len(flat):
        raise ValueError(f"sizes must give each stage one or more sizes, and none twice, not {sizes!r}")
    if max(flat) > candidates:
        raise ValueError(f"sizes asks for {max(flat)} candidates in a model, but there are {candidates}")
    pools = [min(whole_number("each pool", pool, 1), candidates) for pool in _listed(pools)]
    if len(pools) != len(stages) - 1:
        raise ValueError(
            f"pools needs a count for each stage after the first: {len(stages) - 1}, not {len(pools)}"
        )
    largest = [candidates] + [
        min(candidates, pool - 1 + stage[-1]) for pool, stage in zip(pools, stages, strict=False)
    ]
    for pool, stage in zip(largest, stages, strict=True):
        if pool < stage[-1]:
            raise ValueError(
                f"a pool of at most {pool} candidates has no subset of size {stage[-1]}: raise pools"
            )
    return (
        stages,
        pools,
        sum(math.comb(pool, size) for pool, stage in zip(largest, stages, strict=True) for size in stage),
    )


def _groups(groups: Any, targets: Any, responses: Sequence[str]) -> tuple[list[list[int]], list[int]]:
    """The groups that hold a target, and the targets."""
    groups = [range(len(responses))] if groups is None else _listed(groups)
    if (
        not all(np.iterable(group) and not isinstance(group, str) and list(group) for group in groups)
        or not groups
    ):
        raise ValueError(f"groups must be a list of lists of responses, not {groups!r}")
    groups = [places("groups", group, responses) for group in groups]
    if len(set(map(frozenset, groups))) < len(groups):
        raise ValueError(f"groups repeats a group: {groups}")
    grouped = sorted({response for group in groups for response in group})
    targets = grouped if targets is None else places("targets", targets, responses)
    if not targets or not set(targets) <= set(grouped):
        raise ValueError(f"targets must be one or more of the groups' responses, {grouped}, not {targets}")
    for group in groups:
        if not set(group) & set(targets):
            raise ValueError(f"the group {group} holds none of the targets {targets}")
    return groups, targets


def search_plan(
    n: int,
    candidates: Sequence[str],
    responses: Sequence[str],
    sizes: Any,
    pools: Any = (),
    *,
    groups: Any = None,
    targets: Any = None,
    intercept: bool = False,
    always: Any = (),
    metrics: str | Sequence[str] = METRICS,
    significance: float | None = None,
    rounds: int = 1,
    splits: int = 6,
    train: float = 0.75,
) -> Plan:
    """The plan for n rows of columns with these names. The options are those of `sur_search`."""
    always = places("always", always, candidates)
    stages, pools, subsets = _stages(sizes, pools, len(candidates) - len(always))
    groups, targets = _groups(groups, targets, responses)
    kinds = sorted({METRICS.index(one_of("each metric", each, METRICS)) for each in _listed(metrics)})
    if not kinds:
        raise ValueError(f"metrics must name one or more of {', '.join(METRICS)}")
    kept, m, rows = bool(intercept) + len(always), max(map(len, groups)), n
    splits = whole_number("splits", splits, 1) if kinds[-1] >= RMSE else 0
    if splits:
        rows = math.floor(n * train + 0.5) if isinstance(train, Real) and 0 < train < 1 else n
        if not 0 < rows < n:
            raise ValueError(
                f"train must be a share that leaves rows to train and to test, not {train!r} of {n}"
            )
    if subsets * len(groups) > MAX_MODELS:
        count = f"about 10^{math.log10(subsets * len(groups)):.0f}"
        raise ValueError(
            f"the search has {count} models; the limit is {MAX_MODELS:,}. Use stages or smaller sizes"
        )
    coefficients = m * (kept + max(map(max, stages)))
    if coefficients > MAX_MODEL_COEFFICIENTS:
        raise ValueError(
            f"a model has {coefficients:,} coefficients; the limit is {MAX_MODEL_COEFFICIENTS:,}"
        )
    columns = bool(intercept) + len(candidates) + len(responses)
    if (splits + LANES) * (columns * (n - rows + min(n, columns)) + n) > MAX_FOLD_VALUES:
        raise ValueError(
            f"{splits:,} splits of {n:,} × {columns:,} data are past the limit of {MAX_FOLD_VALUES:,} values"
        )
    rounds = search_rounds(significance, rounds)
    return Plan(
        int(bool(intercept)),
        np.array(always + [j for j in range(len(candidates)) if j not in always], np.int64),
        kept,
        np.array([(index, size) for index, stage in enumerate(stages) for size in stage], np.int64),
        np.array(pools, np.int64),
        np.array([[len(group), *group] + [0] * (m - len(group)) for group in groups], np.int64),
        np.array([targets.index(j) if j in targets else -1 for j in range(len(responses))], np.int64),
        np.array(kinds, np.int64),
        rounds,
        (critical_t(significance, n), critical_t(significance, rows)),
        splits,
        rows,
    )
