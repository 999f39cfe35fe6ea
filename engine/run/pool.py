"""One joblib pool for the whole grid. Each of its lanes hands tasks to an isolated child."""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import joblib

from mcstudy.errors import StudyError
from mcstudy.run.isolation import Children
from mcstudy.run.tasks import Outcome, Shipment, Task

Finished = tuple[Task, Outcome]


class Lanes(Protocol):
    """Where tasks run."""

    has_grown: bool  # joblib fixes the number of lanes when a round starts, so more call for a new round

    def count(self) -> int: ...

    def parallel(self) -> dict[str, Any]:
        """The arguments of `joblib.Parallel` that choose the backend."""

    def call(self, number: int, task: Task) -> Any:
        """A joblib call that returns `(number, outcome)`."""

    def watch(self, finished: list[Finished]) -> None:
        """Called about once a second; raises if the tasks can no longer finish."""


class LocalLanes:
    has_grown = False

    def __init__(self, jobs: int, children: Children) -> None:
        self._jobs, self._children = jobs, children

    def count(self) -> int:
        return self._jobs

    def parallel(self) -> dict[str, Any]:
        return {"backend": "threading", "n_jobs": self._jobs}

    def call(self, number: int, task: Task) -> Any:
        return joblib.delayed(self._run)(number, task)

    def _run(self, number: int, task: Task) -> tuple[int, Outcome]:
        return number, self._children.run(task)

    def watch(self, finished: list[Finished]) -> None:
        """A local child's death always comes back as an outcome."""


@contextlib.contextmanager
def local_lanes(jobs: int, shipment: Shipment, at_once: int) -> Iterator[Lanes]:
    children = Children(shipment)
    try:
        children.start(at_once)
        yield LocalLanes(jobs, children)
    finally:
        children.close(keep_spare=True)


def run_tasks(
    lanes: Lanes, next_task: Callable[[], Task | None], on_arrival: Callable[[Task, Outcome], None]
) -> Iterator[list[Finished]]:
    """Yield what has finished, about once a second or sooner, until `next_task` stays empty.

    joblib runs on a thread of its own, so that the caller can store results and take Ctrl-C meanwhile.
    """
    arrived: queue.SimpleQueue[Finished | BaseException | None] = queue.SimpleQueue()
    stopped, running = threading.Event(), {}

    def calls() -> Iterator[Any]:
        # joblib has no backpressure, so the round ends when the disk falls behind.
        number = 0
        while (
            not (stopped.is_set() or lanes.has_grown)
            and arrived.qsize() < 2 * lanes.count() + 8
            and (task := next_task())
        ):
            running[number := number + 1] = task
            yield lanes.call(number, task)

    def one_round() -> None:
        try:
            options = {"return_as": "generator_unordered", "batch_size": 1, "pre_dispatch": "n_jobs"}
            for number, outcome in joblib.Parallel(**lanes.parallel(), **options)(calls()):
                on_arrival(running[number], outcome)
                arrived.put((running.pop(number), outcome))
            arrived.put(None)
        except BaseException as error:
            arrived.put(error)

    try:
        any_ran = True
        while any_ran:
            threading.Thread(target=one_round, name="mcstudy-pool", daemon=True).start()
            any_ran = False
            for finished in _batches(arrived):
                any_ran |= bool(finished)
                lanes.watch(finished)
                yield finished
    finally:
        stopped.set()


def raise_errors(finished: list[Finished]) -> None:
    for _, outcome in finished:
        if outcome.error:
            raise StudyError(outcome.error)


def _batches(arrived: "queue.SimpleQueue[Finished | BaseException | None]") -> Iterator[list[Finished]]:
    while True:
        items = []
        with contextlib.suppress(queue.Empty):
            items.append(arrived.get(timeout=1))
            for _ in range(arrived.qsize()):
                items.append(arrived.get_nowait())
        yield [item for item in items if isinstance(item, tuple)]
        if items and isinstance(items[-1], BaseException):
            raise items[-1]
        if items and items[-1] is None:
            return
