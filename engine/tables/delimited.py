"""A text file. Python's csv module reads its head and finds rows for messages; Arrow reads its data."""

import contextlib
import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from mcstudy.tables.columns import may_hold
from mcstudy.tables.layout import Body, data_rows, header_row, is_filled, named, normalized
from mcstudy.tables.options import Options

Source: TypeAlias = "str | pa.Buffer"  # a path, or the content

# In order of preference: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_LATE_QUOTES = r'^ \s*"(.*)"\s*$'  # a space before them hides them from the parsers
_GUESSING_ROWS = 30

csv.field_size_limit(2**31 - 1)  # under a wrong separator, a whole line is one field


@dataclass(frozen=True)
class _Text:
    data: Source
    has_quotes: bool
    sep: str
    width: int
    header: int
    header_lines: int  # up to its end; more than `header` if values hold line breaks
    footer: int | None
    block_size: int

    def parse(
        self, types: dict[str, Any], mark: str, nulls: Iterable[str], set_aside: Any = None
    ) -> pa.Table:
        """Trimmed text, or `types`. Rows of another width raise, or without threads go to `set_aside`."""
        names = list(map(str, range(self.width)))
        table = arrow_csv.read_csv(
            self.data,
            arrow_csv.ReadOptions(
                use_threads=not set_aside,
                block_size=self.block_size,
                skip_rows=self.header_lines,
                column_names=names,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.sep,
                newlines_in_values=self.has_quotes,
                ignore_empty_lines=not set_aside,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()) | types,
                null_values=list(nulls),
                decimal_point=mark or ".",
            ),
        )
        if self.header_lines > self.header or any(may_hold(each, "\n", "\r") for each in table.columns):
            self._require_closed_quotes()
        return pa.table(list(map(_trimmed_column, table.columns)), names)

    def as_numbers(self, types: dict[str, Any], mark: str, missing: Iterable[str]) -> list[Any] | None:
        """The columns, or None if a row or a value does not fit."""
        with contextlib.suppress(pa.ArrowInvalid):
            table = _without_empty_rows(whole := self.parse(types, mark, missing))
            # Once NA is null, a row of them looks empty, and a last row with them looks like a note.
            if len(table) < len(whole) or (len(table) and not _fills_last_row(table)):
                table = _without_empty_rows(self.parse(types, mark, [""]))
            if len(table):  # the cast refuses whole numbers that a float cannot hold
                return [each.cast(pa.float64()) if each.null_count else each for each in table.columns]
        return None

    def as_text(self) -> pa.Table:
        """Any file that is in order, whatever its cells hold."""
        misfits = {}

        def set_aside(row: Any) -> str:
            misfits[row.number] = row.text.replace(self.sep, "").strip()
            return "skip"

        try:
            table, footer = self.parse({}, "", [], set_aside), self.footer or 0
        except pa.ArrowInvalid:  # no data, or a stray quote: these name the row
            _ = self.rows
            self._require_closed_quotes()
            raise
        last = self.header_lines + len(table) + len(misfits)
        notes = [number for number, text in misfits.items() if text]
        table = _without_empty_rows(table)
        count = len(table) + len(notes) - footer
        return table[
            : count if count > 0 and min(notes, default=last + 1) > last - footer else len(self.rows)
        ]

    @functools.cached_property
    def rows(self) -> list[int]:
        """The numbers of the data rows, from a slow pass that refuses those of the wrong width."""
        widths = [0]

        def records() -> Iterator[Iterable[str]]:
            for record in csv.reader(_lines(self.data), delimiter=self.sep):
                widths.append(len(record))
                yield map(_trimmed, record)

        rows = data_rows(records(), self.header, self.footer)
        for row in (row for row in rows if widths[row] != self.width):
            self._require_closed_quotes(row)
            raise ValueError(
                f"row {row} has {widths[row]} fields, but the header in row {self.header} has {self.width}: "
                f"put any value that holds {self.sep!r} in quotes, with no space before them, or give header "
                "or footer if the row is not data"
            )
        return rows

    def _require_closed_quotes(self, last: int | None = None) -> None:
        """A stray quote swallows the rows after it, so a file with line breaks in values is checked."""
        complete = 0
        try:
            for _ in islice(csv.reader(_lines(self.data), delimiter=self.sep, strict=True), last):
                complete += 1
        except csv.Error:
            raise ValueError(
                f"row {complete + 1} opens a quote that does not end with its value: close it"
            ) from None


