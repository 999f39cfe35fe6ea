"""`mcstudy solve`."""

import argparse
import math
import shlex

from mcstudy.analysis.text import settings
from mcstudy.errors import StudyError, printable
from mcstudy.run.config import split_overrides
from mcstudy.run.isolation import discard_spare
from mcstudy.run.settings import one_value
from mcstudy.run.solve import Goal, solve_for
from mcstudy.run.sweeps import interval_of


def main(options: argparse.Namespace) -> int:
    overrides = split_overrides(options.overrides)
    ranges = [key for key, text in overrides.items() if text.startswith("interval(")]
    if len(ranges) != 1 or not {"measure", "target"} <= overrides.keys():
        raise StudyError(
            "solve needs one range, a measure and a target: 'n=interval(10,200)' measure=rejection target=0.8"
        )
    between = interval_of(ranges[0], overrides.pop(ranges[0]))
    goal = Goal(
        ranges[0], between, str(overrides.pop("measure")), one_value("target", overrides.pop("target"), float)
    )
    try:
        table = solve_for(options.study, goal, overrides, shlex.join(["mcstudy", *options.typed]))
    finally:
        discard_spare()
    cells = table.drop(columns=[goal.name, "lower", "upper", "note"])
    names = settings(cells[[column for column in cells if column == "method" or cells[column].nunique() > 1]])
    answers = table[[goal.name, "lower", "upper", "note"]].itertuples(index=False)
    for name, (value, lower, upper, note) in zip(names, answers, strict=True):
        parts = [] if math.isnan(value) else [f"{goal.name} = {_with_interval(value, lower, upper)}"]
        if isinstance(note, str):
            parts.append(note)
        print(printable(f"{name}: {'; '.join(parts)}"))
    return int(table[goal.name].isna().any())


def _with_interval(value: float, lower: float, upper: float) -> str:
    decimals = max(0, 1 - math.floor(math.log10(upper - lower))) if upper > lower else 3
    shown = ["?" if math.isnan(each) else f"{each:.{decimals}f}" for each in (value, lower, upper)]
    return "{} (95% interval {} to {})".format(*shown)
