import datetime
import os
import time
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import FOLDER

from mcstudy import Study, read_table, run
from mcstudy.tables import reading

CLEAN = 'name,dose,income,smoker\nJosé,0.5,1234,true\n"Lee, Bo",1.125,56000,false\nKim,,-7,true\n'
SEMICOLONS = "name;dose;income;smoker\nJosé;0,5;1234;true\nLee, Bo;1,125;56000;false\nKim;;-7;true\n"
WANTED = pd.DataFrame(
    {
        "name": ["José", "Lee, Bo", "Kim"],
        "dose": [0.5, 1.125, np.nan],
        "income": [1234, 56000, -7],
        "smoker": [True, False, True],
    }
)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, **options)

    return write_and_read


SAME = {
    "clean": (CLEAN, {}),
    "BOM and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "CR and no last line end": (CLEAN.replace("\n", "\r").rstrip(), {}),
    "decimal commas": (SEMICOLONS, {}),
    "thousands points": (SEMICOLONS.replace("1234", "1.234").replace("56000", "56.000"), {}),
    "thousands spaces": (SEMICOLONS.replace("56000", "56\u202f000"), {}),
    "thousands commas": (CLEAN.replace("56000", '"56,000"'), {}),
    "tabs": (SEMICOLONS.replace(";", "\t"), {}),
    "title": ("Trial 7, wave 2\n\n" + CLEAN, {}),
    "padded title": ("Trial 7;;;\n;;;\n" + SEMICOLONS, {}),
    "sep line": ("sep=;\n" + SEMICOLONS, {}),
    "empty rows": (CLEAN.replace("\nKim", "\n\n   \n,,,\nKim") + ",,,\n\n", {}),
    "empty columns": ("".join(f",{line},\n" for line in CLEAN.splitlines()), {}),
    "spaces": (SEMICOLONS.replace(";", " ; ").replace("true", ' "TRUE"'), {}),
    "typography": (unicodedata.normalize("NFD", CLEAN).replace("-7", "−7").replace(" Bo", "\u00a0Bo"), {}),
    "missing marks": (CLEAN.replace(",,", ",n/a,"), {}),
    "own missing mark": (CLEAN.replace(",,", ",-99,"), {"missing": [-99]}),
    "header given": ("a,b,c,d\n" + CLEAN, {"header": 2}),
    "footer given": (CLEAN + "Total,1.625,57227,\n\nSource: a survey\n", {"footer": 2}),
    "encoding given": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "columns given": (CLEAN.replace("\n", ",5%\n").replace("r,5%", "r,rate"), {"columns": list(WANTED)}),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_file_as_people_save_it_gives_the_clean_table(read, variant):
    content, options = SAME[variant]
    pd.testing.assert_frame_equal(read(content, **options), WANTED, check_exact=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1.234;5\n2.500;6\n", r"row 2, column 'a': '1.234' could be read two ways: give decimal"),
        ('a,b\n7,5\n"1,234",6\n', r"row 3, column 'a': '1,234' could be read two ways"),
        ('a,b\n1.234,"1,5"\n2.500,"2,4"\n', "'1.234' could be read two ways"),
        ("a;b\n12345678901234567890;5\n1.234;6\n", r"row 3, column 'a': '1.234' could be read two ways"),
        ("a;b\n1,5;1\n2,5;1\n2.5;1\n", r"row 4, column 'a': '2.5' is not a number"),
        ("a,b\n1,2\n\n3,about 4\n5,6\n", r"row 4, column 'b': 'about 4' is not a number.*text=\['b'\]"),
        ("a,b\n1,5%\n2,7%\n", "'5%' is not a number"),
        ("a,b\nkg,m\n1,2\n3,4\n", "row 2, column 'a': 'kg'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3 has 3 fields, but the header in row 1 has 2"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "row 4 has 2 fields"),
        ("a,b\n1,5,2\n3,5,4\n", "row 1 has 2 fields and the rows below have 3"),
        ("a,b\nr,x,y\ns,z,w\n", "row 1 has 2 fields and the rows below have 3"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "row 3 opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "row 2 opens a quote"),
        ("1,2\n3,4\n", "row 1 should name the columns"),
        ("a,b,a\n1,2,3\n", "the name 'a' twice"),
        ("a,b,c,\n1,2,3,\n4,5,6,note\n", "column 4 has values but no name"),
        ("g,x\na,1\nb,2\nTotal,3\n", "row 4 starts with 'Total'.*footer"),
        ("g,x\na,1\nb,2\nSource: a survey,\n", "row 4 starts with 'Source"),
        ("g,x,y\na,1,2\nb,2,2\nc,4,1\n,7,5\n", "row 5 holds the sums"),
        ("country,x\nDE,1\nNA,2\n", "'NA' may be a code"),
        ("x y\na 1\nb 2\n", "give sep=' '"),
        ("a,b\n", "no data"),
        ("\n \n", "empty"),
        ("a,b\né,1\n".encode("cp1252"), "give encoding"),
        ("a,b\n1,2\n".encode("utf-16-le"), "encoding='utf-16'"),
    ],
)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options", "wanted"),
    [
        ("a;b\n1.234;5\n", {"decimal": "."}, {"a": [1.234], "b": [5]}),
        ("a;b\n1.234;5\n", {"decimal": ","}, {"a": [1234], "b": [5]}),
        ("a,b\n1.234,5\n", {}, {"a": [1.234], "b": [5]}),
        ("a|b\n1.234|1.000.000\n", {}, {"a": [1234], "b": [1000000]}),
        ("a\tb\n1.234\t0,5\n", {}, {"a": [1234], "b": [0.5]}),
        ("a;b\n−3;t\ninf;f\n", {}, {"a": [-3, np.inf], "b": ["t", "f"]}),
        ("a\nTRUE\nFalse\n10\n", {"footer": 1}, {"a": [True, False]}),
        ("a\ntrue\nfalse\n1\n", {}, {"a": ["true", "false", "1"]}),
        ("x\n1\n2,5\n3\n", {}, {"x": [1, 2.5, 3]}),
        ('"","x"\n"a",1\n"b",2\n', {}, {"row": ["a", "b"], "x": [1, 2]}),
        ("zip,x\n007,1\n", {"text": "zip"}, {"zip": ["007"], "x": [1]}),
        ("id,x\n12345678901234567890123,1\n", {}, {"id": ["12345678901234567890123"], "x": [1]}),
        ("c,x\nDE,None\nNA,None\n", {"missing": []}, {"c": ["DE", "NA"], "x": ["None", "None"]}),
        ("c,2020\nTotal,1\n", {"header": 1, "footer": 0}, {"c": ["Total"], "2020": [1]}),
        ('a,b\n1,"x\ny, z"\n', {}, {"a": [1], "b": ["x\ny, z"]}),
        ("a,b\n2024-01-02,01.02.2024\n", {}, {"a": [pd.Timestamp("2024-01-02")], "b": ["01.02.2024"]}),
    ],
)
def test_options_and_types(read, content, options, wanted):
    assert read(content, **options).to_dict("list") == wanted


