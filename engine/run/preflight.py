"""Loading the study in a worker and looking for vectorized slips, before the folder is touched."""

import dataclasses
import json
from collections.abc import Callable, Iterator, Sequence

from mcstudy.run.casualties import Casualties
from mcstudy.run.pool import Lanes, raise_errors, run_tasks
from mcstudy.run.slips import covering
from mcstudy.run.tasks import Outcome, Span, Task
from mcstudy.study.wiring import Wiring

_COMPILING_AFTER = 2.0  # seconds


def preflight(
    spans: Sequence[Span],
    wiring: Wiring,
    lanes: Lanes,
    casualties: Casualties,
    task_for: Callable[[list[Span]], Task],
) -> None:
    sample = covering(spans, lambda span: json.loads(span.scenario) | {"methods": list(span.variants)})
    check = dataclasses.replace(task_for(sample), check_only=True, patience=_COMPILING_AFTER)
    # If it is slow, it is compiling, and a second worker that starts from the other end shares that work.
    backwards = [span._replace(variants=dict(reversed(span.variants.items()))) for span in reversed(sample)]
    checks = [dataclasses.replace(check, spans=backwards), check]

    def on_arrival(task: Task, outcome: Outcome) -> None:
        if outcome.death:
            casualties.died(outcome.death, task.spans)
        if outcome.needs_shipment or (outcome.death and outcome.death.function is None):
            checks.append(task)
        elif outcome.death:  # the run will find out which rows it concerns
            checks.extend(_without_the_dead(task, wiring, outcome.death.span, outcome.death.function or 0))

    for finished in run_tasks(lanes, lambda: checks.pop() if checks else None, on_arrival):
        raise_errors(finished)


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
