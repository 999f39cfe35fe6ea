"""A true value that is itself known only by simulation."""

from dataclasses import dataclass

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class SimulatedTruth:
    """Return this from `@study.truth`, and the measures carry `mcse` into their own Monte Carlo SEs."""

    value: ArrayLike
    mcse: ArrayLike
