"""A sheet of a workbook."""

import contextlib
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from mcstudy.errors import unknown
from mcstudy.tables.layout import Body, data_rows, header_row, named
from mcstudy.tables.options import Options


def sheet_body(file: Path, options: Options) -> Body:
    grid = [list(map(_as_text, row)) for row in _grid(file, options.sheet)]
    header = header_row(grid, len(grid[0]), options.header)
    rows = data_rows(grid, header, options.footer)
    columns = zip(*(grid[row - 1] for row in rows), strict=True)
    texts = [pa.chunked_array([column], pa.string()) for column in columns]
    return Body(named(texts, grid[header - 1], header), lambda: rows)


def _grid(file: Path, sheet: str | None) -> list[list[Any]]:
    reports_merges = file.suffix.lower() != ".ods"
    try:
        with contextlib.closing(CalamineWorkbook.from_path(file)) as book:
            names = book.sheet_names
            if sheet is not None and sheet not in names:
                raise unknown("sheet", sheet, names)
            chosen = names if sheet is None else [sheet]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=reports_merges) for name in chosen]
    except CalamineError as error:
        raise ValueError(f"cannot read it as a workbook: {error}") from None
    filled = [each for each in sheets if each.start is not None]
    # A single column beside a real table is a page of notes.
    tables = [each for each in filled if each.width > 1] or filled
    if not tables:
        raise ValueError("the sheet is empty")
    if len(tables) > 1:
        raise ValueError(
            f"several sheets hold tables: give sheet, one of {', '.join(repr(each.name) for each in tables)}"
        )
    grid: list[Any] = tables[0].to_python(skip_empty_area=False, preserve_errors=True)
    # A label merged down several rows belongs to each of them.
    for (top, left), (bottom, _) in tables[0].merged_cell_ranges if reports_merges else ():
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text  # 1.234 could be a thousand, but 1.2340 cannot
    return cell.value if isinstance(cell, CellError) else str(cell).strip()
