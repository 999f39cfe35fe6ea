"""`python -m benchmarks [area | area.function ...]` prints a Markdown table of ratios and targets.

Each `time_*` generator in `benchmarks/areas/` checks that the answers agree, then yields its timings.
"""

import os
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

# One core each, and the peers' BLAS on its best kernels. Both are read when NumPy is imported.
for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from benchmarks.harness import Limit, Ratio  # noqa: E402
from mcstudy.run.progress import duration  # noqa: E402


def cells(result: Ratio | Limit) -> list[str]:
    if isinstance(result, Limit):
        verdict = "met" if result.value <= result.limit else "**missed**"
        value, limit = f"{result.value:.3g} {result.unit}", f"under {result.limit:g} {result.unit}"
        return [result.name, value, "", "", limit, verdict]
    timed = sorted((time, name) for name, time in result.peers.items() if time is not None)
    peers = [f"{name} {duration(time)}" for time, name in timed]
    peers += [f"{name} absent" for name, time in result.peers.items() if time is None]
    ratio, verdict = "", "no peer"
    if timed:
        gain = timed[0][0] / result.ours
        ratio = f"{gain:.2f}×" if gain < 10 else f"{gain:.0f}×"
        verdict = "met" if gain >= result.target else "**missed**"
    return [result.name, duration(result.ours), ", ".join(peers), ratio, f"{result.target:g}×", verdict]


def print_area(choice: str) -> None:
    area, _, only = choice.partition(".")
    title = area.replace("_", " ").capitalize()
    print(f"### {title}\n")
    print("| Work | mcstudy | Peers, fastest first | Ratio | Target | |\n|---|---|---|---|---|---|")
    for name, function in dict(vars(import_module(f"benchmarks.areas.{area}"))).items():
        for result in function() if name.startswith("time_") and only in name else ():
            print("|", " | ".join(cell.replace("|", "\\|") for cell in cells(result)), "|", flush=True)
    print()


def main(chosen: list[str]) -> int:
    areas = [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("areas"))])]
    for choice in chosen:
        if choice.partition(".")[0] not in areas:
            sys.exit(f"unknown area {choice!r}; choose from {', '.join(areas)}")
    if len(chosen) == 1:
        print_area(chosen[0])
        return 0
    # A process for each, so that one peer's threads and heap do not disturb the next area.
    return max(
        [subprocess.run([sys.executable, "-m", "benchmarks", each]).returncode for each in chosen or areas]
    )


sys.exit(main(sys.argv[1:]))
