"""Kernels that fill a block."""

from typing import Any

from mcstudy.numeric.jit import kernel
from mcstudy.random.philox import philox, to_normals, to_uniform


@kernel
def bits(key: Any, call: int, first: int, out: Any) -> None:
    for r in range(len(out)):
        row = out[r]
        for i in range(len(row) // 2):
            a, b = philox(key, i, call, first + r, 0)
            row[2 * i], row[2 * i + 1] = a, b


@kernel
def uniform(key: Any, call: int, first: int, out: Any) -> None:
    for r in range(len(out)):
        row = out[r]
        for i in range(len(row) // 2):
            a, b = philox(key, i, call, first + r, 0)
            row[2 * i], row[2 * i + 1] = to_uniform(a), to_uniform(b)


@kernel
def normal(key: Any, call: int, first: int, out: Any) -> None:
    for r in range(len(out)):
        row = out[r]
        for i in range(len(row) // 2):
            a, b = philox(key, i, call, first + r, 0)
            row[2 * i], row[2 * i + 1] = to_normals(a, b)
