"""A column of text as its UTF-8 bytes, which are scanned many times faster than its cells."""

from typing import Any

import numpy as np
import pyarrow as pa


def may_hold(chunk: Any, first: str, last: str) -> bool:
    """False only if no cell of the chunk has a byte from `first` to `last`."""
    _, offsets, data = chunk.buffers()
    if not len(chunk) or not data:
        return False
    start, stop = np.frombuffer(offsets, np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
    codes = np.frombuffer(data, np.uint8)[start:stop]
    above_first = codes - np.uint8(ord(first))  # lower bytes wrap round
    return bool(codes.size and above_first.min() <= ord(last) - ord(first))


def with_points(column: Any) -> Any:
    """Commas become points. No cell changes its length, so the offsets are kept."""
    chunks = []
    for chunk in column.chunks:
        valid, offsets, data = chunk.buffers()
        points = pa.py_buffer(bytes(data or b"").replace(b",", b"."))
        chunks.append(pa.StringArray.from_buffers(len(chunk), offsets, points, valid, offset=chunk.offset))
    return pa.chunked_array(chunks, pa.string())
