"""Checking a function's options."""

from typing import Any

import numpy as np

_REAL = int | float | np.integer | np.floating


def whole_number(name: str, value: Any, lowest: int, highest: int = 10**9) -> int:
    """1e4 counts as a whole number, and True does not."""
    if type(value) is int and lowest <= value <= highest:
        return value
    real = isinstance(value, _REAL) and not isinstance(value, bool)
    if not (real and lowest <= value <= highest and value == int(value)):
        raise ValueError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}")
    return int(value)
