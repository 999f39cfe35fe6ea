"""`mcstudy replay`."""

import argparse
import faulthandler
import json
import pdb
from collections.abc import Iterator

from mcstudy.errors import printable
from mcstudy.run.collect import Collected
from mcstudy.run.config import split_overrides
from mcstudy.run.replay import replaying
from mcstudy.tracebacks import user_traceback


def main(options: argparse.Namespace) -> int:
    faulthandler.enable()
    given, has_failed, shown = split_overrides(options.overrides), False, set()
    with replaying(options.folder, given.pop("study", None), given) as replay:
        print(
            printable(
                f"replication {replay.replication} of seed {replay.scenario.seed} at {replay.scenario.text}"
            ),
            flush=True,
        )
        for call in replay.methods():
            print(printable("\n".join(_lines(call)), lines=True), flush=True)
            for failure in call.errors.values():
                has_failed, error = True, replay.exception(failure)
                if error and error not in shown:
                    shown.add(error)
                    print(printable(user_traceback(error), lines=True), flush=True)
                    if options.pdb:
                        pdb.post_mortem(error.__traceback__)
    return int(has_failed)


def _lines(call: Collected) -> Iterator[str]:
    for variant, position in call.variants.items():
        name = " ".join(
            [call.node.wired.function.name, *(f"{key}={v}" for key, v in json.loads(variant).items())]
        )
        for failure in call.errors.values():
            yield f"{name}: failed in {failure.function}: {failure.message}"
        for _, outputs in call.pieces if not call.errors else ():
            for labels, arrays in ((outputs.labels, outputs.targeted), ((None,), outputs.untargeted)):
                for i, label in enumerate(labels if arrays else ()):
                    values = "  ".join(f"{key}={array[0, position, i]}" for key, array in arrays.items())
                    yield f"{name}{'' if label is None else f' target={label}'}: {values}"
    for texts in call.warnings.values():
        yield from (f"  warning: {text}" for text in texts)
