"""Finding the value of a parameter at which a measure hits a target."""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from mcstudy.analysis import check_measure, summarize
from mcstudy.api import call_text
from mcstudy.errors import StudyError, as_study_error
from mcstudy.kinds import stored, with_texts
from mcstudy.run.config import Source
from mcstudy.run.finish import run_request
from mcstudy.run.request import Request, make_request
from mcstudy.run.roots import Point, Root, find_root
from mcstudy.store.subset import Subset

_MOST_SOLUTIONS = 200
_SETTINGS_KEPT = ("replications", "jobs", "out", "backend", "timeout")


class Goal(NamedTuple):
    parameter: str
    between: tuple[float, float]
    measure: str
    target: float

    @property
    def name(self) -> str:
        return self.parameter.rpartition(".")[2]


def solve(
    study: Source,
    parameter: str,
    between: tuple[float, float],
    /,
    measure: str,
    target: float,
    **overrides: Any,
) -> pd.DataFrame:
    """The value of `parameter` at which `measure` equals `target`, with a 95% Monte Carlo interval.

    The measure should rise or fall steadily `between` the two ends. The result has a row for each
    method and each value of the other parameters. Other keywords are those of `run`.

    >>> solve("power.py", "n", (10, 200), measure="rejection", target=0.8)  # doctest: +SKIP
    """
    command = call_text(
        "solve", study, {"measure": measure, "target": target, **overrides}, parameter, between
    )
    return solve_for(study, Goal(parameter, between, measure, target), overrides, command)


def solve_for(source: Source, goal: Goal, overrides: Mapping[str, Any], command: str) -> pd.DataFrame:
    ends = _checked_request(source, goal, overrides, command)
    settings = {key: value for key, value in overrides.items() if key.partition(".")[0] in _SETTINGS_KEPT}
    settings.setdefault("out", f"{ends.settings.out}-solve")
    paths, rows = {name: ends.plan.files[name].path for name in ends.plan.paths}, []
    for method, others in _cells(ends, goal):
        pinned = {
            key: [with_texts(value, lambda text: paths.get(text, text))] for key, value in others.items()
        }
        cell = _Cell(source, settings | pinned | {"methods": [method]}, command, goal, ends.settings.seeds[0])
        shown = {key: stored(value, ends.plan.kinds[key]) for key, value in others.items()}
        for label, root, note in cell.roots(is_whole=ends.plan.kinds[goal.name] == "int"):
            found = {goal.name: root.solution, "lower": root.lower, "upper": root.upper, "note": note}
            rows.append({**shown, "method": method, "target": label, **found})
    if not rows:
        raise StudyError(f"no method gives {goal.measure} at {goal.name}={goal.between[0]}")
    table, last = pd.DataFrame(rows), ["method", "target", goal.name, "lower", "upper", "note"]
    return table[[column for column in table if column not in last] + last]


def _checked_request(source: Source, goal: Goal, overrides: Mapping[str, Any], command: str) -> Request:
    if len(goal.between) != 2 or not -math.inf < goal.between[0] < goal.between[1] < math.inf:
        raise StudyError(
            f"the range of {goal.name} must be two finite numbers, the smaller first, not {goal.between}"
        )
    with as_study_error():
        check_measure(goal.measure)
    request = make_request(source, {**overrides, goal.parameter: list(goal.between)}, command)
    if request.settings.shard or request.settings.until or request.settings.seeds[1:]:
        raise StudyError("solve takes no shard, until or sweep of seeds; set its precision with replications")
    if goal.name not in request.plan.kinds:
        raise StudyError(f"{goal.name} is a run setting; solve needs a parameter of the study")
    return request


def _cells(request: Request, goal: Goal) -> list[tuple[str, dict[str, Any]]]:
    """Each method that depends on the parameter, with each setting of the others."""
    found: dict[str, tuple[str, dict[str, Any]]] = {}
    owner, functions = goal.parameter.rpartition(".")[0], request.study.wiring.functions
    for scenario, variants in request.plan.scenarios.items():
        for method, texts in variants.items():
            for values in (json.loads(scenario) | json.loads(text) for text in texts):
                if goal.name in values and (not owner or owner in functions[method].upstream):
                    del values[goal.name]
                    found[repr((method, values))] = method, values
    if len(found) > _MOST_SOLUTIONS:
        raise StudyError(f"that asks for {len(found):,} solutions, above the limit of {_MOST_SOLUTIONS}")
    return list(found.values())


class _Cell:
    """One method with the other parameters fixed."""

    def __init__(
        self, source: Source, overrides: dict[str, Any], command: str, goal: Goal, seed: int
    ) -> None:
        self._source, self._overrides, self._command, self._goal, self._seed = (
            source,
            overrides,
            command,
            goal,
            seed,
        )

    def roots(self, is_whole: bool) -> Iterator[tuple[Any, Root, str | None]]:
        goal = self._goal
        for label in self._measured(goal.between[0], self._seed):
            measure = self._measure_of(label)
            low, high = map(measure, goal.between)
            if low.value * high.value > 0 or low.value == high.value:
                seen = " and ".join(
                    f"{p.value + goal.target:.4g} at {goal.name}={p.at:g}" for p in (low, high)
                )
                note = f"the target {goal.target:g} is outside the range: {goal.measure} is {seen}"
                yield label, Root(math.nan, math.nan, math.nan), note
            else:
                root = find_root(measure, low, high, is_whole)
                advice = "the interval reaches past the range; widen it, or add replications"
                yield label, root, advice if any(map(math.isnan, root)) else None

    def _measure_of(self, label: Any) -> Callable[[float], Point]:
        # Every point has a seed of its own: variants of one method would otherwise share their errors.
        goal, seeds = self._goal, itertools.count(self._seed)

        def measure(at: float) -> Point:
            value, mcse = self._measured(at, next(seeds)).get(label, (math.nan, math.nan))
            if not math.isfinite(value + mcse):
                raise StudyError(
                    f"{goal.measure} cannot be estimated at {goal.name}={at:g}; narrow the range"
                )
            return Point(at, value - goal.target, mcse)

        return measure

    def _measured(self, at: float, seed: int) -> dict[Any, tuple[float, float]]:
        """The measure and its Monte Carlo SE, by target."""
        request = make_request(
            self._source, self._overrides | {self._goal.name: [at], "seed": seed}, self._command
        )
        finished = run_request(request)
        if finished.problems:
            raise StudyError(finished.problems[0])
        rows = Subset(finished.results.stored, request.plan.scenarios, [seed], request.settings.replications)
        try:
            check_measure(self._goal.measure, rows.columns)
        except ValueError:  # this method lacks the output
            return {}
        found = summarize(rows, measures=[self._goal.measure])[["target", "value", "mcse"]].itertuples(
            index=False
        )
        return {None if pd.isna(label) else label: (value, mcse) for label, value, mcse in found}
