"""A part as the bytes of a Parquet file, and back."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray

from mcstudy.errors import StudyError
from mcstudy.rows import MESSAGE_COLUMNS
from mcstudy.store.arrow import table_of, texts_of
from mcstudy.store.manifest import FORMAT, check_format
from mcstudy.store.part import Header, Layout, Part, Segment

ROWS_PER_GROUP = 1 << 18
# The footer holds the digest of the whole file, taken while these zeros stood in its place.
_CHECKSUM_MARK, _BLANK = b"mcstudy-xxh3:", b"0" * 16


class Damaged(StudyError):
    """A file in replications/ is not a whole part."""


@dataclass(frozen=True)
class Encoded:
    header: Header
    layout: Layout
    content: bytes | bytearray


def encode(part: Part, layout: Layout) -> Encoded:
    header, table, sink = part.header, table_of(part, layout), pa.BufferOutputStream()
    texts = [name for name, kind in layout.items() if kind in ("text", "null")]
    counters = [name for name in ("replication", "group") if name in layout]
    varying = [name for name, values in part.numbers.items() if not _is_mostly_runs(values)]
    runs = layout.keys() - {*texts, *counters, *varying}
    with pq.ParquetWriter(
        sink,
        table.schema,
        store_schema=False,  # so that readers see plain types, not dictionaries
        use_dictionary=texts,
        column_encoding=dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        # On runs of one number this is twice as fast as a dictionary. Level 1 crawls on small integers.
        compression={name: "zstd" if name in runs else "none" for name in layout},
        compression_level={name: 1 if layout[name] == "float" else 3 for name in runs},
        write_statistics=False,
        write_page_checksum=True,
        write_batch_size=1 << 13,
        max_rows_per_page=1 << 17,
    ) as writer:
        writer.write_table(table, row_group_size=ROWS_PER_GROUP)
        writer.add_key_value_metadata(
            {"mcstudy": _footer(header, layout), "checksum": _CHECKSUM_MARK + _BLANK}
        )
    content = bytearray(sink.getvalue())
    at = content.rindex(_CHECKSUM_MARK) + len(_CHECKSUM_MARK)
    content[at : at + len(_BLANK)] = xxhash.xxh3_64_hexdigest(content).encode()
    return Encoded(header, layout, content)


def _is_mostly_runs(values: NDArray[Any]) -> bool:
    step = len(values) // 256 + 1
    bits = values.view(np.int64)  # so that NaN equals NaN
    return int(np.count_nonzero(bits[:-1:step] == bits[1::step])) * step > 0.9 * len(values)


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
    outputs = [name for name, kind in header.outputs.items() if name != "target" and kind != "null"]
    names = list(dict.fromkeys(["replication", *outputs, *MESSAGE_COLUMNS]))
    table = pq.ParquetFile(pa.BufferReader(encoded.content)).read(names)
    part = Part(header, {})
    for name in names:
        if encoded.layout[name] != "text":
            part.numbers[name] = table[name].to_numpy()
        elif table[name].null_count < len(table):
            part.texts[name] = texts_of(table[name])
    return part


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
