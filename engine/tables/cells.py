"""A text file or a sheet as a grid of trimmed text."""

import contextlib
import csv
import io
import itertools
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook, CellError

from mcstudy.errors import unknown
from mcstudy.tables.raw import may_hold

# In order of preference: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"


@dataclass(frozen=True)
class Cells:
    columns: list[Any]
    rows: NDArray[np.int64]  # each row's number in the file, from 1
    misfits: dict[int, int]  # the number of fields in each row that is too short or long for the grid
    sep: str | None  # None for a sheet


def _as_utf8(file: Path, encoding: str) -> tuple[pa.Buffer, int]:
    """The text with a plain line end after each line, and their number.

    It is read in pieces that stay in the cache: fresh memory for whole copies costs as much as parsing.
    """
    out, lines, last, blank = pa.BufferOutputStream(), 0, "", True
    try:
        with file.open(encoding=encoding) as stream:
            while piece := stream.read(2**16):
                if "\0" in piece:
                    raise ValueError(
                        "it holds NUL characters: save it as UTF-8 text, or give encoding='utf-16'"
                    )
                out.write(data := piece.encode())
                lines += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                last, blank = piece[-1], blank and piece.isspace()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"cannot read it as {encoding} ({getattr(error, 'reason', error)}): "
            "save it as UTF-8, or give encoding, such as 'cp1252' or 'utf-16'"
        ) from None
    if blank:
        raise ValueError("the file is empty")
    lines += out.write(b"" if last == "\n" else b"\n")
    return out.getvalue(), lines


def text_cells(file: Path, sep: str | None, encoding: str, header: int | None) -> Cells:
    data, lines = _as_utf8(file, encoding)
    first_lines = itertools.islice(
        io.BufferedReader(pa.BufferReader(data[: min(len(data), 2**22)])), 200 + (header or 0)
    )
    head = b"".join(line for line in first_lines if line.endswith(b"\n")).decode() or "\n"
    layouts = {each: _usual_width(head, each, header) for each in sep or _SEPARATORS}
    chosen = max(layouts, key=lambda each: (layouts[each][0] > 1, layouts[each][1]))
    width = layouts[chosen][0]
    if width == 1 and sep is None and all(" " in line.strip() for line in head.split("\n") if line.strip()):
        raise ValueError("spaces may separate its columns: give sep=' ', or sep=',' if it has one column")
    table, misfits = _parsed(data, chosen, width)
    rows = np.delete(np.arange(1, len(table) + len(misfits) + 1), np.array(list(misfits), int) - 1)
    if len(table) + len(misfits) < lines:
        _require_closed_quotes(data.to_pybytes().decode(), chosen)
    columns = [pa.chunked_array(map(_trimmed, column.chunks), pa.string()) for column in table.columns]
    return Cells(columns, rows, {row: fields for row, fields in misfits.items() if fields}, chosen)


def _parsed(data: bytes | pa.Buffer, sep: str, width: int) -> tuple[pa.Table, dict[int, int]]:
    """The rows of `width` fields, and the number of fields in the others: 0 if they are blank."""
    misfits, names = {}, [str(i) for i in range(width)]

    def set_aside(row: Any) -> str:
        misfits[row.number] = row.actual_columns if row.text.replace(sep, "").strip() else 0
        return "skip"

    table = arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=sep, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table, misfits


def _usual_width(head: str, sep: str, header: int | None) -> tuple[int, int]:
    """The commonest number of fields in a row, or the given header's, and how many rows have it."""
    single, misfits = _parsed(head.encode(), sep, 1)
    widths = Counter(fields for fields in misfits.values() if fields)
    widths[1] = sum(bool(cell.strip()) for cell in single[0].to_pylist())
    width = misfits.get(header) or 1 if header else max(widths, key=lambda each: (widths[each], each))
    return width, widths[width]


def _require_closed_quotes(text: str, sep: str) -> None:
    """Arrow lets a stray quote swallow the rows after it, so a file with line breaks in values is checked."""
    complete = 0
    try:
        for _ in csv.reader(io.StringIO(text), delimiter=sep, strict=True):
            complete += 1
    except csv.Error:
        raise ValueError(
            f"row {complete + 1} opens a quote that does not end with its value: close it"
        ) from None


def _trimmed(chunk: Any) -> Any:
    """Without surrounding space, or the quotes that a leading space hid from the parser."""
    if not may_hold(chunk, "\0", " ") and not may_hold(chunk, "\x80", "\xff"):
        return chunk
    trimmed, late = pc.utf8_trim_whitespace(chunk), pc.starts_with(chunk, " ")
    if not pc.any(late).as_py():
        return trimmed
    return pc.if_else(late, pc.replace_substring_regex(trimmed, '^"(.*)"$', r"\1"), trimmed)


def sheet_cells(file: Path, sheet: str | None) -> Cells:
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
    columns = [
        pa.chunked_array([list(map(_as_text, column))], pa.string()) for column in zip(*grid, strict=True)
    ]
    return Cells(columns, np.arange(1, len(grid) + 1), {}, None)


def _as_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text  # 1.234 could be a thousand, but 1.2340 cannot
    return cell.value if isinstance(cell, CellError) else str(cell).strip()