@pytest.mark.parametrize("name", ["mtcars", "pbc", "un", "longley"])
def test_real_tables_read_as_in_pandas(name):
    path = FOLDER / "data" / f"{name}.csv"
    pd.testing.assert_frame_equal(read_table(path), pd.read_csv(path), rtol=1e-14)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.integers(-(2**62), 2**62)), min_size=1, max_size=3),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("|", ".")]),
)
def test_numbers_survive_exactly(tmp_path_factory, rows, marks):
    frame, path = (
        pd.DataFrame([(0.25, 1), *rows], columns=["x", "k"]),
        tmp_path_factory.getbasetemp() / "t.csv",
    )
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    pd.testing.assert_frame_equal(read_table(path, footer=0), frame, check_exact=True)


def test_excel(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "table.XLSX"
    book.active.append(["Notes on the data"])
    sheet = book.create_sheet("data")
    for row in [
        ["Trial 7"],
        [],
        ["x", "y", "day"],
        [1.234, "2,5", datetime.date(2024, 1, 2)],
        [],
        [2.125, "3", None],
    ]:
        sheet.append([None, *row])
    book.save(path)
    wanted = pd.DataFrame(
        {"x": [1.234, 2.125], "y": [2.5, 3], "day": np.array(["2024-01-02", "NaT"], "M8[us]")}
    )
    pd.testing.assert_frame_equal(read_table(path), wanted)
    book.create_sheet("more").append(["a", "b"])
    book.save(path)
    with pytest.raises(ValueError, match="give sheet, one of 'data', 'more'"):
        read_table(path)
    pd.testing.assert_frame_equal(read_table(path, sheet="data"), wanted)


def test_a_merged_label_fills_its_rows_and_an_error_cell_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Title"], ["group", "x"], ["a", 1], [None, 2], ["b", 5]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("A3:A4")
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").to_dict("list") == {"group": ["a", "a", "b"], "x": [1, 2, 5]}
    book.active["B4"] = "#DIV/0!"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="row 4, column 'x': '#DIV/0!'"):
        read_table(tmp_path / "t.xlsx")


def test_a_study_resamples_a_table_given_as_a_parameter(tmp_path):
    (tmp_path / "t.csv").write_text(SEMICOLONS, "utf-8")
    study = Study()

    @study.setup
    def incomes(path: Path):
        return read_table(path)["income"].to_numpy()

    @study.generate(vectorized=True)
    def draw(rng, incomes):
        return rng.choice(incomes, 1)

    @study.method(vectorized=True)
    def first(data):
        return data[:, 0]

    results = run(study, path=str(tmp_path / "t.csv"), replications=50, jobs=1, out=tmp_path / "r")
    assert set(results.replications["estimate"]) == set(WANTED["income"])


