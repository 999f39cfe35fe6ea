"""`mcstudy status`."""

import argparse

from mcstudy.run.status import status


def main(options: argparse.Namespace) -> None:
    print(status(options.folder))
