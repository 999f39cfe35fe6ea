"""The grouped options of `panel_net`. Each checks its own values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from mcstudy.stats.options import whole_number

MAX_EPOCHS = 10_000_000


def _require_counts(options: object, *names: str, least: int = 1, most: int = 10**9) -> None:
    for name in names:
        count = whole_number(f"{type(options).__name__}.{name}", getattr(options, name), least, most)
        object.__setattr__(options, name, count)


def _require_number(options: object, name: str, rule: str, valid: Callable[[Any], bool]) -> None:
    value = getattr(options, name)
    if not (isinstance(value, Real) and math.isfinite(value) and valid(value)):
        raise ValueError(f"{type(options).__name__}.{name} must be a number {rule}, not {value!r}")


@dataclass(frozen=True)
class Penalty:
    """The ridge penalty λθ′Dθ, with λ = `strength`. D is 1 for hidden weights and biases, `top_layer` for
    the last hidden layer's coefficients, and `parametric` (one number, or one a column) for β."""

    strength: float = 0.0
    parametric: ArrayLike = 0.0
    top_layer: bool = True

    def __post_init__(self) -> None:
        _require_number(self, "strength", "≥ 0", lambda value: value >= 0)


@dataclass(frozen=True)
class Training:
    """Gradient descent. After each epoch the rate is multiplied by `rate_growth` if the loss fell, and is
    otherwise divided by `rate_growth ** rate_slowing`. Training stops after `patience` epochs in a row
    that gain less than `tolerance`. Every `ols_every` epochs, the top layer is solved exactly.
    With `start_within`, β starts at the within estimate, not at random."""

    max_epochs: int = 10_000
    batch_size: int | None = None
    rmsprop: bool = True
    learning_rate: float = 0.01
    rate_growth: float = 1.01
    rate_slowing: float = 2.0
    tolerance: float = 1e-8
    patience: int = 10
    ols_every: int | None = None
    start_within: bool = True
    return_best: bool = True
    report_every: int | None = None

    def __post_init__(self) -> None:
        optional = ("batch_size", "ols_every", "report_every")
        _require_counts(self, "patience", *(name for name in optional if getattr(self, name) is not None))
        _require_counts(self, "max_epochs", least=0, most=MAX_EPOCHS)
        _require_number(self, "learning_rate", "above 0", lambda value: value > 0)
        _require_number(self, "rate_growth", "above 1", lambda value: value > 1)
        for name in ("rate_slowing", "tolerance"):
            _require_number(self, name, "≥ 0", lambda value: value >= 0)


@dataclass(frozen=True)
class Dropout:
    """The probabilities of *keeping* a hidden node and an input in a batch."""

    keep_hidden: float = 1.0
    keep_inputs: float = 1.0

    def __post_init__(self) -> None:
        for name in ("keep_hidden", "keep_inputs"):
            _require_number(self, name, "in (0, 1]", lambda value: 0 < value <= 1)


@dataclass(frozen=True, eq=False)
class Convolution:
    """A bottom layer of `filters` that slide over columns. `positions` has an integer for each column of X,
    or None for one that passes through. Windows reach `span` positions each way and lie `step` apart."""

    positions: Any
    span: int = 1
    step: int = 1
    filters: int = 1

    def __post_init__(self) -> None:
        _require_counts(self, "span", "step", "filters")


@dataclass(frozen=True, eq=False)
class EarlyStopping:
    """Validation rows, scored every `every` epochs. Training stops when more than `patience` checks in a row
    find no new minimum."""

    X: Any
    y: ArrayLike
    units: ArrayLike | None = None
    parametric: ArrayLike | None = None
    every: int = 20
    patience: int = 5

    def __post_init__(self) -> None:
        _require_counts(self, "every")
        _require_counts(self, "patience", least=0)