def test_parquet_keeps_its_types(tmp_path):
    frame = WANTED.astype({"name": "category"})
    frame.to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet"), frame)
    assert list(read_table(tmp_path / "t.parquet", columns=["income", "dose"])) == ["income", "dose"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.xlsx", {}, "cannot read it as a workbook"),
        ("t.parquet", {}, "t.parquet: .*[Pp]arquet"),
        ("t.dta", {}, "must end in one of .csv"),
        ("t.csv", {"columns": ["Dose"]}, "unknown column 'Dose'; did you mean 'dose'"),
        ("t.csv", {"header": 0}, "header must be a whole number from 1"),
        ("t.csv", {"header": 9}, "past the end"),
        ("t.csv", {"sep": "; "}, "sep must be one"),
    ],
)
def test_wrong_formats_and_options(read, name, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, name, **options)


@pytest.mark.parametrize("age", [0, 100])
def test_a_file_is_parsed_once_until_it_changes(tmp_path, monkeypatch, age):
    path, parses, parse, now = tmp_path / "t.csv", [], reading.text_body, time.time
    monkeypatch.setattr(reading, "text_body", lambda *arguments: parses.append(1) or parse(*arguments))
    monkeypatch.setattr(time, "time", lambda: now() + age)
    path.write_text(CLEAN)
    os.utime(path, (now() - 50, now() - 50) if age else None)
    for _ in range(3):
        table = read_table(path)
        pd.testing.assert_frame_equal(table, WANTED)
        table.loc[0, "income"], table.loc[0, "name"] = 0, "altered"
        table["dose"].array[0] = 9
    assert len(parses) == 1
    path.write_text(CLEAN.replace("1234", "4321"))
    assert read_table(path)["income"][0] == 4321


@pytest.mark.parametrize(("cell", "value"), [(" 2,25\u00a0", 2.25), ("NA", np.nan), ("1.234,5", 1234.5)])
def test_one_untidy_cell_far_down_a_clean_file_is_noticed(read, cell, value):
    table = read("id;dose\r\n" + "7;0,5\r\n" * 30_000 + f"8;{cell}\r\n9;1,5")
    np.testing.assert_array_equal(table["dose"], [0.5] * 30_000 + [value, 1.5])


@pytest.mark.parametrize(
    ("end", "options", "wanted"),
    [
        ("8;9\n;\n", {}, [8, 9]),
        ("8;2,5\n", {}, [8, 2.5]),
        ("NA;NA\n", {}, [np.nan, np.nan]),
        ("8; -99\n", {"missing": [-99]}, [8, np.nan]),
        ("8;\n1;9007199254740993\n", {}, [1, "9007199254740993"]),
        ("8;9\nA note\n", {"footer": 1}, [8, 9]),
    ],
)
def test_whole_numbers_at_the_top_do_not_decide_what_follows(read, end, options, wanted):
    table = read("a;b\n" + "7;5\n" * 300 + end, **options)
    assert [table["a"].iloc[-1], table["b"].iloc[-1]] == pytest.approx(wanted, nan_ok=True)
    assert (table["b"].dtype == np.int64) == isinstance(wanted[1], int)


def test_a_point_far_down_a_column_of_decimal_commas_is_no_decimal_point(read):
    assert read("a;b\n" + "7;0,5\n" * 300 + "8;1.234\n")["b"].iloc[-1] == 1234


def test_line_breaks_in_values_across_the_blocks_of_a_large_file(read):
    table = read("sep=,\na,b,c\n" + '0.5,"x\n1,y",2\n' * 200_000)
    assert (len(table), set(table["b"])) == (200_000, {"x\n1,y"})


@pytest.mark.parametrize(
    ("end", "footer", "message"),
    [
        ("", 0, "no data"),
        ("\n1,2\nnote\n\n\n3,4\n", 1, "row 5 has 1 fields"),
        ('\n1,2\n3,"x\n' + "4,y\n" * 600_000, 0, "row 5 opens a quote"),
    ],
    ids=["header alone", "note above the footer", "quote open over several blocks"],
)
def test_faults_below_a_title(read, end, footer, message):
    with pytest.raises(ValueError, match=message):
        read("Title\n\na,b" + end, footer=footer, sep=",", header=3)


@pytest.mark.parametrize("cell", ["0x10", "0X1F"])
def test_hexadecimal_far_down_whole_numbers_is_no_number(read, cell):
    with pytest.raises(ValueError, match=f"row 302, column 'x': '{cell}' is not a number"):
        read("x,y\n" + "1,2\n" * 300 + f"{cell},3\n")


def test_a_label_with_0x_leaves_whole_numbers_whole(read):
    wanted = pd.DataFrame({"grid": ["10x10", "20x20"], "n": [100, 400]})
    pd.testing.assert_frame_equal(read("grid,n\n10x10,100\n20x20,400\n"), wanted)
