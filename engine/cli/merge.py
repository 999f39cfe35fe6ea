"""`mcstudy merge`."""

import argparse

from mcstudy.cli.run import show_results
from mcstudy.run.merge import merge_shards


def main(options: argparse.Namespace) -> None:
    folders = [word for word in options.folders if not word.startswith("out=")]
    out = next((word.removeprefix("out=") for word in options.folders if word.startswith("out=")), None)
    results, summary = merge_shards(folders, out, options.partial)
    show_results(summary, str(results.path))
