"""Lanes on a Dask cluster, through joblib's Dask backend."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from typing import Any

import joblib

from mcstudy.errors import StudyError, describe
from mcstudy.run.isolation import Children
from mcstudy.run.pool import Finished, Lanes
from mcstudy.run.tasks import Outcome, Shipment, Task

_ALWAYS_SHIP_BYTES = 100_000
_ABANDONED_SECONDS = 600
_SILENT_SECONDS = 15
_jobs: dict[str, Children] = {}  # on each Dask worker
_jobs_lock = threading.Lock()


def _run_on_worker(number: int, task: Task, shipment: Shipment | None) -> tuple[int, Outcome]:
    with _jobs_lock:
        if task.job.identity not in _jobs and shipment:
            _jobs[task.job.identity] = Children(shipment)
            threading.Thread(target=_release_if_abandoned, args=(task.job.identity,), daemon=True).start()
        children = _jobs.get(task.job.identity)
    return number, children.run(task) if children else Outcome(needs_shipment=True)


def _release(identity: str) -> None:
    with _jobs_lock:
        children = _jobs.pop(identity, None)
    if children:
        children.close()


def _release_if_abandoned(identity: str) -> None:
    """A killed run cannot tell the cluster that it has gone."""
    while (children := _jobs.get(identity)) and (
        children.is_busy or time.monotonic() - children.last_used < _ABANDONED_SECONDS
    ):
        time.sleep(5)
    _release(identity)


def _is_at_work(identity: str) -> bool:
    return identity in _jobs and _jobs[identity].is_busy


class DaskLanes:
    def __init__(self, client: Any, identity: str, shipment: Shipment, wait: float) -> None:
        from joblib._dask import DaskDistributedBackend

        class Backend(DaskDistributedBackend):
            def effective_n_jobs(_, n_jobs: int) -> int:
                # More than the cluster's threads hides the network, and with 1 joblib would run tasks here.
                return self._count + 1

        self._client, self._identity, self._shipment, self._wait = client, identity, shipment, wait
        self._backend, self._count = Backend, sum(client.nthreads().values())
        sizes = [len(content) for files in shipment.contents.values() for content in files.values()]
        is_small = sum(sizes) + len(shipment.program.pickled or b"") < _ALWAYS_SHIP_BYTES
        self._to_ship = float("inf") if is_small else self._count
        self._last_sign = self._last_look = time.monotonic()
        self.has_grown = False

    def count(self) -> int:
        return self._count

    def parallel(self) -> dict[str, Any]:
        self._count, self.has_grown = max(1, sum(self._client.nthreads().values())), False
        return {"backend": self._backend(client=self._client), "n_jobs": -1}

    def call(self, number: int, task: Task) -> Any:
        shipment = self._shipment if self._to_ship > 0 else None
        self._to_ship -= shipment is not None
        return joblib.delayed(_run_on_worker)(number, task, shipment)

    def watch(self, finished: list[Finished]) -> None:
        """joblib waits for ever for a task that Dask has given up on, or for a scheduler that is gone."""
        now = time.monotonic()
        self._to_ship += sum(outcome.needs_shipment for _, outcome in finished)
        if finished:
            self._last_sign = now
        if now - self._last_look < min(_SILENT_SECONDS, self._wait):
            return
        self._last_look = now
        try:
            self.has_grown = sum(self._client.nthreads().values()) > self._count
            if (
                not finished
                and True in self._client.run(_is_at_work, self._identity, on_error="ignore").values()
            ):
                self._last_sign = now
        except Exception as error:
            raise StudyError(
                f"the Dask scheduler was lost ({describe(error)}); run again to resume"
            ) from None
        if now - self._last_sign > self._wait:
            raise StudyError(
                f"no Dask worker has worked on this run for {self._wait:g} s; run again to resume"
            )


@contextlib.contextmanager
def dask_lanes(
    address: str | None, wait: float, jobs: int, identity: str, shipment: Shipment
) -> Iterator[Lanes]:
    try:
        import distributed
    except ImportError:
        raise StudyError("backend=dask needs the `dask` extra: pip install 'dask[distributed]'") from None
    with contextlib.ExitStack() as stack:
        # Threads are enough for a local cluster, since every task runs in a child process.
        cluster = address or stack.enter_context(
            distributed.LocalCluster(
                n_workers=1,
                threads_per_worker=jobs,
                processes=False,
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",
                memory_limit=0,
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = stack.enter_context(
                distributed.Client(cluster, set_as_default=False, timeout=min(wait, 10))
            )
            client.wait_for_workers(1, timeout=wait)
            client.run(_is_at_work, identity)
        except Exception as error:
            needs = "it needs a scheduler there, and workers with this version of mcstudy"
            raise StudyError(
                f"cannot use the Dask cluster at {address}: {needs} ({describe(error)})"
            ) from None
        try:
            yield DaskLanes(client, identity, shipment, wait)
        finally:
            with contextlib.suppress(Exception):
                client.run(_release, identity, on_error="ignore")
