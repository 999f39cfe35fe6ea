"""What the results say, in sentences and small tables that claim no more than the Monte Carlo SEs allow."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mcstudy.analysis import text, wording
from mcstudy.analysis.formats import Table
from mcstudy.analysis.grouping import label_codes
from mcstudy.analysis.judging import judged
from mcstudy.analysis.measures import other_outputs
from mcstudy.analysis.pairs import contest_columns, variant_columns
from mcstudy.analysis.tables import format_estimate, split_constants

if TYPE_CHECKING:
    from mcstudy.analysis.overview import Analysis

MOST_ROWS = 300
_NO_DIFFERENCE = "Within a scenario, no method or setting can be told from the leader."
_MOST_NAMED_SCENARIOS = 3
_MOST_OUTPUTS = 8
_MOST_RANKED_OUTPUTS = 4


@dataclass(frozen=True)
class Finding:
    measure: str
    sentences: list[str]
    tables: dict[str, Table] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return wording.title(self.measure)


def findings(analysis: Analysis, level: float) -> list[Finding]:
    summary = analysis.summary(level)
    by_measure = dict(list(summary.groupby("measure", sort=False)))
    outputs = [f"mean_{name}" for name in other_outputs(analysis.rows.columns)]
    outputs = sorted(outputs, key=lambda name: -len(by_measure.get(name, ())))[:_MOST_OUTPUTS]
    varying, found = split_constants(analysis.rows.cells)[1], []
    for measure in [*_main(analysis, by_measure), *outputs, "failure_rate"]:
        rows = by_measure.get(measure)
        if rows is None or (measure == "failure_rate" and not rows["value"].any()):
            continue
        rows = judged(analysis.rows, rows, level)
        finding = Finding(measure, [" ".join([_range(rows, varying), *_departures(rows, level)])])
        if _has_rivals(analysis, rows):
            if measure == "mse":
                _add_ranking(finding, analysis, level, "Lowest")
            elif measure == "coverage":
                _add_ranking(finding, analysis, level, f"Nearest to {_nominal_name(rows)}")
            elif measure in outputs[:_MOST_RANKED_OUTPUTS]:
                _add_ranking(finding, analysis, level, "Lowest", "min")
                _add_ranking(finding, analysis, level, "Highest", "max")
        found.append(finding)
    return found


def _main(analysis: Analysis, by_measure: dict[str, pd.DataFrame]) -> list[str]:
    """Methods that share one estimate are about intervals and tests, which then come first."""
    accuracy = ["mse", "bias"] if "bias" in by_measure else ["mean_estimate", "empirical_se"]
    inference = ["coverage", "relative_error_model_se_pct"]
    if "lower" in analysis.rows.columns:
        inference.append("width")
    if "coverage" not in by_measure or by_measure["rejection"]["value"].min() < 0.999:
        inference.append("rejection")
    rows = by_measure.get("mean_estimate")
    if rows is not None and is_shared(analysis, rows):
        return [*inference, "bias" if "bias" in by_measure else "mean_estimate"]
    return accuracy + inference


def is_shared(analysis: Analysis, rows: pd.DataFrame) -> bool:
    """Whether scenarios have several cells, and a measure is the same in all those of each."""
    values = rows["value"].groupby(label_codes(rows, contest_columns(analysis.rows)))
    return values.ngroups < len(rows) and np.allclose(values.min(), values.max(), rtol=1e-9, atol=1e-14)


def _has_rivals(analysis: Analysis, rows: pd.DataFrame) -> bool:
    several = label_codes(rows, contest_columns(analysis.rows)).max() + 1 < len(rows)
    return several and "replication" in analysis.rows.columns and not is_shared(analysis, rows)


def _estimates(rows: pd.DataFrame) -> list[str]:
    return list(map(format_estimate, rows["value"], rows["mcse"]))


def _range(rows: pd.DataFrame, varying: list[str]) -> str:
    ends = rows.iloc[[rows["value"].argmin(), rows["value"].argmax()]]
    if len(rows) > 1:
        varying = split_constants(rows[varying])[1]
    (low, high), names = _estimates(ends), text.settings(ends[varying])
    if low == high:
        return f"It is {low}" + (
            " in every cell." if len(rows) > 1 else f" [{names[0]}]." if varying else "."
        )
    return f"It ranges from {low} [{names[0]}] to {high} [{names[1]}]."


def _nominal_name(rows: pd.DataFrame) -> str:
    return f"{rows['_nominal'].iloc[0]:g}" if rows["_nominal"].nunique() == 1 else "its nominal level"


def _departures(rows: pd.DataFrame, level: float) -> list[str]:
    """Cells that differ from the nominal value, with Bonferroni's correction for looking at them all."""
    from scipy.special import ndtri, stdtrit

    value, mcse, count, nominal, units = rows[["value", "mcse", "count", "_nominal", "_units"]].to_numpy().T
    if np.isnan(nominal).all():
        return []
    tail, name = (1 - level) / (2 * len(rows)), _nominal_name(rows)
    margin = -stdtrit(units - 1, tail) * mcse
    if nominal.any():  # a share: its SE at the nominal value counts too, as an observed 0 or 1 has none
        draws = np.where(mcse > 0, count, units)
        margin = np.maximum(margin, -ndtri(tail) * np.sqrt(nominal * (1 - nominal) / draws) + 1 / draws)
    excess = value - nominal
    sides = {"above": excess > margin + 1e-14, "below": excess < -margin - 1e-14}
    if not any(side.any() for side in sides.values()):
        return [f"No cell can be told from {name}."]
    if len(rows) == 1:
        return [f"That is clearly {'above' if sides['above'][0] else 'below'} {name}."]
    counts = [f"{word} {name} in {side.sum():,}" for word, side in sides.items() if side.any()]
    sentences = [f"It is clearly {' and '.join(counts)} of {len(rows):,} cells."]
    departs = pd.Series(sides["above"] | sides["below"]).groupby(rows["method"].to_numpy(), sort=False).any()
    if never := [text.label(method) for method in departs.index[~departs]]:
        sentences.append(f"Never clearly off: {text.listing(never, 10)}.")
    return sentences


