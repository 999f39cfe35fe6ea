"""A part's bytes, as DuckDB reads them and as `decode` does."""

import json
import subprocess
import sys

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcstudy.store.parquet import decode, encode
from mcstudy.store.part import Header, Part, Segment, joined, layout_for
from mcstudy.store.texts import Texts

KINDS = {"flag": "bool", "n": "int", "h": "float", "name": "text"}
CELLS = st.fixed_dictionaries(
    {
        "flag": st.none() | st.booleans(),
        "n": st.none() | st.integers(-(2**63), 2**63 - 1),
        "h": st.none() | st.floats(allow_nan=False) | st.integers(0, 9),
        "name": st.none() | st.text(max_size=3),
    }
)
ROWS = st.lists(
    st.tuples(st.none() | st.floats(allow_nan=False), st.sampled_from([None, "", "a", "é"])), min_size=1
)


def part_of(cell, rows):
    estimates, notes = zip(*rows, strict=True)
    segment = Segment(0, json.dumps(cell), "{}", 0, len(rows), [(None, len(rows))], 0)
    return Part(
        Header("m", {}, {}, [segment], KINDS, {"estimate": "float", "note": "text"}),
        {"replication": np.arange(len(rows)), "estimate": np.array(estimates, float)},
        {"note": Texts.of(notes)},
    )


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(CELLS, ROWS), min_size=1, max_size=4))
def test_every_value_and_null_survives(tmp_path_factory, pieces):
    part = joined([part_of(*piece) for piece in pieces])
    layout = layout_for(KINDS, [part.header])
    expected = [(*map(cell.get, KINDS), i, *row) for cell, rows in pieces for i, row in enumerate(rows)]
    path = tmp_path_factory.getbasetemp() / "part.parquet"
    for encoded in (encode(part, layout), encode(decode(encode(part, layout)), layout)):
        path.write_bytes(encoded.content)
        query = f"select flag, n, h, name, replication, estimate, note from '{path}'"
        assert duckdb.connect().sql(query).fetchall() == expected


@pytest.mark.parametrize("value", [0, 3, 500])
def test_constant_columns_take_next_to_no_room(value):
    part = part_of({"flag": True, "n": value, "h": value, "name": "x"}, [(value / 7, None)] * 100_000)
    assert len(encode(part, layout_for(KINDS, [part.header])).content) < 20_000


def test_a_worker_encodes_without_importing_pandas():
    script = """if True:
        import sys, numpy as np
        from mcstudy.store import parquet, part
        segment = part.Segment(0, '{"a": true, "b": "x"}', "{}", 0, 2, [(None, 2)], 0)
        header = part.Header("m", {}, {}, [segment], {"a": "bool", "b": "text"}, {})
        parquet.encode(part.Part(header, {"replication": np.arange(2)}), part.layout_for({}, [header]))
        print("pandas" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
