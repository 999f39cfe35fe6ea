"""`mcstudy run`."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mcstudy.errors import printable
from mcstudy.run.isolation import discard_spare, start_spare

if TYPE_CHECKING:
    import pandas as pd

    from mcstudy.results import Results
    from mcstudy.run.request import Request

_ROWS_SHOWN = 60


def main(options: argparse.Namespace) -> int:
    # The first worker starts before this process imports what it needs, so that the two overlap.
    if not options.dry_run:
        start_spare(compiler=_may_compile(Path(options.study)))
    try:
        from mcstudy.run.config import split_overrides
        from mcstudy.run.request import make_request

        command = shlex.join(["mcstudy", *options.typed])
        request = make_request(options.study, split_overrides(options.overrides), command)
        if options.dry_run:
            print(_dry_run(request))
            return 0
        from mcstudy.run.finish import run_request

        finished = run_request(request)
    finally:
        discard_spare()
    show_results(finished.summary, str(finished.results.path))
    _mention_warnings(finished.results)
    for problem in finished.problems:
        print(f"error: {printable(problem, lines=True)}", file=sys.stderr)
    return 1 if finished.problems else 0


def _may_compile(study: Path) -> bool:
    """A guess; a wrong one costs a few tenths of a second."""
    if study.suffix != ".py" or not study.is_file():
        return True
    source = study.read_bytes()
    return any(word in source for word in (b"vectorized", b"mcstudy.stats", b"numba"))


def show_results(summary: "pd.DataFrame", folder: str) -> None:
    from mcstudy.analysis import format_table

    if len(summary):
        print(format_table(summary, max_rows=_ROWS_SHOWN), end="\n\n")
    print(f"Results: {printable(folder)}", flush=True)


def _mention_warnings(results: "Results") -> None:
    """They count in the measures, so the table alone would hide them."""
    if any("warning" in header.outputs for header in results.stored.headers.values()):
        for method, own in results.messages("warning").groupby("method", sort=False):
            found = f"{own['count'].sum():,} rows of {method} have warnings, which `mcstudy status` lists"
            print(printable(f"{found}; most often {own['message'].iloc[0][:150]}"), file=sys.stderr)


def _dry_run(request: "Request") -> str:
    import json

    import yaml

    config, plan = request.resolved(), request.plan
    del config["grid_digest"], config["scenarios"]
    lines = [yaml.safe_dump(config, sort_keys=False, default_flow_style=None, allow_unicode=True)]
    cells = plan.cells * len(request.settings.seeds)
    lines.append(f"grid: {len(plan.scenarios):,} scenarios, {cells:,} cells (scenario × method × variant)")
    for scenario, variants in list(plan.scenarios.items())[:_ROWS_SHOWN]:
        values = (
            " ".join(f"{name}={value}" for name, value in json.loads(scenario).items()) or "(no parameters)"
        )
        lines.append(f"  {values}: {', '.join(f'{method} × {len(own)}' for method, own in variants.items())}")
    if len(plan.scenarios) > _ROWS_SHOWN:
        lines.append(f"  and {len(plan.scenarios) - _ROWS_SHOWN:,} more")
    return printable("\n".join(lines), lines=True)
