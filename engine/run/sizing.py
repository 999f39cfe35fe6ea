"""A block generator that notes its largest draw: a function may draw far more than it returns."""

from typing import Any

import numpy as np

from mcstudy.random import BlockGenerator


def measuring(sizes: list[int]) -> type[BlockGenerator]:
    class Measuring(BlockGenerator):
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
