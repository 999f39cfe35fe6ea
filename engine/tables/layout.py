"""Finding the column names and the data in a grid of cells."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mcstudy.tables.cells import Cells
from mcstudy.tables.columns import NUMBER_LIKE, normalized

_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|sum|mean|average|summe|gesamt|totale|totaal|suma)\W*", re.IGNORECASE
)


def body_of(cells: Cells, header: int | None, footer: int | None) -> tuple[pa.Table, NDArray[np.int64]]:
    """The named columns of text, without empty rows, and each row's number in the file."""
    filled = np.array([pc.binary_length(column).to_numpy() > 0 for column in cells.columns])
    counts = filled.sum(axis=0)
    top = _header_place(cells, counts, header)
    if footer:
        occupied = np.sort(np.r_[cells.rows[counts > 0], list(cells.misfits)])
        end = occupied[-min(footer, len(occupied))]
    else:
        end = np.inf
    for row, fields in cells.misfits.items():
        if cells.rows[top] < row < end:
            raise ValueError(
                f"row {row} has {fields} fields, but the header in row {cells.rows[top]} has "
                f"{len(cells.columns)}: put any value that holds {cells.sep!r} in quotes, with no space "
                "before them, or give header or footer if the row is not data"
            )
    kept = (counts > 0) & (cells.rows > cells.rows[top]) & (cells.rows < end)
    if not kept.any():
        raise ValueError(f"there are no data below the header in row {cells.rows[top]}")
    names = _names(cells, top, (filled & kept).any(axis=1), header is None)
    places = np.flatnonzero(kept)
    body = pa.table({name: cells.columns[j] for j, name in names.items()})
    body = body.slice(places[0], len(places)) if np.ptp(places) < len(places) else body.take(places)
    if footer is None:
        _refuse_footer(body, cells.rows[kept])
    return body, cells.rows[kept]


def _header_place(cells: Cells, counts: NDArray[np.int64], header: int | None) -> int:
    """Unless it is given, the header is the first row that is more than half full."""
    if not counts.any():
        raise ValueError("every cell is empty")
    if header is not None:
        places = np.flatnonzero((cells.rows == header) & (counts > 0))
        if not places.size:
            raise ValueError(f"header is {header}, but that row is empty or past the end")
        return int(places[0])
    # Row names leave the header's first cell empty, which in two columns is half of it.
    named = counts + (pc.binary_length(cells.columns[0]).to_numpy() == 0) * (counts > 0) * (
        len(cells.columns) == 2
    )
    top = int(np.argmax(named > counts.max() / 2))
    above = int(cells.rows[top]) - 1
    if cells.misfits.get(above, 0) >= max(2, len(cells.columns) - 1):
        raise ValueError(
            f"row {above} has {cells.misfits[above]} fields and the rows below have {len(cells.columns)}: "
            f"give every column a name or, if it is a title, give header={above + 1}"
        )
    return top


def _names(cells: Cells, top: int, used: NDArray[np.bool_], guessed: bool) -> dict[int, str]:
    row = cells.rows[top]
    names: dict[int, str] = {}
    for j, column in enumerate(cells.columns):
        name = normalized(column[top].as_py())
        if guessed and re.fullmatch(NUMBER_LIKE, name):
            raise ValueError(
                f"row {row} should name the columns, but holds the number {name!r}: add a row of names, "
                f"or give header={row} if these are the names (or sep=';' for one column with decimal commas)"
            )
        if used[j] and not name and names:
            raise ValueError(
                f"column {j + 1} has values but no name in row {row}: "
                "name it, or give header, the row of the names"
            )
        if name or used[j]:
            names[j] = name or "row"
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ValueError(
            f"row {row} has the name {repeated[0]!r} twice: rename one, or give header, the row of the names"
        )
    return names


def _refuse_footer(body: pa.Table, rows: NDArray[np.int64]) -> None:
    last = [(column, cell) for column in body.columns if (cell := column[-1].as_py())]
    column, label = last[0]
    # A label that recurs is a category.
    summary = _SUMMARY.fullmatch(label) and pc.index(column, label).as_py() == len(body) - 1
    note = (
        len(last) == 1 < body.num_columns
        and not re.fullmatch(NUMBER_LIKE, label)
        and (" " in label or np.ptp(rows[-2:]) > 1)
    )
    if summary or note:
        raise ValueError(
            f"row {rows[-1]} starts with {label!r}, like a total or a note: give footer, the number of rows "
            "at the end to leave out, or footer=0 if it is data"
        )
