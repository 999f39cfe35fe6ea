"""`mcstudy summary`."""

import argparse

from mcstudy.errors import as_study_error
from mcstudy.results import load


def main(options: argparse.Namespace) -> None:
    results = load(options.folder)
    measures = options.measures if options.measures in (None, "all") else options.measures.split(",")
    with as_study_error():
        print(results.table(options.format, measures, level=options.level))