def text_body(file: Path, options: Options) -> Body:
    """Columns that start with bare numbers are parsed as such; if they do not go on so, all as text."""
    data, has_quotes, has_hex = _scanned(file, options.encoding)
    with _lines(data) as stream:
        lines = [*islice(stream, _GUESSING_ROWS + (options.header or 0)), *stream.readlines(2**14)[:170]]
    sep, width = _separator(lines, options)
    trim = _trimmed if has_quotes else str.strip
    head = [list(map(trim, record)) for record in csv.reader(lines, delimiter=sep)]
    header = header_row(head, width, options.header)
    next(islice(above := csv.reader(lines, delimiter=sep), header - 1, None))
    block_size = max(2**20, 8 * sum(map(len, lines)))
    text = _Text(data, has_quotes, sep, width, header, above.line_num, options.footer, block_size)
    types, mark, proven = _plain_numbers(head[header - 1], head[header:], sep, options)
    if has_hex:  # Arrow's integers, unlike its floats, would take 0x10 for 16
        types = {j: kind for j, kind in types.items() if kind != pa.int64()}
    columns = None if options.footer else text.as_numbers(types, mark, options.missing_marks())
    # A mark in another column may show that 1.234 was a thousand.
    if columns and (proven or not any(may_hold(column, each, each) for column in columns for each in ".,")):
        return Body(named(columns, head[header - 1], header), lambda: text.rows, sep, mark)
    return Body(named(text.as_text().columns, head[header - 1], header), lambda: text.rows, sep)


def _scanned(file: Path, encoding: str) -> tuple[Source, bool, bool]:
    """The file as UTF-8; whether it holds quotes; and 0x. Blocks spare the memory of a whole copy."""
    has_quotes = has_hex = False
    try:
        with file.open(encoding=encoding, newline="\n") as stream:
            while block := stream.read(2**17) + stream.readline():
                if "\0" in block:
                    raise ValueError("it holds NUL characters: save it as UTF-8, or give encoding='utf-16'")
                has_quotes = has_quotes or '"' in block
                # Finding one letter is far faster than finding two.
                has_hex = has_hex or any(x in block and f"0{x}" in block for x in "xX")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"cannot read it as {encoding} ({getattr(error, 'reason', error)}): "
            "save it as UTF-8, or give encoding, such as 'cp1252' or 'utf-16'"
        ) from None
    if encoding == "utf-8":
        return str(file), has_quotes, has_hex
    # In Arrow's memory, which its threads can free without Python.
    text = pa.scalar(file.read_bytes().decode(encoding), pa.large_string())
    return text.as_buffer(), has_quotes, has_hex


def _lines(data: Source) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(data), "utf-8-sig", newline="")


def _separator(lines: list[str], options: Options) -> tuple[str, int]:
    """The one that gives most rows the same number of fields (or the given header's), and that number."""
    choices = {}
    for sep in options.sep or _SEPARATORS:
        records = list(csv.reader(lines, delimiter=sep))
        widths = Counter(len(record) for record in records if "".join(record).strip())
        width = max(widths, key=lambda each: (widths[each], each), default=1)
        if options.header and options.header <= len(records):
            width = len(records[options.header - 1])
        choices[sep, width] = (width > 1, widths[width])
    sep, width = max(choices, key=choices.__getitem__)
    spaced = [" " in line.strip() for line in lines if line.strip()]
    if width == 1 and options.sep is None and spaced and all(spaced):
        raise ValueError("spaces may separate its columns: give sep=' ', or sep=',' if it has one column")
    return sep, width


def _plain_numbers(
    names: list[str], rows: list[list[str]], sep: str, options: Options
) -> tuple[dict[str, Any], str, bool]:
    """The types of the columns that start with bare numbers, their decimal mark, and whether all prove it."""
    missing, mark, types, proven = set(options.missing_marks()), "", {}, True
    if re.search("[0-9]", "".join(missing)):  # with a space beside it, Arrow would read -99 as a number
        return {}, "", True
    presumed = "" if sep == ";" or options.decimal == "," else "."
    sample = [row for row in rows[:_GUESSING_ROWS] if len(row) == len(names)]
    for j, (name, *cells) in enumerate(zip(map(normalized, names), *sample, strict=True)):
        if name in options.text or name not in (options.columns or [name]):
            continue
        values = "\n".join([*filterfalse(missing.__contains__, cells), ""])
        if re.fullmatch(r"(-?[0-9]{1,15}\n)+", values):
            types[str(j)] = pa.int64()
        for each in mark or ".,":
            if each in values and re.fullmatch(rf"(-?[0-9]+([{each}][0-9]+)?([eE][-+]?[0-9]+)?\n)+", values):
                not_thousands = re.search(rf"(?m)(^-?0|[0-9]{{4}})[{each}]|[{each}](?![0-9]{{3}}\D)", values)
                if not_thousands or each == presumed:
                    types[str(j)], mark, proven = pa.float64(), each, proven and bool(not_thousands)
    return types, mark, proven


def _trimmed(cell: str) -> str:
    return (re.sub(_LATE_QUOTES, r"\1", cell) if cell.startswith(" ") else cell).strip()


def _trimmed_column(column: Any) -> Any:
    if not may_hold(column, "\0", " ") and not may_hold(column, "\x80", "\xff"):
        return column
    if may_hold(column, '"', '"'):
        column = pc.replace_substring_regex(column, _LATE_QUOTES, r"\1")
    return pc.utf8_trim_whitespace(column)


def _without_empty_rows(table: pa.Table) -> pa.Table:
    if any(column.type != pa.string() and not column.null_count for column in table.columns):
        return table
    return table.filter(functools.reduce(pc.or_, map(is_filled, table.columns)))


def _fills_last_row(table: pa.Table) -> bool:
    return sum(column[-1].as_py() not in ("", None) for column in table.columns) >= min(2, table.num_columns)
