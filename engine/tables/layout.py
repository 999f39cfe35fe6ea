"""Finding the column names and the data among a file's rows. Rows are numbered from 1."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

GAPS = " '’\u00a0\u202f"
# A number in any notation, with any of the signs that spreadsheets dress it in.
NUMBER_LIKE = rf"[-+−(<>]? ?[$€£¥]?-?[.,]?[0-9][0-9.,{GAPS}]*([eE][-+]?[0-9]+)?[-%)$€£]?"
_SUMMARY = r"(?i)((grand|sub) ?)?(totals?|sum|mean|average|summe|gesamt|totale|totaal|suma)\W*"


class Body(NamedTuple):
    """The data without empty rows. A column is trimmed text, unless it was plainly numbers."""

    columns: dict[str, Any]
    rows: Callable[[], Sequence[int]]  # their numbers, which may take another pass and are seldom needed
    sep: str | None = None  # None for a sheet
    mark: str = ""  # the decimal mark of the columns that are already numbers


def normalized(text: str) -> str:
    """Labels that look the same are the same: accents are composed, and spaces are plain."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def header_row(head: list[list[str]], width: int, header: int | None) -> int:
    """Unless it is given, the header is the first row of `width` fields that is more than half full."""
    if header is not None:
        if header > len(head) or not any(head[header - 1]):
            raise ValueError(f"header is {header}, but that row is empty or past the end")
        return header
    counts = [width - row.count("") if len(row) == width else 0 for row in head]
    if not any(counts):
        raise ValueError("it is empty")
    # Row names leave the header's first cell empty, which in two columns is half of it.
    least = max(counts) / 2
    top = next(i for i, n in enumerate(counts) if n > least or (n and width == 2 and not head[i][0]))
    above = head[top - 1] if top else []
    if any(above) and above[0] != "sep=" and width != len(above) >= max(2, width - 1):
        raise ValueError(
            f"row {top} has {len(above)} fields and the rows below have {width}: "
            f"give every column a name or, if it is a title, give header={top + 1}"
        )
    if number := next((name for name in head[top] if re.fullmatch(NUMBER_LIKE, name)), None):
        raise ValueError(
            f"row {top + 1} should name the columns, but holds the number {number!r}: add a row of names, "
            f"or give header={top + 1} if these are the names (or sep=';' for one column with decimal commas)"
        )
    return top + 1


def data_rows(records: Iterable[Iterable[str]], header: int, footer: int | None) -> list[int]:
    rows = [row for row, cells in enumerate(records, 1) if row > header and any(cells)]
    if len(rows) <= (footer or 0):
        raise ValueError(f"there are no data below the header in row {header}")
    return rows[: len(rows) - (footer or 0)]


def is_filled(column: Any) -> Any:
    return pc.not_equal(column, "") if column.type == pa.string() else column.is_valid()


def named(columns: Sequence[Any], labels: list[str], header: int) -> dict[str, Any]:
    """Without the columns that have neither a name nor values."""
    names: dict[int, str] = {}
    for j, name in enumerate(map(normalized, labels)):
        if name or pc.any(is_filled(columns[j])).as_py():
            if names and not name:
                raise ValueError(
                    f"column {j + 1} has values but no name in row {header}: "
                    "name it, or give header, the row of the names"
                )
            names[j] = name or "row"
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ValueError(
            f"row {header} has the name {repeated[0]!r} twice: "
            "rename one, or give header, the row of the names"
        )
    return {name: columns[j] for j, name in names.items()}


def refuse_footer(body: Body) -> None:
    last = [
        (column, cell) for column in body.columns.values() if (cell := column[-1].as_py()) not in ("", None)
    ]
    column, label = last[0]
    if not isinstance(label, str):
        return
    # A label that recurs is a category.
    summary = re.fullmatch(_SUMMARY, label) and pc.index(column, label).as_py() == len(column) - 1
    alone = len(last) == 1 < len(body.columns) and not re.fullmatch(NUMBER_LIKE, label)
    if summary or (alone and (" " in label or (len(column) > 1 and body.rows()[-1] - body.rows()[-2] > 1))):
        raise ValueError(
            f"row {body.rows()[-1]} starts with {label!r}, like a total or a note: give footer, the number "
            "of rows at the end to leave out, or footer=0 if it is data"
        )
