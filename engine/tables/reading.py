"""Reading a table once for each process and content."""

import functools
import hashlib
import os
import time
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import xxhash

from mcstudy.errors import StudyError, unknown
from mcstudy.tables.columns import typed_columns
from mcstudy.tables.delimited import text_body
from mcstudy.tables.layout import refuse_footer
from mcstudy.tables.options import Options
from mcstudy.tables.sheets import sheet_body

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
_SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_MOST_BYTES = 2**31


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str] | None = None,
    text: Iterable[str] = (),
    missing: Iterable[str] | None = None,
    header: int | None = None,
    footer: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """A CSV, Excel or Parquet file as a DataFrame of the caller's own.

    The separator, decimal mark, title rows and empty rows are worked out. Where a file could mean two
    things, StudyError names the row, the value and the option that settles it.

    columns: the only columns to read. text: columns to keep as text. missing: what marks a missing value.
    header: the row of the column names, from 1. footer: how many rows at the end are not data.
    """
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        raise StudyError(f"{file} is not a file")
    if decimal not in (None, ".", ","):
        raise StudyError(f"decimal must be '.' or ',', not {decimal!r}")
    if sep is not None and not (isinstance(sep, str) and len(sep.encode()) == 1):
        raise StudyError(f"sep must be one ASCII character, not {sep!r}")
    for name, value, least in [("header", header, 1), ("footer", footer, 0)]:
        if value is not None and not (type(value) is int and value >= least):
            raise StudyError(f"{name} must be a whole number from {least}, not {value!r}")
    options = Options(
        _names(columns), _names(text), _names(missing), header, footer, sep, decimal, encoding, sheet
    )
    try:
        return _table(file, _version(file), options).to_pandas(use_threads=False)
    except (ValueError, OSError) as error:
        raise StudyError(f"{file.name}: {error}") from None


def _names(names: Any) -> Any:
    return None if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))


def _version(file: Path) -> Hashable:
    """What changes with the file's content. Its times do only once they are older than any clock's tick."""
    status = file.stat()
    if status.st_size > _MOST_BYTES:
        raise ValueError("the file is over 2 GiB, and every worker would hold it: keep fewer rows or columns")
    if time.time() - max(status.st_mtime, status.st_ctime) > 2:
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).digest()  # type: ignore[arg-type]


@functools.lru_cache(maxsize=8)
def _table(file: Path, _version: Hashable, options: Options) -> pa.Table:
    """An Arrow table, which cannot be altered."""
    suffix = file.suffix.lower()
    if suffix in _PARQUET:
        import pyarrow.parquet as pq  # which takes longer than reading most text files

        parquet = pq.ParquetFile(file)
        _require_columns(options.columns or (), parquet.schema_arrow.names)
        return parquet.read(options.columns)
    if suffix not in _TEXT + _SHEETS:
        raise ValueError(f"a table's name must end in one of {', '.join(_TEXT + _SHEETS + _PARQUET)}")
    body = (text_body if suffix in _TEXT else sheet_body)(file, options)
    if options.footer is None:
        refuse_footer(body)
    _require_columns((*(options.columns or ()), *options.text), list(body.columns))
    return typed_columns(body, options)


def _require_columns(wanted: Iterable[str], present: list[str]) -> None:
    for name in wanted:
        if name not in present:
            raise unknown("column", name, present)
