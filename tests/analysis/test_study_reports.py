"""A built-in study's report answers its question."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import mcstudy


def rows_under(page, heading):
    markup = re.search(f"<h4>{heading}</h4>.*?(<table.*?</table>)", page, re.DOTALL)[1]
    header, *body = ([cell.text for cell in row] for row in ElementTree.fromstring(markup).iter("tr"))
    return [dict(zip(header, row, strict=True)) for row in body]


@pytest.mark.parametrize(
    ("outcome", "n", "widest", "replications", "best_h", "least_mse"),
    [
        ("steep", 500, 30, 20_000, 10.667, 0.185352),
        ("flat", 500, 50, 20_000, 50, 0.0192691),
        ("sine", 2000, 20, 5000, 3.111, 0.235065),
    ],
)
def test_bandwidth_names_the_true_best_h(outcome, n, widest, replications, best_h, least_mse, tmp_path):
    settings = {"methods": ["window"], "replications": replications, "jobs": 1, "out": tmp_path / "r"}
    results = mcstudy.run("bandwidth", outcome=outcome, n=n, h=list(np.linspace(1, widest, 10)), **settings)
    page = results.report().read_text(encoding="utf-8")
    h, mse, mcse = map(float, re.search(r"Lowest: \[h=(.*?)\] at (\S+) \((.*?)\)", page).groups())
    assert h == pytest.approx(best_h, abs=1e-3)
    assert mse == pytest.approx(least_mse, abs=4 * mcse)
    assert "Bias², variance and MSE against h" in page and "mcstudy" in page.partition('id="reproduce"')[2]


def test_bandwidth_does_not_rule_out_the_true_best_h_in_a_near_tie(tmp_path):
    """At n=10,000 the best h is 9, and 10 is too close to it for this many replications."""
    settings = {"methods": ["window"], "replications": 10_000, "jobs": 1, "out": tmp_path / "r"}
    page = mcstudy.run("bandwidth", n=10_000, h=list(range(1, 11)), **settings).report().read_text("utf-8")
    named = set(re.findall(r"h=(\d+)", re.search("Lowest: .*", page)[0]))
    assert "9" in named and named <= {"8", "9", "10"}


def test_bandwidth_at_its_defaults_names_each_methods_best_h(tmp_path):
    page = mcstudy.run("bandwidth", jobs=1, out=tmp_path / "r").report().read_text(encoding="utf-8")
    best = {row["method"]: row for row in rows_under(page, "Each method&#39;s best h")}
    assert (best["window"]["Lowest"], best["window"]["Cannot be told from it"]) == ("h=10.6667", "none")
    assert "Lowest for window: [h=10.6667]" in page


def test_different_estimands_are_not_ranked_against_each_other(tmp_path):
    results = mcstudy.run("bandwidth", at=[5, 25], h=[5, 10], replications=200, jobs=1, out=tmp_path / "r")
    assert list(results.best().query("verdict == 'best'")["at"]) == [5, 25]
