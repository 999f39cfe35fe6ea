"""Filling in the report's template."""

from __future__ import annotations

import inspect
import re
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from mcstudy.analysis import text
from mcstudy.analysis.formats import Table, html_table
from mcstudy.analysis.judging import own_levels
from mcstudy.analysis.pairs import contest_columns, variant_columns
from mcstudy.analysis.reporting.figures import pictures
from mcstudy.analysis.reporting.findings import MOST_ROWS, findings
from mcstudy.analysis.tables import wide_table
from mcstudy.errors import printable

if TYPE_CHECKING:
    from mcstudy.analysis.overview import Analysis

_MOST_MESSAGES = 50
_LONGEST_MESSAGE = 2000
_OWN_LINE = re.compile(r"\s|[-*] |\d+\. |[A-Z][a-z]+( [a-z]+)?[:.] ")


def write_report(analysis: Analysis, path: Path, level: float) -> Path:
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give a file name such as {path / 'report.html'}")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mcstudy.analysis.reporting", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "label": text.label,
        "lines": lambda message: printable(message, lines=True),
        "prose": _prose,
        "table": lambda table: Markup(html_table(table)),
    }
    description, summary, found = analysis.description, analysis.summary(level), findings(analysis, level)
    messages = sorted(description.messages, key=lambda message: (message.kind != "error", -message.count))
    page = templates.get_template("report.html.jinja").render(
        study=description,
        level=f"{100 * level:g}%",
        own_levels=not np.isnan(own_levels(analysis.rows)).all(),
        size=_size(summary),
        findings=[(finding, pictures(analysis, finding.measure, level)) for finding in found],
        parameters=_parameters(analysis),
        truths=_truths(analysis),
        main_table=wide_table(summary, None, MOST_ROWS),
        full_table=wide_table(summary, "all", MOST_ROWS),
        any_failed=summary["value"][summary["measure"] == "failure_rate"].any(),
        messages=messages[:_MOST_MESSAGES],
        more_messages=len(messages[_MOST_MESSAGES:]),
        longest_message=_LONGEST_MESSAGE,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    return path


def _prose(docstring: str) -> Markup:
    """Paragraphs and `code`. A line joins the last unless it is indented, listed or led by a heading."""
    paragraphs = []
    for block in re.split(r"\n\s*\n", printable(inspect.cleandoc(docstring or ""), lines=True)):
        first, *rest = block.split("\n")
        joined = first + "".join(("\n" if _OWN_LINE.match(line) else " ") + line for line in rest)
        paragraphs.append(re.sub("`+([^`]+)`+", r"<code>\1</code>", str(escape(joined))))
    return Markup("".join(f"<p>{paragraph}</p>" for paragraph in paragraphs if paragraph))


def _size(summary: pd.DataFrame) -> str:
    counts = summary["count"][summary["measure"] == "failure_rate"]
    if counts.empty:
        return "No results"
    each = f"{counts.min():,}" + f" to {counts.max():,}" * int(counts.max() > counts.min())
    return f"{len(counts):,} cell{'s' * (len(counts) > 1)} of {each} replications"


def _parameters(analysis: Analysis) -> Table:
    cells, variants = analysis.rows.cells, variant_columns(analysis.rows)
    names = [name for name in cells if cells[name].notna().any()]
    values = [text.listing(text.labels(cells[name].dropna().drop_duplicates()), 20) for name in names]
    belongs = ["method" if n in variants else "estimand" if n == "target" else "scenario" for n in names]
    return Table({}, {"Name": list(map(text.label, names)), "Of the": belongs, "Values": values}, {})


def _truths(analysis: Analysis) -> Table | None:
    """The true values, once for each scenario unless they differ between methods."""
    if "truth" not in analysis.rows.columns:
        return None
    simulated = ["mean_truth_mcse"] * ("truth_mcse" in analysis.rows.columns)
    summary = analysis.summary(measures=["mean_truth", *simulated])
    own_error = summary["value"].where(summary["measure"] == "mean_truth_mcse", 0).shift(-1, fill_value=0)
    truths = summary.assign(mcse=np.hypot(summary["mcse"], own_error))[summary["measure"] == "mean_truth"]
    contests = contest_columns(analysis.rows)
    once = truths.drop_duplicates([*contests, "value"])
    if len(once) == len(truths.drop_duplicates([*contests, "measure"])):
        truths = once.drop(columns=variant_columns(analysis.rows))
    if truths.empty:
        return None
    table = wide_table(truths, "all", MOST_ROWS)
    values = [entry.removesuffix(" (0)") for entry in table.estimates["mean_truth"]]
    note = f"First {MOST_ROWS} of {len(truths):,} rows." if len(truths) > MOST_ROWS else ""
    return Table({}, table.labels, {"True value": values}, note)
