"""Names for the columns of arrays and DataFrames."""

import functools
from typing import Any


def labels_of(table: Any, prefix: str, count: int) -> tuple[str, ...]:
    """A DataFrame's own, and otherwise `prefix` numbered from 0."""
    return tuple(map(str, table.columns)) if hasattr(table, "columns") else _numbered(prefix, count)


@functools.lru_cache(maxsize=64)
def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{j}" for j in range(count))
