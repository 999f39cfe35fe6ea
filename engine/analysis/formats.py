"""A table of printable text, written for the terminal, Markdown, LaTeX, CSV or HTML."""

from __future__ import annotations

import csv
import html
import io
import re
import shutil
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.cells import cell_len

from mcstudy.analysis import text
from mcstudy.analysis.runs import portions

_GAP = "  "
_LATEX_CHARACTERS, _LATEX_ROWS = 74, 42  # what a page of the class `article` holds in small type


@dataclass(frozen=True)
class Table:
    """Printable text by column. An entry that does not apply is empty."""

    constants: dict[str, str]
    labels: dict[str, list[str]]
    estimates: dict[str, list[str]]
    note: str = ""

    @property
    def caption(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.constants.items())

    def take(self, rows: list[int]) -> Table:
        labels, estimates = (
            {name: [column[i] for i in rows] for name, column in columns.items()}
            for columns in (self.labels, self.estimates)
        )
        return replace(self, labels=labels, estimates=estimates)

    def rows(
        self, as_label: Callable[[str], str], as_estimate: Callable[[str], str] = str
    ) -> list[list[str]]:
        """The header, then the body."""
        columns = [[as_label(entry) for entry in (name, *column)] for name, column in self.labels.items()]
        columns += [[as_label(name), *map(as_estimate, column)] for name, column in self.estimates.items()]
        return [list(row) for row in zip(*columns, strict=True)]


def _padded(column: Sequence[str], right: bool = False) -> list[str]:
    width = max(map(cell_len, column), default=0)
    gaps = [" " * (width - cell_len(entry)) for entry in column]
    return [gap + entry if right else entry + gap for entry, gap in zip(column, gaps, strict=True)]


def _on_decimal_point(column: Sequence[str]) -> list[str]:
    whole = [re.split("[. ]", entry, maxsplit=1)[0] for entry in column]
    rest = [entry[len(start) :] for entry, start in zip(column, whole, strict=True)]
    return [a + b for a, b in zip(_padded(whole, right=True), _padded(rest), strict=True)]


def _blocks(table: Table, width: int, length: Callable[[str], int] = cell_len) -> list[Table]:
    """Measures that do not fit in `width` characters continue in another table, without its empty rows."""

    def widths(columns: dict[str, list[str]]) -> list[int]:
        return [max(map(length, [name, *column])) + len(_GAP) for name, column in columns.items()]

    aligned = {name: _on_decimal_point(column) for name, column in table.estimates.items()}
    blocks = []
    for some in portions(np.array(widths(aligned), int), width + len(_GAP) - sum(widths(table.labels))):
        estimates = dict(list(table.estimates.items())[some])
        filled = [i for i, row in enumerate(zip(*estimates.values(), strict=True)) if any(row)]
        blocks.append(replace(table, estimates=estimates).take(filled))
    return blocks


def _terminal(table: Table) -> str:
    width = max(shutil.get_terminal_size((120, 0)).columns, 60)
    parts = [textwrap.fill(table.caption, width)]
    for block in _blocks(table, width):
        columns = [_padded([name, *column]) for name, column in block.labels.items()]
        columns += [_padded([name, *_on_decimal_point(c)], right=True) for name, c in block.estimates.items()]
        rows = list(zip(*columns, strict=True))
        rows.insert(1, tuple("-" * cell_len(entry) for entry in rows[0]))
        parts.append("\n".join(_GAP.join(row).rstrip() for row in rows))
    return "\n\n".join(filter(None, [*parts, textwrap.fill(table.note, width)]))


def _markdown(table: Table) -> str:
    rows = table.rows(text.markdown)
    rows.insert(1, [":--"] * len(table.labels) + ["--:"] * len(table.estimates))
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{body}\n\n{text.markdown(_footer(table))}"


def _latex(table: Table) -> str:
    """LaTeX lets a table run off the paper, so a large one is split. It needs no package."""
    tabulars = []
    for block in _blocks(table, _LATEX_CHARACTERS, _latex_length):
        header, *body = (" & ".join(row) + r" \\" for row in block.rows(_latex_label, _latex_number))
        begin = rf"\begin{{tabular}}{{{'l' * len(block.labels)}{'r' * len(block.estimates)}}}"
        for start in range(0, len(body), _LATEX_ROWS):
            rows = body[start : start + _LATEX_ROWS]
            tabulars.append([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"])
    floats: list[str] = []
    for some in list(portions(np.array(list(map(len, tabulars))), _LATEX_ROWS + 6)) or [slice(0)]:
        caption = "Continued." if floats else text.latex(_footer(table))
        content = "\n\\par\\medskip\n".join(map("\n".join, tabulars[some]))
        lines = [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{caption}}}\smallskip",
            content,
            r"\end{table}",
        ]
        floats.append("\n".join(lines))
    return "\n\\clearpage\n".join(floats)


def _latex_length(entry: str) -> int:
    return cell_len(re.sub(r"(?<=\d)e(?=[-+]?\d)", " ×10", entry))


def _latex_number(estimate: str) -> str:
    parts = re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", estimate).replace("inf", r"\infty").split()
    return " ".join(part if part == "(n/a)" else f"${part}$" for part in parts)


def _latex_label(label: str) -> str:
    return _latex_number(label) if text.is_number(label) else text.latex(label)


def _csv(table: Table) -> str:
    """Constants become columns. A space keeps a spreadsheet from reading `-0.5 (0.1)` as a formula."""
    length = len(next(iter(table.estimates.values()), []))
    labels = {name: [value] * length for name, value in table.constants.items()} | table.labels
    rows = Table({}, labels, table.estimates).rows(text.spreadsheet, lambda entry: re.sub("^-", " -", entry))
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    return buffer.getvalue().rstrip("\n")


def html_table(table: Table) -> str:
    styles = ["text-align:left"] * len(table.labels)
    styles += ["text-align:right;white-space:nowrap"] * len(table.estimates)

    def line(tag: str, row: list[str]) -> str:
        cells = (f'<{tag} style="{style}">{entry}</{tag}>' for style, entry in zip(styles, row, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    header, *body = table.rows(html.escape, html.escape) or [[]]
    # The classes keep a notebook's MathJax away from dollar signs in labels.
    lines = ['<table class="mcstudy tex2jax_ignore mathjax_ignore">']
    if footer := _footer(table):
        lines.append(f'<caption style="caption-side:bottom">{html.escape(footer)}</caption>')
    lines += [f"<thead>{line('th', header)}</thead>", "<tbody>", *(line("td", row) for row in body)]
    return "\n".join([*lines, "</tbody>", "</table>"])


def _footer(table: Table) -> str:
    return f"{table.note} Fixed: {table.caption}." if table.constants else table.note


WRITERS = {"terminal": _terminal, "markdown": _markdown, "latex": _latex, "csv": _csv, "html": html_table}
