"""A text column, such as the errors of a million rows, without a Python object for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

NULL = -1


@dataclass(frozen=True)
class Texts:
    codes: NDArray[np.int32]  # each row's value in `distinct`, or NULL
    distinct: dict[str, int] = field(default_factory=dict)  # numbered in order

    @classmethod
    def nulls(cls, rows: int) -> "Texts":
        return cls(np.full(rows, NULL, np.int32))

    @classmethod
    def of(cls, values: Sequence[str | None]) -> "Texts":
        texts = cls.nulls(len(values))
        texts.codes[:] = [NULL if value is None else texts.code(value) for value in values]
        return texts

    @classmethod
    def joined(cls, columns: Sequence["Texts"]) -> "Texts":
        whole, start = cls.nulls(sum(len(column.codes) for column in columns)), 0
        for column in columns:
            if column.distinct:
                renumbered = np.array([*map(whole.code, column.distinct), NULL], np.int32)
                whole.codes[start : start + len(column.codes)] = renumbered[column.codes]
            start += len(column.codes)
        return whole

    def code(self, text: str) -> int:
        return self.distinct.setdefault(text, len(self.distinct))

    def __getitem__(self, rows: Any) -> "Texts":
        return Texts(self.codes[rows], dict(self.distinct))
