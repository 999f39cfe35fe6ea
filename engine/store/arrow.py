"""A part's columns as Arrow arrays. They are built on buffers, since `pa.array` would import pandas."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mcstudy.kinds import Kind, stored
from mcstudy.store.part import Header, Layout, Part
from mcstudy.store.texts import NULL, Texts

TYPES = {
    "null": pa.string(),
    "text": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
}


def table_of(part: Part, layout: Layout) -> pa.Table:
    columns = _constant_columns(part.header, layout)
    columns |= {name: _numbers(values, np.isnan(values)) for name, values in part.numbers.items()}
    columns |= {name: _texts(texts) for name, texts in part.texts.items()}
    rows = len(part)
    return pa.Table.from_arrays(
        [columns[name] if name in columns else pa.nulls(rows, TYPES[kind]) for name, kind in layout.items()],
        list(layout),
    )


def texts_of(column: pa.ChunkedArray) -> Texts:
    coded = column.dictionary_encode().combine_chunks()
    return Texts(coded.indices.fill_null(NULL).to_numpy(), Texts.of(coded.dictionary.to_pylist()).distinct)


def _constant_columns(header: Header, layout: Layout) -> dict[str, pa.Array]:
    """The columns that the footer determines."""
    segments = header.segments
    parsed = {text: json.loads(text) for text in {t for s in segments for t in (s.scenario, s.variant)}}
    cells = [
        {"seed": s.seed, "method": header.method, **parsed[s.scenario], **parsed[s.variant]} for s in segments
    ]
    rows = [segment.rows for segment in segments]
    columns = {
        name: _runs([cell.get(name) for cell in cells], rows, layout[name])
        for name in ("seed", "method", *header.parameters)
    }
    labels, counts = zip(*(target for segment in segments for target in segment.targets), strict=True)
    return columns | {"target": _runs(labels, counts, layout["target"])}


def _runs(values: Sequence[Any], counts: Sequence[int], kind: Kind) -> pa.Array:
    """Each value repeated."""
    is_null = np.array([value is None for value in values])
    if is_null.all():
        return pa.nulls(sum(counts), TYPES[kind])
    if kind == "text":
        texts = Texts.of([stored(value, kind) for value in values])
        return _texts(Texts(np.repeat(texts.codes, counts), texts.distinct))
    numbers = np.array([0 if value is None else value for value in values], kind)
    return _numbers(np.repeat(numbers, counts), np.repeat(is_null, counts) if is_null.any() else is_null)


def _numbers(values: NDArray[Any], is_null: NDArray[np.bool_]) -> pa.Array:
    validity = _bits(~is_null) if is_null.any() else None
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def _texts(texts: Texts) -> pa.Array:
    """As a dictionary, which the Parquet writer takes without hashing every row."""
    encoded = [text.encode() for text in texts.distinct]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    distinct = pa.StringArray.from_buffers(
        len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
    return pa.DictionaryArray.from_arrays(_numbers(texts.codes, texts.codes == NULL), distinct, safe=False)


def _bits(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
