"""`mcstudy report`."""

import argparse

from mcstudy.errors import as_study_error, printable
from mcstudy.results import load


def main(options: argparse.Namespace) -> None:
    results = load(options.folder)
    with as_study_error():
        print(f"Report: {printable(str(results.report(options.output, level=options.level)))}")
