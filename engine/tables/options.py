"""What the caller of `read_table` says about the file."""

from typing import NamedTuple

MISSING_TEXT = ("", "NA", "#N/A")
_MISSING_NUMBER = (*MISSING_TEXT, "N/A", "n/a", "na", "NaN", "nan", "NULL", "null", "<NA>", ".")


class Options(NamedTuple):
    columns: tuple[str, ...] | None
    text: tuple[str, ...]
    missing: tuple[str, ...] | None
    header: int | None
    footer: int | None
    sep: str | None
    decimal: str | None
    encoding: str
    sheet: str | None

    def missing_marks(self, usual: tuple[str, ...] = _MISSING_NUMBER) -> tuple[str, ...]:
        return usual if self.missing is None else ("", *self.missing)
