"""`python -m benchmarks [area | area.function ...]` prints a Markdown table of ratios and targets.

Each `time_*` generator in `benchmarks/areas/` checks that the answers agree, then yields its timings.
"""

import os
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

# One core each, and the peers' BLAS on its best kernels. Both are read when NumPy is imported.
for variable in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from benchmarks.harness import Limit, Ratio  # noqa: E402


def duration(seconds: float) -> str:
    scale, unit = next(
        (pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]), (1e-9, "ns")
    )
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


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


def results(chosen: list[str]) -> Iterator[Ratio | Limit]:
    areas = [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("areas"))])]
    for choice in chosen or areas:
        area, _, only = choice.partition(".")
        if area not in areas:
            sys.exit(f"unknown area {area!r}; choose from {', '.join(areas)}")
        for name, function in dict(vars(import_module(f"benchmarks.areas.{area}"))).items():
            if name.startswith("time_") and only in name:
                yield from function()


print("| Work | mcstudy | Peers, fastest first | Ratio | Target | |\n|---|---|---|---|---|---|")
for result in results(sys.argv[1:]):
    print("|", " | ".join(cells(result)), "|", flush=True)
