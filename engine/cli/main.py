"""The `mcstudy` command: its arguments, its help and how it ends."""

import argparse
import gc
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from mcstudy.cli.interrupts import raise_on_signals
from mcstudy.errors import IncompleteWarning, StudyError, printable, unknown

_RUN_HELP = """\
run settings:
  replications=1e5    for each scenario (default 1000)
  seed=1              default 0
  jobs=4              worker processes (default: all cores)
  out=results/try     default results/<study>; running into it again computes only what is missing
  methods=a,b         default: all
  timeout=30          seconds for one call; a longer one is a failed row
  shard=3/20          one share of the work, for a job array; see `mcstudy merge`
  backend=dask        with backend.address=tcp://host:8786 for a running cluster
  until.measure=coverage until.mcse=0.002 [until.min=200 until.max=1e6]
                      run each scenario until that Monte Carlo SE is reached

any other name is a parameter of the study; `mcstudy list STUDY` shows them:
  n=500               one value
  n=100,500           a sweep; so are 'h=range(1,31,3)' and 'h=linspace(1,30,10)'
  window.h=2          for one method only

examples:
  mcstudy run bandwidth n=500,2000
  mcstudy run my_study.py 'h=range(1,31,3)' replications=1e5
  mcstudy run my_experiment.yaml --dry-run
"""
_SOLVE_HELP = """\
example: the n that gives 80% power
  mcstudy solve my_study.py 'n=interval(10,200)' measure=rejection target=0.8 replications=1e4
"""
_REPLAY_HELP = """\
example:
  mcstudy replay results/my_study replication=99 n=500 --pdb

Give the parameters, and seed=, that tell the scenario from the folder's others.
methods= limits the methods; study= names the study's file if it has moved.
"""
_MODULES = {"list": "listing"}
_STUDY = "a Python file, a YAML experiment or a built-in name"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StudyError(f"{message}; see `{self.prog} --help`")


def _parsers() -> dict[str, argparse.ArgumentParser]:
    parsers: dict[str, argparse.ArgumentParser] = {}

    def command(
        name: str, about: str, first: str | None, epilog: str | None = None
    ) -> argparse.ArgumentParser:
        parser = _Parser(
            f"mcstudy {name}", None, about, epilog, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if first:
            parser.add_argument(first, help=_STUDY if first == "study" else "a results folder")
        if epilog:
            parser.add_argument("overrides", nargs="*", default=[], metavar="name=value", help="see below")
        return parsers.setdefault(name, parser)

    run = command("run", "Run a study, or finish or extend an earlier run.", "study", _RUN_HELP)
    run.add_argument(
        "--dry-run", action="store_true", help="print the composed config and the grid, and stop"
    )
    run.add_argument(
        "-m", "--multirun", action="store_true", help="accepted for Hydra's sake; sweeps need no flag"
    )
    listing = command("list", "List the built-in studies, or one study's methods and parameters.", None)
    listing.add_argument("study", nargs="?", help=_STUDY)
    summary = command("summary", "Print the performance measures, each with its Monte Carlo SE.", "folder")
    summary.add_argument(
        "--measures", help="names separated by commas, or `all` (default: a few that suit the study)"
    )
    summary.add_argument(
        "--format", default="terminal", choices=["terminal", "markdown", "latex", "csv", "html"]
    )
    report = command("report", "Write a self-contained HTML report.", "folder")
    report.add_argument("--output", help="default: report.html in the folder")
    for parser in (summary, report):
        parser.add_argument("--level", type=float, default=0.95, help="of intervals and tests (default 0.95)")
    replay = command("replay", "Recreate one replication, with full tracebacks.", "folder", _REPLAY_HELP)
    replay.add_argument("--pdb", action="store_true", help="open the debugger where a function raised")
    command("status", "Show progress, time per method and failures; works during a run.", "folder")
    merge = command("merge", "Join the shards of a run into one results folder.", None)
    merge.add_argument(
        "folders", nargs="+", help="shards, or a folder that holds them; out=... sets where to"
    )
    merge.add_argument(
        "--partial", action="store_true", help="merge even if shards are missing or unfinished"
    )
    command("solve", "Find the parameter value at which a measure hits a target.", "study", _SOLVE_HELP)
    return parsers


def _dispatch(arguments: Sequence[str]) -> int:
    parsers = _parsers()
    if not arguments or arguments[0] in ("-h", "--help"):
        print("usage: mcstudy COMMAND ...\n\nMonte Carlo simulation studies. Try `mcstudy run bandwidth`.\n")
        print("\n".join(f"  {name:9}{parser.description}" for name, parser in parsers.items()))
        print("\n`mcstudy COMMAND --help` says more.")
        return 0
    if arguments[0] == "--version":
        print("mcstudy", import_module("importlib.metadata").version("mcstudy"))
        return 0
    if arguments[0] not in parsers:
        raise unknown("command", arguments[0], parsers)
    words = arguments[1:]
    if arguments[0] in ("summary", "report"):  # level=0.9 reads as in the other commands
        words = [re.sub(r"^(?=(level|measures|format|output)=)", "--", word) for word in words]
    options = parsers[arguments[0]].parse_intermixed_args(words)
    options.typed = list(arguments)
    return import_module(f"mcstudy.cli.{_MODULES.get(arguments[0], arguments[0])}").main(options) or 0


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"warning: {printable(str(message))}", file=sys.stderr)


def script() -> int:
    raise_on_signals()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads would spin while the workers start
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    code = main()
    gc.freeze()  # spares the exit a last collection over all that was imported
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a label's letters
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", IncompleteWarning)
            code = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt as interrupt:
        print("\ninterrupted; finished work is stored, and the same command resumes it", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MemoryError as error:
        print(f"error: not enough memory ({error or 'an allocation failed'})", file=sys.stderr)
        return 2
    except (StudyError, OSError) as error:
        print(f"error: {printable(str(error), lines=True)}", file=sys.stderr)
        return 2
