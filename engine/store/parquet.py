"""A part as the bytes of a Parquet file, and back."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray

from mcstudy.errors import StudyError
from mcstudy.kinds import Kind, stored
from mcstudy.rows import MESSAGE_COLUMNS
from mcstudy.store.manifest import FORMAT, check_format
from mcstudy.store.part import Header, Layout, Part, Segment

ROWS_PER_GROUP = 1 << 18
_TYPES = {
    "null": pa.string(),
    "text": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
}
# The footer holds the digest of the whole file, taken while these zeros stood in its place.
_CHECKSUM_MARK, _BLANK = b"mcstudy-xxh3:", b"0" * 16


class Damaged(StudyError):
    """A file in replications/ is not a whole part."""


@dataclass(frozen=True)
class Encoded:
    header: Header
    layout: Layout
    content: bytes


def encode(part: Part, layout: Layout) -> Encoded:
    header, rows = part.header, len(part.numbers["replication"])
    constants = _constant_columns(header, layout)
    columns = {}
    for name, kind in layout.items():
        if name in constants:
            columns[name] = constants[name]
        elif name in part.numbers:
            columns[name] = pa.array(part.numbers[name], from_pandas=True)
        else:
            columns[name] = (
                _text_column(part.texts[name], rows) if part.texts.get(name) else pa.nulls(rows, _TYPES[kind])
            )
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        table.schema,
        store_schema=False,  # so that readers see plain types, not dictionaries
        use_dictionary=[name for name in layout if name not in part.numbers],
        column_encoding={name: "DELTA_BINARY_PACKED" for name in ("replication", "group") if name in layout},
        compression={name: "snappy" if name.startswith("truth") else "none" for name in layout},
        write_statistics=False,
        write_page_checksum=True,
        write_batch_size=1 << 13,
    ) as writer:
        writer.write_table(table, row_group_size=ROWS_PER_GROUP)
        writer.add_key_value_metadata(
            {"mcstudy": _footer(header, layout), "checksum": _CHECKSUM_MARK + _BLANK}
        )
    content = bytearray(sink.getvalue())
    at = content.rindex(_CHECKSUM_MARK) + len(_CHECKSUM_MARK)
    content[at : at + len(_BLANK)] = xxhash.xxh3_64_hexdigest(content).encode()
    return Encoded(header, layout, bytes(content))


def verified(path: Path) -> Encoded:
    """Read a part, checking every byte of it."""
    content = path.read_bytes()
    at = content.rfind(_CHECKSUM_MARK) + len(_CHECKSUM_MARK)
    state, view = xxhash.xxh3_64(), memoryview(content)
    for piece in (view[:at], _BLANK, view[at + len(_BLANK) :]):
        state.update(piece)
    if state.hexdigest().encode() != content[at : at + len(_BLANK)]:
        raise Damaged(f"{path} is damaged: it does not match its checksum")
    footer = json.loads(pq.read_metadata(pa.BufferReader(content)).metadata[b"mcstudy"])
    check_format(footer.pop("format"), path)
    layout, scenarios, variants = footer.pop("layout"), footer.pop("scenarios"), footer.pop("variants")
    footer["segments"] = [
        Segment(seed, scenarios[scenario], variants[variant], *rest)
        for seed, scenario, variant, *rest in footer["segments"]
    ]
    return Encoded(Header(**footer), layout, content)


def decode(encoded: Encoded) -> Part:
    header = encoded.header
    names = ["replication", *(name for name in header.outputs if name != "target"), *MESSAGE_COLUMNS]
    table = pq.ParquetFile(pa.BufferReader(encoded.content)).read(names)
    part = Part(header, {})
    for name in names:
        if encoded.layout[name] != "text":
            part.numbers[name] = table[name].to_numpy()
        elif table[name].null_count < len(table):
            rows = np.flatnonzero(table[name].is_valid().to_numpy())
            part.texts[name] = dict(zip(rows.tolist(), table[name].take(rows).to_pylist(), strict=True))
    return part


def column_of(values: Sequence[Any], kind: Kind) -> pa.Array:
    return pa.array([stored(value, kind) for value in values], _TYPES[kind])


def schema_of(layout: Layout) -> pa.Schema:
    return pa.schema({name: _TYPES[kind] for name, kind in layout.items()})


def _footer(header: Header, layout: Layout) -> str:
    scenarios: dict[str, int] = {}
    variants: dict[str, int] = {}
    segments = [
        (
            s.seed,
            scenarios.setdefault(s.scenario, len(scenarios)),
            variants.setdefault(s.variant, len(variants)),
            *s[3:],
        )
        for s in header.segments
    ]
    fields = {field.name: getattr(header, field.name) for field in dataclasses.fields(header)}
    tables = {"segments": segments, "scenarios": list(scenarios), "variants": list(variants)}
    return json.dumps({"format": FORMAT, "layout": layout, **fields, **tables}, separators=(",", ":"))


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
    """Each value repeated, as a dictionary, which the writer takes without hashing every row."""
    distinct: dict[Any, int] = {}
    codes = [-1 if v is None else distinct.setdefault(stored(v, kind), len(distinct)) for v in values]
    if not distinct:
        return pa.nulls(sum(counts), _TYPES[kind])
    return _coded(np.repeat(np.array(codes, np.int32), counts), pa.array(distinct, _TYPES[kind]), -1 in codes)


def _text_column(texts: dict[int, str], rows: int) -> pa.Array:
    distinct: dict[str, int] = {}
    codes = np.full(rows, -1, np.int32)
    codes[list(texts)] = [distinct.setdefault(text, len(distinct)) for text in texts.values()]
    return _coded(codes, pa.array(distinct, pa.string()), True)


def _coded(codes: NDArray[np.int32], dictionary: pa.Array, has_nulls: bool) -> pa.Array:
    return pa.DictionaryArray.from_arrays(
        pa.array(codes, mask=codes < 0 if has_nulls else None), dictionary, safe=False
    )
