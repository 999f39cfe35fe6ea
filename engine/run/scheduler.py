"""Cutting the missing replications into tasks of about a second, from what earlier tasks took."""

import collections
import dataclasses
import json
import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mcstudy.kinds import texts_in
from mcstudy.run.blocks import FIRST_SIZE, Blocks
from mcstudy.run.casualties import Casualties
from mcstudy.run.compute import MOST_ROWS
from mcstudy.run.tasks import InputFile, Job, Outcome, Progress, Span, Task
from mcstudy.store.part import Layout

_LONGEST, _SHORTEST = 1.0, 0.02
_WORTH_A_WORKER, _PATIENCE = 1.5, 0.3  # seconds: starting a worker takes most of one
_MOST_SPANS = 2_000


class _Cost(NamedTuple):
    """Sums over recent tasks."""

    replications: float
    seconds: float
    rows: float
    blocks: Blocks | None

    def updated(self, replications: int, progress: Progress) -> "_Cost":
        # Halving forgets the first task's compilation.
        seconds, rows = self.seconds / 2 + progress.seconds, self.rows / 2 + progress.rows
        return _Cost(self.replications / 2 + replications, seconds, rows, progress.blocks)


_UNKNOWN = _Cost(0, 0, 0, None)


class Scheduler:
    """`next_task` and `record` are called from joblib's threads."""

    def __init__(
        self,
        job: Job,
        files: dict[str, InputFile],
        casualties: Casualties,
        lanes: Callable[[], int],
        layout: Callable[[], Layout],
        has_vectorized_methods: bool,
    ) -> None:
        self._job, self._files, self._casualties, self._lanes, self._layout = (
            job,
            files,
            casualties,
            lanes,
            layout,
        )
        self._lock = threading.Lock()
        self._waiting: collections.deque[Span] = collections.deque()
        self._retries: collections.deque[list[Span]] = collections.deque()
        self._left = 0
        self._pace = 0.0  # seconds a replication, not judged from the first task, which may have compiled
        self._costs: dict[str, _Cost] = {}
        self._latest = _UNKNOWN._replace(blocks=Blocks(FIRST_SIZE, None) if has_vectorized_methods else None)
        self._global_generators: frozenset[str] = frozenset()

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._waiting.append(span)
            self._left += span.stop - span.start

    def task_for(self, spans: list[Span]) -> Task:
        texts = (
            {text for span in spans for text in (span.scenario, *sum(span.variants.values(), ()))}
            if self._files
            else ()
        )
        named = set(texts_in([json.loads(text) for text in texts]))
        deaths = self._casualties.deaths
        return Task(
            self._job,
            spans,
            {name: file for name, file in self._files.items() if name in named},
            self._layout(),
            {site: failure for span in spans for site, failure in deaths.get(span.scenario, {}).items()},
            self._global_generators,
        )

    def next_task(self) -> Task | None:
        with self._lock:
            spans: list[Span] = []
            seconds_left = self._left * self._latest.seconds / (self._latest.replications or 1)
            while not spans and (self._retries or self._waiting):
                share = min(max(seconds_left / (2 * self._lanes()), _SHORTEST), _LONGEST)
                cut = self._retries.popleft() if self._retries else self._cut(share)
                wanted = [span._replace(variants=self._casualties.still_wanted(span)) for span in cut]
                spans = [span for span in wanted if span.variants]
            if not spans:
                return None
            is_long = self._left * self._pace > _WORTH_A_WORKER
            return dataclasses.replace(
                self.task_for(spans), seconds=2 * _LONGEST, patience=0 if is_long else _PATIENCE
            )

    def _cut(self, seconds: float) -> list[Span]:
        spans: list[Span] = []
        rows = 0.9 * MOST_ROWS
        while self._waiting and seconds > 0 and rows > 0 and len(spans) < _MOST_SPANS:
            span = self._waiting.popleft()
            cost = self._costs.get(span.scenario, self._latest)
            share = min(seconds / cost.seconds, rows / cost.rows) if cost.replications else 0
            stop = span.start + max(1, int(share * cost.replications))
            stop = cost.blocks.around(stop - 1).stop if cost.blocks else stop
            if stop < span.stop:
                self._waiting.appendleft(span._replace(start=stop))
            spans.append(span._replace(stop=min(stop, span.stop)))
            self._left -= spans[-1].stop - span.start
            if stop < span.stop or not cost.replications:
                break
            used = (span.stop - span.start) / cost.replications
            seconds, rows = seconds - used * cost.seconds, rows - used * cost.rows
        return spans

    def record(self, task: Task, outcome: Outcome) -> None:
        with self._lock:
            self._global_generators |= outcome.global_generators
            if outcome.error:
                self._waiting.clear()
                return
            unfinished = list(task.spans)
            for i, progress in enumerate(outcome.progress):
                span = task.spans[i]
                self._casualties.survived(span, progress.reached)
                done = progress.reached - span.start
                self._costs[span.scenario] = self._costs.get(span.scenario, _UNKNOWN).updated(done, progress)
                if self._latest.replications and progress.seconds > _SHORTEST:
                    self._pace = progress.seconds / done
                self._latest = self._latest.updated(done, progress)
                unfinished[i] = span._replace(start=progress.reached)
            if outcome.death:
                self._casualties.died(outcome.death, task.spans)
                unfinished = self._retry_up_to(outcome, unfinished)
            for span in reversed(unfinished):
                if span.start < span.stop:
                    self._waiting.appendleft(span)
                    self._left += span.stop - span.start

    def _retry_up_to(self, outcome: Outcome, spans: list[Span]) -> list[Span]:
        """The work before a death is a task of its own, so that the next death cannot lose it again."""
        assert outcome.death
        if outcome.death.function is None:
            return spans
        at, (_, replication, rows) = outcome.death.span, outcome.death.site
        stop = min(max(replication + rows, spans[at].start + 1), spans[at].stop)
        self._retries.append([*spans[:at], spans[at]._replace(stop=stop)])
        return [spans[at]._replace(start=stop), *spans[at + 1 :]]
