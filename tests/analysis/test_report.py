import base64
import html
import itertools
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from estimates import HOSTILE, shrinkage_study, table

from mcstudy.analysis import Analysis, Description, Message, StudyFunction

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PRINTABLE = HOSTILE.replace("\x1b", "\\x1b")

# Opens the report in a frame, and writes out what the browser made of it.
INSPECTOR = """<iframe src="report.html" width="1000" onload="
    const page = contentDocument;
    document.body.textContent = JSON.stringify({
        title: page.title, text: page.body.innerText, scripts: page.scripts.length,
        widths: [...page.images].map(image => image.naturalWidth),
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        brokenLinks: [...page.links].filter(link => !page.getElementById(link.hash.slice(1))).length,
        sources: [...page.querySelectorAll('[src], link')].map(e => (e.src || e.href).slice(0, 5)),
    })"></iframe>"""


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def report_of(frame, folder, **layout):
    return Analysis(frame, **layout).report(folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def hostile_report(tmp_path_factory):
    frame = shrinkage_study(sizes=[20], factors=[0.5, 0.8, 1.0], replications=2000)
    frame = frame.replace({"noisy": HOSTILE}).rename(columns={"size": HOSTILE})
    description = Description(
        name=HOSTILE,
        doc=f"Does `shrinking` pay?\n\nAim: {HOSTILE}",
        functions=[
            StudyFunction("draw", "generate", "Normal means."),
            StudyFunction(HOSTILE, "method", HOSTILE),
        ],
        command=f"mcstudy run shrinkage {HOSTILE}",
        versions={"numpy": "2.0.0"},
        messages=[Message("error", HOSTILE, f"ValueError:\n{HOSTILE}", 1234)],
    )
    return Analysis(frame, description, scenario="n").report(tmp_path_factory.mktemp("r") / "report.html")


@pytest.mark.skipif(BROWSER is None, reason="no Chromium on PATH")
def test_in_a_browser_it_is_self_contained_and_labels_stay_text(hostile_report, tmp_path):
    inspector = hostile_report.with_name("inspector.html")
    inspector.write_text(INSPECTOR)
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--allow-file-access-from-files",
    ]
    command = [BROWSER, *flags, f"--user-data-dir={tmp_path}", "--dump-dom", inspector.as_uri()]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=300).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dumped, re.DOTALL)[1]))
    assert (seen["title"], seen["scripts"], seen["overflow"], seen["brokenLinks"]) == (PRINTABLE, 0, 0, 0)
    assert len(seen["widths"]) >= 8 and min(seen["widths"]) > 300
    assert set(seen["sources"]) == {"data:"}
    for expected in (f"Aim: {PRINTABLE}", f"mcstudy run shrinkage {PRINTABLE}", f"ValueError:\n{PRINTABLE}"):
        assert expected in seen["text"]


def test_it_states_the_design_the_answer_and_how_to_reproduce_it(hostile_report):
    page = hostile_report.read_text(encoding="utf-8")
    assert "<script" not in page and "<code>shrinking</code>" in page
    assert re.search(r"Lowest: \[shrunk, c=0.8\] at 0.\d+ \(0.\d+\), clearly so", words(page))
    for expected in ("Normal means.", "True value 1 ", "c method 0.5, 0.8, 1 ", "1,234", "numpy 2.0.0"):
        assert expected in words(page)
    for image in re.findall('base64,([^"]*)', page):
        assert not ElementTree.fromstring(base64.b64decode(image)).findall(".//{*}script")


def test_noise_is_not_reported_as_a_finding(tmp_path):
    rng = np.random.default_rng(0)
    methods = {name: {"estimate": rng.normal(size=300), "se": 1.0, "truth": 0.0} for name in "abc"}
    brief = words(
        re.search('<section id="brief">.*?</ul>', report_of(table(methods), tmp_path), re.DOTALL)[0]
    )
    assert "clearly" not in brief and brief.count("No cell can be told from") == 4


def test_a_real_fault_is_reported(tmp_path):
    estimate = np.random.default_rng(0).normal(size=2000)
    frame = table({"sound": {"estimate": estimate, "se": 1.0}, "narrow": {"estimate": estimate, "se": 0.6}})
    assert "clearly below 0.95 in 1 of 2 cells. Never clearly off: sound." in words(
        report_of(frame, tmp_path, truth=0)
    )


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (table({"a": {"estimate": [1.0]}}), "1 (n/a)"),
        (table({"a": {"estimate": [1.0, 2.0], "group": 0}}), "n/a: one replication or group"),
        (table({"a": {"estimate": [1.0]}}).iloc[:0], "no results to summarise"),
        (table({"a": {"estimate": [np.nan] * 2, "error": "boom"}}), "error a 2 boom"),
        (table({m: {"lower": [-np.inf] * 3, "upper": [1, 2, 3], "truth": 1.5} for m in "ab"}), "inf (n/a)"),
        (table({"a": {"loss": [0.0, 0]}, "b": {"p_value": [0.01, 0.5]}}), "Rejection rate"),
        (pd.DataFrame({"method": list("aabb"), "estimate": [1.0, 2, 3, 5], "truth": 0}), "It ranges from"),
    ],
)
def test_thin_results_still_get_a_report(frame, expected, tmp_path):
    assert expected in words(report_of(frame, tmp_path))


def test_points_of_a_curve_are_drawn_apart_from_named_and_null_targets(tmp_path):
    parts = [table({"a": {"estimate": [i, i + 1.0]}}, target=t) for i, t in enumerate([0, 1, 2, None])]
    page = report_of(pd.concat(parts).astype({"target": "Int64"}), tmp_path)
    assert "Mean estimate against target" in page


def test_a_huge_grid_gives_a_small_page(tmp_path):
    cells = pd.DataFrame(itertools.product(range(60), range(60), "ab", range(3)))
    frame = cells.set_axis(["n", "p", "method", "replication"], axis=1)
    page = report_of(frame.assign(loss=np.random.default_rng(0).normal(size=len(frame))), tmp_path)
    assert "First 300 of 7,200 rows" in page and "<img" in page and len(page) < 2e6
