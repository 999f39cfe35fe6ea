"""Loading the study in a worker and looking for vectorized slips, before the folder is touched."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence

from mcstudy.run.casualties import Casualties
from mcstudy.run.pool import Lanes, raise_errors, run_tasks
from mcstudy.run.slips import covering
from mcstudy.run.tasks import Outcome, Span, Task
from mcstudy.study.wiring import Wiring


def preflight(
    spans: Sequence[Span],
    wiring: Wiring,
    lanes: Lanes,
    casualties: Casualties,
    task_for: Callable[[list[Span]], Task],
) -> None:
    checks: list[Task] = []
    tried: list[Span] = []
    too_large: set[str] = set()

    def on_arrival(task: Task, outcome: Outcome) -> None:
        too_large.update(outcome.too_large)
        if outcome.death:
            casualties.died(outcome.death, task.spans)
        if outcome.needs_shipment or (outcome.death and outcome.death.function is None):
            checks.append(task)
        elif outcome.death:  # the run will find out which rows it concerns
            checks.extend(_without_the_dead(task, wiring, outcome.death.span, outcome.death.function or 0))

    # A scenario that is too large to check gives way to others with the same options.
    while sample := [span for span in _sample(spans, too_large) if span not in tried]:
        tried += sample
        checks.append(dataclasses.replace(task_for(sample), check_only=True))
        for finished in run_tasks(lanes, lambda: checks.pop() if checks else None, on_arrival):
            raise_errors(finished)


def _sample(spans: Sequence[Span], left_out: set[str]) -> list[Span]:
    candidates = [span for span in spans if span.scenario not in left_out]
    return covering(candidates, lambda span: json.loads(span.scenario) | {"methods": list(span.variants)})


def _without_the_dead(task: Task, wiring: Wiring, first: int, function: int) -> Iterator[Task]:
    dead = list(wiring.functions)[function]
    spans = [
        span._replace(
            variants={m: v for m, v in span.variants.items() if dead not in wiring.functions[m].upstream}
        )
        for span in task.spans[first:]
    ]
    if spans != task.spans:
        yield dataclasses.replace(task, spans=spans)
