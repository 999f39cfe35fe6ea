import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from estimates import HOSTILE, shrinkage_study, table
from markdown_it import MarkdownIt
from rich.cells import cell_len

from mcstudy.analysis import Analysis, Description, format_estimate, format_table, summarize

PRINTABLE = HOSTILE.replace("\x1b", "\\x1b")


@pytest.fixture
def hostile():
    columns = {"estimate": [-1.0, -2.0], HOSTILE: [1.0, 2.0]}
    return summarize(table({HOSTILE: columns, "*b*\nc": columns}, note="@" + HOSTILE))


@pytest.mark.parametrize(
    ("value", "mcse", "expected"),
    [
        (0.94312, 0.00733, "0.9431 (0.0073)"),
        (1.23456, 0.0996, "1.23 (0.10)"),
        (12345.6, 234.0, "12350 (230)"),
        (-0.00001, 0.02, "0.000 (0.020)"),
        (1e9 + 0.12345, 0.011, "1000000000.123 (0.011)"),
        (1.2345e-9, 2.1e-11, "1.234e-9 (2.1e-11)"),
        (4.567e12, 3e10, "4.567e12 (3.0e10)"),
        (1.0, 0.0, "1 (0)"),
        (1e9 + 0.5, 0.0, "1000000000.5 (0)"),
        (2.5, np.nan, "2.5 (n/a)"),
        (np.inf, np.nan, "inf (n/a)"),
    ],
)
def test_digits_are_those_the_mcse_supports(value, mcse, expected):
    assert format_estimate(value, mcse) == expected


@pytest.mark.parametrize("width", [80, 120])
def test_the_terminal_table_fits_and_shows_constants_once(width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    summary = summarize(shrinkage_study(sizes=[777]).replace({"noisy": "噪声"}))
    shown = format_table(summary, measures="all")
    assert max(map(cell_len, shown.splitlines())) <= width
    assert shown.count("n=777") == 1 and not re.search(r"^n ", shown, re.MULTILINE)
    assert all(format_estimate(row.value, row.mcse) in shown for row in summary.itertuples())


def test_default_measures_suit_the_study():
    def headers(columns):
        return next(csv.reader(io.StringIO(format_table(summarize(table({"a": columns})), "csv"))))[1:]

    assert headers({"estimate": [1, 2, np.nan], "truth": 1}) == [
        "bias",
        "empirical_se",
        "rmse",
        "failure_rate",
    ]
    assert headers({"p_value": [0.1, 0.01]}) == ["rejection"]
    assert headers({"loss": [1.0, 2]}) == ["mean_loss", "sd_loss"]


def test_max_rows_says_what_is_left_out():
    shown = format_table(summarize(shrinkage_study()), "markdown", ["bias"], max_rows=3)
    assert shown.count("\n|") == 4 and "First 3 of 16 rows" in shown


def test_close_parameter_values_stay_distinct():
    shown = format_table(summarize(shrinkage_study(factors=[0.5, 0.50000001])))
    assert "0.50000001" in shown


def test_labels_stay_text_in_the_terminal(hostile):
    shown = format_table(hostile)
    assert PRINTABLE in shown and "*b*\\nc" in shown and "\x1b" not in shown


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_labels_stay_text_in_pages(hostile, format):
    shown = format_table(hostile, format)
    page = ElementTree.fromstring(f"<p>{MarkdownIt('js-default', {'html': True}).render(shown)}</p>")
    assert {node.tag for node in page.iter()} <= {"p", "table", "caption", "thead", "tbody", "tr", "th", "td"}
    assert [row[0].text for row in page.iter("tr")] == ["method", PRINTABLE, "*b*\\nc"]


def test_labels_stay_text_in_latex(hostile):
    shown = format_table(hostile, "latex")
    assert r"\$\textbackslash{}frac\{\$ a\_b \& 50\% \textbar{}" in shown and "\n{*}b{*}" in shown
    assert "$-1.50$ $(0.50)$" in shown


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="no pdflatex on PATH")
def test_latex_tables_compile_and_stay_on_the_page(tmp_path):
    names = ["[a]*b_c & 50% #1 {y} ~^\\ <>|", 'a--b "q"', "Müller ß", "σ², β₁ ≤ Σ − ∞, Α ο", "-1"]
    scales = zip(names, [1, 1e-9, 1e12, -1, 0], strict=True)
    awkward = table({name: {"estimate": np.arange(3.0) * scale, "x": -np.inf} for name, scale in scales})
    long = shrinkage_study(factors=np.linspace(0.1, 1, 20), replications=20)
    frames = [awkward, awkward[:0], shrinkage_study(), long]
    tables = [format_table(summarize(frame), "latex") for frame in frames]
    lines = [r"\documentclass{article}", r"\begin{document}", *tables, r"\end{document}"]
    (tmp_path / "t.tex").write_text("\n".join(lines), "utf-8")
    done = subprocess.run(["pdflatex", "-interaction=batchmode", "-draftmode", "t.tex"], cwd=tmp_path)
    assert re.findall("(?m)^!.*|Overfull.*|.*too large.*", (tmp_path / "t.log").read_text("latin-1")) == []
    assert done.returncode == 0
    assert format_table(summarize(long), "latex", "bias").count("& noisy &") == 40


def test_no_spreadsheet_cell_is_a_formula(hostile):
    rows = list(csv.reader(io.StringIO(format_table(hostile, "csv"))))
    assert rows[1][:3] == ["'@" + PRINTABLE, "'" + PRINTABLE, " -1.50 (0.50)"]
    assert not any(cell.startswith(tuple("=+-@\t\r")) for row in rows for cell in row)


def test_an_analysis_displays_itself():
    analysis = Analysis(shrinkage_study(), Description(name=HOSTILE))
    assert repr(analysis).startswith(PRINTABLE) and "coverage" in repr(analysis)
    notebook = ElementTree.fromstring(analysis._repr_html_())
    assert notebook.find("strong").text == PRINTABLE and len(notebook.findall(".//tbody/tr")) == 16
    assert "median_bias" in analysis.table("csv", ["median_bias"])


def test_bad_requests_name_their_cause(hostile):
    with pytest.raises(ValueError, match="did you mean 'latex'"):
        format_table(hostile, "tex")
    with pytest.raises(ValueError, match="unknown measure 'coverage'"):
        format_table(hostile, measures="coverage")
    with pytest.raises(ValueError, match="no column 'measure'"):
        format_table(shrinkage_study())