def _add_ranking(
    finding: Finding, analysis: Analysis, level: float, word: str, goal: str | None = None
) -> None:
    ranking = _ranking(analysis, finding.measure, goal, level=level)
    varying = split_constants(ranking[analysis.rows.cells.columns])[1]
    scenarios = [name for name in contest_columns(analysis.rows) if name in varying]
    variants = [name for name in variant_columns(analysis.rows) if name in varying]
    verdicts = _verdicts(ranking, scenarios, variants, word)
    finding.sentences.extend(sentence for sentence in verdicts if sentence not in finding.sentences)
    if scenarios and verdicts != [_NO_DIFFERENCE]:
        finding.tables[f"{word} in each scenario"] = _winners(ranking, scenarios, variants, word)
    if finding.measure == "mse" and "method" in variants and len(variants) > 1:
        ranking = _contested(_ranking(analysis, finding.measure, goal, per="method", level=level))
        if len(ranking):
            title = f"Each method's best {', '.join(map(text.label, variants[1:]))}"
            finding.tables[title] = _winners(ranking, [*scenarios, "method"], variants[1:], word)
            if (ranking["_verdict"] == "best").sum() <= _MOST_NAMED_SCENARIOS:
                finding.sentences.extend(_verdicts(ranking, [*scenarios, "method"], variants[1:], word))


def _ranking(analysis: Analysis, measure: str, goal: str | None, **options: Any) -> pd.DataFrame:
    """With the verdict as `_verdict`, whatever the parameters are called."""
    ranking = analysis.best(measure, goal, **options)
    return ranking.assign(_verdict=ranking.iloc[:, len(analysis.rows.cells.columns)])


def _contested(ranking: pd.DataFrame) -> pd.DataFrame:
    contest = (ranking["_verdict"] == "best").cumsum()
    return ranking[contest.groupby(contest).transform("size") > 1]


def _winners(ranking: pd.DataFrame, scenarios: list[str], variants: list[str], word: str) -> Table:
    contest = (ranking["_verdict"] == "best").cumsum().to_numpy() - 1
    total, ranking, contest = contest[-1] + 1, ranking[contest < MOST_ROWS], contest[contest < MOST_ROWS]
    names, verdicts = np.array(text.settings(ranking[variants])), ranking["_verdict"].to_numpy()
    winners = ranking[verdicts == "best"]
    tied = [names[(contest == i) & (verdicts == "tied")].tolist() for i in range(len(winners))]
    labels = {text.label(name): text.labels(winners[name]) for name in scenarios}
    labels[word] = names[verdicts == "best"].tolist()
    labels["Cannot be told from it"] = [text.listing(each, 6, "; ") or "none" for each in tied]
    note = f"First {MOST_ROWS} of {total:,} rows." if total > MOST_ROWS else ""
    return Table({}, labels, {wording.title(ranking["measure"].iloc[0]): _estimates(winners)}, note)


def _verdicts(ranking: pd.DataFrame, scenarios: list[str], variants: list[str], word: str) -> list[str]:
    """A sentence for each of a few scenarios, or a tally of many."""
    ranking = _contested(ranking)
    names, verdicts = pd.Series(text.settings(ranking[variants])), ranking["_verdict"].to_numpy()
    total = (verdicts == "best").sum()
    if "worse" not in verdicts:
        return [_NO_DIFFERENCE]
    if total > _MOST_NAMED_SCENARIOS:
        kept = names[verdicts != "worse"].value_counts().head(3)
        leaders = ", ".join(f"[{name}] in {count:,}" for name, count in kept.items())
        return [f"{word}, or tied for that, out of {total:,} comparisons: {leaders}."]
    sentences = []
    for _, own in ranking.groupby((verdicts == "best").cumsum()):
        scenario, cells = text.settings(own[scenarios])[0], text.settings(own[variants])
        tied = [
            f"[{name}]" for name, verdict in zip(cells, own["_verdict"], strict=True) if verdict == "tied"
        ]
        rivals = f"{len(tied):,} others" if len(tied) > 2 else " or ".join(tied)
        certainty = f"but cannot be told from {rivals}" if tied else "clearly so"
        place = f" for {scenario}" if scenario else ""
        sentences.append(f"{word}{place}: [{cells[0]}] at {_estimates(own[:1])[0]}, {certainty}.")
    return sentences
