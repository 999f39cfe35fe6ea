"""How large one replication's data are, which decides the size of a block."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import mcstudy.random
from mcstudy.study.values import leaves

if TYPE_CHECKING:
    from mcstudy.run.scenario import Scenario

_TRIES = 8


def data_size(scenario: Scenario) -> int:
    """The most values in one array that the generator draws or returns for one replication."""
    if scenario.wiring.generator is None:
        return 100
    node = scenario.node(scenario.wiring.generator, {})
    for replication in range(_TRIES):
        scenario.enter(range(replication, replication + 1))
        draws: list[int] = []
        if node.wired.function.vectorized:
            result = scenario.evaluate_block(node, _measuring(draws))
        else:
            result = scenario.evaluate(node, scenario.block)
        if not result.errors:
            data = result.each[replication] if result.each else result.stacked
            sizes = [getattr(leaf, "size", 1) for leaf in leaves(data)]
            return max([*draws, len(sizes), *(size for size in sizes if isinstance(size, int))])
    return 1000


def _measuring(sizes: list[int]) -> type:
    """A block generator that notes the size of each draw: a function may draw far more than it returns."""

    class Measuring(mcstudy.random.BlockGenerator):
        def __getattribute__(self, name: str) -> Any:
            attribute = super().__getattribute__(name)
            if name.startswith("_") or not callable(attribute):
                return attribute

            def measured(*arguments: Any, **options: Any) -> Any:
                drawn = attribute(*arguments, **options)
                sizes.append(drawn.size if isinstance(drawn, np.ndarray) else 1)
                return drawn

            return measured

    return Measuring
