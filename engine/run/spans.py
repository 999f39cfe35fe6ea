"""Which replications a run still has to compute."""

from collections.abc import Iterator, Mapping, Sequence

from mcstudy.run.plan import Plan
from mcstudy.run.tasks import Span
from mcstudy.store.coverage import Coverage


def share_of(replications: int, scenario_number: int, shard: tuple[int, int] | None) -> range:
    """A shard's replications. Remainders go round, so that many short scenarios still spread evenly."""
    if shard is None:
        return range(replications)
    k, count = shard
    return range(*((replications * i + scenario_number % count) // count for i in (k - 1, k)))


def missing_spans(
    wanted: Mapping[str, range], plan: Plan, seeds: Sequence[int], stored: Coverage
) -> Iterator[Span]:
    """What `stored` lacks. Variants that lack the same replications share a span, and so their data."""
    for scenario, replications in wanted.items():
        for seed in seeds:
            lacking: dict[range, dict[str, list[str]]] = {}
            for method, variants in plan.scenarios[scenario].items():
                for variant in variants:
                    for gap in stored.missing((seed, scenario, method, variant), replications):
                        lacking.setdefault(gap, {}).setdefault(method, []).append(variant)
            for gap, by_method in lacking.items():
                own = {method: tuple(variants) for method, variants in by_method.items()}
                yield Span(seed, scenario, own, gap.start, gap.stop)
